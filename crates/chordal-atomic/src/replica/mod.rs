//! This node's replicas. This file is one of them, and `replicas` starts and drops them.

mod exports;
pub(crate) mod floors;
pub(crate) mod replicas;
pub(crate) mod state;

use std::time::Duration;

use chordal_ring::{Broken, Neighbourhood, Rng, Time, invariant};
use chordal_store::{Disk, Fallible};

use self::exports::Exports;
use self::state::State;
use crate::directory::Directory;
use crate::leader::Leader;
use crate::model::entry::{Checkpoint, Index};
use crate::protocol::config::backoff;
use crate::protocol::env::Env;
use crate::protocol::messages::{Fetch, Hint, Kind, Tail};
use crate::protocol::outbox::Outbox;
use crate::raft::Raft;
use crate::{Group, GroupId, ReplicaStatus, Trace, VoterId};

/// Committed entries wait this long for another write to share a sync with. No answer waits for them.
const APPLY_DELAY: Duration = Duration::from_millis(50);
/// A checkpoint comes this long after a write, or after this much log.
const CHECKPOINT_DELAY: Duration = Duration::from_secs(1);
const CHECKPOINT_BYTES: usize = 256 << 10;
/// While a copy is made, a replica keeps this many times a node's usual log.
const COPY_ALLOWANCE: usize = 4;
const TRIMS_PER_TURN: u64 = 2048;

pub(crate) struct Replica {
    pub raft: Raft,
    pub state: State,
    /// Present while it leads.
    pub leader: Option<Box<Leader>>,
    exports: Exports,
    /// The committed entries up to here have been looked at, and `seal` is the first seal among them.
    noticed: Index,
    seal: Option<Index>,
    apply_at: Time,
    checkpoint_at: Time,
    orphan: Option<Orphan>,
}

/// A replica without a leader. Its group may have gone on without it.
struct Orphan {
    since: Time,
    ask_at: Time,
    times_asked: u32,
}

impl Replica {
    pub fn new(raft: Raft, state: State) -> Replica {
        Replica {
            noticed: state.applied,
            raft,
            state,
            leader: None,
            exports: Exports::default(),
            seal: None,
            apply_at: Time::NEVER,
            checkpoint_at: Time::NEVER,
            orphan: None,
        }
    }

    pub fn id(&self) -> GroupId {
        self.raft.group.id
    }

    /// Call it after anything that may have changed Raft's role or its commit index. Returns whether
    /// a seal is committed.
    pub fn follow_raft(&mut self, env: &Env, random: &mut Rng, out: &mut Outbox) -> bool {
        let Replica { raft, state, .. } = self;
        let term = raft.followers().map(|_| raft.term());
        if let Some(former) = self.leader.take_if(|it| Some(it.term()) != term) {
            former.resign(env, out, raft.group.id);
        }
        if term.is_some() && self.leader.is_none() {
            if env.timing().traces {
                out.trace(Trace::Elected(raft.group.id, raft.term()));
            }
            let (seed, sessions) = (random.u64(..), state.sessions.clone());
            self.leader =
                Some(Box::new(Leader::new(env, seed, raft, state.shelf, state.applied, sessions)));
        }
        for (index, entry) in raft.log.after(self.noticed) {
            if index > raft.commit() || self.seal.is_some() {
                break;
            }
            if env.timing().traces {
                out.trace(Trace::Committed(raft.group.id, index, entry.clone()));
            }
            if let Some(leader) = raft.leader(env).filter(|it| *it != env.me) {
                out.committed
                    .extend(entry.receipts.iter().map(|it| (leader, raft.group.id, it.clone())));
            }
            (self.noticed, self.seal) = (index, entry.is_seal().then_some(index));
            self.apply_at = self.apply_at.min(env.now + APPLY_DELAY);
        }
        self.seal.is_some()
    }

