//! Opening the tree, reading it, adding to it and merging it.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use chordal_core::{Row, RowIter, Storage, StorageError, Walk};
use lsm_tree::compaction::{Choice, CompactionStrategy, Leveled};
use lsm_tree::config::{CompressionPolicy, PinningPolicy};
use lsm_tree::{AbstractTree, AnyTree, Cache, DescriptorTable, SequenceNumberCounter};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::common::{
    COMPRESSION, COUNT_ROW, LATEST, TABLES_FOLDER, describe, owned, remove_draft, remove_former,
};
use super::guide::GuideRoom;
use super::interruption::Interruption;
use super::snapshot::{Published, Snapshot};
use super::strays;
use crate::base::open_files::OpenFiles;
use crate::disk::directory::sync_names;
use crate::disk::errors::{Fallible, damaged, of_io};

/// Clones share them.
#[derive(Clone)]
pub(in crate::disk) struct Tables {
    /// Adding and merging share it. Opening it anew takes it whole.
    pub(super) tree: Arc<RwLock<AnyTree>>,
    pub(super) published: Arc<Published>,
    pub(super) path: Arc<Path>,
    pub(super) guide_room: Arc<GuideRoom>,
    pub interruption: Interruption,
    cache_bytes: usize,
}

/// What came of an attempt to merge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::disk) enum Merge {
    Some,
    All,
    NotDue,
    NoRoom,
}

impl Tables {
    /// The tree takes a directory that lacks this file for a new one.
    pub fn check_files(path: &Path) -> Fallible {
        let file = path.join("current");
        if file.exists() { Ok(()) } else { Err(StorageError(format!("{file:?} is missing"))) }
    }

    pub fn open(path: &Path, cache_bytes: usize) -> Fallible<Tables> {
        remove_former(path);
        sync_folders(path)?;
        let interruption = Interruption::default();
        let tree = open_tree(path, cache_bytes, &interruption)?;
        Ok(Tables {
            interruption,
            published: Arc::new(Published::new(Snapshot::of(&tree))),
            tree: Arc::new(RwLock::new(tree)),
            path: path.into(),
            guide_room: GuideRoom::of(cache_bytes / 4 * 3),
            cache_bytes,
        })
    }

    pub fn get(&self, key: &[u8]) -> Fallible<Option<Bytes>> {
        Ok(self.published.read().get(key).map_err(describe)?.map(owned))
    }

    /// The memory that the guides take now.
    pub fn guide_bytes(&self) -> usize {
        self.guide_room.taken()
    }

    /// Reads, on a thread that may wait for a checkpoint or a merge to show.
    pub fn giving_way<T>(&self, read: impl FnOnce() -> T) -> T {
        self.published.giving_way(read)
    }

