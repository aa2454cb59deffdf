//! Raft's messages.

use crate::model::entry::{Index, Term};
use crate::model::group::is_count;
use crate::{Entry, GroupId};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct RaftMessage {
    #[prost(message, required, tag = "1")]
    pub group: GroupId,
    /// The sender's own, in a pre-vote too.
    #[prost(uint64, required, tag = "2")]
    pub term: Term,
    #[prost(oneof = "Call", tags = "3, 4, 5, 6, 7, 8")]
    pub call: Option<Call>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub(crate) enum Call {
    #[prost(message, tag = "3")]
    RequestVote(RequestVote),
    #[prost(message, tag = "4")]
    Vote(Vote),
    #[prost(message, tag = "5")]
    Append(Append),
    #[prost(message, tag = "6")]
    Appended(Appended),
    /// Send me a heartbeat, if you lead. It also tells the sender's term.
    #[prost(message, tag = "7")]
    Poke(()),
    /// From the leader: stand for election now.
    #[prost(message, tag = "8")]
    TakeOver(()),
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct RequestVote {
    #[prost(bool, required, tag = "1")]
    pub is_pre_vote: bool,
    #[prost(uint64, required, tag = "2")]
    pub last_term: Term,
    #[prost(uint64, required, tag = "3")]
    pub last_index: Index,
}

/// It is granted. A refusal is not sent.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Vote {
    #[prost(bool, required, tag = "1")]
    pub is_pre_vote: bool,
}

/// Without entries, it is a heartbeat.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Append {
    /// The entry just before these.
    #[prost(uint64, required, tag = "1")]
    pub before: Index,
    #[prost(uint64, required, tag = "2")]
    pub before_term: Term,
    #[prost(message, repeated, tag = "3")]
    pub entries: Vec<Entry>,
    #[prost(uint64, required, tag = "4")]
    pub commit: Index,
    /// Every follower has the entries up to this, so nobody need keep them.
    #[prost(uint64, required, tag = "5")]
    pub stable: Index,
    /// It grows with each turn of the leader's, and comes back in the answer.
    #[prost(uint64, required, tag = "6")]
    pub round: u64,
    /// Answer now, and not only when the entries are synced.
    #[prost(bool, required, tag = "7")]
    pub wants_answer: bool,
    /// The next heartbeat is a long way off.
    #[prost(bool, required, tag = "8")]
    pub is_idle: bool,
    /// The leader has no earlier entries. If these do not fit, fetch a copy.
    #[prost(bool, required, tag = "9")]
    pub is_earliest: bool,
    /// The last entry that the leader has synced.
    #[prost(uint64, required, tag = "10")]
    pub synced: Index,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Appended {
    #[prost(bool, required, tag = "1")]
    pub fits: bool,
    /// If they fit, the last entry that is both the leader's and synced. If not, the one to try next.
    #[prost(uint64, required, tag = "2")]
    pub index: Index,
    #[prost(uint64, required, tag = "3")]
    pub round: u64,
    #[prost(enumeration = "DiskState", required, tag = "4")]
    pub disk_state: i32,
}

/// What a node's disk can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum DiskState {
    Plenty = 0,
    /// It is full but for what is kept for deletes.
    Reserve = 1,
    /// It has too much to write already.
    Later = 2,
    /// It fails, or does not answer.
    Broken = 3,
}

impl DiskState {
    pub fn takes_writes(self) -> bool {
        matches!(self, DiskState::Plenty | DiskState::Reserve)
    }

    /// Whether another node had better lead.
    pub fn is_trouble(self) -> bool {
        matches!(self, DiskState::Reserve | DiskState::Broken)
    }
}

impl RaftMessage {
    pub fn entries(&self) -> &[Entry] {
        if let Some(Call::Append(append)) = &self.call { &append.entries } else { &[] }
    }

    pub fn is_valid(&self) -> bool {
        let index = match &self.call {
            Some(Call::Append(it)) => it.before,
            Some(Call::Appended(it)) => it.index,
            _ => 0,
        };
        self.group.span.is_valid()
            && is_count(self.term)
            && is_count(index)
            && self.entries().iter().all(Entry::is_valid)
    }
}
