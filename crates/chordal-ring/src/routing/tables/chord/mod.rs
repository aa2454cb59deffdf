//! Chord's own routing, with the paper's `closest_preceding_node`, and the parts that `extended`
//! and `improved` add to it.

mod extension;
pub(crate) mod fingers;
mod landmarks;
mod neighbour_table;

use self::extension::Extension;
use self::fingers::Fingers;
use self::neighbour_table::{NEIGHBOURS, NeighbourTable};
use super::backoff::Backoff;
use super::table::{Measurement, Table, TableLookup, TablePurpose};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::cache::Cache;
use crate::routing::hop::Hop;
use crate::routing::round_trips::{RoundTrips, suggest};
use crate::routing_messages::{Finger, Location, Lookup, Message, NearbyQuery, Rule};
use crate::{Broken, Config, IdArc, Neighbourhood, Part, Peer, Rng, TableEntry, TableKind, Time};

pub(crate) struct ChordTable {
    fingers: Fingers,
    // The parts, of which `classic` has none.
    extension: Option<Extension>,
    neighbours: Option<Box<NeighbourTable>>,
    takes_shortcut: bool,
    uses_successors: bool,
    uses_super_nodes: bool,
}

impl ChordTable {
    pub fn new(config: &Config) -> ChordTable {
        ChordTable {
            fingers: Fingers::new(),
            extension: config.has_part(Part::Extension).then(Extension::default),
            neighbours: config.has_neighbours().then(|| Box::new(NeighbourTable::new())),
            takes_shortcut: config.has_part(Part::Shortcut),
            uses_successors: config.has_part(Part::Successors),
            uses_super_nodes: config.has_part(Part::SuperNodes),
        }
    }

    /// The paper's `closest_preceding_node`: of the nodes between this one and the target, the farthest.
    pub fn closest_preceding_node(&self, around: &Neighbourhood, lookup: &Lookup) -> Option<Hop> {
        let me = around.node.id;
        // The successor list stands in for fingers that are dead, or not yet found.
        let needs_list = self.uses_successors || !lookup.avoid.is_empty() || lookup.upkeep;
        let listed = around.live_successors(lookup).take(if needs_list { usize::MAX } else { 1 });
        let fingers = self.all_fingers().map(|it| &it.node).filter(|it| lookup.allows(it));
        let choices = listed.map(|it| (it, Rule::List)).chain(fingers.map(|it| (it, Rule::Finger)));
        let preceding = choices.filter(|(it, _)| it.id.is_between(me, lookup.target));
        preceding.max_by_key(|(it, _)| it.id - me).map(|(it, rule)| Hop::new(it, rule))
    }

    /// The paper's test whether the target lies between this node and its successor.
    fn owning_successor(&self, around: &Neighbourhood, lookup: &Lookup) -> Option<Hop> {
        let listed = if self.takes_shortcut && self.uses_successors { usize::MAX } else { 1 };
        around.owner_ahead(lookup, listed).map(|successor| Hop::new(successor, Rule::OwnerByList))
    }

    /// The shortcut: a finger owns all the ids from its start to its own.
    fn owning_finger(&self, lookup: &Lookup) -> Option<Hop> {
        let mut trusted = self.all_fingers().filter(|_| self.takes_shortcut && !lookup.misled);
        let finger =
            trusted.find(|it| IdArc::starting_at(it.start, it.node.id).contains(lookup.target))?;
        lookup.allows(&finger.node).then(|| Hop::new(&finger.node, Rule::OwnerByTable))
    }

    /// The asker sends a lookup to its super node, which tries its cache. That happens once.
    fn by_super_node(&self, env: &Env, cache: &mut Cache, lookup: &Lookup) -> Option<Hop> {
        if lookup.upkeep || lookup.misled || lookup.trail.hops > 1 {
            return None;
        }
        if let Some(hop) = cache.hop_to_owner(&env.me, lookup) {
            return Some(hop);
        }
        let super_node = self.super_node(env).filter(|it| **it != env.me && lookup.allows(it));
        super_node.filter(|_| lookup.trail.hops == 0).map(|it| Hop::new(it, Rule::SuperNode))
    }

    /// The closest preceding finger, or the closest preceding neighbour if that is physically nearer.
    fn finger_or_neighbour(
        &self,
        env: &Env,
        round_trips: &RoundTrips,
        finger: Option<Hop>,
        lookup: &Lookup,
    ) -> Option<Hop> {
        // Upkeep keeps to the fingers, whose few hops cost the fewest messages.
        let neighbours = self.neighbours.as_ref().filter(|_| !lookup.upkeep);
        let neighbour = neighbours.and_then(|it| it.closest_preceding(env, lookup));
        // Nobody knows where the key is before the lookup, so "nearer" means nearer to this node.
        let distance = |hop: &Hop| {
            let round_trip = hop.round_trip.or_else(|| round_trips.get(env, &hop.to));
            round_trip.map_or(u32::MAX, |it| it.mean_us)
        };
        finger.into_iter().chain(neighbour).min_by_key(distance)
    }

    /// This node's own fingers, then the borrowed ones.
    fn all_fingers(&self) -> impl Iterator<Item = &Finger> {
        self.fingers.all().iter().chain(self.borrowed())
    }

    fn borrowed(&self) -> impl Iterator<Item = &Finger> {
        self.extension.iter().flat_map(Extension::borrowed)
    }
}

