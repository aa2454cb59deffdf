//! A lock is a key with a lifetime, put if absent. That put's revision is its token.

use std::time::Duration;

use bytes::Bytes;
use chordal_commands::transaction::Action;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Atomic, Transaction};
use crate::api::handle::{copy, millis};
use crate::{Error, ErrorKind};

const SHORTEST_LIFETIME: Duration = Duration::from_millis(100);
const LONGEST_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
/// A renewal may time out without the lock being lost.
const RENEWALS_PER_LIFETIME: u32 = 3;
/// A holder counts this share of the lifetime, since clocks run at slightly different rates.
const SAFE_SHARE: f64 = 0.99;
/// How long one request waits at the leader for the lock. If its client dies meanwhile, it may yet take it.
const QUEUE_TIME: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A lock that is held, from [`Atomic::lock`] or [`Atomic::campaign`].
///
/// It is renewed in the background. Dropping it releases it in the background, and if the process dies
/// it expires. A process may be paused just after it has checked [`is_held`](Self::is_held), so have
/// whatever the lock guards refuse a [token](Self::token) lower than one that it has seen.
#[derive(Debug)]
#[must_use = "the lock is released when it is dropped"]
pub struct Lock {
    token: u64,
    /// Absent once it is lost.
    held_until: watch::Receiver<Option<Instant>>,
    /// Dropping it ends the task.
    holding: oneshot::Sender<()>,
    task: JoinHandle<Result<bool, Error>>,
}

struct Holder {
    atomic: Atomic,
    key: Bytes,
    ttl: Duration,
}

