//! The virtual network: what becomes of each message.

use std::time::Duration;

use chordal_core::wire::Message;
use prost::Message as _;

use crate::HostId;

type Rule = Box<dyn Fn(HostId, HostId, &Message) -> bool>;

/// Delays, loses and counts messages. They are delayed one by one, so they may overtake each other.
pub struct Network {
    /// The least time from one host to another.
    pub delay: Box<dyn Fn(HostId, HostId) -> Duration>,
    /// The most that is added to each delay at random.
    pub jitter: Duration,
    /// The share of messages that vanish.
    pub loss: f64,
    /// Whether a sender learns that nothing listens, as it does when only the process has died.
    pub refuses_connections: bool,
    blocks: Vec<Rule>,
    traffic: Traffic,
}

/// What has been sent, whether or not it arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// How many messages.
    pub messages: u64,
    /// Their encoded size, with each frame's length prefix.
    pub bytes: u64,
}

impl Network {
    pub(crate) fn new() -> Network {
        Network {
            delay: Box::new(|_, _| Duration::from_millis(1)),
            jitter: Duration::from_millis(2),
            loss: 0.0,
            refuses_connections: false,
            blocks: Vec::new(),
            traffic: Traffic::default(),
        }
    }

    /// From now on, loses every message for which `rule(from, to, message)` holds.
    pub fn block(&mut self, rule: impl Fn(HostId, HostId, &Message) -> bool + 'static) {
        self.blocks.push(Box::new(rule));
    }

    /// Cuts `side` off from all other hosts.
    pub fn split(&mut self, side: &[HostId]) {
        let side = side.to_vec();
        self.block(move |from, to, _| side.contains(&from) != side.contains(&to));
    }

    /// Lifts every block and split.
    pub fn heal(&mut self) {
        self.blocks.clear();
    }

    /// The totals so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// How long the message takes, if it arrives.
    pub(crate) fn carry(
        &mut self,
        random: &mut fastrand::Rng,
        from: HostId,
        to: HostId,
        message: &Message,
    ) -> Option<Duration> {
        self.traffic.messages += 1;
        self.traffic.bytes += 4 + message.encoded_len() as u64;
        let is_lost =
            random.f64() < self.loss || self.blocks.iter().any(|rule| rule(from, to, message));
        (!is_lost).then(|| (self.delay)(from, to) + self.jitter.mul_f64(random.f64()))
    }
}
