//! A request from start to end. The coordinator finds the key's replica set, asks its members, and is
//! done at a quorum of those that have caught up. A replica refuses any set but its own, and the
//! coordinator then tries again until the deadline.
//!
//! It touches no disk, except to read its own copy. It writes that as any other, by a message.

mod gathering;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use chordal_ring::{Broken, Id, Neighbourhood, Peer, Pending, Time, Token, Tokens, invariant};

use super::batch::Batch;
use super::batch_takers::BatchTakers;
use super::gathered::{ColdReads, Gathered};
use super::hybrid_clock::HybridClock;
use super::node_set::NodeSet;
use super::operation::{Operation, Request, Task};
use super::page_budget::PageBudget;
use super::plain_read::PlainRead;
use super::reading::{Conclusion, Reading};
use super::replica_set::{NearbySets, ReplicaSet};
use super::responses::{Response, Responses};
use super::writing::{Verdict, Writing};
use crate::client::{
    Brief, Change, Failure, FailureKind, Get, Renew, Reply, RequestId, Scan, Ticket,
};
use crate::data_messages::{ReadAnswer, Reason, Refusal, Standing, Subscribed, Written};
use crate::limits::{MAX_KEY_BYTES, TooLarge};
use crate::model::placement::SetId;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;
use crate::rows::layout;
use crate::{RehearsalId, Segment, Wanted};

const MAX_OPERATIONS: usize = 16_384;

/// How a [subscription](Coordinator::subscribe) to a key has ended: with the replica set, and each
/// member of a quorum with its count of notices.
pub(crate) type Subscription = (Bytes, Result<(SetId, Vec<(Id, Option<u64>)>), Failure>);

pub(crate) struct Coordinator {
    tokens: Tokens,
    clock: HybridClock,
    nearby: NearbySets,
    gathered: Gathered,
    cold_reads: ColdReads,
    /// Reads that wait a moment for the rehearsal of this node's own copy.
    rehearsing: Pending<(RehearsalId, Request)>,
    batches: Pending<Batch>,
    /// How many requests those began with.
    batched: usize,
    operations: Pending<Box<Operation>>,
    page_budget: PageBudget,
    /// The replicas that have said that they do not sync, so that no write waits for them to.
    unsynced_nodes: NodeSet,
    batch_takers: BatchTakers,
    /// When it last ran. It runs often while it has operations, so a long gap is a pause of the node.
    awake_at: Time,
    wanted: VecDeque<Wanted>,
    subscriptions: VecDeque<Subscription>,
}

impl Coordinator {
    pub fn new(env: &Env, mut tokens: Tokens) -> Coordinator {
        Coordinator {
            clock: HybridClock::new(env.me.id, tokens.take()),
            tokens,
            nearby: NearbySets::default(),
            gathered: Default::default(),
            cold_reads: ColdReads::default(),
            rehearsing: Pending::default(),
            batches: Pending::default(),
            batched: 0,
            operations: Pending::default(),
            page_budget: PageBudget::default(),
            unsynced_nodes: NodeSet::default(),
            batch_takers: BatchTakers::default(),
            awake_at: env.now,
            wanted: VecDeque::new(),
            subscriptions: VecDeque::new(),
        }
    }

    /// Takes in a quorum write, which begins at [`Self::send_gathered`].
    pub fn write(&mut self, env: &Env, out: &mut Outbox, ticket: Ticket, change: Change) {
        // After a long wait its client may have timed out and written again. That later write must
        // win, so this one is stamped with the time when it came.
        let waited = Some(ticket.waited).filter(|it| *it > env.config.timing.long_pause());
        let writing = Writing::new(env, &mut self.clock, change, waited.unwrap_or_default());
        if let Some(request) = self.admit(env, out, ticket, writing.map(Task::Write)) {
            self.gathered.writes.push_back(request);
        }
    }

    /// Takes in a read of one key, likewise.
    pub fn read(&mut self, env: &Env, out: &mut Outbox, ticket: Ticket, get: Get) {
        if PlainRead::covers(&get) && self.load() < MAX_OPERATIONS {
            self.wake(env);
            let (id, key) = (Id::of(&get.key), get.key);
            self.gathered.plain_reads.push_back(PlainRead { ticket, id, key, has_waited: false });
        } else if let Some(request) =
            self.admit(env, out, ticket, Reading::of_key(get).map(Task::read))
        {
            self.gathered.other_reads.push_back(request);
        }
    }

