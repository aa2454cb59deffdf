//! A Chordal node as a state machine: no sockets, no clock, no threads and no global randomness. The
//! daemon and the simulator both drive a [`Node`], so what one shows is true of the other.
//!
//! A node is a [`chordal_ring::Chord`], a [`chordal_store::Store`] and a [`chordal_atomic::Atomic`], and
//! the protocol is in those three crates. This one has what is left. Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `health_check` | is the ring settled? |
//! | `node` | passes inputs to the layers, and news between them |
//! | [`wire`] | the protobuf form of messages and requests |
//! | [`client`], `config`, `event` | what a node is asked, is told at its start, and reports |
//!
//! This crate is internal to Chordal, and may change in any release. Programs depend on `chordal`.

pub mod client;
mod config;
mod event;
mod health_check;
mod node;
pub mod wire;

pub use chordal_atomic as atomic;
pub use chordal_ring::{
    Broken, CachePolicy, Destination, Id, IdArc, List, Neighbourhood, Network, ParseIdError, Part,
    Peer, Routing, Time, Timing, UnknownName,
};
pub use chordal_store::client::RequestId;
pub use chordal_store::{
    Archive, Batch, Difference, DiskTrouble, Fingerprint, Head, MemoryStorage, Mirror, Now,
    Position, Record, Rehearsal, RehearsalId, Row, RowIter, STALL_TIME, Segment, Stamp, Storage,
    StorageError, Walk, limits, zones,
};
pub use config::Config;
pub use event::{Absence, Event, Fault, StoreWarning, Warning};
pub use health_check::{HealthCheck, Roll, Visit};
pub use node::{Node, Output};
