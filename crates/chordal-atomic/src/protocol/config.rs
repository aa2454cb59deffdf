//! What the layer is told when it opens.

use std::sync::Arc;
use std::time::Duration;

use chordal_ring::Network;

/// The settings of a node's atomic keys.
#[derive(Clone, Debug)]
pub struct Config {
    /// The addresses that it joins through. Three or more found the keys by themselves.
    pub seeds: Vec<Arc<str>>,
    /// How many voters a group should have.
    pub voters: usize,
    /// A group with fewer refuses writes.
    pub min_voters: usize,
    /// Among how many nodes, from the end of its span on, a group chooses them.
    pub window: usize,
    /// Whether the node's storage outlives it.
    pub has_disk: bool,
    /// Whether its storage has lost writes that it had synced.
    pub has_lost_writes: bool,
    /// How often things happen.
    pub timing: Timing,
}

/// Periods, timeouts and sizes. The simulator shrinks them, to get to rare cases sooner.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Between a busy leader's heartbeats.
    pub beat: Duration,
    /// Between an idle one's.
    pub idle_beat: Duration,
    /// Until an unanswered question is repeated.
    pub retry: Duration,
    /// How long a choice of voters must stand before one that is up is replaced.
    pub settle: Duration,
    /// And before a silent one is, which may only be restarting.
    pub replace_after: Duration,
    /// Between a leader's announcements, and between the entries that keep its clock.
    pub announce: Duration,
    /// How long an unused session stays open.
    pub session: Duration,
    /// The size of a page of a copy.
    pub page_bytes: usize,
    /// How much applied log a node keeps for followers that are away.
    pub log_bytes: usize,
    /// Whether to report each [`Trace`](crate::Trace), for a checker.
    pub traces: bool,
}

/// A follower that has missed this many heartbeats stands for election.
pub(crate) const BEATS_OF_PATIENCE: u32 = 5;

impl Timing {
    /// The timing for this kind of network.
    pub fn of(network: Network) -> Timing {
        let (ms, scale) = (Duration::from_millis, if network == Network::Wan { 8 } else { 1 });
        Timing {
            beat: ms(100) * scale,
            idle_beat: ms(3000) * scale,
            retry: ms(150) * scale,
            settle: ms(1000) * scale,
            replace_after: ms(10_000) * scale,
            announce: ms(10_000),
            session: ms(600_000),
            page_bytes: 256 << 10,
            log_bytes: 64 << 20,
            traces: false,
        }
    }

    /// The silence that starts an election.
    pub(crate) fn election(&self) -> Duration {
        self.beat * BEATS_OF_PATIENCE
    }
}

/// `pause`, doubled for each earlier try, but no more than `times`.
pub(crate) fn backoff(pause: Duration, tries: u32, times: u32) -> Duration {
    pause * (1 << tries.min(times))
}
