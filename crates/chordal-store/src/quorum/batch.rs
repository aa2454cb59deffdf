//! Small reads, or small writes, that come together for the same replicas.
//!
//! A batch stands for its requests for as long as all goes alike for them: they share one question
//! to each replica, one tally of responses and one alarm. Each has a token of its own all the same.
//! So when anything else happens to one, it is *detached*, and goes on as the operation that it
//! would have been by then.

use std::sync::Arc;

use chordal_ring::{Id, Time, Token, Tokens};
use smallvec::{SmallVec, smallvec};

use super::batch_answers::tokens_from;
use super::batch_records;
use super::batch_takers::BatchTakers;
use super::operation::{Asked, Operation, Request, Task};
use super::plain_read::PlainRead;
use super::replica_set::{EVERYONE, Members, ReplicaSet};
use super::responses::{Response, Responses};
use super::writing::Writing;
use crate::Message;
use crate::client::{Brief, Reply, RequestId, Ticket};
use crate::data_messages::{Reads, Writes};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::rows::small_keys::SmallCopy;

/// A request in a batch.
pub(super) enum Rider {
    /// With the coordinator's own copy, which the others are asked to confirm, and the digest of its bucket.
    Read(PlainRead, SmallCopy, u64),
    Write(Request),
}

/// The requests of one step, all reads or all writes, that could make a batch.
pub(super) struct Group {
    /// They have the same members. There are several only where every node has every key.
    sets: SmallVec<[Arc<ReplicaSet>; 3]>,
    /// A request that has been detached or answered leaves a gap.
    riders: Vec<Option<Rider>>,
}

pub(super) struct Batch {
    /// That of its first request.
    pub token: Token,
    group: Group,
    /// In the order of the first set.
    pub responses: Responses,
    asked: Asked,
    /// The earliest of its requests'.
    deadline: Time,
}

impl Rider {
    fn ticket(&self) -> &Ticket {
        match self {
            Rider::Read(PlainRead { ticket, .. }, ..) | Rider::Write(Request { ticket, .. }) => {
                ticket
            }
        }
    }

    fn target(&self) -> Id {
        match self {
            Rider::Read(read, ..) => read.id,
            Rider::Write(request) => request.target,
        }
    }

    fn writing(&mut self) -> Option<&mut Writing> {
        if let Rider::Write(Request { task: Task::Write(writing), .. }) = self {
            Some(writing)
        } else {
            None
        }
    }

    fn into_request(self, set: &ReplicaSet) -> Request {
        match self {
            Rider::Read(read, copy, _) => read.into_request(Some((set.id, copy))),
            Rider::Write(request) => request,
        }
    }
}

impl Group {
    /// Adds `rider` to its group. At most `more` will follow it.
    #[inline]
    pub fn join(groups: &mut Vec<Group>, set: &Arc<ReplicaSet>, rider: Rider, more: usize) {
        let has_set = |group: &Group| group.sets.iter().any(|it| Arc::ptr_eq(it, set));
        let index = groups.iter().position(has_set).unwrap_or_else(|| {
            let alike = groups.iter().position(|it| it.sets[0].has_same_members(set));
            match alike {
                Some(index) => groups[index].sets.push(set.clone()),
                None => groups.push(Group {
                    sets: smallvec![set.clone()],
                    riders: Vec::with_capacity(1 + more / (1 + groups.len())),
                }),
            }
            alike.unwrap_or(groups.len() - 1)
        });
        groups[index].riders.push(Some(rider));
    }

    /// Whether a batch would be understood. A request that is all alone does better by itself,
    /// since it can afford to ask every replica at once.
    pub fn makes_a_batch(&self, env: &Env, takers: &BatchTakers, is_under_load: bool) -> bool {
        let set = &self.sets[0];
        (self.riders.len() > 1 || is_under_load)
            && set.segment.replicas.len() >= self.needed(env)
            && set.peers(self.to_ask(env)).all(|it| takers.has(env, it.id))
    }

    pub fn into_requests(mut self) -> impl Iterator<Item = Request> {
        let riders = std::mem::take(&mut self.riders).into_iter().flatten();
        riders.map(move |rider| {
            let set = self.set_of(rider.target());
            rider.into_request(set)
        })
    }

    pub fn send(
        mut self,
        env: &Env,
        out: &mut Outbox,
        tokens: &mut Tokens,
        takers: &mut BatchTakers,
    ) -> Batch {
        let (token, to_ask) = (tokens.take_run(self.riders.len()), self.to_ask(env));
        let mut responses = Responses::new(self.sets[0].clone(), self.needed(env));
        if !self.are_writes() {
            responses.record(&env.me, Response::SameAsOurs);
        }
        self.riders
            .iter_mut()
            .flatten()
            .filter_map(Rider::writing)
            .for_each(|it| it.set_epoch(env));
        let mut question = None;
        responses.ask(
            to_ask,
            |_| true,
            |_, replica| {
                out.send(replica, question.get_or_insert_with(|| self.question(token)).clone());
            },
        );
        self.sets[0].peers(to_ask).for_each(|it| takers.asked(env, it.id));
        let deadline = self.riders().map(|it| it.ticket().deadline).fold(Time::NEVER, Time::min);
        Batch { token, group: self, responses, asked: Asked::now(env, to_ask), deadline }
    }

