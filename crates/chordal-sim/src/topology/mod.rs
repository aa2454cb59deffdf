//! Hosts and the delays between them: a built-in world, or a user's measurements.

mod cells;
mod matrix;
mod p2psim;
mod synthetic;
mod triples;

use std::io::Read;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_HOSTS: usize = 5000;
const MAX_FILE_BYTES: u64 = 512 << 20;
const MAX_ROUND_TRIP_MS: f64 = 600_000.0;
/// Between two nodes on one host.
const SAME_HOST_ROUND_TRIP_MS: f32 = 1.0;
/// The medians that real networks have, from one rack to a satellite link.
const PLAUSIBLE_MEDIAN_MS: std::ops::RangeInclusive<f64> = 0.5..=2000.0;

/// The round trips between hosts, on which nodes are placed at random.
#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    hosts: usize,
    /// Row by row. A message from `i` to `j` takes half of the entry in row `i`.
    round_trips_ms: Vec<f32>,
}

/// The unit of a file's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Seconds.
    Seconds,
    /// Milliseconds.
    Milliseconds,
    /// Microseconds.
    Microseconds,
}

/// A topology from a file, with what its user should know about how it was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// What was read.
    pub topology: Topology,
    /// What had to be filled in or taken on trust.
    pub notes: Vec<String>,
}

/// Why a file is not a topology.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(String);

type Parsed<T> = Result<T, TopologyError>;

/// Round trips in a file's own unit. What is not positive is missing.
struct Measurements {
    hosts: usize,
    values: Vec<f32>,
}

impl Topology {
    /// A made-up Internet of 1,000 hosts: cities on six continents, and an access delay for each host.
    pub fn synthetic() -> Topology {
        synthetic::world()
    }

    /// Reads a square matrix, `i j value` triples, or a p2psim topology.
    ///
    /// Without a `unit` the numbers are milliseconds, and an implausible median is an error.
    pub fn read(input: impl Read, unit: Option<Unit>) -> Result<Reading, TopologyError> {
        let mut bytes = Vec::new();
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        text.take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| TopologyError(error.to_string()))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(TopologyError(format!(
                "it is over the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            )));
        }
        // Only the numbers matter, so names may be in any encoding.
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let measurements = if p2psim::is_one(&text) {
            p2psim::parse(&text)?
        } else {
            let table = cells::Table::new(&text)?;
            if triples::are_in(&table) { triples::parse(&table)? } else { matrix::parse(&table)? }
        };
        measurements.complete(unit)
    }

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.hosts
    }

    /// The mean round trip between two different hosts.
    pub fn mean_round_trip_ms(&self) -> f64 {
        let sum: f64 = self.round_trips_ms.iter().map(|ms| f64::from(*ms)).sum();
        let same_host = self.hosts as f64 * f64::from(SAME_HOST_ROUND_TRIP_MS);
        (sum - same_host) / (self.hosts * (self.hosts - 1)) as f64
    }

    /// How long a message takes from one host to another.
    pub fn delay(&self, from: usize, to: usize) -> Duration {
        half_of(self.round_trips_ms[from * self.hosts + to])
    }

    pub(crate) fn longest_round_trip(&self) -> Duration {
        pairs(self.hosts)
            .map(|(a, b)| self.delay(a, b) + self.delay(b, a))
            .max()
            .unwrap_or_default()
    }

    fn from_fn(hosts: usize, mut round_trip_ms: impl FnMut(usize, usize) -> f64) -> Topology {
        let entries = pairs(hosts).map(|(from, to)| {
            if from == to { SAME_HOST_ROUND_TRIP_MS } else { round_trip_ms(from, to) as f32 }
        });
        Topology { hosts, round_trips_ms: entries.collect() }
    }
}

fn half_of(round_trip_ms: f32) -> Duration {
    Duration::from_micros(u64::from((round_trip_ms * 500.0 + 0.5) as u32).max(1))
}

impl Measurements {
    fn new(hosts: usize) -> Parsed<Measurements> {
        if !(2..=MAX_HOSTS).contains(&hosts) {
            return Err(TopologyError(format!(
                "a topology has from 2 to {MAX_HOSTS} hosts, and this has {hosts}"
            )));
        }
        Ok(Measurements { hosts, values: vec![0.0; hosts * hosts] })
    }

    fn set(&mut self, from: usize, to: usize, value: f64) {
        self.values[from * self.hosts + to] = value as f32;
    }

    fn get(&self, from: usize, to: usize) -> Option<f64> {
        Some(f64::from(self.values[from * self.hosts + to]))
            .filter(|value| from != to && *value > 0.0)
    }

    /// Gives each missing value that of the other direction, if there is one.
    fn mirror(&mut self) {
        for (from, to) in pairs(self.hosts) {
            if let (None, Some(back)) = (self.get(from, to), self.get(to, from)) {
                self.set(from, to, back);
            }
        }
    }

    /// Converts to milliseconds, and fills what is missing with the median.
    fn complete(self, unit: Option<Unit>) -> Parsed<Reading> {
        let to_ms = match unit.unwrap_or(Unit::Milliseconds) {
            Unit::Seconds => 1000.0,
            Unit::Milliseconds => 1.0,
            Unit::Microseconds => 0.001,
        };
        let measured_ms = |from, to| self.get(from, to).map(|value| value * to_ms);
        let mut known: Vec<f64> =
            pairs(self.hosts).filter_map(|(from, to)| measured_ms(from, to)).collect();
        if known.is_empty() {
            return Err(TopologyError("it has no positive round trip between two hosts".into()));
        }
        let (middle, missing) = (known.len() / 2, self.hosts * (self.hosts - 1) - known.len());
        let median_ms = *known.select_nth_unstable_by(middle, f64::total_cmp).1;

        let mut notes = Vec::new();
        if !PLAUSIBLE_MEDIAN_MS.contains(&median_ms) {
            let doubt =
                format!("the median round trip would be {median_ms:.3} ms, which is implausible");
            if unit.is_none() || median_ms > *PLAUSIBLE_MEDIAN_MS.end() {
                return Err(TopologyError(format!(
                    "{doubt}; give the file's unit with --unit s, ms or us"
                )));
            }
            notes.push(format!("{doubt} for a wide network; check --unit"));
        }
        if let Some((from, to)) =
            pairs(self.hosts).find(|(from, to)| measured_ms(*from, *to) > Some(MAX_ROUND_TRIP_MS))
        {
            let (from, to) = (from + 1, to + 1);
            return Err(TopologyError(format!(
                "the round trip from its host {from} to its host {to} is over the limit of 10 minutes"
            )));
        }
        if missing > 0 {
            let all = missing + known.len();
            notes.push(format!(
                "{missing} of {all} round trips are missing, and take the median, {median_ms:.1} ms"
            ));
        }
        let topology =
            Topology::from_fn(self.hosts, |from, to| measured_ms(from, to).unwrap_or(median_ms));
        Ok(Reading { topology, notes })
    }
}

fn pairs(hosts: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..hosts).flat_map(move |from| (0..hosts).map(move |to| (from, to)))
}

/// An error at a line and column, both counted from 1.
fn error_at(line: usize, column: usize, why: impl std::fmt::Display) -> TopologyError {
    TopologyError(format!("line {line}, column {column}: {why}"))
}
