//! The entry that a leader is filling, and the state of the group once that is applied.

use bytes::Bytes;
use chordal_commands::PAGES;
use chordal_ring::Time;

use super::pending::{PendingRow, PendingRows};
use crate::model::entry::{GroupState, Index, pack_row, packed_bytes, unpack_rows};
use crate::model::row::{self, Revision};
use crate::model::sessions::{Receipts, SessionId, Sessions};
use crate::protocol::env::Env;
use crate::raft::Raft;
use crate::{Entry, Group};

/// An entry that has grown to this takes no more jobs.
const ENTRY_BYTES: usize = 128 << 10;

pub(super) struct Draft {
    /// The one that it will have.
    pub index: Index,
    entry: Entry,
    /// A row that many jobs write, such as the last page of a queue, is here once.
    effects: Vec<(Bytes, Option<Bytes>)>,
    effect_bytes: usize,
    receipt_bytes: usize,
    is_wanted: bool,
    pub group_state: GroupState,
    pub rows: PendingRows,
    pub sessions: Sessions,
    /// A reading of the group's clock, and a time by which it had been taken.
    clock: (u64, Time),
    pub is_sealed: bool,
    /// Of the rows that have been written since the last sweep began.
    pub first_deadline_ms: u64,
}

impl Draft {
    /// A new leader's first, after the entries that it has not applied. `sessions` are without those.
    pub fn new(seed: u64, raft: &Raft, applied: Index, mut sessions: Sessions) -> Draft {
        let (index, last) = (raft.log.last_index() + 1, raft.log.last_state());
        let (mut rows, mut is_sealed) = (PendingRows::new(seed, (index, last.revision)), false);
        for (index, entry) in raft.log.after(applied) {
            for (name, value) in unpack_rows(&entry.effects) {
                let shared = |part| entry.effects.slice_ref(part);
                rows.set(shared(name), PendingRow { index, place: 0, value: value.map(shared) });
            }
            entry.apply_to(&mut sessions);
            is_sealed |= entry.is_seal();
        }
        Draft {
            index,
            entry: Entry::default(),
            effects: Vec::new(),
            effect_bytes: 0,
            receipt_bytes: 0,
            is_wanted: true,
            group_state: GroupState { term: raft.term(), ..last },
            rows,
            sessions,
            clock: (last.clock_ms, raft.log.grown_at),
            is_sealed,
            first_deadline_ms: if last.last_deadline_ms > 0 { 0 } else { u64::MAX },
        }
    }

    /// It goes on from the last entry of an earlier leader, by the time since that came here. So it
    /// never outruns real time, and stands still while there is nobody to keep it.
    pub fn clock_ms(&self, env: &Env) -> u64 {
        self.clock.0 + (env.now - self.clock.1).as_millis() as u64
    }

    /// When the clock will be past this deadline.
    pub fn time_after(&self, deadline_ms: u64) -> Time {
        let ms = deadline_ms.saturating_add(1).saturating_sub(self.clock.0);
        self.clock.1 + std::time::Duration::from_millis(ms)
    }

    /// The last entry that has anything of what the leader has done.
    pub fn last_index(&self) -> Index {
        self.index - u64::from(!self.is_wanted)
    }

    pub fn is_full(&self, more_bytes: usize) -> bool {
        self.effect_bytes + self.receipt_bytes + more_bytes >= ENTRY_BYTES
    }

    pub fn next_revision(&self) -> Revision {
        self.group_state.revision + 1
    }

    pub fn skip_revisions(&mut self, through: Revision) {
        if through > self.group_state.revision {
            (self.group_state.revision, self.is_wanted) = (through, true);
        }
    }

    /// Adds the effects of one job, under the next revision.
    pub fn write(&mut self, rows: impl Iterator<Item = (Bytes, Option<Bytes>)>) {
        let revision = self.next_revision();
        for (name, value) in rows {
            let is_page = row::key_in(&name).database == PAGES;
            self.group_state.has_pages |= is_page;
            match value.as_ref().map(row::deadline_of) {
                None if is_page => {}
                None => self.rows.note_delete(self.index, revision, &name),
                Some(None) => {}
                Some(Some(deadline_ms)) => {
                    self.group_state.last_deadline_ms =
                        self.group_state.last_deadline_ms.max(deadline_ms);
                    self.first_deadline_ms = self.first_deadline_ms.min(deadline_ms);
                }
            }
            self.effect_bytes += packed_bytes(&name, value.as_deref());
            let row =
                PendingRow { index: self.index, place: self.effects.len(), value: value.clone() };
            match self.effects.get_mut(self.rows.set(name.clone(), row)) {
                Some((_, old)) => {
                    self.effect_bytes -=
                        packed_bytes(&name, std::mem::replace(old, value).as_deref())
                }
                None => self.effects.push((name, value)),
            }
            (self.group_state.revision, self.is_wanted) = (revision, true);
        }
    }

    pub fn add_receipts(&mut self, env: &Env, receipts: Receipts) {
        self.sessions.note(&receipts, self.clock_ms(env));
        self.receipt_bytes += size_of::<Receipts>() + receipts.answers.len();
        self.entry.receipts.push(receipts);
        self.is_wanted = true;
    }

    pub fn open_session(&mut self, env: &Env) -> SessionId {
        let id = self.next_revision();
        self.sessions.open(id, self.clock_ms(env));
        self.entry.opened.push(id);
        (self.group_state.revision, self.is_wanted) = (id, true);
        id
    }

    /// Closes unused sessions, and logs the clock now and then, so that a restart sets it back only a little.
    pub fn tick(&mut self, env: &Env) {
        let (clock_ms, timing) = (self.clock_ms(env), env.timing());
        let since_ms = clock_ms.saturating_sub(timing.session.as_millis() as u64);
        self.entry.closed.extend(self.sessions.close_unused(since_ms));
        let is_clock_due = self.group_state.clock_ms < self.group_state.last_deadline_ms
            && clock_ms >= self.group_state.clock_ms + timing.announce.as_millis() as u64;
        self.is_wanted |= is_clock_due || !self.entry.closed.is_empty();
    }

    pub fn seal(&mut self, successors: Vec<Group>) {
        self.entry.successors = successors;
        (self.is_sealed, self.is_wanted) = (true, true);
    }

    /// Puts it in the log, unless it is empty, and begins the next.
    pub fn propose(&mut self, env: &Env, raft: &mut Raft) {
        if std::mem::take(&mut self.is_wanted) {
            self.group_state.clock_ms = self.clock_ms(env);
            let mut effects = Vec::with_capacity(std::mem::take(&mut self.effect_bytes));
            for (name, value) in self.effects.drain(..) {
                pack_row(&mut effects, &name, value.as_deref());
            }
            let effects = effects.into();
            raft.propose(
                env,
                Entry { group_state: self.group_state, effects, ..std::mem::take(&mut self.entry) },
            );
            self.effects.shrink_to(1024);
            (self.index, self.receipt_bytes) = (self.index + 1, 0);
        }
    }
}
