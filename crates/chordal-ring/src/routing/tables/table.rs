//! What a routing is: a table that keeps itself up, and chooses the next hop.

use std::time::Duration;

use super::backoff::Backoff;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::cache::Cache;
use crate::routing::hop::Hop;
use crate::routing::round_trips::RoundTrips;
use crate::routing_messages::{Finger, Location, Lookup, NearbyQuery, Pong};
use crate::{Broken, Id, Neighbourhood, Peer, Rng, TableEntry, Time};

/// A lookup that a table needs for its upkeep. It ends in [`Table::lookup_done`].
pub(crate) struct TableLookup {
    pub purpose: TablePurpose,
    pub target: Id,
    /// Where to send it first, in place of the table's choice.
    pub via: Option<Hop>,
}

/// What a table looks up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TablePurpose {
    Finger { exponent: u32 },
    Landmark { index: usize },
    Cluster { id: Id },
    Interval { clockwise: bool, index: usize },
    Custom { id: Id },
}

/// A ping that has been answered.
pub(crate) struct Measurement {
    pub peer: Peer,
    /// The round trip that it took.
    pub sample: Duration,
    pub pong: Pong,
}

/// A table exists while its node is a member of the ring. Its methods return the lookups that it needs.
pub(crate) trait Table: Send {
    /// The next hop for a target that this node does not own. `None` at a dead end.
    fn next_hop(
        &self,
        env: &Env,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
        cache: &mut Cache,
        lookup: &mut Lookup,
    ) -> Option<Hop>;

    /// The other nodes that `next_hop` may choose from while none has failed.
    fn entries(
        &self,
        env: &Env,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
    ) -> Vec<TableEntry>;

    fn deadline(&self) -> Time;

    /// That of its main round of upkeep.
    fn backoff(&mut self) -> &mut Backoff;

    /// Does the periodic upkeep, if it is due.
    fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        round_trips: &RoundTrips,
    ) -> Vec<TableLookup>;

    fn ring_changed(&mut self, env: &Env, random: &mut Rng, around: &Neighbourhood);

    /// `owner` is absent if the lookup failed.
    fn lookup_done(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        purpose: TablePurpose,
        owner: Option<Neighbourhood>,
    ) -> Option<TableLookup>;

    /// A lookup for a user has found `location`.
    fn learned(
        &self,
        _env: &Env,
        _out: &mut Outbox,
        _around: &Neighbourhood,
        _cache: &mut Cache,
        _location: Location,
    ) {
    }

    fn measured(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: &Neighbourhood,
        round_trips: &mut RoundTrips,
        measurement: Measurement,
    ) -> Option<TableLookup>;

    /// `peer` has not acknowledged a lookup.
    fn forget(&mut self, env: &Env, random: &mut Rng, peer: &Peer);

    /// Measured nodes that may be near `asker`.
    fn suggest(&self, _: &Env, _: &mut Outbox, _asker: &Peer, _: &NearbyQuery) -> Vec<Peer> {
        Vec::new()
    }

    fn check_invariants(&self, _env: &Env) -> Result<(), Broken> {
        Ok(())
    }

    fn fingers(&self) -> &[Finger] {
        &[]
    }

    /// `from` has sent its fingers.
    fn fingers_came(&mut self, _env: &Env, _out: &mut Outbox, _from: &Peer, _fingers: Vec<Finger>) {
    }

    /// The most capable node of this one's cell, which may be itself.
    fn super_node<'a>(&'a self, _env: &'a Env) -> Option<&'a Peer> {
        None
    }
}

impl TableLookup {
    pub fn new(purpose: TablePurpose, target: Id) -> TableLookup {
        TableLookup { purpose, target, via: None }
    }
}
