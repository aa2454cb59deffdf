//! What an operator does with the groups that keep atomic keys.

use chordal_core::client::{GroupCommand, Operation};

use super::Atomic;
use crate::Error;
use crate::api::group::{Group, Space};
use crate::base::call::call;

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

    /// In a ring that was founded twice, drops this [space](Group::space) with all its keys.
    pub async fn forget(&self, space: Space) -> Result<(), Error> {
        self.command(GroupCommand::Forget(space.0)).await.map(drop)
    }

    async fn command(&self, command: GroupCommand) -> Result<Vec<Group>, Error> {
        let standings =
            call!(self.0.caller, Operation::Groups(command), self.0.deadline() => Standings)?;
        Ok(standings.into_iter().map(Group::of).collect())
    }
}
