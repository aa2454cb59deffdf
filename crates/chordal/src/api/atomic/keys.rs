//! The handle for atomic keys, with its reads, counters and transactions.

use std::time::Duration;

use chordal_commands::number;
use chordal_commands::transaction::Action;
use chordal_core::atomic::Job;

use super::jobs::{run_alone, run_together};
use super::{Outcome, State, Transaction};
use crate::api::handle::copy;
use crate::{Error, Handle};

/// How long one request waits at a leader for a key to change. The next shows that its client is still there.
const POLL_TIME: Duration = Duration::from_secs(3);

/// Uses a ring's [atomic keys](crate::atomic), with the connection and the timeout of its [`Handle`].
#[derive(Clone, Debug)]
pub struct Atomic(pub(super) Handle);

impl Handle {
    /// The ring's [atomic keys](crate::atomic).
    pub fn atomic(&self) -> Atomic {
        Atomic(self.clone())
    }
}

impl Atomic {
    /// The key as it is now: no write that has been acknowledged is missing.
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<State, Error> {
        self.transact(Transaction::new().get(key)).await?.into_state()
    }

    /// Adds to a counter, and returns the sum. A counter is a 64-bit number in decimal digits, and an
    /// absent key counts as 0. It keeps its lifetime.
    pub async fn add(&self, key: impl AsRef<[u8]>, amount: i64) -> Result<i64, Error> {
        let state = self.transact(Transaction::new().add(key, amount)).await?.into_state()?;
        state.value.and_then(|it| number(&it)).ok_or_else(Error::unexpected_answer)
    }

    /// Runs a transaction.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), chordal::Error> {
    /// # let node = chordal::Node::builder().listen("127.0.0.1:0").start().await?;
    /// # let atomic = node.handle().atomic();
    /// # atomic.init().await?;
    /// use chordal::atomic::Transaction;
    ///
    /// let seen = atomic.put("{bank}/ada", "100").await?.revision;
    /// let transfer =
    ///     Transaction::new().if_revision("{bank}/ada", seen).add("{bank}/ada", -30).add("{bank}/ben", 30);
    /// assert!(atomic.transact(transfer.clone()).await?.applied);
    /// assert!(!atomic.transact(transfer).await?.applied);
    /// # Ok(()) }
    /// ```
    pub async fn transact(&self, transaction: Transaction) -> Result<Outcome, Error> {
        self.run(&transaction, Duration::ZERO).await
    }

    /// Runs each transaction by itself, with the results in the same order. It is several times quicker
    /// than as many calls. They may take effect in any order.
    pub async fn transact_many(
        &self,
        transactions: impl IntoIterator<Item = Transaction>,
    ) -> Vec<Result<Outcome, Error>> {
        let all = Vec::from_iter(transactions.into_iter().map(|it| (it.job(), it)));
        let jobs = all.iter().filter_map(|(job, _)| job.clone().ok()).collect();
        let mut results = run_together(&self.0, jobs).await.into_iter();
        let mut outcomes = Vec::with_capacity(all.len());
        for (job, transaction) in all {
            let result = match job.map(|job| (job, results.next())) {
                Ok((_, Some(Ok(Some(result))))) => Ok(result),
                Ok((job, Some(Ok(None)) | None)) => Box::pin(run_alone(&self.0, job)).await,
                Ok((_, Some(Err(error)))) | Err(error) => Err(error),
            };
            outcomes.push(result.and_then(|it| transaction.outcome_of(it)));
        }
        outcomes
    }

    /// Waits, for as long as it takes, until the key's revision is above this one. Changes in quick
    /// succession may show as the last alone.
    pub async fn changed(&self, key: impl AsRef<[u8]>, revision: u64) -> Result<State, Error> {
        let awaiting = Transaction::new().then(copy(key), Action::Await(revision));
        loop {
            let state = self.run(&awaiting, POLL_TIME).await?.into_state()?;
            if state.revision > revision {
                return Ok(state);
            }
        }
    }

    /// It may block for `wait`, on top of the handle's timeout.
    pub(super) async fn run(
        &self,
        transaction: &Transaction,
        wait: Duration,
    ) -> Result<Outcome, Error> {
        let job = Job { wait_ms: wait.as_millis() as u32, ..transaction.job()? };
        transaction.outcome_of(run_alone(&self.0, job).await?)
    }
}
