//! What the store needs of a driver's storage, and what may go wrong with it.

use bytes::Bytes;

use crate::Row;

const MAX_UNSYNCED_BYTES: usize = 32 << 20;

/// The result of anything that reads storage.
pub type Fallible<T = ()> = Result<T, StorageError>;

/// The ordered rows that a node sees. It is for the driver to make them durable, a [`Batch`](crate::Batch) at a time.
pub trait Storage: Send {
    /// The row with this key.
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StorageError>;

    /// The rows from `from` up to but not including `until`, in key order. `from` is the lower.
    fn scan(&self, from: &[u8], until: &[u8]) -> RowIter<'_>;

    /// The same with the rows that have been deleted, but must still be stepped over. A reader can
    /// then stop among a million of those.
    fn walk(&self, from: &[u8], until: &[u8]) -> Walk<'_> {
        Box::new(self.scan(from, until).map(|row| row.map(|(key, value)| (key, Some(value)))))
    }

    /// Changes what is read from now on.
    fn set(&mut self, row: Row<'_>);

    /// The rows just set leave this many fewer bytes of values, so there may be room to win back.
    fn note_garbage(&mut self, _bytes: usize) {}

    /// Whether [`get`](Self::get) would give this row without waiting. If not, the row is durable,
    /// and the driver can read it elsewhere.
    fn is_at_hand(&self, _key: &[u8]) -> bool {
        true
    }

    /// Shows `visit` the row with this key, without copying it, if it is at hand.
    fn visit_at_hand(&self, key: &[u8], visit: &mut dyn FnMut(Option<&[u8]>)) {
        if let Some(Ok(value)) = self.is_at_hand(key).then(|| self.get(key)) {
            visit(value.as_deref());
        }
    }

    /// Whether any row may not be [at hand](Self::is_at_hand), so that a scan may have to wait.
    fn has_cold_rows(&self) -> bool {
        false
    }

    /// These rows are about to be read. Fetching them from memory together is quicker than one by one.
    fn warm(&self, _keys: &[&[u8]]) {}

    /// The driver has read this row elsewhere, and it is still the same. It is about to be needed.
    fn keep_at_hand(&mut self, _key: &[u8], _value: Option<Bytes>) {}

    /// The rows are just as a batch leaves them, so they may be saved as they are. All earlier
    /// batches are durable.
    fn between_batches(&mut self) {}

    /// With more than this waiting for the disk, further writes are put off.
    fn max_unsynced_bytes(&self) -> usize {
        MAX_UNSYNCED_BYTES
    }

    /// No value is added if more than this would then be waiting. A batch cannot be taken back, so
    /// one that the disk has no room for would keep out the removals that free it.
    fn room_for_values(&self) -> usize {
        usize::MAX
    }
}

/// Keys with their values.
pub type RowIter<'a> = Box<dyn Iterator<Item = Result<(Bytes, Bytes), StorageError>> + 'a>;

/// Rows in key order, with no value for one that has been deleted.
pub type Walk<'a> = Box<dyn Iterator<Item = Result<(Bytes, Option<Bytes>), StorageError>> + 'a>;

/// Storage failed, or returned something that was never written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("storage failed: {0}")]
pub struct StorageError(pub String);

impl From<prost::DecodeError> for StorageError {
    fn from(error: prost::DecodeError) -> Self {
        StorageError(format!("a row is damaged ({error})"))
    }
}

/// What may be wrong with a disk, apart from a batch that could not be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiskTrouble {
    /// Only its reserve is left. That is for removing values, and for handing keys off.
    Full(String),
    /// Nothing that is written now can be trusted to last.
    Failing(String),
}
