//! What every HTTP request shares.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use chordal::{Handle, Ring};
use tokio::sync::{Mutex, Semaphore};

use super::failure::Failure;
use crate::front::{Front, LOADING};

pub struct Site {
    pub front: Arc<Front>,
    pub is_loopback: bool,
    pub bodies: Arc<Semaphore>,
    /// Watchers stay for long, so they must leave some connections for other requests.
    pub watchers: Arc<Semaphore>,
    pub watched_prefixes: chordal::serving::WatchMemory,
    pub health_check: Visit,
    pub survey: Visit,
}

/// The last visit to all members, and when it began. Those who ask while one is under way share the next.
#[derive(Default)]
pub struct Visit(Mutex<Option<(Instant, Ring)>>);

impl Visit {
    /// One that began no more than `age` before this call.
    pub async fn no_older_than(
        &self,
        age: Duration,
        visit: impl Future<Output = Result<Ring, chordal::Error>>,
    ) -> Result<Ring, Failure> {
        let asked = Instant::now();
        let mut last = self.0.lock().await;
        match &*last {
            Some((began, ring)) if *began + age >= asked => Ok(ring.clone()),
            _ => Ok(last.insert((Instant::now(), visit.await?)).1.clone()),
        }
    }
}

impl Site {
    pub fn ring(&self) -> Result<&Handle, Failure> {
        self.front.handle.get().ok_or_else(|| Failure::busy(LOADING))
    }
}

pub type Shared = State<Arc<Site>>;
