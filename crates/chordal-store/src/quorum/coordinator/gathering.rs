//! The coordinator's part in [batches](crate::quorum::batch): making them of the requests that have
//! gathered, and counting their answers.

use std::collections::VecDeque;

use chordal_ring::{Neighbourhood, Peer};

use super::Coordinator;
use crate::client::{FailureKind, RequestId};
use crate::data_messages::{Answers, BriefAnswer};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::quorum::batch::{Batch, Group, Rider};
use crate::quorum::batch_answers::tokens_from;
use crate::quorum::gathered::Gathered;
use crate::quorum::operation::{HEDGE_TIME, Operation, Request, Task};
use crate::quorum::page_budget::SMALL_PAGE_BYTES;
use crate::quorum::plain_read::PlainRead;
use crate::quorum::prefetch::{Prefetch, Wait};
use crate::quorum::responses::Response;
use crate::quorum::writing::Writing;
use crate::quorum::{BYTES_PER_STEP, MAX_BATCH};
use crate::replica::Replica;
use crate::rows::layout;
use crate::{Fallible, RehearsalId};

/// A disk that is this far behind with its reads is not waited for.
const MAX_REHEARSALS: usize = 1024;

impl Coordinator {
    /// Begins the requests that have gathered, or as many as one step may: in batches where it
    /// can, and else each alone.
    pub fn send_gathered(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        replica: &mut Replica,
        prefetch: &mut Prefetch,
    ) -> Fallible {
        self.wake(env);
        while let Some((_, (_, request))) = self.rehearsing.pop_due(env.now) {
            self.gathered.other_reads.push_back(request);
        }
        self.send_writes(env, out, around);
        self.send_plain_reads(env, out, around, replica, prefetch)?;
        self.send_other_reads(env, out, around, replica)
    }

    fn send_writes(&mut self, env: &Env, out: &mut Outbox, around: Option<&Neighbourhood>) {
        let (mut groups, mut spent) = (Vec::new(), 0);
        for more in (0..self.gathered.writes.len().min(MAX_BATCH)).rev() {
            let Some(request) = self.gathered.writes.pop_front_if(|_| spent < BYTES_PER_STEP)
            else {
                break;
            };
            let bytes = request.task.bytes();
            spent += bytes;
            let may_ride = bytes <= SMALL_PAGE_BYTES && env.now <= request.ticket.deadline;
            match around
                .filter(|_| may_ride)
                .and_then(|it| self.nearby.find(env, it, request.target))
            {
                Some(set) => Group::join(&mut groups, set, Rider::Write(request), more),
                None => self.start_unless_late(env, out, around, request),
            }
        }
        self.send_groups(env, out, around, groups);
    }

    /// Those that this node has a small copy of at hand go in batches, and the rest to the other reads.
    fn send_plain_reads(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        replica: &mut Replica,
        prefetch: &mut Prefetch,
    ) -> Fallible {
        let reads = self.gathered.plain_reads.iter().take(MAX_BATCH);
        let rows = Vec::from_iter(reads.clone().map(|read| layout::head(read.id, &read.key)));
        if rows.len() > 1 {
            replica.rows.warm_buckets(reads.map(|read| read.id));
            replica.rows.warm(rows.iter());
        }
        let (mut groups, mut cold) = (Vec::new(), Vec::new());
        for ((index, row), read) in
            rows.iter().enumerate().zip(self.gathered.plain_reads.drain(..rows.len()))
        {
            let set = around
                .filter(|_| env.now <= read.ticket.deadline)
                .and_then(|it| self.nearby.find(env, it, read.id));
            let set = set.filter(|set| replica.covered_in(read.id) == Some(set.id));
            if let Some(set) = set
                && let Some(copy) = replica.rows.small_copy(row, &read.key)?
            {
                let bucket = replica.rows.bucket_digest(read.id);
                Group::join(
                    &mut groups,
                    set,
                    Rider::Read(read, copy, bucket),
                    rows.len() - index - 1,
                );
            } else if set.is_some() && !read.has_waited && !replica.disk().is_at_hand(row) {
                cold.push((row, PlainRead { has_waited: true, ..read }));
            } else {
                self.gathered.other_reads.push_back(read.into_request(None));
            }
        }
        if !cold.is_empty() {
            let wait = prefetch.wait_for_all(
                env,
                &mut replica.rows.disk,
                cold.iter().map(|(row, _)| *row),
            );
            let reads = cold.into_iter().map(|(_, read)| read);
            if let Some(wait) = wait {
                self.cold_reads.count += reads.len();
                self.cold_reads.by_wait.insert(wait, reads.collect());
            } else {
                self.gathered.other_reads.extend(reads.map(|it| it.into_request(None)));
            }
        }
        self.send_groups(env, out, around, groups);
        Ok(())
    }

    fn send_other_reads(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        replica: &mut Replica,
    ) -> Fallible {
        let mut spent = 0;
        for _ in 0..self.gathered.other_reads.len().min(MAX_BATCH) {
            let Some(request) = self.gathered.other_reads.pop_front_if(|_| spent < BYTES_PER_STEP)
            else {
                break;
            };
            match &request.task {
                Task::Read(reading) if reading.is_huge(replica)? => {
                    self.gathered.huge_reads.push_back(request)
                }
                _ => spent += self.send_read(env, out, around, replica, request)?,
            }
        }
        if let Some(request) = self.gathered.huge_reads.pop_front() {
            self.send_read(env, out, around, replica, request)?;
        }
        Ok(())
    }

