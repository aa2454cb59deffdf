//! `fast` routing: reach a node that knows the owner by hops that cost almost nothing.
//!
//! The hop to the owner and its answer take a direct round trip whatever we do. So the table is
//! made of physically near nodes, in both directions, and a lookup takes the hop that it expects
//! to cost the least time, and not the one that gets it farthest.
//!
//! | To see | Read |
//! |---|---|
//! | how the ring is divided | `intervals` |
//! | how a hop is chosen | `choice` |
//! | how near nodes are found | [`FastTable::tick`] |

mod choice;
mod entry;
mod intervals;

use self::entry::Entry;
use self::intervals::Interval;
use super::backoff::Backoff;
use super::table::{Measurement, Table, TableLookup, TablePurpose};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::cache::Cache;
use crate::routing::hop::Hop;
use crate::routing::round_trips::{RoundTrips, ping, suggest};
use crate::routing_messages::{Location, Lookup, NearbyQuery, Rule};
use crate::{Broken, Id, IdArc, Neighbourhood, Peer, Rng, TableEntry, TableKind, Time, invariant};

/// In a calm ring, one entry in this many is asked for suggestions again in each round.
const ROUNDS_PER_QUERY: u8 = 8;
const MAX_SUGGESTIONS: usize = 4;

/// An entry under this share of a direct round trip leaves too little to gain to keep looking.
const NEAR_ENOUGH: f32 = 1.0 / 32.0;

pub(crate) struct FastTable {
    /// The nodes of the two lists that have been measured.
    listed: Vec<Entry>,
    /// Counter-clockwise, then clockwise: the nearest node found in each interval beyond the lists.
    near: [Vec<Option<Entry>>; 2],
    backoff: Backoff,
}

impl FastTable {
    pub fn new() -> FastTable {
        FastTable { listed: Vec::new(), near: Default::default(), backoff: Backoff::new() }
    }

    fn near_entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.near.iter().flatten().flatten()
    }

    fn all_entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.listed.iter().chain(self.near_entries())
    }

    /// All entries in `arc`, and as few others as is easy.
    fn entries_about(&self, me: Id, arc: IdArc) -> impl Iterator<Item = &Entry> {
        let [first, last] = [arc.first(), arc.through].map(|id| Interval::of(me, id));
        let side = &self.near[usize::from(first.clockwise)];
        let (outer, inner) = (first.index.min(last.index), first.index.max(last.index));
        // The innermost interval overlaps the list, and the other list may reach past half way.
        let is_beyond_list = first.clockwise == last.clockwise
            && !arc.contains(me)
            && inner + 1 < side.len()
            && !self.near[usize::from(!first.clockwise)].is_empty();
        let (listed, near): (&[Entry], [&[Option<Entry>]; 2]) = if is_beyond_list {
            (&[], [&side[outer..=inner], &[]])
        } else {
            (&self.listed, [&self.near[0], &self.near[1]])
        };
        listed.iter().chain(near.into_iter().flatten().flatten())
    }

    /// The next interval outwards, if it has no entry.
    fn empty_beyond(&self, interval: Interval) -> Option<Interval> {
        let index = interval.index.checked_sub(1)?;
        self.near[usize::from(interval.clockwise)]
            .get(index)?
            .is_none()
            .then_some(Interval { index, ..interval })
    }

    fn known_owner(
        &self,
        around: &Neighbourhood,
        cache: &mut Cache,
        lookup: &Lookup,
    ) -> Option<Hop> {
        let listed = around.owner_behind(lookup).or_else(|| around.owner_ahead(lookup, usize::MAX));
        if let Some(owner) = listed {
            let round_trip =
                self.listed.iter().find(|it| it.peer == *owner).map(|it| it.round_trip);
            return Some(Hop { round_trip, ..Hop::new(owner, Rule::OwnerByList) });
        }
        if lookup.misled {
            return None;
        }
        let owns = |it: &&Entry| {
            IdArc::new(it.predecessor, it.peer.id).contains(lookup.target)
                && lookup.allows(&it.peer)
        };
        if let Some(owner) = self.near_entries().find(owns) {
            return Some(owner.hop(Rule::OwnerByTable));
        }
        if lookup.upkeep { None } else { cache.hop_to_owner(&around.node, lookup) }
    }
}

