//! The rows as the core sees them: two generations of writes, over a cache, over the tables.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chordal_core::{Row, RowIter, Storage, Walk};

use super::budget::Budget;
use super::cache::RowCache;
use super::checkpoints::Checkpoint;
use super::errors::Fallible;
use super::gauges::Gauges;
use super::generation::{Change, Generation};
use super::job::Job;
use super::tables::{Tables, without_deleted};

/// A node that deletes nothing and logs less than this for a while gives back the room of its logs.
const QUIET_BYTES: usize = 256 << 10;
const QUIET_TIME: Duration = Duration::from_secs(30);
/// After this many deletes there is more room to be had, and it does so sooner.
const MANY_DELETES: usize = 1024;
const QUIET_TIME_AFTER_DELETES: Duration = Duration::from_secs(2);
/// A disk that is short of room gets a checkpoint this often, if there is more to save than upkeep.
const PAUSE_WHEN_SHORT: Duration = Duration::from_secs(1);
const UPKEEP_BYTES: usize = 4 << 10;

pub(super) struct Rows {
    recent: Generation,
    /// On its way into the tables, or there already, and then kept because its rows are likely to be read.
    previous: Arc<Checkpoint>,
    /// Rows of the tables that neither generation has.
    cache: RefCell<RowCache>,
    tables: Tables,
    budget: Budget,
    quiet: Quiet,
    recent_since: Instant,
    /// The share of its budget at which the recent generation is full.
    full_at: f64,
    gauges: Arc<Gauges>,
    jobs: Sender<Job>,
}

/// Since when the node has been quiet, and what the recent generation had done by then.
struct Quiet {
    since: Instant,
    logged_bytes: usize,
    deletes: usize,
}

impl Quiet {
    fn from_now(&Generation { logged_bytes, deletes, .. }: &Generation) -> Quiet {
        Quiet { since: Instant::now(), logged_bytes, deletes }
    }
}

impl Rows {
    pub fn new(
        tables: Tables,
        previous: Arc<Checkpoint>,
        budget: Budget,
        gauges: Arc<Gauges>,
        jobs: Sender<Job>,
    ) -> Rows {
        Rows {
            recent: Generation::default(),
            previous,
            cache: RefCell::new(RowCache::new(budget.part_bytes)),
            tables,
            budget,
            quiet: Quiet::from_now(&Generation::default()),
            recent_since: Instant::now(),
            full_at: draw_share(),
            gauges,
            jobs,
        }
    }

    fn is_in_memory(&self, key: &[u8]) -> bool {
        self.recent.has(key) || self.previous.rows.has(key) || self.cache.borrow().has(key)
    }

    fn is_checkpoint_wanted(&self) -> bool {
        self.gauges.has_hole.load(Relaxed)
            || (self.gauges.is_short_of_room.load(Relaxed)
                && (self.recent.deletes > 0 || self.recent.bytes > UPKEEP_BYTES)
                && self.recent_since.elapsed() >= PAUSE_WHEN_SHORT)
    }

    fn has_gone_quiet(&mut self) -> bool {
        let Generation { logged_bytes, deletes, garbage_bytes, .. } = self.recent;
        if logged_bytes > self.quiet.logged_bytes + QUIET_BYTES || deletes > self.quiet.deletes {
            self.quiet = Quiet::from_now(&self.recent);
        }
        let is_quiet_for = |time| self.quiet.since.elapsed() >= time;
        (deletes >= MANY_DELETES && is_quiet_for(QUIET_TIME_AFTER_DELETES))
            || ((logged_bytes + garbage_bytes > 4 * QUIET_BYTES || !self.previous.frees_logs)
                && is_quiet_for(QUIET_TIME))
    }
}

impl Storage for Rows {
    fn get(&self, key: &[u8]) -> Fallible<Option<Bytes>> {
        if let Some(value) = self.recent.get(key).or_else(|| self.previous.rows.get(key)) {
            return Ok(value);
        }
        let mut cache = self.cache.borrow_mut();
        if let Some(value) = cache.get(key) {
            return Ok(value.clone());
        }
        self.tables.get(key).inspect(|value| cache.insert(key, value.clone()))
    }

