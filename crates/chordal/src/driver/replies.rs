//! The callers that wait for the core's replies.

use std::collections::BTreeSet;
use std::time::Duration;

use chordal_core::client::{Brief, Operation, Outcome};
use chordal_core::{Now, RequestId, Time};
use foldhash::HashMap;
use tokio::sync::oneshot;

use super::batch_replies::BatchReplies;
use super::slow_requests::{SlowRequests, Subject};
use crate::Error;
use crate::base::batch_call::brief_of;
use crate::base::call::Call;

/// Once a read or write has taken this long, its caller is looked for at this interval.
const SLOW_REQUEST: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_millis(10);

type Caller = oneshot::Sender<Outcome>;

#[derive(Default)]
pub(super) struct Replies {
    of_reads: HashMap<RequestId, (Subject, Caller)>,
    of_writes: HashMap<RequestId, (Subject, Caller)>,
    /// Of all else, such as watches, which wait by design.
    others: HashMap<RequestId, Caller>,
    pub of_batches: BatchReplies,
    pub slow: SlowRequests,
    last_request: RequestId,
    next_look: Time,
}

impl Replies {
    /// Takes a call, and returns what the core needs of it.
    pub fn expect(&mut self, made_at: Time, call: Call) -> (RequestId, Operation) {
        self.last_request += 1;
        match call.operation {
            ref it if it.is_write() => {
                _ = self.of_writes.insert(self.last_request, (Subject::of(made_at, it), call.reply))
            }
            ref it if it.is_read() && !it.is_watch() => {
                _ = self.of_reads.insert(self.last_request, (Subject::of(made_at, it), call.reply))
            }
            _ => _ = self.others.insert(self.last_request, call.reply),
        }
        (self.last_request, call.operation)
    }

    pub fn send(&mut self, now: Now, request: RequestId, outcome: Outcome) {
        if BatchReplies::is_for_a_batch(request) {
            return self.send_for_batch(now, request, brief_of(outcome));
        }
        let of_data = self.of_writes.remove(&request).or_else(|| self.of_reads.remove(&request));
        if let Some((subject, _)) = &of_data {
            self.slow.ended(now, subject, matches!(outcome, Outcome::Failure(_)));
        }
        if let Some(caller) =
            of_data.map(|(_, caller)| caller).or_else(|| self.others.remove(&request))
        {
            _ = caller.send(outcome);
        }
    }

    pub fn send_for_batch(
        &mut self,
        now: Now,
        request: RequestId,
        result: Option<Result<Brief, Error>>,
    ) {
        if let Some((subject, has_failed)) = self.of_batches.send(request, result) {
            self.slow.ended(now, &subject, has_failed);
        }
    }

    pub fn has_writes(&self) -> bool {
        !self.of_writes.is_empty() || self.of_batches.has_writes()
    }

    /// The slow reads and writes whose callers have gone.
    pub fn abandoned(&mut self, now: Time) -> BTreeSet<RequestId> {
        if now < self.next_look {
            return BTreeSet::new();
        }
        self.next_look = now + LOOK_EVERY;
        let is_slow = |began: Time| now - began > SLOW_REQUEST;
        let gone = (self.of_reads.iter().chain(&self.of_writes))
            .filter(|(_, (subject, caller))| is_slow(subject.made_at) && caller.is_closed());
        gone.map(|(request, _)| *request).chain(self.of_batches.abandoned(is_slow)).collect()
    }
}
