//! A key's head row: its small set of entries, or totals that stand for a large one.

use prost::Message;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::wire::disk::Head;
use crate::wire::store::{Entry, Stamp};

const MAX_INLINE_ENTRIES: usize = 16;
const MAX_INLINE_BYTES: usize = 2048;

pub(super) fn fits_inline(entries: &[Entry]) -> bool {
    entries.len() <= MAX_INLINE_ENTRIES
        && entries.iter().map(Entry::encoded_len).sum::<usize>() <= MAX_INLINE_BYTES
}

impl Head {
    /// Equal on two replicas when they have the same record. It does not depend on the time.
    pub(super) fn digest(&self, key: &[u8]) -> u64 {
        let Stamp { time, node } = self.cleared.unwrap_or_default();
        xxh3_64_with_seed(key, hash([time, node, self.entry_digests]))
    }

    /// When the key's last value stops being visible.
    pub(super) fn visible_until_ms(&self) -> u64 {
        if self.permanent > 0 { u64::MAX } else { self.last_expiry_ms }
    }

    pub(super) fn count_in(&mut self, entry: &Entry) {
        self.entry_digests = self.entry_digests.wrapping_add(digest(entry));
        self.permanent += u64::from(is_permanent(entry));
        self.last_expiry_ms = self.last_expiry_ms.max(expiry_ms(entry));
    }

    /// `last_expiry_ms` cannot be undone this way: the caller finds it again if it must.
    pub(super) fn count_out(&mut self, entry: &Entry) {
        self.entry_digests = self.entry_digests.wrapping_sub(digest(entry));
        self.permanent = self.permanent.saturating_sub(is_permanent(entry).into());
    }
}

/// When a value with a lifetime expires; 0 for other entries.
pub(super) fn expiry_ms(entry: &Entry) -> u64 {
    if is_permanent(entry) { 0 } else { entry.visible_until_ms() }
}

fn is_permanent(entry: &Entry) -> bool {
    entry.visible_until_ms() == u64::MAX
}

fn digest(entry: &Entry) -> u64 {
    let Entry { fingerprint, stamp, .. } = entry;
    hash([fingerprint.a, fingerprint.b, stamp.time, stamp.node, entry.visible_until_ms()])
}

fn hash<const N: usize>(words: [u64; N]) -> u64 {
    xxh3_64(words.map(u64::to_be_bytes).as_flattened())
}
