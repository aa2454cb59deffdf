//! A node in the table of `fast` routing.

use std::time::Duration;

use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::hop::Hop;
use crate::routing::round_trips::{RoundTrip, ping};
use crate::routing::tables::table::Measurement;
use crate::routing_messages::{NearbyQuery, Rule};
use crate::{Id, IdArc, Peer};

/// A node, with what it said of itself when it was last measured.
pub(super) struct Entry {
    pub peer: Peer,
    pub round_trip: RoundTrip,
    /// It owns the ids after this one.
    pub predecessor: Id,
    /// How far its lists reach, as shares of the ring.
    pub reach_back: f32,
    pub reach_forward: f32,
    /// Whether it has been asked for suggestions.
    pub has_suggested: bool,
    /// It has been asked for nodes in an empty interval, and has yet to answer.
    pub is_scouting: bool,
    /// Pings since its last answer.
    unanswered: u8,
}

impl Entry {
    /// A node that does not know its predecessor is of no use yet.
    pub fn of(Measurement { peer, sample, pong }: Measurement) -> Option<Entry> {
        Some(Entry {
            peer,
            round_trip: RoundTrip::first(sample),
            predecessor: pong.predecessor?,
            reach_back: pong.reach_back,
            reach_forward: pong.reach_forward,
            has_suggested: false,
            is_scouting: false,
            unanswered: 0,
        })
    }

    pub fn hop(&self, rule: Rule) -> Hop {
        Hop { round_trip: Some(self.round_trip), ..Hop::new(&self.peer, rule) }
    }

    /// Measures it again, and asks it for nearer nodes in the `wanted` arc, if there is one.
    pub fn ping(&mut self, env: &Env, out: &mut Outbox, wanted: Option<IdArc>) {
        let (round_trip_us, to_beat_us) = (self.round_trip.mean_us, self.round_trip.to_beat_us());
        self.unanswered += 1;
        self.has_suggested |= wanted.is_some();
        ping(
            env,
            out,
            &self.peer,
            wanted.map(|arc| NearbyQuery { arc, round_trip_us, to_beat_us }),
        );
    }

    /// Asks it for any nodes in an arc where there is no entry.
    pub fn scout(&mut self, env: &Env, out: &mut Outbox, arc: IdArc) {
        self.is_scouting = true;
        let query =
            NearbyQuery { arc, round_trip_us: self.round_trip.mean_us, to_beat_us: u32::MAX };
        ping(env, out, &self.peer, Some(query));
    }

    pub fn is_alive(&self) -> bool {
        self.unanswered < 2
    }

    /// Takes in a new measurement of the same node.
    pub fn renew(&mut self, fresh: Entry, sample: Duration) {
        self.round_trip.update(sample);
        *self = Entry { round_trip: self.round_trip, has_suggested: self.has_suggested, ..fresh };
    }
}
