//! The row that says which voter a disk is, and of which key space. A node that has never met one has none.

use chordal_ring::Rng;
use chordal_store::{Disk, Fallible};

use super::layout;
use crate::{SpaceId, VoterId};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Identity {
    #[prost(fixed64, required, tag = "1")]
    pub voter: VoterId,
    #[prost(fixed64, optional, tag = "2")]
    pub space: Option<SpaceId>,
    /// The only one that this node will help to found.
    #[prost(fixed64, optional, tag = "3")]
    pub pledge: Option<SpaceId>,
    /// Whether it has proposed that itself.
    #[prost(bool, required, tag = "4")]
    pub is_proposer: bool,
    /// Those that an operator has had it drop.
    #[prost(fixed64, repeated, tag = "5")]
    pub forgotten: Vec<SpaceId>,
}

impl Identity {
    pub fn open(random: &mut Rng, disk: &mut Disk, has_lost_writes: bool) -> Fallible<Identity> {
        let voter = random.u64(1..);
        match disk.get::<Identity>(layout::IDENTITY)? {
            None => Ok(Identity { voter, ..Identity::default() }),
            Some(stored) if has_lost_writes => {
                let anew = Identity { voter, ..stored };
                anew.save(disk);
                Ok(anew)
            }
            Some(stored) => Ok(stored),
        }
    }

    /// Returns the number of the batch that makes it durable.
    pub fn save(&self, disk: &mut Disk) -> u64 {
        disk.put(layout::IDENTITY, self);
        disk.demand_sync();
        disk.last_batch()
    }
}
