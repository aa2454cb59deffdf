//! Storage in memory, for nodes without a disk and for the simulator.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use crate::{Batch, RowIter, Storage, StorageError};

/// Rows in memory. Clones share them: the node reads one while the driver writes another.
#[derive(Clone, Debug, Default)]
pub struct MemoryStorage(Arc<Mutex<BTreeMap<Bytes, Bytes>>>);

impl MemoryStorage {
    /// Writes a batch.
    pub fn apply(&self, batch: &Batch) {
        let mut rows = self.rows();
        for (key, value) in batch {
            match value {
                Some(value) => rows.insert(key.clone(), value.clone()),
                None => rows.remove(key),
            };
        }
    }

    fn rows(&self) -> MutexGuard<'_, BTreeMap<Bytes, Bytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Storage for MemoryStorage {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StorageError> {
        Ok(self.rows().get(key).cloned())
    }

    fn scan(&self, from: &[u8], until: &[u8]) -> RowIter<'_> {
        let mut from = Included(Bytes::copy_from_slice(from));
        let until = Bytes::copy_from_slice(until);
        // Each step seeks afresh, so that no lock is held between steps.
        Box::new(std::iter::from_fn(move || {
            let rows = self.rows();
            let (key, value) = rows.range::<Bytes, _>((from.as_ref(), Excluded(&until))).next()?;
            from = Excluded(key.clone());
            Some(Ok((key.clone(), value.clone())))
        }))
    }
}
