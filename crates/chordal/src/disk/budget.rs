//! How the memory for rows, and the space on the disk, are shared out.

use super::space::Space;

#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The memory for each of the two generations, the tables' cache of blocks, and the cache of rows,
    /// which gives up to three quarters of it to the tables' guides.
    pub part_bytes: usize,
    /// For each of the two logs.
    pub log_bytes: usize,
    /// For writes that are on their way when the disk turns out to be full.
    pub unsynced_bytes: usize,
}

impl Budget {
    pub fn new(cache_bytes: usize, space: &Space) -> Budget {
        let in_memory = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        Budget {
            part_bytes: cache_bytes / 4,
            log_bytes: cache_bytes.min(in_memory(space.file_bytes())),
            unsynced_bytes: in_memory(space.reserve() / 4),
        }
    }
}
