//! Sharing a visit to all members among those who ask at about the same time.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::Error;

/// What the last visit found, and when it began. Those who ask while one is under way share the next.
pub struct LastVisit<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for LastVisit<T> {
    fn default() -> Self {
        LastVisit(Mutex::new(None))
    }
}

impl<T: Clone> LastVisit<T> {
    /// One that began no more than `age` before this call.
    pub async fn no_older_than(
        &self,
        age: Duration,
        visit: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        match &*last {
            Some((began, found)) if *began + age >= asked => Ok(found.clone()),
            _ => Ok(last.insert((Instant::now(), visit.await?)).1.clone()),
        }
    }
}
