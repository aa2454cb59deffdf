//! The same requests, to the sets or to atomic keys. A read says whether its key has a value.

use chordal::atomic::{Atomic, Outcome, Transaction};
use chordal::{Error, Handle};

pub enum Space {
    Sets(Handle),
    Atomic(Atomic),
}

impl Space {
    pub async fn get(&self, key: String) -> Result<bool, Error> {
        match self {
            Space::Sets(sets) => Ok(!sets.get(key).await?.is_empty()),
            Space::Atomic(atomic) => Ok(atomic.get(key).await?.value.is_some()),
        }
    }

    pub async fn set(&self, key: String, value: Vec<u8>) -> Result<(), Error> {
        match self {
            Space::Sets(sets) => sets.set(key, value).await.map(drop),
            Space::Atomic(atomic) => atomic.put(key, value).await.map(drop),
        }
    }

    pub async fn delete(&self, key: String) -> Result<(), Error> {
        match self {
            Space::Sets(sets) => sets.delete(key).await.map(drop),
            Space::Atomic(atomic) => atomic.delete(key).await.map(drop),
        }
    }

    pub async fn get_many(&self, keys: impl Iterator<Item = String>) -> Vec<Result<bool, Error>> {
        match self {
            Space::Sets(sets) => {
                sets.get_many(keys).await.into_iter().map(|it| Ok(!it?.is_empty())).collect()
            }
            Space::Atomic(atomic) => {
                have_values(atomic.transact_many(keys.map(|key| Transaction::new().get(key))).await)
            }
        }
    }

    pub async fn set_many(
        &self,
        pairs: impl Iterator<Item = (String, Vec<u8>)>,
    ) -> Vec<Result<bool, Error>> {
        match self {
            Space::Sets(sets) => {
                sets.set_many(pairs).await.into_iter().map(|it| it.map(|_| true)).collect()
            }
            Space::Atomic(atomic) => have_values(
                atomic
                    .transact_many(pairs.map(|(key, value)| Transaction::new().put(key, value)))
                    .await,
            ),
        }
    }
}

fn have_values(outcomes: Vec<Result<Outcome, Error>>) -> Vec<Result<bool, Error>> {
    outcomes
        .into_iter()
        .map(|it| Ok(it?.states.iter().all(|state| state.value.is_some())))
        .collect()
}
