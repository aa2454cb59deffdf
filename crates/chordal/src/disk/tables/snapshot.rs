//! The tables as readers see them. The tree's own reads take a lock that it holds across syncs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use lsm_tree::merge::Merger;
use lsm_tree::mvcc_stream::MvccStream;
use lsm_tree::table::filter::standard_bloom;
use lsm_tree::{
    AbstractTree, AnyTree, DescriptorTable, InternalValue, Slice, Table, TableId, TreeId,
};
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::common::LATEST;
use super::guide::Guide;
use crate::disk::errors::Fallible;

const POLL: Duration = Duration::from_micros(100);

type Entries = Box<dyn Iterator<Item = lsm_tree::Result<InternalValue>>>;

pub(super) struct Snapshot {
    /// The newest first. The tables of a run are in order, and do not overlap.
    pub runs: Vec<Vec<Table>>,
    /// Each is read when it is first needed, and is kept for as long as its table.
    pub guides: HashMap<TableId, Arc<OnceLock<Option<Guide>>>>,
    pub files: Option<Arc<DescriptorTable>>,
    pub tree_id: TreeId,
}

impl Snapshot {
    pub fn of(tree: &AnyTree) -> Snapshot {
        let version = tree.current_version();
        let runs = version.iter_levels().flat_map(|level| level.iter()).map(|run| run.to_vec());
        Snapshot {
            runs: runs.collect(),
            guides: version.iter_tables().map(|it| (it.id(), Arc::default())).collect(),
            files: tree.tree_config().descriptor_table.clone(),
            tree_id: tree.id(),
        }
    }

    pub fn get(&self, key: &[u8]) -> lsm_tree::Result<Option<Slice>> {
        Ok(newest_in(&self.runs, key)?.filter(|it| !it.is_tombstone()).map(|it| it.value))
    }

    /// The newest entry of each key, tombstones too, which the tree's own scan steps over without end.
    pub fn walk(&self, from: &[u8], until: &[u8]) -> Entries {
        let range = Slice::from(from)..Slice::from(until);
        let of_run = |run: &Vec<Table>| {
            let first = run.partition_point(|it| **it.metadata.key_range.max() < *from);
            let tables =
                run[first..].iter().take_while(|it| **it.metadata.key_range.min() < *until);
            let (tables, range) = (Vec::from_iter(tables.cloned()), range.clone());
            tables.into_iter().flat_map(move |table| table.range(range.clone()))
        };
        Box::new(MvccStream::new(Merger::new(self.runs.iter().map(of_run).collect())))
    }
}

/// The entry for `key` in the first of `runs` that has one. It may be a tombstone.
pub(super) fn newest_in(
    runs: &[Vec<Table>],
    key: &[u8],
) -> lsm_tree::Result<Option<InternalValue>> {
    let hash = standard_bloom::Builder::get_hash(key);
    for table in runs.iter().filter_map(|run| table_for(run, key)) {
        if let Some(entry) = table.get(key, LATEST, hash)? {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}

/// The one table of `run` that may have `key`.
pub(super) fn table_for<'a>(run: &'a [Table], key: &[u8]) -> Option<&'a Table> {
    let place = run.partition_point(|table| **table.metadata.key_range.max() < *key);
    run.get(place).filter(|it| it.metadata.key_range.contains_key(key))
}

/// The latest snapshot.
pub(super) struct Published {
    snapshot: RwLock<Snapshot>,
    /// Keeps an older snapshot from replacing a newer.
    renewing: Mutex<()>,
    /// Background readers overlap, and without this a writer might never find a gap between them.
    gate: RwLock<()>,
}

impl Published {
    pub fn new(snapshot: Snapshot) -> Published {
        Published {
            snapshot: RwLock::new(snapshot),
            renewing: Mutex::default(),
            gate: RwLock::default(),
        }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.snapshot.read()
    }

    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, Snapshot>> {
        self.snapshot.try_read()
    }

    /// Runs `read`, but lets a waiting writer go first.
    pub fn giving_way<T>(&self, read: impl FnOnce() -> T) -> T {
        let _gate = self.gate.read();
        read()
    }

    pub fn renew(&self, tree: &AnyTree) {
        let _renewing = self.renewing.lock();
        let mut snapshot = Snapshot::of(tree);
        // There may be room now for one that could not be read.
        let has_failed = |guide: &OnceLock<_>| matches!(guide.get(), Some(None));
        for (id, guide) in self.read().guides.iter().filter(|(_, it)| !has_failed(it)) {
            snapshot.guides.entry(*id).and_modify(|it| *it = guide.clone());
        }
        _ = self.replace(|| Ok(snapshot));
    }

    /// Runs `next` while nobody reads.
    pub fn replace(&self, next: impl FnOnce() -> Fallible<Snapshot>) -> Fallible {
        let gate = self.gate.write();
        let mut snapshot = self.write();
        let old = std::mem::replace(&mut *snapshot, next()?);
        // Dropping the old one may delete files, which readers need not wait for.
        drop((snapshot, gate, old));
        Ok(())
    }

    /// It never queues, since that would block a reader that reads again in the midst of a scan.
    fn write(&self) -> RwLockWriteGuard<'_, Snapshot> {
        loop {
            match self.snapshot.try_write() {
                Some(snapshot) => return snapshot,
                None => std::thread::sleep(POLL),
            }
        }
    }
}
