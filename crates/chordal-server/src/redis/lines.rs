//! The clients that are blocked on this port.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;

/// Those who wait for the same keys stand in a line, and only the first waits at the leader. So a push
/// wakes one client on each node, and that is the one who came first.
#[derive(Default)]
pub struct Lines(Mutex<HashMap<Awaited, Weak<Line>>>);

/// A database, the errand that waits there, and its keys.
type Awaited = (u8, &'static str, Vec<Bytes>);
pub type Line = tokio::sync::Mutex<()>;

impl Lines {
    pub fn line_for(&self, awaited: Awaited) -> Arc<Line> {
        let mut lines = self.0.lock();
        if lines.len() == lines.capacity() {
            lines.retain(|_, line| line.strong_count() > 0);
        }
        let place = lines.entry(awaited).or_default();
        let line = place.upgrade().unwrap_or_default();
        *place = Arc::downgrade(&line);
        line
    }
}
