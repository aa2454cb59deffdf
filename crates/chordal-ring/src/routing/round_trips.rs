//! Measured round trips, and the timeouts that follow from them.

use std::time::Duration;

use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing_messages::{Message, NearbyQuery, Ping};
use crate::{Peer, Time};

const MAX_PEERS: usize = 96;
/// How long an estimate counts. A driver keeps an idle connection open for longer than this.
const LIFETIME: Duration = Duration::from_secs(150);
/// Allows for a busy process, which no round trip on a quiet one foretells.
const SLACK: Duration = Duration::from_millis(100);
/// Differences below this are the scheduler's, and not the network's.
const NOISE_US: u32 = 200;

/// A smoothed round trip.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundTrip {
    pub mean_us: u32,
    deviation_us: u32,
}

impl RoundTrip {
    pub fn first(sample: Duration) -> RoundTrip {
        let mean_us = sample.as_micros().try_into().unwrap_or(u32::MAX);
        RoundTrip { mean_us, deviation_us: mean_us / 8 }
    }

    /// Samples are few and far between, so each weighs a half.
    pub fn update(&mut self, sample: Duration) {
        let sample_us = RoundTrip::first(sample).mean_us;
        self.deviation_us = self.deviation_us.midpoint(self.mean_us.abs_diff(sample_us));
        self.mean_us = self.mean_us.midpoint(sample_us);
    }

    pub fn timeout(self) -> Duration {
        Duration::from_micros(self.mean_us.into())
            + Duration::from_micros(u64::from(self.deviation_us) * 4).max(SLACK)
    }

    /// What another node must be under to take this one's place. Noise alone should not do it.
    pub fn to_beat_us(self) -> u32 {
        (self.mean_us - self.mean_us / 16).saturating_sub(NOISE_US)
    }

    pub fn beats(self, other: RoundTrip) -> bool {
        self.mean_us < other.to_beat_us()
    }

    /// How near a node at this distance from here may be to the sender of `query`, by the triangle
    /// inequality. `None` if that is not near enough.
    pub fn best_case_for(self, query: &NearbyQuery) -> Option<u32> {
        Some(self.mean_us.abs_diff(query.round_trip_us))
            .filter(|at_best| *at_best < query.to_beat_us)
    }
}

/// The peers that were measured most recently.
#[derive(Default)]
pub(crate) struct RoundTrips(Vec<Measured>);

struct Measured {
    /// The top of the peer's id, which is plenty to tell so few apart.
    peer: u64,
    at: Time,
    round_trip: RoundTrip,
}

impl RoundTrips {
    pub fn record(&mut self, env: &Env, peer: &Peer, sample: Duration) {
        let fresh = Measured {
            peer: peer.id.to_number(64),
            at: env.now,
            round_trip: RoundTrip::first(sample),
        };
        if let Some(known) = self.0.iter_mut().find(|known| known.peer == fresh.peer) {
            known.round_trip.update(sample);
            known.at = env.now;
        } else if self.0.len() < MAX_PEERS {
            self.0.push(fresh);
        } else if let Some(oldest) = self.0.iter_mut().min_by_key(|known| known.at) {
            *oldest = fresh;
        }
    }

    pub fn forget(&mut self, peer: &Peer) {
        self.0.retain(|known| known.peer != peer.id.to_number(64));
    }

    pub fn get(&self, env: &Env, peer: &Peer) -> Option<RoundTrip> {
        self.within(env, peer, lifetime(env))
    }

    /// Pings those of `peers` whose estimate would not last until the next round.
    pub fn refresh<'a>(
        &self,
        env: &Env,
        out: &mut Outbox,
        peers: impl IntoIterator<Item = &'a Peer>,
    ) {
        for peer in peers {
            if self.within(env, peer, lifetime(env) / 2).is_none() {
                ping(env, out, peer, None);
            }
        }
    }

    fn within(&self, env: &Env, peer: &Peer, age: Duration) -> Option<RoundTrip> {
        let known = self.0.iter().find(|known| known.peer == peer.id.to_number(64))?;
        (env.now - known.at <= age).then_some(known.round_trip)
    }
}

/// An experiment may have rounds that are further apart, or none.
fn lifetime(env: &Env) -> Duration {
    if env.is_upkeep_suspended {
        return Duration::MAX;
    }
    LIFETIME.max(env.config.timing.fix_fingers * 5 / 2)
}

pub(super) fn ping(env: &Env, out: &mut Outbox, peer: &Peer, nearby: Option<NearbyQuery>) {
    if peer.id != env.me.id {
        out.send(peer, Message::Ping(Ping { sent_at_us: env.now.as_micros(), nearby }));
    }
}

/// The most promising of these measured nodes, for a query.
pub(super) fn suggest<'a>(
    query: &NearbyQuery,
    count: usize,
    measured: impl Iterator<Item = (&'a Peer, RoundTrip)>,
) -> Vec<Peer> {
    let fitting = measured.filter(|(peer, _)| query.arc.contains(peer.id));
    let mut ranked: Vec<_> =
        fitting.filter_map(|(peer, it)| Some((it.best_case_for(query)?, peer))).collect();
    ranked.sort_by_key(|(best_case, _)| *best_case);
    ranked.into_iter().take(count).map(|(_, peer)| peer.clone()).collect()
}
