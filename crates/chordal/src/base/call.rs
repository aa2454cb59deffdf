//! A request on its way from a handle to whatever serves it: a node's driver, or a connection.

use std::time::Duration;

use bytes::Bytes;
use chordal_core::client::{Brief, Get, Operation, Operations, Outcome};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use crate::base::batch_call::{BATCH_BYTES, BatchCall, Briefs, MAX_BATCH};
use crate::base::budget::{Budget, Permit};
use crate::base::listeners::Listeners;
use crate::base::shared_core::SharedCore;
use crate::{Error, ErrorKind};

const QUEUED_CALLS: usize = 1024;
/// Calls past this wait for earlier ones to end.
const BYTES_IN_FLIGHT: usize = 32 << 20;
/// What each operation of a batch counts for beyond its size. Batches then wait here, well before
/// the core has so many requests in flight that it refuses more.
const OPERATION_BYTES: usize = 3 << 10;
/// How long past its timeout a call waits, so that the node's own account of a failure gets through.
const GRACE: Duration = Duration::from_millis(500);
/// Stands in for longer timeouts, which the clock might not be able to hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct Call {
    pub operation: Operation,
    pub made_at: Instant,
    pub deadline: Instant,
    /// Dropping it tells the caller that the outcome is unknown.
    pub reply: oneshot::Sender<Outcome>,
}

impl Call {
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    calls: mpsc::Sender<Call>,
    budget: Budget,
    local: Option<Local>,
}

/// The short cuts to a node in this process.
#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub core: SharedCore,
    pub batches: mpsc::Sender<BatchCall>,
}

pub(crate) fn channel(local: Option<Local>) -> (Caller, mpsc::Receiver<Call>) {
    let (sender, receiver) = mpsc::channel(QUEUED_CALLS);
    (Caller { calls: sender, budget: Budget::new(BYTES_IN_FLIGHT), local }, receiver)
}

pub(crate) fn deadline_in(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(LONGEST_TIMEOUT)
}

impl Caller {
    pub fn is_closed(&self) -> bool {
        self.calls.is_closed()
    }

    pub async fn call(&self, operation: Operation, deadline: Instant) -> Result<Outcome, Error> {
        if let (Operation::Get(get @ Get { one_copy: true, .. }), Some(Local { core, .. })) =
            (&operation, &self.local)
        {
            // A caller that never has to wait must still let other tasks run.
            tokio::task::coop::consume_budget().await;
            if let Some(outcome) = core.read_own_copy(get) {
                return Ok(outcome);
            }
        }
        let operation = match operation {
            Operation::Batch(operations) if self.local.is_some() => {
                let timeout = deadline.saturating_duration_since(Instant::now());
                return Box::pin(self.serve_batch(operations, timeout)).await;
            }
            other => other,
        };
        self.call_through_queue(operation, deadline).await
    }

    async fn call_through_queue(
        &self,
        operation: Operation,
        deadline: Instant,
    ) -> Result<Outcome, Error> {
        let unanswered = kind_if_unanswered(&operation);
        let (reply, outcome) = oneshot::channel();
        // Watches are bounded by their number, and must not keep writes waiting.
        let bytes = if operation.is_watch() { 0 } else { operation.size() };
        let call = Call { operation, made_at: Instant::now(), deadline, reply };
        let _permit = self.queue(&self.calls, call, bytes, deadline).await?;
        match answer(outcome, deadline, unanswered).await? {
            Outcome::Failure(failure) => Err(Error::from_wire(failure)),
            outcome => Ok(outcome),
        }
    }

    pub fn listeners(&self) -> Option<&Listeners> {
        self.local.as_ref().map(|it| &*it.core.listeners)
    }

    pub fn is_remote(&self) -> bool {
        self.local.is_none()
    }

    /// Makes one call of up to [`MAX_BATCH`] operations. None has a result if the node is of a release
    /// that takes no batches.
    pub async fn call_batch(&self, operations: Operations, timeout: Duration) -> Briefs {
        let count = operations.count();
        match &self.local {
            _ if count == 0 => Vec::new(),
            Some(local) => self.call_batch_here(local, operations, timeout).await,
            None => match Box::pin(
                self.call_through_queue(Operation::Batch(operations), deadline_in(timeout)),
            )
            .await
            {
                Ok(Outcome::Briefs(results)) if results.len() == count => results
                    .into_iter()
                    .map(|it| it.map(|it| it.map_err(Error::from_wire)))
                    .collect(),
                Ok(_) => vec![Some(Err(Error::unexpected_answer())); count],
                Err(error) if error.kind() == ErrorKind::Refused => vec![None; count],
                Err(error) => vec![Some(Err(error)); count],
            },
        }
    }

