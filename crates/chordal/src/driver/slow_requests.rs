//! The slowest reads and writes of the last minutes.

use std::cmp::Reverse;
use std::time::Duration;

use bytes::Bytes;
use chordal_commands::describe;
use chordal_core::client::{Change, Operation, Operations, SlowRequest};
use chordal_core::{Now, Peer, Time};

/// It keeps those of the present period and the one before.
const PERIOD: Duration = Duration::from_secs(300);
/// How many a node or a ring names.
const LISTED: usize = 64;

/// What a request is about. It is cheap to make, since few turn out slow.
pub(super) struct Subject {
    pub made_at: Time,
    /// Without one, `bytes` are a program, and else a key of the sets.
    name: Option<&'static str>,
    bytes: Bytes,
    count: usize,
}

#[derive(Default)]
pub(super) struct SlowRequests {
    /// Slowest first.
    present: Vec<SlowRequest>,
    former: Vec<SlowRequest>,
    began: Time,
}

impl Subject {
    pub fn of(made_at: Time, operation: &Operation) -> Subject {
        let (name, bytes, count) = match operation {
            Operation::Change(change) => (Some(name_of(change)), Some(&change.key), 1),
            Operation::Renew(renew) => (Some("expire"), Some(&renew.key), 1),
            Operation::Get(get) => (Some("get"), Some(&get.key), 1),
            Operation::Scan(scan) => (Some("scan"), scan.prefix.as_ref(), 1),
            Operation::Jobs(jobs) => (None, jobs.first().map(|it| &it.program), jobs.len()),
            _ => (Some("other"), None, 1),
        };
        Subject { made_at, name, bytes: bytes.cloned().unwrap_or_default(), count }
    }

    pub fn of_batch(made_at: Time, operations: &Operations) -> Subject {
        let first = match operations {
            Operations::Gets(keys) => keys.first().map(|key| ("get", key)),
            Operations::Changes(changes) => changes.first().map(|it| (name_of(it), &it.key)),
        };
        let (name, key) = first.map_or(("other", Bytes::new()), |(name, key)| (name, key.clone()));
        Subject { made_at, name: Some(name), bytes: key, count: operations.count() }
    }
}

impl SlowRequests {
    pub fn ended(&mut self, now: Now, subject: &Subject, has_failed: bool) {
        self.roll_over(now.time);
        let took_us = (now.time - subject.made_at).as_micros() as u64;
        if self.present.get(LISTED - 1).is_some_and(|last| last.took_us >= took_us) {
            return;
        }
        let (name, database, key) = match subject.name {
            Some(name) => (name, 0, &subject.bytes[..]),
            None => match describe(&subject.bytes) {
                Some((name, key)) => (name, key.database, key.name),
                None => return,
            },
        };
        let operation = match subject.count {
            0 | 1 => name.into(),
            count => format!("{name}, and {} more", count - 1),
        };
        let (key, ended_at_ms) = (Bytes::copy_from_slice(key), now.wall_us / 1000);
        let (node, database) = (Peer::default(), database.into());
        let place = self.present.partition_point(|it| it.took_us >= took_us);
        self.present.insert(
            place,
            SlowRequest { node, database, key, operation, took_us, ended_at_ms, has_failed },
        );
        self.present.truncate(LISTED);
    }

    pub fn slowest(&mut self, now: Time, me: &Peer) -> Vec<SlowRequest> {
        self.roll_over(now);
        let all = self.present.iter().chain(&self.former).cloned();
        slowest(all.map(|it| SlowRequest { node: me.clone(), ..it }).collect())
    }

    fn roll_over(&mut self, now: Time) {
        if now - self.began >= PERIOD {
            let is_recent = now - self.began < PERIOD * 2;
            self.former =
                Some(std::mem::take(&mut self.present)).filter(|_| is_recent).unwrap_or_default();
            self.began = now;
        }
    }
}

pub(super) fn slowest(mut requests: Vec<SlowRequest>) -> Vec<SlowRequest> {
    requests.sort_by_key(|it| Reverse(it.took_us));
    requests.truncate(LISTED);
    requests
}

fn name_of(change: &Change) -> &'static str {
    match (change.clear, change.insert.is_empty()) {
        (true, true) => "delete",
        (true, false) => "set",
        (false, true) => "remove",
        (false, false) => "insert",
    }
}
