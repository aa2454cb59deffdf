//! What clients have lately asked of a ring.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use chordal_core::client;

use super::report::time_at;
use crate::Peer;

/// The hottest keys and the slowest requests, from [`Handle::activity`](crate::Handle::activity).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Activity {
    /// Up to 64, over the last 30 to 60 s, hottest first. Under load the rates come from a sample.
    pub hot_keys: Vec<HotKey>,
    /// Up to 64 of the last 5 to 10 minutes, slowest first. Waiting for a change is not slow.
    pub slow_requests: Vec<SlowRequest>,
    /// The members that are left out, since they have not answered or run release 0.1.0.
    pub silent: Vec<Peer>,
}

/// A key that is much asked for. Of atomic commands that travel together, only the first counts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HotKey {
    /// 0 for the sets, 1 for [atomic keys](crate::atomic), and 2 to 15 for Redis's other databases.
    pub database: u8,
    /// The key.
    pub key: Bytes,
    /// How often it is read.
    pub reads_per_s: f32,
    /// And written.
    pub writes_per_s: f32,
}

/// A read or a write that took long.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlowRequest {
    /// The node that took it.
    pub node: Peer,
    /// As in [`HotKey::database`].
    pub database: u8,
    /// Its first key.
    pub key: Bytes,
    /// What it did, in a few words for people.
    pub operation: String,
    /// From its arrival at the node to its reply.
    pub took: Duration,
    /// When that was.
    pub ended_at: SystemTime,
    /// Whether the ring could not serve it.
    pub failed: bool,
}

impl Activity {
    pub(crate) fn from_wire(client::Activity { hot, slow, silent }: client::Activity) -> Activity {
        let hot_key = |client::HotKey { database, key, reads_per_s, writes_per_s }| HotKey {
            database: database as u8,
            key,
            reads_per_s,
            writes_per_s,
        };
        let slow_request = |it: client::SlowRequest| SlowRequest {
            node: it.node,
            database: it.database as u8,
            key: it.key,
            operation: it.operation,
            took: Duration::from_micros(it.took_us),
            ended_at: time_at(it.ended_at_ms),
            failed: it.has_failed,
        };
        let (hot, slow) = (hot.into_iter().map(hot_key), slow.into_iter().map(slow_request));
        Activity { hot_keys: hot.collect(), slow_requests: slow.collect(), silent }
    }
}
