//! What Raft must not forget: its term, its vote and its entries. All of it is in memory. It is written
//! at the end of each turn, and counts only once it is synced.

use std::collections::VecDeque;

use chordal_ring::Time;
use chordal_store::{Disk, Fallible};

use crate::disk::layout::{self, Serial};
use crate::model::entry::{GroupState, Index, Term};
use crate::{Entry, VoterId};

/// Stands for the batch of something that has not been written yet.
const UNWRITTEN: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct HardState {
    #[prost(uint64, required, tag = "1")]
    pub term: Term,
    #[prost(fixed64, optional, tag = "2")]
    pub vote: Option<VoterId>,
}

pub(crate) struct Log {
    hard_state: HardState,
    /// The batch that makes it durable, if it is not yet.
    hard_state_batch: Option<u64>,
    /// The last entry that has been trimmed.
    base: (Index, GroupState),
    /// Each with the bytes of all up to its end, trimmed ones included.
    entries: VecDeque<(Entry, u64)>,
    trimmed_bytes: u64,
    /// When this node got the last entry, or started.
    pub grown_at: Time,
    /// The entries that have a row. After a truncation, only those up to `written` are right.
    rows: std::ops::Range<Index>,
    written: Index,
    /// Batches, each with the last entry that it makes durable.
    syncing: VecDeque<(u64, Index)>,
    synced: Index,
}

impl Log {
    /// One that goes on after the entry with this index and state.
    pub fn new(index: Index, group_state: GroupState, now: Time) -> Log {
        Log {
            hard_state: HardState { term: group_state.term, vote: None },
            hard_state_batch: Some(UNWRITTEN),
            base: (index, group_state),
            entries: VecDeque::new(),
            trimmed_bytes: 0,
            grown_at: now,
            rows: index + 1..index + 1,
            written: index,
            syncing: VecDeque::new(),
            synced: 0,
        }
    }

    /// That of a replica whose checkpoint is at this index and state.
    pub fn open(
        disk: &Disk,
        serial: Serial,
        index: Index,
        group_state: GroupState,
        now: Time,
    ) -> Fallible<Log> {
        let mut log = Log::new(index, group_state, now);
        let rows = disk.scan(&layout::entry(serial, 0), &layout::entry(serial, Index::MAX));
        for (count, row) in rows.enumerate() {
            let (at, entry): (Index, Entry) =
                row.map(|(key, it)| (layout::last_number(&key), it))?;
            if count == 0 && at <= index {
                (log.base, log.rows.start) = ((at, entry.group_state), at);
            } else if at == log.last_index() + 1 {
                log.push(entry, now);
            }
        }
        // Only a disk that has lost rows has a gap.
        if log.last_index() < index {
            log = Log::new(index, group_state, now);
        }
        let last = log.last_index();
        (log.rows.end, log.written, log.synced) = (last + 1, last, last);
        log.hard_state = disk.get(&layout::hard_state(serial))?.unwrap_or(log.hard_state);
        Ok(Log { hard_state_batch: None, ..log })
    }

    /// That of a successor, whose parent was sealed at `seal`. It keeps the parent's entries in memory,
    /// for voters that have yet to get that far.
    pub fn inherited(&self, seal: Index) -> Log {
        let entries = self.entries.iter().take((seal - self.base.0) as usize).cloned().collect();
        let (base, trimmed_bytes) = (self.base, self.trimmed_bytes);
        let group_state = self.state_at(seal).unwrap_or_default();
        Log { base, entries, trimmed_bytes, ..Log::new(seal, group_state, self.grown_at) }
    }

    pub fn hard_state(&self) -> HardState {
        self.hard_state
    }

    pub fn set_hard_state(&mut self, hard_state: HardState) {
        if hard_state != self.hard_state {
            (self.hard_state, self.hard_state_batch) = (hard_state, Some(UNWRITTEN));
        }
    }

    pub fn is_vote_synced(&self) -> bool {
        self.hard_state_batch.is_none()
    }

    pub fn base_index(&self) -> Index {
        self.base.0
    }

    pub fn last_index(&self) -> Index {
        self.base.0 + self.entries.len() as u64
    }

    pub fn synced_index(&self) -> Index {
        self.synced
    }

