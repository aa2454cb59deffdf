//! One tag's keys in a store that has no faults, with every state that they have had.

use std::time::Duration;

use bytes::Bytes;
use chordal_commands::transaction::{Action, Outcome, State, Step, Transaction};
use chordal_core::Time;

use crate::oracle::Verdict;

/// What a holder of a lease takes off for clocks that drift.
const LEASE_SHARE: f64 = 0.99;

/// A tag has two keys: a lock, and a counter.
pub(in crate::faults) const KEYS: [&str; 2] = ["lock", "count"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::faults) struct Key {
    pub value: Option<Bytes>,
    /// That of its last change, be it a delete.
    pub revision: u64,
    /// It may expire, but not before this.
    pub lasts_until: Option<Time>,
}

pub(in crate::faults) struct Reference {
    /// Each with when it was committed.
    states: Vec<(Time, [Key; 2])>,
    /// A forced group may have any of the writes that were under way, or lack the last.
    pub is_unknown: bool,
}

impl Default for Reference {
    fn default() -> Reference {
        Reference { states: vec![(Time::ZERO, Default::default())], is_unknown: false }
    }
}

impl Reference {
    /// The number of its present state.
    pub fn version(&self) -> usize {
        self.states.len() - 1
    }

    pub fn keys(&self) -> &[Key; 2] {
        &self.states[self.version()].1
    }

    /// A leader has found this key expired at `found_at`, and that is committed `now`.
    pub fn expire(&mut self, now: Time, found_at: Time, key: &[u8], revision: u64) -> Verdict {
        let mut keys = self.keys().clone();
        let key = &mut keys[place_of(key)];
        match key.lasts_until.filter(|_| key.value.is_some()) {
            _ if self.is_unknown => return Ok(()),
            None => {
                return Err(format!("a key expired that was gone, or had no lifetime: {key:?}"));
            }
            Some(until) if found_at < until => {
                return Err(format!("a key expired {:?} early", until - found_at));
            }
            Some(_) => change(key, None, revision, revision)?,
        }
        self.states.push((now, keys));
        Ok(())
    }

    /// Replays a write that began at `began`, and holds its leader's `outcome` to that.
    pub fn write(
        &mut self,
        now: Time,
        began: Time,
        write: &Transaction,
        revision: u64,
        outcome: &Outcome,
    ) -> Verdict {
        let resets = matches!(&write.steps[..], [_, Step { action: Some(Action::Put(_)), .. }]);
        if self.is_unknown && !resets {
            return Ok(());
        }
        let mut keys = self.keys().clone();
        let holds = |(key, wanted): (&Key, Option<u64>)| match (&key.value, wanted) {
            (Some(_), Some(wanted)) => key.revision == wanted,
            (value, None) => value.is_some(),
            (None, Some(0)) => true,
            // An absent key's revision may grow while it stays absent, so this is only allowed to hold.
            (None, Some(wanted)) => outcome.applied && key.revision <= wanted,
        };
        let conditions = write.conditions.iter().map(|it| (&keys[place_of(&it.key)], it.revision));
        let states = if outcome.applied { write.steps.len() } else { write.conditions.len() };
        if conditions.clone().all(holds) != outcome.applied || outcome.states.len() != states {
            return Err(format!("{write:?} gave {outcome:?} on {keys:?}"));
        }
        if !outcome.applied {
            let agrees = conditions.zip(&outcome.states).all(|((key, _), state)| shows(state, key));
            return if agrees {
                Ok(())
            } else {
                Err(format!("{write:?} saw {outcome:?}, not {keys:?}"))
            };
        }
        let before = keys.each_ref().map(|key| key.revision);
        for (step, state) in write.steps.iter().zip(&outcome.states) {
            let (key, before) = (&mut keys[place_of(&step.key)], before[place_of(&step.key)]);
            // An expiry in the same job has the same revision.
            let floor = if key.value.is_none() { before.saturating_sub(1) } else { before };
            let lease = |ms| began + Duration::from_millis(ms).mul_f64(LEASE_SHARE);
            match &step.action {
                Some(Action::Put(value)) => {
                    change(key, Some(value.clone()), revision, floor + 1)?;
                    key.lasts_until = step.ttl_ms.map(lease);
                    // The value of a put is not sent back.
                    if state.revision == revision && state.value == Some(Bytes::new()) {
                        continue;
                    }
                }
                Some(Action::Add(amount)) => {
                    let number =
                        key.value.as_deref().and_then(chordal_commands::number).unwrap_or(0);
                    change(key, Some((number + amount).to_string().into()), revision, floor + 1)?;
                }
                Some(Action::Delete(())) if key.value.is_some() && !self.is_unknown => {
                    change(key, None, revision, floor + 1)?
                }
                Some(Action::Delete(())) => *key = Key { revision: key.revision, ..Key::default() },
                Some(Action::Renew(ms)) => {
                    key.lasts_until = key.lasts_until.map(|it| it.max(lease(*ms)))
                }
                _ => {}
            }
            if !shows(state, key) {
                return Err(format!("{step:?} gave {state:?}, not {key:?}"));
            }
        }
        self.is_unknown = false;
        self.states.push((now, keys));
        Ok(())
    }

