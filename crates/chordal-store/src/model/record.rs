//! A key's values, and the one merge that serves writes, read repair and range sync.
//!
//! The higher stamp wins, so merging is commutative, associative and idempotent: replicas that
//! have seen the same writes agree, in whatever order they saw them.

use bytes::Bytes;

use super::moment::Moment;
use crate::Fingerprint;
use crate::limits::{check_key, check_value};

/// When a write happened. The higher stamp wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Stamp {
    /// A hybrid logical clock, in microseconds since 1970.
    #[prost(fixed64, required, tag = "1")]
    pub time: u64,
    /// Breaks ties: a hash of the coordinator's id, which differs at each of its starts.
    #[prost(fixed64, required, tag = "2")]
    pub node: u64,
    /// The GC epoch, which decides when a tombstone may be collected.
    #[prost(uint64, required, tag = "3")]
    pub epoch: u64,
}

/// The last thing that happened to one value of a key.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Entry {
    /// Which value.
    #[prost(message, required, tag = "1")]
    pub fingerprint: Fingerprint,
    /// When.
    #[prost(message, required, tag = "2")]
    pub stamp: Stamp,
    /// Absent in a tombstone, which records that the value was removed.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub value: Option<Bytes>,
    /// Milliseconds since 1970.
    #[prost(uint64, optional, tag = "4")]
    pub expires_at_ms: Option<u64>,
    /// Only on disk: the length of a value that is blank here, since it has a row of its own. Else 0.
    #[prost(uint32, tag = "5")]
    pub blob_bytes: u32,
}

/// All or part of what is known about a key.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Record {
    /// The key.
    #[prost(bytes = "bytes", required, tag = "1")]
    pub key: Bytes,
    /// A tombstone for the whole set: entries stamped earlier than this are void.
    #[prost(message, optional, tag = "2")]
    pub cleared: Option<Stamp>,
    /// In fingerprint order.
    #[prost(message, repeated, tag = "3")]
    pub entries: Vec<Entry>,
}

impl Stamp {
    /// The next stamp in their order, which no write that came after this one can be below.
    pub(crate) fn just_above(self, epoch: u64) -> Stamp {
        let (node, carry) = self.node.overflowing_add(1);
        Stamp { time: self.time.saturating_add(carry.into()), node, epoch }
    }
}

impl Entry {
    pub(crate) fn present(value: Bytes, stamp: Stamp, expires_at_ms: Option<u64>) -> Entry {
        let fingerprint = Fingerprint::of(&value);
        Entry { fingerprint, stamp, value: Some(value), expires_at_ms, blob_bytes: 0 }
    }

    pub(crate) fn tombstone(value: &[u8], stamp: Stamp) -> Entry {
        Entry { fingerprint: Fingerprint::of(value), stamp, ..Entry::default() }
    }

    /// When the value stops being visible: never if it has no lifetime, and always for a tombstone.
    ///
    /// An expired entry stays in place and acts as a tombstone. Dropping it would uncover older ones.
    pub(crate) fn visible_until_ms(&self) -> u64 {
        if self.value.is_some() { self.expires_at_ms.unwrap_or(u64::MAX) } else { 0 }
    }

    pub(crate) fn is_visible(&self, wall_ms: u64) -> bool {
        wall_ms < self.visible_until_ms()
    }

    /// The value, if it is visible. One that has shed its bytes is not, whatever the clock says.
    pub(crate) fn visible_value(&self, wall_ms: u64) -> Option<&Bytes> {
        self.value.as_ref().filter(|_| self.is_visible(wall_ms) && !self.is_blank())
    }

    /// Whether this is a tombstone, or acts as one, and no replica can still have a value that it hides.
    pub(crate) fn is_collectable(&self, at: &Moment) -> bool {
        let is_dead =
            self.value.is_none() || (at.is_wall_trusted && !self.is_visible(at.wall_ms()));
        self.stamp.epoch < at.horizon && is_dead
    }

    /// Keeps the fact that there is a value, and lets go of its bytes.
    pub(crate) fn blanked(self) -> Entry {
        Entry { value: self.value.map(|_| Bytes::new()), blob_bytes: 0, ..self }
    }

    pub(crate) fn has_blob(&self) -> bool {
        self.blob_bytes > 0
    }

    /// The length of its value, wherever that is.
    pub(crate) fn value_bytes(&self) -> usize {
        self.value.as_ref().map_or(0, Bytes::len) + self.blob_bytes as usize
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.value.as_ref().is_some_and(Bytes::is_empty) && self.fingerprint != Fingerprint::of(&[])
    }

    /// Only a value that expires can have shed its bytes.
    fn is_fit_to_store(&self) -> bool {
        self.value.as_ref().is_none_or(|value| check_value(value).is_ok())
            && !self.has_blob()
            && (self.expires_at_ms.is_some() || !self.is_blank())
    }

    /// Orders entries for one value. Stamps tie if two renewals race.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (self.stamp, std::cmp::Reverse(self.visible_until_ms()))
    }
}

impl Record {
    pub(crate) fn empty(key: Bytes) -> Record {
        Record { key, cleared: None, entries: Vec::new() }
    }

