//! What nodes tell each other about atomic keys. All that one node has for another in one turn, for all
//! their groups, travels as one message.

use bytes::{Buf, BufMut, Bytes};

use super::client::Job;
use super::raft_messages::RaftMessage;
use crate::model::answer::Number;
use crate::model::entry::{Checkpoint, Index, Term};
use crate::model::group::is_count;
use crate::model::sessions::{Receipts, SessionId};
use crate::{Entry, Group, GroupId, Position, SpaceId, VoterId};

/// A message about atomic keys.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Message {
    #[prost(fixed64, optional, tag = "1")]
    pub(crate) space: Option<SpaceId>,
    #[prost(fixed64, required, tag = "2")]
    pub(crate) from: VoterId,
    /// Absent if it is for whoever is at that address.
    #[prost(fixed64, optional, tag = "3")]
    pub(crate) to: Option<VoterId>,
    #[prost(bool, required, tag = "4")]
    pub(crate) has_disk: bool,
    #[prost(bool, required, tag = "5")]
    pub(crate) is_leaving: bool,
    #[prost(message, repeated, tag = "6")]
    pub(crate) items: Vec<Item>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Item {
    /// Absent if it is from a later release.
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13")]
    pub kind: Option<Kind>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub(crate) enum Kind {
    #[prost(message, tag = "1")]
    Raft(RaftMessage),
    #[prost(message, tag = "2")]
    Request(Request),
    #[prost(message, tag = "3")]
    Answers(Answers),
    #[prost(message, tag = "4")]
    Declined(Declined),
    /// Which group serves this position? It is answered with a hint.
    #[prost(fixed64, tag = "5")]
    Where(Position),
    #[prost(message, tag = "6")]
    Hint(Hint),
    /// It says no more than its message does. If true, it wants one back.
    #[prost(bool, tag = "7")]
    Hello(bool),
    #[prost(message, tag = "8")]
    Fetch(Fetch),
    #[prost(message, tag = "9")]
    Tail(Tail),
    #[prost(message, tag = "10")]
    Page(Box<Page>),
    /// The fetch with this token cannot be served.
    #[prost(fixed64, tag = "11")]
    NoCopy(u64),
    #[prost(message, tag = "12")]
    Propose(Pledge),
    #[prost(message, tag = "13")]
    Pledge(Pledge),
}

/// From a coordinator to a leader.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Request {
    #[prost(message, required, tag = "1")]
    pub group: GroupId,
    /// That of the writes.
    #[prost(uint64, required, tag = "2")]
    pub session: SessionId,
    #[prost(fixed64, required, tag = "3")]
    pub lowest_open: Number,
    /// Open a session, and answer under this number.
    #[prost(fixed64, optional, tag = "4")]
    pub opens: Option<Number>,
    /// The sender is a voter, and had this term after all these jobs had begun.
    #[prost(uint64, optional, tag = "5")]
    pub own_term: Option<Term>,
    /// [Packed](pack_job).
    #[prost(bytes = "bytes", required, tag = "6")]
    pub jobs: Bytes,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Answers {
    #[prost(message, required, tag = "1")]
    pub group: GroupId,
    /// [Packed](crate::model::answer::pack).
    #[prost(bytes = "bytes", required, tag = "2")]
    pub answers: Bytes,
}

/// This voter does not lead this group, and will answer no more of its requests.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Declined {
    #[prost(message, required, tag = "1")]
    pub group: GroupId,
    #[prost(fixed64, required, tag = "2")]
    pub voter: VoterId,
}

/// This group exists, or did. The rest is about the sender itself, and never hearsay.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Hint {
    #[prost(message, required, tag = "1")]
    pub group: Group,
    /// It has a replica, which can be fetched.
    #[prost(bool, required, tag = "2")]
    pub holds: bool,
    /// It leads in this term, and has committed an entry in it.
    #[prost(uint64, optional, tag = "3")]
    pub leads_in: Option<Term>,
    #[prost(fixed64, optional, tag = "4")]
    pub learner: Option<VoterId>,
}

/// Answered with a tail if that will do, or else with a page.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Fetch {
    #[prost(message, required, tag = "1")]
    pub group: GroupId,
    #[prost(fixed64, required, tag = "2")]
    pub token: u64,
    /// The sender has an ancestor of the group, committed up to here.
    #[prost(uint64, optional, tag = "3")]
    pub has_through: Option<Index>,
    /// Absent for the first page.
    #[prost(message, optional, tag = "4")]
    pub cursor: Option<Cursor>,
}

