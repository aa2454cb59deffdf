//! Which nodes keep which ids: a key lives on its owner and the nodes that follow it, unless
//! the nodes have [zones].

use std::collections::BTreeSet;

use chordal_ring::{Id, IdArc, Neighbourhood, Peer, ZONE_REACH};
use xxhash_rust::xxh3::xxh3_64;

use super::zones::{self, Window, Zoning};
use crate::limits::MAX_COPIES;

/// Stands for a replica set in messages.
pub(crate) type SetId = u64;

/// The arc that one node owns, or with zones a part of it, and its replica set.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// The ids.
    pub arc: IdArc,
    /// The nodes that keep copies of them. Without zones the owner is the first.
    pub replicas: Vec<Peer>,
}

impl Segment {
    /// The segment that `id` lies in, if the lists reach that far and do not contradict each other.
    pub fn of(around: &Neighbourhood, id: Id, copies: usize) -> Option<Segment> {
        Segment::of_owner(around, id, copies)?.into_iter().find(|it| it.arc.contains(id))
    }

    /// The same, with the other segments of that id's owner.
    pub fn of_owner(around: &Neighbourhood, id: Id, copies: usize) -> Option<Vec<Segment>> {
        match if copies > 1 { Zoning::of(around, id) } else { Zoning::Unzoned } {
            Zoning::Zoned(window) => Some(Segment::across_zones(&window, copies)),
            Zoning::Unzoned => Some(vec![Segment::in_a_row(around, id, copies)?]),
            Zoning::Unknown => None,
        }
    }

    fn across_zones(window: &Window, copies: usize) -> Vec<Segment> {
        let mut segments: Vec<Segment> = Vec::new();
        for (arc, mut ranking) in window.rankings() {
            let mut chosen = Vec::new();
            for _ in 0..copies {
                chosen.extend(zones::take_next(&mut ranking, &chosen));
            }
            let replicas = Vec::from_iter(chosen.into_iter().cloned());
            match segments.last_mut().filter(|last| last.replicas == replicas) {
                Some(last) => last.arc.through = arc.through,
                None => segments.push(Segment { arc, replicas }),
            }
        }
        segments
    }

    /// The arc of the owner of `id`, with that node and those after it, whatever their zones.
    pub fn in_a_row(around: &Neighbourhood, id: Id, copies: usize) -> Option<Segment> {
        let behind = around.predecessors.onward(&around.node).rev();
        let line: Vec<&Peer> =
            behind.chain([&around.node]).chain(around.successors.onward(&around.node)).collect();
        let here = around.predecessors.peers.len() + usize::from(around.predecessors.whole);
        let arc_of = |owner: usize| IdArc::new(line[owner - 1].id, line[owner].id);
        // Nearest first: in a small ring both lists hold every node, and the nearer entry is fresher.
        let owner = (1..=here)
            .rev()
            .chain(here + 1..line.len())
            .find(|index| arc_of(*index).contains(id))?;

        let arc = arc_of(owner);
        let lap = if around.successors.whole { &line[here + 1..] } else { &[] };
        let mut onward = line[owner + 1..].iter().chain(lap);
        let mut replicas = vec![line[owner].clone()];
        let mut last = arc.through;
        while replicas.len() < copies && last != arc.after {
            let next =
                onward.next().filter(|next| IdArc::new(last, arc.after).contains(next.id))?;
            replicas.push((*next).clone());
            last = next.id;
        }
        Some(Segment { arc, replicas })
    }

    pub(crate) fn set(&self) -> SetId {
        let mut ids = [[0; 20]; MAX_COPIES];
        ids.iter_mut().zip(&self.replicas).for_each(|(bytes, peer)| *bytes = peer.id.to_bytes());
        xxh3_64(ids[..self.replicas.len().min(MAX_COPIES)].as_flattened())
    }

    /// How many replicas make a majority.
    pub(crate) fn quorum(&self) -> usize {
        self.replicas.len() / 2 + 1
    }
}

/// The segments that this node keeps a copy of.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placement {
    /// The node is joining, or its lists are in flux. It accepts nothing and promises nothing.
    Unsure,
    /// Counter-clockwise from the node.
    Known(Vec<(Segment, SetId)>),
    /// It has left its ring, and keeps nothing.
    Departed,
}

impl Placement {
    /// That of a member with these lists.
    pub fn of(around: &Neighbourhood, copies: usize) -> Placement {
        let has_zones = around.node.zone.is_some() && copies > 1;
        let kept = Placement::in_a_row(around, copies).and_then(|row| {
            if has_zones { Placement::by_zones(around, copies, row) } else { Some(row) }
        });
        let with_set = |segment: Segment| (segment.clone(), segment.set());
        kept.map_or(Placement::Unsure, |it| {
            Placement::Known(it.into_iter().map(with_set).collect())
        })
    }