    /// A read began at this version, and was answered at `ended`.
    pub fn check_read(
        &self,
        version: usize,
        ended: Time,
        read: &Transaction,
        outcome: &Outcome,
    ) -> Verdict {
        let during =
            Vec::from_iter(self.states[version..].iter().take_while(|(at, _)| *at <= ended));
        let seen = || read.steps.iter().map(|step| place_of(&step.key)).zip(&outcome.states);
        let is_it = |keys: &[Key; 2]| seen().all(|(place, state)| shows(state, &keys[place]));
        let is_whole = outcome.states.len() == read.steps.len();
        if self.is_unknown || (is_whole && during.iter().any(|(_, keys)| is_it(keys))) {
            return Ok(());
        }
        Err(format!("a read saw {:?}, and the states of its time were {during:?}", outcome.states))
    }
}

pub(in crate::faults) fn place_of(key: &[u8]) -> usize {
    usize::from(key.ends_with(KEYS[1].as_bytes()))
}

fn change(key: &mut Key, value: Option<Bytes>, revision: u64, at_least: u64) -> Verdict {
    if revision < at_least || revision < key.revision {
        return Err(format!("a revision went back, to {revision} from {key:?}"));
    }
    let lasts_until = key.lasts_until.filter(|_| value.is_some());
    *key = Key { value, revision, lasts_until };
    Ok(())
}

fn shows(state: &State, key: &Key) -> bool {
    state.value == key.value
        && (state.revision == key.revision
            || (key.value.is_none() && state.revision > key.revision))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_refuses_a_stale_read_a_wrong_sum_and_an_early_expiry() {
        let at = |ms| Time::ZERO + Duration::from_millis(ms);
        let of = |key: &'static str, action, ttl_ms| Transaction {
            waits: false,
            omits_values: false,
            conditions: Vec::new(),
            steps: vec![Step { ttl_ms, ..Step::new(key.into(), action) }],
        };
        let gave = |value: &'static str, revision| Outcome {
            applied: true,
            states: vec![State { value: Some(value.into()), revision, ttl_ms: None }],
            error: None,
        };
        let (add, get) = (of("count", Action::Add(1), None), of("count", Action::Get(()), None));
        let mut reference = Reference::default();
        reference.write(at(1), at(0), &add, 5, &gave("1", 5)).unwrap();
        assert!(reference.write(at(2), at(0), &add, 6, &gave("1", 6)).is_err());
        assert!(reference.write(at(2), at(0), &add, 5, &gave("2", 5)).is_err());
        reference.write(at(2), at(0), &add, 6, &gave("2", 6)).unwrap();
        reference.check_read(1, at(3), &get, &gave("1", 5)).unwrap();
        assert!(reference.check_read(2, at(3), &get, &gave("1", 5)).is_err());
        assert!(reference.check_read(1, at(1), &get, &gave("2", 6)).is_err());

        reference
            .write(at(3), at(0), &of("lock", Action::Put("a".into()), Some(100)), 7, &gave("", 7))
            .unwrap();
        assert!(reference.expire(at(200), at(98), b"lock", 8).is_err());
        reference.expire(at(200), at(99), b"lock", 8).unwrap();
    }
}
