//! What a step may read.

use chordal_ring::{Peer, Time};

use super::config::{Config, Timing};
use super::raft_messages::DiskState;
use crate::VoterId;

/// A node's identity, its settings and the time. Only [`Atomic`](crate::Atomic) changes it, between steps.
pub(crate) struct Env {
    pub peer: Peer,
    pub me: VoterId,
    pub config: Config,
    pub now: Time,
    /// It may be wrong, and decides nothing but what a client means by a time of day.
    pub wall_ms: u64,
    pub disk_state: DiskState,
    pub is_leaving: bool,
}

impl Env {
    pub fn timing(&self) -> &Timing {
        &self.config.timing
    }
}
