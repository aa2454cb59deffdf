//! Stored rows as the store sees them: its own writes are readable at once, and durable later.
//!
//! One batch is with the driver at a time, and the next gathers meanwhile. That is group commit.

pub(crate) mod batch;
pub mod encoded;
pub(crate) mod memory;
pub(crate) mod rehearsal;
pub(crate) mod storage;

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use chordal_ring::Time;

use self::rehearsal::{Rehearsal, RehearsalId, Rehearsals};
use crate::{Batch, DiskTrouble, Fallible, Storage, StorageError};

/// A sync or a read that has not returned after this long is reported.
pub const STALL_TIME: Duration = Duration::from_secs(5);
const STALLED: &str = "a sync has not returned for over 5 s";
/// With this much waiting for the disk, background work pauses.
const BUSY_BYTES: usize = 1 << 20;

/// Storage, with the batches that are not durable yet.
pub struct Disk {
    storage: Box<dyn Storage>,
    gathering: Batch,
    syncing: Option<Syncing>,
    batches_synced: u64,
    /// Why the batch that is with the driver could not be written, so far.
    failure: Option<StorageError>,
    trouble: Option<DiskTrouble>,
    /// Rows for the driver to read.
    to_prefetch: Vec<Bytes>,
    /// Those that it has yet to bring, and that have not been written meanwhile.
    prefetching: BTreeSet<Bytes>,
    rehearsals: Rehearsals,
}

/// The batch that is with the driver.
struct Syncing {
    bytes: usize,
    /// `None` once that time has come.
    stalls_at: Option<Time>,
}

impl Disk {
    /// With nothing waiting to be written.
    pub fn new(storage: Box<dyn Storage>) -> Disk {
        Disk {
            storage,
            gathering: Batch::default(),
            syncing: None,
            batches_synced: 0,
            failure: None,
            trouble: None,
            to_prefetch: Vec::new(),
            prefetching: BTreeSet::new(),
            rehearsals: Rehearsals::default(),
        }
    }

    /// The rows, with all that has been written to them.
    pub fn into_storage(self) -> Box<dyn Storage> {
        self.storage
    }

    /// The row with this key.
    pub fn get<M: prost::Message + Default>(&self, key: &[u8]) -> Fallible<Option<M>> {
        Ok(self.storage.get(key)?.map(M::decode).transpose()?)
    }

    /// The same, as it is stored.
    pub fn row(&self, key: &[u8]) -> Fallible<Option<Bytes>> {
        self.storage.get(key)
    }

    /// What `look` makes of that row, unless it is not at hand.
    #[inline]
    pub fn at_hand<T>(&self, key: &[u8], look: impl Fn(Option<&[u8]>) -> T) -> Option<T> {
        let mut found = None;
        self.storage.visit_at_hand(key, &mut |row| found = Some(look(row)));
        found
    }

