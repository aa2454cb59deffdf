//! What requests return.

use std::time::SystemTime;

use bytes::Bytes;
use chordal_core::wire::client;

use crate::{Id, IdArc, Peer};

/// The acknowledgement of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// How many values were added or taken away, by the most up-to-date copy that answered.
    /// Writes that race may each count the same value.
    pub changed: u64,
    /// How many nodes had the write when it was acknowledged: a majority of the key's copies.
    /// It is 1 if the node sees no peer.
    pub copies: usize,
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

/// Where a key lives, and how a lookup got there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The key's id.
    pub id: Id,
    /// The first live node at or after that id.
    pub owner: Peer,
    /// The nodes that keep the key. Empty in the moment when the owner's lists are changing.
    pub replicas: Vec<Peer>,
    /// The nodes that the lookup passed, from the asker to the owner.
    pub path: Vec<Peer>,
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
    /// Whether it is a member and has caught up on all the keys that it keeps.
    pub ready: bool,
    /// The nodes before it, nearest first.
    pub predecessors: Vec<Peer>,
    /// The nodes after it, nearest first.
    pub successors: Vec<Peer>,
    /// Its distinct fingers, nearest first.
    pub fingers: Vec<Peer>,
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
}

/// The whole ring.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ring {
    /// The members that answered, in id order.
    pub members: Vec<Member>,
    /// Why the ring is not settled, if it is not.
    pub unsettled: Option<String>,
}

/// A member of a [`Ring`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The node.
    pub node: Peer,
    /// How many non-empty keys it holds, copies included.
    pub keys: u64,
}

impl Ring {
    /// Whether every member has just answered, their lists are right, and every key has all its
    /// copies. It is then safe to stop the next node.
    pub fn is_settled(&self) -> bool {
        self.unsettled.is_none()
    }

    pub(crate) fn from_wire(census: client::Members) -> Ring {
        let members = census.members.into_iter().map(|it| Member { node: it.peer, keys: it.keys });
        Ring { members: members.collect(), unsettled: census.unsettled }
    }
}

impl Status {
    pub(crate) fn from_wire(status: client::Status) -> Status {
        let client::Status { around, ring, copies, member, fingers, store } = status;
        Status {
            node: around.node,
            ring,
            copies: copies as usize,
            member,
            ready: member && store.covering,
            predecessors: around.predecessors.peers,
            successors: around.successors.peers,
            fingers,
            keys: store.keys,
            handing_over: store.handing_over,
            lost: store.lost,
            transfers: store.transfers as usize,
            records_pulled: store.records_pulled,
        }
    }
}
