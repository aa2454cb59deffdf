//! A batch at a replica. Each question in it is treated as if it had come alone, if by a short cut
//! where there is one. The usual answers go back in one message, and any other in its own.

use std::collections::BTreeMap;
use std::ops::Range;

use chordal_ring::{Id, Peer, Time, Token};

use super::batch_records::{self, Sent};
use super::prefetch::{Prefetch, Wait};
use super::replica_side::{self, Answer, Question};
use super::{BYTES_PER_STEP, MAX_BATCH};
use crate::data_messages::{
    Answers, BriefAnswer, Read, ReadAnswer, Reads, Standing, Write, Writes, Written,
};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;
use crate::rows::Merged;
use crate::rows::layout::{self, HeadKey};
use crate::{Fallible, Position};

const APART: BriefAnswer = BriefAnswer { is_apart: true, highest: None, changed: 0 };

/// The batches that have come to this replica.
#[derive(Default)]
pub(crate) struct BatchAnswers {
    /// Those that wait for their heads, each with when it came.
    waiting: BTreeMap<Wait, (Peer, Questions, Time)>,
}

pub(crate) enum Questions {
    Reads(Reads),
    Writes(Writes),
}

/// What it takes to answer one.
pub(crate) struct Answering<'a> {
    env: &'a Env,
    out: &'a mut Outbox,
    replica: &'a mut Replica,
    prefetch: &'a mut Prefetch,
    /// Whether it may yet wait for its heads.
    may_wait: bool,
    /// Of this step's budget.
    spent: usize,
}

impl BatchAnswers {
    pub fn answer(
        &mut self,
        mut answering: Answering,
        from: &Peer,
        questions: Questions,
    ) -> Fallible {
        let wait = match &questions {
            Questions::Reads(reads) => answering.reads(from, reads)?,
            Questions::Writes(writes) => answering.writes(from, writes)?,
        };
        self.waiting.extend(wait.map(|wait| (wait, (from.clone(), questions, answering.env.now))));
        Ok(())
    }

    pub fn wait_ended(&mut self, answering: Answering, wait: Wait) -> Fallible {
        match self.waiting.remove(&wait) {
            // After a pause of the node, its GC epoch may no longer hold.
            Some((from, questions, since))
                if answering.env.now - since <= answering.env.config.timing.patience() =>
            {
                self.answer(Answering { may_wait: false, ..answering }, &from, questions)
            }
            _ => Ok(()),
        }
    }
}

impl<'a> Answering<'a> {
    pub fn new(
        env: &'a Env,
        out: &'a mut Outbox,
        replica: &'a mut Replica,
        prefetch: &'a mut Prefetch,
    ) -> Self {
        Answering { may_wait: prefetch.expects_cold_heads(), env, out, replica, prefetch, spent: 0 }
    }

    /// Either answers, or begins to wait.
    fn reads(&mut self, from: &Peer, reads: &Reads) -> Fallible<Option<Wait>> {
        let Reads { token, ref sets, ref keys, ref key_lengths, ref known, ref buckets } = *reads;
        let mut asked: Vec<(Id, Range<usize>)> =
            Vec::with_capacity(key_lengths.len().min(MAX_BATCH));
        let mut end = 0usize;
        for &length in key_lengths.iter().take(MAX_BATCH.min(sets.len()).min(known.len())) {
            let place = end..end.saturating_add(length as usize);
            let Some(key) = keys.get(place.clone()) else { break };
            end = place.end;
            asked.push((Id::of(key), place));
        }
        self.replica.rows.warm_buckets(asked.iter().map(|(id, _)| *id));
        let mut doubtful: Vec<(usize, HeadKey)> = Vec::new();
        for (index, (id, place)) in asked.iter().enumerate() {
            // A bucket's digest is kept in memory, and would hide a row that the reader's disk has lost.
            if known[index] == 0
                || self.replica.covered_in(*id) != Some(sets[index])
                || buckets.get(index) != Some(&self.replica.rows.bucket_digest(*id))
            {
                doubtful.push((index, layout::head(*id, &keys[place.clone()])));
            }
        }
        if !doubtful.is_empty()
            && let Some(wait) = self.prepare(doubtful.iter().map(|(_, row)| row))
        {
            return Ok(Some(wait));
        }

        let mut each = vec![BriefAnswer::default(); asked.len()];
        for (index, row) in doubtful {
            let ((id, place), set, known) = (asked[index].clone(), sets[index], Some(known[index]));
            let is_same = self.replica.covered_in(id) == Some(set)
                && !self.prefetch.has_queue_for(&row)
                && self.replica.rows.digest_at_hand(&row, &keys[place.clone()])? == known;
            if !is_same {
                let (token, start) =
                    (token.wrapping_add(index as u64), Position::of_key(id, keys.slice(place)));
                let (through, prefix, blank, at_most, may_omit) = Default::default();
                let read = Read {
                    token,
                    set,
                    from: start,
                    through,
                    prefix,
                    blank,
                    known,
                    at_most,
                    may_omit,
                };
                each[index] = self.alone(from, Question::Read(read))?;
            }
        }
        self.out
            .send(from, Answers { token, each, is_unsynced: replica_side::is_unsynced(self.env) });
        Ok(None)
    }

