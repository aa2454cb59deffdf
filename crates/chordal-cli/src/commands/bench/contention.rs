//! Clients that all want one atomic key. A request lasts until it has succeeded.

use std::time::Duration;

use chordal::Error;
use chordal::atomic::Atomic;
use clap::ValueEnum;

const LOCK_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, ValueEnum)]
pub enum Contention {
    /// Compare-and-set, again with the revision that each failure reports
    Swap,
    /// Take the lock, and release it
    Lock,
}

#[derive(Default)]
pub struct Contender {
    /// The last that it has seen.
    revision: u64,
}

impl Contender {
    pub async fn win(
        &mut self,
        contention: Contention,
        atomic: &Atomic,
        key: &str,
    ) -> Result<(), Error> {
        if let Contention::Lock = contention {
            return atomic.lock(key, LOCK_LIFETIME).await?.release().await.map(drop);
        }
        loop {
            let written =
                atomic.put(key, self.revision.to_string()).if_revision(self.revision).await?;
            self.revision = written.revision;
            if written.applied {
                return Ok(());
            }
        }
    }
}
