//! The same faults against the promises of atomic keys, and some more that aim at leaders and voters.
//!
//! Nodes report what they evaluate and commit. `lineage` holds that to Raft's safety, and `reference`
//! replays it on a store of its own. A write must return what the reference gave, and a read a state that
//! the reference had during the call. That is a linearization.

mod clients;
mod convergence;
mod founding;
mod lineage;
mod reference;
mod turmoil;

use std::fmt;
use std::ops::Add;

pub(super) use self::clients::Clients;
use super::episodes;
use super::world::World;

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

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// How.
    pub what: String,
    /// The ring and its faults, a line each.
    pub trace: Vec<String>,
}

/// Runs one seed.
pub fn run(seed: u64) -> Result<Tally, Violation> {
    if seed % 8 == 7 {
        return founding::run(seed);
    }
    let mut world = World::new(seed, turmoil::prepare);
    let played = world.found().and_then(|()| {
        // One episode of each family, in either order.
        for is_turmoil in [seed.is_multiple_of(2), !seed.is_multiple_of(2)] {
            match is_turmoil {
                true => turmoil::play(&mut world),
                false => episodes::harm(&mut world).map_err(|finding| finding.what)?,
            }
            world.mend();
            world.work(0, 500);
            world.converge_groups()?;
        }
        Ok(())
    });
    match played {
        Ok(()) => Ok(Tally { faults: world.tally.faults, ..world.atomic.tally() }),
        Err(what) => Err(Violation { what, trace: world.trace(None) }),
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        self.trace.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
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
