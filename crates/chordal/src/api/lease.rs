//! A value that is there for as long as its process is.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::handle::copy;
use crate::base::call::deadline_in;
use crate::{Error, Handle};

/// Two renewals in a row may fail without the value expiring.
const RENEWALS_PER_LIFETIME: u32 = 3;
const SHORTEST_LIFETIME: Duration = Duration::from_millis(100);

/// Keeps a value in a key's set, from [`Handle::lease`].
///
/// The value is inserted again and again with a short lifetime. Dropping the lease removes it in
/// the background, and if the process dies it expires. A lease is no [lock](crate::atomic::Lock): any number of them may
/// have the same key and value. If anyone removes the value, as dropping one of those does, it is
/// gone until the next renewal.
///
/// Through a remote handle, a lifetime of 10 s outlasts the move from a silent node to the next.
#[derive(Debug)]
#[must_use = "the value is removed when the lease is dropped"]
pub struct Lease {
    held_until: watch::Receiver<Instant>,
    /// Dropping it ends the task.
    holding: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Handle {
    /// Inserts a value that stays for as long as the [`Lease`] does, and at most `ttl` longer.
    pub async fn lease(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<Lease, Error> {
        Lease::take(self.clone(), copy(key), copy(value), ttl).await
    }
}

impl Lease {
    async fn take(handle: Handle, key: Bytes, value: Bytes, ttl: Duration) -> Result<Lease, Error> {
        if ttl < SHORTEST_LIFETIME {
            return Err(Error::refused(format!(
                "a lease lasts at least {SHORTEST_LIFETIME:?}, not {ttl:?}"
            )));
        }
        let (renewed, held_until) = watch::channel(deadline_in(ttl));
        handle.insert(&key, &value).expires_in(ttl).await?;
        let (holding, mut dropped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let period = ttl / RENEWALS_PER_LIFETIME;
            let (hasty, mut pause) = (handle.with_timeout(period.min(handle.timeout())), period);
            loop {
                tokio::select! {
                    _ = &mut dropped => return handle.remove(&key, &value).await.map(drop),
                    () = sleep(pause) => {}
                }
                // A renewal is never cut short, or it might land after the removal.
                let until = deadline_in(ttl);
                let result = hasty.insert(&key, &value).expires_in(ttl).await;
                pause = if result.is_ok() { period } else { period / 8 };
                match result {
                    Ok(_) => _ = renewed.send(until),
                    Err(error) => tracing::debug!("cannot renew a lease: {error}"),
                }
            }
        });
        Ok(Lease { held_until, holding, task })
    }

    /// Whether the last renewal that was acknowledged has yet to run out. If not, others may have
    /// seen the value expire. Renewing goes on regardless.
    pub fn is_held(&self) -> bool {
        Instant::now() < *self.held_until.borrow()
    }

    /// Stops renewing, and waits until the value is removed.
    pub async fn release(self) -> Result<(), Error> {
        drop(self.holding);
        self.task
            .await
            .unwrap_or_else(|_| Err(Error::unavailable("the lease's runtime has stopped")))
    }
}
