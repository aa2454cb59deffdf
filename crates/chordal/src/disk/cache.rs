//! Rows that were lately read from the tables, or found not to be there.

use bytes::Bytes;
use foldhash::fast::RandomState;
use quick_cache::unsync::{Cache, DefaultLifecycle};

const OVERHEAD_BYTES: usize = 150;

pub(super) struct RowCache {
    rows: Cache<Box<[u8]>, Option<Bytes>, RowWeighter, RandomState>,
    /// A write reads its row first. That one waits here, so that it pushes no other out in vain.
    newest: Option<(Box<[u8]>, Option<Bytes>)>,
}

#[derive(Clone)]
struct RowWeighter;

impl quick_cache::Weighter<Box<[u8]>, Option<Bytes>> for RowWeighter {
    fn weight(&self, key: &Box<[u8]>, value: &Option<Bytes>) -> u64 {
        (key.len() + value.as_ref().map_or(0, Bytes::len) + OVERHEAD_BYTES) as u64
    }
}

impl RowCache {
    pub fn new(bytes: usize) -> RowCache {
        let (hasher, lifecycle) = (RandomState::default(), DefaultLifecycle::default());
        RowCache {
            rows: Cache::with(bytes / 512, bytes as u64, RowWeighter, hasher, lifecycle),
            newest: None,
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<&Option<Bytes>> {
        match &self.newest {
            Some((newest, value)) if **newest == *key => Some(value),
            _ => self.rows.get(key),
        }
    }

    /// It does not count as a use of the row.
    pub fn has(&self, key: &[u8]) -> bool {
        self.newest.as_ref().is_some_and(|(newest, _)| **newest == *key)
            || self.rows.contains_key(key)
    }

    pub fn resize(&mut self, bytes: usize) {
        if self.rows.capacity() != bytes as u64 {
            self.rows.set_capacity(bytes as u64);
        }
    }

    /// It must not have the key already.
    pub fn insert(&mut self, key: &[u8], value: Option<Bytes>) {
        if let Some((key, value)) = self.newest.replace((key.into(), value)) {
            self.rows.insert(key, value);
        }
    }

    /// Returns what it had.
    pub fn remove(&mut self, key: &[u8]) -> Option<Option<Bytes>> {
        let newest = self.newest.take_if(|(newest, _)| **newest == *key);
        newest.or_else(|| self.rows.remove(key)).map(|(_, value)| value)
    }
}
