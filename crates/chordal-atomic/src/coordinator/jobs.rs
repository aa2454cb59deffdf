//! The jobs that a coordinator has taken, and the requests that they are parts of.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use chordal_ring::{Rng, Time};
use chordal_store::client::{FailureKind, RequestId};
use foldhash::fast::FixedState;

use super::convoys::{ConvoyId, Convoys};
use crate::model::answer::Number;
use crate::protocol::outbox::Outbox;
use crate::{Job, JobResult, Output, Span};

pub(super) struct Jobs {
    open: HashMap<Number, Open, FixedState>,
    requests: HashMap<RequestId, Gathering, FixedState>,
    last_number: Number,
    pub convoys: Convoys,
}

pub(super) struct Open {
    pub job: Job,
    request: RequestId,
    place: usize,
    pub deadline: Time,
    /// When a job that blocks has waited for long enough, from its first turn on.
    pub blocks_until: Option<Time>,
    /// When to look at it again.
    pub due: Time,
    pub times_due: u32,
    pub is_queued: bool,
    pub was_sent: bool,
}

impl Open {
    /// A job that is sent again blocks only for what is left of its wait.
    pub fn shorten_wait(&mut self, now: Time) {
        if self.job.wait_ms > 0 {
            let wait = Duration::from_millis(self.job.wait_ms.into());
            let left = *self.blocks_until.get_or_insert(now + wait) - now;
            self.job.wait_ms = (left.as_millis() as u32).max(1);
        }
    }
}

struct Gathering {
    results: Vec<JobResult>,
    missing: usize,
    convoy: Option<ConvoyId>,
}

impl Jobs {
    /// Numbers start at random, so that a late answer to a node's last run matches no job of this one.
    pub fn new(random: &mut Rng) -> Jobs {
        let (open, requests, convoys) = Default::default();
        Jobs { open, requests, convoys, last_number: random.u64(..1 << 62) }
    }

    pub fn take_number(&mut self) -> Number {
        self.last_number += 1;
        self.last_number
    }

    /// Returns their numbers.
    pub fn add(
        &mut self,
        request: RequestId,
        deadline: Time,
        jobs: Vec<Job>,
    ) -> std::ops::Range<Number> {
        let (first, count) = (self.last_number + 1, jobs.len());
        let is_prompt = jobs.iter().all(|job| job.wait_ms == 0);
        let convoy =
            is_prompt.then(|| self.convoys.join(jobs.iter().any(|job| job.is_write), deadline));
        self.requests
            .insert(request, Gathering { results: vec![Ok(None); count], missing: count, convoy });
        for (place, job) in jobs.into_iter().enumerate() {
            let open = Open {
                job,
                request,
                place,
                deadline,
                blocks_until: None,
                due: deadline,
                times_due: 0,
                is_queued: true,
                was_sent: false,
            };
            let number = self.take_number();
            self.open.insert(number, open);
        }
        first..first + count as u64
    }

    pub fn get(&self, number: Number) -> Option<&Open> {
        self.open.get(&number)
    }

    pub fn get_mut(&mut self, number: Number) -> Option<&mut Open> {
        self.open.get_mut(&number)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Open> {
        self.open.values()
    }

    /// The numbers of those that pass `test`, in order.
    pub fn select(&self, test: impl Fn(&Open) -> bool) -> Vec<Number> {
        let mut numbers =
            Vec::from_iter(self.open.iter().filter(|(_, it)| test(it)).map(|(number, _)| *number));
        numbers.sort_unstable();
        numbers
    }

    pub fn within(&self, span: Span) -> Vec<Number> {
        self.select(|it| span.contains(it.job.position))
    }

    pub fn finish(&mut self, out: &mut Outbox, number: Number, result: JobResult) {
        let Some(Open { request, place, .. }) = self.open.remove(&number) else { return };
        let Some(gathering) = self.requests.get_mut(&request) else { return };
        gathering.results[place] = result;
        gathering.missing -= 1;
        if gathering.missing == 0
            && let Some(Gathering { results, convoy, .. }) = self.requests.remove(&request)
        {
            self.convoys.reply(out, convoy, Output::Reply(request, results));
        }
    }

    /// A write that has ever been sent may yet take effect.
    pub fn fail(&mut self, out: &mut Outbox, number: Number, kind: FailureKind, why: &str) {
        let may_run = self.get(number).is_some_and(|it| it.job.is_write && it.was_sent);
        self.finish(
            out,
            number,
            Err(if may_run { FailureKind::Unknown } else { kind }.because(why)),
        );
    }

    pub fn abandon(&mut self, out: &mut Outbox, requests: &BTreeSet<RequestId>) {
        for number in self.select(|it| requests.contains(&it.request)) {
            self.fail(out, number, FailureKind::Unavailable, "its client has gone");
        }
    }

    /// Gives back the memory of a burst, since going through the jobs takes as long as there is room for.
    pub fn shrink(&mut self) {
        if self.open.capacity() > 16 * self.open.len().max(256) {
            self.open.shrink_to(4 * self.open.len());
            self.requests.shrink_to(4 * self.requests.len());
        }
    }
}
