//! Blocking pops. The front tries the pop, waits at the leader for one of the keys to be there, and tries
//! again. Nothing that waits there can pop, so no element is taken for a client that has gone.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chordal::Handle;
use chordal::serving::{Job, ask, job_for};
use chordal_commands::number;
use chordal_commands::redis::reply::{Answer, Reply};
use chordal_commands::redis::{self, Command, Keys};
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio::time::sleep;

use super::atomic;
use super::lines::Line;
use super::session::Session;

/// How long one job waits at the leader. A leader that has frozen holds its waiters up for as long.
const WAIT_MS: u32 = 2000;
const HANG_UP_PAUSE: Duration = Duration::from_millis(500);

pub async fn pop(session: &Session, command: &'static Command, args: &[Bytes]) -> Answer {
    let timeout = sleep(redis::timeout(command, args).unwrap_or(Duration::MAX));
    if let Some(reply) = attempt(session, command, args).await? {
        return Ok(reply);
    }
    let sources = if command.keys == Keys::Two { 1 } else { usize::MAX };
    let keys = Vec::from_iter(command.keys.of(args).take(sources).cloned());
    let errand = if command.name.starts_with("bz") { "await zset" } else { "await list" };
    let line = session.port.lines.line_for((session.database, errand, keys.clone()));
    let job = Job { wait_ms: WAIT_MS, ..job_for(session.database, errand, &keys) };
    let (unblock, unblocked) = oneshot::channel();
    session.client.state.lock().unblock = Some(unblock);
    let interruption = async {
        tokio::select! {
            () = timeout => Reply::NilArray,
            Ok(reply) = unblocked => reply,
            () = hang_up(session) => Reply::NilArray,
        }
    };
    let (mut interruption, mut turn) = (std::pin::pin!(interruption), None);
    loop {
        let available = tokio::select! {
            biased;
            reply = &mut interruption => return Ok(reply),
            available = wait(session.ring()?, &line, &mut turn, &job) => available?,
        };
        if session.presence.is_at_end() {
            return Ok(Reply::NilArray);
        }
        // With enough for more than one, the next need not wait for this pop.
        turn.take_if(|_| available > 1);
        *session.idle_write.lock() = None;
        if let Some(reply) = attempt(session, command, args).await? {
            return Ok(reply);
        }
    }
}

/// There is no reply if there was nothing to pop.
async fn attempt(
    session: &Session,
    command: &'static Command,
    args: &[Bytes],
) -> Answer<Option<Reply>> {
    let reply = atomic::run_one(session, command, args).await?;
    let is_nil = |it: &Bytes| matches!(&it[..], b"_\r\n" | b"$-1\r\n" | b"*-1\r\n");
    Ok(Some(reply).filter(|it| !matches!(it, Reply::Encoded(bytes) if is_nil(bytes))))
}

/// Waits to be first in the line, and then for something to pop. Returns how much there is.
async fn wait(
    ring: &Handle,
    line: &Arc<Line>,
    turn: &mut Option<OwnedMutexGuard<()>>,
    job: &Job,
) -> Answer<i64> {
    if turn.is_none() {
        *turn = Some(line.clone().lock_owned().await);
    }
    loop {
        if let Some(available @ 1..) =
            ask(ring, job.clone()).await?.first().and_then(|it| number(it))
        {
            return Ok(available);
        }
    }
}

async fn hang_up(session: &Session) {
    while !session.presence.is_at_end() {
        sleep(HANG_UP_PAUSE).await;
    }
}
