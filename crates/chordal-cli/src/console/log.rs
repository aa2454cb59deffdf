//! The nodes' log, kept for `displaySystemOut` so that it stays out of the listings.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

const MAX_LINES: usize = 10_000;

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<VecDeque<String>>>);

impl Log {
    pub fn capture() -> Log {
        let log = Log::default();
        let writer = log.clone();
        crate::process::start_logging(tracing::Level::INFO, false, move || writer.clone());
        log
    }

    pub fn text(&self) -> String {
        self.0.lock().iter().map(String::as_str).collect()
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Each event comes in one write.
impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = self.0.lock();
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
