//! A job at the node that took it. It goes to the leader that the node knows of, with all the others
//! for that group, and is sent again under the same number until it is answered or its time is up.

mod convoys;
mod jobs;
mod route;

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Buf;
use chordal_ring::{Rng, Time};
use chordal_store::client::FailureKind::{Refused, Unavailable, Unknown};
use chordal_store::client::{FailureKind, RequestId};

use self::jobs::Jobs;
use self::route::{Route, Session};
use crate::model::answer::{self, Answer, Number, Verdict};
use crate::model::entry::Term;
use crate::model::sessions::Receipts;
use crate::model::span_map::SpanMap;
use crate::protocol::config::backoff;
use crate::protocol::env::Env;
use crate::protocol::messages::{Answers, Hint, Kind, Request, pack_job};
use crate::protocol::outbox::Outbox;
use crate::{Group, GroupId, Job, MAX_WRITE_BYTES, Output, Position, Span, VoterId};

const MAX_JOBS: usize = 1 << 18;
const REQUEST_BYTES: usize = 128 << 10;
/// The jobs are gone through no more often than this, so one may fail this much before its deadline.
const REVIEW_PAUSE: Duration = Duration::from_millis(5);
const NO_LEADER: &str = "the key's group has no leader that answers; `chordal atomic groups` shows whether it has a majority";

pub(crate) struct Coordinator {
    routes: SpanMap<Route>,
    jobs: Jobs,
    /// To be sent in this turn.
    queue: Vec<Number>,
    review_at: Time,
    /// A position in each route that has a search.
    searches: BTreeSet<Position>,
    search_at: Time,
    checks: u32,
}

/// Taking jobs.
impl Coordinator {
    pub fn new(random: &mut Rng) -> Coordinator {
        Coordinator {
            routes: SpanMap::default(),
            jobs: Jobs::new(random),
            queue: Vec::new(),
            review_at: Time::NEVER,
            searches: BTreeSet::new(),
            search_at: Time::NEVER,
            checks: 0,
        }
    }

    pub fn submit(&mut self, out: &mut Outbox, request: RequestId, deadline: Time, jobs: Vec<Job>) {
        if jobs.is_empty() {
            return out.outputs.push_back(Output::Reply(request, Vec::new()));
        }
        let is_busy = self.jobs.iter().len() >= MAX_JOBS;
        for number in self.jobs.add(request, deadline, jobs) {
            let Some(job) = self.jobs.get(number).map(|it| &it.job) else { continue };
            if job.program.len() > MAX_WRITE_BYTES {
                self.jobs.finish(out, number, Ok(None));
            } else if is_busy {
                self.jobs.fail(out, number, Unavailable, "the node is too busy");
            } else {
                if job.is_write
                    && let Some((_, route)) = self.routes.at(job.position)
                {
                    route.drop_ended_writes(&self.jobs);
                    route.writes.push_back(number);
                }
                self.queue.push(number);
            }
        }
    }

    pub fn abandon(&mut self, out: &mut Outbox, requests: &BTreeSet<RequestId>) {
        self.jobs.abandon(out, requests);
    }

    pub fn fail_all(&mut self, out: &mut Outbox, kind: FailureKind, why: &str) {
        self.jobs.select(|_| true).into_iter().for_each(|it| self.jobs.fail(out, it, kind, why));
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.iter().len() == 0
    }

    pub fn has_writes(&self) -> bool {
        self.jobs.iter().any(|it| it.job.is_write) || self.jobs.convoys.holds_replies()
    }

    pub fn deadline(&self) -> Time {
        if self.queue.is_empty() {
            self.review_at.min(self.search_at).min(self.jobs.convoys.deadline())
        } else {
            Time::ZERO
        }
    }

