//! One run of a program: its view of a tag's keys, and the effects that it leaves.

use bytes::Bytes;
use chordal_commands::{Expiry, Key, Stored, View};
use chordal_store::{Disk, StorageError};
use foldhash::fast::FixedState;
use indexmap::IndexMap;

use super::pending::PendingRows;
use crate::disk::layout::{self, Shelf};
use crate::model::entry::Index;
use crate::model::row::{self, Name, Revision};
use crate::{Job, MAX_WRITE_BYTES};

/// What a row takes in an entry, beyond its name and its value.
const ROW_BYTES: usize = 6;
/// A job holds its node up, so it may read and write only this many times what it brings and may take back.
const WORK_PER_BYTE: usize = 6;

pub(super) struct Evaluation<'a> {
    pub disk: &'a Disk,
    pub shelf: Shelf,
    pub pending: &'a PendingRows,
    pub job: &'a Job,
    pub revision: Revision,
    pub now: Expiry,
    pub may_block: bool,
    /// If not, a row that is not at hand is taken for absent, and the run is only good for finding those.
    pub may_wait_for_disk: bool,
    pub effects: &'a mut Effects,
}

/// It is kept from one run to the next, for its memory.
pub(super) struct Effects {
    /// The names of the rows that were met after their deadline. They are deleted whatever the program does.
    pub expired: IndexMap<Bytes, (), FixedState>,
    pub rows: IndexMap<Bytes, Option<Bytes>, FixedState>,
    bytes: usize,
    /// In bytes read and written.
    work: usize,
    pub adds_values: bool,
    /// The last entry that the program has seen anything of.
    pub seen: Index,
    /// The keys of rows that it needs, and that are not at hand.
    pub cold: Vec<Bytes>,
    /// If it may block: the last row that it read, with its deadline.
    pub last_read: Option<(Name, Option<u64>)>,
    pub failure: Option<StorageError>,
}

impl Effects {
    pub fn new(hasher: FixedState) -> Effects {
        Effects {
            expired: IndexMap::with_hasher(hasher.clone()),
            rows: IndexMap::with_hasher(hasher),
            bytes: 0,
            work: 0,
            adds_values: false,
            seen: 0,
            cold: Vec::new(),
            last_read: None,
            failure: None,
        }
    }

    pub fn reset(&mut self) {
        self.drop_rows();
        self.expired.clear();
        // Clearing takes as long as the map has ever been large.
        if self.rows.capacity().max(self.expired.capacity()) > 64 {
            self.rows.shrink_to_fit();
            self.expired.shrink_to_fit();
        }
        (self.seen, self.work, self.last_read) = (0, 0, None);
    }

    pub fn drop_rows(&mut self) {
        self.rows.clear();
        (self.bytes, self.adds_values) = (0, false);
    }

    fn set(&mut self, name: Bytes, value: Option<Bytes>) {
        let size =
            |value: &Option<Bytes>| ROW_BYTES + name.len() + value.as_ref().map_or(0, Bytes::len);
        self.bytes += size(&value);
        if let Some(old) = self.rows.get(&name) {
            self.bytes -= size(old);
        }
        self.rows.insert(name, value);
    }
}

impl Evaluation<'_> {
    fn read(&mut self, name: &[u8]) -> Option<Bytes> {
        if let Some((index, value)) = self.pending.get(name) {
            self.effects.seen = self.effects.seen.max(*index);
            return value.clone();
        }
        let key = layout::data(self.shelf, name);
        if !self.may_wait_for_disk && !self.disk.is_at_hand(&key) {
            self.effects.cold.push(Bytes::copy_from_slice(&key));
            return None;
        }
        self.disk.row(&key).map_err(|why| self.effects.failure = Some(why)).ok()?
    }

    fn find(&mut self, name: &[u8]) -> Result<Stored, Revision> {
        let row = match self.effects.rows.get(name) {
            Some(own) => own.clone().ok_or(self.revision)?,
            None => self.read(name).ok_or_else(|| {
                let (index, revision) = self.pending.last_delete(name);
                self.effects.seen = self.effects.seen.max(index);
                revision
            })?,
        };
        let stored = row::decode(row).map_err(|why| self.effects.failure = Some(why));
        let stored = stored.map_err(|()| self.revision)?;
        // The clock is rounded down, so a key lasts through the millisecond of its deadline.
        if stored.expiry.is_some_and(|it| it.deadline_ms < self.now.deadline_ms) {
            self.effects.expired.insert(Bytes::copy_from_slice(name), ());
            return Err(self.revision);
        }
        Ok(stored)
    }

    fn write(&mut self, key: Key, value: &[u8], revision: Revision, expiry: Option<Expiry>) {
        let (name, row) =
            row::encode(&row::name_of(self.job.position, key), value, revision, expiry);
        self.spend(value.len());
        self.effects.set(name, Some(row));
    }
}

impl View for Evaluation<'_> {
    fn look_up(&mut self, key: Key) -> Result<Stored, u64> {
        if self.is_over_limit(&[]) {
            return Err(self.revision);
        }
        let name = row::name_of(self.job.position, key);
        let found = self.find(&name);
        self.spend(found.as_ref().map_or(0, |it| it.value.len()));
        if self.may_block {
            let expiry = found.as_ref().ok().and_then(|it| it.expiry);
            self.effects.last_read = Some((name, expiry.map(|it| it.deadline_ms)));
        }
        found
    }

    fn put(&mut self, key: Key, value: &[u8], expiry: Option<Expiry>) {
        self.effects.adds_values = true;
        self.write(key, value, self.revision, expiry);
    }

    fn prolong(&mut self, key: Key, stored: &Stored, expiry: Expiry) {
        self.write(key, &stored.value, stored.revision, Some(expiry));
    }

    fn delete(&mut self, key: Key) {
        self.effects.set(Bytes::copy_from_slice(&row::name_of(self.job.position, key)), None);
    }

    fn roll_back(&mut self) {
        self.effects.drop_rows();
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn now(&self) -> Expiry {
        self.now
    }

    fn may_block(&self) -> bool {
        self.may_block
    }

    fn spend(&mut self, bytes: usize) {
        self.effects.work = self.effects.work.saturating_add(bytes);
    }

    fn is_over_limit(&self, result: &[u8]) -> bool {
        let room = MAX_WRITE_BYTES.min(self.job.max_result_bytes as usize);
        result.len() > room
            || self.effects.work > WORK_PER_BYTE * (room + self.job.program.len())
            || result.len() + self.effects.bytes > MAX_WRITE_BYTES
    }
}
