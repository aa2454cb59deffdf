//! Copies in different zones. Each zone shares the whole ring out among its own nodes, and the one
//! whose share has an id is that zone's *keeper* of it.
//!
//! If a share ended at its node's id, a node that follows a long run of other zones would hold several
//! times the mean. So it ends at the mean of the ids around it in its zone. No share depends on another
//! zone, so when a zone fails, the copies in the others stay where they are.

use std::ops::Range;

use chordal_ring::{Id, IdArc, Neighbourhood, Peer, ZONE_REACH};

/// A share ends at the mean of this many ids. So in a zone with no more nodes, all shares are equal.
const SMOOTHING: usize = 5;
const LAP: i128 = 1 << 64;

/// What a node's lists tell of the zones around an id.
pub enum Zoning<'a> {
    /// Its copies go by zones.
    Zoned(Window<'a>),
    /// They do not: some node near it has no zone, or all have the same.
    Unzoned,
    /// The lists do not reach, or contradict each other.
    Unknown,
}

/// An arc's owner with the nodes within reach of it. Each of those sees all the others in its lists,
/// so they agree on the replicas. A node of release 0.1.0 passes no zones on, but has none itself.
pub struct Window<'a> {
    /// The owner's arc.
    pub arc: IdArc,
    /// In ring order.
    nodes: Vec<&'a Peer>,
    owner: usize,
    /// They are the whole ring.
    is_whole: bool,
}

/// A node, and where its share ends, counted from the window's owner in 64-bit ids.
type Share<'a> = (i128, &'a Peer);

impl<'a> Zoning<'a> {
    /// That of `id`.
    pub fn of(around: &'a Neighbourhood, id: Id) -> Zoning<'a> {
        if around.others().chain([&around.node]).all(|peer| peer.zone.is_none()) {
            return Zoning::Unzoned;
        }
        let is_whole = around.is_all_within_reach();
        let behind = if is_whole { &[] } else { &around.predecessors.peers[..] };
        let line = behind.iter().rev().chain([&around.node]).chain(&around.successors.peers);
        let line = Vec::from_iter(line);
        let arc_of =
            |at: usize| IdArc::new(line[(at + line.len() - 1) % line.len()].id, line[at].id);
        let owners = (usize::from(!is_whole)..line.len()).filter(|at| arc_of(*at).contains(id));
        let Some(owner) = owners.min_by_key(|at| at.abs_diff(behind.len())) else {
            return Zoning::Unknown;
        };
        let Range { start, end } = match is_whole {
            true => 0..line.len(),
            false => owner.saturating_sub(ZONE_REACH)..line.len().min(owner + ZONE_REACH + 1),
        };
        let nodes = line[start..end].to_vec();
        let is_in_order = || nodes.is_sorted_by(|a, b| a.id - nodes[0].id < b.id - nodes[0].id);
        if nodes.iter().any(|peer| peer.zone.is_none()) {
            Zoning::Unzoned
        } else if !(is_whole || (nodes.len() > 2 * ZONE_REACH && is_in_order())) {
            Zoning::Unknown
        } else if nodes.iter().all(|peer| peer.zone == nodes[0].zone) {
            Zoning::Unzoned
        } else {
            Zoning::Zoned(Window { arc: arc_of(owner), nodes, owner: owner - start, is_whole })
        }
    }
}

impl<'a> Window<'a> {
    /// The arc in pieces, each with all the nodes in the order in which they should have it: the
    /// keepers, and then the nearest.
    pub fn rankings(&self) -> Vec<(IdArc, Vec<&'a Peer>)> {
        let (behind, ahead) = self.nodes.split_at(self.owner);
        let mut nearest = [ahead, behind].concat();
        if !self.is_whole {
            nearest[ahead.len()..].reverse();
        }
        let mut zones: Vec<Vec<Share>> = Vec::new();
        for peer in &nearest {
            if zones.iter().all(|shares| shares[0].1.zone != peer.zone) {
                zones.push(self.shares_in_zone_of(peer));
            }
        }
        let length = i128::from(top(self.arc.through).wrapping_sub(top(self.arc.after)));
        let cuts = zones.iter().flatten().map(|(end, _)| *end);
        let mut ends = Vec::from_iter(cuts.filter(|end| (1 - length..0).contains(end)).chain([0]));
        ends.sort_unstable();
        ends.dedup();

        let mut after = self.arc.after;
        let piece = |end: i128| {
            let keeper = |shares: &Vec<Share<'a>>| {
                shares.iter().find(|share| share.0 >= end).or(shares.last()).map(|share| share.1)
            };
            let keepers = Vec::from_iter(zones.iter().filter_map(keeper));
            let others = nearest.iter().filter(|peer| !keepers.contains(peer));
            let through = self.arc.through - Id::from_number(-end as u64, 64);
            let through = if end == 0 { through } else { through.block_end(Id::BITS - 64) };
            let arc = IdArc::new(std::mem::replace(&mut after, through), through);
            (arc, keepers.iter().chain(others).copied().collect())
        };
        ends.into_iter().map(piece).collect()
    }

    fn shares_in_zone_of(&self, member: &Peer) -> Vec<Share<'a>> {
        let origin = top(self.arc.through);
        let place = |(at, peer): (usize, &&'a Peer)| match at < self.owner {
            true => (-i128::from(origin.wrapping_sub(top(peer.id))), *peer),
            false => (i128::from(top(peer.id).wrapping_sub(origin)), *peer),
        };
        let places = self.nodes.iter().enumerate().map(place);
        let mut places = Vec::from_iter(places.filter(|(_, peer)| peer.zone == member.zone));
        let width = SMOOTHING.min(places.len());
        if self.is_whole {
            let lap = |laps: i128| places.iter().map(move |(at, peer)| (at + laps * LAP, *peer));
            places = (-3..=3).flat_map(lap).collect();
        }
        let share = |at: usize| {
            let width = width.min(2 * at.min(places.len() - 1 - at) + 1);
            let near = &places[at - width / 2..=at + width / 2];
            // With an even width, the outermost two count half.
            let sum = |places: &[Share]| places.iter().map(|it| it.0).sum::<i128>();
            let twice = sum(&near[..width]) + sum(&near[near.len() - width..]);
            (twice.div_euclid(2 * width as i128), places[at].1)
        };
        (0..places.len()).map(share).collect()
    }
}

/// Takes the first of `ranking` whose zone has the fewest of those `chosen`.
pub fn take_next<'a>(ranking: &mut Vec<&'a Peer>, chosen: &[&Peer]) -> Option<&'a Peer> {
    let crowd = |at: &usize| chosen.iter().filter(|it| it.zone == ranking[*at].zone).count();
    (0..ranking.len()).min_by_key(crowd).map(|at| ranking.remove(at))
}

/// Whether the loss of some zone would leave no majority of these nodes. Any that has no zone may be in it.
pub fn is_exposed(replicas: &[Peer]) -> bool {
    let with = |peer: &Peer| {
        replicas.iter().filter(|it| it.zone.is_none() || it.zone == peer.zone).count()
    };
    replicas.iter().any(|peer| 2 * with(peer) >= replicas.len())
}

fn top(id: Id) -> u64 {
    id.to_number(64)
}
