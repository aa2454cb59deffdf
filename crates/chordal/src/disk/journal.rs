//! The disk's thread: it logs each batch until that succeeds, and turns to the other log at a checkpoint.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use chordal_core::{Batch, STALL_TIME, StorageError};

use super::budget::Budget;
use super::checkpoints::{Checkpoint, Checkpoints, Order};
use super::directory::Directory;
use super::durable_sequence::DurableSequence;
use super::errors::{Fallible, of_io};
use super::gauges::Gauges;
use super::generation::Generation;
use super::health::{Ailment, Reporter};
use super::job::Job;
use super::log::Log;
use super::recovery::Recovered;
use super::space::Space;

/// How often an idle journal looks at its directory and its room.
const PATROL_PAUSE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// When a node's writes reach its disk. Those of [atomic keys](crate::atomic) always do before they count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncPolicy {
    /// Before they are acknowledged.
    #[default]
    Always,
    /// Within this time. They outlive the process, but a power cut may take the last of them.
    Every(Duration),
}

/// Its fields drop in this order, so the lock goes last.
pub(super) struct Journal {
    checkpoints: Checkpoints,
    /// The last checkpoint. Until it is saved, its rows are only in the spare log.
    checkpoint: Arc<Checkpoint>,
    log: Log,
    spare: Log,
    state: State,
    /// What the batches since that checkpoint may take in memory.
    backlog_bytes: usize,
    /// And what they take in the log.
    logged_bytes: usize,
    hole: Hole,
    gauges: Arc<Gauges>,
    reporter: Reporter,
    space: Space,
    budget: Budget,
    durable_sequence: DurableSequence,
    policy: SyncPolicy,
    last_batch: u64,
    sync_at: Option<Instant>,
    free_spare_at: Option<Instant>,
    patrol_at: Instant,
    directory: Directory,
}

/// What must be done before the next batch is logged.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Both logs may have rows that the tables lack, or batches from beyond a gap.
    Recovered,
    /// The log belongs to the last checkpoint.
    Outdated,
    Ready,
}

/// Batches that were acknowledged, and whose sync then failed. The system forgets such writes, so a
/// later sync that succeeds says nothing of them.
#[derive(Clone, Copy, PartialEq)]
enum Hole {
    None,
    Open,
    /// The last checkpoint has them.
    Closing,
}

impl Journal {
    pub fn new(
        recovered: Recovered,
        policy: SyncPolicy,
        reporter: Reporter,
    ) -> std::io::Result<Journal> {
        let Recovered {
            tables,
            logs,
            replayed,
            last_batch,
            durable_sequence,
            gauges,
            space,
            budget,
            directory,
            ..
        } = recovered;
        let [log, spare] = logs;
        let checkpoints = Checkpoints::start(&tables, &space, reporter.clone())?;
        checkpoints.order(Order { checkpoint: replayed.clone(), last_batch, spent: None });
        Ok(Journal {
            checkpoints,
            checkpoint: replayed,
            log,
            spare,
            state: State::Recovered,
            backlog_bytes: 0,
            logged_bytes: 0,
            hole: Hole::None,
            gauges,
            reporter,
            space,
            budget,
            durable_sequence,
            policy,
            last_batch,
            sync_at: None,
            free_spare_at: None,
            patrol_at: Instant::now(),
            directory,
        })
    }

