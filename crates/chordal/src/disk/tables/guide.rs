//! A table's filter and index, whole in memory, so that reading a head takes one block and no cache.
//!
//! The tree searches both by whole keys, a part at a time. But a head's key begins with a hash, so its
//! first eight bytes tell nearly as much, and take a quarter of the room.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lsm_tree::table::filter::block::FilterBlock;
use lsm_tree::table::{Block, BlockHandle, BlockOffset, IndexBlock};
use lsm_tree::{CompressionType, Table};

use crate::disk::generation::start_of;

/// So many fences fill a line of the processor's cache.
const FANOUT: usize = 8;
/// A fence, its share of those above it, and an offset.
const BYTES_PER_BLOCK: usize = 14;

pub(super) struct Guide {
    filter_ends: Fences,
    filters: Vec<FilterBlock>,
    block_ends: Fences,
    /// Where each block begins in the file, and then where the last ends.
    offsets: Vec<u32>,
    _loan: Loan,
}

/// The start of the last key of each part, in order.
struct Fences {
    all: Vec<u64>,
    /// The last of every few, so that a search misses the processor's cache once a level.
    above: Option<Box<Fences>>,
}

/// Where a key is, if the table has it.
#[derive(Debug, PartialEq)]
pub(super) enum BlockLocation {
    Nowhere,
    /// If it is `or_next`, the block's last key begins just like it.
    In {
        offset: u64,
        bytes: usize,
        or_next: bool,
    },
    /// Several blocks end in keys that begin like it.
    Unknown,
}

/// The memory that all guides share.
pub(super) struct GuideRoom {
    bytes: usize,
    taken: AtomicUsize,
}

struct Loan(Arc<GuideRoom>, usize);

impl Guide {
    /// There is none if there is no room, or if anything is amiss, which the tree will then report.
    pub fn read(table: &Table, file: &File, room: &Arc<GuideRoom>) -> Option<Guide> {
        let blocks = usize::try_from(table.metadata.data_block_count).ok()?;
        let _loan =
            room.lend(table.filter_size() as usize + blocks.checked_mul(BYTES_PER_BLOCK)?)?;
        let parts = |handle| parts_listed_in(file, handle, table.metadata.index_block_compression);

        let (mut filter_ends, mut filters) = (Vec::new(), Vec::new());
        for (end, handle) in parts(table.regions.filter_tli?)? {
            filter_ends.push(end);
            let block = Block::from_file(file, handle, CompressionType::None).ok()?;
            filters.push(FilterBlock::new(block));
        }

        let (mut block_ends, mut offsets) =
            (Vec::with_capacity(blocks), Vec::with_capacity(blocks + 1));
        offsets.push(0);
        for (_, part) in parts(table.regions.index.and(Some(table.regions.tli))?)? {
            for (end, handle) in parts(part)? {
                let offset = offsets.last().filter(|it| u64::from(**it) == *handle.offset())?;
                offsets.push(handle.size().checked_add(*offset)?);
                block_ends.push(end);
            }
        }
        let [filter_ends, block_ends] = [filter_ends, block_ends].map(Fences::of);
        Some(Guide { filter_ends, filters, block_ends, offsets, _loan })
    }

    /// `hash` is the filter's, of `key`.
    pub fn find(&self, key: &[u8], hash: u64) -> lsm_tree::Result<BlockLocation> {
        let start = start_of(key);
        let part = self.filter_ends.count_below(start);
        if self.filter_ends.all.get(part).is_some_and(|end| *end != start)
            && !self.filters[part].maybe_contains_hash(hash)?
        {
            return Ok(BlockLocation::Nowhere);
        }
        let block = self.block_ends.count_below(start);
        Ok(match self.block_ends.all[block..] {
            [] => BlockLocation::Nowhere,
            [_, next, ..] if next == start => BlockLocation::Unknown,
            [end, ..] => BlockLocation::In {
                offset: self.offsets[block].into(),
                bytes: (self.offsets[block + 1] - self.offsets[block]) as usize,
                or_next: end == start,
            },
        })
    }
}

impl Fences {
    fn of(all: Vec<u64>) -> Fences {
        let lasts = || all.iter().skip(FANOUT - 1).step_by(FANOUT).copied().collect();
        Fences { above: (all.len() > FANOUT).then(|| Box::new(Fences::of(lasts()))), all }
    }

    fn count_below(&self, start: u64) -> usize {
        let passed = self.above.as_ref().map_or(0, |above| FANOUT * above.count_below(start));
        passed + self.all[passed..].iter().take(FANOUT).filter(|end| **end < start).count()
    }
}

/// What an index block lists, each with the start of its last key.
fn parts_listed_in(
    file: &File,
    handle: BlockHandle,
    compression: CompressionType,
) -> Option<Vec<(u64, BlockHandle)>> {
    let index = IndexBlock::new(Block::from_file(file, handle, compression).ok()?);
    let items = index.iter().map(|item| {
        let key = index.as_slice().get(item.end_key.0..item.end_key.1);
        let whole = key.filter(|_| item.prefix.is_none())?;
        Some((start_of(whole), BlockHandle::new(BlockOffset(*item.offset), item.size)))
    });
    items.collect()
}

impl GuideRoom {
    pub fn of(bytes: usize) -> Arc<GuideRoom> {
        Arc::new(GuideRoom { bytes, taken: AtomicUsize::new(0) })
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    fn lend(self: &Arc<Self>, bytes: usize) -> Option<Loan> {
        let more = |taken: usize| taken.checked_add(bytes).filter(|it| *it <= self.bytes);
        self.taken.fetch_update(Relaxed, Relaxed, more).ok().map(|_| Loan(self.clone(), bytes))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(self.1, Relaxed);
    }
}
