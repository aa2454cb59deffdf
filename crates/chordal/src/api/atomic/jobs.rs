//! Having programs run by the leaders of their tags.

use std::time::Duration;

use bytes::Bytes;
use chordal_core::atomic::{Job, MAX_WRITE_BYTES};
use chordal_core::client::Operation;

use crate::base::batch_call::MAX_BATCH;
use crate::base::call::{call, deadline_in};
use crate::{Error, Handle};

/// Has no result if that or the effects would be too large, and then nothing was done.
type Ran = Result<Option<Bytes>, Error>;

/// Runs a job, with all the room for its result that there is.
pub async fn run_alone(ring: &Handle, job: Job) -> Result<Bytes, Error> {
    let ran = match job.program.len() {
        ..=MAX_WRITE_BYTES => {
            run(ring, vec![job]).await.pop().ok_or_else(Error::unexpected_answer)?
        }
        _ => Ok(None),
    };
    ran?.ok_or_else(|| {
        Error::refused("the request is over the limits of atomic keys: 8 MiB for itself, 8 MiB for its effects and result, and 48 MiB of work; nothing was done")
    })
}

/// Runs jobs side by side. They share the room for results, so one that has none may yet succeed alone.
pub async fn run_together(ring: &Handle, mut jobs: Vec<Job>) -> Vec<Ran> {
    let mut results = Vec::new();
    while !jobs.is_empty() {
        let mut bytes = 0;
        let fitting = jobs.iter().take(MAX_BATCH).take_while(|job| {
            bytes += job.program.len();
            bytes <= MAX_WRITE_BYTES
        });
        let count = fitting.count();
        let rest = jobs.split_off(count.max(1));
        let room = (MAX_WRITE_BYTES / jobs.len()) as u32;
        jobs.iter_mut().for_each(|job| job.max_result_bytes = room);
        results.extend(if count == 0 { vec![Ok(None)] } else { run(ring, jobs).await });
        jobs = rest;
    }
    results
}

async fn run(ring: &Handle, jobs: Vec<Job>) -> Vec<Ran> {
    let (count, wait_ms) = (jobs.len(), jobs.iter().map(|job| job.wait_ms).max().unwrap_or(0));
    let deadline =
        deadline_in(ring.timeout().saturating_add(Duration::from_millis(wait_ms.into())));
    match call!(ring.caller, Operation::Jobs(jobs), deadline => JobResults) {
        Ok(results) if results.len() == count => {
            results.into_iter().map(|it| it.map_err(Error::from_wire)).collect()
        }
        Ok(_) => vec![Err(Error::unexpected_answer()); count],
        Err(error) => vec![Err(error); count],
    }
}
