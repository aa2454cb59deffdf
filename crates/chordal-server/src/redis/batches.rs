//! The GETs of a wave go to the node in one call, and so do its SETs.

use std::time::Duration;

use bytes::Bytes;
use chordal::serving::{Setting, get_briefly, set_all};
use chordal_commands::redis::reply::{Answer, OK, Reply};

use super::data::{self, set_lifetime};
use super::room::Room;
use super::session::Session;
use super::table::Spec;

/// A command, and the place for its answer.
pub struct Slot<'a> {
    pub spec: &'static Spec,
    pub args: &'a [Bytes],
    pub answer: &'a mut Option<Answer>,
}

/// Commands that go in one call, with what the call needs of each.
pub struct Batch<'a, T> {
    parts: Vec<T>,
    slots: Vec<Slot<'a>>,
}

/// Takes the GETs out of `reads`.
pub fn of_gets<'a>(reads: &mut Vec<Slot<'a>>) -> Batch<'a, Bytes> {
    Batch::take(reads, |name, args| args.first().filter(|_| name == "get").cloned())
}

/// Takes the well-formed SETs out of `writes`.
pub fn of_sets<'a>(writes: &mut Vec<Slot<'a>>) -> Batch<'a, Setting> {
    Batch::take(writes, |name, args| match (name, args) {
        ("set", [key, value, options @ ..]) => {
            let ttl = set_lifetime(options).ok().filter(|it| *it != Some(Duration::ZERO))?;
            Some(Setting::new(key.clone(), value.clone(), ttl))
        }
        _ => None,
    })
}

impl<'a, T> Batch<'a, T> {
    /// One command alone is quicker without a batch.
    fn take(slots: &mut Vec<Slot<'a>>, part_of: impl Fn(&str, &[Bytes]) -> Option<T>) -> Self {
        if slots.len() < 2 {
            return Batch { parts: Vec::new(), slots: Vec::new() };
        }
        let mut parts = Vec::with_capacity(slots.len());
        let is_other =
            |slot: &mut Slot| part_of(slot.spec.name, slot.args).map(|it| parts.push(it)).is_none();
        let others = slots.extract_if(.., is_other).collect();
        Batch { parts, slots: std::mem::replace(slots, others) }
    }
}

/// Answers the GETs whose values are small, and returns the others.
pub async fn get<'a>(session: &Session, room: &Room, gets: Batch<'a, Bytes>) -> Vec<Slot<'a>> {
    let (Ok(ring), [_, ..]) = (session.ring(), &gets.parts[..]) else { return gets.slots };
    let mut others = Vec::new();
    for (slot, result) in gets.slots.into_iter().zip(get_briefly(ring, gets.parts).await) {
        match result {
            Some(found) => {
                *slot.answer = Some(data::reply_to_get(room, found)).filter(|_| !room.is_spent())
            }
            None => others.push(slot),
        }
    }
    others
}

pub async fn set(session: &Session, sets: Batch<'_, Setting>) {
    if !sets.parts.is_empty() {
        let answers = answers_to(session, sets.parts).await;
        sets.slots.into_iter().zip(answers).for_each(|(slot, answer)| *slot.answer = Some(answer));
    }
}

/// Makes these writes in one call.
pub async fn answers_to(session: &Session, settings: Vec<Setting>) -> Vec<Answer> {
    let count = settings.len();
    let all = async { Ok::<_, Reply>(set_all(session.ring()?, settings).await) };
    match session.presence.attend(all).await {
        Ok(results) => results.into_iter().map(|it| it.map(|_| OK).map_err(Reply::from)).collect(),
        Err(failure) => vec![Err(failure); count],
    }
}
