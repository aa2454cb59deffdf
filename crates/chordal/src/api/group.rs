//! A group of atomic keys, as an operator sees it.

use chordal_core::atomic::Standing;

use crate::{IdArc, Peer};

/// The nodes that keep the atomic keys of one arc of the ring.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// The key space that it is of. A ring has only one, unless it was founded twice.
    pub space: u64,
    /// The ids of the tags that it serves.
    pub arc: IdArc,
    /// It grows whenever the voters change or the arc is halved.
    pub generation: u64,
    /// The nodes that keep its log. There are none if no member has a copy.
    pub voters: Vec<Peer>,
    /// Those of them that are not in the ring, or have lost their copy.
    pub missing: Vec<Peer>,
    /// The voter that serves its requests.
    pub leader: Option<Peer>,
    /// Whether enough voters are left to serve.
    pub has_majority: bool,
    /// Whether it has a leader, and the voters that the ring calls for.
    pub is_settled: bool,
    /// The highest revision that it has given out.
    pub revision: u64,
}

impl Group {
    pub(crate) fn of(standing: Standing) -> Group {
        let Standing { span, group, leader, missing, has_majority, is_settled, revision, space } =
            standing;
        let voters = || group.iter().flat_map(|it| &it.voters);
        Group {
            space,
            arc: span.arc(),
            generation: group.as_ref().map_or(0, |it| it.id.generation),
            voters: voters().map(|it| it.peer.0.clone()).collect(),
            missing: voters()
                .filter(|it| missing.contains(&it.id))
                .map(|it| it.peer.0.clone())
                .collect(),
            leader: leader.map(|it| it.0),
            has_majority,
            is_settled,
            revision,
        }
    }
}