    /// Sends what is due. `own_term` is this node's term in a group, if it is a voter there.
    pub fn tick(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        own_term: impl Fn(GroupId) -> Option<Term>,
    ) {
        if self.review_at <= env.now {
            self.review(env, out);
        }
        self.jobs.convoys.tick(env, out);
        let (mut queue, mut filled) = (std::mem::take(&mut self.queue), Vec::new());
        for number in queue.drain(..) {
            if let Some((position, bytes_before)) = self.pack(env, out, number) {
                filled.extend((bytes_before == 0).then_some(position));
                if self
                    .routes
                    .at(position)
                    .is_some_and(|(_, it)| it.outgoing.len() >= REQUEST_BYTES)
                {
                    self.send(out, position, &own_term);
                }
            }
        }
        filled.into_iter().for_each(|position| self.send(out, position, &own_term));
        self.queue = queue;
        if self.search_at <= env.now {
            self.search(env, out);
        }
    }

    /// Adds a job to what goes to its leader, if it can be sent. Returns where, and how much was there.
    fn pack(&mut self, env: &Env, out: &mut Outbox, number: Number) -> Option<(Position, usize)> {
        let open = self.jobs.get(number)?;
        let (position, is_write, timing) = (open.job.position, open.job.is_write, env.timing());
        let (_, route) = self.routes.at(position)?;
        let has_session = !is_write || Self::ready_session(env, out, &mut self.jobs, route);
        let open = self.jobs.get_mut(number)?;
        open.shorten_wait(env.now);
        let pause = backoff(timing.retry, open.times_due, 3);
        let can_go = has_session && route.leader.is_some();
        let wait = Duration::from_millis(if can_go { open.job.wait_ms.into() } else { 0 });
        // Large jobs take longer to carry and to sync.
        let carrying = timing.beat * (open.job.program.len() >> 20) as u32;
        (open.is_queued, open.due) = (false, open.deadline.min(env.now + pause + wait + carrying));
        self.review_at = self.review_at.min(open.due);
        if !can_go {
            if route.leader.is_none() {
                self.seek(env, position, pause);
            }
            return None;
        }
        let bytes_before = route.outgoing.len();
        pack_job(&mut route.outgoing, number, &open.job);
        open.was_sent = true;
        Some((position, bytes_before))
    }

    /// Whether the route has a session. If not, it asks for one.
    fn ready_session(env: &Env, out: &mut Outbox, jobs: &mut Jobs, route: &mut Route) -> bool {
        let was_sent = |number: &Number| jobs.get(*number).is_some_and(|it| it.was_sent);
        let number = match route.session {
            // The group closes it when it has been unused for twice this long.
            Session::Open { used_at, .. }
                if env.now - used_at < env.timing().session / 2
                    || route.writes.iter().any(was_sent) =>
            {
                return true;
            }
            Session::Opening { ask_again_at, .. } if env.now < ask_again_at => return false,
            Session::Opening { number, .. } => number,
            Session::Open { .. } | Session::None => jobs.take_number(),
        };
        route.session = Session::Opening { number, ask_again_at: env.now };
        if let (Some(group), Some(leader)) = (&route.group, route.leader) {
            route.session = Session::Opening { number, ask_again_at: env.now + env.timing().retry };
            out.send(
                leader,
                Kind::Request(Request {
                    group: group.id,
                    opens: Some(number),
                    ..Request::default()
                }),
            );
        }
        false
    }

    fn send(
        &mut self,
        out: &mut Outbox,
        position: Position,
        own_term: impl Fn(GroupId) -> Option<Term>,
    ) {
        let Some((_, route)) = self.routes.at(position).filter(|(_, it)| !it.outgoing.is_empty())
        else {
            return;
        };
        let jobs = std::mem::take(&mut route.outgoing).into();
        route.drop_ended_writes(&self.jobs);
        let (Some(Group { id: group, .. }), Some(leader)) = (&route.group, route.leader) else {
            return;
        };
        let session = if let Session::Open { id, .. } = route.session { id } else { 0 };
        let lowest_open = route.writes.front().copied().unwrap_or_default();
        let request = Request {
            group: *group,
            session,
            lowest_open,
            opens: None,
            own_term: own_term(*group),
            jobs,
        };
        out.send(leader, Kind::Request(request));
    }

