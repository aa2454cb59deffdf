//! A transaction: if all its conditions hold, its steps are taken in order. All of the library's calls
//! on atomic keys are made of these. The types are those of `atomic.proto` in `chordal-core`.

use bytes::Bytes;
use prost::Message;

use crate::keyspace::Keyspace;
pub use crate::view::DATABASE;
use crate::{Ending, Key, Kind, MAX_KEY_BYTES, MAX_VALUE_BYTES, Stored, View, number};

pub(crate) const KIND: u8 = 1;

/// Conditions and steps, on keys of one tag.
#[derive(Clone, PartialEq, Message)]
pub struct Transaction {
    /// What must hold.
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Condition>,
    /// What is then done.
    #[prost(message, repeated, tag = "2")]
    pub steps: Vec<Step>,
    /// If so, it blocks while a condition fails, for as long as its request may.
    #[prost(bool, required, tag = "3")]
    pub waits: bool,
    /// If so, the states of its conditions have empty values. A write's outcome goes into the log.
    #[prost(bool, tag = "4")]
    pub omits_values: bool,
}

/// Something that must hold of a key.
#[derive(Clone, PartialEq, Message)]
pub struct Condition {
    /// The key.
    #[prost(bytes = "bytes", required, tag = "1")]
    pub key: Bytes,
    /// The revision that it must have, with 0 for any absent key. Without one, it must be present.
    #[prost(uint64, optional, tag = "2")]
    pub revision: Option<u64>,
}

/// Something to do to a key.
#[derive(Clone, PartialEq, Message)]
pub struct Step {
    /// The key.
    #[prost(bytes = "bytes", required, tag = "1")]
    pub key: Bytes,
    /// Absent if it is from a later release.
    #[prost(oneof = "Action", tags = "2, 3, 4, 5, 6, 7")]
    pub action: Option<Action>,
    /// The lifetime of a put.
    #[prost(uint64, optional, tag = "8")]
    pub ttl_ms: Option<u64>,
}

/// What a step does.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Action {
    /// Reads the key.
    #[prost(message, tag = "2")]
    Get(()),
    /// Writes this value.
    #[prost(bytes = "bytes", tag = "3")]
    Put(Bytes),
    /// Deletes it.
    #[prost(message, tag = "4")]
    Delete(()),
    /// Adds to it as a counter, which keeps its lifetime.
    #[prost(sint64, tag = "5")]
    Add(i64),
    /// Has it last for at least this many milliseconds more. Its revision stays.
    #[prost(uint64, tag = "6")]
    Renew(u64),
    /// Reads it, once its revision is above this one or the request has waited for long enough.
    #[prost(uint64, tag = "7")]
    Await(u64),
}

/// What has come of a transaction.
#[derive(Clone, PartialEq, Message)]
pub struct Outcome {
    /// Whether its conditions held.
    #[prost(bool, required, tag = "1")]
    pub applied: bool,
    /// The key of each step after that step, or else the key of each condition.
    #[prost(message, repeated, tag = "2")]
    pub states: Vec<State>,
    /// Why a step could not be taken. None was, then.
    #[prost(string, optional, tag = "3")]
    pub error: Option<String>,
}

/// A key at one moment.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct State {
    /// Absent if the key is. After a put it is empty, since the client has it.
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub value: Option<Bytes>,
    /// It only grows.
    #[prost(uint64, required, tag = "2")]
    pub revision: u64,
    /// How long it has left.
    #[prost(uint64, optional, tag = "3")]
    pub ttl_ms: Option<u64>,
}

impl Transaction {
    /// Whether it may change anything.
    pub fn is_write(&self) -> bool {
        !self.steps.iter().all(|it| matches!(it.action, Some(Action::Get(()) | Action::Await(_))))
    }

    /// The keys of its conditions and steps.
    pub fn keys(&self) -> impl Iterator<Item = &Bytes> {
        self.conditions.iter().map(|it| &it.key).chain(self.steps.iter().map(|it| &it.key))
    }

    /// As a program, whose result is an encoded [`Outcome`].
    pub fn program(&self) -> Vec<u8> {
        let mut program = Vec::with_capacity(1 + self.encoded_len());
        program.push(KIND);
        self.encode_raw(&mut program);
        program
    }
}

impl Step {
    /// One without a lifetime.
    pub fn new(key: Bytes, action: Action) -> Step {
        Step { key, action: Some(action), ttl_ms: None }
    }
}