    fn riders(&self) -> impl Iterator<Item = &Rider> {
        self.riders.iter().flatten()
    }

    fn are_writes(&self) -> bool {
        matches!(self.riders().next(), Some(Rider::Write(_)))
    }

    fn set_of(&self, target: Id) -> &Arc<ReplicaSet> {
        self.sets.iter().find(|set| set.segment.arc.contains(target)).unwrap_or(&self.sets[0])
    }

    fn needed(&self, env: &Env) -> usize {
        let quorum = self.sets[0].segment.quorum();
        if self.are_writes() { quorum.max(env.config.min_copies) } else { quorum }
    }

    fn to_ask(&self, env: &Env) -> Members {
        if self.are_writes() { EVERYONE } else { self.sets[0].quickest(env, self.needed(env)) }
    }

    fn question(&self, token: Token) -> Message {
        let count = self.riders.len();
        let (mut sets, mut bytes) = (Vec::with_capacity(count), Vec::with_capacity(count * 256));
        let room = if self.are_writes() { 0 } else { count };
        let [mut known, mut buckets] = [(); 2].map(|()| Vec::with_capacity(room));
        let mut key_lengths = Vec::with_capacity(room);
        for rider in self.riders() {
            sets.push(self.set_of(rider.target()).id);
            match rider {
                Rider::Read(PlainRead { key, .. }, copy, bucket) => {
                    bytes.extend_from_slice(key);
                    key_lengths.push(key.len() as u32);
                    known.push(copy.digest);
                    buckets.push(*bucket);
                }
                Rider::Write(Request { task: Task::Write(it), .. }) => {
                    batch_records::append(&it.record, &mut bytes)
                }
                Rider::Write(_) => {}
            }
        }
        match self.are_writes() {
            true => Writes { token, sets, records: bytes.into() }.into(),
            false => Reads { token, sets, keys: bytes.into(), key_lengths, known, buckets }.into(),
        }
    }
}

impl Batch {
    /// How many requests it began with.
    pub fn len(&self) -> usize {
        self.group.riders.len()
    }

    /// When its requests must be detached, to be asked again or to fail.
    pub fn due(&self) -> Time {
        self.deadline.min(self.asked.due())
    }

    /// `None` if the request with this token is no longer in it, and else its write, if it is one.
    pub fn writing_mut(&mut self, token: Token) -> Option<Option<&mut Writing>> {
        self.slot(token)?.as_mut().map(Rider::writing)
    }

    pub fn writes_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        self.group.riders.iter_mut().filter_map(|it| {
            if let Some(Rider::Write(request)) = it { Some(request) } else { None }
        })
    }

    pub fn has_any(&self, is_wanted: impl Fn(RequestId) -> bool) -> bool {
        self.group.riders().any(|it| is_wanted(it.ticket().request))
    }

    pub fn detach(&mut self, env: &Env, token: Token) -> Option<Box<Operation>> {
        let rider = self.slot(token).filter(|it| it.is_some())?.take()?;
        let set = self.group.set_of(rider.target());
        let responses = self.responses.reordered_for(set);
        Some(Box::new(Operation::detached(
            env,
            token,
            rider.into_request(set),
            responses,
            self.asked,
        )))
    }

    pub fn detach_all(mut self, env: &Env) -> impl Iterator<Item = Box<Operation>> {
        tokens_from(self.token).take(self.len()).filter_map(move |token| self.detach(env, token))
    }

    /// A quorum has responded. Replies to each request that needs no more than that, and leaves the others.
    pub fn conclude(&mut self, env: &Env, out: &mut Outbox) {
        let (copies, unsynced) = (self.responses.counted().count_ones(), self.responses.unsynced());
        for set in &self.group.sets {
            set.note_quorum(self.responses.reordered_for(set).counted());
        }
        let mut briefs = Vec::with_capacity(self.len());
        for slot in &mut self.group.riders {
            match slot {
                Some(Rider::Read(read, copy, _)) if read.ticket.takes_brief => {
                    briefs.push((
                        read.ticket.request,
                        std::mem::take(copy).into_brief(env.wall_ms()),
                    ));
                }
                Some(Rider::Read(read, copy, _)) => {
                    out.reply(read.ticket.request, read.reply(env, std::mem::take(copy)))
                }
                Some(Rider::Write(Request { ticket, task: Task::Write(writing), .. }))
                    if writing.outranked_by().is_none() =>
                {
                    let receipt = writing.receipt(copies, unsynced);
                    match ticket.takes_brief {
                        true => briefs.push((ticket.request, Brief::of_receipt(&receipt))),
                        false => out.reply(ticket.request, Reply::Receipt(receipt)),
                    }
                }
                _ => continue,
            }
            *slot = None;
        }
        out.reply_briefly(briefs);
    }

    fn slot(&mut self, token: Token) -> Option<&mut Option<Rider>> {
        self.group.riders.get_mut(usize::try_from(token.wrapping_sub(self.token)).ok()?)
    }
}