    /// The rows from `from` up to but not including `until`, with their keys.
    pub fn scan<M: prost::Message + Default>(
        &self,
        from: &[u8],
        until: &[u8],
    ) -> impl Iterator<Item = Fallible<(Bytes, M)>> + use<'_, M> {
        self.rows(from, until).map(|row| row.and_then(|(key, value)| Ok((key, M::decode(value)?))))
    }

    /// The same, as they are stored.
    pub fn rows(
        &self,
        from: &[u8],
        until: &[u8],
    ) -> impl Iterator<Item = Fallible<(Bytes, Bytes)>> + use<'_> {
        (from < until).then(|| self.storage.scan(from, until)).into_iter().flatten()
    }

    /// The same, with those that have been [deleted](Storage::walk).
    pub fn walk(
        &self,
        from: &[u8],
        until: &[u8],
    ) -> impl Iterator<Item = Fallible<(Bytes, Option<Bytes>)>> + use<'_> {
        (from < until).then(|| self.storage.walk(from, until)).into_iter().flatten()
    }

    /// Writes a row.
    pub fn put(&mut self, key: &[u8], row: &impl prost::Message) {
        self.put_with(key, |bytes| row.encode_raw(bytes));
    }

    /// Writes the row that `append` adds to the bytes that it is given.
    pub fn put_with(&mut self, key: &[u8], append: impl FnOnce(&mut Vec<u8>)) {
        self.prefetching.remove(key);
        self.storage.set((key, Some(self.gathering.put_with(key, append))));
    }

    /// Writes a row that is known not to be there. If it is soon deleted, it leaves no trace.
    pub fn put_new(&mut self, key: &[u8], row: &impl prost::Message) {
        self.storage.keep_at_hand(key, None);
        self.put(key, row);
    }

    /// The writes just made count as durable only once they are synced, whatever the driver's policy.
    pub fn demand_sync(&mut self) {
        self.gathering.demand_sync();
    }

    /// Whether there are writes that wait for the next batch.
    pub fn is_gathering(&self) -> bool {
        !self.gathering.is_empty()
    }

    /// Deletes a row.
    pub fn delete(&mut self, key: &[u8]) {
        self.prefetching.remove(key);
        self.gathering.push((key, None));
        self.storage.set((key, None));
    }

    /// The writes just made leave this many fewer bytes of values.
    pub fn note_garbage(&mut self, bytes: usize) {
        if bytes > 0 {
            self.storage.note_garbage(bytes);
        }
    }

    /// Whether the row can be read without waiting.
    pub fn is_at_hand(&self, key: &[u8]) -> bool {
        self.storage.is_at_hand(key)
    }

    /// These rows are about to be read or written. Fetching them from memory together is quicker than one by one.
    pub fn warm(&self, keys: &[&[u8]]) {
        self.storage.warm(keys);
    }

    /// Has the driver read a row that is not at hand, and that it is not reading already.
    pub fn prefetch(&mut self, key: Bytes) {
        self.prefetching.insert(key.clone());
        self.to_prefetch.push(key);
    }

    pub(crate) fn next_prefetches(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.to_prefetch)
    }

    /// The driver has read it.
    pub fn prefetched(&mut self, key: &[u8], value: Option<Bytes>) {
        if self.prefetching.remove(key) {
            self.storage.keep_at_hand(key, value);
        }
    }

    /// Whether some rows may not be at hand.
    pub(crate) fn has_cold_rows(&self) -> bool {
        self.storage.has_cold_rows()
    }

    /// Has the driver rehearse these reads, unless all rows are at hand.
    pub fn rehearse<T>(
        &mut self,
        reads: impl FnOnce(&Disk) -> Fallible<T> + Send + 'static,
    ) -> Option<RehearsalId> {
        self.has_cold_rows()
            .then(|| self.rehearsals.order(Box::new(|rows| reads(&Disk::new(rows)).map(drop))))
    }

    pub(crate) fn next_rehearsals(&mut self, now: Time) -> Vec<Rehearsal> {
        self.rehearsals.send(now)
    }

    pub(crate) fn rehearsed(&mut self, id: RehearsalId) {
        self.rehearsals.ended(id);
    }

    /// Whether that has yet to end.
    pub fn is_rehearsing(&self, id: RehearsalId) -> bool {
        self.rehearsals.has(id)
    }

    pub(crate) fn rehearsals_under_way(&self) -> usize {
        self.rehearsals.len()
    }

    pub(crate) fn has_stalled_rehearsal(&self, now: Time) -> bool {
        self.rehearsals.oldest().is_some_and(|since| now - since > STALL_TIME)
    }

    /// Whether background work should pause.
    pub fn is_busy(&self) -> bool {
        self.unsynced_bytes() > BUSY_BYTES
    }

    /// Whether all writing should.
    pub fn is_overloaded(&self) -> bool {
        self.unsynced_bytes() > self.storage.max_unsynced_bytes()
    }

    /// Whether values of this size can be added to what is waiting for the disk.
    pub fn has_room_for(&self, value_bytes: usize) -> bool {
        value_bytes == 0 || self.will_have_room_for(self.unsynced_bytes() + value_bytes)
    }

    /// Whether they could be if nothing were waiting.
    pub(crate) fn will_have_room_for(&self, value_bytes: usize) -> bool {
        value_bytes <= self.storage.room_for_values()
    }

    /// Whether all writes so far are durable.
    pub fn is_synced(&self) -> bool {
        self.syncing.is_none() && self.gathering.is_empty()
    }

    /// The number of the batch after which all writes so far are durable.
    pub fn last_batch(&self) -> u64 {
        self.batches_synced
            + u64::from(self.syncing.is_some())
            + u64::from(!self.gathering.is_empty())
    }

    /// Whether the batch with this number is durable.
    pub fn has_synced(&self, batch: u64) -> bool {
        batch <= self.batches_synced
    }

    /// Why nothing can be written.
    pub fn failure(&self) -> Option<&str> {
        match (&self.trouble, &self.failure) {
            (Some(DiskTrouble::Failing(why)), _) | (_, Some(StorageError(why))) => Some(why),
            _ => None,
        }
    }

    /// Why no value may be added.
    pub fn lack_of_space(&self) -> Option<&str> {
        if let Some(DiskTrouble::Full(why)) = &self.trouble { Some(why) } else { None }
    }

    /// Why the last batch may never come back.
    pub fn stall(&self) -> Option<&str> {
        self.syncing.as_ref().filter(|it| it.stalls_at.is_none()).map(|_| STALLED)
    }

    /// Whatever an operator should know to be wrong with it.
    pub fn error(&self) -> Option<&str> {
        self.failure().or(self.stall()).or(self.lack_of_space())
    }

    pub(crate) fn deadline(&self) -> Time {
        self.syncing.as_ref().and_then(|it| it.stalls_at).unwrap_or(Time::NEVER)
    }

    /// Returns whether it has just stalled, with no error to say why.
    pub(crate) fn tick(&mut self, now: Time) -> bool {
        let due = self.syncing.as_mut().and_then(|it| it.stalls_at.take_if(|at| *at <= now));
        due.is_some() && self.failure().is_none()
    }

    fn unsynced_bytes(&self) -> usize {
        self.gathering.as_bytes().len() + self.syncing.as_ref().map_or(0, |syncing| syncing.bytes)
    }

    pub(crate) fn has_next_batch(&self) -> bool {
        self.syncing.is_none() && !self.gathering.is_empty()
    }

    /// The next batch, unless there is nothing to write or the last one is not synced yet.
    pub(crate) fn next_batch(&mut self, now: Time) -> Option<Batch> {
        if self.syncing.is_some() {
            return None;
        }
        self.storage.between_batches();
        if self.gathering.is_empty() {
            return None;
        }
        let bytes = self.gathering.as_bytes().len();
        self.syncing = Some(Syncing { bytes, stalls_at: Some(now + STALL_TIME) });
        // Under load the next is about as large, and growing would copy it again and again.
        let next = Batch::with_capacity((2 * bytes).min(BUSY_BYTES));
        Some(std::mem::replace(&mut self.gathering, next))
    }

    /// The last batch is durable.
    pub(crate) fn synced(&mut self) {
        (self.syncing, self.failure) = (None, None);
        self.batches_synced += 1;
    }

    /// The last batch could not be written yet. It stays readable.
    pub(crate) fn failed(&mut self, error: StorageError) {
        self.failure = Some(error);
    }

    pub(crate) fn set_trouble(&mut self, trouble: Option<DiskTrouble>) {
        self.trouble = trouble;
    }
}
