//! The neighbour table: the physically nearest nodes that this one has measured. With it they
//! form its cell, whose most capable member is its super node.
//!
//! Candidates come from the node's landmark cluster, and from what its neighbours suggest.

use super::landmarks::Landmarks;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::hop::Hop;
use crate::routing::round_trips::{RoundTrip, ping};
use crate::routing::tables::backoff::Backoff;
use crate::routing::tables::table::{Measurement, TableLookup, TablePurpose};
use crate::routing_messages::{Finger, Lookup, Message, NearbyQuery, Rule};
use crate::{IdArc, Peer, Rng, Time};

pub(super) const NEIGHBOURS: usize = 8;
/// Finding the landmarks takes several lookups, and a node seldom moves.
const ROUNDS_PER_CLUSTERING: u32 = 10;
/// How many neighbours are asked for suggestions in a round.
const QUERIES_PER_ROUND: usize = 2;

pub(super) struct NeighbourTable {
    table: Vec<Neighbour>,
    landmarks: Landmarks,
    backoff: Backoff,
    rounds_until_clustering: u32,
}

struct Neighbour {
    peer: Peer,
    round_trip: RoundTrip,
    capacity: u32,
    /// That of its own cell.
    super_node: Option<Peer>,
    /// Pings since its last answer.
    unanswered: u8,
}

impl NeighbourTable {
    pub fn new() -> NeighbourTable {
        // The first round passes without clustering, whose lookups need the fingers.
        NeighbourTable {
            table: Vec::new(),
            landmarks: Landmarks::default(),
            backoff: Backoff::new(),
            rounds_until_clustering: 2,
        }
    }

    /// The node has joined.
    pub fn begin(&mut self, env: &Env, random: &mut Rng) {
        if self.backoff.deadline() == Time::NEVER {
            self.backoff.hurry(env, random);
        }
    }

    pub fn measured_peers(&self) -> impl Iterator<Item = (&Peer, RoundTrip)> {
        self.table.iter().map(|it| (&it.peer, it.round_trip))
    }

    pub fn closest_preceding(&self, env: &Env, lookup: &Lookup) -> Option<Hop> {
        let preceding = self.table.iter().filter(|it| {
            lookup.allows(&it.peer) && it.peer.id.is_between(env.me.id, lookup.target)
        });
        let closest = preceding.max_by_key(|it| it.peer.id - env.me.id)?;
        Some(Hop {
            round_trip: Some(closest.round_trip),
            ..Hop::new(&closest.peer, Rule::Neighbour)
        })
    }

    /// The member of the cell with the highest capacity, and among those the highest id.
    pub fn super_node<'a>(&'a self, env: &'a Env) -> &'a Peer {
        let members = self.table.iter().map(|it| (it.capacity, &it.peer));
        members.fold((env.config.capacity, &env.me), Ord::max).1
    }

    /// Cells overlap, so a neighbour may have another super node. It must hear of a result too, if
    /// that neighbour is to gain by it.
    pub fn super_nodes_of_cell(&self, env: &Env) -> Vec<Peer> {
        let theirs = self.table.iter().filter_map(|it| it.super_node.as_ref());
        let mut all: Vec<Peer> = theirs.chain([self.super_node(env)]).cloned().collect();
        all.sort();
        all.dedup();
        all
    }

    pub fn deadline(&self) -> Time {
        self.backoff.deadline()
    }

    /// Measures every neighbour again, and looks for nearer ones.
    pub fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        fingers: &[Finger],
    ) -> Vec<TableLookup> {
        if !self.backoff.begin_round(env, random) {
            return Vec::new();
        }
        self.table.retain(|neighbour| neighbour.unanswered < 2);
        random.shuffle(&mut self.table);
        let to_beat_us = self.farthest().map_or(u32::MAX, |farthest| farthest.mean_us);
        for (index, neighbour) in self.table.iter_mut().enumerate() {
            let query = NearbyQuery {
                arc: IdArc::WHOLE,
                round_trip_us: neighbour.round_trip.mean_us,
                to_beat_us,
            };
            neighbour.unanswered += 1;
            ping(env, out, &neighbour.peer, (index < QUERIES_PER_ROUND).then_some(query));
        }
        if self.table.len() < NEIGHBOURS {
            fingers.iter().for_each(|finger| ping(env, out, &finger.node, None));
        }
        self.rounds_until_clustering -= 1;
        if self.rounds_until_clustering > 0 {
            return Vec::new();
        }
        self.rounds_until_clustering = ROUNDS_PER_CLUSTERING;
        self.landmarks.look_up_all()
    }

    pub fn lookup_done(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        purpose: TablePurpose,
        owner: &Peer,
    ) -> Option<TableLookup> {
        match purpose {
            TablePurpose::Landmark { index } => {
                return self.landmarks.found(env, out, index, owner);
            }
            TablePurpose::Cluster { id } => out.send(owner, Message::Enrol(id)),
            TablePurpose::Finger { .. }
            | TablePurpose::Interval { .. }
            | TablePurpose::Custom { .. } => {}
        }
        None
    }

    /// Takes the node in if there is room, or in place of a farther neighbour.
    pub fn measured(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        Measurement { peer, sample, pong }: Measurement,
    ) -> Option<TableLookup> {
        let wanted = self.landmarks.measured(&peer, sample);
        for suggestion in pong.suggestions.iter().take(NEIGHBOURS) {
            if self.table.iter().all(|it| it.peer != *suggestion) {
                ping(env, out, suggestion, None);
            }
        }
        let (round_trip, capacity) = (RoundTrip::first(sample), pong.capacity);
        let mut fresh =
            Neighbour { peer, round_trip, capacity, super_node: pong.super_node, unanswered: 0 };
        if let Some(known) = self.table.iter_mut().find(|it| it.peer.id == fresh.peer.id) {
            fresh.round_trip = known.round_trip;
            fresh.round_trip.update(sample);
            *known = fresh;
        } else {
            self.table.push(fresh);
            if self.table.len() > NEIGHBOURS {
                self.evict();
            }
        }
        wanted
    }

    /// The farthest goes. Of several that are about as far, the least capable does, so that the
    /// nodes of one site come to choose the same neighbours, and the same super node.
    fn evict(&mut self) {
        let Some(farthest) = self.farthest() else { return };
        let as_far = self.table.iter().enumerate().filter(|(_, it)| !it.round_trip.beats(farthest));
        if let Some((index, _)) = as_far.min_by_key(|(_, it)| (it.capacity, it.peer.id)) {
            self.table.swap_remove(index);
        }
    }

    /// A node that counts this one as near is a candidate too. Nobody else may know of it yet.
    pub fn consider_asker(&self, env: &Env, out: &mut Outbox, asker: &Peer, query: &NearbyQuery) {
        let is_near =
            self.farthest().is_none_or(|farthest| query.round_trip_us <= farthest.mean_us);
        if is_near && self.table.iter().all(|it| it.peer != *asker) {
            ping(env, out, asker, None);
        }
    }

    /// If `silent` was the super node, the next most capable now is.
    pub fn forget(&mut self, env: &Env, random: &mut Rng, silent: &Peer) {
        if let Some(index) = self.table.iter().position(|it| it.peer == *silent) {
            self.table.remove(index);
            self.backoff.hurry(env, random);
        }
    }

    /// The round trip to the farthest neighbour. `None` while there is room for more.
    fn farthest(&self) -> Option<RoundTrip> {
        let round_trips =
            self.table.iter().map(|it| it.round_trip).filter(|_| self.table.len() >= NEIGHBOURS);
        round_trips.max_by_key(|it| it.mean_us)
    }
}
