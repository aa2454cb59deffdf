//! Answers that wait: until all that they saw is committed, and for a read, until a majority has shown
//! that this node still led after the read began.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;

use crate::VoterId;
use crate::model::entry::Index;
use crate::protocol::messages::{Answers, Kind};
use crate::protocol::outbox::Outbox;
use crate::raft::Raft;

const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Replies {
    waiting: VecDeque<Reply>,
    bytes: usize,
}

pub(super) struct Reply {
    pub to: VoterId,
    pub index: Index,
    pub round: u64,
    pub answers: Bytes,
    /// The answers are in the entry, and go to a follower that makes a majority with the leader.
    pub is_in_own_log: bool,
}

impl Replies {
    pub fn push(&mut self, reply: Reply) {
        self.bytes += size_of::<Reply>() + reply.answers.len();
        self.waiting.push_back(reply);
    }

    pub fn are_many(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn release(&mut self, out: &mut Outbox, raft: &Raft) {
        let Some(followers) = raft.followers().filter(|_| !self.waiting.is_empty()) else { return };
        let (commit, round) = (raft.commit(), followers.confirmed_round());
        self.waiting.retain_mut(|reply| {
            let must_wait = reply.index > commit || reply.round > round;
            if !must_wait {
                self.bytes -= size_of::<Reply>() + reply.answers.len();
                let answers = std::mem::take(&mut reply.answers);
                if !(reply.is_in_own_log && followers.can_commit(reply.to, reply.index)) {
                    out.send(reply.to, Kind::Answers(Answers { group: raft.group.id, answers }));
                }
            }
            must_wait
        });
    }

    pub fn recipients(&self) -> BTreeSet<VoterId> {
        self.waiting.iter().map(|reply| reply.to).collect()
    }
}
