//! Starting and dropping replicas: at a seal, from a copy, by force, and when a later group has taken over.

use std::collections::{BTreeMap, BTreeSet};

use chordal_ring::{Broken, Rng, Time, invariant};
use chordal_store::{Disk, Fallible};

use super::Replica;
use super::floors::Floors;
use super::state::{Head, State};
use crate::disk::garbage::{Claim, Garbage};
use crate::disk::layout::{self, Shelf};
use crate::model::entry::{Checkpoint, GroupState, Term};
use crate::model::sessions::{Receipts, Sessions};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::raft::Raft;
use crate::raft::log::Log;
use crate::{Group, GroupId, Position, Rescue, Span, Trace, Voter};

#[derive(Default)]
pub(crate) struct Replicas {
    all: BTreeMap<GroupId, Replica>,
    pub floors: Floors,
    pub garbage: Garbage,
    /// Those that have had an input in this turn, or wait for the disk.
    active: BTreeSet<GroupId>,
    /// No other has anything to do before this.
    due: Time,
}

/// A copy that has come whole.
pub(crate) struct Snapshot {
    pub checkpoint: Checkpoint,
    pub receipts: Vec<Receipts>,
    pub shelf: Shelf,
    pub claim: Claim,
}

impl Replicas {
    pub fn open(env: &Env, random: &mut Rng, disk: &mut Disk) -> Fallible<Replicas> {
        let (floors, garbage) = (Floors::open(disk)?, Garbage::open(disk)?);
        let mut replicas = Replicas { floors, garbage, ..Replicas::default() };
        let heads: Vec<(_, Head)> =
            disk.scan(layout::HEADS.0, layout::HEADS.1).collect::<Fallible<_>>()?;
        for (key, head) in heads.into_iter().filter(|(_, head)| head.checkpoint.group.is_valid()) {
            let state = State::open(disk, layout::last_number(&key), &head)?;
            let Checkpoint { group, index, group_state, .. } = head.checkpoint;
            let log = Log::open(disk, state.serial, index, group_state, env.now)?;
            let mut replica = Replica::new(Raft::new(env, random, group, log, index), state);
            if env.config.has_lost_writes {
                replica.state.is_tainted = true;
                replica.save(disk);
            }
            replicas.active.insert(replica.id());
            replicas.all.insert(replica.id(), replica);
        }
        Ok(replicas)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Replica> {
        self.all.values()
    }

    pub fn get(&self, id: GroupId) -> Option<&Replica> {
        self.all.get(&id)
    }

    /// It is flushed at the end of the turn.
    pub fn touch(&mut self, id: GroupId) -> Option<&mut Replica> {
        self.all.get_mut(&id).inspect(|_| _ = self.active.insert(id))
    }

    pub fn touch_all(&mut self) -> impl Iterator<Item = &mut Replica> {
        self.active.extend(self.all.keys());
        self.all.values_mut()
    }

    /// Those with any of this span.
    pub fn overlapping(&self, span: Span) -> impl Iterator<Item = &Replica> {
        let ids =
            |span: Span| GroupId { span, generation: 0 }..=GroupId { span, generation: u64::MAX };
        let wider = span.ancestors().flat_map(move |it| self.all.range(ids(it)));
        let (first, last) = span.bounds_of_descendants();
        wider.chain(self.all.range(*ids(first).start()..=*ids(last).end())).map(|(_, it)| it)
    }

    pub fn newest_at(&self, position: Position) -> Option<&Replica> {
        self.overlapping(Span::around(position, u32::MAX)).max_by_key(|it| it.id().generation)
    }

    /// The replica from whose log `id` could be reached.
    pub fn ancestor_of(&self, id: GroupId) -> Option<&Replica> {
        let is_ancestor = |it: &&Replica| id.supersedes(it.id()) && it.id().span.encloses(id.span);
        let ancestors = self.overlapping(id.span).filter(is_ancestor);
        ancestors.filter(|it| !it.state.is_tainted).max_by_key(|it| it.id().generation)
    }

    pub fn may_start(&self, id: GroupId) -> bool {
        self.get(id).is_none_or(|it| it.state.is_tainted) && !self.floors.is_past(id)
    }

    /// One on which nothing has any of this span.
    pub fn free_shelf(&self, span: Span) -> Option<Shelf> {
        (0..=Shelf::MAX).find(|shelf| {
            self.overlapping(span).all(|it| it.state.shelf != *shelf)
                && !self.garbage.overlaps(&layout::data_of(*shelf, span))
        })
    }

    /// Those to flush now.
    pub fn take_active(&mut self, env: &Env) -> BTreeSet<GroupId> {
        if self.due <= env.now {
            self.due = Time::NEVER;
            for (id, replica) in &self.all {
                match replica.deadline(env) {
                    at if at <= env.now => _ = self.active.insert(*id),
                    at => self.due = self.due.min(at),
                }
            }
        }
        std::mem::take(&mut self.active)
    }

    /// For one that has been [taken](Self::take_active).
    pub fn get_mut(&mut self, id: GroupId) -> Option<&mut Replica> {
        self.all.get_mut(&id)
    }

    /// Ends its turn.
    pub fn put_back(&mut self, env: &Env, disk: &mut Disk, id: GroupId) {
        let log_bytes = env.timing().log_bytes / self.all.len().max(1);
        let Some(replica) = self.all.get_mut(&id) else { return };
        replica.tidy(env, disk, log_bytes);
        self.due = self.due.min(replica.deadline(env));
        if replica.waits_for_disk() {
            self.active.insert(id);
        }
    }

    pub fn deadline(&self) -> Time {
        self.due.min(self.garbage.deadline())
    }

    pub fn has_active(&self) -> bool {
        !self.active.is_empty()
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        self.active.iter().filter_map(|id| self.get(*id)).try_for_each(|replica| {
            let (id, shelf) = (replica.id(), replica.state.shelf);
            let is_alone =
                self.overlapping(id.span).all(|it| it.id() == id || it.state.shelf != shelf);
            let is_kept = !self.garbage.overlaps(&layout::data_of(shelf, id.span));
            invariant("a replica's rows are its own", is_alone && is_kept)?;
            replica.check_invariants()
        })
    }
}

/// Starting.
impl Replicas {
    /// Starts the successors of a group whose seal is committed. It starts those in which it has no vote
    /// too, and holds them until they have committed: it may be all that has their state.
    pub fn succeed(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        id: GroupId,
    ) -> Vec<Group> {
        let Some(mut parent) = self.all.remove(&id) else { return Vec::new() };
        let (successors, mut kept) = (parent.close(env, out, disk), Vec::new());
        let State { applied, shelf, .. } = parent.state;
        for group in &successors {
            if self.may_start(group.id) && id.span.encloses(group.id.span) {
                let mut raft = Raft::new(
                    env,
                    random,
                    group.clone(),
                    parent.raft.log.inherited(applied),
                    applied,
                );
                if group.voters.first().is_some_and(|first| first.id == env.me) {
                    raft.stand(env);
                }
                let state =
                    State::new(random.u64(..), shelf, applied, parent.state.sessions.clone());
                self.start(env, random, out, disk, Replica::new(raft, state));
                kept.push(group.id.span);
            }
            self.raise_floor(env, random, out, disk, group.id);
        }
        self.dispose(env, random, out, disk, parent, &kept);
        successors
    }

