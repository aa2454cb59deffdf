//! One client's connection, from the node's side. A client that sends faster than the ring works,
//! or than it reads, is made to wait.

use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use chordal_core::atomic::{Job, MAX_WRITE_BYTES};
use chordal_core::client::Operation;
use chordal_core::limits::{MAX_KEY_BYTES, MAX_WATCHES};
use chordal_core::wire::client as wire;
use chordal_core::wire::client::reply::Outcome;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::Presence;
use super::frames::{Incoming, Outgoing};
use super::roster::Seat;
use crate::Error;
use crate::base::batch_call::MAX_BATCH;
use crate::base::budget::{Budget, Permit};
use crate::base::call::{Caller, deadline_in};
use crate::base::tasks::Tasks;

/// Past either of these, the connection is not read until requests have ended. Watches are
/// counted apart, since each is in flight all the time.
const REQUESTS_IN_FLIGHT: usize = 512;
const REQUEST_BYTES: usize = 16 << 20;
/// The most that replies take up while they wait to be sent.
const REPLY_BYTES: usize = 32 << 20;
const SMALL_BYTES: usize = 1024;
/// What a waiting reply takes beyond its encoding.
const OVERHEAD_BYTES: usize = 256;

struct Request {
    id: u64,
    timeout: Duration,
    /// Absent if it is of a kind that a later release has.
    operation: Option<Operation>,
}

impl From<wire::Request> for Request {
    fn from(wire::Request { id, timeout_ms, operation }: wire::Request) -> Request {
        Request {
            id,
            timeout: Duration::from_millis(timeout_ms),
            operation: operation.map(Into::into),
        }
    }
}

pub(super) async fn run(
    mut incoming: Incoming,
    outgoing: Outgoing,
    caller: &Caller,
    tasks: &Tasks,
    seat: &Seat,
    presence: Option<&Presence>,
) -> io::Result<()> {
    let greeted_at = Instant::now();
    let (request_budget, reply_budget) = (&Budget::new(REQUEST_BYTES), &Budget::new(REPLY_BYTES));
    let (replies, mut unsent) = mpsc::unbounded_channel();
    let admit = |request: wire::Request| async move {
        seat.touch();
        let (bytes, request) = (prost::Message::encoded_len(&request), Request::from(request));
        let is_watch = request.operation.as_ref().is_some_and(Operation::is_watch)
            && bytes < 2 * MAX_KEY_BYTES;
        let permit = request_budget
            .take(if is_watch { 0 } else { bytes.max(REQUEST_BYTES / REQUESTS_IN_FLIGHT) })
            .await;
        let admission = match presence {
            Some(presence) => check_awaited(&request, presence, greeted_at).await,
            None => Ok(()),
        };
        // It is large, and would be copied at each step of its way.
        Ok(Box::pin(async move {
            Ok((answer(caller, request, admission, presence, reply_budget).await, permit).0)
        }))
    };
    let requests = incoming.messages().take_until(tasks.closing());
    let mut answers =
        requests.and_then(admit).try_buffer_unordered(REQUESTS_IN_FLIGHT + MAX_WATCHES).boxed();
    let answering = async move {
        let queue = |reply| replies.send(reply).map_err(|_| io::Error::other("it is closed"));
        while let Some(answer) = answers.try_next().await? {
            // What a stopping node could not do, the client may take to another.
            if !(is_unavailable(&answer.0) && tasks.is_closing()) {
                queue(answer)?;
            }
        }
        let farewell = wire::Reply { is_farewell: Some(true), ..Default::default() };
        if tasks.is_closing() { queue((farewell, reply_budget.take(0).await)) } else { Ok(()) }
    };
    let sending = stream::poll_fn(|cx| unsent.poll_recv(cx)).map(|(reply, _budget)| Ok(reply));
    tokio::try_join!(answering, sending.forward(outgoing))?;
    // Closing with input unread would reset the connection, and the farewell might be lost.
    incoming.messages().try_for_each(|()| std::future::ready(Ok(()))).await
}

/// Whether it says that nothing was done, and that another node might do it.
fn is_unavailable(reply: &wire::Reply) -> bool {
    use wire::job_results::each::Result::Failure;
    let is_it = |failure: &wire::Failure| failure.kind() == wire::failure::Kind::Unavailable;
    match &reply.outcome {
        Some(Outcome::Failure(failure)) => is_it(failure),
        Some(Outcome::JobResults(all)) => {
            all.each.iter().all(|each| matches!(&each.result, Some(Failure(it)) if is_it(it)))
        }
        _ => false,
    }
}

/// A client gives up by hanging up, or by letting the request's timeout pass.
async fn check_awaited(
    request: &Request,
    presence: &Presence,
    greeted_at: Instant,
) -> Result<(), Error> {
    let is_write = request.operation.as_ref().is_some_and(|operation| !operation.is_question());
    presence.admit(is_write).await?;
    let timeout = request.timeout;
    // A client sends nothing before it has our hello.
    if is_write && presence.longest_wait() > timeout && greeted_at.elapsed() > timeout {
        return Err(Error::unavailable(
            "the node was held up for longer than the write's timeout; nothing was done",
        ));
    }
    Ok(())
}

async fn answer(
    caller: &Caller,
    request: Request,
    admission: Result<(), Error>,
    presence: Option<&Presence>,
    budget: &Budget,
) -> (wire::Reply, Permit) {
    let deadline = deadline_in(request.timeout);
    let ask = async |operation: Option<Operation>| {
        let unknown = || {
            Error::refused(
                "the node does not know this kind of request; it may be an older version",
            )
        };
        let result = match (operation, &admission) {
            (_, Err(refusal)) => Err(refusal.clone()),
            (Some(Operation::Jobs(jobs)), _) if !results_fit_a_frame(&jobs) => {
                Err(Error::refused("the results of these jobs might not fit one reply"))
            }
            (Some(operation), Ok(())) => {
                let presence = presence.filter(|_| operation.is_write());
                let call = pin!(caller.call(operation, deadline));
                match presence {
                    Some(presence) => presence.attend(call).await,
                    None => call.await,
                }
            }
            (None, Ok(())) => Err(unknown()),
        };
        let outcome = result.unwrap_or_else(|error| error.to_wire());
        wire::Reply { id: request.id, outcome: Some(outcome.into()), is_farewell: None }
    };
    let again = request
        .operation
        .as_ref()
        .filter(|operation| operation.is_read() || matches!(operation, Operation::Watch(_)))
        .cloned();
    let reply = ask(request.operation).await;
    let bytes = prost::Message::encoded_len(&reply) + OVERHEAD_BYTES;
    match budget.try_take(bytes) {
        Some(permit) => (reply, permit),
        // A page is too large to keep waiting, and can be read again.
        None if again.is_some()
            && !matches!(reply.outcome, Some(Outcome::Failure(_)))
            && bytes > SMALL_BYTES =>
        {
            drop(reply);
            let permit = budget.take(bytes).await;
            (ask(again).await, permit)
        }
        None => (reply, budget.take(bytes).await),
    }
}

fn results_fit_a_frame(jobs: &[Job]) -> bool {
    let bytes = jobs.iter().map(|job| u64::from(job.max_result_bytes));
    jobs.len() <= MAX_BATCH && bytes.sum::<u64>() <= MAX_WRITE_BYTES as u64
}
