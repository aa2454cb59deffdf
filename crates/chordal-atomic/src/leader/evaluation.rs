//! One run of a program: its view of a tag's keys, and the effects that it leaves.

use bytes::Bytes;
use chordal_commands::{Expiry, Key, Kind, Listing, PAGES, Stored, View};
use chordal_store::{Disk, StorageError};
use foldhash::fast::FixedState;
use indexmap::IndexMap;

use super::draft::Draft;
use super::listing::Lister;
use crate::disk::layout::{self, Shelf};
use crate::model::entry::{Index, packed_bytes};
use crate::model::row::{self, Name, Revision};
use crate::{Job, MAX_WRITE_BYTES, Span};

/// A run ends when it has met this many expired keys, so that their deletes fit an entry.
const MAX_EXPIRED: usize = 512;
/// What finding or writing a row counts for as work, beyond its value.
const ROW_WORK: usize = 96;
/// The pages of a tree are mostly only looked into, so this many of their bytes count for one.
const PAGE_BYTES_PER_WORK: usize = 8;
/// A job holds its node up, so it may read and write only this many times what it brings and may take back.
const WORK_PER_BYTE: usize = 6;

pub(super) struct Evaluation<'a> {
    pub disk: &'a Disk,
    pub shelf: Shelf,
    pub span: Span,
    pub draft: &'a Draft,
    pub job: &'a Job,
    pub seed: u64,
    pub revision: Revision,
    pub now: Expiry,
    pub may_block: bool,
    /// If not, a row that is not at hand is taken for absent, and the run is only good for finding those.
    pub may_wait_for_disk: bool,
    /// How many of its listings have been rehearsed. Any further one is like a row that is not at hand.
    pub warm_listings: u32,
    pub effects: &'a mut Effects,
}

/// It is kept from one run to the next, for its memory.
pub(super) struct Effects {
    /// The names of the rows that were met after their deadline. They are deleted, and the program runs again.
    pub expired: IndexMap<Bytes, (), FixedState>,
    pub rows: IndexMap<Bytes, Option<Bytes>, FixedState>,
    bytes: usize,
    /// In bytes read and written.
    pub work: usize,
    pub adds_values: bool,
    adds_pages: bool,
    /// All later revisions are to be above this one.
    pub skipped: Revision,
    /// The last entry that the program has seen anything of.
    pub seen: Index,
    /// The keys of rows that it needs, and that are not at hand.
    pub cold: Vec<Bytes>,
    /// The first listing that it needs, and that has not been rehearsed.
    pub cold_listing: Option<Lister>,
    /// If it may block: the rows that it read, with their deadlines.
    pub reads: Vec<(Name, Option<u64>)>,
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
            adds_pages: false,
            skipped: 0,
            seen: 0,
            cold: Vec::new(),
            cold_listing: None,
            reads: Vec::new(),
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
        (self.seen, self.work, self.reads) = (0, 0, Vec::new());
    }

    pub fn drop_rows(&mut self) {
        self.rows.clear();
        (self.bytes, self.skipped, self.adds_values, self.adds_pages) = (0, 0, false, false);
    }

    fn set(&mut self, name: Bytes, value: Option<Bytes>) {
        let name_bytes = packed_bytes(&name, None);
        self.bytes += packed_bytes(&name, value.as_deref());
        if let Some(old) = self.rows.insert(name, value) {
            self.bytes -= name_bytes + old.map_or(0, |it| it.len());
        }
    }
}

