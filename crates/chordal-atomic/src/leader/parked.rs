//! Jobs that wait at their leader for a row: until it is read from the disk, or until it changes.

use std::collections::BTreeSet;

use bytes::Bytes;
use chordal_ring::{Pending, Time, Token};

use crate::model::answer::Number;
use crate::model::sessions::SessionId;
use crate::{Job, VoterId};

/// Past this, jobs are dropped, and their coordinators ask again.
const MAX_BYTES: usize = 64 << 20;

/// What the jobs of one request have in common.
#[derive(Clone, Copy)]
pub(super) struct Asker {
    pub voter: VoterId,
    pub session: SessionId,
    pub lowest_open: Number,
    /// Whether it and the leader are a majority, which had this term after the jobs began.
    pub vouches: bool,
}

/// A job at its leader.
pub(super) struct Task {
    pub number: Number,
    pub job: Job,
    pub blocks_until: Time,
    /// How often it has waited for the disk.
    pub cold_runs: u32,
}

#[derive(Default)]
pub(super) struct Parked {
    tasks: Pending<(Bytes, Asker, Task)>,
    by_row: BTreeSet<(Bytes, Token)>,
    /// Those whose row has changed, in the order in which they came.
    woken: Vec<(Asker, Task)>,
    last_token: Token,
    bytes: usize,
}

impl Parked {
    /// It is taken out at `until`, if nothing wakes it before.
    pub fn add(&mut self, name: Bytes, until: Time, asker: Asker, task: Task) {
        if self.bytes < MAX_BYTES {
            self.bytes += bytes_of(&task);
            self.last_token += 1;
            self.by_row.insert((name.clone(), self.last_token));
            self.tasks.insert(self.last_token, until, (name, asker, task));
        }
    }

    pub fn wake(&mut self, name: &Bytes) {
        if self.by_row.is_empty() {
            return;
        }
        let waiters = (name.clone(), 0)..=(name.clone(), Token::MAX);
        for (_, token) in self.by_row.extract_if(waiters, |_| true) {
            self.woken.extend(self.tasks.remove(token).map(|(_, asker, task)| (asker, task)));
        }
    }

    /// Takes out those that have been woken, or whose time has come.
    pub fn take_ready(&mut self, now: Time) -> Vec<(Asker, Task)> {
        while let Some((token, (name, asker, task))) = self.tasks.pop_due(now) {
            self.by_row.remove(&(name, token));
            self.woken.push((asker, task));
        }
        self.bytes -= self.woken.iter().map(|(_, task)| bytes_of(task)).sum::<usize>();
        std::mem::take(&mut self.woken)
    }

    pub fn deadline(&self) -> Time {
        if self.woken.is_empty() { self.tasks.deadline() } else { Time::ZERO }
    }

    pub fn askers(&self) -> impl Iterator<Item = VoterId> {
        let woken = self.woken.iter().map(|(asker, _)| asker.voter);
        self.tasks.iter().map(|(_, asker, _)| asker.voter).chain(woken)
    }
}

fn bytes_of(task: &Task) -> usize {
    size_of::<(Bytes, Asker, Task)>() + task.job.program.len()
}