    /// What a read of one copy gives in brief, if this node covers the key and has a small copy at hand.
    pub fn read_small_copy(env: &Env, replica: &Replica, key: &[u8]) -> Option<Brief> {
        let id = Id::of(key);
        replica.covered_in(id).filter(|_| key.len() <= MAX_KEY_BYTES)?;
        Some(replica.rows.small_copy(&layout::head(id, key), key).ok()??.into_brief(env.wall_ms()))
    }

    /// What a read of one copy gives, if this node covers the key and has it at hand.
    pub fn read_own_copy(env: &Env, replica: &Replica, get: &Get) -> Option<Reply> {
        let mut reading = Reading::of_key(get.clone()).ok()?;
        reading.read_own_copy(env, replica).ok()?;
        reading.reply_from_own(env)
    }

    /// Begins a read of a page of the ring.
    pub fn scan(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        ticket: Ticket,
        scan: Scan,
    ) {
        self.admit_and_start(env, out, around, ticket, Reading::of_ring(scan).map(Task::read));
    }

    /// Begins a read, which goes on as a write of what it finds.
    pub fn renew(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        ticket: Ticket,
        renew: Renew,
    ) {
        self.admit_and_start(
            env,
            out,
            around,
            ticket,
            Reading::for_renewal(env, renew).map(Task::read),
        );
    }

    /// Subscribes to a key at a quorum, which ends in [`Self::poll_subscription`].
    pub fn subscribe(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        key: Bytes,
    ) {
        let deadline = env.now + env.config.timing.lost_after * 2;
        let ticket = Ticket {
            request: RequestId::default(),
            deadline,
            waited: Duration::ZERO,
            takes_brief: false,
        };
        self.admit_and_start(env, out, around, ticket, Ok(Task::Subscribe(key)));
    }

    /// Subscriptions wait while it is this busy, so that they never crowd out requests.
    pub fn may_subscribe(&self) -> bool {
        self.load() < MAX_OPERATIONS / 8
    }

    pub fn poll_subscription(&mut self) -> Option<Subscription> {
        self.subscriptions.pop_front()
    }

    pub fn poll_wanted(&mut self) -> Option<Wanted> {
        self.wanted.pop_front()
    }

    /// The answer to a [`Wanted`].
    pub fn located(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        token: Token,
        segment: Option<&Segment>,
    ) {
        self.wake(env);
        let Some(mut operation) = self.operations.remove(token) else { return };
        operation.phase.end_lookup();
        match segment {
            Some(segment) => {
                operation.ask(env, out, &mut self.tokens, ReplicaSet::of(segment.clone()))
            }
            None => operation.retry_soon(env),
        }
        self.judge(env, out, operation);
    }

    pub fn written(&mut self, env: &Env, out: &mut Outbox, from: &Peer, written: Written) {
        let is_synced = !written.is_unsynced;
        self.unsynced_nodes.note(from.id, !is_synced);
        self.batch_takers.answered(from.id, written.takes_batches);
        self.count(env, out, written.token, from, |operation| {
            if let Task::Write(writing) = &mut operation.task {
                writing.reported(written.highest, written.changed);
            }
            match written.standing {
                Standing::Behind => Response::Refused(Reason::NotYet),
                // Where every holder is lost, writes go on, in no promised order with those before.
                Standing::Covering | Standing::Lost => Response::Written { is_synced },
            }
        });
    }

    pub fn read_answered(&mut self, env: &Env, out: &mut Outbox, from: &Peer, answer: ReadAnswer) {
        self.batch_takers.answered(from.id, answer.takes_batches);
        let response = answer.page.map_or(Response::SameAsOurs, Response::Page);
        self.count(env, out, answer.token, from, |_| response);
    }

    pub fn subscribed(&mut self, env: &Env, out: &mut Outbox, from: &Peer, answer: Subscribed) {
        self.count(env, out, answer.token, from, |_| Response::Subscribed(answer.notices));
    }

    pub fn refused(&mut self, env: &Env, out: &mut Outbox, from: &Peer, refusal: &Refusal) {
        self.count(env, out, refusal.token, from, |operation| {
            let hint = refusal.hint.clone().filter(|hint| hint.arc.contains(operation.target));
            operation.hint = hint.or(operation.hint.take());
            if refusal.detail.is_some() {
                operation.trouble = Some(refusal.disk_trouble_of(from));
            }
            let has_stalled = refusal.reason == Reason::NotYet && refusal.detail.is_some();
            if has_stalled { Response::Stalled } else { Response::Refused(refusal.reason) }
        });
    }

    /// Ends these requests, so that none takes a new stamp after its client has gone on.
    pub fn abandon(&mut self, env: &Env, out: &mut Outbox, requests: &BTreeSet<RequestId>) {
        self.single_out(env, |request| requests.contains(&request));
        for operation in self.operations.extract(|it| requests.contains(&it.request)) {
            self.fail(env, out, *operation);
        }
    }