impl Atomic {
    /// Waits for the lock with this key, for as long as it takes. If its holder dies, it is free again
    /// after `ttl`. It is safe to give up waiting by dropping the future.
    pub async fn lock(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<Lock, Error> {
        self.campaign(key, "", ttl).await
    }

    /// Takes the lock if it is free.
    pub async fn try_lock(
        &self,
        key: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<Option<Lock>, Error> {
        self.acquire(copy(key), Bytes::new(), ttl, false).await
    }

    pub(super) async fn acquire(
        &self,
        key: Bytes,
        value: Bytes,
        ttl: Duration,
        waits: bool,
    ) -> Result<Option<Lock>, Error> {
        if !(SHORTEST_LIFETIME..=LONGEST_LIFETIME).contains(&ttl) {
            return Err(Error::refused(format!("a lock lasts from 100ms to a year, not {ttl:?}")));
        }
        let (holder, (report, result)) =
            (Holder { atomic: self.clone(), key, ttl }, oneshot::channel());
        // A request cannot be taken back. If the caller has gone, the lock that it gets is dropped here.
        tokio::spawn(async move {
            let taken = holder.take(value, waits, || report.is_closed()).await;
            _ = report.send(taken.map(|it| it.map(|(token, asked)| holder.guard(token, asked))));
        });
        result.await.unwrap_or_else(|_| Err(runtime_stopped()))
    }
}

impl Holder {
    /// Returns the token, and a time at which its lifetime had not begun.
    async fn take(
        &self,
        value: Bytes,
        waits: bool,
        is_unwanted: impl Fn() -> bool,
    ) -> Result<Option<(u64, Instant)>, Error> {
        let put = Transaction::new().without_values().if_absent(&self.key);
        let put = put.then(self.key.clone(), Action::Put(value));
        let (mut put, wait) =
            (put.lasting(self.ttl), if waits { QUEUE_TIME } else { Duration::ZERO });
        put.0.waits = waits;
        let mut give_up_at = self.atomic.0.deadline();
        loop {
            let asked = Instant::now();
            match self.atomic.run(&put, wait).await {
                Ok(outcome) if outcome.applied => {
                    let token = outcome.into_state()?.revision;
                    if let Some(asked) = self.freshen(token, asked).await {
                        return Ok(Some((token, asked)));
                    }
                }
                Ok(_) => give_up_at = self.atomic.0.deadline(),
                // If the lock was taken after all, nobody holds it, and it expires.
                Err(error)
                    if waits
                        && error.kind() == ErrorKind::OutcomeUnknown
                        && Instant::now() < give_up_at =>
                {
                    sleep(RETRY_PAUSE).await
                }
                Err(error) => return Err(error),
            }
            if !waits || is_unwanted() {
                return Ok(None);
            }
        }
    }

    /// A lifetime counts from the asking, so after a long wait little is left of it.
    /// If that cannot be made up for, the lock is left to expire.
    async fn freshen(&self, token: u64, asked: Instant) -> Option<Instant> {
        let now = Instant::now();
        if now - asked < self.ttl / RENEWALS_PER_LIFETIME {
            return Some(asked);
        }
        let renewed = self.renew(token, self.atomic.0.timeout()).await;
        (renewed == Ok(true) && Instant::now() < self.end_of_lease(now)).then_some(now)
    }

    fn guard(self, token: u64, asked: Instant) -> Lock {
        let ((renewed, held_until), (holding, dropped)) =
            (watch::channel(Some(self.end_of_lease(asked))), oneshot::channel());
        let task = tokio::spawn(async move {
            let keeping = self.keep(token, asked, &renewed);
            let was_held = tokio::select! { biased; _ = dropped => true, () = keeping => false };
            renewed.send_replace(None);
            // A renewal that comes later finds another revision. One that came late may have kept the key.
            Ok(self.atomic.delete(&self.key).if_revision(token).await?.applied && was_held)
        });
        Lock { token, held_until, holding, task }
    }

    /// Renews the lock until it is lost.
    async fn keep(&self, token: u64, mut asked: Instant, renewed: &watch::Sender<Option<Instant>>) {
        let period = self.ttl / RENEWALS_PER_LIFETIME;
        loop {
            let (due, end) = (asked + period, self.end_of_lease(asked));
            let renewing = async {
                sleep_until(due).await;
                loop {
                    let asked = Instant::now();
                    match self.renew(token, period).await {
                        Ok(is_held) => return is_held.then_some(asked),
                        Err(error) => tracing::debug!("cannot renew a lock: {error}"),
                    }
                    sleep(RETRY_PAUSE).await;
                }
            };
            match timeout_at(end, renewing).await {
                // Once the holder may have seen it lost, it stays so.
                Ok(Some(at)) if Instant::now() < end => asked = at,
                _ => return,
            }
            renewed.send_replace(Some(self.end_of_lease(asked)));
        }
    }

    async fn renew(&self, token: u64, timeout: Duration) -> Result<bool, Error> {
        let renewal = Transaction::new()
            .if_revision(&self.key, token)
            .then(self.key.clone(), Action::Renew(millis(self.ttl) + 1));
        Ok(self.atomic.0.with_timeout(timeout).atomic().transact(renewal).await?.applied)
    }

    fn end_of_lease(&self, asked: Instant) -> Instant {
        asked + self.ttl.mul_f64(SAFE_SHARE)
    }
}

impl Lock {
    /// The fencing token. It is higher than that of every earlier holder.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Whether the lock cannot have expired yet. If anyone has deleted or replaced its key, that shows
    /// at the next renewal, within a third of its lifetime.
    pub fn is_held(&self) -> bool {
        !self.time_left().is_zero()
    }

    /// For how long it is sure to be [held](Self::is_held), even if no renewal gets through.
    pub fn time_left(&self) -> Duration {
        self.held_until
            .borrow()
            .map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    /// Waits until the lock is lost or given up, which is before anyone else can have it by its expiry.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut held_until = self.held_until.clone();
        async move { _ = held_until.wait_for(Option::is_none).await }
    }

    /// Releases the lock, and returns whether it was held until then.
    pub async fn release(self) -> Result<bool, Error> {
        drop(self.holding);
        self.task.await.unwrap_or_else(|_| Err(runtime_stopped()))
    }
}

fn runtime_stopped() -> Error {
    Error::unavailable("the lock's runtime has stopped")
}
