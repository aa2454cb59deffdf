//! A node's only contact with the world: what it is told, and what it asks its driver to do.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::disk::Disk;
use crate::pending::Token;
use crate::wire::Message;
use crate::wire::client::reply::Outcome;
use crate::{Config, Id, Now, Peer, StorageError, Time};

/// The driver's name for a request.
pub type RequestId = u64;

/// Something for the driver to do.
#[derive(Debug)]
pub enum Output {
    /// Send a message. It may be lost, late or out of order.
    Send(Destination, Message),
    /// Answer a request.
    Reply(RequestId, Outcome),
    /// Take note.
    Event(Event),
}

/// Where a message goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// To this node, and not to another that has taken its address.
    Peer(Peer),
    /// To whichever node has this address.
    Seed(Arc<str>),
}

impl Destination {
    /// The address to dial.
    pub fn address(&self) -> &Arc<str> {
        match self {
            Destination::Peer(peer) => &peer.address,
            Destination::Seed(address) => address,
        }
    }

    /// Whether the node found at the address is the one that was meant.
    pub fn admits(&self, found: &Peer) -> bool {
        match self {
            Destination::Peer(peer) => peer.id == found.id,
            Destination::Seed(_) => true,
        }
    }
}

/// A turn in a node's life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The node has founded or joined a ring.
    Joined,
    /// It has dropped a neighbour that died or left.
    Dropped(Peer),
    /// It has left the ring and handed over its data. Stop it.
    Left,
    /// It cannot go on. Stop it.
    Failed(Fault),
}

/// Why a node cannot start or go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Reading or writing failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The disk is that of a node with other settings.
    #[error("its data belongs to a node with {setting} {stored}, not {given}")]
    ForeignData {
        /// Which setting differs.
        setting: &'static str,
        /// What the disk says.
        stored: String,
        /// What the node was told.
        given: String,
    },
    /// A live node has this one's id.
    #[error("the id {} is already in use by the node at {}", .0.id, .0.address.escape_debug())]
    IdTaken(Peer),
}

/// What every layer is handed at each step.
pub(crate) struct Context {
    pub me: Peer,
    pub config: Config,
    pub now: Time,
    pub wall_us: u64,
    pub random: fastrand::Rng,
    pub disk: Disk<Output>,
    pub outputs: VecDeque<Output>,
    /// Messages from this node to itself, which never reach the driver.
    pub loopback: VecDeque<Message>,
    /// Whether the ring and the tables are to be left as they are.
    pub is_upkeep_suspended: bool,
    last_token: Token,
}

impl Context {
    pub fn new(id: Id, config: Config, disk: Disk<Output>, seed: u64, now: Now) -> Context {
        let mut random = fastrand::Rng::with_seed(seed);
        Context {
            me: Peer::new(id, config.address.clone()),
            config,
            now: now.time,
            wall_us: now.wall_us,
            // A late answer to the node's last life must not match a question of this one.
            last_token: random.u64(..),
            random,
            disk,
            outputs: VecDeque::new(),
            loopback: VecDeque::new(),
            is_upkeep_suspended: false,
        }
    }

    pub fn wall_ms(&self) -> u64 {
        self.wall_us / 1000
    }

    pub fn token(&mut self) -> Token {
        self.last_token = self.last_token.wrapping_add(1);
        self.last_token
    }

    /// When to repeat a question asked now.
    pub fn retry_time(&self) -> Time {
        self.now + self.config.timing.retry
    }

    /// A time about `period` from now, scattered so that nodes do not act in step.
    pub fn about(&mut self, period: Duration) -> Time {
        self.now + period.mul_f64(0.75 + self.random.f64() / 2.0)
    }

    pub fn send(&mut self, to: &Peer, message: impl Into<Message>) {
        self.emit(Output::Send(Destination::Peer(to.clone()), message.into()));
    }

    pub fn send_after_sync(&mut self, to: &Peer, message: impl Into<Message>) {
        self.emit_after_sync(Output::Send(Destination::Peer(to.clone()), message.into()));
    }

    pub fn reply(&mut self, request: RequestId, outcome: Outcome) {
        self.emit(Output::Reply(request, outcome));
    }

    pub fn emit(&mut self, output: Output) {
        match output {
            Output::Send(Destination::Peer(to), message) if to == self.me => {
                self.loopback.push_back(message);
            }
            output => self.outputs.push_back(output),
        }
    }

    /// Holds `output` back until everything written so far is on disk.
    pub fn emit_after_sync(&mut self, output: Output) {
        if let Some(output) = self.disk.hold(output) {
            self.emit(output);
        }
    }
}