    /// Fails the jobs whose time is up. For one that is overdue it first asks who leads, and then sends it again.
    fn review(&mut self, env: &Env, out: &mut Outbox) {
        let soon = env.now + REVIEW_PAUSE;
        for number in self.jobs.select(|it| it.due <= env.now || it.deadline < soon) {
            let Some(open) = self.jobs.get_mut(number) else { continue };
            if open.deadline < soon {
                let position = open.job.position;
                let is_led = self
                    .routes
                    .at(position)
                    .is_some_and(|(_, it)| it.leader.is_some() && it.search.is_none());
                let why =
                    if is_led { "the key's group has not answered in time" } else { NO_LEADER };
                self.jobs.fail(out, number, Unavailable, why);
                continue;
            }
            open.times_due = open.times_due.saturating_add(1);
            let (position, pause) =
                (open.job.position, backoff(env.timing().retry, open.times_due, 3));
            open.due = open.deadline.min(env.now + env.timing().retry);
            if open.times_due > 1 || !open.was_sent || open.job.wait_ms > 0 {
                self.enqueue(number);
            }
            self.seek(env, position, pause);
        }
        self.jobs.shrink();
        self.review_at =
            self.jobs.iter().map(|it| it.due).min().map_or(Time::NEVER, |due| due.max(soon));
    }

    fn enqueue(&mut self, number: Number) {
        if self.jobs.get_mut(number).is_some_and(|it| !std::mem::replace(&mut it.is_queued, true)) {
            self.queue.push(number);
        }
    }

    fn enqueue_within(&mut self, span: Span) {
        self.jobs.within(span).into_iter().for_each(|number| self.enqueue(number));
    }
}

/// Answers.
impl Coordinator {
    pub fn answered(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        from: VoterId,
        Answers { group, answers }: Answers,
    ) {
        let mut has_written = false;
        for Answer { number, verdict, mut result } in answer::unpack(answers) {
            has_written |= self.jobs.get(number).is_some_and(|it| it.job.is_write);
            let result = match verdict {
                Verdict::Done => Ok(Some(result)),
                Verdict::TooLarge => Ok(None),
                Verdict::Opened => {
                    self.opened(env, group.span, number, result.try_get_u64().unwrap_or_default());
                    continue;
                }
                Verdict::Forgotten => {
                    self.lose_session(out, number);
                    continue;
                }
                Verdict::TooFewVoters => {
                    Err(Unavailable.because("the key's group has fewer voters than --min-copies"))
                }
                Verdict::Full => Err(Unavailable.because("the disks of the key's group are full")),
                Verdict::Unreadable => Err(Refused.because(
                    "the key's leader cannot read the request; it may be an older version",
                )),
            };
            self.jobs.finish(out, number, result);
        }
        for (_, route) in
            self.routes.within_mut(group.span).filter(|(_, it)| it.leader == Some(from))
        {
            route.search = None;
            if let (Session::Open { used_at, .. }, true) = (&mut route.session, has_written) {
                *used_at = env.now;
            }
        }
    }

    /// This node's own replica has learnt that these are committed, maybe before their leader has.
    pub fn committed(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        from: VoterId,
        group: GroupId,
        receipts: &Receipts,
    ) {
        let is_own = |route: &Route| matches!(route.session, Session::Open { id, .. } if id == receipts.session);
        if self.routes.within(group.span).any(|(_, it)| is_own(it)) {
            self.answered(env, out, from, Answers { group, answers: receipts.answers.clone() });
        }
    }

    fn opened(&mut self, env: &Env, span: Span, number: Number, id: u64) {
        let is_awaited = |route: &Route| matches!(route.session, Session::Opening { number: it, .. } if it == number);
        for (_, route) in self.routes.within_mut(span).filter(|(_, it)| is_awaited(it)) {
            route.session = Session::Open { id, used_at: env.now };
        }
        let waiting = self.jobs.select(|it| span.contains(it.job.position) && !it.was_sent);
        waiting.into_iter().for_each(|number| self.enqueue(number));
    }

    /// A write that has been sent in one session must never be sent in another.
    fn lose_session(&mut self, out: &mut Outbox, number: Number) {
        let position = self.jobs.get(number).map(|it| it.job.position);
        if let Some((span, route)) = position.and_then(|it| self.routes.at(it)) {
            route.session = Session::None;
            self.give_up_writes(
                out,
                span,
                "the key's group no longer knows the session of this write",
            );
        }
    }