/// Why a step is not taken.
enum Halt {
    Blocked,
    Unreadable,
    Error(&'static str),
}

pub(crate) fn run(encoded: Bytes, view: &mut dyn View, result: &mut Vec<u8>) -> Option<Ending> {
    let transaction = Transaction::decode(encoded).ok()?;
    if transaction.keys().any(|key| key.len() > MAX_KEY_BYTES) {
        return None;
    }
    let Transaction { conditions, steps, waits, omits_values } = &transaction;
    let mut outcome = Outcome::default();
    outcome.states.extend(conditions.iter().map(|it| state_of(view, key(&it.key))));
    outcome.applied = conditions.iter().zip(&outcome.states).all(|(it, state)| holds(it, state));
    if *waits && !outcome.applied && view.may_block() {
        return Some(Ending::Blocked);
    }
    if outcome.applied {
        match steps.iter().map(|step| take(view, step)).collect() {
            Ok(states) => outcome.states = states,
            Err(Halt::Blocked) => return Some(Ending::Blocked),
            Err(Halt::Unreadable) => return None,
            Err(Halt::Error(why)) => {
                view.roll_back();
                outcome = Outcome { error: Some(why.into()), ..Outcome::default() };
            }
        }
    } else if *omits_values {
        outcome.states.iter_mut().flat_map(|it| &mut it.value).for_each(Bytes::clear);
    }
    // Many steps may have read one large value, which is only copied here.
    for state in std::mem::take(&mut outcome.states) {
        prost::encoding::message::encode(2, &state, result);
        if view.is_over_limit(result) {
            break;
        }
    }
    outcome.encode_raw(result);
    Some(Ending::Done)
}

/// A condition and a step both begin with their key.
pub(crate) fn first_key(encoded: &[u8]) -> Option<Key<'_>> {
    fn first_field(message: &[u8]) -> Option<&[u8]> {
        let mut rest = message.get(1..)?;
        let length = prost::decode_length_delimiter(&mut rest).ok()?;
        rest.get(..length)
    }
    first_field(first_field(encoded)?).map(key)
}

fn holds(condition: &Condition, state: &State) -> bool {
    match condition.revision {
        None => state.value.is_some(),
        Some(0) => state.value.is_none(),
        Some(revision) => state.revision == revision,
    }
}

fn take(view: &mut dyn View, step: &Step) -> Result<State, Halt> {
    let key = key(&step.key);
    match step.action.as_ref().ok_or(Halt::Unreadable)? {
        Action::Get(()) => return shown(view.look_up(key), view),
        Action::Put(value) if value.len() > MAX_VALUE_BYTES => return Err(Halt::Unreadable),
        Action::Put(value) => {
            let expiry = step.ttl_ms.map(|ms| view.now().later_by(ms));
            Keyspace::new(view, DATABASE).put(key.name, value, expiry);
            let (value, revision) = (Some(Bytes::new()), view.revision());
            return Ok(State { value, revision, ttl_ms: step.ttl_ms });
        }
        Action::Delete(()) => drop(Keyspace::new(view, DATABASE).remove(key.name)),
        Action::Add(amount) => {
            let stored = view.get(key);
            let number = |it: &Stored| number(&it.value).filter(|_| it.kind == Kind::String);
            let before = stored.as_ref().map_or(Some(0), number);
            let before = before.ok_or(Halt::Error("the value is not a whole number"))?;
            let sum =
                before.checked_add(*amount).ok_or(Halt::Error("the sum overflows 64 bits"))?;
            let expiry = stored.and_then(|it| it.expiry);
            view.put(key, Kind::String, itoa::Buffer::new().format(sum).as_bytes(), expiry);
        }
        Action::Renew(ms) => {
            let expiry = view.now().later_by(*ms);
            let ends_sooner =
                |it: &Stored| it.expiry.is_some_and(|it| it.deadline_ms < expiry.deadline_ms);
            if let Some(stored) = view.get(key).filter(ends_sooner) {
                view.prolong(key, &stored, expiry);
            }
        }
        Action::Await(after) if view.may_block() && state_of(view, key).revision <= *after => {
            return Err(Halt::Blocked);
        }
        Action::Await(_) => return shown(view.look_up(key), view),
    }
    Ok(state_of(view, key))
}

fn shown(found: Result<Stored, u64>, view: &dyn View) -> Result<State, Halt> {
    match found {
        Ok(Stored { kind, .. }) if kind != Kind::String => {
            Err(Halt::Error("the key holds a collection, which only Redis clients can read"))
        }
        _ => Ok(state(found, view)),
    }
}

fn state_of(view: &mut dyn View, key: Key) -> State {
    state(view.look_up(key), view)
}

fn state(found: Result<Stored, u64>, view: &dyn View) -> State {
    match found {
        Ok(Stored { kind, value, revision, expiry }) => State {
            value: Some(if kind == Kind::String { value } else { Bytes::new() }),
            revision,
            ttl_ms: expiry.map(|it| it.ms_after(view.now())),
        },
        Err(revision) => State { value: None, revision, ttl_ms: None },
    }
}

fn key(name: &[u8]) -> Key<'_> {
    Key { database: DATABASE, name }
}
