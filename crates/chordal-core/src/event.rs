//! What a node reports to its driver.

use chordal_ring::Peer;
pub use chordal_store::Warning as StoreWarning;
use chordal_store::{Batch, StorageError};

/// A turn in a node's life.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The node has been allocated its id. From now on it must introduce itself with that.
    IdAllocated,
    /// It has founded or joined a ring.
    Joined,
    /// It has dropped a neighbour that died or left.
    Dropped(Peer),
    /// It has learned this of some member.
    Absence(Peer, Absence),
    /// An operator should know.
    Warning(Warning),
    /// It has been away for longer than the grace period, and its rows may hold values that have
    /// since been removed. Stop it, set them aside, and start it again with only these and
    /// its [atomic ones](chordal_atomic::ROWS).
    Retired(Batch),
    /// It has left the ring and handed off its data. Stop it.
    Left,
    /// For the checker of atomic keys, if its settings ask for these.
    Trace(Box<chordal_atomic::Trace>),
    /// It cannot go on. Stop it.
    Failed(Fault),
}

/// A member has gone without leaving, or that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Absence {
    /// It has gone.
    #[error("is missing: it has gone without leaving")]
    Missing,
    /// It is a member again.
    #[error("is back")]
    Returned,
    /// A new node has taken its place.
    #[error("has been replaced")]
    Replaced,
    /// An operator has given up on it.
    #[error("has been dismissed")]
    Dismissed,
    /// It had said goodbye after all.
    #[error("has left")]
    Left,
}

/// Trouble that a node outlives.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Warning {
    /// Its peers accept its connections, and none of them answers.
    #[error(
        "it reaches its peers, but they cannot reach it at its own address; check --advertise, its name and the firewall"
    )]
    Unreachable,
    /// It has restarted or been unreachable, and no member of its ring has answered.
    #[error("it has found no member of its ring, and starts that again from its own data")]
    Alone,
    /// Its disk is that of a node that has left.
    #[error(
        "it had left its ring, and joins that anew; to found another ring, give it an empty directory"
    )]
    HadLeft,
    /// Trouble with its data, its disk or its clock.
    #[error(transparent)]
    Store(#[from] StoreWarning),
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
