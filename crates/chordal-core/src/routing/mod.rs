//! Who owns this id? Recursive lookup over the finger table.
//!
//! Each node forwards a lookup, and the owner answers the asker directly. Every hop is
//! acknowledged, so the node before a silent one sends the lookup round it. If a node dies holding
//! a lookup, the asker starts again.

mod fingers;
mod next_hop;
mod round_trips;

use std::collections::VecDeque;

use self::fingers::Fingers;
use self::next_hop::{Hop, next_hop};
use self::round_trips::RoundTrips;
use crate::context::Context;
use crate::pending::{Pending, Token};
use crate::ring::Ring;
use crate::wire::ring::Neighbourhood;
use crate::wire::routing::message::Kind;
use crate::wire::routing::{Ack, Forward, Found, Lookup, Trail};
use crate::{Id, IdArc, Peer, Time};

/// Ends a lookup that broken tables send round in circles.
const MAX_HOPS: u32 = 255;
const MAX_AVOIDED: usize = 64;
/// Bounds the lookups that a node asks, and apart from those, the ones that it is passing on.
const MAX_IN_FLIGHT: usize = 16_384;

/// A lookup to make.
pub(crate) struct Query {
    pub target: Id,
    pub deadline: Time,
    /// Where to send it first, in place of the tables' choice.
    pub via: Option<Hop>,
    pub avoid: Vec<Id>,
    /// How many of the owner's successors to bring back.
    pub successors: usize,
    pub trace: bool,
}

impl Query {
    pub fn new(target: Id, deadline: Time) -> Query {
        Query { target, deadline, via: None, avoid: Vec::new(), successors: 0, trace: false }
    }

    pub fn via(self, peer: Peer) -> Query {
        Query { via: Some(Hop::towards(peer)), ..self }
    }
}

/// Makes lookups, each for a purpose `P` that comes back with the answer.
pub(crate) struct Routing<P> {
    fingers: Fingers,
    round_trips: RoundTrips,
    /// Lookups that began here. Those without a purpose are for the finger table.
    asked: Pending<(Query, Option<P>)>,
    unacknowledged: Pending<Sent>,
    answers: VecDeque<(P, Option<Found>)>,
}

struct Sent {
    to: Peer,
    at: Time,
    lookup: Lookup,
    /// Whether it reached this node as a last hop.
    arrived_last: bool,
}

impl<P> Routing<P> {
    pub fn new() -> Self {
        Routing {
            fingers: Fingers::new(),
            round_trips: RoundTrips::default(),
            asked: Pending::default(),
            unacknowledged: Pending::default(),
            answers: VecDeque::new(),
        }
    }

    pub fn fingers(&self) -> impl Iterator<Item = &Peer> {
        self.fingers.nodes()
    }

    pub fn lookup(&mut self, cx: &mut Context, ring: &Ring, query: Query, purpose: P) {
        if self.asked.len() >= MAX_IN_FLIGHT {
            return self.answers.push_back((purpose, None));
        }
        let token = cx.token();
        self.ask(cx, ring, token, query, Some(purpose));
    }

    /// A lookup that has ended: with the owner's answer, or without one at its deadline.
    pub fn poll_answer(&mut self) -> Option<(P, Option<Found>)> {
        self.answers.pop_front()
    }

    pub fn ring_changed(&mut self, cx: &mut Context, ring: &Ring) {
        self.fingers.ring_changed(cx, ring.around());
    }

    pub fn deadline(&self) -> Time {
        self.fingers.deadline().min(self.asked.deadline()).min(self.unacknowledged.deadline())
    }

    pub fn tick(&mut self, cx: &mut Context, ring: &Ring) {
        while let Some((_, sent)) = self.unacknowledged.pop_due(cx.now) {
            self.round_trips.timed_out(&sent.to);
            self.go_around(cx, ring, sent);
        }
        while let Some((token, (query, purpose))) = self.asked.pop_due(cx.now) {
            if query.deadline <= cx.now {
                self.conclude(cx, ring, purpose, None);
            } else {
                self.ask(cx, ring, token, query, purpose);
            }
        }
        self.fix_fingers(cx, ring);
    }

    pub fn receive(&mut self, cx: &mut Context, ring: &Ring, from: Peer, message: Kind) {
        match message {
            // A node outside the ring stays silent, and the sender goes round it.
            Kind::Forward(_) if ring.around().is_none() => {}
            Kind::Forward(Forward { hop, mut lookup, last }) => {
                cx.send(&from, Ack { hop });
                lookup.trail.hops = lookup.trail.hops.saturating_add(1);
                if lookup.trace() {
                    lookup.trail.path.push(cx.me.clone());
                }
                self.route(cx, ring, lookup, last);
            }
            Kind::Ack(Ack { hop }) => {
                if let Some(sent) = self.unacknowledged.remove(hop) {
                    self.round_trips.measured(&sent.to, cx.now - sent.at);
                }
            }
            Kind::Found(found) => {
                if let Some((_, purpose)) = self.asked.remove(found.token) {
                    self.conclude(cx, ring, purpose, Some(found));
                }
            }
        }
    }

