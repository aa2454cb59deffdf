//! Conditions and steps on the keys of one tag. Every other call is made of one of these.

use std::time::Duration;

use bytes::Bytes;
use chordal_commands::tag_of;
use chordal_commands::transaction::{self as program, Action, Condition, DATABASE, Step};
use chordal_core::atomic::{Job, position_of};
use chordal_core::limits;
use prost::Message;

use crate::api::handle::{copy, millis};
use crate::{Error, ErrorKind};

/// Steps that are taken in order and as one, if all its conditions hold. See
/// [`Atomic::transact`](super::Atomic::transact).
///
/// All its keys must have one *tag*: the part in braces, as in `{order/7}/total`, or else the whole key.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Transaction(pub(super) program::Transaction);

/// What has come of a [`Transaction`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether its conditions held.
    pub applied: bool,
    /// If so, each step's key as that step left it. If not, each condition's key.
    pub states: Vec<State>,
}

/// An atomic key at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct State {
    /// Absent if the key is.
    pub value: Option<Bytes>,
    /// It grows with each write, and with a delete. That of an absent key may also grow by itself.
    pub revision: u64,
    /// How long the key has left, if it has a lifetime.
    pub time_to_live: Option<Duration>,
}

impl Transaction {
    /// One with no conditions and no steps.
    pub fn new() -> Transaction {
        Transaction::default()
    }

    /// The key must have this revision. With 0, it must be absent.
    pub fn if_revision(self, key: impl AsRef<[u8]>, revision: u64) -> Transaction {
        self.demand(copy(key), Some(revision))
    }

    /// The key must have no value.
    pub fn if_absent(self, key: impl AsRef<[u8]>) -> Transaction {
        self.if_revision(key, 0)
    }

    /// The key must have a value.
    pub fn if_present(self, key: impl AsRef<[u8]>) -> Transaction {
        self.demand(copy(key), None)
    }

    /// Reads a key.
    pub fn get(self, key: impl AsRef<[u8]>) -> Transaction {
        self.then(copy(key), Action::Get(()))
    }

    /// Gives a key this value, for good.
    pub fn put(self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Transaction {
        self.then(copy(key), Action::Put(copy(value)))
    }

    /// Gives a key this value, for `ttl`.
    pub fn put_expiring(
        self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Transaction {
        self.put(key, value).lasting(ttl)
    }

    /// Deletes a key, if it is there.
    pub fn delete(self, key: impl AsRef<[u8]>) -> Transaction {
        self.then(copy(key), Action::Delete(()))
    }

    /// Adds to a [counter](super::Atomic::add). If the key holds anything else, no step is taken.
    #[allow(clippy::should_implement_trait, reason = "it is named as `Atomic::add`")]
    pub fn add(self, key: impl AsRef<[u8]>, amount: i64) -> Transaction {
        self.then(copy(key), Action::Add(amount))
    }

    /// If a condition fails, the [states](Outcome::states) have an empty value for each key that has one.
    /// That spares the group's log a copy of large values.
    pub fn without_values(mut self) -> Transaction {
        self.0.omits_values = true;
        self
    }

    pub(super) fn demand(mut self, key: Bytes, revision: Option<u64>) -> Transaction {
        self.0.conditions.push(Condition { key, revision });
        self
    }

    pub(super) fn then(mut self, key: Bytes, action: Action) -> Transaction {
        self.0.steps.push(Step::new(key, action));
        self
    }

    /// Gives the last step a lifetime. It is rounded up, since no key may expire early.
    pub(super) fn lasting(mut self, ttl: Duration) -> Transaction {
        let ttl_ms = millis(ttl.saturating_add(Duration::from_nanos(999_999)));
        self.0.steps.last_mut().into_iter().for_each(|step| step.ttl_ms = Some(ttl_ms));
        self
    }

    pub(super) fn job(&self) -> Result<Job, Error> {
        let empty = || Error::refused("a transaction needs a condition or a step");
        let first = self.0.keys().next().ok_or_else(empty)?;
        for key in self.0.keys() {
            limits::check_key(key).map_err(Error::too_large)?;
            if tag_of(key) != tag_of(first) {
                return Err(Error::refused(format!(
                    "the keys of a transaction must have one {{tag}}, and \"{}\" and \"{}\" do not",
                    first.escape_ascii(),
                    key.escape_ascii()
                )));
            }
        }
        self.values()
            .flatten()
            .try_for_each(|it| limits::check_value(it))
            .map_err(Error::too_large)?;
        Ok(Job::new(position_of(DATABASE, first), self.0.program().into(), self.0.is_write()))
    }

    pub(super) fn outcome_of(&self, result: Bytes) -> Result<Outcome, Error> {
        let program::Outcome { applied, states, error } =
            Message::decode(result).map_err(|_| Error::unexpected_answer())?;
        if let Some(why) = error {
            return Err(Error::new(ErrorKind::WrongType, why));
        }
        if states.len() != if applied { self.0.steps.len() } else { self.0.conditions.len() } {
            return Err(Error::unexpected_answer());
        }
        // A value that was put is not sent back.
        let mut put = self.values().filter(|_| applied);
        let states = states.into_iter().map(|it| State {
            value: put.next().flatten().cloned().or(it.value),
            revision: it.revision,
            time_to_live: it.ttl_ms.map(Duration::from_millis),
        });
        Ok(Outcome { applied, states: states.collect() })
    }

    /// What each step puts, if anything.
    fn values(&self) -> impl Iterator<Item = Option<&Bytes>> {
        self.0.steps.iter().map(|step| match &step.action {
            Some(Action::Put(value)) => Some(value),
            _ => None,
        })
    }
}

impl Outcome {
    /// Of a transaction on one key.
    pub(super) fn into_state(mut self) -> Result<State, Error> {
        self.states.pop().ok_or_else(Error::unexpected_answer)
    }
}
