//! The Chordal protocol as a state machine: no sockets, no clock, no threads and no global
//! randomness. The daemon and the simulator both drive a [`Node`], so what one shows is true of
//! the other.
//!
//! There are three layers, and each knows only those below it:
//!
//! | Layer | Answers |
//! |---|---|
//! | `store` | what is stored under this key? |
//! | `routing` | who owns this id? |
//! | `ring` | who is beside me? |
//!
//! This crate is internal to Chordal. Programs depend on `chordal`.

mod arc;
mod arc_map;
mod config;
mod context;
mod departure;
mod disk;
mod id;
pub mod limits;
mod membership;
mod memory;
mod named;
mod node;
mod peer;
mod pending;
mod ring;
mod routing;
mod store;
mod time;
pub mod wire;

pub use arc::IdArc;
pub use config::{Config, Network, Timing};
pub use context::{Destination, Event, Fault, Output, RequestId};
pub use disk::{Batch, RowIter, Storage, StorageError};
pub use id::{Id, ParseIdError};
pub use memory::MemoryStorage;
pub use named::UnknownName;
pub use node::Node;
pub use peer::Peer;
pub use routing::{CachePolicy, Part, Routing};
pub use time::{Now, Time};
