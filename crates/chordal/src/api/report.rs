//! What requests return.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use chordal_core::client::{self, Set};
use chordal_core::limits::MAX_EXPIRY_MS;

use super::group::Space;
use crate::{Id, IdArc, Peer};

/// The acknowledgement of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// How many values were added or taken away, by the most up-to-date copy that answered.
    /// It is not exact when writes race: each may count the same value, or none may.
    pub changed: u64,
    /// How many nodes had the write when it was acknowledged: a majority of the key's copies.
    /// It is 1 if the node sees no peer.
    pub copies: usize,
    /// How many of those had synced it to a disk. It takes one to outlast a power cut, and two to
    /// outlast the loss of a disk. Nodes in memory do not count, nor do those that sync now and then.
    pub synced: usize,
}

impl Receipt {
    /// Of no write at all.
    pub(crate) const NONE: Receipt = Receipt { changed: 0, copies: usize::MAX, synced: usize::MAX };

    /// Counts in one more part of a write.
    pub(crate) fn add(&mut self, part: &client::Receipt) {
        self.changed = self.changed.saturating_add(part.changed);
        self.copies = self.copies.min(part.copies as usize);
        self.synced = self.synced.min(part.copies.saturating_sub(part.unsynced) as usize);
    }
}

/// How long a key has left, from [`Handle::time_to_live`](crate::Handle::time_to_live).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeToLive {
    /// It has no value.
    Absent,
    /// Its last value expires after this long.
    Limited(Duration),
    /// One of its values never expires.
    Permanent,
}

/// One value of one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: Bytes,
    /// The value.
    pub value: Bytes,
    /// When the value expires, if it does.
    pub expires_at: Option<SystemTime>,
}

impl Entry {
    pub(crate) fn all_of(set: Set) -> impl Iterator<Item = Entry> {
        set.values.into_iter().map(move |value| Entry {
            key: set.key.clone(),
            value: value.bytes,
            expires_at: value.expires_at_ms.map(time_at),
        })
    }
}

/// Where a key lives, and how a lookup got there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The key's id.
    pub id: Id,
    /// The first live node at or after that id.
    pub owner: Peer,
    /// The nodes that keep the key. With [zones](crate::NodeBuilder::zone) the owner need not be one.
    /// Empty in the moment when the owner's lists are changing.
    pub replicas: Vec<Peer>,
    /// The nodes that the lookup passed, from the asker to the owner.
    pub path: Vec<Peer>,
    /// Why each hop was taken, in a few words for people.
    pub reasons: Vec<String>,
    /// How many silent nodes the lookup went round. If the true owner was one, `owner` stands in
    /// for it, and the true one is still first among the `replicas`.
    pub timeouts: u32,
}

/// One node's account of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The node.
    pub node: Peer,
    /// The name of its ring.
    pub ring: String,
    /// How many copies the ring keeps of each key.
    pub copies: usize,
    /// Whether it is in the ring, and not joining or leaving.
    pub member: bool,
    /// Whether it is a member, has caught up on all the keys that it keeps, can write to its disk,
    /// and can be reached.
    pub ready: bool,
    /// The nodes before it, nearest first.
    pub predecessors: Vec<Peer>,
    /// The nodes after it, nearest first.
    pub successors: Vec<Peer>,
    /// The name of its routing.
    pub routing: String,
    /// The nodes that its routing may choose. One node may be there as several kinds.
    pub table: Vec<TableEntry>,
    /// The super node of its cell, if its routing has them. It may be the node itself.
    pub super_node: Option<Peer>,
    /// How many locations it has cached.
    pub cached: usize,
    /// How often its cache has had the location that was wanted.
    pub cache_hits: u64,
    /// How many lookups it has made for requests. A key within its lists needs none.
    pub lookups: u64,
    /// The hops of those lookups together.
    pub lookup_hops: u64,
    /// How many arcs it has yet to catch up on.
    pub arcs_behind: usize,
    /// How many non-empty keys it holds, copies included.
    pub keys: u64,
    /// Whether it may still have keys that belong to other nodes.
    pub handing_over: bool,
    /// The arcs that it should keep, and of which it can find no copy.
    pub lost: Vec<IdArc>,
    /// How many transfers are bringing it data.
    pub transfers: usize,
    /// How many records transfers have brought it since it started.
    pub records_pulled: u64,
    /// A node that it has been split from for longer than the grace period. See
    /// [`Handle::give_way`](crate::Handle::give_way).
    pub rival: Option<Peer>,
    /// By how many milliseconds its clock is ahead of its peers', if they are over 5 s apart.
    pub clock_error_ms: Option<i64>,
    /// Why it cannot use its disk, if it cannot.
    pub disk_error: Option<String>,
    /// Whether it reaches its peers, and they cannot reach it at its address.
    pub unreachable: bool,
    /// Whether it keeps its data in memory, in a ring that has had a member with a disk.
    pub lacks_disk: bool,
    /// Its part in the [atomic keys](crate::atomic).
    pub atomic: AtomicStatus,
    /// The members of its ring that have gone without leaving.
    pub missing: Vec<Missing>,
}

