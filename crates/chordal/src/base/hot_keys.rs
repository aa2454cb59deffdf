//! Which keys are asked for most? It takes bounded room, and under load looks only at a sample.

use std::time::Duration;

use bytes::Bytes;
use chordal_commands::describe;
use chordal_core::Time;
use chordal_core::client::{HotKey, Operation, Operations};
use foldhash::HashMap;

/// Rates are over the present period and the one before.
const PERIOD: Duration = Duration::from_secs(30);
const MAX_KEYS: usize = 1024;
/// Each time that a period has had this many samples, they come half as often.
const SAMPLES_PER_STRIDE: u32 = 16_384;
/// How many a node or a ring names.
const LISTED: usize = 64;

/// Reads and writes, by the database's number followed by the key.
type Counts = HashMap<Vec<u8>, [u64; 2]>;

#[derive(Default)]
pub(crate) struct HotKeys {
    present: Counts,
    former: Counts,
    /// When each began.
    began: [Option<Time>; 2],
    samples: u32,
    to_skip: u64,
    random: Option<fastrand::Rng>,
    /// That of the last sample, kept so that a known key costs no allocation.
    name: Vec<u8>,
}

impl HotKeys {
    pub fn note_request(&mut self, now: Time, operation: &Operation) {
        match operation {
            Operation::Change(it) => self.note(now, true, || Some((0, &it.key))),
            Operation::Renew(it) => self.note(now, true, || Some((0, &it.key))),
            Operation::Get(it) => self.note(now, false, || Some((0, &it.key))),
            Operation::Jobs(jobs) => jobs.iter().for_each(|job| {
                let key = || describe(&job.program).map(|(_, key)| (key.database, key.name));
                // Database 0 of atomic keys has the scripts.
                self.note(now, job.is_write, || {
                    key().filter(|(database, key)| *database > 0 && !key.is_empty())
                })
            }),
            _ => {}
        }
    }

    pub fn note_batch(&mut self, now: Time, operations: &Operations) {
        match operations {
            Operations::Gets(keys) => {
                keys.iter().for_each(|key| self.note(now, false, || Some((0, key))))
            }
            Operations::Changes(all) => {
                all.iter().for_each(|it| self.note(now, true, || Some((0, &it.key))))
            }
        }
    }

    /// `key` gives the database and the key, and is called only for a sample.
    #[inline]
    pub fn note<'a>(
        &mut self,
        now: Time,
        is_write: bool,
        key: impl FnOnce() -> Option<(u8, &'a [u8])>,
    ) {
        match self.to_skip.checked_sub(1) {
            Some(rest) => self.to_skip = rest,
            None => self.sample(now, is_write, key()),
        }
    }

    pub fn hottest(&mut self, now: Time) -> Vec<HotKey> {
        self.roll_over(now);
        let began = self.began.into_iter().flatten().min().unwrap_or(now);
        let seconds = (now - began).as_secs_f32().max(1.0);
        let rates = self.present.iter().chain(&self.former).filter_map(|(name, counts)| {
            let [reads_per_s, writes_per_s] = counts.map(|count| count as f32 / seconds);
            let (database, key) = name.split_first()?;
            let (database, key) = ((*database).into(), Bytes::copy_from_slice(key));
            Some(HotKey { database, key, reads_per_s, writes_per_s })
        });
        hottest(rates.collect())
    }

    fn sample(&mut self, now: Time, is_write: bool, key: Option<(u8, &[u8])>) {
        self.roll_over(now);
        self.began[1].get_or_insert(now);
        self.samples += 1;
        // The gaps are random, or a pipeline of the same length would always show the same key.
        let stride = 1u64 << (self.samples / SAMPLES_PER_STRIDE).min(20);
        let random = self.random.get_or_insert_with(|| fastrand::Rng::with_seed(now.as_micros()));
        self.to_skip = random.u64(..2 * stride - 1);
        let Some((database, key)) = key else { return };
        self.name.clear();
        self.name.push(database);
        self.name.extend_from_slice(key);
        if let Some(counts) = self.present.get_mut(&self.name) {
            return counts[usize::from(is_write)] += stride;
        }
        if self.present.len() >= MAX_KEYS {
            self.drop_colder_half();
        }
        self.present.entry(self.name.clone()).or_default()[usize::from(is_write)] = stride;
    }

    fn drop_colder_half(&mut self) {
        let mut totals =
            Vec::from_iter(self.present.values().map(|[reads, writes]| reads + writes));
        let median = *totals.select_nth_unstable(MAX_KEYS / 2).1;
        self.present.retain(|_, [reads, writes]| *reads + *writes > median);
    }

    fn roll_over(&mut self, now: Time) {
        let Some(began) = self.began[1].filter(|it| now - *it >= PERIOD) else { return };
        let is_recent = now - began < PERIOD * 2;
        self.former =
            Some(std::mem::take(&mut self.present)).filter(|_| is_recent).unwrap_or_default();
        self.began = if is_recent { [Some(began), Some(now)] } else { [None; 2] };
        (self.samples, self.to_skip) = (0, 0);
    }
}

/// Adds up the rates of each key, and keeps the highest.
pub(crate) fn hottest(mut keys: Vec<HotKey>) -> Vec<HotKey> {
    keys.sort_unstable_by(|a, b| (a.database, &a.key).cmp(&(b.database, &b.key)));
    keys.dedup_by(|next, sum| {
        let is_same = (next.database, &next.key) == (sum.database, &sum.key);
        if is_same {
            sum.reads_per_s += next.reads_per_s;
            sum.writes_per_s += next.writes_per_s;
        }
        is_same
    });
    let rate = |it: &HotKey| it.reads_per_s + it.writes_per_s;
    keys.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    keys.truncate(LISTED);
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_with_one_request_in_a_hundred_stands_out_among_a_million_until_it_cools() {
        let mut keys = HotKeys::default();
        for number in 0..1_000_000u64 {
            let key = if number % 100 == 0 { "hot".into() } else { number.to_string() };
            let now = Time::ZERO + Duration::from_micros(number * 10);
            keys.note(now, number % 200 == 0, || Some((2, key.as_bytes())));
            assert!(keys.present.len() <= MAX_KEYS);
        }
        let HotKey { key, reads_per_s, writes_per_s, .. } =
            keys.hottest(Time::ZERO + Duration::from_secs(10)).remove(0);
        assert_eq!(key, "hot");
        assert!(
            [reads_per_s, writes_per_s].iter().all(|it| (400.0..600.0).contains(it)),
            "{reads_per_s} {writes_per_s}"
        );
        assert!(keys.hottest(Time::ZERO + PERIOD * 3).is_empty());
    }
}
