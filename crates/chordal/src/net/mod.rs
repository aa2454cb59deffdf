//! Connections: between nodes, and between a node and its clients.

mod binding;
mod client;
mod dial_error;
mod faults;
mod frames;
mod handshake;
mod heartbeat;
mod inbox;
mod links;
mod local;
mod lookahead;
mod opening;
mod presence;
mod roster;
mod server;
mod session;
mod stream;
mod tls;
mod transport;

pub use self::binding::bind;
pub(crate) use self::client::client;
pub(crate) use self::dial_error::DialError;
pub(crate) use self::handshake::Credentials;
pub(crate) use self::inbox::{Arrival, Inbox};
pub(crate) use self::links::Links;
pub use self::local::LocalNetwork;
pub use self::presence::{Accepted, Presence, Reception};
pub use self::roster::{Roster, Seat};
pub(crate) use self::server::Server;
pub(crate) use self::transport::{Listener, Transport};
