//! What a group's log holds. An entry has the *effects* of a batch of requests, and not the requests,
//! so that only the leader runs programs and a follower applies them without reading.

use bytes::{Buf, BufMut, Bytes};

use super::group::{Group, is_count};
use super::row::{self, Revision};
use super::sessions::{Receipts, Session, SessionId, Sessions};
use crate::Span;

pub(crate) type Index = u64;
pub(crate) type Term = u64;

const DELETED: u32 = u32::MAX;

/// An entry of a group's log.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Entry {
    #[prost(message, required, tag = "1")]
    pub(crate) group_state: GroupState,
    /// [Packed](pack_row) rows. Applying them again does no harm.
    #[prost(bytes = "bytes", required, tag = "2")]
    pub(crate) effects: Bytes,
    #[prost(message, repeated, tag = "3")]
    pub(crate) receipts: Vec<Receipts>,
    #[prost(uint64, repeated, tag = "4")]
    pub(crate) opened: Vec<SessionId>,
    #[prost(uint64, repeated, tag = "5")]
    pub(crate) closed: Vec<SessionId>,
    /// With any, the entry is a seal, and the group's last.
    #[prost(message, repeated, tag = "6")]
    pub successors: Vec<Group>,
}

/// Where a group stands after an entry. Its successors go on from there.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct GroupState {
    #[prost(uint64, required, tag = "1")]
    pub term: Term,
    /// The last that has been given out.
    #[prost(uint64, required, tag = "2")]
    pub revision: Revision,
    /// The group's clock, which never runs faster than time does.
    #[prost(uint64, required, tag = "3")]
    pub clock_ms: u64,
    /// No key expires later. It is 0 if none has ever had a lifetime.
    #[prost(uint64, required, tag = "4")]
    pub last_deadline_ms: u64,
    /// Whether a collection has ever had a page.
    #[prost(bool, required, tag = "5")]
    pub has_pages: bool,
}

/// A replica's state after some entry, but for its rows and its sessions' receipts. The rows that go
/// with it may be from that entry or from any later one, since the log is replayed from here.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Checkpoint {
    #[prost(message, required, tag = "1")]
    pub group: Group,
    #[prost(uint64, required, tag = "2")]
    pub index: Index,
    #[prost(message, required, tag = "3")]
    pub group_state: GroupState,
    #[prost(message, repeated, tag = "4")]
    pub sessions: Vec<Session>,
}

impl Entry {
    pub(crate) fn apply_to(&self, sessions: &mut Sessions) {
        self.opened.iter().for_each(|id| sessions.open(*id, self.group_state.clock_ms));
        self.receipts.iter().for_each(|it| sessions.note(it, self.group_state.clock_ms));
        self.closed.iter().for_each(|id| sessions.close(*id));
    }

    /// That of the leader that made it.
    pub fn term(&self) -> u64 {
        self.group_state.term
    }

    pub(crate) fn is_seal(&self) -> bool {
        !self.successors.is_empty()
    }

    /// About how many bytes it takes.
    pub(crate) fn bytes(&self) -> usize {
        let receipts = self.receipts.iter().map(|it| size_of::<Receipts>() + it.answers.len());
        size_of::<Entry>() + self.effects.len() + receipts.sum::<usize>()
    }

    /// A copy that does not keep the buffer of a connection in memory.
    pub(crate) fn detached(mut self) -> Entry {
        self.effects = Bytes::copy_from_slice(&self.effects);
        self.receipts.iter_mut().for_each(|it| it.answers = Bytes::copy_from_slice(&it.answers));
        self
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.group_state.is_valid() && self.successors.iter().all(Group::is_valid)
    }
}

impl GroupState {
    pub fn is_valid(&self) -> bool {
        [self.term, self.revision, self.clock_ms].into_iter().all(is_count)
    }
}

impl Checkpoint {
    pub fn span(&self) -> Span {
        self.group.id.span
    }
}

/// Adds the length of a row's name in 2 big-endian bytes, that of its value in 4, and both. A deleted
/// row has no value, and all ones for that length.
pub(crate) fn pack_row(packed: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    packed.reserve(packed_bytes(name, value));
    packed.put_u16(name.len() as u16);
    packed.put_u32(value.map_or(DELETED, |value| value.len() as u32));
    packed.put_slice(name);
    packed.put_slice(value.unwrap_or_default());
}

pub(crate) fn packed_bytes(name: &[u8], value: Option<&[u8]>) -> usize {
    6 + name.len() + value.map_or(0, <[u8]>::len)
}

/// As many as are well formed.
pub(crate) fn unpack_rows(mut packed: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || {
        let (name, value) = (packed.try_get_u16().ok()?, packed.try_get_u32().ok()?);
        let name = packed.split_off(..name.into()).filter(|it| row::is_name(it))?;
        Some((
            name,
            if value == DELETED { None } else { Some(packed.split_off(..value as usize)?) },
        ))
    })
}
