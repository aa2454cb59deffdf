//! An election is a lock whose value names the leader.

use std::time::Duration;

use bytes::Bytes;

use super::{Atomic, Lock, State};
use crate::Error;
use crate::api::handle::copy;

/// The winner of an election.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// What it has campaigned with, such as its address.
    pub value: Bytes,
    /// Its [fencing token](Lock::token).
    pub token: u64,
}

impl Atomic {
    /// Waits until it leads the election with this name. That is to [lock](Self::lock) the name, with
    /// `value` for others to see.
    pub async fn campaign(
        &self,
        name: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<Lock, Error> {
        self.acquire(copy(name), copy(value), ttl, true).await?.ok_or_else(Error::unexpected_answer)
    }

    /// Who leads now, if anyone does.
    pub async fn leader(&self, name: impl AsRef<[u8]>) -> Result<Option<Leader>, Error> {
        self.get(name).await.map(Leader::of)
    }

    /// Waits until there is a leader with a token above this one. With 0, any will do.
    pub async fn next_leader(
        &self,
        name: impl AsRef<[u8]>,
        mut token: u64,
    ) -> Result<Leader, Error> {
        loop {
            let state = self.changed(name.as_ref(), token).await?;
            token = state.revision;
            if let Some(leader) = Leader::of(state) {
                return Ok(leader);
            }
        }
    }
}

impl Leader {
    fn of(state: State) -> Option<Leader> {
        Some(Leader { value: state.value?, token: state.revision })
    }
}
