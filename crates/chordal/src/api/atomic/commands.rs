//! Running one Redis command on atomic keys, for what is built on them: the front's errands, import and export.

use bytes::Bytes;
use chordal_commands::redis::reply::{Answer, leaves};
use chordal_commands::redis::{self, Command, Keys, Program, Replies};
use chordal_commands::transaction::DATABASE;
use chordal_core::atomic::{Job, position_at, position_of};

use super::jobs::run_alone;
use crate::{Error, Handle};

/// Where a command whose keys have one tag is to run. A listing goes where its cursor is.
pub fn position_for(database: u8, command: &Command, args: &[impl AsRef<[u8]>]) -> u64 {
    match args.first().filter(|_| database == DATABASE && command.keys == Keys::Every) {
        Some(cursor) => position_at(redis::cursor(cursor.as_ref()).unwrap_or(0)),
        None => position_of(database, command.keys.of(args).next().map_or(&[], AsRef::as_ref)),
    }
}

/// The job of one command or errand, with its reply in RESP2.
pub fn job_for(database: u8, name: &str, args: &[impl AsRef<[u8]>]) -> Job {
    let mut program = Program::new(database, false, 64);
    program.push(name, args);
    let command = Command::named(name.as_bytes()).or_else(|| Command::errand(name.as_bytes()));
    let position = command.map_or(0, |it| position_for(database, it, args));
    Job::new(position, program.into_bytes(), command.is_some_and(Command::is_write))
}

/// Runs such a job, and returns the [leaves] of its reply.
pub async fn ask(ring: &Handle, job: Job) -> Answer<Vec<Bytes>> {
    leaves(Replies(run_alone(ring, job).await?).next().ok_or_else(Error::unexpected_answer)?)
}

/// A SCAN of one database of atomic keys.
pub struct KeyPages {
    database: u8,
    cursor: Option<Bytes>,
}

impl KeyPages {
    /// From this cursor on.
    pub fn new(database: u8, cursor: u64) -> KeyPages {
        KeyPages { database, cursor: Some(cursor.to_string().into()) }
    }

    /// The next page, unless the last has been read. It may be empty.
    pub async fn next(
        &mut self,
        ring: &Handle,
        pattern: &[u8],
        count: &[u8],
    ) -> Answer<Option<Vec<Bytes>>> {
        let Some(cursor) = self.cursor.take() else { return Ok(None) };
        let job =
            job_for(self.database, "scan", &[&cursor[..], b"match", pattern, b"count", count]);
        let mut leaves = ask(ring, job).await?.into_iter();
        self.cursor = leaves.next().filter(|it| it != "0");
        Ok(Some(leaves.collect()))
    }
}
