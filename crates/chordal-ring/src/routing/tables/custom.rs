//! Runs a [`RoutingTable`] from outside this crate, and keeps its lookups right whatever it does.

use std::time::Duration;

use super::backoff::Backoff;
use super::table::{Measurement, Table, TableLookup, TablePurpose};
use crate::protocol::custom::{MAX_MEMO_BYTES, RoutingTable, Step, Vicinity};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::cache::Cache;
use crate::routing::hop::Hop;
use crate::routing::round_trips::RoundTrips;
use crate::routing_messages::{Lookup, Rule};
use crate::{Neighbourhood, Peer, Rng, TableEntry, TableKind, Time};

/// A lookup that has come this far may be going in circles.
const TRUSTED_HOPS: u32 = 128;
const LOOKUPS_PER_ROUND: usize = 256;

pub(crate) struct CustomTable {
    table: Box<dyn RoutingTable>,
    backoff: Backoff,
}

impl CustomTable {
    pub fn new(table: Box<dyn RoutingTable>) -> CustomTable {
        CustomTable { table, backoff: Backoff::new() }
    }

    fn closest_preceding(&self, around: &Neighbourhood, lookup: &Lookup) -> Option<Peer> {
        let (me, entries) = (around.node.id, self.table.entries(&vicinity(around)));
        let known = around.others().chain(&entries).filter(|it| lookup.allows(it));
        known.filter(|it| it.id.is_between(me, lookup.target)).max_by_key(|it| it.id - me).cloned()
    }
}

impl Table for CustomTable {
    fn next_hop(
        &self,
        env: &Env,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
        _: &mut Cache,
        lookup: &mut Lookup,
    ) -> Option<Hop> {
        lookup.clockwise = true;
        if let Some(successor) = around.owner_ahead(lookup, 1) {
            return Some(Hop::new(successor, Rule::OwnerByList));
        }
        let round_trips = &|peer: &Peer| {
            round_trips.get(env, peer).map(|it| Duration::from_micros(it.mean_us.into()))
        };
        let mut step = Step {
            target: lookup.target,
            memo: &mut lookup.memo,
            avoid: &lookup.avoid,
            round_trips,
        };
        let chosen = (lookup.trail.hops < TRUSTED_HOPS)
            .then(|| self.table.next_hop(&vicinity(around), &mut step));
        if lookup.memo.len() > MAX_MEMO_BYTES {
            lookup.memo.clear();
        }
        let chosen = chosen.flatten().filter(|it| it.id != env.me.id && lookup.allows(it));
        chosen
            .or_else(|| self.closest_preceding(around, lookup))
            .map(|it| Hop::new(&it, Rule::Finger))
    }

    fn entries(
        &self,
        env: &Env,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
    ) -> Vec<TableEntry> {
        let entry = |peer: Peer| TableEntry {
            kind: if around.lists(&peer) { TableKind::Listed } else { TableKind::Finger },
            round_trip_us: round_trips.get(env, &peer).map(|it| it.mean_us),
            start: None,
            peer,
        };
        self.table
            .entries(&vicinity(around))
            .into_iter()
            .filter(|it| *it != env.me)
            .map(entry)
            .collect()
    }

    fn deadline(&self) -> Time {
        self.backoff.deadline()
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.backoff
    }

    fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
    ) -> Vec<TableLookup> {
        if !self.backoff.begin_round(env, random) {
            return Vec::new();
        }
        let here = vicinity(around);
        round_trips.refresh(env, out, self.table.entries(&here).iter().chain(around.successor()));
        let wanted = self.table.wanted(&here).into_iter().take(LOOKUPS_PER_ROUND);
        wanted.map(|id| TableLookup::new(TablePurpose::Custom { id }, id)).collect()
    }

    fn ring_changed(&mut self, env: &Env, random: &mut Rng, _: &Neighbourhood) {
        self.backoff.hurry(env, random);
    }

    fn lookup_done(
        &mut self,
        env: &Env,
        random: &mut Rng,
        _: &mut Outbox,
        around: &Neighbourhood,
        purpose: TablePurpose,
        owner: Option<Neighbourhood>,
    ) -> Option<TableLookup> {
        match (purpose, owner) {
            (TablePurpose::Custom { id }, Some(owner)) => {
                self.table.found(&vicinity(around), id, &vicinity(&owner))
            }
            _ => self.backoff.hurry(env, random),
        }
        None
    }

    fn measured(
        &mut self,
        env: &Env,
        _: &mut Outbox,
        _: &Neighbourhood,
        round_trips: &mut RoundTrips,
        measurement: Measurement,
    ) -> Option<TableLookup> {
        round_trips.record(env, &measurement.peer, measurement.sample);
        None
    }

    fn forget(&mut self, env: &Env, random: &mut Rng, peer: &Peer) {
        self.table.forget(peer);
        self.backoff.hurry(env, random);
    }
}

fn vicinity(around: &Neighbourhood) -> Vicinity<'_> {
    Vicinity {
        node: &around.node,
        predecessors: &around.predecessors.peers,
        successors: &around.successors.peers,
    }
}
