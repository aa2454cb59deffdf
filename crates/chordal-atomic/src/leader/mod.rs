//! All that a replica does only while it leads. `service` runs programs into a `draft` of the next entry,
//! `sweep` finds expired keys, and `mover` keeps the group where the ring wants it.

mod draft;
mod evaluation;
mod listing;
pub(crate) mod mover;
mod parked;
mod pending;
mod replies;
mod service;
mod sweep;
pub(crate) mod window;

use bytes::Bytes;
use chordal_ring::{Neighbourhood, Rng, Time};
use chordal_store::{Disk, Fallible};

use self::draft::Draft;
use self::mover::{InjectedStep, Mover, Step};
use self::service::Service;
use self::sweep::Sweep;
use self::window::Window;
use crate::directory::Directory;
use crate::disk::layout::{self, Shelf};
use crate::model::entry::{Index, Term};
use crate::model::sessions::Sessions;
use crate::protocol::env::Env;
use crate::protocol::messages::{Hint, Kind, Request};
use crate::protocol::outbox::Outbox;
use crate::raft::Raft;
use crate::{GroupId, VoterId};

/// It lasts for one term.
pub(crate) struct Leader {
    service: Service,
    sweep: Sweep,
    mover: Mover,
    window: Window,
    announce_at: Time,
    review_at: Time,
    is_settled: bool,
    /// Since when a voter has been unable to leave.
    pub stuck_since: Option<Time>,
}

impl Leader {
    /// `sessions` are those of the entries up to `applied`.
    pub fn new(
        env: &Env,
        seed: u64,
        raft: &Raft,
        shelf: Shelf,
        applied: Index,
        sessions: Sessions,
    ) -> Leader {
        Leader {
            service: Service::new(Draft::new(seed, raft, applied, sessions), shelf),
            sweep: Sweep::new(env, layout::data_of(shelf, raft.group.id.span)),
            mover: Mover::new(env),
            window: Window::default(),
            announce_at: env.now,
            review_at: env.now,
            is_settled: false,
            stuck_since: None,
        }
    }

    pub fn term(&self) -> Term {
        self.service.draft.group_state.term
    }

    pub fn is_open(&self, raft: &Raft) -> bool {
        self.service.is_open(raft)
    }

    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// It must be [open](Self::is_open).
    pub fn serve(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &mut Raft,
        from: VoterId,
        request: Request,
    ) -> Fallible {
        self.service.serve(env, out, disk, raft, from, request)
    }

    /// A row that was not at hand is, for the moment.
    pub fn row_came(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &mut Raft,
        name: &Bytes,
    ) -> Fallible {
        self.service.row_came(name);
        self.service.resume(env, out, disk, raft)
    }

    /// The ring has changed, or the nodes in it have.
    pub fn reconsider(&mut self, env: &Env) {
        self.window.ring_changed();
        (self.is_settled, self.review_at) =
            (false, self.review_at.min(env.now + env.timing().beat / 4));
    }

    pub fn located(&mut self, env: &Env, owner: &Neighbourhood, span: crate::Span) {
        if self.window.located(env, owner, span) {
            (self.is_settled, self.announce_at) = (false, env.now);
        }
        self.review_at = env.now;
    }

    pub fn inject(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        directory: &mut Directory,
        injected: InjectedStep,
    ) {
        let nodes = self
            .window
            .nodes
            .chunks(1)
            .filter_map(|it| directory.choose(env, out, it, false))
            .flatten();
        self.mover.inject(env, random, injected, nodes.collect());
        self.reconsider(env);
    }

    /// Looks after the group's place on the ring, if that is due.
    pub fn review(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        directory: &mut Directory,
        around: Option<&Neighbourhood>,
        raft: &mut Raft,
    ) {
        if self.review_at > env.now || !raft.is_established() || !self.is_open(raft) {
            return;
        }
        self.service.draft.tick(env);
        if self.window.refresh(env, out, around, raft.group.id) || self.announce_at <= env.now {
            self.announce(env, out, raft);
        }
        let wanted = self.window.choose(env, out, directory, raft.group.id.span);
        let step =
            wanted.map_or(Step::Wait, |it| self.mover.step(env, directory, around, raft, it));
        self.is_settled = matches!(step, Step::Settled);
        self.stuck_since = matches!(step, Step::Stuck).then(|| self.stuck_since.unwrap_or(env.now));
        self.review_at =
            env.now + if self.is_settled { env.timing().settle } else { env.timing().beat };
        if let Step::Seal(successors) = step {
            self.service.draft.seal(successors);
        }
    }

    /// Ends the entry of this turn.
    pub fn propose(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &mut Disk,
        raft: &mut Raft,
    ) -> Fallible {
        if self.may_sweep(env, raft) {
            let expired = self.sweep.advance(env, disk, &mut self.service.draft)?;
            if !expired.is_empty() {
                self.service.expire(env, out, disk, raft, expired)?;
                self.service.draft.propose(env, raft);
            }
        }
        self.service.finish_turn(env, out, disk, raft)?;
        self.service.draft.propose(env, raft);
        Ok(())
    }

    /// Sends the answers that need wait no longer.
    pub fn release(&mut self, out: &mut Outbox, raft: &Raft) {
        self.service.release(out, raft);
    }

    pub fn applied(&mut self, index: Index) {
        self.service.draft.rows.applied(index);
    }

    pub fn is_scanning(&self) -> bool {
        self.sweep.is_waiting() || self.service.is_listing()
    }

    /// A settled group is reviewed at its heartbeats, so that an idle one has no other timer.
    pub fn deadline(&self, env: &Env, raft: &Raft) -> Time {
        let is_moving = !self.is_settled && raft.is_established() && self.is_open(raft);
        let review_at = if is_moving { self.review_at } else { Time::NEVER };
        let sweep_at = if self.may_sweep(env, raft) {
            self.sweep.deadline(&self.service.draft)
        } else {
            Time::NEVER
        };
        self.service.deadline(raft).min(review_at).min(sweep_at)
    }

    pub fn resign(self, env: &Env, out: &mut Outbox, group: GroupId) {
        self.service.close(env, out, group);
    }

    /// What to tell others of its group.
    pub fn hint(&self, raft: &Raft) -> Hint {
        let leads_in = (raft.is_established() && self.is_open(raft)).then(|| raft.term());
        let learner = raft.followers().and_then(|it| it.learner());
        Hint { group: raft.group.clone(), holds: true, leads_in, learner }
    }

    fn may_sweep(&self, env: &Env, raft: &Raft) -> bool {
        self.is_open(raft) && env.disk_state.takes_writes() && raft.is_established()
    }

    fn announce(&mut self, env: &Env, out: &mut Outbox, raft: &Raft) {
        self.announce_at = env.now + env.timing().announce;
        let hint = || Kind::Hint(self.hint(raft));
        self.window.nodes.iter().for_each(|peer| out.send(peer, hint()));
        let is_beyond = |voter: &&crate::Voter| !self.window.nodes.contains(&voter.peer.0);
        raft.group.voters.iter().filter(is_beyond).for_each(|voter| out.send(voter.id, hint()));
    }
}
