//! What has come of a run against the promises of atomic keys.

use std::fmt;
use std::ops::Add;

/// What a run went through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Faults, joins and leaves.
    pub faults: u64,
    /// Answers that were held to the reference.
    pub answered: u64,
    /// Requests that failed with nothing done, which was checked.
    pub undone: u64,
    /// Requests with no answer to check: the outcome was unknown, their node stopped, or their tag had
    /// been forced and not yet written anew.
    pub unknown: u64,
    /// Terms in which an entry was committed.
    pub elections: u64,
    /// Seals that changed the voters.
    pub moves: u64,
    /// Seals that halved a span.
    pub splits: u64,
    /// Keys that expired.
    pub expiries: u64,
    /// Spans that lost a majority of their disks and were forced. Their earlier writes were not checked again.
    pub forced: u64,
    /// Key spaces that seeds founded by themselves, under faults.
    pub foundings: u64,
}

impl Add for Tally {
    type Output = Tally;

    fn add(self, other: Tally) -> Tally {
        Tally {
            faults: self.faults + other.faults,
            answered: self.answered + other.answered,
            undone: self.undone + other.undone,
            unknown: self.unknown + other.unknown,
            elections: self.elections + other.elections,
            moves: self.moves + other.moves,
            splits: self.splits + other.splits,
            expiries: self.expiries + other.expiries,
            forced: self.forced + other.forced,
            foundings: self.foundings + other.foundings,
        }
    }
}

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// How.
    pub what: String,
    /// The ring and its faults, a line each.
    pub trace: Vec<String>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        self.trace.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}
