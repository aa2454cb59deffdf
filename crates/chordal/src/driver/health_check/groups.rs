//! An operator's commands about atomic keys: take a census, give the orders that follow from it, and
//! wait for their effect.

use std::time::Duration;

use chordal_core::atomic::{NOT_FOUNDED, Order, SpaceId, Standing};
use chordal_core::client::{GroupCommand, Operation};
use chordal_core::{Peer, Roll};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{HealthCheck, STATUS_TIME};
use crate::Error;
use crate::base::call::call;

const POLL: Duration = Duration::from_millis(50);
/// New groups serve at once, so there is no need to wait longer for all their copies.
const GROWING_TIME: Duration = Duration::from_secs(5);

impl HealthCheck {
    pub(super) async fn groups(
        &self,
        command: GroupCommand,
        deadline: Instant,
    ) -> Result<Vec<Standing>, Error> {
        let (_, roll) = self.call_the_roll(deadline).await?;
        let is_founded = !roll.census().spaces().is_empty();
        match command {
            GroupCommand::Init if !is_founded => self.init(deadline).await,
            _ if !is_founded => Err(Error::refused(NOT_FOUNDED)),
            GroupCommand::List | GroupCommand::Init => Ok(roll.census().standings()),
            GroupCommand::Force => self.force(deadline).await,
            GroupCommand::Forget(space) => self.forget(space, deadline).await,
        }
    }

    async fn init(&self, deadline: Instant) -> Result<Vec<Standing>, Error> {
        let (me, roll) = self.whole_roll(deadline).await?;
        let founder = roll.census().founder().map(|peer| (peer, Order::Found));
        self.give(&me, founder, deadline).await?;
        self.grown(deadline).await
    }

    /// Members answer at different moments, so to one roll a group that is moving may look stopped, or
    /// gone. Nothing is replaced until two in a row agree.
    async fn force(&self, deadline: Instant) -> Result<Vec<Standing>, Error> {
        let mut seen = Vec::new();
        loop {
            let (me, roll) = self.whole_roll(deadline).await?;
            let mut stopped = roll.census().standings();
            stopped.retain(|it| !it.has_majority);
            let groups = stopped.iter().map(|it| (it.span, it.group.as_ref().map(|it| it.id)));
            let groups = Vec::from_iter(groups);
            if stopped.is_empty() {
                return Ok(stopped);
            } else if groups == seen {
                self.rescue(&me, roll.census().rescues(), deadline).await?;
                return restarted(stopped, &self.grown(deadline).await?);
            } else if Instant::now() + POLL * 4 >= deadline {
                return Err(Error::unavailable(
                    "the groups are still changing, so none was forced",
                ));
            }
            seen = groups;
            sleep(POLL).await;
        }
    }

    /// A member that misses its notice may lose the outcome of one write, which is no reason to stop.
    async fn rescue(
        &self,
        me: &Peer,
        orders: Vec<(&Peer, Order)>,
        deadline: Instant,
    ) -> Result<(), Error> {
        let is_notice = |order: &Order| matches!(order, Order::Force(it) if it.spans.is_empty());
        let (notices, rescues): (Vec<_>, _) = orders.into_iter().partition(|(_, it)| is_notice(it));
        let soon = deadline.min(Instant::now() + STATUS_TIME);
        let notices = Vec::from_iter(notices.into_iter().map(|it| self.give(me, [it], soon)));
        stream::iter(notices).buffer_unordered(self.visits_at_once).count().await;
        self.give(me, rescues, deadline).await
    }

    async fn forget(&self, space: SpaceId, deadline: Instant) -> Result<Vec<Standing>, Error> {
        let (me, roll) = self.whole_roll(deadline).await?;
        let spaces = roll.census().spaces();
        if spaces.len() < 2 {
            return Err(Error::refused(
                "the ring has only one space of atomic keys, so there is none to forget",
            ));
        }
        if !spaces.contains(&space) {
            return Err(Error::refused(
                "the ring has no such space; `chordal atomic groups` lists them",
            ));
        }
        let members = roll.statuses().filter(|it| it.atomic.is_some());
        let orders = Vec::from_iter(members.map(|it| (&it.around.node, Order::Forget(space))));
        self.give(&me, orders, deadline).await?;
        self.grown(deadline).await
    }

    async fn give<'a>(
        &self,
        me: &Peer,
        orders: impl IntoIterator<Item = (&'a Peer, Order)>,
        deadline: Instant,
    ) -> Result<(), Error> {
        for (peer, order) in orders {
            call!(self.caller_for(me, peer), Operation::Order(order), deadline => Done)?;
        }
        Ok(())
    }

    /// A silent member may have what an order would replace, so this waits until it answers or is dropped.
    async fn whole_roll(&self, deadline: Instant) -> Result<(Peer, Roll), Error> {
        loop {
            let (me, roll) = self.call_the_roll(deadline).await?;
            let is_member = roll.statuses().any(|it| it.around.node == me && it.member);
            let joined = if is_member { Ok(()) } else { Err(format!("{me} is not in a ring")) };
            match joined.and_then(|()| roll.check_answered()) {
                Ok(()) => return Ok((me, roll)),
                Err(why) if Instant::now() + POLL * 4 >= deadline => {
                    return Err(Error::unavailable(why));
                }
                Err(_) => sleep(POLL).await,
            }
        }
    }

    async fn grown(&self, deadline: Instant) -> Result<Vec<Standing>, Error> {
        let until = deadline.min(Instant::now() + GROWING_TIME);
        loop {
            let (_, roll) = self.call_the_roll(deadline).await?;
            if roll.census().lag().is_none() || Instant::now() + POLL * 4 >= until {
                return Ok(roll.census().standings());
            }
            sleep(POLL).await;
        }
    }
}

/// A node ignores an order that no longer applies, so only the groups that are there `now` show what was done.
fn restarted(mut stopped: Vec<Standing>, now: &[Standing]) -> Result<Vec<Standing>, Error> {
    let any_in = |old: &Standing, is_so: &dyn Fn(&Standing) -> bool| {
        now.iter().any(|it| it.space == old.space && it.span.overlaps(old.span) && is_so(it))
    };
    stopped.retain(|old| any_in(old, &|it| !it.has_majority || it.was_forced_since(old)));
    match stopped.iter().filter(|old| !any_in(old, &|it| it.was_forced_since(old))).count() {
        0 => Ok(stopped),
        left => Err(Error::unavailable(format!(
            "{left} of {} stopped groups have not restarted; force them again",
            stopped.len()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use chordal_core::atomic::{Group, GroupId, Span};

    use super::*;

    fn standing(generation: u64, has_majority: bool) -> Standing {
        let id = GroupId { span: Span::WHOLE, generation };
        let group = Some(Group { id, voters: Vec::new() });
        Standing { span: id.span, group, has_majority, ..Standing::default() }
    }

    #[test]
    fn only_a_group_that_has_leapt_counts_as_restarted() {
        let count = |now| restarted(vec![standing(7, false)], &[now]).map(|it| it.len()).ok();
        assert_eq!(count(standing(2 << 32, true)), Some(1));
        assert_eq!(count(standing(8, true)), Some(0));
        assert_eq!(count(standing(7, false)), None);
    }
}
