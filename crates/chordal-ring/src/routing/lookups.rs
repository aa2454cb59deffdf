//! The paper's `find_successor`, in its recursive form: each node passes a lookup on, and the owner
//! answers the asker directly.
//!
//! Every hop is acknowledged, so the node before a silent one sends the lookup round it. If a node
//! dies holding a lookup, the asker starts again.

use std::collections::VecDeque;

use super::Query;
use super::hop::Hop;
use super::router::Router;
use super::tables::table::TablePurpose;
use crate::membership::Membership;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing_messages::{FindSuccessor, Found, Location, Lookup, Message, Rule, Trail};
use crate::{
    Broken, Id, IdArc, Neighbourhood, Peer, Pending, Rng, RoutingStatus, Time, Token, Tokens,
    ZONE_REACH,
};

/// Ends a lookup that broken tables send round in circles.
const MAX_HOPS: u32 = 255;
const MAX_AVOIDED: usize = 128;
/// A node's own lookups have this bound, and so have those that it is passing on.
const MAX_IN_FLIGHT: usize = 16_384;

/// Makes lookups, each for a purpose `P` that comes back with the answer, and passes on those of others.
pub(crate) struct Lookups<P> {
    router: Router,
    tokens: Tokens,
    asked: Pending<Box<Asked<P>>>,
    unacknowledged: Pending<Box<Forwarded>>,
    answers: VecDeque<(P, Option<Box<Found>>)>,
    /// How many have been answered that were not for upkeep, and their hops.
    answered: u64,
    hops: u64,
}

/// A lookup of this node's own.
struct Asked<P> {
    query: Query,
    purpose: Purpose<P>,
}

enum Purpose<P> {
    Table(TablePurpose),
    Caller(P),
}

/// A hop, kept until it is acknowledged.
struct Forwarded {
    to: Peer,
    at: Time,
    lookup: Lookup,
    is_by_cache: bool,
    /// How it reached this node.
    came_by: Rule,
}

impl<P> Lookups<P> {
    pub fn new(env: &Env, tokens: Tokens) -> Self {
        Lookups {
            router: Router::new(env),
            tokens,
            asked: Pending::default(),
            unacknowledged: Pending::default(),
            answers: VecDeque::new(),
            answered: 0,
            hops: 0,
        }
    }

    /// The paper's `find_successor`: answers the lookup if this node owns the target, and else
    /// passes it on: to the successor if the successor owns it, or to the closest preceding node.
    ///
    /// In the paper the target's predecessor answers. Here the owner does, since only it knows for sure.
    pub fn find_successor(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: &Neighbourhood,
        mut lookup: Lookup,
        came_by: Rule,
    ) {
        match self.router.next_hop(env, around, &mut lookup, came_by) {
            Some(hop) if hop.to == env.me => answer(out, around, lookup, came_by),
            Some(hop) => self.forward(env, out, hop, lookup, came_by),
            None => {}
        }
    }

    /// Begins a lookup, which ends in [`Self::poll_answer`].
    pub fn start(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        ring: &Membership,
        query: Query,
        purpose: P,
    ) {
        if self.asked.len() >= MAX_IN_FLIGHT {
            return self.answers.push_back((purpose, None));
        }
        let (token, purpose) = (self.tokens.take(), Purpose::Caller(purpose));
        self.ask(env, random, out, ring, token, Box::new(Asked { query, purpose }));
    }

    /// A lookup that has ended: with the owner's answer, or without one at its deadline.
    pub fn poll_answer(&mut self) -> Option<(P, Option<Box<Found>>)> {
        self.answers.pop_front()
    }

