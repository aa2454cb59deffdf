//! The core, where both its event loop and the node's own handles can reach it. A read that this
//! node's copy alone answers is then done on the spot, with no queue, timer or wake-up.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use chordal_core::Node;
use chordal_core::client::{Get, Outcome};
use parking_lot::{Mutex, MutexGuard};

use super::batch_call::Briefs;
use super::clock::Clock;
use super::hot_keys::HotKeys;
use super::listeners::Listeners;

#[derive(Clone)]
pub(crate) struct SharedCore {
    /// Empty while the node starts over, and once it has stopped.
    core: Arc<Mutex<Option<Node>>>,
    clock: Clock,
    pub listeners: Arc<Listeners>,
    /// It is locked after the core, so nobody ever waits for it.
    hot_keys: Arc<Mutex<HotKeys>>,
}

// A panic drops the loan, and the core with it.
impl std::panic::UnwindSafe for SharedCore {}
impl std::panic::RefUnwindSafe for SharedCore {}

/// Takes the core back when it is dropped, as it is when a runtime shuts down under a running node.
/// Otherwise handles would keep the rows open, and the disk's thread could not end.
pub(crate) struct Loan(SharedCore);

impl SharedCore {
    pub fn new(clock: Clock) -> SharedCore {
        SharedCore {
            core: Arc::default(),
            clock,
            listeners: Arc::default(),
            hot_keys: Arc::default(),
        }
    }

    pub fn borrow(&self, core: Node) -> Loan {
        *self.lock() = Some(core);
        Loan(self.clone())
    }

    pub fn lock(&self) -> MutexGuard<'_, Option<Node>> {
        self.core.lock()
    }

    pub fn hot_keys(&self) -> MutexGuard<'_, HotKeys> {
        self.hot_keys.lock()
    }

    /// Without waiting for anything: a busy core is asked in the usual way.
    pub fn read_own_copy(&self, get: &Get) -> Option<Outcome> {
        let (mut core, now) = (self.core.try_lock()?, self.clock.now());
        let outcome = core.as_mut()?.read_own_copy(now, get)?;
        self.hot_keys().note(now.time, false, || Some((0, &get.key)));
        Some(outcome)
    }

    /// The same for each key that is small.
    pub fn read_small_copies(&self, keys: &[Bytes]) -> Briefs {
        match self.core.try_lock().as_deref_mut() {
            Some(Some(core)) => {
                let (now, mut hot_keys) = (self.clock.now(), self.hot_keys());
                let found = core.read_small_copies(now, keys).zip(keys).map(|(brief, key)| {
                    brief.inspect(|_| hot_keys.note(now.time, false, || Some((0, key)))).map(Ok)
                });
                found.collect()
            }
            _ => vec![None; keys.len()],
        }
    }
}

impl Loan {
    pub fn end(self) -> Option<Node> {
        self.0.lock().take()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

impl fmt::Debug for SharedCore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedCore")
    }
}