    /// Ends a turn. Returns whether a seal is committed.
    pub fn flush(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        directory: &mut Directory,
        around: Option<&Neighbourhood>,
    ) -> Fallible<bool> {
        self.raft.follow_disk(env, disk);
        self.raft.tick(env, random);
        self.follow_raft(env, random, out);
        if let Some(leader) = &mut self.leader {
            leader.review(env, out, directory, around, &mut self.raft);
            leader.propose(env, out, disk, &mut self.raft)?;
        }
        self.raft.flush(env, out, disk, self.state.serial);
        if let Some(leader) = &mut self.leader {
            leader.release(out, &self.raft);
        }
        self.exports.advance(env, out, disk, &self.state, self.raft.term())?;
        Ok(self.seal.is_some())
    }

    /// Applies, saves and trims, as far as that is due. It may keep `log_bytes` of applied entries.
    pub fn tidy(&mut self, env: &Env, disk: &mut Disk, log_bytes: usize) {
        if self.apply_at <= env.now || (self.apply_at != Time::NEVER && disk.is_gathering()) {
            self.apply(env, disk);
        }
        let (log, state) = (&self.raft.log, &self.state);
        if self.checkpoint_at <= env.now
            || log.bytes_between(state.saved, state.applied) > CHECKPOINT_BYTES
        {
            self.save(disk);
        }
        let (base, saved, copy) =
            (self.raft.log.base_index(), self.state.saved, self.exports.earliest());
        let allowance =
            if copy.is_some() { env.timing().log_bytes * COPY_ALLOWANCE } else { log_bytes };
        let unneeded = self.raft.stable().min(copy.unwrap_or(Index::MAX)).max(base);
        let log = &mut self.raft.log;
        let limit = saved.min(base + TRIMS_PER_TURN);
        let fits = |index: &Index| log.bytes_between(*index, saved) <= allowance;
        let index = (unneeded..limit).find(fits).unwrap_or(limit);
        log.trim(disk, self.state.serial, index);
    }

    /// Applies the committed entries, up to a seal.
    pub fn apply(&mut self, env: &Env, disk: &mut Disk) {
        for (_, entry) in
            self.raft.log.after(self.state.applied).take_while(|(at, _)| *at <= self.noticed)
        {
            self.state.apply(disk, entry);
            self.checkpoint_at = self.checkpoint_at.min(env.now + CHECKPOINT_DELAY);
        }
        self.leader.iter_mut().for_each(|leader| leader.applied(self.state.applied));
        self.apply_at = Time::NEVER;
    }

    /// Writes a checkpoint.
    pub fn save(&mut self, disk: &mut Disk) {
        let checkpoint = self.checkpoint();
        self.state.save(disk, checkpoint);
        self.checkpoint_at = Time::NEVER;
    }

    /// Ends a sealed group here, and returns its successors.
    pub fn close(&mut self, env: &Env, out: &mut Outbox, disk: &mut Disk) -> Vec<Group> {
        self.apply(env, disk);
        // The followers can learn of the commit from nobody else as soon.
        self.raft.followers_mut().into_iter().for_each(|it| it.beat_now());
        self.raft.send_appends(env, out);
        self.leader.iter_mut().for_each(|leader| leader.release(out, &self.raft));
        let seal = self.raft.log.after(self.state.applied.saturating_sub(1)).next();
        seal.map(|(_, entry)| entry.successors.clone()).unwrap_or_default()
    }

    /// Any replica serves committed entries, even its ancestors', or else a copy.
    pub fn serve_fetch(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &mut Disk,
        from: VoterId,
        fetch: Fetch,
    ) {
        let (log, token) = (&self.raft.log, fetch.token);
        if let Some(before) =
            fetch.has_through.filter(|it| (log.base_index()..self.noticed).contains(it))
        {
            let mut is_over = false;
            let entries =
                log.some_after(before, env.timing().page_bytes).take_while(|(index, entry)| {
                    *index <= self.noticed && !std::mem::replace(&mut is_over, entry.is_seal())
                });
            let entries = entries.map(|(_, entry)| entry.clone()).collect();
            return out
                .send(from, Kind::Tail(Tail { token, term: self.raft.term(), before, entries }));
        }
        self.apply(env, disk);
        let checkpoint = self.checkpoint();
        if !self.exports.ask(env, &self.state, checkpoint, from, fetch) {
            out.send(from, Kind::NoCopy(token));
        }
    }

