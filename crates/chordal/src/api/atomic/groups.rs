//! What an operator does with the groups that keep atomic keys.

use chordal_core::atomic::Standing;
use chordal_core::client::{GroupCommand, Operation};

use super::Atomic;
use crate::base::call::call;
use crate::{Error, IdArc, Peer};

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

impl Atomic {
    /// Founds the ring's atomic keys. It changes nothing if the ring has them.
    ///
    /// A ring whose nodes [join](crate::NodeBuilder::join) through the same three or more seeds founds
    /// them by itself. Do not call this while the ring is split, or each side gets its own.
    pub async fn init(&self) -> Result<(), Error> {
        self.command(GroupCommand::Init).await.map(drop)
    }

    /// Every group, in the order of their arcs. It visits every member.
    pub async fn groups(&self) -> Result<Vec<Group>, Error> {
        self.command(GroupCommand::List).await
    }

    /// Replaces each group that has no majority, from its best survivor, and returns those as they stood.
    ///
    /// **It may lose acknowledged writes**, and grant a lock twice. Revisions still grow. The missing
    /// voters must never return with their data.
    pub async fn force(&self) -> Result<Vec<Group>, Error> {
        self.command(GroupCommand::Force).await
    }

    /// In a ring that was founded twice, drops this [space](Group::space) with all its keys. Without one,
    /// it drops that of the node which this handle talks to.
    pub async fn forget(&self, space: Option<u64>) -> Result<(), Error> {
        self.command(GroupCommand::Forget(space)).await.map(drop)
    }

    async fn command(&self, command: GroupCommand) -> Result<Vec<Group>, Error> {
        let standings =
            call!(self.0.caller, Operation::Groups(command), self.0.deadline() => Standings)?;
        Ok(standings.into_iter().map(Group::of).collect())
    }
}

impl Group {
    fn of(standing: Standing) -> Group {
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