    /// The segments that a node with a zone would keep without one, as they really are. A coordinator
    /// of release 0.1.0 asks it for those, and may find no other node that knows the replicas.
    pub fn redirect_hints(around: &Neighbourhood, copies: usize) -> Vec<Segment> {
        let row = around.node.zone.as_ref().and_then(|_| Placement::in_a_row(around, copies));
        let really = |usual: Segment| Segment::of_owner(around, usual.arc.through, copies);
        row.into_iter().flatten().filter_map(really).flatten().collect()
    }

    /// Its own segment, then those of its predecessors.
    fn in_a_row(around: &Neighbourhood, copies: usize) -> Option<Vec<Segment>> {
        let (mut segments, mut owner) = (Vec::new(), around.node.id);
        loop {
            let segment = Segment::in_a_row(around, owner, copies)?;
            owner = segment.replicas.contains(&around.node).then_some(segment.arc.after)?;
            segments.push(segment);
            if segments.len() == copies || owner == around.node.id {
                return Some(segments);
            }
        }
    }

    /// What it keeps of the arcs of all the owners within reach. `row` is what it would without zones.
    fn by_zones(around: &Neighbourhood, copies: usize, row: Vec<Segment>) -> Option<Vec<Segment>> {
        let is_whole = around.is_all_within_reach();
        let ahead =
            around.successors.peers.iter().take(if is_whole { usize::MAX } else { ZONE_REACH });
        // A node without a zone has short lists, and ours end with its. The last arc is then not ours.
        let behind = &around.predecessors.peers;
        let known = behind.len() - usize::from(behind.iter().any(|it| it.zone.is_none()));
        let behind = behind.iter().take(if is_whole { 0 } else { known.min(ZONE_REACH) });
        let owners = BTreeSet::from_iter(ahead.chain([&around.node]).chain(behind).map(|it| it.id));
        let mut kept = Vec::new();
        for owner in owners {
            match Zoning::of(around, owner) {
                Zoning::Zoned(window) => {
                    let segments = Segment::across_zones(&window, copies).into_iter();
                    kept.extend(segments.filter(|it| it.replicas.contains(&around.node)));
                }
                Zoning::Unzoned if is_whole => return Some(row),
                Zoning::Unzoned => {
                    kept.extend(row.iter().find(|it| it.arc.through == owner).cloned())
                }
                Zoning::Unknown => return None,
            }
        }
        kept.sort_by_key(|it| around.node.id - it.arc.through);
        let is_apart = |at: usize| kept[..at].iter().all(|other| !other.arc.overlaps(kept[at].arc));
        (0..kept.len()).all(is_apart).then_some(kept)
    }

    pub fn is_known(&self) -> bool {
        *self != Placement::Unsure
    }

    pub fn segments(&self) -> &[(Segment, SetId)] {
        match self {
            Placement::Known(segments) => segments,
            Placement::Unsure | Placement::Departed => &[],
        }
    }

    /// How many replicas make a quorum, which is the same for all its segments.
    pub fn quorum(&self) -> Option<usize> {
        self.segments().first().map(|(segment, _)| segment.quorum())
    }

    /// This node's segment for `id`, if it keeps a copy.
    pub fn segment_of(&self, id: Id) -> Option<&Segment> {
        self.segments().iter().map(|(segment, _)| segment).find(|segment| segment.arc.contains(id))
    }

    pub fn set_of(&self, id: Id) -> Option<SetId> {
        self.segments().iter().find(|(segment, _)| segment.arc.contains(id)).map(|(_, set)| *set)
    }

    /// Whether this node keeps all of `arc` as a member of `set`.
    pub fn accepts(&self, arc: IdArc, set: SetId) -> bool {
        self.segments().iter().any(|(segment, own)| *own == set && segment.arc.encloses(arc))
    }

    /// Whether this node has stopped accepting any set but `set`, for any part of `arc`.
    pub fn accepts_only(&self, arc: IdArc, set: SetId) -> bool {
        let agrees = |(segment, own): &(Segment, SetId)| *own == set || !segment.arc.overlaps(arc);
        self.is_known() && self.segments().iter().all(agrees)
    }

    /// The ids that this node is sure not to keep, clockwise.
    pub fn outside(&self) -> Vec<IdArc> {
        if self.is_known() && self.segments().is_empty() {
            return vec![IdArc::WHOLE];
        }
        let arcs = || self.segments().iter().rev().map(|(segment, _)| segment.arc);
        let gaps = arcs()
            .zip(arcs().cycle().skip(1))
            .map(|(one, next)| IdArc::new(one.through, next.after));
        // Segments overlap while the two lists of a small ring differ.
        gaps.filter(|gap| !arcs().any(|arc| arc.overlaps(*gap))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nodes of different releases must give one set the same name.
    #[test]
    fn a_set_is_named_as_the_protocol_says() {
        let ids = [[9; 20], [1; 20], [5; 20]];
        let replicas = ids.map(|id| Peer::new(Id::from_bytes(id), "anywhere")).into();
        assert_eq!(Segment { arc: IdArc::WHOLE, replicas }.set(), xxh3_64(ids.as_flattened()));
    }
}
