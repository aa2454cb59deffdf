//! What a leader has written and has yet to apply. It evaluates on its rows with these laid over them.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::BuildHasher;

use bytes::Bytes;
use foldhash::fast::FixedState;

use crate::model::entry::Index;
use crate::model::row::Revision;

/// Absent keys share this many revisions.
const BUCKETS: usize = 4096;

pub(super) struct PendingRows {
    rows: HashMap<Bytes, PendingRow, FixedState>,
    /// The last delete in each bucket of names. It is empty until there is one.
    deletes: Vec<(Index, Revision)>,
    /// Stands for all that earlier leaders have deleted.
    election: (Index, Revision),
}

pub(super) struct PendingRow {
    /// The entry that wrote it last, and its place among that entry's effects.
    pub index: Index,
    pub place: usize,
    pub value: Option<Bytes>,
}

impl PendingRows {
    pub fn new(seed: u64, election: (Index, Revision)) -> PendingRows {
        let rows = HashMap::with_hasher(FixedState::with_seed(seed));
        PendingRows { rows, deletes: Vec::new(), election }
    }

    pub fn hasher(&self) -> FixedState {
        self.rows.hasher().clone()
    }

    pub fn get(&self, name: &[u8]) -> Option<&PendingRow> {
        self.rows.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Bytes, &PendingRow)> {
        self.rows.iter()
    }

    /// Returns its place, which stays if the same entry has written it before.
    pub fn set(&mut self, name: Bytes, mut row: PendingRow) -> usize {
        let entry = self.rows.entry(name);
        if let Entry::Occupied(old) = &entry
            && old.get().index == row.index
        {
            row.place = old.get().place;
        }
        entry.insert_entry(row).get().place
    }

    pub fn note_delete(&mut self, index: Index, revision: Revision, name: &[u8]) {
        let bucket = self.bucket_of(name);
        self.deletes.resize(BUCKETS, self.election);
        self.deletes[bucket] = (index, revision);
    }

    /// The revision of an absent key, so that it cannot come and go unnoticed, and the entry that it is from.
    pub fn last_delete(&self, name: &[u8]) -> (Index, Revision) {
        self.deletes.get(self.bucket_of(name)).copied().unwrap_or(self.election)
    }

    pub fn applied(&mut self, applied: Index) {
        let before = self.rows.len();
        self.rows.retain(|_, row| row.index > applied);
        if self.rows.capacity() > 16 * before.max(16) {
            self.rows.shrink_to(2 * before);
        }
    }

    fn bucket_of(&self, name: &[u8]) -> usize {
        self.rows.hasher().hash_one(name) as usize % BUCKETS
    }
}
