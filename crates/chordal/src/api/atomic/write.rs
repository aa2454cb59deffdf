//! A put or a delete, which may be given conditions before it is sent.

use std::future::IntoFuture;
use std::time::Duration;

use bytes::Bytes;
use chordal_commands::transaction::Action;
use futures_util::future::BoxFuture;

use super::{Atomic, State, Transaction};
use crate::Error;
use crate::api::handle::copy;

/// A put or a delete. Await it to send it.
#[derive(Debug)]
#[must_use = "nothing is written until this is awaited"]
pub struct Write {
    atomic: Atomic,
    key: Bytes,
    transaction: Transaction,
}

/// What has come of a [`Write`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// Whether its conditions held.
    pub applied: bool,
    /// The key's revision after it, whether it was applied or not.
    pub revision: u64,
    /// And the key's value, so that a compare-and-set that has failed can try again without a read.
    pub value: Option<Bytes>,
}

impl Atomic {
    /// Gives the key this value. Without a lifetime it is permanent, even if it had one before.
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Write {
        self.write(copy(key), Action::Put(copy(value)))
    }

    /// Deletes the key. It is no error if that is absent.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Write {
        self.write(copy(key), Action::Delete(()))
    }

    fn write(&self, key: Bytes, action: Action) -> Write {
        Write {
            atomic: self.clone(),
            transaction: Transaction::new().then(key.clone(), action),
            key,
        }
    }
}

impl Write {
    /// Only if the key has this revision. With 0, only if it is absent.
    pub fn if_revision(self, revision: u64) -> Write {
        Write { transaction: self.transaction.demand(self.key.clone(), Some(revision)), ..self }
    }

    /// Only if the key has no value.
    pub fn if_absent(self) -> Write {
        self.if_revision(0)
    }

    /// Only if the key has a value.
    pub fn if_present(self) -> Write {
        Write { transaction: self.transaction.demand(self.key.clone(), None), ..self }
    }

    /// Has a put expire after this long. It never does so early, whatever the wall clocks say.
    pub fn expires_in(self, ttl: Duration) -> Write {
        Write { transaction: self.transaction.lasting(ttl), ..self }
    }
}

impl IntoFuture for Write {
    type Output = Result<Written, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let outcome = self.atomic.transact(self.transaction).await?;
            let (applied, State { value, revision, .. }) = (outcome.applied, outcome.into_state()?);
            Ok(Written { applied, revision, value })
        })
    }
}
