//! A node's rows, in memory or in a data directory.
//!
//! A write is readable at once in the recent `generation`, and durable once the `journal` has put
//! its batch in a `log`, on a thread of its own. When a generation or its log is full, a
//! `checkpoint` saves it in the `tables`. So a key that is written often costs the tables one write.
//! The `merger` keeps those few, and the `prefetcher` reads them for requests. Whatever is wrong
//! reaches the node through `health`.

mod budget;
mod cache;
mod checkpoints;
mod directory;
mod durable_sequence;
mod errors;
mod gauges;
mod generation;
mod health;
mod job;
mod journal;
mod log;
mod merger;
mod place;
mod prefetcher;
mod recovery;
mod rows;
mod space;
mod tables;
#[cfg(test)]
mod tests;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use bytes::Bytes;
use chordal_core::{Batch, MemoryStorage, Rehearsal, Storage, StorageError};

use self::directory::{Directory, RowFiles};
use self::durable_sequence::DurableSequence;
use self::errors::{Fallible, of_io};
pub(crate) use self::errors::{damaged, thread_ended, unusable};
use self::generation::Generation;
pub(crate) use self::health::News;
use self::health::{Health, Reporter};
use self::job::Job;
use self::journal::Journal;
pub use self::journal::SyncPolicy;
pub(crate) use self::prefetcher::Prefetched;
use self::prefetcher::Prefetcher;
use self::recovery::Recovered;
use self::tables::Tables;
use self::worker::Worker;
use crate::{Error, ErrorKind};

/// Enough to go through the rows once.
const ONE_PASS_CACHE_BYTES: usize = 32 << 20;

/// From the first key, up to but not including the second.
pub(crate) type KeyRange = (&'static [u8], &'static [u8]);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub sync: SyncPolicy,
    pub cache_bytes: usize,
}

/// Takes one batch at a time, so its channels stay short.
pub(crate) struct Disk {
    /// First, so that it has let go of the tables when the writer unlocks their directory.
    prefetcher: Option<Prefetcher>,
    writer: Writer,
    health: Health,
}

enum Writer {
    Nowhere(Reporter),
    /// It ends once the storage has been dropped too.
    Thread(mpsc::Sender<Job>, Worker<(Directory, u64)>, Settings),
}

/// A disk, and the way to read it.
pub(crate) struct Opened {
    pub storage: Box<dyn Storage>,
    pub disk: Disk,
    pub has_lost_writes: bool,
}

impl Disk {
    pub fn in_memory(rows: &Batch) -> Opened {
        let (mut storage, (reporter, health)) = (MemoryStorage::default(), health::channel());
        storage.apply(rows);
        let disk = Disk { prefetcher: None, writer: Writer::Nowhere(reporter), health };
        Opened { disk, storage: Box::new(storage), has_lost_writes: false }
    }

    pub fn open(path: &Path, settings: Settings) -> Result<Opened, Error> {
        let directory =
            Directory::claim(path).map_err(|why| unusable(ErrorKind::Refused, path, why))?;
        let recovered = Recovered::from(directory, settings.cache_bytes)
            .map_err(|why| unreadable(path, &why))?;
        recovered.directory.upgrade().map_err(|why| {
            unusable(ErrorKind::Storage, path, format_args!("its format cannot be upgraded: {why}"))
        })?;
        Disk::start(recovered, settings).map_err(|why| unreadable(path, &why))
    }

    /// Sets aside rows that cannot be opened. Returns where they are.
    pub fn set_aside_unopened(path: &Path) -> Result<PathBuf, Error> {
        let set_aside = || {
            let directory = Directory::claim(path).map_err(of_io)?;
            let (_, last_batch) =
                DurableSequence::open(&directory.durable_sequence()).map_err(of_io)?;
            directory.upgrade().map_err(of_io)?;
            let aside = directory.make_aside().map_err(of_io)?;
            prepare_rows(&directory, last_batch, &Batch::default(), std::iter::empty())?;
            directory.swap_rows(&aside).map_err(of_io).map(|()| aside)
        };
        set_aside().map_err(|why| unreadable(path, &why))
    }

    /// Starts again with only `rows`, and those of `storage` that are `kept`. Returns where the old
    /// ones are, if they were on a disk.
    pub fn set_aside(
        self,
        storage: Box<dyn Storage>,
        mut rows: Batch,
        kept: Option<KeyRange>,
    ) -> Result<(Opened, Option<PathBuf>), Error> {
        let Writer::Thread(jobs, thread, settings) = self.writer else {
            scan(&*storage, kept)
                .flatten()
                .for_each(|(key, value)| rows.push((&key, Some(&value))));
            return Ok((Disk::in_memory(&rows), None));
        };
        drop((storage, self.prefetcher, jobs));
        let start_over = || {
            let (mut directory, last_batch) = thread.finish().ok_or_else(thread_ended)?;
            let aside = directory.make_aside().map_err(of_io)?;
            if kept.is_some() {
                // Only what is durable may be kept, as after any restart.
                let old = Recovered::from(directory, ONE_PASS_CACHE_BYTES)?;
                let storage = old.storage(mpsc::channel().0);
                prepare_rows(&old.directory, last_batch, &rows, scan(&*storage, kept))?;
                directory = old.directory;
            } else {
                prepare_rows(&directory, last_batch, &rows, std::iter::empty())?;
            }
            directory.swap_rows(&aside).map_err(of_io)?;
            Ok((
                Disk::start(Recovered::from(directory, settings.cache_bytes)?, settings)?,
                Some(aside),
            ))
        };
        start_over().map_err(|why: StorageError| {
            let message = format!("cannot set the data of the node aside: {}", why.0);
            Error::new(ErrorKind::Storage, message)
        })
    }

