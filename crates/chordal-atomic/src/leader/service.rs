//! Serving requests. Only the leader runs a program, on its rows and its unapplied entries, and it logs
//! the effects with the answer. A write that changes nothing is logged too, or a repeat of it might.

use std::time::Duration;

use bytes::Bytes;
use chordal_commands::{Ending, Expiry, View, first_key};
use chordal_ring::Time;
use chordal_store::{Disk, Fallible};

use super::draft::Draft;
use super::evaluation::{Effects, Evaluation};
use super::parked::{Asker, Parked, Task};
use super::replies::{Replies, Reply};
use crate::disk::layout::{self, Shelf};
use crate::disk::rows;
use crate::model::answer::{self, Number, Verdict};
use crate::model::entry::Index;
use crate::model::group::majority_of;
use crate::model::row;
use crate::model::sessions::{Recall, Receipts};
use crate::protocol::env::Env;
use crate::protocol::messages::{Declined, Kind, Request, unpack_jobs};
use crate::protocol::outbox::Outbox;
use crate::raft::Raft;
use crate::{Evaluated, GroupId, Job, Trace};

/// With this much uncommitted, writes are dropped, and their coordinators ask again.
const MAX_UNCOMMITTED_BYTES: usize = 32 << 20;
/// A job that has waited for rows this often reads the rest itself.
const MAX_COLD_RUNS: u32 = 16;
/// After this much work the other jobs wait for the next turn, so that the node's peers hear from it.
const TURN_WORK: usize = 16 << 20;
const TURN_PAUSE: Duration = Duration::from_millis(1);
/// The longest that a job blocks. Its client asks again, which shows that it is still there.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Service {
    pub draft: Draft,
    shelf: Shelf,
    parked: Parked,
    replies: Replies,
    effects: Effects,
    result: Vec<u8>,
    turn_work: usize,
}

/// The answers to some jobs of one asker.
#[derive(Default)]
struct Answered {
    writes: Vec<u8>,
    numbers: Option<(Number, Number)>,
    /// All that are not logged.
    reads: Vec<u8>,
    seen: Index,
}

impl Service {
    pub fn new(draft: Draft, shelf: Shelf) -> Service {
        let effects = Effects::new(draft.rows.hasher());
        let (parked, replies, result) = Default::default();
        Service { draft, shelf, parked, replies, effects, result, turn_work: 0 }
    }

    /// After a seal, its successors would miss the write.
    pub fn is_open(&self, raft: &Raft) -> bool {
        !self.draft.is_sealed && raft.followers().is_some_and(|it| !it.is_handing_over())
    }

    pub fn serve(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &mut Raft,
        from: crate::VoterId,
        request: Request,
    ) -> Fallible {
        raft.wake(env, out);
        if let Some(number) = request.opens {
            let (session, mut answers) = (self.draft.open_session(env), Vec::new());
            answer::pack(&mut answers, number, Verdict::Opened, &session.to_be_bytes());
            self.replies.push(Reply {
                to: from,
                index: self.draft.index,
                round: 0,
                answers: answers.into(),
                is_in_own_log: false,
            });
        }
        let vouches = request.own_term == Some(raft.term())
            && from != env.me
            && raft.group.has(from)
            && majority_of(raft.group.voters.len()) <= 2;
        let asker = Asker {
            voter: from,
            session: request.session,
            lowest_open: request.lowest_open,
            vouches,
        };
        let span = raft.group.id.span;
        let jobs = unpack_jobs(request.jobs).filter(|(_, job)| span.contains(job.position));
        let tasks = jobs.map(|(number, job)| {
            let blocks_until = env.now + Duration::from_millis(job.wait_ms.into()).min(MAX_WAIT);
            Task::new(number, job, blocks_until)
        });
        let tasks = Vec::from_iter(tasks);
        let reads = tasks.iter().map(|it| &it.job).filter(|job| !job.is_write);
        let names =
            reads.filter_map(|job| Some(row::name_of(job.position, first_key(&job.program)?)));
        rows::warm(disk, self.shelf, names);
        self.run_all(env, out, disk, raft, asker, tasks.into_iter())
    }

    pub fn row_came(&mut self, name: &Bytes) {
        self.parked.wake(name);
    }

    /// Runs the jobs that need wait no longer.
    pub fn resume(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &mut Raft,
    ) -> Fallible {
        while self.is_open(raft) && self.parked.ready_at() <= env.now {
            for (asker, task) in self.parked.take_ready(env.now) {
                self.run_all(env, out, disk, raft, asker, std::iter::once(task))?;
            }
        }
        Ok(())
    }

    pub fn finish_turn(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &mut Disk,
        raft: &mut Raft,
    ) -> Fallible {
        self.parked.rehearse(disk);
        if let Some(followers) = raft.followers() {
            self.parked.wake_for_room(followers.oldest_round_of_trouble());
        }
        self.resume(env, out, disk, raft)?;
        self.turn_work = 0;
        Ok(())
    }