    pub fn receive(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        ring: &Membership,
        from: Peer,
        message: Message,
    ) {
        match (message, ring.around()) {
            (Message::Ack(hop), _) => {
                if let Some(sent) = self.unacknowledged.remove(hop) {
                    self.router.acknowledged(env, &sent.to, env.now - sent.at);
                }
            }
            (Message::Found(found), around) => {
                if let Some(asked) = self.asked.remove(found.token) {
                    self.conclude(env, random, out, around, *asked, Some(found));
                }
            }
            // A node outside the ring stays silent, and senders go round it.
            (_, None) => {}
            (Message::FindSuccessor(message), Some(around)) => {
                let FindSuccessor { hop, mut lookup, rule } = *message;
                out.send(&from, Message::Ack(hop));
                lookup.trail.hops = lookup.trail.hops.saturating_add(1);
                if lookup.trace {
                    lookup.trail.path.push(env.me.clone());
                    lookup.trail.rules.push(rule);
                }
                self.find_successor(env, out, around, lookup, rule);
            }
            (upkeep, Some(around)) => self.router.receive(env, out, around, from, upkeep),
        }
        self.start_table_lookups(env, random, out, ring);
    }

    pub fn deadline(&self, env: &Env) -> Time {
        self.router.deadline(env).min(self.asked.deadline()).min(self.unacknowledged.deadline())
    }

    pub fn tick(&mut self, env: &Env, random: &mut Rng, out: &mut Outbox, ring: &Membership) {
        while let Some((_, sent)) = self.unacknowledged.pop_due(env.now) {
            self.go_around(env, random, out, ring.around(), *sent);
        }
        while let Some((token, asked)) = self.asked.pop_due(env.now) {
            if asked.query.deadline <= env.now {
                self.conclude(env, random, out, ring.around(), *asked, None);
            } else {
                self.ask(env, random, out, ring, token, asked);
            }
        }
        if let Some(around) = ring.around() {
            self.router.tick(env, random, out, around);
        }
        self.start_table_lookups(env, random, out, ring);
    }

    /// Makes the table's upkeep due at the next tick.
    pub fn make_upkeep_due(&mut self, env: &Env) {
        self.router.make_due(env);
    }

    pub fn ring_changed(&mut self, env: &Env, random: &mut Rng, around: Option<&Neighbourhood>) {
        match around {
            Some(around) => self.router.ring_changed(env, random, around),
            None => self.router = Router::new(env),
        }
    }

    /// `peer` is certainly gone, so there is no need to wait for its silence.
    pub fn gone(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        peer: &Peer,
    ) {
        self.router.forget(env, random, peer);
        for sent in self.unacknowledged.extract(|sent| sent.to == *peer) {
            self.go_around(env, random, out, around, *sent);
        }
    }

    pub fn status(&self, env: &Env, around: &Neighbourhood) -> RoutingStatus {
        RoutingStatus { lookups: self.answered, hops: self.hops, ..self.router.status(env, around) }
    }

    pub fn check_invariants(&self, env: &Env, ring: &Membership) -> Result<(), Broken> {
        self.router.check_invariants(env, ring.around())
    }

    fn start_table_lookups(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        ring: &Membership,
    ) {
        for wanted in self.router.take_wanted() {
            let query =
                Query::for_upkeep(wanted.target, env.now + env.config.timing.patience() * 2);
            let is_custom = matches!(wanted.purpose, TablePurpose::Custom { .. });
            let successors = if is_custom { env.config.list_length } else { 0 };
            let (query, purpose) =
                (Query { via: wanted.via, successors, ..query }, Purpose::Table(wanted.purpose));
            let token = self.tokens.take();
            self.ask(env, random, out, ring, token, Box::new(Asked { query, purpose }));
        }
    }

    /// Sends a lookup of this node's own on its way, for the first time or again.
    fn ask(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        ring: &Membership,
        token: Token,
        asked: Box<Asked<P>>,
    ) {
        let query = &asked.query;
        let path = Vec::from_iter(query.trace.then(|| env.me.clone()));
        let lookup = Lookup {
            token,
            asker: env.me.clone(),
            target: query.target,
            avoid: query.avoid.clone(),
            successors: query.successors as u32,
            trace: query.trace,
            upkeep: query.is_upkeep,
            trail: Trail { path, ..Trail::default() },
            ..Lookup::default()
        };
        let mut wait = env.config.timing.patience();
        match (query.via.clone(), ring.around()) {
            (Some(hop), _) => self.forward(env, out, hop, lookup, Rule::Contact),
            (None, Some(around)) => self.find_successor(env, out, around, lookup, Rule::Contact),
            (None, None) => {
                // A joiner will soon be able to route. A departed node must lean on others.
                wait = env.config.timing.retry;
                if let Some(peer) = ring.recent_peer(env, random).filter(|_| ring.has_departed()) {
                    self.forward(env, out, Hop::new(&peer, Rule::Contact), lookup, Rule::Contact);
                }
            }
        }
        self.asked.insert(token, query.deadline.min(env.now + wait), asked);
    }

