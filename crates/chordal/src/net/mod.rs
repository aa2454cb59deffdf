//! Connections: between nodes, and between a node and its clients.

mod client;
mod frames;
mod handshake;
mod links;
mod local;
mod server;
mod transport;

use std::sync::Arc;

use chordal_core::Peer;
use chordal_core::wire::Message;

pub(crate) use self::client::client;
pub(crate) use self::handshake::DialError;
pub(crate) use self::links::Links;
pub use self::local::LocalNetwork;
pub(crate) use self::server::Server;
pub(crate) use self::transport::{Listener, Transport};

/// What the network has for a node.
pub(crate) enum Arrival {
    Message(Peer, Message),
    /// Nothing listens at the peer's address, or another node does.
    PeerGone(Peer),
    SeedFailed(Arc<str>, DialError),
}
