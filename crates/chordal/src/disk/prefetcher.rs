//! Threads that read from the tables, so that the node's own thread need not wait for them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, vec};

use bytes::Bytes;
use chordal_core::{Rehearsal, RehearsalId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::errors::{Fallible, damaged};
use super::tables::Tables;
use super::worker::Worker;

/// A solid-state disk needs many reads in flight to reach its rate.
const MAX_THREADS: usize = 16;
/// Waking a thread costs more than a quick read, so such reads share one.
const QUICK_READS_PER_THREAD: usize = 64;
/// Reads that take longer, each, have waited for the device one after another. Where
/// [they overlap](Tables::get_all) that takes a slow device.
const QUICK_READ: Duration =
    Duration::from_micros(if cfg!(target_os = "linux") { 400 } else { 60 });
/// Reads that overlap still wait once, for about as long as this many take.
const SPARE_READS: u32 = 4;

#[derive(Debug, PartialEq)]
pub(crate) enum Prefetched {
    /// A key, and its row.
    Row(Bytes, Fallible<Option<Bytes>>),
    Rehearsed(RehearsalId),
}

enum Order {
    Rows(Vec<Bytes>),
    Rehearsal(Rehearsal),
}

/// The core bounds how much it asks for. Dropping this waits for the reads under way.
pub(super) struct Prefetcher {
    orders: flume::Sender<Order>,
    results: UnboundedReceiver<Vec<Prefetched>>,
    in_hand: vec::IntoIter<Prefetched>,
    shared: Arc<Shared>,
    threads: Vec<Worker<()>>,
}

struct Shared {
    tables: Tables,
    orders: flume::Receiver<Order>,
    unfinished_orders: AtomicUsize,
    results: UnboundedSender<Vec<Prefetched>>,
    are_reads_quick: AtomicBool,
}

impl Prefetcher {
    pub fn start(tables: Tables) -> io::Result<Prefetcher> {
        let ((orders, ordered), (done, results)) = (flume::unbounded(), unbounded_channel());
        let shared = Arc::new(Shared {
            tables,
            orders: ordered,
            unfinished_orders: AtomicUsize::new(0),
            results: done,
            are_reads_quick: AtomicBool::new(false),
        });
        let (in_hand, threads) = Default::default();
        let mut prefetcher = Prefetcher { orders, results, in_hand, shared, threads };
        prefetcher.add_thread().map(|()| prefetcher)
    }

    pub fn read(&mut self, keys: &[Bytes]) {
        let are_quick = self.shared.are_reads_quick.load(Relaxed);
        let share =
            if are_quick { QUICK_READS_PER_THREAD } else { keys.len().div_ceil(MAX_THREADS) };
        keys.chunks(share.max(1)).for_each(|keys| self.order(Order::Rows(keys.to_vec())));
    }

    pub fn rehearse(&mut self, rehearsal: Rehearsal) {
        self.order(Order::Rehearsal(rehearsal));
    }

    /// Waits for a result. It may be cancelled.
    pub async fn result(&mut self) -> Option<Prefetched> {
        while self.in_hand.len() == 0 {
            self.in_hand = self.results.recv().await?.into_iter();
        }
        self.in_hand.next()
    }

    pub fn try_result(&mut self) -> Option<Prefetched> {
        while self.in_hand.len() == 0 {
            self.in_hand = self.results.try_recv().ok()?.into_iter();
        }
        self.in_hand.next()
    }

    pub fn has_results(&self) -> bool {
        self.in_hand.len() > 0 || !self.results.is_empty()
    }

    fn order(&mut self, order: Order) {
        let before = self.shared.unfinished_orders.fetch_add(1, Relaxed);
        _ = self.orders.send(order);
        if self.threads.len() <= before.min(MAX_THREADS - 1) {
            // Without another, the threads that there are will get to it.
            _ = self.add_thread();
        }
    }

    fn add_thread(&mut self) -> io::Result<()> {
        let shared = self.shared.clone();
        Worker::start("chordal-read", move || shared.work()).map(|it| self.threads.push(it))
    }
}

impl Shared {
    fn work(&self) {
        for order in self.orders.iter().take_while(|_| !self.results.is_closed()) {
            let results = match order {
                Order::Rows(keys) => self.read_all(keys),
                Order::Rehearsal(rehearsal) => {
                    let id = rehearsal.id;
                    _ = self.in_background(|| rehearsal.run(Box::new(self.tables.clone())));
                    vec![Prefetched::Rehearsed(id)]
                }
            };
            self.unfinished_orders.fetch_sub(1, Relaxed);
            _ = self.results.send(results);
        }
    }

    fn read_all(&self, keys: Vec<Bytes>) -> Vec<Prefetched> {
        let (began, allowed) = (Instant::now(), QUICK_READ * (keys.len() as u32 + SPARE_READS));
        let rows = self
            .in_background(|| Ok(self.tables.get_all(&keys)))
            .unwrap_or_else(|error| vec![Err(error); keys.len()]);
        self.are_reads_quick.store(began.elapsed() < allowed, Relaxed);
        keys.into_iter().zip(rows).map(|(key, row)| Prefetched::Row(key, row)).collect()
    }

    fn in_background<T>(&self, read: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
        // The tree asserts some things of its files that damage can make untrue.
        catch_unwind(AssertUnwindSafe(|| self.tables.giving_way(read)))
            .unwrap_or_else(|_| Err(damaged()))
    }
}
