//! Many runs, on all cores, and their tables and plots.

mod confidence;
mod figures;
mod page;
mod plot;
mod point;
mod tables;

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::iter::{ParallelBridge, ParallelIterator};

use self::point::{Point, Results, Variable};
use crate::experiment::{ExperimentError, Measures, Setup};

const MAX_RUNS: u64 = 100_000;
const MAX_ROWS: u64 = 10_000_000;

/// The results of some setups of one kind of experiment, each with the same seeds.
#[derive(Clone, Debug)]
pub struct Study {
    /// The heading of its page.
    pub title: String,
    /// What the runs have in common, in a sentence or two.
    pub method: String,
    results: Results,
}

impl Study {
    /// Runs each setup with each seed, in place of its own. `progress` is told the share that is done.
    pub fn run(
        title: &str,
        mut setups: Vec<Setup>,
        seeds: Range<u64>,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<Study, ExperimentError> {
        setups.sort_by(point::order);
        check(&setups, seeds.end.saturating_sub(seeds.start))?;

        // The longest first, so that the cores finish together.
        let weight = |setup: &Setup| setup.nodes as u64 * (2 + setup.routing as u64);
        let mut jobs = Vec::from_iter(
            (0..setups.len()).flat_map(|at| seeds.clone().map(move |seed| (at, seed))),
        );
        jobs.sort_by_key(|(at, _)| std::cmp::Reverse(weight(&setups[*at])));
        let (total, done) =
            (jobs.iter().map(|(at, _)| weight(&setups[*at])).sum::<u64>(), AtomicU64::new(0));
        let run = |(at, seed): (usize, u64)| {
            let (setup, shown) = (Setup { seed, ..setups[at].clone() }, Cell::new(0));
            let report = |share: f64| {
                let own = shown.get().max((share * weight(&setup) as f64) as u64);
                let more = own - shown.replace(own);
                progress((done.fetch_add(more, Relaxed) + more) as f64 / total as f64);
            };
            let named = |why| {
                ExperimentError(format!("{}, {} nodes: {why}", setup.routing_name(), setup.nodes))
            };
            setup
                .run(&report)
                .map_err(named)
                .inspect(|_| report(1.0))
                .map(|measures| ((at, seed), measures))
        };
        let mut runs = jobs.into_iter().par_bridge().map(run).collect::<Result<Vec<_>, _>>()?;
        runs.sort_by_key(|(job, _)| *job);

        let method = method(&setups[0], &seeds);
        let mut runs = runs.into_iter().map(|(_, measures)| measures);
        let point = |setup| Point {
            setup: Setup { seed: seeds.start, ..setup },
            runs: runs.by_ref().take(seeds.clone().count()).collect(),
        };
        Ok(Study {
            title: title.into(),
            method,
            results: Results::new(setups.into_iter().map(point).collect()),
        })
    }

    /// Each setup, with the measures of each seed.
    pub fn runs(&self) -> impl Iterator<Item = (&Setup, &[Measures])> {
        self.results.points.iter().map(|it| (&it.setup, &it.runs[..]))
    }

    /// A row for each setup, for people.
    pub fn table(&self) -> String {
        tables::text(&self.results)
    }

    /// The same, as one JSON object a line.
    pub fn json_lines(&self) -> String {
        tables::json_lines(&self.results)
    }

    /// Writes `results.csv`, SVG plots, and a page with them all, whose path it returns.
    pub fn write_report(&self, directory: &Path) -> io::Result<PathBuf> {
        page::write_all(directory, &self.title, &self.method, &self.results)
    }

    /// Writes CSV, with a row for each lookup of the setups that [keep them](Setup::keeps_rows).
    pub fn write_lookups(&self, output: impl io::Write) -> io::Result<()> {
        tables::write_lookups(&self.results, output)
    }
}

fn check(setups: &[Setup], seeds: u64) -> Result<(), ExperimentError> {
    setups.iter().try_for_each(Setup::check)?;
    let rows = setups.iter().filter(|it| it.keeps_rows).map(|it| (it.nodes * it.lookups) as u64);
    let why = if !(1..=MAX_RUNS).contains(&seeds.saturating_mul(setups.len() as u64)) {
        "a study has from 1 to 100,000 runs"
    } else if setups.iter().any(|it| Variable::of(it).0 != Variable::of(&setups[0]).0) {
        "a study has one kind of experiment"
    } else if rows.sum::<u64>().saturating_mul(seeds) > MAX_ROWS {
        "rows are kept for at most 10,000,000 lookups"
    } else {
        return Ok(());
    };
    Err(ExperimentError(why.into()))
}

fn method(setup: &Setup, seeds: &Range<u64>) -> String {
    let Setup { topology, bits, lookups, cache, network, .. } = setup;
    let (hosts, mean_ms) = (topology.hosts(), topology.mean_round_trip_ms());
    let keys =
        setup.zipf.map_or("uniform keys".into(), |it| format!("Zipf keys with exponent {it}"));
    let lists = setup.successors.map(|length| format!("lists of {length}, ")).unwrap_or_default();
    let loss = if setup.loss > 0.0 {
        format!("{} of the messages lost, ", setup.loss)
    } else {
        String::new()
    };
    let seeds = match seeds.end - seeds.start {
        1 => format!("seed {}", seeds.start),
        _ => format!("seeds {seeds:?}, with 95% confidence intervals"),
    };
    let lookups = if *lookups == 1 { "1 lookup".into() } else { format!("{lookups} lookups") };
    format!(
        "{hosts} hosts, mean round trip {mean_ms:.1} ms. {bits}-bit ids, {lookups} a node, {keys}, {lists}{cache} caches, {network} timing, {loss}{seeds}."
    )
}