/// A node's part in the [atomic keys](crate::atomic).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AtomicStatus {
    /// The space that it knows of, if they have been founded.
    pub space: Option<Space>,
    /// Another that it has met in its ring. See [`Atomic::forget`](crate::atomic::Atomic::forget).
    pub rival_space: Option<Space>,
    /// How many groups it has a copy of.
    pub groups: usize,
    /// How many of those it leads.
    pub led: usize,
    /// In how many it knows of no leader. If that lasts, they have no majority.
    pub leaderless: usize,
}

/// A member that has gone without leaving. It is named until it returns, a new node of its zone
/// joins, or it is [dismissed](crate::Handle::dismiss).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Missing {
    /// The node.
    pub node: Peer,
    /// When the ring dropped it.
    pub since: SystemTime,
}

impl Missing {
    pub(crate) fn from_wire(missing: client::Missing) -> Missing {
        Missing { node: missing.peer, since: time_at(missing.since_ms) }
    }
}

/// A node in a routing table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableEntry {
    /// The node.
    pub node: Peer,
    /// Why it is there.
    pub kind: TableKind,
    /// The round trip to it, if that has been measured lately.
    pub round_trip: Option<Duration>,
}

/// Why a node is in a routing table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableKind {
    /// It is a finger.
    Finger,
    /// It is a finger of a node across the ring.
    Borrowed,
    /// It is physically near.
    Neighbour,
    /// It is a successor or a predecessor.
    Listed,
    /// It is the physically nearest that was found in its interval of ids.
    Near,
}

impl TableEntry {
    fn of(entry: client::TableEntry) -> TableEntry {
        let kind = match entry.kind {
            client::TableKind::Finger => TableKind::Finger,
            client::TableKind::Borrowed => TableKind::Borrowed,
            client::TableKind::Neighbour => TableKind::Neighbour,
            client::TableKind::Listed => TableKind::Listed,
            client::TableKind::Near => TableKind::Near,
        };
        let round_trip = entry.round_trip_us.map(|us| Duration::from_micros(us.into()));
        TableEntry { node: entry.peer, kind, round_trip }
    }
}

impl Status {
    pub(crate) fn from_wire(status: client::Status) -> Status {
        let (ready, unreachable, lacks_disk) =
            (status.is_ready(), status.is_unreachable, status.lacks_disk);
        let client::Status {
            around,
            ring,
            copies,
            member,
            routing,
            store,
            rival,
            clock_error_ms,
            disk_error,
            atomic,
            missing,
            ..
        } = status;
        let atomic = atomic.unwrap_or_default();
        Status {
            node: around.node,
            ring,
            copies: copies as usize,
            member,
            ready,
            predecessors: around.predecessors.peers,
            successors: around.successors.peers,
            routing: routing.routing,
            table: routing.entries.into_iter().map(TableEntry::of).collect(),
            super_node: routing.super_node,
            cached: routing.cached as usize,
            cache_hits: routing.cache_hits,
            lookups: routing.lookups,
            lookup_hops: routing.hops,
            arcs_behind: store.arcs_behind as usize,
            keys: store.keys,
            handing_over: store.handing_off,
            lost: store.lost,
            transfers: store.transfers as usize,
            records_pulled: store.records_fetched,
            rival,
            clock_error_ms,
            disk_error,
            unreachable,
            lacks_disk,
            missing: missing.into_iter().map(Missing::from_wire).collect(),
            atomic: AtomicStatus {
                space: atomic.space.map(Space),
                rival_space: atomic.rival_space.map(Space),
                groups: atomic.replicas.len(),
                led: atomic.replicas.iter().filter(|it| it.is_leader).count(),
                leaderless: atomic.replicas.iter().filter(|it| !it.has_leader).count(),
            },
        }
    }
}

/// This many milliseconds after 1970.
pub(super) fn time_at(ms: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(ms.min(MAX_EXPIRY_MS))
}