    fn forward(&mut self, env: &Env, out: &mut Outbox, hop: Hop, lookup: Lookup, came_by: Rule) {
        let is_spent = lookup.trail.hops >= MAX_HOPS || lookup.avoid.len() > MAX_AVOIDED;
        if is_spent || self.unacknowledged.len() >= MAX_IN_FLIGHT {
            return;
        }
        let (token, due) = (self.tokens.take(), env.now + self.router.timeout(env, &hop));
        let message = FindSuccessor { hop: token, lookup: lookup.clone(), rule: hop.rule };
        out.send(&hop.to, Message::FindSuccessor(Box::new(message)));
        let is_by_cache = hop.rule == Rule::OwnerByCache;
        let sent = Forwarded { to: hop.to, at: env.now, lookup, is_by_cache, came_by };
        self.unacknowledged.insert(token, due, Box::new(sent));
    }

    /// A hop has not been acknowledged: chooses another.
    fn go_around(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        Forwarded { to, mut lookup, is_by_cache, came_by, .. }: Forwarded,
    ) {
        if is_by_cache {
            // Whether it is dead is left to a node that lists it, and has measured it.
            self.router.uncache(&to);
            lookup.misled = true;
        } else {
            self.router.forget(env, random, &to);
            lookup.avoid.push(to.id);
        }
        lookup.trail.timeouts = lookup.trail.timeouts.saturating_add(1);
        if let Some(around) = around {
            self.find_successor(env, out, around, lookup, came_by);
        }
    }

    fn conclude(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        Asked { query, purpose }: Asked<P>,
        found: Option<Box<Found>>,
    ) {
        match (purpose, around) {
            (Purpose::Table(purpose), Some(around)) => {
                let owner = found.map(|found| found.owner);
                self.router.lookup_done(env, random, out, around, purpose, owner);
            }
            (Purpose::Table(_), None) => {}
            (Purpose::Caller(purpose), _) => {
                if let Some(Found { owner, trail, .. }) = found.as_deref()
                    && !query.is_upkeep
                {
                    self.answered += 1;
                    self.hops += u64::from(trail.hops);
                    let mut arc =
                        owner.predecessors.peers.iter().take(passed(owner, query.target) + 1);
                    if let Some((around, before)) = around.zip(arc.next_back()) {
                        let location =
                            Location { predecessor: before.id, owner: owner.node.clone() };
                        self.router.learned(env, out, around, location);
                    }
                }
                self.answers.push_back((purpose, found));
            }
        }
    }
}

fn answer(out: &mut Outbox, around: &Neighbourhood, lookup: Lookup, came_by: Rule) {
    // An asker that wants successors wants the replicas. In zones it needs more to work those out.
    let (behind, ahead) = match lookup.successors as usize {
        wanted if wanted == 0 || around.node.zone.is_none() => (1, wanted),
        _ if around.is_all_within_reach() => (1, 2 * ZONE_REACH),
        _ => (ZONE_REACH, ZONE_REACH),
    };
    // Silent predecessors that this node stands in for still keep copies, so the asker hears of them.
    let owner = Neighbourhood {
        node: around.node.clone(),
        predecessors: around.predecessors.shortened(passed(around, lookup.target) + behind),
        successors: around.successors.shortened(ahead),
    };
    let trail = Trail { cache_hit: came_by == Rule::OwnerByCache, ..lookup.trail };
    out.send(&lookup.asker, Message::Found(Box::new(Found { token: lookup.token, owner, trail })));
}

/// How many of a node's predecessors are at or after `target`.
fn passed(around: &Neighbourhood, target: Id) -> usize {
    let from_target = IdArc::starting_at(target, around.node.id);
    around.predecessors.peers.iter().take_while(|peer| from_target.contains(peer.id)).count()
}