    pub fn last_state(&self) -> GroupState {
        self.entries.back().map_or(self.base.1, |(entry, _)| entry.group_state)
    }

    pub fn state_at(&self, index: Index) -> Option<GroupState> {
        match index.checked_sub(self.base.0)? {
            0 => Some(self.base.1),
            count => self.entries.get(count as usize - 1).map(|(entry, _)| entry.group_state),
        }
    }

    pub fn term_at(&self, index: Index) -> Option<Term> {
        self.state_at(index).map(|group_state| group_state.term)
    }

    /// The entries after `index`, as far as it has them.
    pub fn after(&self, index: Index) -> impl Iterator<Item = (Index, &Entry)> {
        let index = index.clamp(self.base.0, self.last_index());
        (index + 1..).zip(self.entries.range((index - self.base.0) as usize..).map(|it| &it.0))
    }

    /// The first of those, until they come to `max_bytes`.
    pub fn some_after(
        &self,
        index: Index,
        max_bytes: usize,
    ) -> impl Iterator<Item = (Index, &Entry)> {
        self.after(index).take_while(move |(at, _)| self.bytes_between(index, at - 1) < max_bytes)
    }

    /// Of the entries after `first`, through `last`.
    pub fn bytes_between(&self, first: Index, last: Index) -> usize {
        let end_of = |index: Index| {
            let count =
                (index.min(self.last_index()).checked_sub(self.base.0 + 1)).map(|it| it as usize);
            count.map_or(self.trimmed_bytes, |at| self.entries[at].1)
        };
        end_of(last).saturating_sub(end_of(first)) as usize
    }

    pub fn push(&mut self, entry: Entry, now: Time) {
        let end = self.entries.back().map_or(self.trimmed_bytes, |it| it.1) + entry.bytes() as u64;
        self.entries.push_back((entry, end));
        self.grown_at = now;
    }

    /// Drops the entries after `index`.
    pub fn truncate(&mut self, index: Index) {
        self.entries.truncate(index.saturating_sub(self.base.0) as usize);
        (self.written, self.synced) = (self.written.min(index), self.synced.min(index));
        self.syncing.iter_mut().for_each(|(_, last)| *last = index.min(*last));
    }

    /// Drops those up to `index`, which a checkpoint must have.
    pub fn trim(&mut self, disk: &mut Disk, serial: Serial, index: Index) {
        while self.base.0 < index.min(self.written)
            && let Some((entry, end)) = self.entries.pop_front()
        {
            (self.base, self.trimmed_bytes) = ((self.base.0 + 1, entry.group_state), end);
        }
        while self.rows.start <= self.base.0
            && let Some(row) = self.rows.next()
        {
            disk.delete(&layout::entry(serial, row));
        }
    }

    /// Writes what has changed.
    pub fn save(&mut self, disk: &mut Disk, serial: Serial) {
        let has_new_hard_state = self.hard_state_batch == Some(UNWRITTEN);
        let last = self.last_index();
        if !has_new_hard_state && (self.written, self.rows.end) == (last, last + 1) {
            return;
        }
        (self.written + 1..self.rows.end).for_each(|row| disk.delete(&layout::entry(serial, row)));
        for (index, entry) in self.after(self.written) {
            disk.put_new(&layout::entry(serial, index), entry);
        }
        if has_new_hard_state {
            disk.put(&layout::hard_state(serial), &self.hard_state);
            self.hard_state_batch = Some(disk.last_batch());
        }
        disk.demand_sync();
        (self.written, self.rows.end) = (last, last + 1);
        self.syncing.push_back((disk.last_batch(), last));
    }

    /// Takes note of what the disk has made durable.
    pub fn follow(&mut self, disk: &Disk) {
        // After a sync that has failed, a later one proves nothing.
        let is_durable = |batch: u64| disk.has_synced(batch) && disk.failure().is_none();
        self.hard_state_batch.take_if(|batch| is_durable(*batch));
        while let Some((_, last)) = self.syncing.pop_front_if(|(batch, _)| is_durable(*batch)) {
            self.synced = last;
        }
    }

    pub fn is_syncing(&self) -> bool {
        !self.syncing.is_empty()
    }
}