    /// Likewise.
    fn writes(&mut self, from: &Peer, writes: &Writes) -> Fallible<Option<Wait>> {
        let Writes { token, ref sets, ref records } = *writes;
        let mut heads: Vec<(Id, HeadKey, Sent)> = Vec::with_capacity(sets.len().min(MAX_BATCH));
        for sent in batch_records::all(records).take(MAX_BATCH) {
            let id = Id::of(sent.key());
            heads.push((id, layout::head(id, sent.key()), sent));
        }
        if let Some(wait) = self.prepare(heads.iter().map(|(_, row, _)| row)) {
            return Ok(Some(wait));
        }
        self.replica.rows.warm_buckets(heads.iter().map(|(id, ..)| *id));

        let mut each = Vec::with_capacity(heads.len());
        for (((id, row, sent), token), &set) in heads.iter().zip(tokens_from(token)).zip(sets) {
            let merged = match *sent {
                Sent::Sole(key, sole) if !self.prefetch.has_queue_for(row) => {
                    replica_side::replace_sole(self.env, self.replica, (*id, row), set, key, sole)
                }
                _ => None,
            };
            each.push(match merged {
                Some(Merged { highest, changed, .. }) => {
                    BriefAnswer { is_apart: false, highest, changed }
                }
                None => {
                    let record = sent.record(records);
                    self.alone(from, Question::Write(*id, Write { token, set, record }))?
                }
            });
        }
        let answers = Answers { token, each, is_unsynced: replica_side::is_unsynced(self.env) };
        self.out.send_after_sync(self.replica.disk(), from, answers);
        Ok(None)
    }

    fn prepare<'r>(&mut self, rows: impl Iterator<Item = &'r HeadKey> + Clone) -> Option<Wait> {
        self.replica.rows.warm(rows.clone());
        let disk = &mut self.replica.rows.disk;
        self.may_wait.then(|| self.prefetch.wait_for_all(self.env, disk, rows)).flatten()
    }

    /// The general way.
    fn alone(&mut self, from: &Peer, question: Question) -> Fallible<BriefAnswer> {
        let Answering { env, out, replica, prefetch, spent, .. } = self;
        let answer = if *spent < BYTES_PER_STEP {
            *spent += question.bytes();
            prefetch.answer_or_wait(env, out, replica, from, question)?
        } else {
            prefetch.put_off(env, out, replica, from, question);
            None
        };
        *spent += answer.as_ref().map_or(0, Answer::cost);
        Ok(match answer {
            Some(Answer::Written(Written {
                standing: Standing::Covering,
                highest,
                changed,
                ..
            })) => BriefAnswer { is_apart: false, highest, changed },
            Some(Answer::Read(ReadAnswer { page: None, .. })) => BriefAnswer::default(),
            Some(other) => {
                other.send(out, replica.disk(), from);
                APART
            }
            None => APART,
        })
    }
}

/// The tokens of a batch's questions.
pub(super) fn tokens_from(first: Token) -> impl Iterator<Item = Token> {
    (0..MAX_BATCH as u64).map(move |index| first.wrapping_add(index))
}
