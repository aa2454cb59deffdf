//! What a visit to every member finds.

use chordal_core::client;

use super::group::Group;
use crate::{IdArc, Missing, Peer};

/// The whole ring.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ring {
    /// The members that answered, in id order.
    pub members: Vec<Member>,
    /// Why the ring is not settled, if it is not.
    pub unsettled: Option<String>,
    /// The members that have gone without leaving. The ring settles without them.
    pub missing: Vec<Missing>,
    /// The members that have not answered, and have not been dropped yet.
    pub silent: Vec<Peer>,
    /// The fewest complete copies that any key has among the members that answered. A node of
    /// release 0.1.0 does not say.
    pub fewest_copies: Option<usize>,
    /// If any member has a zone: the arcs that would have no majority of copies without some one zone.
    pub exposed: Vec<IdArc>,
    /// The groups of its atomic keys, in the order of their arcs.
    pub groups: Vec<Group>,
}

/// A member of a [`Ring`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The node.
    pub node: Peer,
    /// How many non-empty keys it holds, copies included.
    pub keys: u64,
    /// As [`Status::ready`](crate::Status::ready).
    pub ready: bool,
    /// What is wrong with it, and needs an operator. A member that is only catching up has none.
    pub trouble: Option<String>,
    /// What its program [tells the others](crate::NodeBuilder::member_data) of itself.
    pub data: crate::Bytes,
}

impl Ring {
    /// Whether every member has just answered, their lists are right, every key has all its
    /// copies, and every group of atomic keys its voters and a leader. It is then safe to stop the next node.
    pub fn is_settled(&self) -> bool {
        self.unsettled.is_none()
    }

    pub(crate) fn from_wire(found: client::Members) -> Ring {
        let member = |client::Member { peer, keys, ready, trouble, data }| Member {
            node: peer,
            keys,
            ready,
            trouble,
            data,
        };
        Ring {
            members: found.members.into_iter().map(member).collect(),
            unsettled: found.unsettled,
            missing: found.missing.into_iter().map(Missing::from_wire).collect(),
            silent: found.silent,
            fewest_copies: found.copies.map(|it| it as usize),
            exposed: found.exposed,
            groups: found.standings.into_iter().map(Group::of).collect(),
        }
    }
}
