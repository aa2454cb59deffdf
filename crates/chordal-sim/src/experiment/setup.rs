//! What every experiment is given, and how one may fail.

use std::sync::Arc;
use std::time::Duration;

use chordal_core::{CachePolicy, Network, Part, Routing};
use chordal_ring::custom::CustomRouting;

use super::sessions::Sessions;
use crate::Topology;

/// The most lookups in one run, whose latencies are all kept.
const MAX_LOOKUPS: usize = 100_000_000;

/// One run of one experiment. Make it with [`Setup::new`], and then set what differs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// What happens to the ring.
    pub experiment: Experiment,
    /// Where nodes may be.
    pub topology: Arc<Topology>,
    /// How many nodes.
    pub nodes: usize,
    /// The width of ids, from 3 to 160.
    pub bits: u32,
    /// The nodes' routing.
    pub routing: Routing,
    /// In place of that, which then gives only the length of the lists.
    pub custom_routing: Option<CustomRouting>,
    /// Parts to add to it.
    pub with: Vec<Part>,
    /// The length of the lists, in place of the routing's own.
    pub successors: Option<usize>,
    /// What caches let go.
    pub cache: CachePolicy,
    /// The nodes' periods and timeouts: a `chordal::Network`.
    pub network: Network,
    /// The period of `stabilize`, in place of the network's. That of the tables is then four times as long.
    pub stabilise: Option<Duration>,
    /// The share of messages that vanish, once the ring has settled.
    pub loss: f64,
    /// How many lookups to make for each node.
    pub lookups: usize,
    /// If present, keys are drawn from as many as there are nodes, by Zipf's law with this exponent.
    pub zipf: Option<f64>,
    /// Whether to keep a [row](super::Measures::rows) for each lookup.
    pub keeps_rows: bool,
    /// Decides all that is random.
    pub seed: u64,
}

/// What happens to a ring once it has settled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Experiment {
    /// Nothing. Its idle upkeep is measured, and lookups are made from empty caches.
    Route,
    /// This share of its nodes crash at once. Nothing is repaired, and no node remembers a timeout, so the
    /// last lookup fares like the first. Entries and upkeep are those before the failure.
    Fail(f64),
    /// Nodes come and go, while lookups are made at an even pace.
    Churn(Churn),
}

/// How nodes come and go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Churn {
    /// When they do.
    pub turnover: Turnover,
    /// With sessions: a node comes back after this long on average, with its id and its disk.
    /// Otherwise a new one takes its place at once.
    pub downtime: Option<Duration>,
    /// Whether nodes go without a word.
    pub crash: bool,
    /// How long it lasts.
    pub duration: Duration,
    /// How many keys the ring stores, each with a value of 1 KiB.
    pub keys: usize,
    /// How many copies it keeps of each.
    pub copies: usize,
}

/// When nodes come and go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Turnover {
    /// This many join in a second, and as many go, at random times.
    Rate(f64),
    /// Each stays for a session.
    Sessions(Sessions),
}

impl Churn {
    /// For ten minutes, by nodes that leave gracefully and store nothing.
    pub fn new(turnover: Turnover) -> Churn {
        Churn {
            turnover,
            downtime: None,
            crash: false,
            duration: Duration::from_secs(600),
            keys: 0,
            copies: 3,
        }
    }
}

impl Setup {
    /// The published experiment, at one size: ids of 24 bits, and 4 uniform lookups a node.
    pub fn new(topology: Arc<Topology>, nodes: usize, routing: Routing) -> Setup {
        Setup {
            experiment: Experiment::Route,
            topology,
            nodes,
            bits: 24,
            routing,
            custom_routing: None,
            with: Vec::new(),
            successors: None,
            cache: CachePolicy::default(),
            network: Network::Wan,
            stabilise: None,
            loss: 0.0,
            lookups: 4,
            zipf: None,
            keeps_rows: false,
            seed: 1,
        }
    }

    /// The name of its routing.
    pub fn routing_name(&self) -> &'static str {
        self.custom_routing.as_ref().map_or(self.routing.name(), CustomRouting::name)
    }

    pub(crate) fn churn(&self) -> Option<&Churn> {
        if let Experiment::Churn(churn) = &self.experiment { Some(churn) } else { None }
    }

    /// Finds what is wrong before the long wait.
    pub(crate) fn check(&self) -> Result<(), ExperimentError> {
        let ensure =
            |holds: bool, why: &str| holds.then_some(()).ok_or_else(|| ExperimentError(why.into()));
        ensure((1..1 << 24).contains(&self.nodes), "a ring has from 1 to 16,777,215 nodes")?;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || " -_.".contains(it);
        let name = self.routing_name();
        ensure(
            name.starts_with(char::is_alphabetic) && name.chars().all(is_plain),
            "a routing's name is a letter, and then letters, digits, spaces, dots, hyphens and underscores",
        )?;
        ensure((3..=160).contains(&self.bits), "ids have from 3 to 160 bits")?;
        ensure(self.successors != Some(0), "a node needs a successor")?;
        ensure((0.0..=0.5).contains(&self.loss), "up to half the messages may be lost")?;
        ensure(
            self.nodes.saturating_mul(self.lookups) <= MAX_LOOKUPS,
            "a run makes at most 100,000,000 lookups; lower --lookups",
        )?;
        if let Experiment::Fail(fraction) = self.experiment {
            ensure((0.0..1.0).contains(&fraction), "the share that fails is from 0 to under 1")?;
        }
        ensure(
            self.zipf.is_none_or(|it| (0.0..=10.0).contains(&it)),
            "Zipf's exponent is from 0 to 10",
        )?;
        let periods = Duration::from_millis(250)..=Duration::from_secs(3600);
        ensure(
            self.stabilise.is_none_or(|it| periods.contains(&it)),
            "the period of --stabilise is from 250ms to 1h",
        )?;
        if let Some(churn) = self.churn() {
            ensure(
                (1..=chordal_core::limits::MAX_COPIES).contains(&churn.copies),
                "a ring keeps from 1 to 7 copies",
            )?;
            ensure(churn.keys <= 1_000_000, "a ring stores at most 1,000,000 keys")?;
            ensure(
                self.nodes > 2 || matches!(churn.turnover, Turnover::Rate(_)),
                "sessions take at least 3 nodes, since the last two members never go",
            )?;
            ensure(!churn.duration.is_zero(), "the churn must last some time")?;
            let (rate, mean) = match &churn.turnover {
                Turnover::Rate(rate) => (*rate, Duration::MAX),
                Turnover::Sessions(it) => (self.nodes as f64 / it.mean().as_secs_f64(), it.mean()),
            };
            ensure(
                (0.0..=1000.0).contains(&rate),
                "at most 1,000 nodes may come and go in a second",
            )?;
            let is_short = |downtime: Duration| downtime <= mean.saturating_mul(100);
            ensure(
                churn.downtime.is_none_or(is_short),
                "the downtime may be at most 100 mean sessions",
            )?;
        }
        self.check_ids(self.nodes)
    }

    pub(super) fn check_ids(&self, nodes: usize) -> Result<(), ExperimentError> {
        match self.bits {
            bits if 1usize.checked_shl(bits).is_none_or(|ids| nodes <= ids) => Ok(()),
            bits => Err(ExperimentError(format!(
                "{bits} bits give too few ids for {nodes} nodes; raise --bits"
            ))),
        }
    }
}

/// Is told, now and then, the share of an experiment that is done.
pub type Progress<'a> = &'a dyn Fn(f64);

/// Why an experiment has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExperimentError(pub(crate) String);
