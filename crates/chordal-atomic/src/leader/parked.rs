//! Jobs that wait at their leader: until a row is read from the disk, until one of some rows changes,
//! until a listing has been rehearsed, until full disks have been asked again, or for the next turn.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use chordal_ring::{Pending, Time, Token};
use chordal_store::{Disk, RehearsalId};

use super::listing::Lister;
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
    /// How often that was for a listing.
    pub warm_listings: u32,
    /// Whether the followers with full disks have been asked since it came.
    pub has_asked_for_room: bool,
}

impl Task {
    pub fn new(number: Number, job: Job, blocks_until: Time) -> Task {
        Task {
            number,
            job,
            blocks_until,
            cold_runs: 0,
            warm_listings: 0,
            has_asked_for_room: false,
        }
    }
}

#[derive(Default)]
pub(super) struct Parked {
    tasks: Pending<(Vec<Bytes>, Asker, Task)>,
    by_row: BTreeSet<(Bytes, Token)>,
    /// Listings that have yet to go to the disk, and those that have.
    unrehearsed: Vec<(Lister, Token)>,
    rehearsing: Vec<(Option<RehearsalId>, Token)>,
    /// Writes that found no room, each with the round that asks whether there is some now.
    for_room: VecDeque<(u64, Token)>,
    /// Those that need wait no longer, in the order in which they came.
    woken: Vec<(Asker, Task)>,
    last_token: Token,
    bytes: usize,
}

impl Parked {
    /// It is taken out at `until`, if none of these rows wakes it before.
    pub fn add(&mut self, names: Vec<Bytes>, until: Time, asker: Asker, task: Task) {
        self.last_token += 1;
        if self.bytes < MAX_BYTES {
            self.bytes += bytes_of(&task);
            self.by_row.extend(names.iter().map(|name| (name.clone(), self.last_token)));
            self.tasks.insert(self.last_token, until, (names, asker, task));
        }
    }

    pub fn add_for_listing(&mut self, lister: Lister, asker: Asker, task: Task) {
        self.add(Vec::new(), Time::NEVER, asker, task);
        self.unrehearsed.push((lister, self.last_token));
    }

    pub fn add_for_room(&mut self, round: u64, asker: Asker, task: Task) {
        self.add(Vec::new(), Time::NEVER, asker, Task { has_asked_for_room: true, ..task });
        self.for_room.push_back((round, self.last_token));
    }

    /// Wakes the writes whose question has been answered by this round.
    pub fn wake_for_room(&mut self, round: u64) {
        while let Some((_, token)) = self.for_room.pop_front_if(|(asked, _)| *asked <= round) {
            self.wake_task(token);
        }
    }

    pub fn wake(&mut self, name: &Bytes) {
        while !self.by_row.is_empty()
            && let Some((_, token)) =
                self.by_row.range((name.clone(), 0)..=(name.clone(), Token::MAX)).next()
        {
            self.wake_task(*token);
        }
    }

    /// Starts the rehearsals that are wanted, and wakes the jobs of those that have ended.
    pub fn rehearse(&mut self, disk: &mut Disk) {
        for (lister, token) in self.unrehearsed.drain(..) {
            self.rehearsing.push((disk.rehearse(move |disk| lister.read(disk)), token));
        }
        let ended =
            self.rehearsing.extract_if(.., |(id, _)| !id.is_some_and(|it| disk.is_rehearsing(it)));
        Vec::from_iter(ended).into_iter().for_each(|(_, token)| self.wake_task(token));
    }

    pub fn is_rehearsing(&self) -> bool {
        !self.rehearsing.is_empty()
    }

    /// Takes out those that have been woken, or whose time has come.
    pub fn take_ready(&mut self, now: Time) -> Vec<(Asker, Task)> {
        while let Some((token, due)) = self.tasks.pop_due(now) {
            self.release(token, due);
        }
        self.bytes -= self.woken.iter().map(|(_, task)| bytes_of(task)).sum::<usize>();
        std::mem::take(&mut self.woken)
    }

    /// When the next job is ready.
    pub fn ready_at(&self) -> Time {
        if self.woken.is_empty() { self.tasks.deadline() } else { Time::ZERO }
    }

    pub fn deadline(&self) -> Time {
        if self.unrehearsed.is_empty() { self.ready_at() } else { Time::ZERO }
    }

    pub fn askers(&self) -> impl Iterator<Item = VoterId> {
        let woken = self.woken.iter().map(|(asker, _)| asker.voter);
        self.tasks.iter().map(|(_, asker, _)| asker.voter).chain(woken)
    }

    fn wake_task(&mut self, token: Token) {
        if let Some(waiting) = self.tasks.remove(token) {
            self.release(token, waiting);
        }
    }

    fn release(&mut self, token: Token, (names, asker, task): (Vec<Bytes>, Asker, Task)) {
        names.into_iter().for_each(|name| _ = self.by_row.remove(&(name, token)));
        self.woken.push((asker, task));
    }
}

fn bytes_of(task: &Task) -> usize {
    size_of::<(Vec<Bytes>, Asker, Task)>() + task.job.program.len()
}
