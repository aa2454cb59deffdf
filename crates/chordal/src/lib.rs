#![doc = include_str!("guide.md")]
// A client shares its connections with the node, and the linker drops what it leaves unused.
#![cfg_attr(
    not(feature = "node"),
    allow(dead_code, unused_imports, rustdoc::broken_intra_doc_links)
)]

// Each layer uses only those after it: `blocking`, `api`, `driver`, `net` and `disk`, `base`.
mod api;
mod base;
pub mod blocking;
#[cfg(feature = "node")]
mod disk;
#[cfg(feature = "node")]
mod driver;
mod net;
pub mod teaching;

pub use api::activity::{Activity, HotKey, SlowRequest};
pub use api::atomic;
pub use api::handle::{Consistency, Handle};
pub use api::insert::Insert;
pub use api::large_sets::Page;
pub use api::lease::Lease;
pub use api::members::MemberEvent;
pub use api::ownership::{Ownership, OwnershipChanges};
pub use api::prefix_watch::KeyEvent;
pub use api::report::{
    AtomicStatus, Entry, Missing, Receipt, Route, Status, TableEntry, TableKind, TimeToLive,
};
pub use api::ring::{Member, Ring};
pub use api::typed;
pub use api::watch::{Event, Watch};
pub use base::error::{Error, ErrorKind};
pub use base::request::{MAX_MESSAGE_BYTES, Request};
pub use base::secret::Secret;
pub use bytes::Bytes;
pub use chordal_core::limits::{MAX_COPIES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
pub use chordal_core::{CachePolicy, Id, IdArc, Network, ParseIdError, Peer, Routing, UnknownName};
pub use net::LocalNetwork;
#[cfg(feature = "node")]
pub use {
    api::archive::read_directory, api::builder::NodeBuilder, api::node::Node, disk::SyncPolicy,
};

/// A routing of your own, for [real nodes](NodeBuilder::custom_routing) and for the experiments of the crate
/// `chordal-sim`. The repository's `examples/koorde` has one.
pub mod routing {
    pub use chordal_ring::custom::{CustomRouting, MAX_MEMO_BYTES, RoutingTable, Step, Vicinity};
}

/// What the fronts in `chordal-server` share with a node's own port. It is no part of the API.
#[doc(hidden)]
pub mod serving {
    pub use chordal_core::atomic::{CURSOR_BITS, Job, NOT_FOUNDED, position_of};
    pub use chordal_core::client::Brief;

    pub use crate::api::atomic::commands::{KeyPages, ask, job_for, position_for};
    pub use crate::api::atomic::jobs::{run_alone, run_together};
    pub use crate::api::batches::{Setting, get_briefly, set_all};
    pub use crate::api::broadcasts::{broadcast, can_listen, listen};
    pub use crate::api::large_sets::values_from;
    pub use crate::api::prefix_watch::watch_prefix_within;
    pub use crate::api::watch_memory::WatchMemory;
    pub use crate::base::batch_call::MAX_BATCH;
    pub use crate::base::last_visit::LastVisit;
    pub use crate::base::listeners::Listener;
    pub use crate::base::open_files::open_file_limit;
    pub use crate::net::{Accepted, Presence, Reception, Roster, Seat, bind};
}

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct ReadmeCompiles;
