//! A group of atomic keys, as an operator sees it.

use std::fmt;
use std::str::FromStr;

use chordal_core::atomic::Standing;

use crate::{Error, IdArc, Peer};

/// Names one founding of atomic keys. A ring has only one, unless it was founded twice. As text it is 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Space(pub(crate) u64);

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for Space {
    type Err = Error;

    fn from_str(text: &str) -> Result<Space, Error> {
        let why = "write the 16 hex digits that `chordal atomic groups` shows";
        u64::from_str_radix(text, 16).map(Space).map_err(|_| Error::refused(why))
    }
}

/// The nodes that keep the atomic keys of one arc of the ring.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// The key space that it is of.
    pub space: Space,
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
    pub majority: bool,
    /// Whether it has a leader, and the voters that the ring calls for.
    pub settled: bool,
    /// The highest revision that it has given out.
    pub revision: u64,
}

impl Group {
    pub(crate) fn of(standing: Standing) -> Group {
        let Standing { span, group, leader, missing, has_majority, is_settled, revision, space } =
            standing;
        let voters = || group.iter().flat_map(|it| &it.voters);
        Group {
            space: Space(space),
            arc: span.arc(),
            generation: group.as_ref().map_or(0, |it| it.id.generation),
            voters: voters().map(|it| it.peer.0.clone()).collect(),
            missing: voters()
                .filter(|it| missing.contains(&it.id))
                .map(|it| it.peer.0.clone())
                .collect(),
            leader: leader.map(|it| it.0),
            majority: has_majority,
            settled: is_settled,
            revision,
        }
    }
}