impl Table for FastTable {
    fn next_hop(
        &self,
        _env: &Env,
        around: &Neighbourhood,
        _round_trips: &RoundTrips,
        cache: &mut Cache,
        lookup: &mut Lookup,
    ) -> Option<Hop> {
        self.known_owner(around, cache, lookup)
            .or_else(|| choice::cheapest_hop(&self.listed, self.near_entries(), around, lookup))
    }

    fn entries(
        &self,
        _env: &Env,
        around: &Neighbourhood,
        _round_trips: &RoundTrips,
    ) -> Vec<TableEntry> {
        let entry = |peer: &Peer, kind: TableKind| {
            let round_trip_us =
                self.all_entries().find(|it| it.peer == *peer).map(|it| it.round_trip.mean_us);
            TableEntry { peer: peer.clone(), kind, round_trip_us, start: None }
        };
        let near = self.near_entries().map(|it| entry(&it.peer, TableKind::Near));
        let mut entries: Vec<_> =
            around.others().map(|peer| entry(peer, TableKind::Listed)).chain(near).collect();
        entries.sort_by_key(|entry| entry.peer.id - around.node.id);
        entries.dedup_by_key(|entry| entry.peer.id);
        entries
    }

    fn backoff(&mut self) -> &mut Backoff {
        &mut self.backoff
    }

    fn deadline(&self) -> Time {
        self.backoff.deadline()
    }