    /// `peer` is certainly gone, so there is no need to wait for its silence.
    pub fn unreachable(&mut self, cx: &mut Context, ring: &Ring, peer: &Peer) {
        for sent in self.unacknowledged.extract(|sent| sent.to == *peer) {
            self.go_around(cx, ring, sent);
        }
    }

    fn fix_fingers(&mut self, cx: &mut Context, ring: &Ring) {
        if let Some(query) = ring.around().and_then(|around| self.fingers.next_query(cx, around)) {
            let token = cx.token();
            self.ask(cx, ring, token, query, None);
        }
    }

    fn ask(
        &mut self,
        cx: &mut Context,
        ring: &Ring,
        token: Token,
        query: Query,
        purpose: Option<P>,
    ) {
        let path = query.trace.then(|| cx.me.clone()).into_iter().collect();
        let lookup = Lookup {
            token,
            asker: cx.me.clone(),
            target: query.target,
            avoid: query.avoid.clone(),
            successors: (query.successors > 0).then_some(query.successors as u32),
            trace: query.trace.then_some(true),
            trail: Trail { hops: 0, timeouts: None, path },
        };
        let mut wait = cx.config.timing.patience();
        match query.via.clone() {
            Some(hop) => self.forward(cx, hop, lookup, false),
            None if ring.around().is_some() => self.route(cx, ring, lookup, false),
            None => {
                // A joiner will soon be able to route. A departed node must lean on others.
                wait = cx.config.timing.retry;
                if let Some(peer) = ring.acquaintance(cx).filter(|_| ring.has_departed()) {
                    self.forward(cx, Hop::towards(peer), lookup, false);
                }
            }
        }
        self.asked.insert(token, query.deadline.min(cx.now + wait), (query, purpose));
    }

    /// Answers the lookup, or passes it on.
    fn route(&mut self, cx: &mut Context, ring: &Ring, lookup: Lookup, last: bool) {
        let Some(around) = ring.around() else { return };
        match next_hop(around, &self.fingers, &lookup, last) {
            Some(hop) if hop.to == cx.me => answer(cx, around, lookup),
            Some(hop) => self.forward(cx, hop, lookup, last),
            None => {}
        }
    }

    fn forward(&mut self, cx: &mut Context, hop: Hop, lookup: Lookup, arrived_last: bool) {
        let is_spent = lookup.trail.hops >= MAX_HOPS || lookup.avoid.len() > MAX_AVOIDED;
        if is_spent || self.unacknowledged.len() >= MAX_IN_FLIGHT {
            return;
        }
        let token = cx.token();
        cx.send(&hop.to, Forward { hop: token, lookup: lookup.clone(), last: hop.last });
        let due = cx.now + self.round_trips.timeout(&hop.to);
        self.unacknowledged.insert(
            token,
            due,
            Sent { to: hop.to, at: cx.now, lookup, arrived_last },
        );
    }

    fn go_around(&mut self, cx: &mut Context, ring: &Ring, sent: Sent) {
        let Sent { to, mut lookup, arrived_last, .. } = sent;
        self.fingers.forget(cx, &to);
        lookup.avoid.push(to.id);
        lookup.trail.timeouts = Some(lookup.trail.timeouts().saturating_add(1));
        self.route(cx, ring, lookup, arrived_last);
    }

    fn conclude(
        &mut self,
        cx: &mut Context,
        ring: &Ring,
        purpose: Option<P>,
        found: Option<Found>,
    ) {
        match purpose {
            Some(purpose) => self.answers.push_back((purpose, found)),
            None => {
                self.fingers.answered(cx, found.map(|found| found.owner.node));
                self.fix_fingers(cx, ring);
            }
        }
    }
}

fn answer(cx: &mut Context, around: &Neighbourhood, lookup: Lookup) {
    // Silent predecessors that this node stands in for are still replicas, so the asker hears of them.
    let from_target = IdArc::starting_at(lookup.target, around.node.id);
    let passed = around.predecessors.peers.iter().take_while(|peer| from_target.contains(peer.id));
    let owner = Neighbourhood {
        node: around.node.clone(),
        predecessors: around.predecessors.shortened(passed.count() + 1),
        successors: around.successors.shortened(lookup.successors() as usize),
    };
    cx.send(&lookup.asker, Found { token: lookup.token, owner, trail: lookup.trail });
}
