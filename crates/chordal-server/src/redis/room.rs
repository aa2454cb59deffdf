//! A bound on the memory that replies take while they are being gathered.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chordal_commands::redis::reply::{Reply, error};

const MAX_REPLY_BYTES: usize = 256 << 20;

/// Several commands may share it.
pub struct Room {
    bytes: usize,
    taken: AtomicUsize,
}

impl Room {
    pub fn of(bytes: usize) -> Room {
        Room { bytes, taken: AtomicUsize::new(0) }
    }

    pub fn for_one_reply() -> Room {
        Room::of(MAX_REPLY_BYTES)
    }

    /// Counts one more item of a reply, and fails if it does not fit.
    pub fn take(&self, item: &[u8]) -> Result<(), Reply> {
        self.taken.fetch_add(item.len() + size_of::<Reply>(), Relaxed);
        if self.is_spent() {
            return Err(error(format_args!(
                "the reply would be over the limit of {} MiB",
                self.bytes >> 20
            )));
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.taken.load(Relaxed) > self.bytes
    }
}
