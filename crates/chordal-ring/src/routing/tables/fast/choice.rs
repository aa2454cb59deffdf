//! The next hop: of the entries that are strictly closer to the key, the one with the least
//! delay from here plus expected delay from there. Getting closer each time rules out circles.

use super::entry::Entry;
use crate::routing::hop::Hop;
use crate::routing_messages::{Lookup, Rule};
use crate::{Id, Neighbourhood, Peer};

/// With three intervals for each doubling, the best entry is about a sixteenth as far from the key, and
/// the last of these hops only has to come within a list's reach.
const DOUBLINGS_PER_HOP: f32 = 4.0;
/// What any hop is charged, as a share of a direct round trip.
const TOLL: f32 = 0.02;

pub(super) fn cheapest_hop<'a>(
    listed: &'a [Entry],
    near: impl Iterator<Item = &'a Entry> + Clone,
    around: &Neighbourhood,
    lookup: &Lookup,
) -> Option<Hop> {
    let (me, target) = (around.node.id, lookup.target);
    let distance =
        |id: Id| if lookup.clockwise { target - id } else { (target - id).min(id - target) };
    let own_distance = distance(me);
    let is_closer = |peer: &Peer| distance(peer.id) < own_distance && lookup.allows(peer);

    let entries = listed.iter().map(|entry| (entry, Rule::List));
    let entries = entries.chain(near.clone().map(|entry| (entry, Rule::NearEntry)));
    let closer = entries.filter(|(entry, _)| is_closer(&entry.peer));
    let cheapest = if lookup.upkeep {
        // Nobody waits for upkeep, and the fewest hops cost the fewest messages.
        closer.min_by_key(|(entry, _)| distance(entry.peer.id))
    } else {
        let model = CostModel::of(listed, near);
        closer
            .map(|it| (model.cost_us(it.0, target), it))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, it)| it)
    };
    // The lists are there from the start, before anything has been measured.
    let unmeasured =
        || around.others().filter(|peer| is_closer(peer)).min_by_key(|peer| distance(peer.id));
    cheapest
        .map(|(entry, rule)| entry.hop(rule))
        .or_else(|| unmeasured().map(|peer| Hop::new(peer, Rule::List)))
}

/// Supposes that other nodes' tables are about as good as this one's.
struct CostModel {
    /// The round trip of a typical hop to a near entry.
    near_hop_us: f32,
    /// What any hop is charged for the message and the risk, so that a trifle is not worth another.
    toll_us: f32,
}

impl CostModel {
    fn of<'a>(listed: &[Entry], near: impl Iterator<Item = &'a Entry>) -> CostModel {
        // The lists are a fair sample of all nodes, so they tell what a direct round trip costs.
        let direct_us = mean_round_trip_us(listed.iter());
        CostModel { near_hop_us: mean_round_trip_us(near), toll_us: direct_us * TOLL }
    }

    fn cost_us(&self, entry: &Entry, target: Id) -> f32 {
        let (ahead, behind) =
            ((target - entry.peer.id).share() as f32, (entry.peer.id - target).share() as f32);
        let own = entry.round_trip.mean_us as f32;
        if ahead <= entry.reach_forward || behind < entry.reach_back {
            return own;
        }
        let reach = ((entry.reach_back + entry.reach_forward) / 2.0).max(f32::MIN_POSITIVE);
        let doublings = (ahead.min(behind) / reach).log2().max(0.0);
        own + (self.near_hop_us + self.toll_us) * (1.0 + doublings / DOUBLINGS_PER_HOP)
    }
}

pub(super) fn mean_round_trip_us<'a>(entries: impl Iterator<Item = &'a Entry>) -> f32 {
    let (sum, count) = entries
        .fold((0.0, 0.0f32), |(sum, count), it| (sum + it.round_trip.mean_us as f32, count + 1.0));
    sum / count.max(1.0)
}