    pub fn write(&self, batch: Batch) {
        match &self.writer {
            Writer::Nowhere(reporter) => reporter.synced(Ok(())),
            // If the thread has ended, `news` says so.
            Writer::Thread(jobs, ..) => _ = jobs.send(Job::Log(batch)),
        }
    }

    /// Begins to read these rows, and to make these rehearsals. The results come as news.
    pub fn prefetch(&mut self, keys: &[Bytes], rehearsals: Vec<Rehearsal>) {
        if let Some(prefetcher) = &mut self.prefetcher {
            prefetcher.read(keys);
            rehearsals.into_iter().for_each(|it| prefetcher.rehearse(it));
        }
    }

    /// Waits for news. There is none if the disk's threads have ended.
    pub async fn news(&mut self) -> Option<News> {
        let Some(prefetcher) = &mut self.prefetcher else { return self.health.news().await };
        tokio::select! {
            biased;
            news = self.health.news() => news,
            result = prefetcher.result() => result.map(News::Prefetched),
        }
    }

    /// The news of rows that have been read already.
    pub fn prefetched(&mut self) -> impl Iterator<Item = News> {
        std::iter::from_fn(|| self.prefetcher.as_mut()?.try_result().map(News::Prefetched))
    }

    pub fn has_prefetched(&self) -> bool {
        self.prefetcher.as_ref().is_some_and(Prefetcher::has_results)
    }

    /// Whether the last trouble in the news was a table that fails its checksum.
    pub fn is_damaged(&self) -> bool {
        self.health.is_damaged()
    }

    fn start(recovered: Recovered, settings: Settings) -> Fallible<Opened> {
        let ((jobs, to_do), (reporter, health)) = (mpsc::channel(), health::channel());
        let (storage, has_lost_writes) =
            (recovered.storage(jobs.clone()), recovered.has_lost_writes);
        let prefetcher = Some(Prefetcher::start(recovered.tables.clone()).map_err(of_io)?);
        let journal = Journal::new(recovered, settings.sync, reporter).map_err(of_io)?;
        let thread = Worker::start("chordal-disk", move || journal.run(&to_do)).map_err(of_io)?;
        let disk = Disk { prefetcher, writer: Writer::Thread(jobs, thread, settings), health };
        Ok(Opened { disk, storage, has_lost_writes })
    }
}

/// Writes the tables that are to replace those of `directory`.
fn prepare_rows(
    directory: &Directory,
    last_batch: u64,
    rows: &Batch,
    more: impl Iterator<Item = Fallible<(Bytes, Bytes)>>,
) -> Fallible {
    let next = RowFiles::within(&directory.next_rows().map_err(of_io)?);
    let (tables, mut sorted) =
        (Tables::open(&next.tables, ONE_PASS_CACHE_BYTES)?, Generation::default());
    rows.rows().for_each(|row| sorted.set(row));
    for row in more {
        row.map(|(key, value)| sorted.set((&key, Some(&value))))?;
        if sorted.bytes > ONE_PASS_CACHE_BYTES {
            tables.add(last_batch, std::mem::take(&mut sorted).rows())?;
        }
    }
    tables.add(last_batch, sorted.rows())
}

fn scan(
    storage: &dyn Storage,
    range: Option<KeyRange>,
) -> impl Iterator<Item = Fallible<(Bytes, Bytes)>> {
    range.into_iter().flat_map(|(from, until)| storage.scan(from, until))
}

/// A directory that no node is using. It stays locked for as long as this lives.
pub(crate) struct Stopped(Recovered);

impl Stopped {
    pub fn open(path: &Path) -> Result<Stopped, Error> {
        let directory = Directory::claim_existing(path)
            .map_err(|why| unusable(ErrorKind::Refused, path, why))?;
        Recovered::from(directory, ONE_PASS_CACHE_BYTES)
            .map(Stopped)
            .map_err(|why| unusable(ErrorKind::Storage, path, why.0))
    }

    pub fn storage(&self) -> Box<dyn Storage> {
        self.0.storage(mpsc::channel().0)
    }

    /// Why its rows are not all that it had.
    pub fn flaw(&self, looks_intact: bool) -> Option<StorageError> {
        (self.0.has_lost_writes || !looks_intact).then(|| StorageError("it has lost writes".into()))
    }
}

pub(crate) fn unreadable(path: &Path, why: &StorageError) -> Error {
    unusable(
        ErrorKind::Storage,
        path,
        format_args!("it is damaged or unreadable: {}; {}", why.0, directory::HOW_TO_REFILL),
    )
}
