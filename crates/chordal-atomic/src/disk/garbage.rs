//! Erasing rows in the background. A note on the disk says which, so a restart goes on with it.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use chordal_ring::{Rng, Time};
use chordal_store::{Disk, Fallible};

use super::layout::{self, Range};
use super::scan::Scan;
use crate::protocol::env::Env;
use crate::protocol::raft_messages::DiskState;

const PAUSE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Garbage {
    notes: BTreeMap<u64, Note>,
    /// The ranges that copies are filling. They are garbage if the node restarts.
    claims: BTreeMap<u64, Note>,
    scan: Scan,
    due: Time,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Note {
    #[prost(bytes = "bytes", required, tag = "1")]
    from: Bytes,
    #[prost(bytes = "bytes", required, tag = "2")]
    until: Bytes,
}

/// Keeps a range from being erased.
#[must_use]
pub(crate) struct Claim(u64);

impl Garbage {
    pub fn open(disk: &Disk) -> Fallible<Garbage> {
        let notes = disk.scan(layout::GARBAGE.0, layout::GARBAGE.1);
        let notes = notes.map(|row| row.map(|(key, note)| (layout::last_number(&key), note)));
        Ok(Garbage { notes: notes.collect::<Fallible<_>>()?, ..Garbage::default() })
    }

    pub fn add(&mut self, random: &mut Rng, disk: &mut Disk, range: Range) {
        let claim = self.claim(random, disk, range);
        self.give_up(claim);
    }

    pub fn claim(&mut self, random: &mut Rng, disk: &mut Disk, (from, until): Range) -> Claim {
        let (token, note) = (random.u64(..), Note { from, until });
        disk.put_new(&layout::garbage_note(token), &note);
        self.claims.insert(token, note);
        Claim(token)
    }

    /// The rows are a replica's from now on.
    pub fn keep(&mut self, disk: &mut Disk, Claim(token): Claim) {
        disk.delete(&layout::garbage_note(token));
        self.claims.remove(&token);
    }

    pub fn give_up(&mut self, Claim(token): Claim) {
        self.notes.extend(self.claims.remove_entry(&token));
    }

    pub fn overlaps(&self, (from, until): &Range) -> bool {
        self.notes
            .values()
            .chain(self.claims.values())
            .any(|it| it.from < until && *from < it.until)
    }

    pub fn is_scanning(&self) -> bool {
        self.scan.is_waiting()
    }

    pub fn deadline(&self) -> Time {
        if self.notes.is_empty() || self.scan.is_waiting() { Time::NEVER } else { self.due }
    }

    /// Erases a page, if one is due.
    pub fn tick(&mut self, env: &Env, disk: &mut Disk) -> Fallible {
        let Some(mut first) = self.notes.first_entry().filter(|_| self.due <= env.now) else {
            return Ok(());
        };
        if (disk.is_busy() || env.disk_state == DiskState::Broken) && !self.scan.is_waiting() {
            self.due = env.now + env.timing().beat;
            return Ok(());
        }
        let range = (first.get().from.clone(), first.get().until.clone());
        let Some(page) = self.scan.page(disk, &range, env.timing().page_bytes)? else {
            return Ok(());
        };
        for (key, value) in &page.rows {
            disk.delete(key);
            disk.note_garbage(value.len());
        }
        match page.next {
            Some(next) => {
                first.get_mut().from = next;
                disk.put(&layout::garbage_note(*first.key()), first.get());
            }
            None => disk.delete(&layout::garbage_note(first.remove_entry().0)),
        }
        self.due = env.now + PAUSE;
        Ok(())
    }
}
