//! The rows that were written between two checkpoints, in memory.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use bytes::Bytes;
use chordal_core::{Batch, Row, atomic};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// What a row takes beyond its value and two copies of its key.
const OVERHEAD_BYTES: usize = 116;
/// A value this long is shared with its readers, of whom there may be thousands, and not copied.
pub(super) const LARGE_BYTES: usize = 4 << 10;
/// Fewer stay in the processor's caches.
const MANY_ROWS: usize = 4096;
const WARMED_AT_ONCE: usize = 16;

/// A key, and its value unless that was deleted.
pub(super) type Change<'a> = (&'a [u8], Option<Bytes>);

/// Requests find rows by hash, since a tree of this size costs a cache miss at every level.
#[derive(Default)]
pub(super) struct Generation {
    rows: HashTable<Stored>,
    hasher: RandomState,
    order: BTreeSet<OrderedKey>,
    /// The memory that it takes.
    pub bytes: usize,
    /// What its writes take in the log, those that were overwritten included.
    pub logged_bytes: usize,
    pub deletes: usize,
    /// The size of the values that its writes have done away with.
    pub garbage_bytes: usize,
}

struct Stored {
    key_then_value: Arc<[u8]>,
    /// It is kept, so that the table can grow without a cache miss for every row.
    hash: Hash,
    key_length: u16,
    is_deleted: bool,
    /// No earlier generation or table has the row.
    hides_nothing: bool,
}

/// That of a key.
#[derive(Clone, Copy, Default, PartialEq)]
struct Hash(u32);

impl Hash {
    /// The table uses both the lowest bits and the highest.
    fn widened(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

/// A key, after its first bytes, which settle most comparisons without following the pointer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OrderedKey(u64, Box<[u8]>);

impl Generation {
    /// The most that `batch` can add to [`Self::bytes`], if its keys are no longer than its values.
    pub fn cost_of(batch: &Batch) -> usize {
        batch.as_bytes().len() + batch.len() * (OVERHEAD_BYTES + 50)
    }

    /// If it has the row: the value, unless that was deleted.
    pub fn get(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.find(key).map(Stored::value)
    }

    pub fn has(&self, key: &[u8]) -> bool {
        self.find(key).is_some()
    }

    /// Like [`Self::get`], without a copy.
    pub fn peek(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        self.find(key).map(|it| it.row().1)
    }

    /// Each loop is short and waits for nothing, so the processor overlaps its cache misses.
    pub fn warm(&self, keys: &[&[u8]]) {
        for keys in keys.chunks(WARMED_AT_ONCE).filter(|_| self.rows.len() >= MANY_ROWS) {
            let (mut hashes, mut likely) =
                ([Hash::default(); WARMED_AT_ONCE], [None; WARMED_AT_ONCE]);
            hashes.iter_mut().zip(keys).for_each(|(hash, key)| *hash = self.hash(key));
            for (row, hash) in likely.iter_mut().zip(&hashes[..keys.len()]) {
                *row = self.rows.find(hash.widened(), |it| it.hash == *hash);
            }
            likely[..keys.len()].iter().flatten().for_each(|row| _ = row.warmed());
        }
    }

    pub fn range<'a>(
        &'a self,
        from: &[u8],
        until: &[u8],
    ) -> impl Iterator<Item = Change<'a>> + use<'a> {
        let bounds = (Included(OrderedKey::of(from)), Excluded(OrderedKey::of(until)));
        self.order.range(bounds).filter_map(|key| Some((&*key.1, self.get(&key.1)?)))
    }

    /// In order. They are found a few at a time, so that the cache misses of their keys and rows overlap.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut keys = self.order.iter().map(|key| &*key.1);
        let few = std::iter::from_fn(move || {
            let few = Vec::from_iter(keys.by_ref().take(WARMED_AT_ONCE));
            black_box(few.iter().filter_map(|key| key.last()).fold(0, |all, it| all ^ it));
            self.warm(&few);
            (!few.is_empty()).then_some(few)
        });
        few.flatten().filter_map(|key| self.find(key)).map(Stored::row)
    }