    pub(crate) fn entry(&self, fingerprint: Fingerprint) -> Option<&Entry> {
        self.search(fingerprint).ok().map(|index| &self.entries[index])
    }

    /// With bytes of its own, so that it does not keep the whole buffer in which it came.
    pub(crate) fn unshared(mut self) -> Record {
        let values = self.entries.iter_mut().flat_map(|it| &mut it.value);
        values.chain([&mut self.key]).for_each(|it| *it = Bytes::copy_from_slice(it));
        self
    }

    pub(crate) fn merge(&mut self, other: &Record) {
        if other.cleared > self.cleared {
            self.cleared = other.cleared;
            self.entries.retain(|entry| Some(entry.stamp) >= other.cleared);
        }
        for entry in &other.entries {
            if self.lacks(entry) {
                match self.search(entry.fingerprint) {
                    Ok(index) => self.entries[index] = entry.clone(),
                    Err(index) => self.entries.insert(index, entry.clone()),
                }
            }
        }
    }

    pub(crate) fn merged_with(&self, other: &Record) -> Record {
        let mut entries = Vec::with_capacity(self.entries.len() + other.entries.len());
        let survives = |entry: &&Entry| Some(entry.stamp) >= other.cleared;
        entries.extend(self.entries.iter().filter(survives).cloned());
        let mut merged = Record { key: self.key.clone(), cleared: self.cleared, entries };
        merged.merge(other);
        merged
    }

    /// The part of this record that would be news to `other`, if there is any.
    pub(crate) fn news_for(&self, other: &Record) -> Option<Record> {
        let cleared = self.cleared.filter(|_| self.cleared > other.cleared);
        let entries: Vec<Entry> =
            self.entries.iter().filter(|entry| other.lacks(entry)).cloned().collect();
        (cleared.is_some() || !entries.is_empty()).then(|| Record {
            key: self.key.clone(),
            cleared,
            entries,
        })
    }

    /// How many values `change` would add to this record or take from it, if it won.
    pub(crate) fn count_changes(&self, change: &Record, wall_ms: u64) -> u64 {
        let is_visible = |entry: &Entry| entry.is_visible(wall_ms);
        let flipped = change
            .entries
            .iter()
            .filter(|new| is_visible(new) != self.entry(new.fingerprint).is_some_and(is_visible));
        let swept = self.entries.iter().filter(|old| {
            change.cleared.is_some() && is_visible(old) && change.entry(old.fingerprint).is_none()
        });
        (flipped.count() + swept.count()) as u64
    }

    pub(crate) fn highest(&self) -> Option<Stamp> {
        self.entries.iter().map(|entry| entry.stamp).chain(self.cleared).max()
    }

    /// Roughly the memory that its entries take.
    pub(crate) fn bytes(&self) -> usize {
        self.entries.len() * size_of::<Entry>() + self.value_bytes()
    }

    pub(crate) fn value_bytes(&self) -> usize {
        self.entries.iter().map(Entry::value_bytes).sum()
    }

    pub(crate) fn is_fit_to_store(&self) -> bool {
        check_key(&self.key).is_ok() && self.entries.iter().all(Entry::is_fit_to_store)
    }

    fn lacks(&self, entry: &Entry) -> bool {
        Some(entry.stamp) >= self.cleared
            && self.entry(entry.fingerprint).is_none_or(|known| known.rank() < entry.rank())
    }

    fn search(&self, fingerprint: Fingerprint) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&fingerprint, |entry| entry.fingerprint)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    /// Writes to one key. Values and stamps are few, so that they clash, and some values are large.
    pub fn writes() -> impl Strategy<Value = Record> {
        let stamp = || (0..40u64, 0..2u64).prop_map(|(time, node)| Stamp { time, node, epoch: 0 });
        let entry = (0..30u8, stamp(), 0..4u64).prop_map(|(n, stamp, kind)| {
            let value = vec![n; if n == 0 { 5000 } else { 3 }];
            match kind {
                0 => Entry::tombstone(&value, stamp),
                1 => Entry::present(value.into(), stamp, None),
                _ => Entry::present(value.into(), stamp, Some(kind * 100)),
            }
        });
        (prop::option::weighted(0.2, stamp()), prop::collection::vec(entry, 0..8)).prop_map(
            |(cleared, entries)| {
                merged(&Record::empty("k".into()), &Record { key: "k".into(), cleared, entries })
            },
        )
    }

    fn merged(a: &Record, b: &Record) -> Record {
        let mut result = a.clone();
        result.merge(b);
        assert_eq!(result, a.merged_with(b));
        result
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn merging_is_commutative_associative_and_idempotent(a in writes(), b in writes(), c in writes()) {
            prop_assert_eq!(merged(&a, &b), merged(&b, &a));
            prop_assert_eq!(merged(&merged(&a, &b), &c), merged(&a, &merged(&b, &c)));
            prop_assert_eq!(merged(&a, &a), a);
        }

        #[test]
        fn the_news_is_all_that_a_merge_would_bring(a in writes(), b in writes()) {
            let whole = merged(&a, &b);
            match whole.news_for(&a) {
                Some(news) => prop_assert_eq!(&merged(&a, &news), &whole),
                None => prop_assert_eq!(&a, &whole),
            }
            prop_assert_eq!(whole.news_for(&whole), None);
        }
    }
}