    pub fn is_listing(&self) -> bool {
        self.parked.is_rehearsing()
    }

    /// Deletes rows whose deadline has passed. They have just been read, and not written since.
    pub fn expire(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &Raft,
        names: Vec<Bytes>,
    ) -> Fallible {
        for name in names {
            let job = Job::new(row::position_in(&name), Bytes::new(), true);
            let task = Task { cold_runs: MAX_COLD_RUNS, ..Task::new(0, job, Time::ZERO) };
            let (mut view, _) = self.view(env, disk, raft, &task);
            // At that time nothing has expired.
            view.now.deadline_ms = 0;
            chordal_commands::expire(&mut view, row::key_in(&name));
            self.effects.failure.take().map_or(Ok(()), Err)?;
            let key = name.slice_ref(row::key_in(&name).name);
            self.log_effects(env, out, raft, |it| it.expired.push(key));
        }
        Ok(())
    }

    pub fn release(&mut self, out: &mut Outbox, raft: &Raft) {
        self.replies.release(out, raft);
    }

    pub fn deadline(&self, raft: &Raft) -> Time {
        if self.is_open(raft) { self.parked.deadline() } else { Time::NEVER }
    }

    /// Tells all who wait to look elsewhere.
    pub fn close(self, env: &Env, out: &mut Outbox, group: GroupId) {
        let mut askers = self.replies.recipients();
        askers.extend(self.parked.askers());
        for asker in askers {
            out.send(asker, Kind::Declined(Declined { group, voter: env.me }));
        }
    }

    fn run_all(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &mut Raft,
        asker: Asker,
        tasks: impl Iterator<Item = Task>,
    ) -> Fallible {
        let mut answered = Answered::default();
        let uncommitted = raft.log.bytes_between(raft.commit(), raft.log.last_index());
        let takes_writes = env.disk_state.takes_writes() && uncommitted < MAX_UNCOMMITTED_BYTES;
        for task in tasks {
            let recall = match task.job.is_write {
                true => self.draft.sessions.recall(asker.session, task.number),
                false => Recall::New,
            };
            match recall {
                _ if self.replies.are_many() => {}
                Recall::New if task.job.is_write && !takes_writes => {}
                Recall::New if self.turn_work > TURN_WORK => {
                    self.parked.add(Vec::new(), env.now + TURN_PAUSE, asker, task)
                }
                Recall::New => self.run(env, out, disk, raft, (asker, task), &mut answered)?,
                Recall::Answered(it) => {
                    answer::pack(&mut answered.reads, it.number, it.verdict, &it.result);
                    answered.seen = self.draft.last_index();
                }
                Recall::Forgotten => {
                    answer::pack(&mut answered.reads, task.number, Verdict::Forgotten, &[])
                }
            }
            if self.draft.is_full(answered.writes.len() + answered.reads.len()) {
                self.conclude(env, raft, asker, std::mem::take(&mut answered));
                self.draft.propose(env, raft);
            }
        }
        self.conclude(env, raft, asker, answered);
        Ok(())
    }

    fn run(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &Disk,
        raft: &mut Raft,
        (asker, task): (Asker, Task),
        answered: &mut Answered,
    ) -> Fallible {
        let verdict = self.evaluate(env, disk, raft, &task);
        self.effects.failure.take().map_or(Ok(()), Err)?;
        self.turn_work = self.turn_work.saturating_add(self.effects.work);
        let cold_runs = task.cold_runs + 1;
        let cold_row = self.effects.cold.last().map(layout::name_in);
        out.cold_rows.append(&mut self.effects.cold);
        if let Some(lister) = self.effects.cold_listing.take() {
            let task = Task { cold_runs, warm_listings: task.warm_listings + 1, ..task };
            self.parked.add_for_listing(lister, asker, task);
            return Ok(());
        } else if let Some(name) = cold_row {
            self.parked.add(vec![name], Time::NEVER, asker, Task { cold_runs, ..task });
            return Ok(());
        } else if !self.effects.expired.is_empty() {
            let names = self.effects.expired.drain(..).map(|(name, ())| name).collect();
            self.parked.add(Vec::new(), Time::ZERO, asker, task);
            return self.expire(env, out, disk, raft, names);
        } else if verdict == Some(Verdict::Full)
            && !task.has_asked_for_room
            && let Some(round) = raft.followers_mut().and_then(|it| it.ask_for_room())
        {
            // What they said of their disks may be seconds old.
            self.parked.add_for_room(round, asker, task);
            return Ok(());
        }
        if verdict != Some(Verdict::Done) {
            self.effects.drop_rows();
            self.result.clear();
        }
        if let Some(verdict) = verdict.filter(|_| task.job.is_write) {
            let is_traced = env.timing().traces && verdict == Verdict::Done;
            let result = is_traced.then(|| self.result.clone().into());
            self.log_effects(env, out, raft, |it| {
                it.write = Some((task.job.program.clone(), result))
            });
            self.draft.skip_revisions(self.effects.skipped);
        }
        match verdict {
            None => self.block(asker, task),
            Some(verdict) if task.job.is_write => {
                answer::pack(&mut answered.writes, task.number, verdict, &self.result);
                let (first, last) = answered.numbers.unwrap_or((task.number, task.number));
                answered.numbers = Some((first.min(task.number), last.max(task.number)));
            }
            Some(verdict) => {
                answer::pack(&mut answered.reads, task.number, verdict, &self.result);
                answered.seen = answered.seen.max(self.effects.seen);
            }
        }
        Ok(())
    }

