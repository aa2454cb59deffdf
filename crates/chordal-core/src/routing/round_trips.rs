//! Measured round trips, and the timeouts that follow from them.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{Id, Peer};

const MAX_PEERS: usize = 64;
/// For a peer that has not been measured.
const FIRST_TIMEOUT: Duration = Duration::from_secs(1);
/// Allows for a busy process, which no round trip on a quiet one foretells.
const SLACK: Duration = Duration::from_millis(100);

/// The peers measured most recently, oldest first.
#[derive(Default)]
pub(super) struct RoundTrips(VecDeque<Estimate>);

struct Estimate {
    peer: Id,
    mean: Duration,
    deviation: Duration,
}

impl RoundTrips {
    /// Smooths the samples with the weights that TCP uses.
    pub fn measured(&mut self, peer: &Peer, sample: Duration) {
        let (mean, deviation) = self.take(peer).map_or((sample, sample / 4), |old| {
            ((old.mean * 7 + sample) / 8, (old.deviation * 3 + old.mean.abs_diff(sample)) / 4)
        });
        if self.0.len() == MAX_PEERS {
            self.0.pop_front();
        }
        self.0.push_back(Estimate { peer: peer.id, mean, deviation });
    }

    /// The estimate may have been too low, so the next try gets the time of a first one.
    pub fn timed_out(&mut self, peer: &Peer) {
        self.take(peer);
    }

    pub fn timeout(&self, peer: &Peer) -> Duration {
        let estimate = self.0.iter().find(|estimate| estimate.peer == peer.id);
        estimate.map_or(FIRST_TIMEOUT, |it| it.mean + (it.deviation * 4).max(SLACK))
    }

    fn take(&mut self, peer: &Peer) -> Option<Estimate> {
        self.0.remove(self.0.iter().position(|estimate| estimate.peer == peer.id)?)
    }
}
