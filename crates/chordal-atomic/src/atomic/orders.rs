//! What an operator can have a node do.

use chordal_store::client::FailureKind;
use chordal_store::{Disk, Fallible};

use super::Atomic;
use crate::coordinator::Coordinator;
use crate::disk::identity::Identity;
use crate::model::group::{FIRST_REVISION, is_count};
use crate::{Order, Rescue, SpaceId, Span, Trace};

impl Atomic {
    /// Carries out an order, unless it no longer applies.
    pub fn obey(&mut self, disk: &mut Disk, order: Order) -> Fallible {
        self.has_news = true;
        match order {
            Order::Found if self.identity.space.is_none() => {
                let own = self.identity.pledge.filter(|_| self.identity.is_proposer);
                let space = own.unwrap_or_else(|| self.random.u64(1..));
                self.found(disk, space);
            }
            Order::Force(rescue) if self.identity.space.is_some() && is_count(rescue.leap) => {
                // A write that went to the leader of a replaced group would have an unknown outcome.
                self.coordinator.lose_leaders(Span::WHOLE, |_| true);
                self.replicas.rescue(&self.env, &mut self.random, &mut self.out, disk, &rescue);
            }
            Order::Forget(space) => self.forget(disk, space)?,
            Order::Found | Order::Force(_) => {}
        }
        Ok(())
    }

    /// Starts one group for the whole ring, with this node as its one voter.
    pub(super) fn found(&mut self, disk: &mut Disk, space: SpaceId) {
        self.identity.space = Some(space);
        self.mute_until = self.identity.save(disk);
        if self.env.timing().traces {
            self.out.trace(Trace::Founded(space));
        }
        let first = Rescue { survivor: None, spans: vec![Span::WHOLE], leap: FIRST_REVISION };
        self.replicas.rescue(&self.env, &mut self.random, &mut self.out, disk, &first);
    }

    fn forget(&mut self, disk: &mut Disk, space: SpaceId) -> Fallible {
        let Atomic { env, random, out, identity, replicas, .. } = self;
        self.rival = None;
        if !identity.forgotten.contains(&space) {
            identity.forgotten.push(space);
        }
        if identity.space == Some(space) {
            self.coordinator.fail_all(
                out,
                FailureKind::Unavailable,
                "the node has forgotten its atomic keys",
            );
            self.coordinator = Coordinator::new(random);
            self.catch_up.cancel(replicas, |_, _| true);
            replicas.forget_all(env, random, out, disk)?;
            let forgotten = std::mem::take(&mut identity.forgotten);
            *identity = Identity { voter: random.u64(1..), forgotten, ..Identity::default() };
            (env.me, self.directory) = (identity.voter, Default::default());
            out.unsent.clear();
        }
        identity.save(disk);
        Ok(())
    }
}
