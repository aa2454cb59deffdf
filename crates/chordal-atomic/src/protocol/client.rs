//! What a client or an operator asks of a node, and what it gets.

use bytes::Bytes;
use chordal_commands::transaction::DATABASE;
use chordal_commands::{MAX_VALUE_BYTES, tag_of};
use chordal_ring::Id;
use chordal_store::client::Failure;

use crate::model::row::POSITION_BITS;
use crate::{Group, GroupId, Position, SpaceId, Span, VoterId};

/// The most that a job's program may take, and its effects and its result together: the longest
/// value, with room to spare.
pub const MAX_WRITE_BYTES: usize = MAX_VALUE_BYTES + (64 << 10);

/// Why a ring that has no atomic keys refuses a job.
pub const NOT_FOUNDED: &str = "this ring has no atomic keys yet; `chordal atomic init` founds them";

/// A program to run on the keys of one tag.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Job {
    /// That of the tag.
    #[prost(fixed64, required, tag = "1")]
    pub position: Position,
    /// For [`chordal_commands::run`].
    #[prost(bytes = "bytes", required, tag = "2")]
    pub program: Bytes,
    /// Whether it may change anything. If not, any effect is too large.
    #[prost(bool, required, tag = "3")]
    pub is_write: bool,
    /// It does nothing if its result would be larger.
    #[prost(uint32, required, tag = "4")]
    pub max_result_bytes: u32,
    /// How long it may block.
    #[prost(uint32, required, tag = "5")]
    pub wait_ms: u32,
}

/// A program's result. There is none if that or its effects were too large, and then nothing was done.
pub type JobResult = Result<Option<Bytes>, Failure>;

impl Job {
    /// One that does not block, and may have as large a result as any.
    pub fn new(position: Position, program: Bytes, is_write: bool) -> Job {
        Job { position, program, is_write, max_result_bytes: MAX_WRITE_BYTES as u32, wait_ms: 0 }
    }
}

/// Where a key lives. Database 1 is spread by tag, and each later one is one tag: its own number.
pub fn position_of(database: u8, key: &[u8]) -> Position {
    let id = if database == DATABASE { Id::of(tag_of(key)) } else { Id::of([database]) };
    id.to_number(POSITION_BITS) << (64 - POSITION_BITS)
}

/// What an operator has one node do, after a [census](crate::Census).
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Found the ring's atomic keys, unless it knows of some.
    Found,
    /// Forget who leads, and start any groups that replace ones without a majority.
    Force(Rescue),
    /// Drop all that it has of this key space.
    Forget(SpaceId),
}

/// Groups for one node to start by itself.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Rescue {
    /// The replica whose rows they take over. Without one, they are empty.
    #[prost(message, optional, tag = "1")]
    pub survivor: Option<GroupId>,
    /// What they serve.
    #[prost(message, repeated, tag = "2")]
    pub spans: Vec<Span>,
    /// Their generation, index and revision. It is far above any that the lost voters may have reached.
    #[prost(uint64, required, tag = "3")]
    pub leap: u64,
}

/// A node's account of its atomic keys.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Status {
    /// Absent if it knows of none.
    #[prost(fixed64, optional, tag = "1")]
    pub space: Option<SpaceId>,
    /// Its disk.
    #[prost(fixed64, required, tag = "2")]
    pub voter: VoterId,
    /// Whether it is asking the seeds for their pledges.
    #[prost(bool, required, tag = "3")]
    pub is_founding: bool,
    /// The groups that it has a copy of.
    #[prost(message, repeated, tag = "4")]
    pub replicas: Vec<ReplicaStatus>,
    /// For each span, the highest generation that it has held or seen commit.
    #[prost(message, repeated, tag = "5")]
    pub floors: Vec<GroupId>,
    /// The highest generation that it has heard of.
    #[prost(uint64, required, tag = "6")]
    pub highest_generation: u64,
    /// Another key space that it has lately met in its ring.
    #[prost(fixed64, optional, tag = "7")]
    pub rival_space: Option<SpaceId>,
}

/// Its account of one replica.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ReplicaStatus {
    /// The group.
    #[prost(message, required, tag = "1")]
    pub group: Group,
    /// Its present term.
    #[prost(uint64, required, tag = "2")]
    pub term: u64,
    /// That of its last entry.
    #[prost(uint64, required, tag = "3")]
    pub last_term: u64,
    /// The index of that entry.
    #[prost(uint64, required, tag = "4")]
    pub last_index: u64,
    /// The last revision that it knows to have been given out.
    #[prost(uint64, required, tag = "5")]
    pub revision: u64,
    /// Whether it leads.
    #[prost(bool, required, tag = "6")]
    pub is_leader: bool,
    /// Whether it leads, and has nothing left to move, to split or to hand over.
    #[prost(bool, required, tag = "7")]
    pub is_settled: bool,
    /// Whether its disk has lost writes. It is then good only for `force`.
    #[prost(bool, required, tag = "8")]
    pub is_tainted: bool,
    /// Whether it knows of a leader.
    #[prost(bool, required, tag = "9")]
    pub has_leader: bool,
}