    /// Returns how many bytes it has read for that.
    fn send_read(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        replica: &mut Replica,
        mut request: Request,
    ) -> Fallible<usize> {
        if let (Task::Read(reading), true) = (&mut request.task, env.now <= request.ticket.deadline)
        {
            reading.read_own_copy(env, replica)?;
            if replica.disk().rehearsals_under_way() < MAX_REHEARSALS
                && let Some(rehearsal) = reading.rehearse_own_copy(env, replica)?
            {
                let due = request.ticket.deadline.min(env.now + HEDGE_TIME);
                self.rehearsing.insert(self.tokens.take(), due, (rehearsal, request));
                return Ok(0);
            }
        }
        let bytes = request.task.bytes();
        self.start_unless_late(env, out, around, request);
        Ok(bytes)
    }

    fn start_unless_late(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        request: Request,
    ) {
        if request.ticket.deadline < env.now {
            out.fail(
                request.ticket.request,
                FailureKind::Unavailable.because("the node is too busy"),
            );
        } else {
            self.start(env, out, around, request);
        }
    }

    fn send_groups(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        groups: Vec<Group>,
    ) {
        for group in groups {
            if group.makes_a_batch(env, &self.batch_takers, self.load() > 0) {
                let batch = group.send(env, out, &mut self.tokens, &mut self.batch_takers);
                self.batched += batch.len();
                self.judge_batch(env, out, batch);
            } else {
                group.into_requests().for_each(|it| self.start(env, out, around, it));
            }
        }
    }

    pub fn wait_ended(&mut self, wait: Wait) {
        let reads = self.cold_reads.by_wait.remove(&wait).unwrap_or_default();
        self.cold_reads.count -= reads.len();
        // They go first, while their heads are still at hand.
        reads.into_iter().rev().for_each(|read| self.gathered.plain_reads.push_front(read));
    }

    pub fn rehearsed(&mut self, id: RehearsalId) {
        let ready = self.rehearsing.extract(|(rehearsal, _)| *rehearsal == id);
        self.gathered.other_reads.extend(ready.into_iter().map(|(_, request)| request));
    }

    pub fn batch_answered(&mut self, env: &Env, out: &mut Outbox, from: &Peer, answers: Answers) {
        self.wake(env);
        let Answers { token, each, is_unsynced } = answers;
        self.unsynced_nodes.note(from.id, is_unsynced);
        self.batch_takers.answered(from.id, true);
        let is_whole = self.batches.get_mut(token).is_some_and(|it| it.len() == each.len());
        let mut batch = is_whole.then(|| self.batches.remove(token)).flatten();
        let mut response = None;
        for (token, answer) in tokens_from(token).zip(each) {
            if answer.is_apart {
                batch
                    .as_mut()
                    .and_then(|it| it.detach(env, token))
                    .into_iter()
                    .for_each(|it| self.park(it));
            } else if let Some(writing) = batch.as_mut().and_then(|it| it.writing_mut(token)) {
                response = Some(response_of(writing, answer, is_unsynced));
            } else if !self.operations.is_empty() {
                self.count(env, out, token, from, |operation| {
                    let writing =
                        if let Task::Write(it) = &mut operation.task { Some(it) } else { None };
                    response_of(writing, answer, is_unsynced)
                });
            }
        }
        let Some(mut batch) = batch else { return };
        let Some(response) = response else { return self.dissolve(env, batch) };
        batch.responses.record(from, response);
        self.judge_batch(env, out, batch);
    }

    /// Ends the batch if its responses allow, and else lets it wait.
    fn judge_batch(&mut self, env: &Env, out: &mut Outbox, mut batch: Batch) {
        if !self.are_enough(env, &batch.responses) {
            return self.batches.insert(batch.token, batch.due(), batch);
        }
        batch.conclude(env, out);
        self.batched -= batch.len();
        batch.detach_all(env).for_each(|operation| self.judge(env, out, operation));
    }

    /// Makes an operation of each request that is wanted, and of those in a batch with one. Reads that
    /// wait a moment for the disk are left to it.
    pub(super) fn single_out(&mut self, env: &Env, is_wanted: impl Fn(RequestId) -> bool) {
        for batch in self.batches.extract(|it| it.has_any(&is_wanted)) {
            self.dissolve(env, batch);
        }
        let Gathered { writes, plain_reads, other_reads, huge_reads } =
            std::mem::take(&mut self.gathered);
        let (wanted, plain_reads): (VecDeque<_>, _) =
            plain_reads.into_iter().partition(|it| is_wanted(it.ticket.request));
        self.gathered.plain_reads = plain_reads;
        let reads = other_reads
            .into_iter()
            .chain(huge_reads)
            .chain(wanted.into_iter().map(|it| it.into_request(None)));
        for request in writes.into_iter().chain(reads) {
            match request.task {
                _ if is_wanted(request.ticket.request) => {
                    let token = self.tokens.take();
                    self.park(Box::new(Operation::new(env, token, request, true)));
                }
                Task::Write(_) => self.gathered.writes.push_back(request),
                _ => self.gathered.other_reads.push_back(request),
            }
        }
    }

    pub(super) fn dissolve(&mut self, env: &Env, batch: Batch) {
        self.batched -= batch.len();
        batch.detach_all(env).for_each(|operation| self.park(operation));
    }
}

fn response_of(writing: Option<&mut Writing>, answer: BriefAnswer, is_unsynced: bool) -> Response {
    let Some(writing) = writing else { return Response::SameAsOurs };
    writing.reported(answer.highest, answer.changed);
    Response::Written { is_synced: !is_unsynced }
}
