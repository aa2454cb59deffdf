//! What a step may emit.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use chordal_ring::{Destination, Id, Peer, Time};
use chordal_store::client::RequestId;

use super::client::JobResult;
use super::env::Env;
use super::messages::{Kind, Message};
use crate::model::sessions::Receipts;
use crate::model::span::id_of;
use crate::{Entry, Group, GroupId, Position, SpaceId, VoterId};

/// Something for the node to do.
#[derive(Debug)]
pub enum Output {
    /// Send a message. It may be lost, late, out of order or doubled.
    Send(Destination, Message),
    /// Answer a request, with a result for each of its jobs.
    Reply(RequestId, Vec<JobResult>),
    /// Make a lookup, and tell [`Atomic::located`](crate::Atomic::located) if it succeeds.
    LookUp {
        /// For whom.
        seeker: Seeker,
        /// The id whose owner is wanted.
        target: Id,
        /// How many of its successors are too.
        successors: usize,
        /// When to give up.
        deadline: Time,
    },
    /// Tell a checker.
    Trace(Box<Trace>),
}

/// Who wants a lookup.
#[derive(Clone, Copy, Debug)]
pub enum Seeker {
    /// The coordinator, to ask where this position is served.
    Coordinator(Position),
    /// This group's leader, to choose voters.
    Leader(GroupId),
}

/// What a checker needs to know, and no client could see.
#[derive(Clone, Debug, PartialEq)]
pub enum Trace {
    /// This node has founded a key space.
    Founded(SpaceId),
    /// It has started a group that no seal has named.
    Began(Group),
    /// It has become the leader of this group, in this term.
    Elected(GroupId, u64),
    /// As a leader, it has put something in an entry.
    Evaluated(Evaluated),
    /// It has learnt that the group has committed this entry at this index.
    Committed(GroupId, u64, Entry),
}

/// A part of an entry, in the order of evaluation.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluated {
    /// The entry's group, index and term.
    pub entry: (GroupId, u64, u64),
    /// The keys that were found to have expired.
    pub expired: Vec<Bytes>,
    /// The write, if it was one, with its result unless it was refused.
    pub write: Option<(Bytes, Option<Bytes>)>,
    /// That of the effects.
    pub revision: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Recipient {
    Voter(VoterId),
    /// Whichever disk this node has.
    Node(Peer),
    Seed(Arc<str>),
}

impl From<VoterId> for Recipient {
    fn from(voter: VoterId) -> Recipient {
        Recipient::Voter(voter)
    }
}

impl From<&Peer> for Recipient {
    fn from(peer: &Peer) -> Recipient {
        Recipient::Node(peer.clone())
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    /// They are put into messages at the end of the turn.
    pub unsent: BTreeMap<Recipient, Vec<Kind>>,
    pub outputs: VecDeque<Output>,
    /// The keys of rows for the driver to read.
    pub cold_rows: Vec<Bytes>,
    /// The answers that a follower has found in committed entries, for this node's coordinator. Each has its leader.
    pub committed: Vec<(VoterId, GroupId, Receipts)>,
}

impl Outbox {
    pub fn send(&mut self, to: impl Into<Recipient>, kind: Kind) {
        self.unsent.entry(to.into()).or_default().push(kind);
    }

    pub fn look_up(&mut self, env: &Env, seeker: Seeker, position: Position) {
        let (target, successors) = (id_of(position), env.config.window - 1);
        let deadline = env.now + env.timing().idle_beat;
        self.outputs.push_back(Output::LookUp { seeker, target, successors, deadline });
    }

    pub fn trace(&mut self, trace: Trace) {
        self.outputs.push_back(Output::Trace(Box::new(trace)));
    }
}