impl Evaluation<'_> {
    fn read(&mut self, name: &[u8]) -> Option<Bytes> {
        if let Some(row) = self.draft.rows.get(name) {
            self.effects.seen = self.effects.seen.max(row.index);
            return row.value.clone();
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
                let (index, revision) = self.draft.rows.last_delete(name);
                self.effects.seen = self.effects.seen.max(index);
                revision
            })?,
        };
        self.unless_expired(name, row).ok_or(self.revision)
    }

    fn unless_expired(&mut self, name: &[u8], row: Bytes) -> Option<Stored> {
        let stored = row::decode(row).map_err(|why| self.effects.failure = Some(why)).ok()?;
        // The clock is rounded down, so a key lasts through the millisecond of its deadline.
        if stored.expiry.is_some_and(|it| it.deadline_ms < self.now.deadline_ms) {
            self.effects.expired.insert(Bytes::copy_from_slice(name), ());
            return None;
        }
        Some(stored)
    }

    fn write(
        &mut self,
        key: Key,
        (kind, value): (Kind, &[u8]),
        revision: Revision,
        expiry: Option<Expiry>,
    ) {
        let (name, row) =
            row::encode(&row::name_of(self.job.position, key), kind, value, revision, expiry);
        self.spend(work_of(key, kind, value));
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
        self.spend(found.as_ref().map_or(ROW_WORK, |it| work_of(key, it.kind, &it.value)));
        if self.may_block {
            let expiry = found.as_ref().ok().and_then(|it| it.expiry);
            self.effects.reads.push((name, expiry.map(|it| it.deadline_ms)));
        }
        found
    }

    fn list(&mut self, database: u8, cursor: u64, count: usize) -> Listing {
        let lister = Lister::new(self.shelf, self.span, self.job.position, database, cursor, count);
        if self.is_over_limit(&[]) {
            return Listing::default();
        } else if self.warm_listings == 0 && !self.may_wait_for_disk {
            self.effects.cold_listing.get_or_insert(lister);
            return Listing::default();
        }
        self.warm_listings = self.warm_listings.saturating_sub(1);
        let read = lister.read(self.disk).map_err(|why| self.effects.failure = Some(why));
        let Ok(mut page) = read else { return Listing::default() };
        for (name, row) in self.draft.rows.iter() {
            if page.overlay(name, &row.value) {
                self.effects.seen = self.effects.seen.max(row.index);
            }
        }
        self.effects.rows.iter().for_each(|(name, value)| _ = page.overlay(name, value));
        self.spend(page.work);
        let keys = page.rows.into_iter().filter_map(|(name, row)| {
            Some((name.slice_ref(row::key_in(&name).name), self.unless_expired(&name, row)?))
        });
        Listing { keys: keys.collect(), next: page.next }
    }

    fn put(&mut self, key: Key, kind: Kind, value: &[u8], expiry: Option<Expiry>) {
        // Taking from a collection writes its pages anew, and must go on when the disk is full.
        self.effects.adds_values |= kind == Kind::String && key.database < PAGES;
        self.effects.adds_pages |= key.database == PAGES;
        self.write(key, (kind, value), self.revision, expiry);
    }

    fn grow(&mut self) {
        self.effects.adds_values = true;
    }

    fn prolong(&mut self, key: Key, stored: &Stored, expiry: Expiry) {
        self.write(key, (stored.kind, &stored.value), stored.revision, Some(expiry));
    }

    fn delete(&mut self, key: Key) {
        self.effects.set(Bytes::copy_from_slice(&row::name_of(self.job.position, key)), None);
    }

    fn roll_back(&mut self) {
        self.effects.drop_rows();
    }

    fn has_written(&self) -> bool {
        !self.effects.rows.is_empty()
    }

    fn may_have_pages(&self) -> bool {
        self.draft.group_state.has_pages || self.effects.adds_pages
    }

    fn seed(&self) -> u64 {
        self.seed
    }

    fn skip_revisions(&mut self, through: u64) {
        self.effects.skipped = through;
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
            || self.effects.expired.len() >= MAX_EXPIRED
            || self.effects.work > WORK_PER_BYTE * (room + self.job.program.len())
            || result.len() + self.effects.bytes > MAX_WRITE_BYTES
    }
}

fn work_of(key: Key, kind: Kind, value: &[u8]) -> usize {
    let is_of_tree = kind != Kind::String || key.database == PAGES;
    ROW_WORK + if is_of_tree { value.len() / PAGE_BYTES_PER_WORK } else { value.len() }
}