/// How far a copy has got.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Cursor {
    /// That of its checkpoint.
    #[prost(uint64, required, tag = "1")]
    pub index: Index,
    /// How many of these have come.
    #[prost(uint32, required, tag = "2")]
    pub receipts: u32,
    /// The name of the next row.
    #[prost(bytes = "bytes", required, tag = "3")]
    pub row: Bytes,
}

/// Committed entries, up to the next seal at most.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Tail {
    #[prost(fixed64, required, tag = "1")]
    pub token: u64,
    /// The sender's.
    #[prost(uint64, required, tag = "2")]
    pub term: Term,
    #[prost(uint64, required, tag = "3")]
    pub before: Index,
    #[prost(message, repeated, tag = "4")]
    pub entries: Vec<Entry>,
}

/// A part of a copy.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Page {
    #[prost(fixed64, required, tag = "1")]
    pub token: u64,
    /// The sender's.
    #[prost(uint64, required, tag = "2")]
    pub term: Term,
    /// That of the fetch.
    #[prost(message, optional, tag = "3")]
    pub cursor: Option<Cursor>,
    /// On the first page.
    #[prost(message, optional, tag = "4")]
    pub checkpoint: Option<Checkpoint>,
    #[prost(message, repeated, tag = "5")]
    pub receipts: Vec<Receipts>,
    /// [Packed](crate::model::entry::pack_row).
    #[prost(bytes = "bytes", required, tag = "6")]
    pub rows: Bytes,
    /// Absent on the last.
    #[prost(message, optional, tag = "7")]
    pub next: Option<Cursor>,
}

/// The seed with this address will know no other key space than this.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Pledge {
    #[prost(fixed64, required, tag = "1")]
    pub space: SpaceId,
    #[prost(string, required, tag = "2")]
    pub address: String,
}

impl Kind {
    /// About how many bytes it takes.
    pub fn bytes(&self) -> usize {
        let of_entries = |entries: &[Entry]| entries.iter().map(Entry::bytes).sum();
        size_of::<Kind>()
            + match self {
                Kind::Raft(it) => of_entries(it.entries()),
                Kind::Tail(it) => of_entries(&it.entries),
                Kind::Request(it) => it.jobs.len(),
                Kind::Answers(it) => it.answers.len(),
                Kind::Page(it) => prost::Message::encoded_len(it),
                _ => 0,
            }
    }

    /// Whether its numbers are such that nothing can overflow.
    pub fn is_valid(&self) -> bool {
        match self {
            Kind::Raft(it) => it.is_valid(),
            Kind::Hint(it) => it.group.is_valid(),
            Kind::Tail(it) => {
                is_count(it.term) && is_count(it.before) && it.entries.iter().all(Entry::is_valid)
            }
            Kind::Page(it) => {
                let is_valid = |it: &Checkpoint| {
                    it.group.is_valid() && it.group_state.is_valid() && is_count(it.index)
                };
                is_count(it.term) && it.checkpoint.as_ref().is_none_or(is_valid)
            }
            _ => true,
        }
    }
}

/// Adds its number and its position in 8 bytes each, 1 if it writes and else 0, then its two limits and
/// the length of its program in 4 bytes each, and the program. Numbers are big-endian.
pub(crate) fn pack_job(packed: &mut Vec<u8>, number: Number, job: &Job) {
    packed.reserve(29 + job.program.len());
    packed.put_u64(number);
    packed.put_u64(job.position);
    packed.put_u8(job.is_write.into());
    packed.put_u32(job.max_result_bytes);
    packed.put_u32(job.wait_ms);
    packed.put_u32(job.program.len() as u32);
    packed.put_slice(&job.program);
}

/// As many as are well formed.
pub(crate) fn unpack_jobs(mut packed: Bytes) -> impl Iterator<Item = (Number, Job)> {
    std::iter::from_fn(move || {
        let mut head = packed.get(..29)?;
        let (number, position, is_write) = (head.get_u64(), head.get_u64(), head.get_u8() != 0);
        let (max_result_bytes, wait_ms, length) = (head.get_u32(), head.get_u32(), head.get_u32());
        packed.advance(29);
        let program =
            (length as usize <= packed.len()).then(|| packed.split_to(length as usize))?;
        Some((number, Job { position, program, is_write, max_result_bytes, wait_ms }))
    })
}
