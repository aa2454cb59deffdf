//! What a leader has written and has yet to apply. It evaluates on its rows with these laid over them.

use std::collections::HashMap;
use std::hash::BuildHasher;

use bytes::Bytes;
use foldhash::fast::FixedState;

use crate::model::entry::Index;
use crate::model::row::Revision;

/// Absent keys share this many revisions.
const BUCKETS: usize = 4096;

pub(super) struct PendingRows {
    /// Each with the entry that wrote it last.
    rows: HashMap<Bytes, (Index, Option<Bytes>), FixedState>,
    /// The last delete in each bucket of names. It is empty until there is one.
    deletes: Vec<(Index, Revision)>,
    /// Stands for all that earlier leaders have deleted.
    election: (Index, Revision),
}

impl PendingRows {
    pub fn new(seed: u64, election: (Index, Revision)) -> PendingRows {
        let rows = HashMap::with_hasher(FixedState::with_seed(seed));
        PendingRows { rows, deletes: Vec::new(), election }
    }

    pub fn hasher(&self) -> FixedState {
        self.rows.hasher().clone()
    }

    pub fn get(&self, name: &[u8]) -> Option<&(Index, Option<Bytes>)> {
        self.rows.get(name)
    }

    pub fn values(&self) -> impl Iterator<Item = &Bytes> {
        self.rows.values().filter_map(|(_, value)| value.as_ref())
    }

    pub fn set(&mut self, index: Index, name: Bytes, value: Option<Bytes>) {
        self.rows.insert(name, (index, value));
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
        self.rows.retain(|_, (index, _)| *index > applied);
        if self.rows.capacity() > 16 * before.max(16) {
            self.rows.shrink_to(2 * before);
        }
    }

    fn bucket_of(&self, name: &[u8]) -> usize {
        self.rows.hasher().hash_one(name) as usize % BUCKETS
    }
}
