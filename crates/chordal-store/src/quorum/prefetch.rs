//! A replica does not wait for the disk to read a key's head. It has the driver read it, many at
//! once, and puts the question aside until then. If the head points to other rows, the
//! question waits for a rehearsal too. To the rest of the protocol it is a message which has come late.
//!
//! A batch waits for all its heads together, for a moment, so that it can stay a batch.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use chordal_ring::{Broken, Peer, Pending, Time, invariant};

use super::BYTES_PER_STEP;
use super::operation::HEDGE_TIME;
use super::replica_side::{self, Answer, Question};
use crate::data_messages::{Reason, Refusal};
use crate::disk::STALL_TIME;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;
use crate::rows::layout::{self, HeadKey};
use crate::{Disk, Fallible, RehearsalId};

const MAX_WAITING_BYTES: usize = 32 << 20;
/// What a row takes once it has been read, and a question beyond its values.
const ROW_BYTES: usize = 2 << 10;
const QUESTION_BYTES: usize = 256;
const STALLED: &str = "a read has not returned for over 5 s";

/// Names the wait of a batch for its heads.
pub(crate) type Wait = u64;

#[derive(Default)]
pub(crate) struct Prefetch {
    /// By the key of the row that they wait for.
    queues: BTreeMap<Bytes, Queue>,
    /// The rows that have come, and still have a queue.
    ready: VecDeque<Bytes>,
    /// Those whose first question waits for a rehearsal.
    rehearsing: BTreeMap<RehearsalId, Vec<Bytes>>,
    /// How many heads each [`Wait`] still lacks.
    waits: Pending<usize>,
    last_wait: Wait,
    ended_waits: VecDeque<Wait>,
    /// Whether a head has been missing since a batch last had all of its own at hand.
    expects_cold_heads: bool,
    bytes: usize,
    /// When it last looked for questions that have timed out.
    swept_at: Time,
}

struct Queue {
    /// When the row was asked for, until it has come.
    reading_since: Option<Time>,
    questions: VecDeque<Waiting>,
    /// That of the batch which has asked for the row.
    wait: Option<Wait>,
}

struct Waiting {
    from: Peer,
    question: Question,
    since: Time,
    stage: Stage,
}

/// What is known of the rows that a question needs beyond its key's head.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unexamined,
    Examined(Option<RehearsalId>),
}

impl Waiting {
    fn bytes(&self) -> usize {
        QUESTION_BYTES + self.question.bytes()
    }

    /// By then it has been asked again or given up, and its GC epoch may no longer hold.
    fn has_timed_out(&self, env: &Env) -> bool {
        env.now - self.since > env.config.timing.patience()
    }
}

impl Prefetch {
    /// Answers the question as soon as its key's head is at hand.
    pub fn ask(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        from: &Peer,
        question: Question,
    ) -> Fallible {
        if let Some(answer) = self.answer_or_wait(env, out, replica, from, question)? {
            answer.send(out, replica.disk(), from);
        }
        Ok(())
    }

    /// The same, but an answer that there is at once is for the caller to send.
    pub(super) fn answer_or_wait(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        from: &Peer,
        question: Question,
    ) -> Fallible<Option<Answer>> {
        if let Some((id, key)) =
            question.key().filter(|(id, _)| replica.placement.set_of(*id).is_some())
        {
            let row = layout::head(id, key);
            let stage = match replica.disk().is_at_hand(&row) {
                true => Stage::Examined(replica_side::rehearse(env, replica, &question)?),
                false => Stage::Unexamined,
            };
            if stage != Stage::Examined(None) || self.has_queue_for(&row) {
                self.enqueue(env, out, replica, from, question, stage);
                return Ok(None);
            }
        }
        replica_side::answer(env, out, replica, question).map(Some)
    }

    /// Leaves a question about one key to a later step.
    pub(super) fn put_off(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        from: &Peer,
        question: Question,
    ) {
        self.enqueue(env, out, replica, from, question, Stage::Unexamined);
    }

    fn enqueue(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        from: &Peer,
        question: Question,
        stage: Stage,
    ) {
        let Some((id, key)) = question.key().filter(|_| self.bytes < MAX_WAITING_BYTES) else {
            return out.send(from, Refusal::new(question.token(), Reason::NotYet));
        };
        let row = layout::head(id, key);
        let waiting = Waiting { from: from.clone(), question, since: env.now, stage };
        self.bytes += waiting.bytes();
        self.queue_for(env, &mut replica.rows.disk, &row).questions.push_back(waiting);
    }