    pub fn set(&mut self, row: Row<'_>) {
        self.set_unless_moot(row, || false);
    }

    /// A row that comes and goes within one generation leaves nothing for scans to step over.
    /// `hides_nothing` is asked if the key is new to this one.
    pub fn set_unless_moot(
        &mut self,
        row @ (key, value): Row<'_>,
        hides_nothing: impl FnOnce() -> bool,
    ) {
        let value_length = value.map_or(0, <[u8]>::len);
        self.bytes += value_length;
        self.logged_bytes += key.len() + value_length;
        // A group's log is trimmed all the time, and few of its rows ever reach the tables.
        self.deletes +=
            usize::from(value.is_none() && !(atomic::ROWS.0..atomic::DATA_ROWS.0).contains(&key));
        let hash = self.hash(key);
        match self.rows.entry(
            hash.widened(),
            |it| it.hash == hash && it.key() == key,
            |it| it.hash.widened(),
        ) {
            Entry::Occupied(mut stored) => {
                self.bytes -= stored.get().key_then_value.len() - key.len();
                if value.is_none() && stored.get().hides_nothing {
                    self.bytes -= 2 * key.len() + OVERHEAD_BYTES;
                    stored.remove();
                    self.order.remove(&OrderedKey::of(key));
                } else {
                    stored.get_mut().overwrite(row);
                }
            }
            Entry::Vacant(place) => {
                self.bytes += 2 * key.len() + OVERHEAD_BYTES;
                place.insert(Stored::of(row, hash, hides_nothing()));
                self.order.insert(OrderedKey::of(key));
            }
        }
    }

    /// An empty one, with room for as many rows as this has, since growing holds requests up.
    pub fn successor(&self) -> Generation {
        Generation { rows: HashTable::with_capacity(self.rows.len()), ..Generation::default() }
    }

    fn find(&self, key: &[u8]) -> Option<&Stored> {
        let hash = self.hash(key);
        self.rows.find(hash.widened(), |it| it.hash == hash && it.warmed().key() == key)
    }

    fn hash(&self, key: &[u8]) -> Hash {
        Hash(self.hasher.hash_one(key) as u32)
    }
}

impl Stored {
    fn of((key, value): Row<'_>, hash: Hash, hides_nothing: bool) -> Stored {
        Stored {
            key_then_value: [key, value.unwrap_or_default()].concat().into(),
            hash,
            key_length: key.len() as u16,
            is_deleted: value.is_none(),
            hides_nothing,
        }
    }

    /// Touches its first cache lines, so that the misses of the key and of the value overlap.
    fn warmed(&self) -> &Stored {
        black_box(self.key_then_value.iter().step_by(64).take(6).fold(0, |all, it| all ^ it));
        self
    }

    fn key(&self) -> &[u8] {
        self.row().0
    }

    fn row(&self) -> Row<'_> {
        let (key, value) = self.key_then_value.split_at(self.key_length as usize);
        (key, (!self.is_deleted).then_some(value))
    }

    fn value(&self) -> Option<Bytes> {
        let (key, value) = self.row();
        let shared = || Bytes::from_owner(self.key_then_value.clone()).slice(key.len()..);
        value.map(|it| if it.len() < LARGE_BYTES { Bytes::copy_from_slice(it) } else { shared() })
    }

    fn overwrite(&mut self, row @ (key, value): Row<'_>) {
        let old = Arc::get_mut(&mut self.key_then_value).map(|both| &mut both[key.len()..]);
        match old.zip(value).filter(|(old, new)| old.len() == new.len() && !self.is_deleted) {
            Some((old, new)) => old.copy_from_slice(new),
            None => *self = Stored::of(row, self.hash, self.hides_nothing),
        }
    }
}

impl OrderedKey {
    fn of(key: &[u8]) -> OrderedKey {
        OrderedKey(start_of(key), key.into())
    }
}

/// Its first bytes. Keys that differ in these are in the same order as these.
pub(super) fn start_of(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}
