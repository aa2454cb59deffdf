//! The neighbour table: the physically nearest nodes that this one has measured. With it they
//! form its cell, whose most capable member is its super node.
//!
//! Candidates come from the node's landmark cluster, and from what its neighbours suggest.

use std::time::Duration;

use super::landmarks::Landmarks;
use crate::context::Context;
use crate::routing::cadence::Cadence;
use crate::routing::hop::Hop;
use crate::routing::round_trips::{RoundTrip, ping};
use crate::routing::table::{Errand, Tools};
use crate::wire::routing::{Enrol, Finger, Lookup, Pong, Rule, Wish};
use crate::{IdArc, Peer, Time};

pub(super) const NEIGHBOURS: usize = 8;
/// Finding the landmarks takes several lookups, and a node seldom moves.
const ROUNDS_PER_SURVEY: u32 = 10;
/// How many neighbours are asked for suggestions in a round.
const WISHES_PER_ROUND: usize = 2;

pub(super) struct Neighbours {
    table: Vec<Neighbour>,
    landmarks: Landmarks,
    cadence: Cadence,
    rounds_until_survey: u32,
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

impl Neighbours {
    pub fn new() -> Neighbours {
        // The first round passes without a survey, whose lookups need the fingers.
        Neighbours {
            table: Vec::new(),
            landmarks: Landmarks::default(),
            cadence: Cadence::new(),
            rounds_until_survey: 2,
        }
    }

    /// The node has joined.
    pub fn begin(&mut self, cx: &mut Context) {
        if self.cadence.deadline() == Time::NEVER {
            self.cadence.hurry(cx);
        }
    }

    pub fn measured_peers(&self) -> impl Iterator<Item = (&Peer, RoundTrip)> {
        self.table.iter().map(|it| (&it.peer, it.round_trip))
    }

    pub fn closest_preceding(&self, cx: &Context, lookup: &Lookup) -> Option<Hop> {
        let preceding = self
            .table
            .iter()
            .filter(|it| lookup.allows(&it.peer) && it.peer.id.is_between(cx.me.id, lookup.target));
        let closest = preceding.max_by_key(|it| it.peer.id - cx.me.id)?;
        Some(Hop {
            round_trip: Some(closest.round_trip),
            ..Hop::new(&closest.peer, Rule::Neighbour)
        })
    }

    /// The member of the cell with the highest capacity, and among those the highest id.
    pub fn super_node<'a>(&'a self, cx: &'a Context) -> &'a Peer {
        let members = self.table.iter().map(|it| (it.capacity, &it.peer));
        members.fold((cx.config.capacity, &cx.me), Ord::max).1
    }

    /// Cells overlap, so a neighbour may have another super node. It must hear of a result too, if
    /// that neighbour is to gain by it.
    pub fn super_nodes_of_cell(&self, cx: &Context) -> Vec<Peer> {
        let theirs = self.table.iter().filter_map(|it| it.super_node.as_ref());
        let mut all: Vec<Peer> = theirs.chain([self.super_node(cx)]).cloned().collect();
        all.sort();
        all.dedup();
        all
    }

    pub fn deadline(&self) -> Time {
        self.cadence.deadline()
    }

    /// Measures every neighbour again, and looks for nearer ones.
    pub fn tick(&mut self, cx: &mut Context, tools: &mut Tools, fingers: &[Finger]) {
        if !self.cadence.begin_round(cx) {
            return;
        }
        self.table.retain(|neighbour| neighbour.unanswered < 2);
        cx.random.shuffle(&mut self.table);
        let to_beat_us = self.farthest().map_or(u32::MAX, |farthest| farthest.mean_us);
        for (index, neighbour) in self.table.iter_mut().enumerate() {
            let wish =
                Wish { arc: IdArc::WHOLE, round_trip_us: neighbour.round_trip.mean_us, to_beat_us };
            neighbour.unanswered += 1;
            ping(cx, &neighbour.peer, (index < WISHES_PER_ROUND).then_some(wish));
        }
        if self.table.len() < NEIGHBOURS {
            fingers.iter().for_each(|finger| ping(cx, &finger.node, None));
        }
        self.rounds_until_survey -= 1;
        if self.rounds_until_survey == 0 {
            self.rounds_until_survey = ROUNDS_PER_SURVEY;
            self.landmarks.survey(cx, tools);
        }
    }

    pub fn errand_done(
        &mut self,
        cx: &mut Context,
        tools: &mut Tools,
        errand: Errand,
        owner: Peer,
    ) {
        match errand {
            Errand::Landmark { index } => self.landmarks.found(cx, tools, index, owner),
            Errand::Cluster { id } => cx.send(&owner, Enrol { cluster: id }),
            Errand::Finger { .. } | Errand::Interval { .. } => {}
        }
    }

    /// Takes `peer` in if there is room, or in place of a farther neighbour.
    pub fn measured(
        &mut self,
        cx: &mut Context,
        tools: &mut Tools,
        peer: Peer,
        sample: Duration,
        pong: Pong,
    ) {
        self.landmarks.measured(cx, tools, &peer, sample);
        for suggestion in pong.suggestions.iter().take(NEIGHBOURS) {
            if self.table.iter().all(|it| it.peer != *suggestion) {
                ping(cx, suggestion, None);
            }
        }
        let (round_trip, capacity) = (RoundTrip::first(sample), pong.capacity());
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
    pub fn consider_wisher(&self, cx: &mut Context, wisher: &Peer, wish: &Wish) {
        let is_near = self.farthest().is_none_or(|farthest| wish.round_trip_us <= farthest.mean_us);
        if is_near && self.table.iter().all(|it| it.peer != *wisher) {
            ping(cx, wisher, None);
        }
    }

    /// If `silent` was the super node, the next most capable now is.
    pub fn forget(&mut self, cx: &mut Context, silent: &Peer) {
        if let Some(index) = self.table.iter().position(|it| it.peer == *silent) {
            self.table.remove(index);
            self.cadence.hurry(cx);
        }
    }

    /// The round trip to the farthest neighbour. `None` while there is room for more.
    fn farthest(&self) -> Option<RoundTrip> {
        let round_trips =
            self.table.iter().map(|it| it.round_trip).filter(|_| self.table.len() >= NEIGHBOURS);
        round_trips.max_by_key(|it| it.mean_us)
    }
}