    /// Whether it is time to ask what has become of its group.
    pub fn should_ask_around(&mut self, env: &Env) -> bool {
        if self.raft.leader(env).is_some() {
            self.orphan = None;
            return false;
        }
        // A voter's own election asks the other voters.
        let timing = env.timing();
        let pause = if self.raft.group.has(env.me) { timing.election() * 2 } else { timing.beat };
        let orphan = self.orphan.get_or_insert(Orphan {
            since: env.now,
            ask_at: env.now + pause,
            times_asked: 0,
        });
        let is_due = orphan.ask_at <= env.now;
        if is_due {
            orphan.times_asked = orphan.times_asked.saturating_add(1);
            orphan.ask_at = env.now + backoff(pause, orphan.times_asked, 6).min(timing.idle_beat);
        }
        is_due
    }

    /// Since when its group has been unable to let a voter leave.
    pub fn stuck_since(&self) -> Option<Time> {
        self.orphan
            .as_ref()
            .map(|it| it.since)
            .or(self.leader.as_ref().and_then(|it| it.stuck_since))
    }

    /// Whether it has something to do as soon as the disk has.
    pub fn waits_for_disk(&self) -> bool {
        self.raft.log.is_syncing()
            || self.apply_at != Time::NEVER
            || self.exports.is_scanning()
            || self.leader.as_ref().is_some_and(|it| it.is_scanning())
    }

    pub fn deadline(&self, env: &Env) -> Time {
        let of_leader = self.leader.as_ref().map_or(Time::NEVER, |it| it.deadline(env, &self.raft));
        let of_orphan = self.orphan.as_ref().map_or(Time::NEVER, |it| it.ask_at);
        self.raft
            .deadline()
            .min(of_leader)
            .min(of_orphan)
            .min(self.apply_at)
            .min(self.checkpoint_at)
    }

    pub fn hint(&self) -> Hint {
        let plain = || Hint {
            group: self.raft.group.clone(),
            holds: !self.state.is_tainted,
            ..Hint::default()
        };
        self.leader.as_ref().map_or_else(plain, |leader| leader.hint(&self.raft))
    }

    pub fn status(&self, env: &Env) -> ReplicaStatus {
        let last = self.raft.log.last_state();
        ReplicaStatus {
            group: self.raft.group.clone(),
            term: self.raft.term(),
            last_term: last.term,
            last_index: self.raft.log.last_index(),
            revision: last.revision,
            is_leader: self.raft.is_established(),
            is_settled: self.leader.as_ref().is_some_and(|it| it.is_settled()),
            is_tainted: self.state.is_tainted,
            has_leader: self.raft.leader(env).is_some(),
        }
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        let (log, state) = (&self.raft.log, &self.state);
        let indices = [
            log.base_index(),
            state.saved,
            state.applied,
            self.noticed,
            self.raft.commit(),
            log.last_index(),
        ];
        invariant(
            "entries are logged, committed, applied, saved and trimmed, in that order",
            indices.is_sorted(),
        )?;
        invariant(
            "no entry is of a later term than the replica's",
            log.last_state().term <= self.raft.term(),
        )
    }

    fn checkpoint(&self) -> Checkpoint {
        let State { applied: index, ref sessions, .. } = self.state;
        let group_state = self.raft.log.state_at(index).unwrap_or_default();
        Checkpoint { group: self.raft.group.clone(), index, group_state, sessions: sessions.list() }
    }
}
