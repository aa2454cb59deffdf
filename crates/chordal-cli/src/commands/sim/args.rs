//! The command line of `chordal sim`.

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chordal::{CachePolicy, Network, Routing};
use chordal_sim::{Experiment, Part, Setup, Topology};
use clap::{Args, Subcommand, ValueEnum, value_parser};

use crate::parsers::{duration, number_in};

const NODES: RangeInclusive<i64> = 1..=1_000_000;
const LOOKUPS: RangeInclusive<i64> = 1..=1_000_000;

#[derive(Subcommand)]
pub enum Command {
    /// Measure lookups in settled rings; by default, the published experiment
    Route(Route),
    /// Follow one lookup in a small ring
    Trace(Trace),
    /// Measure lookups after many nodes fail at once, with no repair
    Fail(Fail),
    /// Measure lookups while nodes join and leave
    Churn(Churn),
    /// Check the promises under random faults
    Faults(Faults),
}

#[derive(Args)]
pub struct Faults {
    /// The seeds to run: from the first up to, not including, the last; or just one
    #[arg(long, value_name = "A..B", default_value = "0..1000", value_parser = seeds)]
    pub seeds: Range<u64>,
    /// Check the promises of atomic keys, and not those of the sets
    #[arg(long)]
    pub atomic: bool,
    /// Report in JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Route {
    /// The ring sizes
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u32).range(NODES))]
    #[arg(default_value = "256,512,1024,2048,4096,6000,8192,10000,13000,16384")]
    pub nodes: Vec<u32>,
    /// Lookups a node
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(LOOKUPS))]
    pub lookups: u32,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Fail {
    /// The ring's size
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(NODES))]
    pub nodes: u32,
    /// The shares of the nodes that fail
    #[arg(
        long,
        value_name = "F,...",
        value_delimiter = ',',
        default_value = "0,0.1,0.2,0.3,0.4,0.5"
    )]
    #[arg(value_parser = number_in(0.0..=0.99))]
    pub fraction: Vec<f64>,
    /// Lookups a surviving node
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(LOOKUPS))]
    pub lookups: u32,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Churn {
    /// The ring's size at the start
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(NODES))]
    pub nodes: u32,
    /// Joins a second, and as many departures
    #[arg(long, value_name = "R,...", value_delimiter = ',', default_value = "0.05,0.1,0.2,0.4")]
    #[arg(value_parser = number_in(0.0..=100.0))]
    pub rate: Vec<f64>,
    /// In place of a rate, how long nodes stay, with a mean of D: exponential:D, weibull:SHAPE,D,
    /// pareto:SHAPE,D, or a file with one session's length a line; give it again for another
    #[arg(long, value_name = "KIND", conflicts_with = "rate")]
    pub sessions: Vec<String>,
    /// A node comes back after this long on average, with its id and its disk [default: a new node takes its place]
    #[arg(long, value_name = "D", requires = "sessions", value_parser = duration)]
    pub downtime: Option<Duration>,
    /// Store this many keys of 1 KiB, and measure what becomes of them
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub keys: Option<u32>,
    /// How many copies of each
    #[arg(
        long,
        value_name = "N,...",
        value_delimiter = ',',
        default_value = "3",
        requires = "keys"
    )]
    pub copies: Vec<usize>,
    /// Nodes go without a word, in place of leaving
    #[arg(long)]
    pub crash: bool,
    /// How long the churn lasts, in simulated time
    #[arg(long, default_value = "10m", value_parser = churn_duration)]
    pub duration: Duration,
    /// Lookups a node, over that time
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(LOOKUPS))]
    pub lookups: u32,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Trace {
    /// The width of ids
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u32).range(3..=64))]
    pub bits: u32,
    /// The nodes
    #[arg(long, value_name = "ID,...", value_delimiter = ',', required = true)]
    pub ids: Vec<u64>,
    /// The node that asks
    #[arg(long, value_name = "ID")]
    pub from: u64,
    /// The id to look up
    #[arg(long, value_name = "ID")]
    pub key: u64,
    /// classic, extended, improved or fast
    #[arg(long, default_value_t = Routing::Classic)]
    pub routing: Routing,
    /// Parts to add: shortcut, successors, extension, neighbours, super-nodes
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    pub with: Vec<Part>,
    #[command(flatten)]
    pub place: Place,
    /// Report in JSON, as it always does unless it writes to a terminal
    #[arg(long)]
    pub json: bool,
}

