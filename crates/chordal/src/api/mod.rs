//! The async API. A [`Handle`](crate::Handle) makes calls, which a driver or a connection serves.

pub(crate) mod activity;
#[cfg(feature = "node")]
pub(crate) mod archive;
pub mod atomic;
pub(crate) mod batches;
pub(crate) mod broadcasts;
#[cfg(feature = "node")]
pub(crate) mod builder;
mod group;
pub(crate) mod handle;
pub(crate) mod insert;
pub(crate) mod large_sets;
pub(crate) mod lease;
pub(crate) mod members;
mod messages;
#[cfg(feature = "node")]
pub(crate) mod node;
pub(crate) mod ownership;
pub(crate) mod prefix_watch;
pub(crate) mod report;
pub(crate) mod ring;
pub mod typed;
pub(crate) mod watch;
pub(crate) mod watch_memory;
