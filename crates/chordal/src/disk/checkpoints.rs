//! Work behind the log: a thread that saves generations in the tables.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use chordal_core::StorageError;
use parking_lot::Mutex;

use super::errors::Fallible;
use super::generation::Generation;
use super::health::Reporter;
use super::merger::{Merger, Merging, Nudge};
use super::space::Space;
use super::tables::Tables;
use super::worker::Worker;

/// With this many checkpoints unmerged, the next waits, and so in the end do writes.
const MAX_UNMERGED: usize = 16;
/// While no merge has room there may be this many. The tree can list 255.
const MAX_UNMERGED_WITHOUT_ROOM: usize = 240;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// A generation that takes no more writes.
pub(super) struct Checkpoint {
    pub rows: Generation,
    /// Whether the logs should give back their room, since few writes are coming.
    pub frees_logs: bool,
    is_saved: AtomicBool,
    failure: Mutex<Option<StorageError>>,
}

pub(super) struct Order {
    pub checkpoint: Arc<Checkpoint>,
    pub last_batch: u64,
    /// An earlier one, which takes too long to free on the node's own thread.
    pub spent: Option<Arc<Checkpoint>>,
}

/// Dropping it waits for the work that is under way.
pub(super) struct Checkpoints {
    orders: Sender<Order>,
    _saver: Worker<()>,
}

impl Checkpoint {
    pub fn new(rows: Generation, frees_logs: bool) -> Arc<Checkpoint> {
        let (is_saved, failure) = Default::default();
        Arc::new(Checkpoint { rows, frees_logs, is_saved, failure })
    }

    pub fn is_saved(&self) -> bool {
        self.is_saved.load(Ordering::Acquire)
    }

    /// Blocks until it is saved, unless the last attempt at that has failed.
    pub fn wait(&self) -> Fallible {
        let started = Instant::now();
        while !self.is_saved() {
            if started.elapsed() > LONGEST_WAIT {
                return Err(StorageError("it is too slow".into()));
            }
            self.failure.lock().clone().map_or(Ok(()), Err)?;
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn note(&self, failure: Option<StorageError>) {
        *self.failure.lock() = failure;
    }
}

impl Checkpoints {
    pub fn start(tables: &Tables, space: &Space, reporter: Reporter) -> io::Result<Checkpoints> {
        let (orders, to_save) = mpsc::channel();
        let merger = Merger::start(tables.clone(), space.clone(), reporter)?;
        let saver = Saver { tables: tables.clone(), table_bytes: space.table_bytes(), merger };
        let _saver = Worker::start("chordal-save", move || saver.run(&to_save))?;
        Ok(Checkpoints { orders, _saver })
    }

    /// The one before must have been saved.
    pub fn order(&self, order: Order) {
        _ = self.orders.send(order);
    }
}

struct Saver {
    tables: Tables,
    table_bytes: u64,
    merger: Merger,
}

impl Saver {
    fn run(&self, orders: &Receiver<Order>) {
        while let Ok(Order { checkpoint, last_batch, spent }) = orders.recv() {
            drop(spent);
            let is_wanted_after =
                |time| matches!(orders.recv_timeout(time), Err(RecvTimeoutError::Timeout));
            let mut pause = FIRST_PAUSE;
            loop {
                let result = self.try_save(&checkpoint.rows, last_batch);
                checkpoint.note(result.clone().err());
                let wait = match result {
                    Ok(true) => break,
                    Ok(false) => POLL,
                    Err(_) => {
                        pause = LONGEST_PAUSE.min(pause * 2);
                        pause / 2
                    }
                };
                if !is_wanted_after(wait) {
                    return;
                }
            }
            checkpoint.is_saved.store(true, Ordering::Release);
            let (is_quiet, garbage_bytes) =
                (checkpoint.frees_logs, checkpoint.rows.garbage_bytes as u64);
            self.merger.nudge(Nudge { is_quiet, garbage_bytes });
        }
    }

    /// Returns `false` if it must wait for a merge.
    fn try_save(&self, rows: &Generation, last_batch: u64) -> Fallible<bool> {
        if rows.bytes == 0 && self.tables.last_batch()? == last_batch {
            return Ok(true);
        }
        match (self.tables.unmerged(), self.merger.state()) {
            (..MAX_UNMERGED, Merging::Working | Merging::Failing(_)) => {
                self.tables.add(last_batch, rows.rows())?
            }
            (..MAX_UNMERGED_WITHOUT_ROOM, Merging::NoRoom) => {
                let room_in_table = self.table_bytes.saturating_sub(rows.logged_bytes as u64);
                self.tables.fold_in(last_batch, rows.rows(), room_in_table)?
            }
            (_, Merging::Working) => return Ok(false),
            (_, Merging::NoRoom) => return Err(StorageError("it has no room to merge".into())),
            (_, Merging::Failing(why)) => {
                return Err(StorageError(format!("its tables cannot be merged: {}", why.0)));
            }
        }
        Ok(true)
    }
}