/// Where the nodes are.
#[derive(Args)]
pub struct Place {
    /// Round trips: a square matrix, `i j value` triples, or a p2psim file [default: a built-in world]
    #[arg(long, value_name = "FILE")]
    pub topology: Option<PathBuf>,
    /// The unit of the file's numbers [default: ms]
    #[arg(long, value_enum, requires = "topology")]
    pub unit: Option<Unit>,
    /// One seed always gives the same run
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

#[derive(Args)]
pub struct Common {
    /// The routings to compare
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        default_value = "classic,extended,improved,fast"
    )]
    pub routing: Vec<Routing>,
    /// Parts to add to all but fast: shortcut, successors, extension, neighbours, super-nodes
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    with: Vec<Part>,
    /// The width of ids
    #[arg(long, default_value_t = 24, value_parser = value_parser!(u32).range(3..=160))]
    pub bits: u32,
    /// The length of the successor and predecessor lists [default: 8, and 22 for fast; 20 in sim fail]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=64))]
    pub successors: Option<u8>,
    /// What caches let go: lru or fifo
    #[arg(long, default_value_t)]
    pub cache: CachePolicy,
    /// The nodes' periods and timeouts: lan or wan
    #[arg(long, default_value_t = Network::Wan)]
    pub network: Network,
    /// Draw keys from as many as there are nodes, by Zipf's law with this exponent
    #[arg(long, value_name = "S", value_parser = number_in(0.0..=10.0))]
    pub zipf: Option<f64>,
    /// The periods of stabilize; that of the tables is four times as long [default: the network's]
    #[arg(long, alias = "stabilize", value_name = "D,...", value_delimiter = ',', value_parser = duration)]
    pub stabilise: Vec<Duration>,
    /// The share of messages that vanish
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = number_in(0.0..=0.5))]
    pub loss: f64,
    #[command(flatten)]
    pub place: Place,
    /// Run each of these seeds, up to and not including the last, and give means with confidence intervals
    #[arg(long, value_name = "A..B", conflicts_with = "seed", value_parser = seeds)]
    pub seeds: Option<Range<u64>>,
    /// Write a CSV row for each lookup here
    #[arg(long, value_name = "FILE")]
    pub lookups_out: Option<PathBuf>,
    /// Write CSV, SVG plots and an HTML page here
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

impl Common {
    /// One for each routing and period.
    pub fn setups(
        &self,
        topology: &Arc<Topology>,
        nodes: u32,
        lookups: u32,
        experiment: &Experiment,
    ) -> Vec<Setup> {
        let setup = |(routing, stabilise)| {
            let mut setup = Setup::new(topology.clone(), nodes as usize, routing);
            let is_added = |part: &Part| routing != Routing::Fast && self.with.contains(part);
            setup.with = Part::ALL.iter().copied().filter(is_added).collect();
            (setup.experiment, setup.lookups) = (experiment.clone(), lookups as usize);
            (setup.bits, setup.successors) = (self.bits, self.successors.map(usize::from));
            (setup.cache, setup.network, setup.zipf) = (self.cache, self.network, self.zipf);
            (setup.stabilise, setup.loss, setup.keeps_rows) =
                (stabilise, self.loss, self.lookups_out.is_some());
            setup
        };
        let periods =
            || distinct(&self.stabilise).map(Some).chain(self.stabilise.is_empty().then_some(None));
        distinct(&self.routing)
            .flat_map(|routing| periods().map(move |it| (routing, it)))
            .map(setup)
            .collect()
    }
}

/// Each value of a list once.
pub fn distinct<T: Clone + PartialEq>(values: &[T]) -> impl Iterator<Item = T> {
    values
        .iter()
        .enumerate()
        .filter(|(at, it)| !values[..*at].contains(it))
        .map(|(_, it)| it.clone())
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Unit {
    S,
    Ms,
    Us,
}

impl From<Unit> for chordal_sim::Unit {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::S => Self::Seconds,
            Unit::Ms => Self::Milliseconds,
            Unit::Us => Self::Microseconds,
        }
    }
}

fn churn_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|it| it.as_secs() <= 86_400)
        .ok_or_else(|| "it may be at most 1d".into())
}

fn seeds(text: &str) -> Result<Range<u64>, &'static str> {
    let number =
        |text: &str| text.trim().parse::<u64>().map_err(|_| "write two numbers, such as 0..1000");
    let range = match text.split_once("..") {
        Some((first, last)) => number(first)?..number(last)?,
        None => number(text)?..number(text)?.saturating_add(1),
    };
    if range.is_empty() {
        Err("the last must be above the first, since it is not included")
    } else {
        Ok(range)
    }
}
