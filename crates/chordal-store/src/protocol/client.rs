//! What a client asks of the store, and what it gets.

use std::time::Duration;

use bytes::Bytes;
use chordal_ring::{IdArc, Time};

use crate::{Page, Position, Record, Stamp};

/// The driver's name for a request.
pub type RequestId = u64;

/// What comes with every request.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// For its reply.
    pub request: RequestId,
    /// When it must have ended.
    pub deadline: Time,
    /// How long it has waited for the node already.
    pub waited: Duration,
    /// Whether a [`Brief`] will do for its reply.
    pub takes_brief: bool,
}

/// A write. It is answered with a [`Receipt`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// The key.
    pub key: Bytes,
    /// Empty the set first.
    pub clear: bool,
    /// Values to add.
    pub insert: Vec<Bytes>,
    /// Values to take away.
    pub remove: Vec<Bytes>,
    /// That of the inserted values.
    pub lifetime: Option<Lifetime>,
    /// Put the write's stamp in the receipt.
    pub wants_stamp: bool,
}

/// When values expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// After this many milliseconds.
    TtlMs(u64),
    /// At this many since 1970.
    ExpiresAtMs(u64),
}

/// Gives a page of a key's values another lifetime. It adds none, and loses to any change that it
/// has not seen. It is answered with a [`Receipt`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Renew {
    /// The key.
    pub key: Bytes,
    /// The `next` of the receipt before.
    pub from: Option<Position>,
    /// Absent to make them permanent.
    pub ttl_ms: Option<u64>,
}

/// A page of one key's values. It is answered with a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Get {
    /// The key.
    pub key: Bytes,
    /// The `next` of the page before.
    pub from: Option<Position>,
    /// Ask one copy instead of a quorum.
    pub one_copy: bool,
    /// Answer with a [`Page`], which has stamps and tombstones.
    pub raw: bool,
    /// So many entries are enough, tombstones included. The page may have more.
    pub at_most: Option<u32>,
    /// Leave every value empty. Permanent ones may then be only counted.
    pub blank: bool,
}

/// A page of the whole ring. It is answered with a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scan {
    /// The `next` of the page before.
    pub from: Option<Position>,
    /// Only keys that start with this.
    pub prefix: Option<Bytes>,
    /// Leave every value empty.
    pub keys_only: bool,
    /// Only this node's own copies.
    pub local: bool,
}

/// It is answered with [`Changes`] as soon as there are any, or else without any at its deadline.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watch {
    /// The key.
    pub key: Bytes,
    /// That of the last answer.
    pub cursor: Option<Cursor>,
}

/// A place in a feed of changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Which feed.
    pub feed: u64,
    /// How many changes it had had.
    pub number: u64,
}

/// How a request to the store has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Badly.
    Failure(Failure),
    /// A write is done.
    Receipt(Receipt),
    /// A read is.
    Listing(Listing),
    /// A raw read is.
    Page(Page),
    /// A watch has news, or has waited long enough.
    Changes(Changes),
    /// A round of anti-entropy is over.
    Done,
}

/// The usual reply to a plain read or a write, without what it takes to page or to tell lifetimes.
#[derive(Clone, Debug, PartialEq)]
pub enum Brief {
    /// The key has no value.
    Nothing,
    /// It has this one.
    Value(Bytes),
    /// It has several, which are in no useful order.
    Values(Vec<Bytes>),
    /// The write is done.
    #[expect(missing_docs, reason = "they are as in `Receipt`")]
    Written { changed: u64, copies: u32, unsynced: u32 },
}

impl Brief {
    /// That of a key with these values.
    pub fn of_values(mut values: impl Iterator<Item = Bytes>) -> Brief {
        match (values.next(), values.next()) {
            (Some(first), Some(second)) => {
                Brief::Values([first, second].into_iter().chain(values).collect())
            }
            (first, _) => first.map_or(Brief::Nothing, Brief::Value),
        }
    }

    /// That of this write.
    pub fn of_receipt(&Receipt { changed, copies, unsynced, .. }: &Receipt) -> Brief {
        Brief::Written { changed, copies, unsynced }
    }

    /// Roughly the memory that its values take.
    pub fn bytes(&self) -> usize {
        match self {
            Brief::Value(value) => value.len(),
            Brief::Values(values) => values.iter().map(|it| size_of_val(it) + it.len()).sum(),
            Brief::Nothing | Brief::Written { .. } => 0,
        }
    }
}

/// Why a request has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// What that means for the request.
    pub kind: FailureKind,
    /// The cause, for a user.
    pub message: String,
}

/// What a failure means for its request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FailureKind {
    /// A write may or may not take effect.
    #[default]
    Unknown,
    /// The request is at fault, and nothing was done.
    Refused,
    /// The ring could not serve the request, and nothing was done.
    Unavailable,
}

/// What a write has done.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    /// How many values it added or took away.
    pub changed: u64,
    /// How many replicas had it when it was acknowledged.
    pub copies: u32,
    /// How many of those are in memory, or on a disk that is synced only now and then.
    pub unsynced: u32,
    /// If it was asked for.
    pub stamp: Option<Stamp>,
    /// Of a [`Renew`] that has more to do.
    pub next: Option<Position>,
}

/// A page of visible values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// The keys that have any.
    pub sets: Vec<Set>,
    /// Absent when there is no more. A page may be empty and still have a next.
    pub next: Option<Position>,
    /// The node's time, by which these values expire. Absent if none has a lifetime.
    pub wall_ms: Option<u64>,
    /// Of a blank [`Get`]: how many more values there are, all permanent.
    pub unlisted: u64,
}

/// A key with some or all of its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Set {
    /// The key.
    pub key: Bytes,
    /// In fingerprint order.
    pub values: Vec<Value>,
}

/// A visible value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// The value.
    pub bytes: Bytes,
    /// Milliseconds since 1970.
    pub expires_at_ms: Option<u64>,
}

/// The news of a watched key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    /// For the next [`Watch`].
    pub cursor: Cursor,
    /// To be merged into the watcher's copy.
    pub records: Vec<Record>,
    /// Others may have been missed: after merging these, read the key again.
    pub must_read: bool,
    /// The node's time, by which values expire.
    pub wall_ms: u64,
    /// The next answer will come at once.
    pub has_more: bool,
}

/// How a node's store is doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreStatus {
    /// How many of its keys have a visible value.
    pub keys: u64,
    /// It covers every arc that it keeps a copy of.
    pub covering: bool,
    /// It may still have rows that belong to other nodes.
    pub handing_off: bool,
    /// The arcs for which it has found no holder.
    pub lost: Vec<IdArc>,
    /// Range syncs under way.
    pub transfers: u32,
    /// Records that range syncs have brought since the node started.
    pub records_fetched: u64,
    /// How many arcs it has yet to catch up on.
    pub arcs_behind: u32,
    /// Those arcs. A node of release 0.1.0 does not say.
    pub behind: Vec<IdArc>,
}

impl FailureKind {
    /// A failure of this kind.
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into() }
    }
}