impl Table for ChordTable {
    /// With no parts, only `owning_successor` and `closest_preceding_node` are left, as in the paper.
    fn next_hop(
        &self,
        env: &Env,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
        cache: &mut Cache,
        lookup: &mut Lookup,
    ) -> Option<Hop> {
        lookup.clockwise = true;
        self.owning_successor(around, lookup)
            .or_else(|| self.owning_finger(lookup))
            .or_else(|| self.by_super_node(env, cache, lookup))
            .or_else(|| {
                let finger = self.closest_preceding_node(around, lookup);
                self.finger_or_neighbour(env, round_trips, finger, lookup)
            })
    }

    fn entries(
        &self,
        env: &Env,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
    ) -> Vec<TableEntry> {
        let entry = |peer: &Peer, kind, start| {
            let round_trip_us = round_trips.get(env, peer).map(|it| it.mean_us);
            TableEntry { peer: peer.clone(), kind, round_trip_us, start }
        };
        let own =
            self.fingers.all().iter().map(|it| entry(&it.node, TableKind::Finger, Some(it.start)));
        let borrowed = self.borrowed().map(|it| entry(&it.node, TableKind::Borrowed, None));
        let near = self.neighbours.iter().flat_map(|it| it.measured_peers());
        let near = near.map(|(peer, _)| entry(peer, TableKind::Neighbour, None));
        let listed = around.successors.peers.iter().filter(|_| self.uses_successors);
        let listed = listed.map(|peer| entry(peer, TableKind::Listed, None));
        own.chain(borrowed).chain(near).chain(listed).collect()
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.fingers.backoff
    }

    fn deadline(&self) -> Time {
        let neighbours = self.neighbours.as_ref().map_or(Time::NEVER, |it| it.deadline());
        self.fingers.deadline().min(neighbours)
    }

    fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
    ) -> Vec<TableLookup> {
        let mut wanted = Vec::from_iter(self.fingers.fix_fingers(env, random, around));
        if !wanted.is_empty() {
            // Timeouts need round trips, also to the nodes that only stand in for fingers.
            let borrowed = self.borrowed().map(|it| &it.node);
            round_trips.refresh(env, out, around.successors.peers.iter().chain(borrowed));
        }
        if let Some(neighbours) = &mut self.neighbours {
            wanted.extend(neighbours.tick(env, random, out, self.fingers.all()));
        }
        wanted
    }

    fn ring_changed(&mut self, env: &Env, random: &mut Rng, around: &Neighbourhood) {
        self.fingers.ring_changed(env, random, around);
        self.neighbours.iter_mut().for_each(|neighbours| neighbours.begin(env, random));
    }

    fn lookup_done(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        _around: &Neighbourhood,
        purpose: TablePurpose,
        owner: Option<Neighbourhood>,
    ) -> Option<TableLookup> {
        let owner = owner.map(|it| it.node);
        let TablePurpose::Finger { exponent } = purpose else {
            return self.neighbours.as_mut()?.lookup_done(env, out, purpose, &owner?);
        };
        let next = self.fingers.found(env, random, exponent, owner);
        if let Some(extension) = self.extension.as_mut().filter(|_| next.is_none()) {
            extension.renew(out, self.fingers.all());
        }
        next
    }

    fn learned(
        &self,
        env: &Env,
        out: &mut Outbox,
        _around: &Neighbourhood,
        _cache: &mut Cache,
        location: Location,
    ) {
        if let Some(neighbours) = self.neighbours.as_ref().filter(|_| self.uses_super_nodes) {
            for super_node in neighbours.super_nodes_of_cell(env) {
                out.send(&super_node, Message::Location(location.clone()));
            }
        }
    }

    fn measured(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        _around: &Neighbourhood,
        round_trips: &mut RoundTrips,
        measurement: Measurement,
    ) -> Option<TableLookup> {
        round_trips.record(env, &measurement.peer, measurement.sample);
        self.neighbours.as_mut()?.measured(env, out, measurement)
    }

    fn forget(&mut self, env: &Env, random: &mut Rng, peer: &Peer) {
        self.fingers.forget(env, random, peer);
        self.extension.iter_mut().for_each(|extension| extension.forget(peer));
        self.neighbours.iter_mut().for_each(|neighbours| neighbours.forget(env, random, peer));
    }

    fn suggest(&self, env: &Env, out: &mut Outbox, asker: &Peer, query: &NearbyQuery) -> Vec<Peer> {
        self.neighbours.iter().for_each(|it| it.consider_asker(env, out, asker, query));
        suggest(query, NEIGHBOURS, self.neighbours.iter().flat_map(|it| it.measured_peers()))
    }

    fn check_invariants(&self, env: &Env) -> Result<(), Broken> {
        self.fingers.check_invariants(env)
    }

    fn fingers(&self) -> &[Finger] {
        self.fingers.all()
    }

    fn fingers_came(&mut self, env: &Env, out: &mut Outbox, from: &Peer, fingers: Vec<Finger>) {
        if let Some(extension) = &mut self.extension {
            extension.fingers_came(env, out, self.fingers.all(), from, fingers);
        }
    }

    fn super_node<'a>(&'a self, env: &'a Env) -> Option<&'a Peer> {
        self.neighbours.as_ref().filter(|_| self.uses_super_nodes).map(|it| it.super_node(env))
    }
}
