//! What a node knows of the way: its table, its cache and its round trips, and the messages that
//! keep them up.

use std::time::Duration;

use super::cache::Cache;
use super::hop::Hop;
use super::rendezvous::{MEMBERS_TOLD, Rendezvous};
use super::round_trips::{RoundTrip, RoundTrips, ping};
use super::tables::chord::ChordTable;
use super::tables::custom::CustomTable;
use super::tables::fast::FastTable;
use super::tables::table::{Measurement, Table, TableLookup, TablePurpose};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing_messages::{Location, Lookup, Message, Ping, Pong, Rule};
use crate::{Broken, Id, Neighbourhood, Peer, Rng, Routing, RoutingStatus, Time, invariant};

pub(super) struct Router {
    table: Box<dyn Table>,
    cache: Cache,
    round_trips: RoundTrips,
    rendezvous: Rendezvous,
    /// Lookups that the table has asked for, and that have yet to be started.
    wanted: Vec<TableLookup>,
    /// What every pong says of the lists: the predecessor, and how far they reach back and forward.
    outline: (Option<Id>, f32, f32),
}

impl Router {
    pub fn new(env: &Env) -> Router {
        Router {
            table: match (&env.config.custom_routing, env.config.routing) {
                (Some(custom), _) => Box::new(CustomTable::new((custom.new_table)())),
                (None, Routing::Fast) => Box::new(FastTable::new()),
                _ => Box::new(ChordTable::new(&env.config)),
            },
            cache: Cache::new(env.config.cache),
            round_trips: RoundTrips::default(),
            rendezvous: Rendezvous::default(),
            wanted: Vec::new(),
            outline: Default::default(),
        }
    }

    /// The next hop for a lookup, which is this node itself if that is the owner.
    pub fn next_hop(
        &mut self,
        env: &Env,
        around: &Neighbourhood,
        lookup: &mut Lookup,
        came_by: Rule,
    ) -> Option<Hop> {
        match around.owner_behind(lookup) {
            // If the sender took this node for the owner, it had not heard of one that joined behind.
            Some(owner) if *owner == env.me || came_by.names_owner() => {
                return Some(Hop::new(owner, Rule::OwnerByList));
            }
            None if came_by == Rule::OwnerByList => {
                return Some(Hop::new(around.farthest_back_to(lookup), came_by));
            }
            None if came_by.names_owner() => lookup.misled = true,
            _ => {}
        }
        self.table.next_hop(env, around, &self.round_trips, &mut self.cache, lookup)
    }

    /// How long to wait for `hop` to be acknowledged.
    pub fn timeout(&self, env: &Env, hop: &Hop) -> Duration {
        let unmeasured = match hop.rule {
            // A cached owner that is only slow is not gone round, so this may be short.
            Rule::OwnerByCache => env.config.timing.retry / 2,
            // Giving up on an owner too soon would bring a wrong answer, and not merely a longer way.
            rule if rule.names_owner() => env.config.timing.patience(),
            _ => env.config.timing.patience() / 4,
        };
        let round_trip = hop.round_trip.or_else(|| self.round_trips.get(env, &hop.to));
        round_trip.map_or(unmeasured, RoundTrip::timeout)
    }

    pub fn acknowledged(&mut self, env: &Env, peer: &Peer, round_trip: Duration) {
        self.round_trips.record(env, peer, round_trip);
    }

    pub fn forget(&mut self, env: &Env, random: &mut Rng, silent: &Peer) {
        if !env.is_upkeep_suspended {
            self.round_trips.forget(silent);
            self.cache.remove(silent.id);
            self.table.forget(env, random, silent);
        }
    }

    pub fn uncache(&mut self, owner: &Peer) {
        self.cache.remove(owner.id);
    }

    /// A lookup for a user has found this.
    pub fn learned(&mut self, env: &Env, out: &mut Outbox, around: &Neighbourhood, at: Location) {
        self.table.learned(env, out, around, &mut self.cache, at);
    }

