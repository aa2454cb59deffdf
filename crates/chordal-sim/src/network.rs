//! The virtual network: what becomes of each message.

use std::time::Duration;

use chordal_core::wire::peer::message::Layer;
use chordal_core::wire::routing::{self, message::Kind};
use chordal_core::wire::{Body, Message};
use chordal_ring::routing_messages::Message::Ack;
use prost::Message as _;

use crate::HostId;

const STRAGGLE_TIME: Duration = Duration::from_secs(3);

type Rule = Box<dyn Fn(HostId, HostId, &Message) -> bool>;

type Garble = Box<dyn FnMut(&mut Message)>;

type Tap = Box<dyn FnMut(HostId, HostId, &Message, bool)>;

/// Delays, loses and counts messages. They are delayed one by one, so they may overtake each other.
pub struct Network {
    /// The least time from one host to another.
    pub delay: Box<dyn Fn(HostId, HostId) -> Duration>,
    /// The most that is added to each delay at random.
    pub jitter: Duration,
    /// The share of messages that vanish.
    pub loss: f64,
    /// The share that come twice, as over a relay.
    pub duplication: f64,
    /// The share that take up to some seconds longer.
    pub stragglers: f64,
    /// Whether a sender learns that nothing listens, as it does when only the process has died.
    pub refuses_connections: bool,
    /// Changes each message on its way, as no real network would.
    pub garble: Option<Garble>,
    /// Is shown each message: its sender, its receiver, itself, and whether it is lost.
    pub tap: Option<Tap>,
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
    /// The part of that which belongs to users' lookups.
    pub lookup_bytes: u64,
    /// The part that is for neither the ring nor its lookups.
    pub store_bytes: u64,
    /// The part of that which compares, copies and hands over rows, and is for no request.
    pub repair_bytes: u64,
}

impl Traffic {
    /// What keeps the lists and the tables.
    pub fn upkeep_bytes(&self) -> u64 {
        self.bytes - self.lookup_bytes - self.store_bytes
    }
}

impl Network {
    pub(crate) fn new() -> Network {
        Network {
            delay: Box::new(|_, _| Duration::from_millis(1)),
            jitter: Duration::from_millis(2),
            loss: 0.0,
            duplication: 0.0,
            stragglers: 0.0,
            refuses_connections: false,
            garble: None,
            tap: None,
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

    /// Lets nobody connect to `host`, as when its name does not resolve. It still reaches all.
    pub fn wall_off(&mut self, host: HostId) {
        self.block(move |_, to, _| to == host);
    }

    /// Lifts every block and split.
    pub fn heal(&mut self) {
        self.blocks.clear();
    }

    /// The totals so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    pub(crate) fn is_blocked(&self, from: HostId, to: HostId, message: &Message) -> bool {
        self.blocks.iter().any(|rule| rule(from, to, message))
    }

    /// How long the message takes, if it arrives.
    pub(crate) fn carry(
        &mut self,
        random: &mut fastrand::Rng,
        from: HostId,
        to: HostId,
        message: &mut Message,
    ) -> Option<Duration> {
        if let Some(garble) = &mut self.garble {
            garble(message);
        }
        self.count(message);
        let is_lost = random.f64() < self.loss || self.is_blocked(from, to, message);
        if let Some(tap) = &mut self.tap {
            tap(from, to, message, is_lost);
        }
        (!is_lost).then(|| self.draw_delay(random, from, to))
    }

    pub(crate) fn count(&mut self, message: &Message) {
        let (traffic, bytes) = (&mut self.traffic, frame_bytes(message));
        traffic.messages += 1;
        traffic.bytes += bytes;
        match &message.layer {
            None | Some(Layer::Ring(_)) => {}
            Some(Layer::Routing(it)) => traffic.lookup_bytes += lookup_share(it, bytes),
            Some(layer) => {
                traffic.store_bytes += bytes;
                traffic.repair_bytes += if is_repair(layer) { bytes } else { 0 };
            }
        }
    }

    /// How long a second copy takes, if there is one.
    pub(crate) fn carry_again(
        &self,
        random: &mut fastrand::Rng,
        from: HostId,
        to: HostId,
    ) -> Option<Duration> {
        happens(random, self.duplication).then(|| self.draw_delay(random, from, to))
    }

    fn draw_delay(&self, random: &mut fastrand::Rng, from: HostId, to: HostId) -> Duration {
        let spread = if happens(random, self.stragglers) { STRAGGLE_TIME } else { self.jitter };
        (self.delay)(from, to) + spread.mul_f64(random.f64())
    }
}

/// It draws nothing for what never happens, so a run without that is the same as ever.
pub(crate) fn happens(random: &mut fastrand::Rng, chance: f64) -> bool {
    chance > 0.0 && random.f64() < chance
}

fn frame_bytes(message: &Message) -> u64 {
    4 + message.encoded_len() as u64
}

fn is_repair(layer: &Layer) -> bool {
    use chordal_core::wire::store::message::Kind::*;
    let Layer::Store(message) = layer else { return false };
    matches!(
        message.kind,
        Some(
            Mend(_)
                | Survey(_)
                | Holdings(_)
                | Compare(_)
                | Differences(_)
                | Fetch(_)
                | Fetched(_)
                | Offer(_)
                | Taken(_)
        )
    )
}

/// A user's lookup is the one kind that records its path. An acknowledgement does not say whose it
/// is, so those are counted with the answer, one for each hop.
fn lookup_share(message: &routing::Message, bytes: u64) -> u64 {
    let Some(kind) = &message.kind else { return 0 };
    match kind {
        Kind::Forward(forward) if !forward.lookup.upkeep() => bytes,
        Kind::Found(found) if !found.trail.path.is_empty() => {
            let ack = Body::Ring(Ack(0).into()).into();
            bytes + u64::from(found.trail.hops) * frame_bytes(&ack)
        }
        Kind::Location(_) => bytes,
        _ => 0,
    }
}