    pub fn ring_changed(&mut self) {
        self.nearby.forget();
    }

    pub fn deadline(&self, env: &Env) -> Time {
        if self.load() == 0 {
            return Time::NEVER;
        }
        let next_step = if self.gathered.len() == 0 {
            self.awake_at + env.config.timing.retry
        } else {
            env.now
        };
        let waiting =
            [self.operations.deadline(), self.batches.deadline(), self.rehearsing.deadline()];
        waiting.into_iter().fold(next_step, Time::min)
    }

    pub fn tick(&mut self, env: &Env, out: &mut Outbox, around: Option<&Neighbourhood>) {
        self.wake(env);
        while let Some((_, batch)) = self.batches.pop_due(env.now) {
            self.dissolve(env, batch);
        }
        while let Some((_, mut operation)) = self.operations.pop_due(env.now) {
            if operation.deadline <= env.now {
                self.fail(env, out, *operation);
                continue;
            }
            if operation.retry(env, out, around) {
                self.locate(env, out, around, &mut operation);
            }
            self.judge(env, out, operation);
        }
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        let is_returned = !self.operations.is_empty() || self.page_budget.is_untouched();
        invariant("a request that has ended has given back its page budget", is_returned)?;
        let batched = self.batches.iter().map(Batch::len).sum();
        invariant("the requests in batches are counted", self.batched == batched)?;
        let is_passed_on = self.wanted.is_empty() && self.subscriptions.is_empty();
        invariant("the coordinator's results have been passed on", is_passed_on)
    }

    /// How many requests have not ended.
    fn load(&self) -> usize {
        self.gathered.len()
            + self.cold_reads.count
            + self.rehearsing.len()
            + self.batched
            + self.operations.len()
    }

    /// Fails the request, if it is too large or one too many.
    fn admit(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        ticket: Ticket,
        task: Result<Task, TooLarge>,
    ) -> Option<Request> {
        self.wake(env);
        let failure = match task {
            Err(too_large) => FailureKind::Refused.because(too_large.to_string()),
            // Subscriptions are bounded by the feeds.
            Ok(Task::Read(_) | Task::Write(_)) if self.load() >= MAX_OPERATIONS => {
                FailureKind::Unavailable.because("the node has too many requests in flight")
            }
            Ok(task) => return Some(Request::new(env, ticket, task)),
        };
        out.fail(ticket.request, failure);
        None
    }

    fn admit_and_start(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        ticket: Ticket,
        task: Result<Task, TooLarge>,
    ) {
        if let Some(request) = self.admit(env, out, ticket, task) {
            self.start(env, out, around, request);
        }
    }

    fn start(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        request: Request,
    ) {
        let (token, is_under_load) = (self.tokens.take(), self.load() > 0);
        let mut operation = Box::new(Operation::new(env, token, request, is_under_load));
        self.locate(env, out, around, &mut operation);
        self.judge(env, out, operation);
    }

    fn wake(&mut self, env: &Env) {
        if env.now - std::mem::replace(&mut self.awake_at, env.now) > env.config.timing.long_pause()
        {
            let batched = self.batches.iter_mut().flat_map(Batch::writes_mut);
            batched.chain(&mut self.gathered.writes).for_each(|request| request.is_stale = true);
            self.operations.iter_mut().for_each(|operation| operation.is_stale = true);
        }
    }

    /// Finds the replica set by the cheapest means, and asks it.
    fn locate(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        operation: &mut Operation,
    ) {
        let Operation { token, target, deadline, .. } = *operation;
        let hinted = operation.hint.take().map(|segment| ReplicaSet::of(*segment));
        if let Some(set) = hinted.or_else(|| self.nearby.find(env, around?, target).cloned()) {
            operation.ask(env, out, &mut self.tokens, set);
        } else if operation.phase.begin_lookup() {
            self.wanted.push_back(Wanted { token, target, deadline });
        }
    }

    /// Records a replica's response, and judges the operation if that may have decided it.
    fn count(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        token: Token,
        from: &Peer,
        response: impl FnOnce(&mut Operation) -> Response,
    ) {
        self.wake(env);
        if let Some(operation) =
            self.batches.at_or_below(token).and_then(|it| it.detach(env, token))
        {
            self.park(operation);
        }
        let Some(operation) = self.operations.get_mut(token) else { return };
        let response = response(operation);
        let Some(responses) = operation.phase.responses_mut() else { return };
        responses.record(from, response);
        if (responses.has_quorum()
            || responses.has_refusal()
            || operation.budget_lacking().is_some())
            && let Some(operation) = self.operations.remove(token)
        {
            self.judge(env, out, operation);
        }
    }

