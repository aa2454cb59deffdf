//! A bound on the copies that several watches keep.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Error;

/// About what a key or a value takes besides its bytes.
const OVERHEAD_BYTES: usize = 512;

/// Clones share the bound.
#[derive(Clone)]
pub struct WatchMemory {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// What one watch takes. It is given back when it is dropped.
pub(super) struct MemoryShare {
    memory: WatchMemory,
    bytes: usize,
    /// It has grown while the bound was passed.
    is_too_large: bool,
}

impl WatchMemory {
    /// With room for this many bytes.
    pub fn new(limit: usize) -> WatchMemory {
        WatchMemory { used: Arc::default(), limit }
    }

    pub(super) fn share(&self) -> MemoryShare {
        MemoryShare { memory: self.clone(), bytes: 0, is_too_large: false }
    }
}

impl MemoryShare {
    pub fn another(&self) -> MemoryShare {
        self.memory.share()
    }

    pub fn add(&mut self, key_or_value: &[u8]) {
        let bytes = OVERHEAD_BYTES + key_or_value.len();
        self.bytes += bytes;
        self.is_too_large |= self.memory.used.fetch_add(bytes, Relaxed) + bytes > self.memory.limit;
    }

    pub fn remove(&mut self, key_or_value: &[u8]) {
        let bytes = self.bytes.min(OVERHEAD_BYTES + key_or_value.len());
        self.bytes -= bytes;
        self.memory.used.fetch_sub(bytes, Relaxed);
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.is_too_large {
            let limit = self.memory.limit >> 20;
            return Err(Error::refused(format!(
                "the watched keys would take over {limit} MiB of the node's memory; watch a longer prefix"
            )));
        }
        Ok(())
    }
}

impl Drop for MemoryShare {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.bytes, Relaxed);
    }
}