    /// A batch from a client in another process, whose reply must fit a frame.
    async fn serve_batch(
        &self,
        operations: Operations,
        timeout: Duration,
    ) -> Result<Outcome, Error> {
        if operations.count() > MAX_BATCH {
            return Err(Error::refused(format!("a batch has at most {MAX_BATCH} operations")));
        }
        let mut room = BATCH_BYTES;
        let mut fits =
            |brief: &Brief| room.checked_sub(brief.bytes()).inspect(|left| room = *left).is_some();
        let results =
            self.call_batch(operations, timeout).await.into_iter().map(|result| match result? {
                Ok(brief) => fits(&brief).then_some(Ok(brief)),
                Err(error) => Some(Err(error.to_failure())),
            });
        Ok(Outcome::Briefs(results.collect()))
    }

    async fn call_batch_here(
        &self,
        local: &Local,
        operations: Operations,
        timeout: Duration,
    ) -> Briefs {
        let (count, bytes) =
            (operations.count(), operations.size() + operations.count() * OPERATION_BYTES);
        let unanswered = match operations {
            Operations::Gets(_) => ErrorKind::Unavailable,
            Operations::Changes(_) => ErrorKind::OutcomeUnknown,
        };
        let ((reply, results), made_at) = (oneshot::channel(), Instant::now());
        let deadline = made_at + timeout.min(LONGEST_TIMEOUT);
        let call = BatchCall { operations, made_at, deadline, reply };
        let results = match self.queue(&local.batches, call, bytes, deadline).await {
            Ok(_permit) => answer(results, deadline, unanswered).await,
            Err(error) => Err(error),
        };
        results.unwrap_or_else(|error| vec![Some(Err(error)); count])
    }

    /// What a node in this process can say of these keys from its own copies, at once.
    pub async fn read_small_copies(&self, keys: &[Bytes]) -> Briefs {
        tokio::task::coop::consume_budget().await;
        self.local
            .as_ref()
            .map_or_else(|| vec![None; keys.len()], |it| it.core.read_small_copies(keys))
    }

    async fn queue<C>(
        &self,
        queue: &mpsc::Sender<C>,
        call: C,
        bytes: usize,
        deadline: Instant,
    ) -> Result<Permit, Error> {
        if let (Some(permit), Ok(place)) = (self.budget.try_take(bytes), queue.try_reserve()) {
            place.send(call);
            return Ok(permit);
        }
        let when_ready = async {
            let permit = self.budget.take(bytes).await;
            queue.send(call).await.map(|()| permit)
        };
        match Box::pin(timeout_at(deadline, when_ready)).await {
            Ok(admitted) => admitted.map_err(|_| Error::unavailable("the node has stopped")),
            Err(_) => Err(Error::unavailable("the node is too busy")),
        }
    }
}

fn kind_if_unanswered(operation: &Operation) -> ErrorKind {
    match operation {
        Operation::Leave | Operation::Broadcast(_) => ErrorKind::OutcomeUnknown,
        _ if operation.is_write() => ErrorKind::OutcomeUnknown,
        _ => ErrorKind::Unavailable,
    }
}

async fn answer<T>(
    reply: oneshot::Receiver<T>,
    deadline: Instant,
    unanswered: ErrorKind,
) -> Result<T, Error> {
    match timeout_at(deadline + GRACE, reply).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(_)) => Err(Error::new(unanswered, "the node went away before it answered")),
        Err(_) => Err(Error::new(unanswered, "the node did not answer in time")),
    }
}

/// Makes a call, and expects this kind of outcome.
macro_rules! call {
    ($caller:expr, $operation:expr, $deadline:expr => Done) => {
        call!($caller, $operation, $deadline; Done => ())
    };
    ($caller:expr, $operation:expr, $deadline:expr => $outcome:ident) => {
        call!($caller, $operation, $deadline; $outcome(answer) => answer)
    };
    ($caller:expr, $operation:expr, $deadline:expr; $outcome:ident $(($name:ident))? => $answer:expr) => {
        match $caller.call($operation, $deadline).await {
            Ok(chordal_core::client::Outcome::$outcome $(($name))?) => Ok($answer),
            Ok(_) => Err($crate::Error::unexpected_answer()),
            Err(error) => Err(error),
        }
    };
}
pub(crate) use call;

/// Sends what comes of `work`, unless the caller goes first. The permit is held until then.
pub(crate) async fn reply_with(
    mut reply: oneshot::Sender<Outcome>,
    _permit: Permit,
    work: impl Future<Output = Result<Outcome, Error>>,
) {
    tokio::select! {
        result = work => drop(reply.send(result.unwrap_or_else(|error| error.to_wire()))),
        () = reply.closed() => {}
    }
}
