//! Random faults against the six promises. The seed picks the ring, the workload and the faults.
//!
//! A run is a few episodes. In each, clients read and write while something goes wrong. Then the
//! faults end, the ring and its copies must converge, and every key is read once more. The
//! checkers hold what the clients saw to the promises.

pub mod atomic;
mod atomic_clients;
mod ballast;
mod catalogue;
mod convergence;
mod deadlines;
mod episodes;
mod history;
mod mishaps;
mod promise;
mod tally;
mod values;
mod watcher;
mod workload;
mod world;
mod writes;

use std::fmt;

use self::promise::Finding;
pub use self::promise::Promise;
pub use self::tally::{Share, Tally};
use self::world::World;

const EPISODES: usize = 4;

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which.
    pub promise: Promise,
    /// How.
    pub what: String,
    /// The ring, its faults, and the requests that bear on it, a line each.
    pub trace: Vec<String>,
}

/// Runs one seed.
pub fn run(seed: u64) -> Result<Tally, Violation> {
    let mut world = World::new(seed, |_| {});
    let outcome =
        world.begin().and_then(|()| (0..EPISODES).try_for_each(|_| episodes::play(&mut world)));
    match outcome {
        Ok(()) => Ok(world.tally),
        Err(Finding { promise, what, key }) => {
            Err(Violation { promise, what, trace: world.trace(key) })
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "promise {} is broken: {}", self.promise as u8, self.what)?;
        self.trace.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}
