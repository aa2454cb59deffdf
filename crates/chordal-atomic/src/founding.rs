//! Founding a ring's atomic keys without an operator, when it has three seeds or more.
//!
//! The first seed proposes a key space. Each pledges itself to one, once, under its listed address, and
//! only if it knows of none. With every seed's pledge the first starts a group of one, which then grows.
//! So a seed that has been wiped cannot found another, for as long as any one has kept its disk.

use std::collections::BTreeSet;

use chordal_ring::{Rng, Time};
use chordal_store::Disk;

use crate::SpaceId;
use crate::disk::identity::Identity;
use crate::protocol::config::backoff;
use crate::protocol::env::Env;
use crate::protocol::messages::{Kind, Pledge};
use crate::protocol::outbox::{Outbox, Recipient};

const FEWEST_SEEDS: usize = 3;

pub(crate) struct Founding {
    /// The addresses of the other seeds that have pledged.
    pledged: BTreeSet<String>,
    /// That which makes this node's own pledge durable.
    batch: u64,
    ask_at: Time,
    times_asked: u32,
}

impl Founding {
    pub fn new() -> Founding {
        Founding { pledged: BTreeSet::new(), batch: 0, ask_at: Time::NEVER, times_asked: 0 }
    }

    pub fn is_automatic(env: &Env) -> bool {
        BTreeSet::from_iter(&env.config.seeds).len() >= FEWEST_SEEDS
    }

    /// This node is a member, and another may have come.
    pub fn ring_changed(&mut self, env: &Env, identity: &Identity) {
        let is_first = env.config.seeds.first() == Some(&env.peer.address);
        if is_first && Self::is_automatic(env) && identity.space.is_none() {
            (self.ask_at, self.times_asked) = (env.now, 0);
        }
    }

    pub fn is_under_way(&self, identity: &Identity) -> bool {
        identity.space.is_none() && identity.is_proposer
    }

    pub fn deadline(&self) -> Time {
        self.ask_at
    }

    pub fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        identity: &mut Identity,
    ) {
        if self.ask_at > env.now {
            return;
        }
        if identity.space.is_none() && identity.pledge.is_none() && identity.forgotten.is_empty() {
            (identity.pledge, identity.is_proposer) = (Some(random.u64(1..)), true);
            self.batch = identity.save(disk);
        }
        let Some(space) = identity.pledge.filter(|_| self.is_under_way(identity)) else {
            self.ask_at = Time::NEVER;
            return;
        };
        self.ask_at = env.now + backoff(env.timing().beat / 2, self.times_asked / 2, 8);
        self.times_asked = self.times_asked.saturating_add(1);
        for seed in self.lacking(env).filter(|_| disk.has_synced(self.batch)) {
            out.send(
                Recipient::Seed(seed.into()),
                Kind::Propose(Pledge { space, address: seed.into() }),
            );
        }
    }

    /// The answer goes out when the proposal comes again, and the pledge is synced.
    pub fn proposal_came(
        &mut self,
        env: &Env,
        disk: &mut Disk,
        identity: &mut Identity,
        proposal: &Pledge,
    ) -> bool {
        if *proposal.address != *env.peer.address || identity.space.is_some() {
            return false;
        }
        if identity.pledge.is_none() {
            identity.pledge = Some(proposal.space);
            self.batch = identity.save(disk);
        }
        identity.pledge == Some(proposal.space) && disk.has_synced(self.batch)
    }

    /// Returns the space to found, if that was the last pledge.
    pub fn pledge_came(
        &mut self,
        env: &Env,
        identity: &Identity,
        pledge: Pledge,
    ) -> Option<SpaceId> {
        let space =
            identity.pledge.filter(|it| *it == pledge.space && self.is_under_way(identity))?;
        if self.lacking(env).any(|seed| seed == pledge.address) {
            self.pledged.insert(pledge.address);
        }
        self.lacking(env).next().is_none().then_some(space)
    }

    fn lacking<'a>(&'a self, env: &'a Env) -> impl Iterator<Item = &'a str> {
        let others = env.config.seeds.iter().filter(|seed| **seed != env.peer.address);
        others.map(|seed| &**seed).filter(|seed| !self.pledged.contains(*seed))
    }
}
