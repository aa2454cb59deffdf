//! A virtual machine: a disk, a wall clock, and perhaps a running node.

use std::sync::Arc;

use chordal_core::{Batch, Config, Event, MemoryStorage, Node, Now, Time};

/// The wall clocks start at the beginning of 2030.
const EPOCH_US: u64 = 1_893_456_000_000_000;

/// Names a host. They are numbered from 0, in the order of their first start.
pub type HostId = usize;

pub(crate) struct Host {
    pub config: Config,
    /// Only what has been synced.
    pub disk: MemoryStorage,
    pub node: Option<Box<Node>>,
    /// Counts starts, so that a timer or a sync of one life does not reach the next.
    pub life: u32,
    pub syncing: Option<Arc<Batch>>,
    pub alarm: Time,
    pub paused_until: Time,
    pub clock_error_us: i64,
    pub events: Vec<Event>,
}

impl Host {
    pub fn new(config: Config) -> Host {
        Host {
            config,
            disk: MemoryStorage::default(),
            node: None,
            life: 0,
            syncing: None,
            alarm: Time::NEVER,
            paused_until: Time::ZERO,
            clock_error_us: 0,
            events: Vec::new(),
        }
    }

    pub fn now(&self, time: Time) -> Now {
        let wall_us = EPOCH_US + (time - Time::ZERO).as_micros() as u64;
        Now { time, wall_us: wall_us.saturating_add_signed(self.clock_error_us) }
    }
}

/// An address as long as a real one, so that byte counts are fair.
pub(crate) fn address_of(host: HostId) -> Arc<str> {
    let [_, a, b, c] = (host as u32).to_be_bytes();
    format!("10.{a}.{b}.{c}:4242").into()
}

pub(crate) fn host_at(address: &str) -> Option<HostId> {
    let mut parts = address.strip_prefix("10.")?.strip_suffix(":4242")?.split('.');
    parts.try_fold(0, |host, part| Some(host << 8 | HostId::from(part.parse::<u8>().ok()?)))
}
