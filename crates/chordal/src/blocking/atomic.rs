//! [Atomic keys](crate::atomic), blocking.
//!
//! ```
//! let node = chordal::Node::builder().listen("127.0.0.1:0").start_blocking()?;
//! let atomic = node.handle().atomic();
//! atomic.init()?;
//! assert!(atomic.put("config", "v1").if_absent().wait()?.applied);
//! assert_eq!(atomic.add("visits", 1)?, 1);
//! # Ok::<(), chordal::Error>(())
//! ```

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::Handle;
use super::worker::Worker;
use crate::Error;
use crate::api::handle::copy;
use crate::atomic::{self, Group, Leader, Outcome, Space, State, Transaction, Written};

/// The blocking form of [`atomic::Atomic`], which describes each operation.
#[derive(Clone, Debug)]
pub struct Atomic {
    atomic: atomic::Atomic,
    worker: Arc<Worker>,
}

/// The blocking form of [`atomic::Write`].
#[derive(Debug)]
#[must_use = "nothing is written until `wait` is called"]
pub struct Write {
    write: atomic::Write,
    worker: Arc<Worker>,
}

/// The blocking form of [`atomic::Lock`]. Dropping it waits until it is released.
#[derive(Debug)]
#[must_use = "the lock is released when it is dropped"]
pub struct Lock {
    /// Absent once it is released.
    lock: Option<atomic::Lock>,
    token: u64,
    worker: Arc<Worker>,
}

impl Handle {
    /// See [`crate::Handle::atomic`].
    pub fn atomic(&self) -> Atomic {
        Atomic { atomic: self.handle.atomic(), worker: self.worker.clone() }
    }
}

impl Atomic {
    /// See [`atomic::Atomic::get`].
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<State, Error> {
        let key = copy(key);
        self.run(|it| async move { it.get(key).await })
    }

    /// See [`atomic::Atomic::put`].
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Write {
        Write { write: self.atomic.put(key, value), worker: self.worker.clone() }
    }

    /// See [`atomic::Atomic::delete`].
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Write {
        Write { write: self.atomic.delete(key), worker: self.worker.clone() }
    }

    /// See [`atomic::Atomic::add`].
    pub fn add(&self, key: impl AsRef<[u8]>, amount: i64) -> Result<i64, Error> {
        let key = copy(key);
        self.run(|it| async move { it.add(key, amount).await })
    }

    /// See [`atomic::Atomic::transact`].
    pub fn transact(&self, transaction: Transaction) -> Result<Outcome, Error> {
        self.run(|it| async move { it.transact(transaction).await })
    }

    /// See [`atomic::Atomic::transact_many`].
    pub fn transact_many(
        &self,
        transactions: impl IntoIterator<Item = Transaction>,
    ) -> Vec<Result<Outcome, Error>> {
        let transactions = Vec::from_iter(transactions);
        let (count, atomic) = (transactions.len(), self.atomic.clone());
        self.worker
            .begin(async move { atomic.transact_many(transactions).await })
            .wait_for_each(count)
    }

    /// See [`atomic::Atomic::changed`].
    pub fn changed(&self, key: impl AsRef<[u8]>, revision: u64) -> Result<State, Error> {
        let key = copy(key);
        self.run(|it| async move { it.changed(key, revision).await })
    }

    /// See [`atomic::Atomic::lock`].
    pub fn lock(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<Lock, Error> {
        self.campaign(key, "", ttl)
    }

    /// See [`atomic::Atomic::try_lock`].
    pub fn try_lock(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<Option<Lock>, Error> {
        let key = copy(key);
        Ok(self.run(|it| async move { it.try_lock(key, ttl).await })?.map(|lock| self.guard(lock)))
    }

    /// See [`atomic::Atomic::campaign`].
    pub fn campaign(
        &self,
        name: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<Lock, Error> {
        let (name, value) = (copy(name), copy(value));
        self.run(|it| async move { it.campaign(name, value, ttl).await })
            .map(|lock| self.guard(lock))
    }

    /// See [`atomic::Atomic::leader`].
    pub fn leader(&self, name: impl AsRef<[u8]>) -> Result<Option<Leader>, Error> {
        let name = copy(name);
        self.run(|it| async move { it.leader(name).await })
    }

    /// See [`atomic::Atomic::next_leader`].
    pub fn next_leader(&self, name: impl AsRef<[u8]>, token: u64) -> Result<Leader, Error> {
        let name = copy(name);
        self.run(|it| async move { it.next_leader(name, token).await })
    }

    /// See [`atomic::Atomic::init`].
    pub fn init(&self) -> Result<(), Error> {
        self.run(|it| async move { it.init().await })
    }

    /// See [`atomic::Atomic::groups`].
    pub fn groups(&self) -> Result<Vec<Group>, Error> {
        self.run(|it| async move { it.groups().await })
    }

    /// See [`atomic::Atomic::force`].
    pub fn force(&self) -> Result<Vec<Group>, Error> {
        self.run(|it| async move { it.force().await })
    }

    /// See [`atomic::Atomic::forget`].
    pub fn forget(&self, space: Space) -> Result<(), Error> {
        self.run(|it| async move { it.forget(space).await })
    }

    fn run<T: Send + 'static, F>(&self, call: impl FnOnce(atomic::Atomic) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.worker.begin(call(self.atomic.clone())).wait()
    }

    fn guard(&self, lock: atomic::Lock) -> Lock {
        Lock { token: lock.token(), lock: Some(lock), worker: self.worker.clone() }
    }
}

impl Write {
    /// See [`atomic::Write::if_revision`].
    pub fn if_revision(self, revision: u64) -> Write {
        Write { write: self.write.if_revision(revision), ..self }
    }

    /// See [`atomic::Write::if_absent`].
    pub fn if_absent(self) -> Write {
        Write { write: self.write.if_absent(), ..self }
    }

    /// See [`atomic::Write::if_present`].
    pub fn if_present(self) -> Write {
        Write { write: self.write.if_present(), ..self }
    }

    /// See [`atomic::Write::expires_in`].
    pub fn expires_in(self, ttl: Duration) -> Write {
        Write { write: self.write.expires_in(ttl), ..self }
    }

    /// Sends it, and waits for what comes of it.
    pub fn wait(self) -> Result<Written, Error> {
        self.worker.begin(self.write.into_future()).wait()
    }
}

impl Lock {
    /// See [`atomic::Lock::token`].
    pub fn token(&self) -> u64 {
        self.token
    }

    /// See [`atomic::Lock::is_held`].
    pub fn is_held(&self) -> bool {
        self.lock.as_ref().is_some_and(atomic::Lock::is_held)
    }

    /// See [`atomic::Lock::time_left`].
    pub fn time_left(&self) -> Duration {
        self.lock.as_ref().map_or(Duration::ZERO, atomic::Lock::time_left)
    }

    /// See [`atomic::Lock::lost`].
    pub fn lost(&self) {
        self.lock
            .iter()
            .for_each(|lock| _ = self.worker.begin(lock.lost().map(Ok::<_, Error>)).wait());
    }

    /// See [`atomic::Lock::release`].
    pub fn release(mut self) -> Result<bool, Error> {
        self.end()
    }

    fn end(&mut self) -> Result<bool, Error> {
        self.lock.take().map_or(Ok(false), |lock| self.worker.begin(lock.release()).wait())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.end();
    }
}
