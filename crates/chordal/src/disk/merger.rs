//! The thread that merges tables, or vacuums them one by one when the disk has no room for that.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use chordal_core::StorageError;
use lsm_tree::TableId;
use parking_lot::Mutex;

use super::directory::HOW_TO_REFILL;
use super::errors::{Fallible, damaged};
use super::health::{Ailment, Reporter};
use super::space::Space;
use super::tables::{Merge, Tables};
use super::worker::Worker;

/// Lets a checkpoint in between two tables.
const VACUUM_PAUSE: Duration = Duration::from_millis(2);
/// Other programs may take or free room at any time.
const IDLE_PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(8);

/// There is a new checkpoint in the tables.
pub(super) struct Nudge {
    pub is_quiet: bool,
    /// The size of the values that it has done away with.
    pub garbage_bytes: u64,
}

/// Dropping it abandons the merge that is under way.
pub(super) struct Merger {
    tables: Tables,
    nudges: Sender<Nudge>,
    state: Arc<Mutex<Merging>>,
    _thread: Worker<()>,
}

/// Whether it is any use to wait for a merge.
#[derive(Clone)]
pub(super) enum Merging {
    Working,
    NoRoom,
    Failing(StorageError),
}

struct Work {
    tables: Tables,
    space: Space,
    state: Arc<Mutex<Merging>>,
    is_quiet: bool,
    /// At most this much of the tables is values that have gone since all were last merged or vacuumed.
    garbage_bytes: u64,
    /// The tables that this round of vacuuming has yet to visit. The oldest goes first, since
    /// tombstones can go only after the rows that they delete.
    to_vacuum: Vec<TableId>,
    /// Whether another round may find more.
    may_have_dead_rows: bool,
}

impl Merger {
    pub fn start(tables: Tables, space: Space, reporter: Reporter) -> io::Result<Merger> {
        let ((nudges, nudged), state) = (mpsc::channel(), Arc::new(Mutex::new(Merging::Working)));
        let work = Work {
            tables: tables.clone(),
            space,
            state: state.clone(),
            is_quiet: false,
            garbage_bytes: 0,
            to_vacuum: Vec::new(),
            may_have_dead_rows: true,
        };
        let _thread = Worker::start("chordal-merge", move || work.run(&nudged, reporter))?;
        Ok(Merger { tables, nudges, state, _thread })
    }

    pub fn nudge(&self, nudge: Nudge) {
        _ = self.nudges.send(nudge);
    }

    pub fn state(&self) -> Merging {
        self.state.lock().clone()
    }
}

impl Drop for Merger {
    fn drop(&mut self) {
        self.tables.interruption.raise();
    }
}

impl Work {
    fn run(mut self, nudges: &Receiver<Nudge>, mut reporter: Reporter) {
        let (mut pause, mut resume_at) = (Duration::ZERO, Instant::now());
        loop {
            match nudges.recv_timeout(pause) {
                Ok(nudge) => {
                    for nudge in std::iter::once(nudge).chain(nudges.try_iter()) {
                        self.is_quiet = nudge.is_quiet;
                        self.garbage_bytes += nudge.garbage_bytes;
                    }
                    self.may_have_dead_rows = true;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if resume_at > Instant::now() || reporter.has(Ailment::Damaged) {
                pause = IDLE_PAUSE;
                continue;
            }
            let step = self.step();
            if self.tables.interruption.is_raised() {
                return;
            }
            pause = step.unwrap_or_else(|error| {
                tracing::warn!("cannot merge the tables on disk: {}", error.0);
                if error == damaged() {
                    let why = format!(
                        "it is damaged: {}; it refills once the other holders of its keys are well; {HOW_TO_REFILL}",
                        error.0
                    );
                    reporter.raise(Ailment::Damaged, why);
                }
                self.set_state(Merging::Failing(error));
                // A lesser merge may succeed.
                (self.is_quiet, resume_at) = (false, Instant::now() + PAUSE_AFTER_ERROR);
                IDLE_PAUSE
            });
        }
    }

    /// Returns how long to pause before the next.
    fn step(&mut self) -> Fallible<Duration> {
        let (free, reserve) = (self.space.free(), self.space.reserve());
        let room = free.saturating_sub(reserve + reserve / 2);
        // Merging frees dead rows only when it gets to them, which may take further writes.
        // Merging everything frees them now, but takes so long that it would hold writes up.
        let is_all_due = self.is_quiet && self.tables.is_a_quarter_dead(self.garbage_bytes);
        let merge = self.tables.merge(is_all_due, self.space.table_bytes(), room)?;
        self.set_state(if merge == Merge::NoRoom { Merging::NoRoom } else { Merging::Working });
        if merge == Merge::All {
            self.garbage_bytes = 0;
        }
        if matches!(merge, Merge::Some | Merge::All) {
            return Ok(Duration::ZERO);
        }
        if merge == Merge::NotDue && !self.space.is_short(free) {
            return Ok(IDLE_PAUSE);
        }
        if self.to_vacuum.is_empty() && std::mem::take(&mut self.may_have_dead_rows) {
            self.to_vacuum = self.tables.ids();
        }
        let Some(table) = self.to_vacuum.pop() else {
            self.garbage_bytes = 0;
            return Ok(IDLE_PAUSE);
        };
        // A table that had no room may have it after this one.
        self.may_have_dead_rows |= self.tables.vacuum(table, free.saturating_sub(reserve / 4))?;
        Ok(VACUUM_PAUSE)
    }

    fn set_state(&self, state: Merging) {
        *self.state.lock() = state;
    }
}
