//! Reading many single rows together, by the tables' guides. What the system has cached is taken at
//! once, and the device is asked for all the rest before any of it is waited for.

use std::fs::File;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use lsm_tree::table::filter::standard_bloom;
use lsm_tree::table::{Block, BlockHandle, BlockOffset, DataBlock};
use lsm_tree::{InternalValue, Table};

use super::common::{LATEST, describe, owned};
use super::guide::{BlockLocation, Guide};
use super::snapshot::{Snapshot, table_for};
use super::tree::Tables;
use crate::disk::errors::Fallible;

/// A read that has to wait for the device has none yet.
type Attempt<T> = lsm_tree::Result<Poll<T>>;

struct Reader<'a> {
    tables: &'a Tables,
    snapshot: &'a Snapshot,
    may_wait: bool,
    buffer: Vec<u8>,
}

impl Tables {
    /// The row with each key. Their blocks are not cached.
    pub fn get_all(&self, keys: &[Bytes]) -> Vec<Fallible<Option<Bytes>>> {
        let snapshot = &*self.published.read();
        let mut reader = Reader { tables: self, snapshot, may_wait: false, buffer: Vec::new() };
        let attempts = Vec::from_iter(keys.iter().map(|key| reader.get(key)));
        reader.may_wait = true;
        let finish = |(mut attempt, key): (Attempt<_>, &Bytes)| loop {
            match attempt.map_err(describe)? {
                Poll::Ready(row) => return Ok(row),
                Poll::Pending => attempt = reader.get(key),
            }
        };
        attempts.into_iter().zip(keys).map(finish).collect()
    }

    /// Whether the guides that are in memory rule the key out. It never waits.
    pub fn surely_lack(&self, key: &[u8]) -> bool {
        let Some(snapshot) = self.published.try_read() else { return false };
        let hash = standard_bloom::Builder::get_hash(key);
        snapshot.runs.iter().filter_map(|run| table_for(run, key)).all(|table| {
            let guide = snapshot.guides.get(&table.id()).and_then(|it| it.get()?.as_ref());
            guide.is_some_and(|it| matches!(it.find(key, hash), Ok(BlockLocation::Nowhere)))
        })
    }
}

impl Reader<'_> {
    fn get(&mut self, key: &[u8]) -> Attempt<Option<Bytes>> {
        let hash = standard_bloom::Builder::get_hash(key);
        for table in self.snapshot.runs.iter().filter_map(|run| table_for(run, key)) {
            let found = self.get_from(table, key, hash)?;
            if !matches!(found, Poll::Ready(None)) {
                return Ok(
                    found.map(|it| it.filter(|it| !it.is_tombstone()).map(|it| owned(it.value)))
                );
            }
        }
        Ok(Poll::Ready(None))
    }

    fn get_from(&mut self, table: &Table, key: &[u8], hash: u64) -> Attempt<Option<InternalValue>> {
        let read = || Guide::read(table, &*self.file_of(table).ok()?, &self.tables.guide_room);
        let guide =
            self.snapshot.guides.get(&table.id()).and_then(|it| it.get_or_init(read).as_ref());
        match guide.map_or(Ok(BlockLocation::Unknown), |it| it.find(key, hash))? {
            BlockLocation::Nowhere => return Ok(Poll::Ready(None)),
            BlockLocation::In { offset, bytes, or_next } => {
                let block = self.block(table, offset, bytes)?;
                let found = block.map(|it| DataBlock::new(it).point_read(key, LATEST));
                if !(or_next && matches!(found, Poll::Ready(None))) {
                    return Ok(found);
                }
            }
            BlockLocation::Unknown => {}
        }
        table.get(key, LATEST, hash).map(Poll::Ready)
    }

    fn block(&mut self, table: &Table, offset: u64, bytes: usize) -> Attempt<Block> {
        let (file, compression) = (self.file_of(table)?, table.metadata.data_block_compression);
        if self.may_wait {
            let handle = BlockHandle::new(BlockOffset(offset), bytes as u32);
            return Block::from_file(&file, handle, compression).map(Poll::Ready);
        }
        self.buffer.resize(bytes, 0);
        match read_cached(&file, offset, &mut self.buffer) {
            Poll::Ready(()) => {
                Block::from_reader(&mut &self.buffer[..], compression).map(Poll::Ready)
            }
            Poll::Pending => Ok(Poll::Pending),
        }
    }

    /// It shares the tree's open files, which are bounded in number.
    fn file_of(&self, table: &Table) -> std::io::Result<Arc<File>> {
        let Snapshot { files, tree_id, .. } = self.snapshot;
        let id = (*tree_id, table.id()).into();
        if let Some(file) = files.as_ref().and_then(|it| it.access_for_table(&id)) {
            return Ok(file);
        }
        let file = Arc::new(File::open(&*table.path)?);
        files.as_ref().inspect(|it| it.insert_for_table(id, file.clone()));
        Ok(file)
    }
}

/// Fills `buffer` if that takes no waiting, and else has the system begin to read it.
#[cfg(target_os = "linux")]
fn read_cached(file: &File, offset: u64, buffer: &mut [u8]) -> Poll<()> {
    use rustix::fs::{Advice, fadvise};
    use rustix::io::{IoSliceMut, ReadWriteFlags, preadv2};
    let bytes = buffer.len();
    if preadv2(file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) == Ok(bytes) {
        return Poll::Ready(());
    }
    _ = fadvise(file, offset, std::num::NonZero::new(bytes as u64), Advice::WillNeed);
    Poll::Pending
}

#[cfg(not(target_os = "linux"))]
fn read_cached(_: &File, _: u64, _: &mut [u8]) -> Poll<()> {
    Poll::Pending
}
