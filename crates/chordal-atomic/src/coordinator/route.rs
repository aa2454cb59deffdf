//! What a coordinator knows of one span, and how it learns more.

use std::collections::VecDeque;

use chordal_ring::Time;

use super::jobs::Jobs;
use crate::model::answer::Number;
use crate::model::entry::Term;
use crate::model::sessions::SessionId;
use crate::protocol::config::backoff;
use crate::protocol::env::Env;
use crate::protocol::messages::Kind;
use crate::protocol::outbox::Outbox;
use crate::{Group, Position, Seeker, Span, VoterId};

/// Lookups begin once the voters have been asked this often in vain, and go with every so many questions.
const QUESTIONS_PER_LOOKUP: u32 = 5;
/// Until it has been split, a group may be this many halvings wider than it should be.
const DEPTHS: u32 = 12;

#[derive(Clone, Default)]
pub(super) struct Route {
    /// The latest group that is known to have had the span. If that is wider, it is sealed.
    pub group: Option<Group>,
    /// It has said so itself, in `term`.
    pub leader: Option<VoterId>,
    pub term: Term,
    pub session: Session,
    /// The numbers of the writes that may be open, in order.
    pub writes: VecDeque<Number>,
    /// The jobs to send in this turn, packed.
    pub outgoing: Vec<u8>,
    pub search: Option<Search>,
}

/// A group's successors inherit it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Session {
    #[default]
    None,
    Opening {
        number: Number,
        ask_again_at: Time,
    },
    Open {
        id: SessionId,
        used_at: Time,
    },
}

/// Asking who leads, sooner at first, since most elections are over at once.
#[derive(Clone, Copy)]
pub(super) struct Search {
    position: Position,
    pub ask_at: Time,
    times_asked: u32,
    until: Time,
}

impl Route {
    pub fn drop_ended_writes(&mut self, jobs: &Jobs) {
        while self.writes.pop_front_if(|it| jobs.get(*it).is_none()).is_some() {}
    }

    /// Returns when it will next ask.
    pub fn seek(&mut self, env: &Env, position: Position, until: Time) -> Time {
        let search =
            self.search.get_or_insert(Search { position, ask_at: env.now, times_asked: 0, until });
        search.until = search.until.max(until);
        search.ask_at
    }

    /// Asks once, and by a lookup too.
    pub fn check(&self, env: &Env, out: &mut Outbox, position: Position, turn: u32) {
        self.ask_voters(out, position);
        self.look_up(env, out, position, turn);
    }

    /// Asks, if that is due.
    pub fn tick(&mut self, env: &Env, out: &mut Outbox, span: Span) {
        let Some(search) = self.search.as_mut().filter(|it| it.ask_at <= env.now) else { return };
        let Search { position, times_asked, until, .. } = *search;
        search.ask_at = env.now + backoff(env.timing().beat / 16, times_asked, 4);
        search.times_asked = times_asked.saturating_add(1);
        if until < env.now {
            self.search = None;
            return;
        }
        self.ask_voters(out, position);
        let is_lost = self.group.as_ref().is_none_or(|it| it.id.span != span);
        if times_asked % QUESTIONS_PER_LOOKUP == 0 && (is_lost || times_asked > 0) {
            self.look_up(env, out, position, times_asked / QUESTIONS_PER_LOOKUP);
        }
    }

    fn ask_voters(&self, out: &mut Outbox, position: Position) {
        for voter in self.group.iter().flat_map(Group::voter_ids) {
            out.send(voter, Kind::Where(position));
        }
    }

    /// A group is known to the nodes after its end. That is mostly near `position`, but not while it is wide.
    fn look_up(&self, env: &Env, out: &mut Outbox, position: Position, turn: u32) {
        out.look_up(env, Seeker::Coordinator(position), position);
        let known = self.group.as_ref().map(|it| it.id.span).filter(|_| turn.is_multiple_of(2));
        let wide = known.unwrap_or(Span::around(position, turn / 2 % DEPTHS));
        if turn > 0 || self.group.is_none() {
            out.look_up(env, Seeker::Coordinator(position), wide.last());
        }
    }
}
