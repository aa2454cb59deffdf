//! What every HTTP request shares.

use std::sync::Arc;

use axum::extract::State;
use chordal::serving::{LastVisit, WatchMemory};
use chordal::{Handle, Ring};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failure::Failure;
use crate::front::{Front, LOADING};

pub struct Site {
    pub front: Arc<Front>,
    pub is_loopback: bool,
    pub bodies: Arc<Semaphore>,
    /// Watchers stay for long, so they must leave some connections for other requests.
    pub watchers: Arc<Semaphore>,
    pub watched_prefixes: WatchMemory,
    pub health_check: LastVisit<Ring>,
    pub survey: LastVisit<Ring>,
}

impl Site {
    pub fn ring(&self) -> Result<&Handle, Failure> {
        self.front.handle.get().ok_or_else(|| Failure::busy(LOADING))
    }

    pub fn place_for_watcher(&self) -> Result<OwnedSemaphorePermit, Failure> {
        let place = self.watchers.clone().try_acquire_owned();
        place.map_err(|_| Failure::busy("the node has too many watchers"))
    }
}

pub type Shared = State<Arc<Site>>;
