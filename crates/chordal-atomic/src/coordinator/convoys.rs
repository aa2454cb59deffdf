//! Requests that came in one turn are answered in one turn, if their leaders answer at about the same time.
//!
//! Otherwise each round trip would cut a batch of requests into one for each leader, and soon every
//! message and every sync would serve only a few.

use std::collections::BTreeMap;
use std::time::Duration;

use chordal_ring::Time;

use crate::Output;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;

/// How long the first reply is held for the others.
const LONGEST_WAIT: Duration = Duration::from_millis(2);

/// A turn, and whether it is of that turn's writes. A read does not wait for a sync.
pub(super) type ConvoyId = (u64, bool);

#[derive(Default)]
pub(super) struct Convoys {
    turn: u64,
    all: BTreeMap<ConvoyId, Convoy>,
    /// Those that hold replies.
    waiting: Vec<(ConvoyId, Time)>,
    /// Those that have got their first in this turn.
    begun: Vec<ConvoyId>,
}

struct Convoy {
    /// The first of its requests'.
    deadline: Time,
    missing: usize,
    replies: Vec<Output>,
}

impl Convoys {
    pub fn join(&mut self, is_write: bool, deadline: Time) -> ConvoyId {
        let id = (self.turn, is_write);
        let convoy =
            self.all.entry(id).or_insert(Convoy { deadline, missing: 0, replies: Vec::new() });
        (convoy.deadline, convoy.missing) = (convoy.deadline.min(deadline), convoy.missing + 1);
        id
    }

    pub fn reply(&mut self, out: &mut Outbox, id: Option<ConvoyId>, reply: Output) {
        let Some((id, convoy)) = id.and_then(|id| Some((id, self.all.get_mut(&id)?))) else {
            return out.outputs.push_back(reply);
        };
        self.begun.extend(convoy.replies.is_empty().then_some(id));
        convoy.replies.push(reply);
        convoy.missing -= 1;
        if convoy.missing == 0 {
            self.release(out, id);
        }
    }

    pub fn tick(&mut self, env: &Env, out: &mut Outbox) {
        self.turn += 1;
        self.waiting.extend(self.begun.drain(..).map(|id| (id, env.now + LONGEST_WAIT)));
        for (id, until) in std::mem::take(&mut self.waiting) {
            match self.all.get(&id).map(|it| it.deadline.min(until)) {
                Some(until) if until > env.now => self.waiting.push((id, until)),
                _ => self.release(out, id),
            }
        }
    }

    pub fn deadline(&self) -> Time {
        let first = self.waiting.iter().map(|(_, until)| *until).min().unwrap_or(Time::NEVER);
        if self.begun.is_empty() { first } else { Time::ZERO }
    }

    pub fn holds_replies(&self) -> bool {
        self.all.values().any(|it| !it.replies.is_empty())
    }

    /// The replies that it lacks will go as they come.
    fn release(&mut self, out: &mut Outbox, id: ConvoyId) {
        out.outputs.extend(self.all.remove(&id).into_iter().flat_map(|it| it.replies));
    }
}