    /// The first empty interval is filled by a lookup, and each after it by asking the entry before.
    /// An entry is asked for the nodes that it has measured in its interval and that may be nearer to us, and
    /// so is each that turns out to be. Nodes near a node that is near are near, so a few pings do the work of many.
    fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        _round_trips: &RoundTrips,
    ) -> Vec<TableLookup> {
        let mut wanted = Vec::new();
        if !self.backoff.begin_round(env, random) {
            return wanted;
        }
        let is_calm = self.backoff.is_calm(env);
        self.listed.retain(Entry::is_alive);
        let mut unmeasured: Vec<_> =
            around.others().filter(|peer| self.listed.iter().all(|it| it.peer != **peer)).collect();
        unmeasured.sort();
        unmeasured.dedup();
        unmeasured.into_iter().for_each(|peer| ping(env, out, peer, None));
        self.listed.iter_mut().filter(|_| is_calm).for_each(|entry| entry.ping(env, out, None));

        let near_enough_us = (choice::mean_round_trip_us(self.listed.iter()) * NEAR_ENOUGH) as u32;
        for clockwise in [false, true] {
            for (index, slot) in self.near[usize::from(clockwise)].iter_mut().enumerate() {
                slot.take_if(|entry| !entry.is_alive());
                let Some(entry) = slot else { continue };
                let has_turn =
                    !entry.has_suggested || (is_calm && random.u8(..ROUNDS_PER_QUERY) == 0);
                if has_turn && entry.round_trip.mean_us > near_enough_us {
                    entry.ping(env, out, Some(Interval { clockwise, index }.arc(around)));
                } else if is_calm {
                    entry.ping(env, out, None);
                }
            }
            let side = &self.near[usize::from(clockwise)];
            let begins_gap = |index: &usize| {
                side[*index].is_none() && side.get(index + 1).is_none_or(Option::is_some)
            };
            let gaps =
                (0..side.len()).filter(begins_gap).map(|index| Interval { clockwise, index });
            wanted.extend(gaps.map(|it| look_up(it, it.random_id(around, random))));
        }
        wanted
    }

    fn ring_changed(&mut self, env: &Env, random: &mut Rng, around: &Neighbourhood) {
        self.listed.retain(|entry| {
            around.reaches(entry.peer.id) && around.others().any(|peer| *peer == entry.peer)
        });
        for clockwise in [false, true] {
            let side = &mut self.near[usize::from(clockwise)];
            side.resize_with(Interval::count(around, clockwise), || None);
            side.iter_mut()
                .for_each(|slot| _ = slot.take_if(|entry| around.reaches(entry.peer.id)));
        }
        self.backoff.hurry(env, random);
    }

    fn lookup_done(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        purpose: TablePurpose,
        owner: Option<Neighbourhood>,
    ) -> Option<TableLookup> {
        let (TablePurpose::Interval { clockwise, index }, owner) = (purpose, owner?.node) else {
            return None;
        };
        ping(env, out, &owner, None);
        // An interval with no node has no entry to ask about the next.
        let interval = Interval { clockwise, index };
        let next =
            self.empty_beyond(interval).filter(|_| !interval.arc(around).contains(owner.id))?;
        Some(look_up(next, next.random_id(around, random)))
    }

    fn learned(
        &self,
        _env: &Env,
        _out: &mut Outbox,
        around: &Neighbourhood,
        cache: &mut Cache,
        location: Location,
    ) {
        if !around.reaches(location.owner.id) {
            cache.insert(location);
        }
    }

    fn measured(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: &Neighbourhood,
        _round_trips: &mut RoundTrips,
        measurement: Measurement,
    ) -> Option<TableLookup> {
        for suggestion in measurement.pong.suggestions.iter().take(MAX_SUGGESTIONS) {
            ping(env, out, suggestion, None);
        }
        let (sample, has_suggested) =
            (measurement.sample, !measurement.pong.suggestions.is_empty());
        let mut fresh = Entry::of(measurement)?;
        if around.reaches(fresh.peer.id) {
            match self.listed.iter_mut().find(|it| it.peer == fresh.peer) {
                Some(known) => known.renew(fresh, sample),
                None if around.others().any(|peer| *peer == fresh.peer) => self.listed.push(fresh),
                None => {}
            }
            return None;
        }
        let interval = Interval::of(around.node.id, fresh.peer.id);
        let empty = self.empty_beyond(interval);
        match self.near[usize::from(interval.clockwise)].get_mut(interval.index)? {
            Some(known) if known.peer.id == fresh.peer.id => {
                let knows_none = known.is_scouting && !has_suggested;
                known.renew(fresh, sample);
                return empty.filter(|_| knows_none).map(|it| look_up(it, it.arc(around).first()));
            }
            Some(known) if !fresh.round_trip.beats(known.round_trip) => {}
            slot => {
                if let Some(empty) = empty {
                    fresh.scout(env, out, empty.arc(around));
                }
                *slot = Some(fresh);
            }
        }
        None
    }

    fn forget(&mut self, env: &Env, random: &mut Rng, peer: &Peer) {
        self.listed.retain(|entry| entry.peer != *peer);
        if self
            .near
            .iter_mut()
            .flatten()
            .any(|slot| slot.take_if(|entry| entry.peer == *peer).is_some())
        {
            self.backoff.hurry(env, random);
        }
    }

    fn suggest(
        &self,
        env: &Env,
        _out: &mut Outbox,
        _asker: &Peer,
        query: &NearbyQuery,
    ) -> Vec<Peer> {
        let entries = self.entries_about(env.me.id, query.arc);
        suggest(query, MAX_SUGGESTIONS, entries.map(|it| (&it.peer, it.round_trip)))
    }

    fn check_invariants(&self, env: &Env) -> Result<(), Broken> {
        let are_in_place = [false, true].into_iter().all(|clockwise| {
            let mut slots = self.near[usize::from(clockwise)].iter().enumerate();
            slots.all(|(index, slot)| {
                let interval = Interval { clockwise, index };
                slot.as_ref().is_none_or(|entry| Interval::of(env.me.id, entry.peer.id) == interval)
            })
        });
        invariant("a near entry lies in its interval", are_in_place)
    }
}

fn look_up(Interval { clockwise, index }: Interval, target: Id) -> TableLookup {
    TableLookup::new(TablePurpose::Interval { clockwise, index }, target)
}