    /// Runs until the senders of jobs are dropped. Returns the directory, and the number of its last batch.
    pub fn run(mut self, jobs: &Receiver<Job>) -> (Directory, u64) {
        let mut unwritten: Option<Batch> = None;
        loop {
            let retry_at = unwritten.as_ref().map(|_| Instant::now() + RETRY_PAUSE);
            let others = [retry_at, self.sync_at, self.free_spare_at];
            let due = others.into_iter().flatten().fold(self.patrol_at, Instant::min);
            match jobs.recv_timeout(due - Instant::now()) {
                Ok(Job::Log(batch)) => unwritten = Some(batch),
                Ok(Job::Checkpoint { checkpoint, spent }) => self.order(checkpoint, spent),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if let Some(batch) = unwritten.take() {
                let result = self.write(&batch);
                unwritten = result.is_err().then_some(batch);
                self.reporter.synced(result);
            }
            if self.sync_at.is_some_and(|at| at <= Instant::now()) {
                self.sync();
            }
            if self.free_spare_at.is_some_and(|at| at <= Instant::now()) {
                self.free_spare();
            }
            if self.patrol_at <= Instant::now() {
                self.patrol();
            }
        }
        self.sync();
        (self.directory, self.last_batch)
    }

    fn order(&mut self, checkpoint: Arc<Checkpoint>, spent: Arc<Checkpoint>) {
        self.sync();
        if self.hole == Hole::Open {
            self.hole = Hole::Closing;
            self.gauges.has_hole.store(false, Relaxed);
        }
        (self.checkpoint, self.backlog_bytes, self.logged_bytes) = (checkpoint.clone(), 0, 0);
        self.checkpoints.order(Order {
            checkpoint,
            last_batch: self.last_batch,
            spent: Some(spent),
        });
        if self.state == State::Ready {
            self.state = State::Outdated;
        }
        if self.checkpoint.frees_logs {
            self.free_spare_at = Some(Instant::now());
        }
    }

    fn free_spare(&mut self) {
        let is_free = self.checkpoint.is_saved() && self.prepare_log().is_ok();
        self.free_spare_at = (!is_free).then(|| Instant::now() + RETRY_PAUSE);
        if is_free {
            _ = self.spare.empty();
        }
    }

    fn patrol(&mut self) {
        self.patrol_at = Instant::now() + PATROL_PAUSE;
        let is_present = self.directory.is_in_place()
            && [&self.log, &self.spare].iter().all(|log| log.is_in_place());
        if is_present {
            self.reporter.clear(Ailment::Gone);
        } else {
            self.reporter.raise(Ailment::Gone, gone().0);
        }
        self.measure_room(0);
        if self.hole == Hole::Closing
            && self.checkpoint.is_saved()
            && self.prepare_log().is_ok()
            && self.sync_log().is_ok()
        {
            self.hole = Hole::None;
            self.durable_sequence.record(self.last_batch);
            self.reporter.clear(Ailment::FailedSync);
        }
    }

    fn write(&mut self, batch: &Batch) -> Fallible {
        self.prepare_log()?;
        if self.backlog_bytes > self.budget.part_bytes || self.logged_bytes > self.budget.log_bytes
        {
            self.checkpoint.wait()?;
        }
        self.check_room(batch)?;
        let is_synced = self.policy == SyncPolicy::Always || batch.must_sync();
        if let Err(error) = self.log.append(self.last_batch + 1, batch, is_synced) {
            if is_synced && self.sync_at.is_some() {
                self.open_hole(&error);
            }
            return Err(of_io(error));
        }
        if !self.log.is_in_place() {
            return Err(gone());
        }
        self.last_batch += 1;
        self.logged_bytes += batch.as_bytes().len();
        self.backlog_bytes = self.backlog_bytes.saturating_add(Generation::cost_of(batch));
        self.sync_at = match self.policy {
            SyncPolicy::Every(period) if !is_synced => {
                self.sync_at.or(Instant::now().checked_add(period))
            }
            _ => None,
        };
        if is_synced && self.hole == Hole::None {
            self.durable_sequence.record(self.last_batch);
        }
        Ok(())
    }

    fn prepare_log(&mut self) -> Fallible {
        match self.state {
            State::Ready => return Ok(()),
            State::Outdated => {}
            State::Recovered => {
                self.checkpoint.wait().and_then(|()| self.log.empty().map_err(of_io))?
            }
        }
        if self.state == State::Recovered || self.checkpoint.frees_logs {
            self.spare.empty().map_err(of_io)?;
        }
        self.spare.begin().map_err(of_io)?;
        std::mem::swap(&mut self.log, &mut self.spare);
        self.state = State::Ready;
        Ok(())
    }

    /// The reserve is there for the batches of a full disk. But one that left no room for its own
    /// checkpoint could never be followed by the removals that free it, so only a little one may.
    fn check_room(&mut self, batch: &Batch) -> Fallible {
        let (bytes, little) = (batch.as_bytes().len() as u64, self.space.reserve() / 16);
        if self.measure_room(2 * bytes) > 0 {
            return Ok(());
        }
        match self.space.free() {
            free if bytes < little && free > little => Ok(()),
            free => Err(StorageError(format!("it is full, with {} KiB free", free >> 10))),
        }
    }

    /// Reports whether the disk is full, with `needed` more on it. Returns what is free beyond that.
    fn measure_room(&mut self, needed: u64) -> u64 {
        let (mut free, reserve) = (self.space.free(), self.space.reserve());
        let is_short = self.space.is_short(free);
        self.gauges.is_short_of_room.store(is_short, Relaxed);
        let is_saved = self.checkpoint.is_saved();
        if is_short && is_saved && self.state == State::Ready && self.spare.empty().is_ok() {
            free = self.space.free();
        }
        let unsaved = self.logged_bytes.min(self.budget.part_bytes)
            + if is_saved { 0 } else { self.checkpoint.rows.bytes.min(self.budget.log_bytes) };
        let room = free.saturating_sub(unsaved as u64 + needed);
        self.gauges.room_for_values.store(self.space.room_for_values(room), Relaxed);
        if room < reserve {
            let why = format!("it is full but for its reserve of {} KiB", reserve >> 10);
            self.reporter.raise(Ailment::Full, why);
        } else if room > reserve + reserve / 4 {
            self.reporter.clear(Ailment::Full);
        }
        room
    }

    /// Syncs what a policy of syncing now and then has left.
    fn sync(&mut self) {
        if self.sync_at.take().is_some() && self.sync_log().is_ok() && self.hole == Hole::None {
            self.durable_sequence.record(self.last_batch);
        }
    }

    /// A sync that no batch waits for, so that the core learns nothing of it but by a report.
    fn sync_log(&mut self) -> std::io::Result<()> {
        let stalled = format!("a sync has not returned for over {} s", STALL_TIME.as_secs());
        self.reporter.raise_after(STALL_TIME, Ailment::StalledSync, stalled);
        let result = self.log.sync();
        if let Err(error) = &result {
            self.open_hole(error);
        }
        self.reporter.clear(Ailment::StalledSync);
        result
    }

    fn open_hole(&mut self, error: &std::io::Error) {
        self.hole = Hole::Open;
        self.gauges.has_hole.store(true, Relaxed);
        self.reporter.raise(Ailment::FailedSync, format!("a sync has failed: {error}"));
    }
}

fn gone() -> StorageError {
    StorageError("its data directory has been removed or replaced".into())
}