    pub fn take_wanted(&mut self) -> Vec<TableLookup> {
        std::mem::take(&mut self.wanted)
    }

    pub fn lookup_done(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        purpose: TablePurpose,
        owner: Option<Neighbourhood>,
    ) {
        self.wanted.extend(self.table.lookup_done(env, random, out, around, purpose, owner));
    }

    pub fn ring_changed(&mut self, env: &Env, random: &mut Rng, around: &Neighbourhood) {
        self.outline = outline(around);
        self.table.ring_changed(env, random, around);
    }

    pub fn make_due(&mut self, env: &Env) {
        self.table.backoff().make_due(env);
    }

    pub fn deadline(&self, env: &Env) -> Time {
        if env.is_upkeep_suspended { Time::NEVER } else { self.table.deadline() }
    }

    pub fn tick(&mut self, env: &Env, random: &mut Rng, out: &mut Outbox, around: &Neighbourhood) {
        if self.deadline(env) <= env.now {
            self.wanted.extend(self.table.tick(env, random, out, around, &self.round_trips));
        }
    }

    /// A node answers all of these whatever its own routing is, so that a ring may mix them.
    pub fn receive(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: &Neighbourhood,
        from: Peer,
        message: Message,
    ) {
        match message {
            Message::Ping(ping) => self.pinged(env, out, &from, ping),
            Message::Pong(pong) => {
                let Some(us) = env.now.as_micros().checked_sub(pong.sent_at_us) else { return };
                let it = Measurement { peer: from, sample: Duration::from_micros(us), pong: *pong };
                self.wanted.extend(self.table.measured(
                    env,
                    out,
                    around,
                    &mut self.round_trips,
                    it,
                ));
            }
            Message::GetFingers(count) => {
                let fingers = self.table.fingers().iter().take(count as usize).cloned().collect();
                out.send(&from, Message::Fingers(fingers));
            }
            Message::Fingers(fingers) => self.table.fingers_came(env, out, &from, fingers),
            Message::Enrol(cluster) => {
                out.send(&from, Message::Cluster(self.rendezvous.enrol(cluster, from.clone())));
            }
            Message::Cluster(members) => {
                members.iter().take(MEMBERS_TOLD).for_each(|member| ping(env, out, member, None));
            }
            Message::Location(location) => self.cache.insert(location),
            Message::FindSuccessor(_) | Message::Ack(_) | Message::Found(_) => {}
        }
    }

    pub fn status(&self, env: &Env, around: &Neighbourhood) -> RoutingStatus {
        RoutingStatus {
            routing: env.config.routing_name().into(),
            entries: self.table.entries(env, around, &self.round_trips),
            super_node: self.table.super_node(env).cloned(),
            cached: self.cache.len() as u32,
            cache_hits: self.cache.hits,
            ..RoutingStatus::default()
        }
    }

    pub fn check_invariants(
        &self,
        env: &Env,
        around: Option<&Neighbourhood>,
    ) -> Result<(), Broken> {
        invariant(
            "pongs tell of the present lists",
            around.is_none_or(|it| outline(it) == self.outline),
        )?;
        self.cache.check_invariants()?;
        self.table.check_invariants(env)
    }

    fn pinged(&self, env: &Env, out: &mut Outbox, from: &Peer, ping: Ping) {
        let suggestions = ping.nearby.map(|query| self.table.suggest(env, out, from, &query));
        let (predecessor, reach_back, reach_forward) = self.outline;
        let pong = Pong {
            sent_at_us: ping.sent_at_us,
            predecessor,
            reach_back,
            reach_forward,
            capacity: env.config.capacity,
            super_node: self.table.super_node(env).cloned(),
            suggestions: suggestions.unwrap_or_default(),
        };
        out.send(from, Message::Pong(Box::new(pong)));
    }
}

fn outline(around: &Neighbourhood) -> (Option<Id>, f32, f32) {
    let (back, forward) = around.reach();
    (around.predecessor().map(|peer| peer.id), back as f32, forward as f32)
}
