//! How a write takes effect at most once, however often it is sent.
//!
//! Its coordinator numbers it within a session. Its answer is logged with its effects, and a repeat gets
//! that answer. Answers are dropped once the coordinator has closed their numbers, and a closed number
//! never runs. Nor does one in an unknown session, and since the log names sessions, none comes back.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::answer::{self, Answer, Number};

/// A revision that was given out for the purpose.
pub(crate) type SessionId = u64;

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Session {
    #[prost(uint64, required, tag = "1")]
    pub id: SessionId,
    /// All below it are closed.
    #[prost(fixed64, required, tag = "2")]
    pub lowest_open: Number,
    /// On the group's clock.
    #[prost(uint64, required, tag = "3")]
    pub used_ms: u64,
}

/// The answers to some writes of one session.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Receipts {
    #[prost(uint64, required, tag = "1")]
    pub session: SessionId,
    #[prost(fixed64, required, tag = "2")]
    pub lowest_open: Number,
    /// The lowest and the highest number among the answers.
    #[prost(fixed64, required, tag = "3")]
    pub first: Number,
    #[prost(fixed64, required, tag = "4")]
    pub last: Number,
    #[prost(bytes = "bytes", required, tag = "5")]
    pub answers: Bytes,
}

#[derive(Clone, Default)]
pub(crate) struct Sessions(BTreeMap<SessionId, Open>);

#[derive(Clone)]
struct Open {
    session: Session,
    highest_answered: Number,
    receipts: VecDeque<Receipts>,
}

/// What is known of a write.
pub(crate) enum Recall {
    New,
    Answered(Answer),
    Forgotten,
}

impl Sessions {
    pub fn of(sessions: &[Session], receipts: impl IntoIterator<Item = Receipts>) -> Sessions {
        let mut all = Sessions::default();
        sessions.iter().for_each(|session| all.insert(*session));
        receipts.into_iter().for_each(|it| all.note(&it, 0));
        all
    }

    pub fn recall(&self, session: SessionId, number: Number) -> Recall {
        let Some(open) = self.0.get(&session).filter(|it| number >= it.session.lowest_open) else {
            return Recall::Forgotten;
        };
        if number > open.highest_answered {
            return Recall::New;
        }
        let likely = open.receipts.iter().filter(|it| (it.first..=it.last).contains(&number));
        let mut answers = likely.flat_map(|it| answer::unpack(it.answers.clone()));
        answers.find(|it| it.number == number).map_or(Recall::New, Recall::Answered)
    }

    pub fn open(&mut self, id: SessionId, clock_ms: u64) {
        self.insert(Session { id, lowest_open: 0, used_ms: clock_ms });
    }

    pub fn note(&mut self, new: &Receipts, clock_ms: u64) {
        let Some(Open { session, highest_answered, receipts }) = self.0.get_mut(&new.session)
        else {
            return;
        };
        session.lowest_open = session.lowest_open.max(new.lowest_open);
        session.used_ms = session.used_ms.max(clock_ms);
        *highest_answered = new.last.max(*highest_answered);
        while receipts.pop_front_if(|it| it.last < session.lowest_open).is_some() {}
        receipts.push_back(new.clone());
    }

    pub fn close(&mut self, id: SessionId) {
        self.0.remove(&id);
    }

    /// Closes those that have not been used since then, and returns their ids.
    pub fn close_unused(&mut self, since_ms: u64) -> impl Iterator<Item = SessionId> {
        self.0.extract_if(.., move |_, it| it.session.used_ms < since_ms).map(|(id, _)| id)
    }

    pub fn list(&self) -> Vec<Session> {
        self.0.values().map(|it| it.session).collect()
    }

    pub fn receipts(&self) -> impl Iterator<Item = &Receipts> {
        self.0.values().flat_map(|it| &it.receipts)
    }

    fn insert(&mut self, session: Session) {
        self.0.insert(session.id, Open { session, highest_answered: 0, receipts: VecDeque::new() });
    }
}
