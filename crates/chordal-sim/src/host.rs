//! A virtual machine: a disk, a wall clock, and perhaps a running node.

use std::sync::Arc;
use std::time::Duration;

use chordal_core::{Batch, Config, DiskTrouble, Event, MemoryStorage, Node, Now, Time};

/// The wall clocks start at the beginning of 2030.
const EPOCH_US: u64 = 1_893_456_000_000_000;

const MILLION: i64 = 1_000_000;

/// Names a host. They are numbered from 0, in the order of their first start.
pub type HostId = usize;

/// How a host's disk behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiskState {
    /// A sync takes up to [`Sim::sync_time`](crate::Sim::sync_time).
    #[default]
    Well,
    /// A sync takes up to this long, and so does the read of a row that is not at hand.
    Slow(Duration),
    /// Only its reserve is left.
    Full,
    /// Every sync fails.
    Failing,
    /// No sync returns.
    Stuck,
}

impl DiskState {
    /// What a driver would know of it without trying to sync.
    pub(crate) fn trouble(self) -> Option<DiskTrouble> {
        (self == DiskState::Full).then(|| DiskTrouble::Full("it is full".into()))
    }
}

pub(crate) struct Host {
    pub config: Box<Config>,
    /// Only what has been synced. If the node is told that it has no disk, a crash empties it.
    pub disk: MemoryStorage,
    pub node: Option<Box<Node>>,
    /// Counts starts, so that a timer or a sync of one life does not reach the next.
    pub life: u32,
    pub syncing: Option<Batch>,
    /// When the node wants a tick. The alarm may be set for earlier, and then only moves on.
    pub deadline: Time,
    pub alarm: Time,
    pub paused_until: Time,
    pub clock_error_us: i64,
    /// How much faster than time its other clock runs, in millionths.
    pub drift_ppm: i64,
    pub disk_state: DiskState,
    pub bytes_written: usize,
    pub events: Vec<(Time, Event)>,
}

impl Host {
    /// The time for which an alarm must be planned, if the one that is set would come too late.
    pub fn set_alarm(&mut self) -> Option<Time> {
        (self.deadline < self.alarm).then(|| {
            self.alarm = self.deadline;
            self.alarm
        })
    }

    pub fn new(config: Config) -> Host {
        Host {
            config: Box::new(config),
            disk: MemoryStorage::default(),
            node: None,
            life: 0,
            syncing: None,
            deadline: Time::NEVER,
            alarm: Time::NEVER,
            paused_until: Time::ZERO,
            clock_error_us: 0,
            drift_ppm: 0,
            disk_state: DiskState::Well,
            bytes_written: 0,
            events: Vec::new(),
        }
    }

    pub fn now(&self, time: Time) -> Now {
        let wall_us = EPOCH_US + (time - Time::ZERO).as_micros() as u64;
        let own_us = time
            .as_micros()
            .saturating_add_signed(time.as_micros() as i64 * self.drift_ppm / MILLION);
        Now {
            time: Time::ZERO + Duration::from_micros(own_us),
            wall_us: wall_us.saturating_add_signed(self.clock_error_us),
        }
    }

    /// A time by which its clock shows `reading`.
    pub fn when_clock_shows(&self, reading: Time) -> Time {
        if self.drift_ppm == 0 || reading == Time::NEVER {
            return reading;
        }
        let micros =
            reading.as_micros() as f64 * MILLION as f64 / (MILLION + self.drift_ppm) as f64;
        Time::ZERO + Duration::from_micros((micros as u64).saturating_add(2))
    }
}

/// When a right wall clock shows this many milliseconds.
pub(crate) fn true_time_of(wall_ms: u64) -> Time {
    Time::ZERO + Duration::from_millis(wall_ms.saturating_sub(EPOCH_US / 1000))
}

/// What a right wall clock shows at `time`, in milliseconds.
pub(crate) fn wall_ms_at(time: Time) -> u64 {
    EPOCH_US / 1000 + (time - Time::ZERO).as_millis() as u64
}

/// An address as long as a real one, so that byte counts are fair.
pub(crate) fn address_of(host: HostId) -> Arc<str> {
    let [_, a, b, c] = (host as u32).to_be_bytes();
    format!("10.{a}.{b}.{c}:4242").into()
}

pub(crate) fn host_at(address: &str) -> Option<HostId> {
    let parts = address.as_bytes().strip_prefix(b"10.")?.strip_suffix(b":4242")?;
    let digit =
        |number: HostId, byte: &u8| Some(number * 10 + char::from(*byte).to_digit(10)? as HostId);
    let mut parts = parts.split(|byte| *byte == b'.');
    parts.try_fold(0, |host, part| Some(host << 8 | part.iter().try_fold(0, digit)?))
}
