//! Where batches go: into memory at once, or into fjall on a thread of its own, so that a sync
//! never holds up the protocol.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chordal_core::{Batch, MemoryStorage, RowIter, Storage, StorageError};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::directory::Directory;
use crate::{Error, ErrorKind, SyncPolicy};

const CACHE_BYTES: u64 = 32 << 20;
const MEMTABLE_BYTES: u64 = 16 << 20;
/// The least that fjall allows. It bounds the replay after a crash.
const JOURNAL_BYTES: u64 = 64 << 20;

type Synced = Result<(), StorageError>;

/// Takes one batch at a time, so neither of its channels ever holds more.
pub(super) struct Disk {
    writer: Writer,
    synced: UnboundedReceiver<Synced>,
}

enum Writer {
    Memory(MemoryStorage, UnboundedSender<Synced>),
    Thread(mpsc::Sender<Arc<Batch>>, JoinHandle<()>),
}

impl Disk {
    pub fn in_memory() -> (Disk, Box<dyn Storage>) {
        let (storage, (report, synced)) = (MemoryStorage::default(), unbounded_channel());
        (Disk { writer: Writer::Memory(storage.clone(), report), synced }, Box::new(storage))
    }

    pub fn open(path: &Path, policy: SyncPolicy) -> Result<(Disk, Box<dyn Storage>), Error> {
        let failed = |kind, why: String| {
            Error::new(kind, format!("cannot use the data directory {path:?}: {why}"))
        };
        let directory =
            Directory::claim(path).map_err(|why| failed(ErrorKind::Refused, why.to_string()))?;
        let journal = Journal::open(directory, policy)
            .map_err(|why| failed(ErrorKind::Storage, describe(why).to_string()))?;
        let storage = Box::new(Rows(journal.rows.clone()));

        let ((batches, to_write), (report, synced)) = (mpsc::channel(), unbounded_channel());
        let thread = std::thread::Builder::new().name("chordal-disk".into()).spawn(move || {
            if let Err(error) = journal.write_all(&to_write, &report) {
                _ = report.send(Err(describe(error)));
            }
        });
        let thread = thread.map_err(|why| failed(ErrorKind::Storage, why.to_string()))?;
        Ok((Disk { writer: Writer::Thread(batches, thread), synced }, storage))
    }

    pub fn write(&self, batch: Arc<Batch>) {
        match &self.writer {
            Writer::Memory(storage, report) => {
                storage.apply(&batch);
                _ = report.send(Ok(()));
            }
            // If the thread has ended, `synced` says why.
            Writer::Thread(batches, _) => _ = batches.send(batch),
        }
    }

    /// Waits until the last batch is durable.
    pub async fn synced(&mut self) -> Synced {
        self.synced
            .recv()
            .await
            .unwrap_or_else(|| Err(StorageError("the disk's thread has ended".into())))
    }

    /// Blocks until everything is written and the directory is unlocked. Drop the storage first.
    pub fn close(self) {
        if let Writer::Thread(batches, thread) = self.writer {
            drop(batches);
            _ = thread.join();
        }
    }
}

/// The writing side. Its fields drop in this order, so the lock goes last.
struct Journal {
    rows: Keyspace,
    database: Database,
    policy: SyncPolicy,
    _directory: Directory,
}

impl Journal {
    fn open(directory: Directory, policy: SyncPolicy) -> fjall::Result<Journal> {
        let database = Database::builder(&directory.rows)
            .cache_size(CACHE_BYTES)
            .max_journaling_size(JOURNAL_BYTES)
            .open()?;
        let rows = database.keyspace("rows", || {
            KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES)
        })?;
        Ok(Journal { rows, database, policy, _directory: directory })
    }

    fn write_all(
        &self,
        batches: &mpsc::Receiver<Arc<Batch>>,
        report: &UnboundedSender<Synced>,
    ) -> fjall::Result<()> {
        let (mode, period) = match self.policy {
            SyncPolicy::Always => (PersistMode::SyncData, None),
            SyncPolicy::Every(period) => (PersistMode::Buffer, Some(period)),
        };
        let mut unsynced_since: Option<Instant> = None;
        loop {
            let wait = period
                .zip(unsynced_since)
                .map_or(Duration::MAX, |(period, since)| period.saturating_sub(since.elapsed()));
            if wait.is_zero() {
                self.database.persist(PersistMode::SyncData)?;
                unsynced_since = None;
                continue;
            }
            match batches.recv_timeout(wait) {
                Ok(batch) => {
                    self.commit(&batch, mode)?;
                    unsynced_since.get_or_insert_with(Instant::now);
                    _ = report.send(Ok(()));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return self.database.persist(PersistMode::SyncAll);
                }
            }
        }
    }

    fn commit(&self, batch: &Batch, mode: PersistMode) -> fjall::Result<()> {
        let mut writes = self.database.batch().durability(Some(mode));
        for (key, value) in batch {
            match value {
                Some(value) => writes.insert(&self.rows, &key[..], &value[..]),
                None => writes.remove(&self.rows, &key[..]),
            }
        }
        writes.commit()
    }
}

/// The reading side.
struct Rows(Keyspace);

impl Storage for Rows {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StorageError> {
        Ok(self.0.get(key).map_err(describe)?.map(Bytes::from_owner))
    }

    fn scan(&self, from: &[u8], until: &[u8]) -> RowIter<'_> {
        Box::new(self.0.range(from..until).map(|row| {
            let (key, value) = row.into_inner().map_err(describe)?;
            Ok((Bytes::from_owner(key), Bytes::from_owner(value)))
        }))
    }
}

fn describe(error: fjall::Error) -> StorageError {
    match error {
        fjall::Error::Io(error) => StorageError(error.to_string()),
        other => StorageError(format!("{other:?}")),
    }
}