    /// Leaves the effects and the result in `self`. There is no verdict if the program blocks.
    fn evaluate(&mut self, env: &Env, disk: &Disk, raft: &Raft, task: &Task) -> Option<Verdict> {
        let job = &task.job;
        if job.is_write && raft.group.voters.len() < env.config.min_voters {
            self.effects.reset();
            return Some(Verdict::TooFewVoters);
        }
        let (mut view, result) = self.view(env, disk, raft, task);
        let ending = chordal_commands::run(&job.program, &mut view, result);
        let has_room = || raft.followers().is_some_and(|it| it.have_room(env));
        Some(match ending {
            _ if view.is_over_limit(result) => Verdict::TooLarge,
            Ending::Blocked => return None,
            Ending::Unreadable => Verdict::Unreadable,
            _ if !job.is_write && !self.effects.rows.is_empty() => Verdict::TooLarge,
            _ if self.effects.adds_values && !has_room() => Verdict::Full,
            Ending::Done => Verdict::Done,
        })
    }

    /// A fresh view for a task, and the place for its result.
    fn view<'a>(
        &'a mut self,
        env: &Env,
        disk: &'a Disk,
        raft: &Raft,
        task: &'a Task,
    ) -> (Evaluation<'a>, &'a mut Vec<u8>) {
        self.effects.reset();
        self.result.clear();
        self.result.shrink_to(64 << 10);
        let view = Evaluation {
            disk,
            shelf: self.shelf,
            span: raft.group.id.span,
            draft: &self.draft,
            job: &task.job,
            seed: task.number,
            revision: self.draft.next_revision(),
            now: Expiry { deadline_ms: self.draft.clock_ms(env), wall_ms: env.wall_ms },
            may_block: env.now < task.blocks_until,
            may_wait_for_disk: task.cold_runs >= MAX_COLD_RUNS,
            warm_listings: task.warm_listings,
            effects: &mut self.effects,
        };
        (view, &mut self.result)
    }

    /// `describe` tells the simulator's checks what they are the effects of.
    fn log_effects(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        raft: &Raft,
        describe: impl FnOnce(&mut Evaluated),
    ) {
        if env.timing().traces {
            let mut evaluated = Evaluated {
                entry: (raft.group.id, self.draft.index, raft.term()),
                expired: Vec::new(),
                write: None,
                revision: self.draft.next_revision(),
            };
            describe(&mut evaluated);
            out.trace(Trace::Evaluated(evaluated));
        }
        self.draft.write(self.effects.rows.drain(..).inspect(|(name, _)| self.parked.wake(name)));
    }

    fn block(&mut self, asker: Asker, task: Task) {
        let reads = std::mem::take(&mut self.effects.reads);
        let deadline_ms = reads.iter().filter_map(|(_, deadline_ms)| *deadline_ms).min();
        let expires_at = deadline_ms.map_or(Time::NEVER, |it| self.draft.time_after(it));
        // It may be here for long, and must not keep the buffer of a connection in memory.
        let job = Job { program: Bytes::copy_from_slice(&task.job.program), ..task.job };
        let task = Task { job, cold_runs: 0, has_asked_for_room: false, ..task };
        let names = reads.iter().map(|(name, _)| Bytes::copy_from_slice(name)).collect();
        self.parked.add(names, task.blocks_until.min(expires_at), asker, task);
    }

    fn conclude(&mut self, env: &Env, raft: &mut Raft, asker: Asker, answered: Answered) {
        let Asker { voter: to, session, lowest_open, vouches } = asker;
        if let Some((first, last)) = answered.numbers {
            let answers = Bytes::from(answered.writes);
            self.replies.push(Reply {
                to,
                index: self.draft.index,
                round: 0,
                answers: answers.clone(),
                is_in_own_log: vouches,
            });
            raft.followers_mut()
                .filter(|_| vouches)
                .into_iter()
                .for_each(|it| it.await_entry(to, self.draft.index));
            self.draft.add_receipts(env, Receipts { session, lowest_open, first, last, answers });
        }
        if let Some(followers) = raft.followers_mut().filter(|_| !answered.reads.is_empty()) {
            let round = if vouches { 0 } else { followers.want_round() };
            self.replies.push(Reply {
                to,
                index: answered.seen,
                round,
                answers: answered.reads.into(),
                is_in_own_log: false,
            });
        }
    }
}