    /// `term` is that of the node which the copy is from.
    pub fn install(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        copy: Snapshot,
        term: Term,
    ) {
        let Snapshot {
            checkpoint: Checkpoint { group, index, group_state, sessions },
            receipts,
            shelf,
            claim,
        } = copy;
        let (mut log, may_start) =
            (Log::new(index, group_state, env.now), self.may_start(group.id));
        let is_needed = match self.touch(group.id).filter(|_| !may_start) {
            // A voter keeps its term and vote, and any entries that it may have acknowledged.
            Some(Replica { raft, .. }) => {
                raft.observe_term(env, term);
                log.set_hard_state(raft.log.hard_state());
                !raft.confirm(index, group_state.term) && raft.followers().is_none()
            }
            None => may_start,
        };
        if !is_needed {
            return self.garbage.give_up(claim);
        }
        let mut raft = Raft::new(env, random, group, log, index);
        raft.observe_term(env, term.max(group_state.term));
        let state = State::new(random.u64(..), shelf, index, Sessions::of(&sessions, receipts));
        self.garbage.keep(disk, claim);
        self.start(env, random, out, disk, Replica::new(raft, state));
    }

    /// Starts groups of one, which no seal has named. A survivor takes all its log for committed.
    pub fn rescue(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        order: &Rescue,
    ) {
        let mut survivor = order.survivor.and_then(|id| self.all.remove(&id));
        // Its group has found a majority since the order was given, and an empty one would replace its successor.
        if order.survivor.is_some() && survivor.is_none() {
            return;
        }
        let mut group_state = GroupState { revision: order.leap, ..GroupState::default() };
        if let Some(Replica { raft, state, .. }) = &mut survivor {
            raft.log.after(state.applied).for_each(|(_, entry)| state.apply(disk, entry));
            group_state = GroupState { revision: order.leap, term: 0, ..raft.log.last_state() };
        }
        let mut kept = Vec::new();
        for span in order.spans.iter().copied().filter(|span| span.is_valid()) {
            let id = GroupId { span, generation: order.leap };
            let has_rows = |it: &&Replica| it.id().span.encloses(span);
            let shelf = survivor.as_ref().filter(has_rows).map(|it| it.state.shelf);
            let is_new = self.overlapping(span).all(|it| it.id().generation < order.leap);
            if let Some(shelf) = shelf.or(self.free_shelf(span)).filter(|_| is_new) {
                let group = Group { id, voters: vec![Voter::new(env.me, env.peer.clone())] };
                if env.timing().traces {
                    out.trace(Trace::Began(group.clone()));
                }
                let raft = Raft::new(
                    env,
                    random,
                    group,
                    Log::new(order.leap, group_state, env.now),
                    order.leap,
                );
                let state = State::new(random.u64(..), shelf, order.leap, Sessions::default());
                self.start(env, random, out, disk, Replica::new(raft, state));
                kept.push(span);
            }
        }
        if let Some(survivor) = survivor {
            self.floors.raise(disk, survivor.id().successor(survivor.id().span));
            self.dispose(env, random, out, disk, survivor, &kept);
        }
    }