    fn give_up_writes(&mut self, out: &mut Outbox, span: Span, why: &str) {
        for number in
            self.jobs.select(|it| span.contains(it.job.position) && it.job.is_write && it.was_sent)
        {
            self.jobs.fail(out, number, Unknown, why);
        }
    }
}

/// Finding leaders.
impl Coordinator {
    pub fn learn(&mut self, env: &Env, out: &mut Outbox, from: VoterId, hint: &Hint) {
        let GroupId { span, generation } = hint.group.id;
        let generations =
            || self.routes.within(span).map(|(_, it)| it.group.as_ref().map(|it| it.id.generation));
        if generations().any(|it| it > Some(generation)) {
            return;
        }
        if generations().any(|it| it != Some(generation)) {
            self.reroute(env, out, &hint.group);
        }
        let Some((_, route)) = self.routes.at(span.first()).filter(|(piece, _)| *piece == span)
        else {
            return;
        };
        if let Some(term) = hint.leads_in.filter(|term| *term >= route.term) {
            let is_new = (route.leader, route.term) != (Some(from), term);
            (route.leader, route.term, route.search) = (Some(from), term, None);
            if is_new {
                if let Session::Opening { ask_again_at, .. } = &mut route.session {
                    *ask_again_at = env.now;
                }
                self.enqueue_within(span);
            }
        }
    }

    /// Such voters may no longer lead in this span, so it asks before it sends again.
    pub fn lose_leaders(&mut self, span: Span, is_lost: impl Fn(VoterId) -> bool) {
        let led = self.routes.within_mut(span).filter(|(_, it)| it.leader.is_some_and(&is_lost));
        let spans = Vec::from_iter(led.map(|(span, route)| {
            route.leader = None;
            span
        }));
        spans.into_iter().for_each(|span| self.enqueue_within(span));
    }

    /// Asks around once who serves `position`.
    pub fn check(&mut self, env: &Env, out: &mut Outbox, position: Position) {
        self.checks = self.checks.wrapping_add(1);
        if let Some((_, route)) = self.routes.at(position) {
            route.check(env, out, position, self.checks);
        }
    }

    pub fn group_at(&self, position: Position) -> Option<&Group> {
        self.routes.within(Span::around(position, u32::MAX)).find_map(|(_, it)| it.group.as_ref())
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.routes.within(Span::WHOLE).filter_map(|(_, it)| it.group.as_ref())
    }

    /// A later group has this span. The rest of a route that is cut keeps its session, and looks for its own.
    fn reroute(&mut self, env: &Env, out: &mut Outbox, group: &Group) {
        let span = group.id.span;
        let Some((old_span, old)) = self.routes.at(span.first()) else { return };
        let (mut session, search) = (old.session, old.search.take());
        (old.leader, old.writes) = (None, Default::default());
        if !old_span.encloses(span)
            || old.group.as_ref().is_some_and(|it| !group.id.inherits_from(it.id))
        {
            session = Session::None;
            self.give_up_writes(out, span, "the key's group has been replaced by force");
        }
        self.routes.insert(span, Route { group: Some(group.clone()), session, ..Route::default() });
        for number in self.jobs.within(if old_span.encloses(span) { old_span } else { span }) {
            let write = self.jobs.get(number).filter(|it| it.job.is_write);
            if let Some((_, route)) = write.and_then(|it| self.routes.at(it.job.position)) {
                route.writes.push_back(number);
            }
            self.enqueue(number);
        }
        if search.is_some() {
            self.seek(env, span.first(), Duration::ZERO);
        }
    }

    /// Asks until it is answered, or for somewhat longer than `pause`.
    fn seek(&mut self, env: &Env, position: Position, pause: Duration) {
        if let Some((span, route)) = self.routes.at(position) {
            self.search_at = self.search_at.min(route.seek(env, position, env.now + pause * 2));
            self.searches.insert(span.first());
        }
    }

    fn search(&mut self, env: &Env, out: &mut Outbox) {
        self.search_at = Time::NEVER;
        self.searches.retain(|position| {
            let Some((span, route)) = self.routes.at(*position) else { return false };
            route.tick(env, out, span);
            route.search.inspect(|it| self.search_at = self.search_at.min(it.ask_at)).is_some()
        });
    }
}
