//! A key's head row: its small set of entries, or totals that stand for a large one.

use prost::Message;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::model::moment::Moment;
use crate::{Entry, Stamp};

const MAX_INLINE_ENTRIES: usize = 16;
pub(super) const MAX_INLINE_BYTES: usize = 2048;
/// A set with more entries is not read through to find its last expiry.
const MAX_SEARCHED_ENTRIES: u64 = 256;
/// An expired value that is no longer than this is not worth a write to shed its bytes.
pub(super) const MAX_KEPT_BYTES: usize = 64;

/// One key on disk. A small set lives here whole, and costs one read.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Head {
    /// As in [`Record`](crate::Record).
    #[prost(message, optional, tag = "1")]
    pub cleared: Option<Stamp>,
    /// The highest stamp that the key has had.
    #[prost(message, required, tag = "2")]
    pub highest: Stamp,
    /// The entries, unless they have spilled.
    #[prost(message, repeated, tag = "3")]
    pub inline: Vec<Entry>,
    /// Present if the entries have a row each. A set that is deleted and filled again gets a new one.
    #[prost(fixed64, optional, tag = "4")]
    pub generation: Option<u64>,
    /// The wrapping sum of the entries' digests.
    #[prost(fixed64, required, tag = "5")]
    pub entry_digests: u64,
    /// How many values have no lifetime.
    #[prost(uint64, required, tag = "6")]
    pub permanent: u64,
    /// How many have one, expired or not.
    #[prost(uint64, required, tag = "7")]
    pub expiring: u64,
    /// When the last of those expires, or 0. In a large set that value may have been removed.
    #[prost(uint64, required, tag = "8")]
    pub last_expiry_ms: u64,
    /// How many expire just then.
    #[prost(uint64, required, tag = "9")]
    pub expiring_last: u64,
    /// All entries, tombstones included.
    #[prost(uint64, required, tag = "10")]
    pub entries: u64,
    /// No tombstone, and no value with a lifetime, is from an earlier epoch. Absent if there is none.
    #[prost(uint64, optional, tag = "11")]
    pub mortal_since: Option<u64>,
    /// Of a spilled set: the wrapping sum of the digests of the tombstones that it keeps apart.
    #[prost(fixed64, tag = "12")]
    pub tombstone_digests: u64,
    /// Of a spilled set: no value that has bytes to shed expires earlier. Absent if there is none.
    #[prost(uint64, optional, tag = "13")]
    pub first_expiry_ms: Option<u64>,
}

/// How old the oldest garbage of some keys may be, or will be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Oldest {
    /// Nothing can be collected until this epoch is behind the horizon.
    pub epoch: u64,
    /// No value can shed its bytes until this time is long past.
    pub expiry_ms: u64,
}

impl Oldest {
    pub const NONE: Oldest = Oldest { epoch: u64::MAX, expiry_ms: u64::MAX };

    pub fn and(self, other: Oldest) -> Oldest {
        Oldest {
            epoch: self.epoch.min(other.epoch),
            expiry_ms: self.expiry_ms.min(other.expiry_ms),
        }
    }

    pub fn is_due(self, at: &Moment) -> bool {
        self.epoch < at.horizon || self.expiry_ms < at.long_expired_ms
    }
}

/// As much of a [`Head`] as its digest is made from. It reads the same row, and skips the values.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Digested {
    #[prost(message, optional, tag = "1")]
    pub cleared: Option<Stamp>,
    #[prost(fixed64, required, tag = "5")]
    pub entry_digests: u64,
}

pub(crate) fn fits_inline(entries: &[Entry]) -> bool {
    entries.len() <= MAX_INLINE_ENTRIES
        && entries.iter().map(Entry::encoded_len).sum::<usize>() <= MAX_INLINE_BYTES
}

impl Digested {
    pub(crate) fn digest(&self, key: &[u8]) -> u64 {
        let Stamp { time, node, .. } = self.cleared.unwrap_or_default();
        xxh3_64_with_seed(key, hash([time, node, self.entry_digests]))
    }
}

impl Head {
    /// Equal on two replicas when they have the same record. It does not depend on the time.
    pub(crate) fn digest(&self, key: &[u8]) -> u64 {
        Digested { cleared: self.cleared, entry_digests: self.entry_digests }.digest(key)
    }

    /// When the key's last value stops being visible.
    pub(crate) fn visible_until_ms(&self) -> u64 {
        if self.permanent > 0 { u64::MAX } else { self.last_expiry_ms }
    }