    fn start(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        mut replica: Replica,
    ) {
        let id = replica.id();
        replica.save(disk);
        replica.raft.log.save(disk, replica.state.serial);
        if let Some(former) = self.all.insert(id, replica) {
            self.dispose(env, random, out, disk, former, &[]);
        }
        self.active.insert(id);
        self.raise_floor(env, random, out, disk, id);
    }
}

/// Dropping.
impl Replicas {
    /// This group has committed an entry, and has no use for this node.
    pub fn passed_over(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        id: GroupId,
    ) {
        if self.overlapping(id.span).next().is_some() {
            self.raise_floor(env, random, out, disk, id);
            // A learner that has a leader is not to go by an announcement that may be old.
            if self.get(id).is_some_and(|it| it.raft.leader(env).is_none()) {
                self.discard(env, random, out, disk, id);
            }
        }
    }

    pub fn forget_all(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
    ) -> Fallible {
        while let Some((_, replica)) = self.all.pop_first() {
            self.dispose(env, random, out, disk, replica, &[]);
        }
        let floors: Vec<_> =
            disk.rows(layout::FLOORS.0, layout::FLOORS.1).collect::<Fallible<_>>()?;
        floors.iter().for_each(|(key, _)| disk.delete(key));
        self.floors = Floors::default();
        Ok(())
    }

    fn raise_floor(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        id: GroupId,
    ) {
        self.floors.raise(disk, id);
        let older = self.overlapping(id.span).map(Replica::id).filter(|it| id.supersedes(*it));
        for past in Vec::from_iter(older.filter(|it| self.floors.is_past(*it))) {
            self.discard(env, random, out, disk, past);
        }
    }

    fn discard(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        id: GroupId,
    ) {
        if let Some(replica) = self.all.remove(&id) {
            self.dispose(env, random, out, disk, replica, &[]);
        }
    }

    /// Has its rows erased, but for those in the spans that others have `kept`.
    fn dispose(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        replica: Replica,
        kept: &[Span],
    ) {
        let (id, State { serial, shelf, .. }) = (replica.id(), replica.state);
        replica.leader.into_iter().for_each(|leader| leader.resign(env, out, id));
        disk.delete(&layout::head(serial));
        self.garbage.add(random, disk, layout::all_of(serial));
        for span in id.span.without(kept) {
            self.garbage.add(random, disk, layout::data_of(shelf, span));
        }
    }
}