    /// Ends the operation if its responses allow, and else lets it wait.
    fn judge(&mut self, env: &Env, out: &mut Outbox, mut operation: Box<Operation>) {
        let Some(responses) = operation.phase.responses() else { return self.park(operation) };
        if responses.is_blocked_by(Reason::Lost) {
            let why = "no copy of this part of the ring can be reached: start one of its holders, or run `chordal accept-loss`";
            return self.fail_because(env, out, *operation, why);
        }
        if responses.is_blocked_by(Reason::Disk) {
            return self.fail(env, out, *operation);
        }
        if self.are_enough(env, responses) {
            return self.conclude(env, out, operation);
        }
        if responses.has_refusal() {
            operation.retry_soon(env);
        }
        self.park(operation);
    }

    fn are_enough(&self, env: &Env, responses: &Responses) -> bool {
        // A copy in memory orders a write as well as any, but does not outlast a power cut.
        let expects_syncs = env.ring_has_disks && !env.config.defers_syncs;
        let may_sync = |it: &Peer| expects_syncs && !self.unsynced_nodes.has(it.id);
        responses.has_quorum() && !responses.awaits_sync(may_sync)
    }

    /// A quorum has responded: replies, or puts the next question to the same replica set.
    fn conclude(&mut self, env: &Env, out: &mut Outbox, mut operation: Box<Operation>) {
        let Some(mut responses) = operation.phase.take_responses() else { return };
        responses.set.note_quorum(responses.counted());
        let reply = match &mut operation.task {
            Task::Write(writing) => {
                match writing.conclude(env, &mut self.clock, operation.is_stale) {
                    Verdict::Done => {
                        let copies = responses.counted().count_ones();
                        Some(Reply::Receipt(writing.receipt(copies, responses.unsynced())))
                    }
                    Verdict::SendAgain => None,
                    Verdict::TooLate => {
                        let why = "the node stood still, and the key has been written meanwhile";
                        return self.fail_because(env, out, *operation, why);
                    }
                }
            }
            Task::Read(reading) => {
                let (segment, pages) = responses.take_pages();
                match reading.conclude(env, out, segment, pages) {
                    Conclusion::Reply(reply) => Some(reply),
                    Conclusion::AskAgain => None,
                    // What it has read may have been written after its client gave up.
                    Conclusion::Write(_) if operation.is_stale => {
                        let why = "the node stood still, so nothing was done";
                        return self.fail_because(env, out, *operation, why);
                    }
                    Conclusion::Write(writing) => {
                        operation.task = Task::Write(writing);
                        None
                    }
                }
            }
            Task::Subscribe(key) => {
                let quorum = (responses.set.id, responses.subscriptions());
                return self.subscriptions.push_back((key.clone(), Ok(quorum)));
            }
        };
        if let Some(reply) = reply {
            out.reply(operation.request, reply);
            self.pass_budget_on(env, operation.budget_bytes);
        } else {
            operation.ask(env, out, &mut self.tokens, responses.set);
            self.park(operation);
        }
    }

    fn fail_because(&mut self, env: &Env, out: &mut Outbox, mut operation: Operation, why: &str) {
        operation.trouble = Some(why.into());
        self.fail(env, out, operation);
    }

    fn fail(&mut self, env: &Env, out: &mut Outbox, operation: Operation) {
        self.pass_budget_on(env, operation.budget_bytes);
        match (operation.failure(), operation.task) {
            (failure, Task::Subscribe(key)) => self.subscriptions.push_back((key, Err(failure))),
            (failure, _) => out.fail(operation.request, failure),
        }
    }

    fn pass_budget_on(&mut self, env: &Env, bytes: usize) {
        self.page_budget.give_back(bytes);
        while let Some((token, bytes)) = self.page_budget.admit_next() {
            match self.operations.remove(token) {
                Some(mut operation) => {
                    operation.resume(env, bytes);
                    self.park(operation);
                }
                None => self.page_budget.give_back(bytes),
            }
        }
    }

    /// Lets the operation wait for its next response, or its next try.
    fn park(&mut self, mut operation: Box<Operation>) {
        match operation.budget_lacking() {
            Some(bytes) if self.page_budget.take_or_queue(operation.token, bytes) => {
                operation.budget_bytes = bytes;
            }
            Some(_) => operation.await_budget(),
            None => {}
        }
        self.operations.insert(operation.token, operation.due(), operation);
    }
}
