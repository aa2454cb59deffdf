//! Groups, and the voters that make them up.

use chordal_ring::Peer;
use chordal_store::encoded;
use chordal_store::limits::MAX_COPIES;

use super::span::Span;

/// Names a ring's atomic keys. It is drawn when they are founded, and is never zero.
pub type SpaceId = u64;

/// Names a disk, and is never zero. A node that has lost what it wrote draws another, so that it
/// cannot vote against its past.
pub type VoterId = u64;

/// That of a key space in which nothing has been written yet.
pub(crate) const FIRST_REVISION: u64 = 1;

/// `force` leaps to a multiple of two to this power, with at least that much in between.
pub(crate) const LEAP_BITS: u32 = 32;

/// Names a group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct GroupId {
    /// What it serves.
    #[prost(message, required, tag = "1")]
    pub span: Span,
    /// One more than that of the group whose seal named it.
    #[prost(uint64, required, tag = "2")]
    pub generation: u64,
}

/// A group's descriptor. It never changes.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Group {
    /// Which group it is.
    #[prost(message, required, tag = "1")]
    pub id: GroupId,
    /// The first stands for election first.
    #[prost(message, repeated, tag = "2")]
    pub voters: Vec<Voter>,
}

/// A member of a group.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Voter {
    /// Its disk.
    #[prost(fixed64, required, tag = "1")]
    pub id: VoterId,
    /// Where that was when the group began.
    #[prost(message, required, tag = "2")]
    pub peer: encoded::Peer,
}

impl GroupId {
    /// Whether this group has taken over some of what `other` served.
    pub(crate) fn supersedes(self, other: GroupId) -> bool {
        self.generation > other.generation && self.span.overlaps(other.span)
    }

    /// Whether the sessions of `earlier` are this group's too, as they are unless it has been forced since.
    pub(crate) fn inherits_from(self, earlier: GroupId) -> bool {
        self.generation >> LEAP_BITS == earlier.generation >> LEAP_BITS
    }

    pub(crate) fn successor(self, span: Span) -> GroupId {
        GroupId { span, generation: self.generation + 1 }
    }
}

impl Group {
    /// Whether `voter` is one of its voters.
    pub fn has(&self, voter: VoterId) -> bool {
        self.voter_ids().any(|it| it == voter)
    }

    pub(crate) fn voter_ids(&self) -> impl Iterator<Item = VoterId> + Clone {
        self.voters.iter().map(|voter| voter.id)
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.id.span.is_valid()
            && is_count(self.id.generation)
            && (1..=MAX_COPIES).contains(&self.voters.len())
    }
}

impl Voter {
    pub(crate) fn new(id: VoterId, peer: Peer) -> Voter {
        Voter { id, peer: peer.into() }
    }
}

/// Whether a number from another node is one that counting could have reached. Adding to it is then safe.
pub(crate) fn is_count(number: u64) -> bool {
    number < 1 << 62
}

pub(crate) fn majority_of(voters: usize) -> usize {
    voters / 2 + 1
}
