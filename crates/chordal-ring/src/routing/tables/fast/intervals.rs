//! The intervals of a node: in each direction, three for each doubling of distance, from the end
//! of its list to half way round. Any node in an interval would do, so the nearest is chosen.

use crate::{Id, IdArc, Neighbourhood, Rng};

const PER_DOUBLING: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    pub clockwise: bool,
    /// From 0, which ends half way round, inwards.
    pub index: usize,
}

impl Interval {
    /// The interval of the node `me` in which `id` lies.
    pub fn of(me: Id, id: Id) -> Interval {
        let clockwise = id - me <= me - id;
        Interval { clockwise, index: index_at(if clockwise { id - me } else { me - id }) }
    }

    /// How many intervals the list on one side does not reach the end of.
    pub fn count(around: &Neighbourhood, clockwise: bool) -> usize {
        match list_distance(around, clockwise) {
            Some(reach) if !around.lists_meet() && reach < Id::power_of_two(Id::BITS - 1) => {
                index_at(reach) + 1
            }
            _ => 0,
        }
    }

    /// The interval's ids, less those that the list reaches.
    pub fn arc(self, around: &Neighbourhood) -> IdArc {
        let (me, outer) = (around.node.id, outer_distance(self.index));
        let inner = outer_distance(self.index + 1)
            .max(list_distance(around, self.clockwise).unwrap_or(Id::ZERO));
        if self.clockwise {
            IdArc::new(me + inner, me + outer)
        } else {
            IdArc::new(me - outer - Id::ONE, me - inner - Id::ONE)
        }
    }

    /// An id whose owner is likely to be in the interval.
    pub fn random_id(self, around: &Neighbourhood, random: &mut Rng) -> Id {
        let arc = self.arc(around);
        arc.first()
            + Id::from_number(random.u64(..=(arc.through - arc.after).to_number(64) / 2), 64)
    }
}

/// The top 64 bits of a distance are exact enough here.
fn index_at(distance: Id) -> usize {
    let distance = distance.to_number(64).clamp(1, u64::MAX / 2);
    let doubling = u64::from(distance.leading_zeros() - 1);
    let low = 1u64 << distance.ilog2();
    let part = ((u128::from(distance - low) * u128::from(PER_DOUBLING)) >> low.ilog2()) as u64;
    (doubling * PER_DOUBLING + PER_DOUBLING - 1 - part) as usize
}

/// The distance at which an interval ends.
fn outer_distance(index: usize) -> Id {
    let (doubling, part) = (index as u64 / PER_DOUBLING, index as u64 % PER_DOUBLING);
    let high = (1u64 << 63).checked_shr(doubling as u32).unwrap_or(0);
    Id::from_number(high - high / 2 / PER_DOUBLING * part, 64)
}

fn list_distance(around: &Neighbourhood, clockwise: bool) -> Option<Id> {
    let me = around.node.id;
    if clockwise {
        Some(around.successors.peers.last()?.id - me)
    } else {
        Some(me - around.predecessors.peers.last()?.id)
    }
}

impl Neighbourhood {
    /// Whether `id` is no farther away than the end of one of the lists.
    pub(super) fn reaches(&self, id: Id) -> bool {
        let me = self.node.id;
        Some(id - me) <= list_distance(self, true) || Some(me - id) <= list_distance(self, false)
    }

    /// Whether the two lists hold the whole ring between them.
    fn lists_meet(&self) -> bool {
        let (ahead, behind) = (self.successors.peers.last(), self.predecessors.peers.last());
        ahead
            .zip(behind)
            .is_some_and(|(ahead, behind)| ahead.id - self.node.id >= behind.id - self.node.id)
    }
}