    /// Has the driver read those of these heads that are not at hand. The wait [ends](Self::poll_ended_wait)
    /// when they have come, or very soon in any case.
    pub(super) fn wait_for_all<'a>(
        &mut self,
        env: &Env,
        disk: &mut Disk,
        rows: impl Iterator<Item = &'a HeadKey>,
    ) -> Option<Wait> {
        let (wait, mut missing) = (self.last_wait + 1, 0);
        for row in rows {
            if !disk.is_at_hand(row) && !self.has_queue_for(row) && self.bytes < MAX_WAITING_BYTES {
                self.queue_for(env, disk, row).wait = Some(wait);
                missing += 1;
            }
        }
        self.expects_cold_heads = missing > 0;
        (missing > 0).then(|| {
            self.waits.insert(wait, env.now + HEDGE_TIME, missing);
            self.last_wait = wait;
            wait
        })
    }

    /// If not, it is not worth looking at a batch's heads beforehand.
    pub(super) fn expects_cold_heads(&self) -> bool {
        self.expects_cold_heads
    }

    pub fn poll_ended_wait(&mut self, now: Time) -> Option<Wait> {
        self.ended_waits.pop_front().or_else(|| self.waits.pop_due(now).map(|(wait, _)| wait))
    }

    fn queue_for(&mut self, env: &Env, disk: &mut Disk, row: &[u8]) -> &mut Queue {
        self.queues.entry(Bytes::copy_from_slice(row)).or_insert_with_key(|row| {
            self.bytes += ROW_BYTES;
            let is_at_hand = disk.is_at_hand(row);
            match is_at_hand {
                true => self.ready.push_back(row.clone()),
                false => disk.prefetch(row.clone()),
            }
            self.expects_cold_heads |= !is_at_hand;
            Queue {
                reading_since: (!is_at_hand).then_some(env.now),
                questions: VecDeque::new(),
                wait: None,
            }
        })
    }

    /// The driver has read `row`.
    pub fn prefetched(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        row: Bytes,
        value: Option<Bytes>,
    ) -> Fallible {
        replica.rows.disk.prefetched(&row, value);
        self.answer_some(env, out, replica, row)
    }

    /// Whether questions wait for this head. A short cut then leaves its key to the queue.
    pub(super) fn has_queue_for(&self, row: &[u8]) -> bool {
        self.queues.contains_key(row)
    }

    pub fn rehearsed(&mut self, id: RehearsalId) {
        self.ready.extend(self.rehearsing.remove(&id).into_iter().flatten());
    }

    pub fn deadline(&self, env: &Env) -> Time {
        if !self.ready.is_empty() || !self.ended_waits.is_empty() {
            env.now
        } else if self.queues.is_empty() {
            Time::NEVER
        } else {
            self.waits.deadline().min(self.swept_at + env.config.timing.patience())
        }
    }

    pub fn tick(&mut self, env: &Env, out: &mut Outbox, replica: &mut Replica) -> Fallible {
        if env.now - self.swept_at >= env.config.timing.patience() {
            self.swept_at = env.now;
            for Queue { questions, .. } in self.queues.values_mut() {
                while let Some(late) = questions.pop_front_if(|it| it.has_timed_out(env)) {
                    self.bytes -= late.bytes();
                }
            }
        }
        self.ready.pop_front().map_or(Ok(()), |row| self.answer_some(env, out, replica, row))
    }

    /// Why some row may never come.
    pub fn stall(&self, env: &Env, disk: &Disk) -> Option<&'static str> {
        let mut reads = self.queues.values().filter_map(|queue| queue.reading_since);
        (reads.any(|since| env.now - since > STALL_TIME) || disk.has_stalled_rehearsal(env.now))
            .then_some(STALLED)
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        let is_returned = self.queues.is_empty() == (self.bytes == 0);
        invariant("only the questions that wait for a row take up room", is_returned)
    }

    /// Answers the first questions that wait for `row`, which has come.
    fn answer_some(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        row: Bytes,
    ) -> Fallible {
        let Some(Queue { mut questions, wait, .. }) = self.queues.remove(&row) else {
            return Ok(());
        };
        if let Some((wait, missing)) = wait.and_then(|it| Some((it, self.waits.get_mut(it)?))) {
            *missing -= 1;
            if *missing == 0 {
                self.waits.remove(wait);
                self.ended_waits.push_back(wait);
            }
        }
        let (mut spent, mut awaited) = (0, None);
        while let Some(first) = questions.front_mut().filter(|_| spent < BYTES_PER_STEP) {
            if first.stage == Stage::Unexamined && !first.has_timed_out(env) {
                first.stage =
                    Stage::Examined(replica_side::rehearse(env, replica, &first.question)?);
            }
            if let Stage::Examined(rehearsal) = first.stage {
                awaited = rehearsal.filter(|it| replica.disk().is_rehearsing(*it));
            }
            let Some(waiting) = questions.pop_front_if(|_| awaited.is_none()) else { break };
            self.bytes -= waiting.bytes();
            spent += waiting.bytes();
            if !waiting.has_timed_out(env) {
                let answer = replica_side::answer(env, out, replica, waiting.question)?;
                spent += answer.cost();
                answer.send(out, replica.disk(), &waiting.from);
            }
        }
        if questions.is_empty() {
            self.bytes -= ROW_BYTES;
            return Ok(());
        }
        self.queues.insert(row.clone(), Queue { reading_since: None, questions, wait: None });
        match awaited {
            Some(rehearsal) => self.rehearsing.entry(rehearsal).or_default().push(row),
            None => self.ready.push_back(row),
        }
        Ok(())
    }
}