    /// How many values are visible. If only some of those with a lifetime have expired, all count.
    pub(crate) fn visible_at_most(&self, wall_ms: u64) -> u64 {
        self.permanent + if wall_ms < self.last_expiry_ms { self.expiring } else { 0 }
    }

    pub(crate) fn tombstones(&self) -> u64 {
        self.entries.saturating_sub(self.permanent + self.expiring)
    }

    /// Whether some of its entries or values are in other rows.
    pub(crate) fn has_other_rows(&self) -> bool {
        self.generation.is_some() || self.inline.iter().any(|entry| entry.has_blob())
    }

    pub(crate) fn oldest(&self) -> Oldest {
        let cleared = self.cleared.filter(|_| self.entries == 0).map(|stamp| stamp.epoch);
        let expiries = self.inline.iter().filter_map(expiry_of_bytes).chain(self.first_expiry_ms);
        Oldest {
            epoch: cleared.or(self.mortal_since).unwrap_or(u64::MAX),
            expiry_ms: expiries.min().unwrap_or(u64::MAX),
        }
    }

    /// The set has spilled, and this is among its entries.
    pub(crate) fn note_bytes(&mut self, entry: &Entry) {
        self.first_expiry_ms = expiry_of_bytes(entry).into_iter().chain(self.first_expiry_ms).min();
    }

    pub(crate) fn note_mortal(&mut self, epoch: u64) {
        self.mortal_since = Some(self.mortal_since.map_or(epoch, |since| since.min(epoch)));
    }

    pub(crate) fn count_in(&mut self, entry: &Entry) {
        if !is_permanent(entry) {
            self.note_mortal(entry.stamp.epoch);
        }
        self.entry_digests = self.entry_digests.wrapping_add(digest(entry));
        self.entries += 1;
        self.permanent += u64::from(is_permanent(entry));
        self.expiring += u64::from(expiry_ms(entry).is_some());
        self.note_expiry(entry);
    }

    pub(crate) fn count_out(&mut self, entry: &Entry) {
        let less = |count: &mut u64, applies: bool| *count = count.saturating_sub(applies.into());
        self.entry_digests = self.entry_digests.wrapping_sub(digest(entry));
        less(&mut self.entries, true);
        less(&mut self.permanent, is_permanent(entry));
        less(&mut self.expiring, expiry_ms(entry).is_some());
        less(&mut self.expiring_last, expiry_ms(entry) == Some(self.last_expiry_ms));
    }

    /// Whether all the values that were to expire last are gone, and the set is small enough to search.
    /// If so it forgets that time, and the caller must [note](Self::note_expiry) the entries that remain.
    pub(crate) fn must_find_last_expiry(&mut self) -> bool {
        let is_known = self.expiring_last > 0;
        let is_too_large = self.expiring > 0 && self.entries > MAX_SEARCHED_ENTRIES;
        if is_known || is_too_large {
            return false;
        }
        self.last_expiry_ms = 0;
        self.expiring > 0
    }

    pub(crate) fn note_expiry(&mut self, entry: &Entry) {
        match expiry_ms(entry) {
            Some(at_ms) if at_ms > self.last_expiry_ms => {
                (self.last_expiry_ms, self.expiring_last) = (at_ms, 1)
            }
            Some(at_ms) if at_ms == self.last_expiry_ms => self.expiring_last += 1,
            _ => {}
        }
    }
}

fn expiry_ms(entry: &Entry) -> Option<u64> {
    (entry.value.is_some() && !is_permanent(entry)).then(|| entry.visible_until_ms())
}

/// When its value expires, if that has bytes to shed.
pub(super) fn expiry_of_bytes(entry: &Entry) -> Option<u64> {
    entry.expires_at_ms.filter(|_| entry.value_bytes() > MAX_KEPT_BYTES)
}

pub(crate) fn is_permanent(entry: &Entry) -> bool {
    entry.visible_until_ms() == u64::MAX
}

pub(super) fn digest(entry: &Entry) -> u64 {
    let Entry { fingerprint, stamp, .. } = entry;
    hash([fingerprint.0[0], fingerprint.0[1], stamp.time, stamp.node, entry.visible_until_ms()])
}

fn hash<const N: usize>(words: [u64; N]) -> u64 {
    xxh3_64(words.map(u64::to_be_bytes).as_flattened())
}