    /// A new row is read before it is written. The filters mostly spare it the wait for another thread.
    fn is_at_hand(&self, key: &[u8]) -> bool {
        if self.is_in_memory(key) {
            return true;
        }
        let is_absent = self.tables.surely_lack(key);
        if is_absent {
            self.cache.borrow_mut().insert(key, None);
        }
        is_absent
    }

    fn visit_at_hand(&self, key: &[u8], visit: &mut dyn FnMut(Option<&[u8]>)) {
        if let Some(value) = self.recent.peek(key).or_else(|| self.previous.rows.peek(key)) {
            visit(value);
        } else if let Some(value) = self.cache.borrow().get(key) {
            visit(value.as_deref());
        }
    }

    fn has_cold_rows(&self) -> bool {
        true
    }

    fn warm(&self, keys: &[&[u8]]) {
        self.recent.warm(keys);
        self.previous.rows.warm(keys);
    }

    fn keep_at_hand(&mut self, key: &[u8], value: Option<Bytes>) {
        if !self.is_in_memory(key) {
            self.cache.get_mut().insert(key, value);
        }
    }

    fn scan(&self, from: &[u8], until: &[u8]) -> RowIter<'_> {
        without_deleted(self.walk(from, until))
    }

    fn walk(&self, from: &[u8], until: &[u8]) -> Walk<'_> {
        let older = overlay(self.tables.walk(from, until), self.previous.rows.range(from, until));
        overlay(older, self.recent.range(from, until))
    }

    fn set(&mut self, row: Row<'_>) {
        let (previous, cache) = (&self.previous.rows, self.cache.get_mut());
        // The row has mostly just been read, so it is known whether there is an older one.
        let hides_nothing = || match (cache.remove(row.0), previous.peek(row.0)) {
            (_, Some(value)) => value.is_none(),
            (cached, None) => cached == Some(None),
        };
        self.recent.set_unless_moot(row, hides_nothing);
    }

    fn note_garbage(&mut self, bytes: usize) {
        self.recent.garbage_bytes += bytes;
    }

    fn max_unsynced_bytes(&self) -> usize {
        self.budget.unsynced_bytes
    }

    fn room_for_values(&self) -> usize {
        self.gauges.room_for_values.load(Relaxed)
    }

    /// Starts a new generation, if one is due and the previous is in the tables.
    fn between_batches(&mut self) {
        self.cache.get_mut().resize(self.budget.part_bytes - self.tables.guide_bytes());
        let fills = |bytes: usize, budget: usize| bytes as f64 >= self.full_at * budget as f64;
        let is_full = fills(self.recent.bytes, self.budget.part_bytes)
            || fills(self.recent.logged_bytes, self.budget.log_bytes);
        let is_quiet = self.has_gone_quiet();
        if self.previous.is_saved() && (is_quiet || is_full || self.is_checkpoint_wanted()) {
            let next = if is_full { self.recent.successor() } else { Generation::default() };
            let checkpoint = Checkpoint::new(std::mem::replace(&mut self.recent, next), !is_full);
            let spent = std::mem::replace(&mut self.previous, checkpoint.clone());
            (self.quiet, self.recent_since) = (Quiet::from_now(&self.recent), Instant::now());
            self.full_at = draw_share();
            _ = self.jobs.send(Job::Checkpoint { checkpoint, spent });
        }
    }
}

/// A checkpoint slows a node for a moment, and a quorum hides that unless its replicas, which take
/// the same writes, all begin theirs at once.
fn draw_share() -> f64 {
    1.0 - fastrand::f64() / 6.0
}

/// `rows` as they are once `changes` are applied.
fn overlay<'a>(rows: Walk<'a>, changes: impl Iterator<Item = Change<'a>> + 'a) -> Walk<'a> {
    let (mut rows, mut changes) = (rows.peekable(), changes.peekable());
    Box::new(std::iter::from_fn(move || {
        let change = match rows.peek() {
            Some(Ok((row_key, _))) => changes.next_if(|(key, _)| *key <= &row_key[..]),
            Some(Err(_)) => None,
            None => changes.next(),
        };
        let Some((key, value)) = change else { return rows.next() };
        rows.next_if(|row| matches!(row, Ok((row_key, _)) if row_key == key));
        Some(Ok((Bytes::copy_from_slice(key), value)))
    }))
}
