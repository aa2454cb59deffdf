//! The watcher's copy of a key, which turns records into additions and removals.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use crate::{Entry, Fingerprint, Record, Stamp};

/// A mirror with more entries than this, and twice as many as were read, should be read again.
const MIN_OVERGROWN: usize = 4096;

/// A change in what is visible.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// The value is there.
    Added(Bytes),
    /// It was removed.
    Removed(Bytes),
    /// Its lifetime is over.
    Expired(Bytes),
}

/// What a watcher knows of a key. Values that are not visible are kept as tombstones.
#[derive(Debug, Default)]
pub struct Mirror {
    cleared: Option<Stamp>,
    entries: BTreeMap<Fingerprint, Entry>,
    expiries: BTreeSet<(u64, Fingerprint)>,
    entries_read: usize,
}

impl Mirror {
    /// Merges a change, as a replica would.
    pub fn merge(&mut self, change: Record, wall_ms: u64) -> Vec<Difference> {
        let mut differences = self.expire(wall_ms);
        let (mut added, cleared) = (Vec::new(), self.cleared.max(change.cleared));
        for entry in change.entries.into_iter().filter(|it| Some(it.stamp) >= cleared) {
            let old = self.entries.get(&entry.fingerprint);
            if old.is_some_and(|old| old.rank() >= entry.rank()) {
                continue;
            }
            let value = entry.visible_value(wall_ms).cloned();
            let old =
                self.entries.insert(entry.fingerprint, Entry { value: value.clone(), ..entry });
            let was = old.and_then(|old| self.forget_expiry(old));
            self.expiries
                .extend(value.as_ref().and(entry.expires_at_ms).map(|at| (at, entry.fingerprint)));
            match (was, value) {
                (None, Some(value)) => added.push(value),
                (Some(value), None) => differences.push(Difference::Removed(value)),
                _ => {}
            }
        }
        if change.cleared > self.cleared {
            self.cleared = change.cleared;
            let void: Vec<_> =
                self.entries.extract_if(.., |_, it| Some(it.stamp) < change.cleared).collect();
            differences.extend(
                void.into_iter()
                    .filter_map(|(_, it)| self.forget_expiry(it))
                    .map(Difference::Removed),
            );
        }
        added.sort_unstable();
        differences.extend(added.into_iter().map(Difference::Added));
        differences
    }

    /// Starts again from the pages of a read.
    pub fn replace(&mut self, pages: Vec<Record>, wall_ms: u64) -> Vec<Difference> {
        let old = std::mem::take(self);
        pages.into_iter().for_each(|page| drop(self.merge(page, wall_ms)));
        self.entries_read = self.entries.len();
        // An old lifetime says nothing of a value that is still there: it may have been renewed.
        let gone = old.values_not_in(self).into_iter().map(|(value, until_ms)| {
            if until_ms <= wall_ms {
                Difference::Expired(value)
            } else {
                Difference::Removed(value)
            }
        });
        gone.chain(self.values_not_in(&old).into_iter().map(|(value, _)| Difference::Added(value)))
            .collect()
    }

    /// Lets the lifetimes end that are over by `wall_ms`.
    pub fn expire(&mut self, wall_ms: u64) -> Vec<Difference> {
        let mut expired = Vec::new();
        while let Some(&(_, fingerprint)) = self.expiries.first().filter(|(at, _)| *at <= wall_ms) {
            self.expiries.pop_first();
            expired.extend(self.entries.get_mut(&fingerprint).and_then(|it| it.value.take()));
        }
        expired.into_iter().map(Difference::Expired).collect()
    }

    /// Whether any value is visible.
    pub fn has_values(&self) -> bool {
        self.entries.values().any(|it| it.value.is_some())
    }

    /// When the next lifetime ends.
    pub fn next_expiry_ms(&self) -> Option<u64> {
        self.expiries.first().map(|(at, _)| *at)
    }

    /// Whether it may have many tombstones that the replicas have collected.
    pub fn is_overgrown(&self) -> bool {
        self.entries.len() > MIN_OVERGROWN.max(2 * self.entries_read)
    }

    /// Returns the value, if it was visible.
    fn forget_expiry(&mut self, entry: Entry) -> Option<Bytes> {
        entry.expires_at_ms.inspect(|at| _ = self.expiries.remove(&(*at, entry.fingerprint)));
        entry.value
    }

    /// Each with the end of its lifetime.
    fn values_not_in(&self, other: &Mirror) -> Vec<(Bytes, u64)> {
        let is_there = |entry: &Entry| {
            other.entries.get(&entry.fingerprint).is_some_and(|it| it.value.is_some())
        };
        let missing = self.entries.values().filter(|entry| !is_there(entry));
        let mut values: Vec<_> =
            missing.filter_map(|it| Some((it.value.clone()?, it.visible_until_ms()))).collect();
        values.sort_unstable();
        values
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::record::tests::{seeded, writes};

    #[test]
    fn a_lease_that_was_renewed_during_a_gap_has_not_expired() {
        let lease = |time, until_ms| {
            let entry =
                Entry::present("v".into(), Stamp { time, ..Stamp::default() }, Some(until_ms));
            vec![Record { entries: vec![entry], ..Record::empty("k".into()) }]
        };
        let mut mirror = Mirror::default();
        assert_eq!(mirror.replace(lease(1, 100), 0), [Difference::Added("v".into())]);
        assert_eq!(mirror.replace(lease(2, 900), 500), []);
        assert_eq!(mirror.replace(lease(2, 900), 1000), [Difference::Expired("v".into())]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_differences_add_up_to_what_a_replica_shows(writes in prop::collection::vec(writes(), 1..12)) {
            let (mut mirror, mut replica, mut shown) = (Mirror::default(), Record::empty("k".into()), BTreeSet::new());
            for (step, mut write) in (0..).zip(writes) {
                // Real stamps do not tie.
                write.entries.iter_mut().for_each(|entry| entry.stamp.epoch = step);
                replica.merge(&write);
                let wall_ms = step * 40;
                let differences = if step % 5 == 4 { mirror.replace(vec![replica.clone()], wall_ms) } else { mirror.merge(write, wall_ms) };
                for difference in differences {
                    let is_news = match difference {
                        Difference::Added(value) => shown.insert(value),
                        Difference::Removed(value) | Difference::Expired(value) => shown.remove(&value),
                    };
                    prop_assert!(is_news);
                }
                let visible = replica.entries.iter().filter(|it| it.is_visible(wall_ms));
                prop_assert_eq!(&shown, &visible.filter_map(|it| it.value.clone()).collect());
            }
        }
    }
}