    pub fn walk(&self, from: &[u8], until: &[u8]) -> Walk<'_> {
        let snapshot = self.published.read();
        Box::new(snapshot.walk(from, until).map(move |row| {
            let _in_use = &snapshot;
            let row = row.map_err(describe)?;
            let value = (!row.is_tombstone()).then(|| Bytes::from_owner(row.value));
            Ok((Bytes::from_owner(row.key.user_key), value))
        }))
    }

    pub fn last_batch(&self) -> Fallible<u64> {
        let row = self.get(COUNT_ROW)?;
        Ok(row.and_then(|row| row.first_chunk().copied()).map_or(0, u64::from_be_bytes))
    }

    /// Adds `rows`, which are in order, durably and all at once.
    pub fn add<'a>(&self, last_batch: u64, rows: impl Iterator<Item = Row<'a>>) -> Fallible {
        self.change(|tree| {
            let mut table = tree.ingestion()?;
            table.write(COUNT_ROW, last_batch.to_be_bytes())?;
            for (key, value) in rows {
                match value {
                    Some(value) => table.write(key, value)?,
                    None => table.write_tombstone(key)?,
                }
            }
            table.finish()
        })
    }

    /// How many checkpoints have not been merged with the rest. A read may have to look in each.
    pub fn unmerged(&self) -> usize {
        self.shared().l0_run_count()
    }

    /// By its count of rows, or by this estimate of the bytes.
    pub fn is_a_quarter_dead(&self, garbage_bytes: u64) -> bool {
        let tree = self.shared();
        tree.tombstone_count() > tree.approximate_len() as u64 / 4
            || garbage_bytes > tree.disk_space() / 4
    }

    /// Merges tables into ones of `table_bytes`, if any are due and `room` holds a copy of them.
    /// Only one thread may call it.
    pub fn merge(&self, is_all_due: bool, table_bytes: u64, room: u64) -> Fallible<Merge> {
        self.change(|tree| {
            if is_all_due && tree.disk_space() <= room {
                return tree.major_compact(table_bytes, LATEST).map(|()| Merge::All);
            }
            let strategy = Leveled::default().with_table_target_size(table_bytes);
            let needed =
                match strategy.choose(&tree.current_version(), tree.tree_config(), &<_>::default())
                {
                    Choice::DoNothing if is_all_due => return Ok(Merge::NoRoom),
                    Choice::DoNothing => return Ok(Merge::NotDue),
                    Choice::Merge(input) => {
                        let version = tree.current_version();
                        let inputs =
                            version.iter_tables().filter(|it| input.table_ids.contains(&it.id()));
                        inputs.map(|table| table.metadata.file_size).sum()
                    }
                    Choice::Move(_) | Choice::Drop(_) => 0,
                };
            if needed > room {
                return Ok(Merge::NoRoom);
            }
            let before = tree.current_version().id();
            tree.compact(Arc::new(strategy), LATEST)?;
            Ok(if tree.current_version().id() == before { Merge::NotDue } else { Merge::Some })
        })
    }

    /// Lets readers see the change, or cleans up after it.
    pub(super) fn change<T>(
        &self,
        change: impl FnOnce(&AnyTree) -> lsm_tree::Result<T>,
    ) -> Fallible<T> {
        let tree = self.shared();
        let before = tree.current_version().id();
        let result = change(&tree).map_err(describe);
        if tree.current_version().id() != before {
            self.published.renew(&tree);
        }
        drop(tree);
        if result.is_err() {
            // The tree keeps what it wrote in vain until it is next opened, which may fill the disk.
            _ = self.reopen(&mut self.exclusive(), || Ok(()), || ());
        }
        result
    }

    /// Opens the tree anew after `change_files`. Readers wait for both.
    /// If it does not open, `undo` gives the old tree its files back.
    pub(super) fn reopen(
        &self,
        tree: &mut AnyTree,
        change_files: impl FnOnce() -> Fallible,
        undo: impl FnOnce(),
    ) -> Fallible {
        Tables::check_files(&self.path).and_then(|()| sync_folders(&self.path))?;
        // It is dropped once readers can go on.
        let mut old_tree = None;
        self.published.replace(|| {
            change_files()?;
            let opened = open_tree(&self.path, self.cache_bytes, &self.interruption);
            old_tree = Some(std::mem::replace(tree, opened.inspect_err(|_| undo())?));
            Ok(Snapshot::of(tree))
        })
    }

    pub(super) fn shared(&self) -> RwLockReadGuard<'_, AnyTree> {
        self.tree.read()
    }

    pub(super) fn exclusive(&self) -> RwLockWriteGuard<'_, AnyTree> {
        self.tree.write()
    }
}

/// The rows as of the last checkpoint, for rehearsals, which write nothing.
impl Storage for Tables {
    fn get(&self, key: &[u8]) -> Fallible<Option<Bytes>> {
        Tables::get(self, key)
    }

    fn scan(&self, from: &[u8], until: &[u8]) -> RowIter<'_> {
        without_deleted(Tables::walk(self, from, until))
    }

    fn walk(&self, from: &[u8], until: &[u8]) -> Walk<'_> {
        Tables::walk(self, from, until)
    }

    fn set(&mut self, _: Row<'_>) {}
}

pub(in crate::disk) fn without_deleted(rows: Walk<'_>) -> RowIter<'_> {
    Box::new(rows.filter_map(|row| row.map(|(key, value)| Some((key, value?))).transpose()))
}

/// Opening the tree deletes what its list of tables has replaced. So that list must be durable,
/// though whoever wrote it may have been killed before the sync.
fn sync_folders(path: &Path) -> Fallible {
    let folders = [path.join(TABLES_FOLDER), path.into()];
    folders.iter().filter(|it| it.exists()).try_for_each(|it| sync_names(it)).map_err(of_io)
}

fn open_tree(path: &Path, cache_bytes: usize, interruption: &Interruption) -> Fallible<AnyTree> {
    remove_draft(path);
    strays::move_out(&path.join(TABLES_FOLDER), &path.with_file_name("strays"))?;
    let [next, visible] = std::array::from_fn(|_| SequenceNumberCounter::default());
    let files = DescriptorTable::new(OpenFiles::share_out().tables);
    // Filters and indexes come in small parts through the cache, so memory does not grow with the keys.
    // A whole filter would not fit a shard of the cache, on a machine with many cores.
    let config = lsm_tree::Config::new(path, next.clone(), visible)
        .use_cache(Arc::new(Cache::with_capacity_bytes(cache_bytes as u64)))
        .with_compaction_filter_factory(Some(Arc::new(interruption.clone())))
        .use_descriptor_table(Some(Arc::new(files)))
        .data_block_compression_policy(CompressionPolicy::all(COMPRESSION))
        .filter_block_partitioning_policy(PinningPolicy::all(true))
        .index_block_partitioning_policy(PinningPolicy::all(true));
    // The tree asserts some things of its files that damage can make untrue.
    let tree = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()))
        .map_err(|_| damaged())?
        .map_err(describe)?;
    next.set(tree.get_highest_persisted_seqno().map_or(0, |last| last.saturating_add(1)));
    Ok(tree)
}
