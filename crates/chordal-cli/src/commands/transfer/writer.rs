//! Storing parts. A key's first part replaces what was there, so storing a key again does no harm.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use chordal::serving::{Job, MAX_BATCH, NOT_FOUNDED, position_of, run_alone, run_together};
use chordal::{Bytes, ErrorKind, Handle};
use chordal_commands::Kind;
use chordal_commands::redis::reply::leaves;
use chordal_commands::redis::{Program, Replies};
use futures_util::future::join_all;

use super::part::{Found, Part};
use super::scanner::text_of;

const BATCH_BYTES: usize = 1 << 20;

/// The inner error is about the key, and does not end the import.
type Stored = Result<Result<(), String>>;

pub struct Writer {
    ring: Handle,
    /// Absent for the sets.
    database: Option<u8>,
    ignores_lifetimes: bool,
    /// Parts that wait to be written, in any order.
    batch: Vec<Part>,
    bytes: usize,
    /// The key whose last part is yet to come, and whether it has been given up.
    unfinished: Option<(Bytes, bool)>,
    pub stored: u64,
    /// Keys that could not be stored, and why.
    pub untaken: Vec<(Bytes, String)>,
}

impl Writer {
    pub fn new(ring: Handle, database: Option<u8>, ignores_lifetimes: bool) -> Writer {
        let (batch, bytes, unfinished, stored, untaken) = Default::default();
        Writer { ring, database, ignores_lifetimes, batch, bytes, unfinished, stored, untaken }
    }

    /// Returns whether it has written.
    pub async fn add(&mut self, found: Found) -> Result<bool> {
        let mut part = match found {
            Found::Part(part) => part,
            Found::Untaken(key, why) => {
                self.flush().await?;
                return self.give_up(key, why).await.map(|()| true);
            }
        };
        let is_full = self.batch.len() == MAX_BATCH || self.bytes + part.bytes() > BATCH_BYTES;
        // Values of a set may go in any order, once the first have replaced what was there.
        let is_free = |it: &Part| self.database.is_none() && !it.is_first && !part.is_first;
        let must_wait = is_full || self.batch.iter().any(|it| it.key == part.key && !is_free(it));
        if must_wait {
            self.flush().await?;
        }
        let is_given_up =
            self.unfinished.as_ref().is_some_and(|it| *it == (part.key.clone(), true));
        part.expires_at.take_if(|_| self.ignores_lifetimes);
        let has_expired = part.is_first && part.is_last && time_left(&part) == Some(Duration::ZERO);
        if !(has_expired || (is_given_up && !part.is_first)) {
            self.bytes += part.bytes();
            self.batch.push(part);
        }
        Ok(must_wait)
    }

    pub async fn flush(&mut self) -> Result<()> {
        let (batch, _) = (std::mem::take(&mut self.batch), std::mem::take(&mut self.bytes));
        let results = match self.database {
            None => join_all(batch.iter().map(|it| self.store_in_sets(it))).await,
            Some(database) => self.store_in_atomic_keys(database, &batch).await,
        };
        for (part, result) in batch.into_iter().zip(results) {
            let result = result?;
            self.unfinished = (!part.is_last || (!part.is_first && result.is_err()))
                .then(|| (part.key.clone(), false));
            match result {
                Ok(()) => self.stored += u64::from(part.is_last),
                Err(why) if part.is_first => {
                    self.unfinished = Some((part.key.clone(), true));
                    self.untaken.push((part.key, why));
                }
                Err(why) => self.give_up(part.key, why).await?,
            }
        }
        Ok(())
    }

    /// The source has failed, perhaps in the middle of a key.
    pub async fn break_off(&mut self) -> Result<()> {
        self.batch.pop_if(|it| it.is_first && !it.is_last);
        self.flush().await?;
        match self.unfinished.clone() {
            Some((key, false)) => {
                self.give_up(key, "the source has only its beginning".into()).await
            }
            _ => Ok(()),
        }
    }

    /// Half a key would pass for a whole one, so what has been stored of it is deleted.
    async fn give_up(&mut self, key: Bytes, why: String) -> Result<()> {
        if self.unfinished.replace((key.clone(), true)) == Some((key.clone(), false)) {
            let nothing = Part::whole(key.clone(), Kind::Set, Vec::new(), None);
            match self.database {
                None => self.ring.delete(&key).await.map(drop)?,
                Some(database) => {
                    run_alone(&self.ring, Writer::job_of(database, &nothing)).await.map(drop)?
                }
            }
        }
        self.untaken.push((key, why));
        Ok(())
    }

    async fn store_in_sets(&self, part: &Part) -> Stored {
        if !matches!(part.kind, Kind::String | Kind::Set) {
            return Ok(Err(format!("the sets have no {}; use --database 2", part.kind.name())));
        }
        let storing = async {
            let (first, rest) =
                part.words.split_at(usize::from(part.is_first).min(part.words.len()));
            let replace = first.iter().map(|value| self.ring.set(&part.key, value));
            for insert in
                replace.chain((!rest.is_empty()).then(|| self.ring.insert_all(&part.key, rest)))
            {
                part.expires_at.into_iter().fold(insert, chordal::Insert::expires_at).await?;
            }
            Ok(())
        };
        storing.await.map_or_else(refusal, |()| Ok(Ok(())))
    }

    async fn store_in_atomic_keys(&self, database: u8, parts: &[Part]) -> Vec<Stored> {
        let jobs = Vec::from_iter(parts.iter().map(|it| Writer::job_of(database, it)));
        let mut results = Vec::new();
        for (ran, job) in run_together(&self.ring, jobs.clone()).await.into_iter().zip(jobs) {
            let replies = match ran.transpose() {
                Some(replies) => replies,
                None => run_alone(&self.ring, job).await,
            };
            let check =
                |replies| Replies(replies).try_for_each(|it| leaves(it).map(drop).map_err(text_of));
            results.push(replies.map_or_else(refusal, |it| Ok(check(it))));
        }
        results
    }

    fn job_of(database: u8, part: &Part) -> Job {
        let (mut program, key) = (Program::new(database, false, part.bytes()), &part.key[..]);
        if part.is_first && part.kind != Kind::String {
            program.push("del", &[key]);
        }
        let mut args = Vec::from_iter([key].into_iter().chain(part.words.iter().map(|it| &it[..])));
        if part.kind == Kind::SortedSet {
            args[1..].as_chunks_mut::<2>().0.iter_mut().for_each(|pair| pair.reverse());
        }
        if args.len() > 1 {
            program.push(["set", "rpush", "sadd", "zadd", "hset"][part.kind as usize], &args);
        }
        // With an earlier part, the key might expire, and then come back as its later ones.
        if let Some(left) = time_left(part).filter(|_| part.is_last) {
            program.push("pexpire", &[key, left.as_millis().to_string().as_bytes()]);
        }
        Job::new(position_of(database, key), program.into_bytes(), true)
    }
}

fn time_left(part: &Part) -> Option<Duration> {
    part.expires_at.map(|it| it.duration_since(SystemTime::now()).unwrap_or_default())
}

fn refusal(error: chordal::Error) -> Stored {
    match error.to_string() {
        why if error.kind() == ErrorKind::Refused && why != NOT_FOUNDED => Ok(Err(why)),
        _ => bail!(error),
    }
}
