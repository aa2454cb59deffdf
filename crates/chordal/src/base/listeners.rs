//! Those in this process who hear a node's broadcasts.

use std::sync::Weak;

use bytes::Bytes;
use parking_lot::Mutex;

/// Hears broadcasts. It is called on the protocol's thread, so it must be quick.
pub trait Listener: Send + Sync {
    /// Returns what the sender is to be told.
    fn hear(&self, payload: &Bytes) -> Option<Bytes>;
}

#[derive(Default)]
pub(crate) struct Listeners(Mutex<Vec<Weak<dyn Listener>>>);

impl Listeners {
    pub fn add(&self, listener: Weak<dyn Listener>) {
        let mut all = self.0.lock();
        all.retain(|it| it.strong_count() > 0);
        all.push(listener);
    }

    pub fn tell(&self, payload: &Bytes) -> Vec<Bytes> {
        self.0.lock().iter().filter_map(|it| it.upgrade()?.hear(payload)).collect()
    }
}
