//! The same faults against the promises of atomic keys, and some more that aim at leaders and voters.
//!
//! Nodes report what they evaluate and commit. In `atomic_clients`, `lineage` holds that to Raft's safety, and `reference`
//! replays it on a store of its own. A write must return what the reference gave, and a read a state that
//! the reference had during the call. That is a linearization.

mod convergence;
mod founding;
mod turmoil;

pub use super::atomic_clients::report::{Tally, Violation};
use super::episodes;
use super::world::World;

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
