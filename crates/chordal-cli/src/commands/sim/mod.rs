//! `chordal sim`: experiments on routing and faults, in the simulator.

pub mod args;
mod faults;
mod trace;

use std::fs::{self, File};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use chordal_sim::{Churn, Experiment, Sessions, Study, Topology, Turnover};

use self::args::{Command, Common, Place, distinct};
use crate::output::{self, Output, note, printable};
use crate::parsers::duration;

/// Lists of one length for all routings, and long enough to outlast half the nodes.
const PAPERS_SUCCESSORS: u8 = 20;
const PROGRESS_STEPS: u64 = 1000;

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Route(args) => {
            let points = distinct(&args.nodes).map(|nodes| (nodes, Experiment::Route));
            sweep(&args.common, "Lookups in a settled ring", points.collect(), args.lookups)
        }
        Command::Fail(mut args) => {
            args.common.successors.get_or_insert(PAPERS_SUCCESSORS);
            let points = distinct(&args.fraction).map(|it| (args.nodes, Experiment::Fail(it)));
            let title =
                format!("Lookups among {} nodes after a share of them fail at once", args.nodes);
            sweep(&args.common, &title, points.collect(), args.lookups)
        }
        Command::Churn(args) => churn(&args),
        Command::Faults(args) => faults::run(&args),
        Command::Trace(args) => trace::run(&args),
    }
}

fn churn(args: &args::Churn) -> Result<()> {
    let read = |text: String| {
        sessions(&text)
            .map(Turnover::Sessions)
            .with_context(|| format!("cannot use --sessions {text:?}"))
    };
    let mut turnovers = distinct(&args.sessions).map(read).collect::<Result<Vec<_>>>()?;
    turnovers.extend(distinct(&args.rate).filter(|_| args.sessions.is_empty()).map(Turnover::Rate));
    let point = |turnover: &Turnover, copies| {
        let mut churn = Churn::new(turnover.clone());
        (churn.crash, churn.duration, churn.downtime) = (args.crash, args.duration, args.downtime);
        (churn.keys, churn.copies) = (args.keys.unwrap_or(0) as usize, copies);
        (args.nodes, Experiment::Churn(churn))
    };
    let points =
        turnovers.iter().flat_map(|it| distinct(&args.copies).map(move |copies| point(it, copies)));
    let title = format!(
        "Lookups among {} nodes that join and {} for {}{}",
        args.nodes,
        if args.crash { "crash" } else { "leave" },
        humantime::format_duration(args.duration),
        args.downtime
            .map(|it| format!(", and come back after {}", humantime::format_duration(it)))
            .unwrap_or_default(),
    );
    sweep(&args.common, &title, points.collect(), args.lookups)
}

fn sessions(text: &str) -> Result<Sessions> {
    let mean = |text: &str| duration(text).map_err(|why| anyhow!("{why}"));
    let shaped = |text: &str| {
        let shape =
            text.split_once(',').and_then(|(shape, rest)| Some((shape.trim().parse().ok()?, rest)));
        let (shape, rest) = shape.context("write a shape and a mean, such as 1.5,1h")?;
        anyhow::Ok((shape, mean(rest)?))
    };
    let parts = text.split_once(':').map(|(kind, rest)| (kind.to_ascii_lowercase(), rest));
    Ok(match parts.as_ref().map(|(kind, rest)| (kind.as_str(), *rest)) {
        Some(("exponential", rest)) => Sessions::exponential(mean(rest)?)?,
        Some(("weibull", rest)) => {
            shaped(rest).map(|(shape, mean)| Sessions::weibull(shape, mean))??
        }
        Some(("pareto", rest)) => {
            shaped(rest).map(|(shape, mean)| Sessions::pareto(shape, mean))??
        }
        _ => {
            Sessions::read(File::open(text).context(
                "it is not exponential:D, weibull:SHAPE,D or pareto:SHAPE,D, nor a file",
            )?)?
        }
    })
}

/// Runs each experiment among so many nodes, with each routing, and reports.
fn sweep(common: &Common, title: &str, points: Vec<(u32, Experiment)>, lookups: u32) -> Result<()> {
    let (topology, topology_name) = load_topology(&common.place)?;
    let setups = points
        .iter()
        .flat_map(|(nodes, it)| common.setups(&topology, *nodes, lookups, it))
        .collect();
    // Before the long wait, and not after it.
    if let Some(directory) = &common.out {
        fs::create_dir_all(directory).with_context(|| format!("cannot write to {directory:?}"))?;
    }
    if let Some(path) = &common.lookups_out {
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    let (bar, seed) = (output::progress(Some(PROGRESS_STEPS)), common.place.seed.min(u64::MAX - 1));
    let progress = |share: f64| bar.set_position((share * PROGRESS_STEPS as f64) as u64);
    let mut study =
        Study::run(title, setups, common.seeds.clone().unwrap_or(seed..seed + 1), &progress)?;
    bar.finish_and_clear();
    study.method = format!("{topology_name}: {}", study.method);
    report(common, &study)
}

fn report(common: &Common, study: &Study) -> Result<()> {
    let page = common
        .out
        .as_ref()
        .map(|it| study.write_report(it).with_context(|| format!("cannot write to {it:?}")));
    let rows = common.lookups_out.as_ref().map(|path| {
        File::create(path)
            .and_then(|file| study.write_lookups(file))
            .with_context(|| format!("cannot write {path:?}"))
    });
    // The table is printed even if the files could not be written.
    let mut output = Output::new();
    if common.json {
        output.line(study.json_lines())?;
    } else {
        output.line(format_args!("{}\n{}\n\n{}", study.title, study.method, study.table()))?;
    }
    output.finish()?;
    rows.transpose()?;
    page.transpose()?
        .inspect(|page| note(&format!("wrote {page:?}, with the plots and results.csv beside it")));
    Ok(())
}

/// The topology, and a name for it.
fn load_topology(place: &Place) -> Result<(Arc<Topology>, String)> {
    let Some(path) = &place.topology else {
        return Ok((Topology::synthetic().into(), "Built-in world".into()));
    };
    let read = || anyhow::Ok(Topology::read(File::open(path)?, place.unit.map(Into::into))?);
    let reading = read().with_context(|| format!("cannot read the topology {path:?}"))?;
    reading.notes.iter().for_each(|text| note(&format!("{path:?}: {text}")));
    Ok((
        reading.topology.into(),
        printable(path.file_name().unwrap_or_default().as_encoded_bytes()),
    ))
}
