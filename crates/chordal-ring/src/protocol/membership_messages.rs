//! The messages that keep the ring together.

use crate::ids::neighbourhood::Side;
use crate::{Id, List, Peer};

/// A message about who is beside whom.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// Are you in a ring? It is sent to seeds and remembered peers, and answered with `ProbeReply`.
    Probe,
    /// How the sender stands.
    ProbeReply(Role),
    /// Which id should this joiner take? It is passed round the ring, and answered with `IdAllocated`.
    AllocateId(Box<IdRequest>),
    /// Take this one.
    IdAllocated(Id),
    /// Who is beside you? It stands for the paper's `successor.predecessor`, and is the heartbeat
    /// too. It is answered with `Neighbours`, `Unchanged` or `Goodbye`.
    GetNeighbours {
        /// The version of the last answer, if that needs no repeating.
        known: Option<u64>,
    },
    /// The sender's lists: an answer, or news of a change.
    Neighbours(Neighbours),
    /// The lists are still those of the version that you know.
    Unchanged,
    /// I might be your predecessor. It is answered with `Neighbours`.
    Notify,
    /// This node is alive, and may be missing from your successors.
    Introduce(Peer),
    /// I have left the ring.
    Goodbye {
        /// Silent nodes that the receiver should go on probing in the sender's place.
        missing: Vec<Peer>,
    },
}

/// How a node stands to a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It is in none, and has nothing to bring back to one.
    #[default]
    Outside,
    /// It has restarted, and is looking for its old ring.
    Returning,
    /// It was leaving, and is looking for its old ring since nobody has taken its data.
    Staying,
    /// It is in one.
    Member,
}

/// A joiner's request for an id, with what it has seen on its way round the ring.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IdRequest {
    /// With the id that it goes by until then.
    pub joiner: Peer,
    /// The members so far, in order.
    pub ids: Vec<Id>,
    /// Those of them in the joiner's zone.
    pub in_zone: Vec<Id>,
    /// The member that was asked first.
    pub start: Option<Id>,
    /// It has been all the way round.
    pub is_complete: bool,
    /// How many members have handled it.
    pub hops: u32,
}

/// A node's lists, as it tells them.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    /// The high half is drawn when the sender joins, and the low half counts changes since.
    pub version: u64,
    /// The nodes before the sender.
    pub predecessors: List,
    /// The nodes after it.
    pub successors: List,
}

impl Neighbours {
    pub(crate) fn list(&self, side: Side) -> &List {
        match side {
            Side::Predecessors => &self.predecessors,
            Side::Successors => &self.successors,
        }
    }

    /// Of the sender's predecessors that lie between `me` and it, the nearest to `me`.
    pub(crate) fn closer_successor(&self, me: Id, sender: Id) -> Option<&Peer> {
        self.predecessors.peers.iter().take_while(|peer| peer.id.is_between(me, sender)).last()
    }

    /// Whether the sender has since sent `version`, and this message was overtaken.
    pub(crate) fn is_older_than(&self, version: u64) -> bool {
        self.version >> 32 == version >> 32 && self.version < version
    }
}
