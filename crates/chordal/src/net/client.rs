//! A remote client's connection: many calls in flight on one stream, to one address after another.
//!
//! When a node dies or falls silent, questions go to the next. Writes that were in flight do not:
//! a node that wakes may yet carry one out, over a later write that counted on it being done. But a node
//! that is stopped or leaves says farewell, and then all that it has not answered goes to the next.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use chordal_core::client::{Operation, Outcome};
use chordal_core::wire::client::{Reply, Request};
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, future, stream};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::handshake::{Connection, HELLO_TIME, dial};
use super::{DialError, Transport};
use crate::base::call::{self, Call, Caller};
use crate::{Error, ErrorKind};

/// A node that owes answers is asked for a sign of life after one beat of silence, and left after three.
const BEAT: Duration = Duration::from_millis(750);
const BEATS_OF_PATIENCE: usize = 3;
/// Each of these that is in flight buys the node another beat.
const BYTES_PER_BEAT: usize = 1 << 20;
/// The longest that an address gets to say hello while others are waiting to be tried.
const FIRST_HELLO_TIME: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(10);

/// Starts the task that serves a remote handle. It ends with the last clone of the handle.
pub(crate) fn client(
    transport: Transport,
    addresses: impl IntoIterator<Item = impl AsRef<str>>,
) -> Caller {
    let addresses = addresses.into_iter().map(|address| address.as_ref().to_owned()).collect();
    let (caller, calls) = call::channel(None);
    tokio::spawn(run(transport, addresses, calls));
    caller
}

/// The calls that a node has yet to answer.
#[derive(Default)]
struct Owed {
    calls: HashMap<u64, Sent>,
    last_id: u64,
    silent_beats: usize,
    has_said_farewell: bool,
}

struct Sent {
    /// Absent if it is meant for this node alone.
    operation: Option<Operation>,
    bytes: usize,
    deadline: Instant,
    reply: oneshot::Sender<Outcome>,
}

async fn run(transport: Transport, mut addresses: Vec<String>, mut calls: mpsc::Receiver<Call>) {
    let mut backlog = VecDeque::new();
    loop {
        if backlog.is_empty() {
            let Some(call) = calls.recv().await else { return };
            let others = std::iter::from_fn(|| calls.try_recv().ok()).take(1024);
            backlog.extend([call].into_iter().chain(others));
        }
        let time = backlog.iter().map(Call::time_left).max().unwrap_or_default().max(BEAT / 2);
        match connect(&transport, &mut addresses, time).await {
            Ok(connection) => {
                let owed = Mutex::new(Owed::default());
                let Err(error) =
                    converse(connection, &mut backlog, &mut calls, &owed, addresses.len() > 1)
                        .await
                else {
                    return;
                };
                tracing::debug!("lost the connection to the node: {error}");
                backlog.extend(owed.lock().take_repeatable());
                backlog.retain(|call| !call.reply.is_closed());
                addresses.rotate_left(1);
                sleep(RECONNECT_PAUSE).await;
            }
            Err(error) => {
                for call in backlog.drain(..).chain(std::iter::from_fn(|| calls.try_recv().ok())) {
                    _ = call.reply.send(error.to_wire());
                }
            }
        }
    }
}

/// Leaves the address that answered first in the list.
async fn connect(
    transport: &Transport,
    addresses: &mut [String],
    time: Duration,
) -> Result<Connection, Error> {
    if addresses.is_empty() {
        return Err(Error::refused("no address of a node was given"));
    }
    addresses.iter().try_for_each(|address| transport.check_address(address))?;
    // An address that stays silent must leave time for the others.
    let share = time.div_f64(addresses.len() as f64);
    let mut failures = Vec::new();
    for left in (0..addresses.len()).rev() {
        let time = share.min(if left > 0 { FIRST_HELLO_TIME } else { HELLO_TIME });
        match dial(transport, &addresses[0], None, time).await {
            Ok(connection) => return Ok(connection),
            Err(error) => failures.push((addresses[0].clone(), error)),
        }
        addresses.rotate_left(1);
    }
    let is_hopeless = failures.iter().all(|(_, error)| matches!(error, DialError::Mismatch(_)));
    let failures: Vec<_> =
        failures.iter().map(|(address, error)| format!("{address}: {error}")).collect();
    let kind = if is_hopeless { ErrorKind::Refused } else { ErrorKind::Unavailable };
    Err(Error::new(kind, format!("cannot reach {}", failures.join("; nor "))))
}

/// Sends calls and hands out replies, until the connection fails or no handle is left. What it has not
/// sent stays in `backlog`.
async fn converse(
    connection: Connection,
    backlog: &mut VecDeque<Call>,
    calls: &mut mpsc::Receiver<Call>,
    owed: &Mutex<Owed>,
    has_alternatives: bool,
) -> io::Result<()> {
    let Connection { mut incoming, outgoing, .. } = connection;
    let (pings, mut unsent_pings) = mpsc::channel(1);
    let calls = stream::iter(std::iter::from_fn(|| backlog.pop_front()))
        .chain(stream::poll_fn(|cx| calls.poll_recv(cx)));
    let mut requests = calls
        .filter(|call| future::ready(!call.reply.is_closed()))
        .map(|call| owed.lock().note(call));
    let requests = stream::poll_fn(|cx| match unsent_pings.poll_recv(cx) {
        std::task::Poll::Ready(ping) => ping.into(),
        std::task::Poll::Pending => requests.poll_next_unpin(cx),
    });
    let replies = async {
        let mut replies = incoming.messages::<Reply>();
        while let Some(reply) = replies.try_next().await? {
            if reply.is_farewell() {
                owed.lock().has_said_farewell = true;
                break;
            }
            owed.lock().settle(reply);
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    };
    let silence = async {
        loop {
            sleep(BEAT).await;
            let (beats, allowed) = owed.lock().count_beat();
            if beats > allowed && has_alternatives {
                return Err(io::ErrorKind::TimedOut.into());
            } else if beats == 2 {
                _ = pings.try_send(Request {
                    operation: Some(Operation::Status.into()),
                    id: 0,
                    timeout_ms: 1000,
                });
            }
        }
    };
    tokio::select! {
        // A write must not be sent on a connection that is known to have closed.
        biased;
        result = replies => result,
        result = requests.map(Ok).forward(outgoing) => result,
        result = silence => result,
    }
}

impl Owed {
    fn note(&mut self, call: Call) -> Request {
        self.last_id += 1;
        let timeout_ms = call.time_left().as_millis() as u64;
        let Call { operation, deadline, reply, .. } = call;
        let kept = (operation.is_question() || operation.is_write()).then(|| operation.clone());
        self.calls.insert(
            self.last_id,
            Sent { operation: kept, bytes: operation.size(), deadline, reply },
        );
        Request { id: self.last_id, timeout_ms, operation: Some(operation.into()) }
    }

    fn settle(&mut self, reply: Reply) {
        self.silent_beats = 0;
        if let (Some(sent), Some(outcome)) = (self.calls.remove(&reply.id), reply.outcome) {
            _ = sent.reply.send(outcome.into());
        }
    }

    /// Returns for how many beats the node has been silent, and for how many it may be.
    fn count_beat(&mut self) -> (usize, usize) {
        // Calls that have given up count too, or short timeouts would keep a client at a dead node.
        let is_owing = !self.calls.is_empty() || self.silent_beats > 0;
        self.silent_beats = if is_owing { self.silent_beats + 1 } else { 0 };
        self.calls.retain(|_, sent| !sent.reply.is_closed());
        let bytes: usize = self.calls.values().map(|sent| sent.bytes).sum();
        (self.silent_beats, BEATS_OF_PATIENCE + bytes / BYTES_PER_BEAT)
    }

    /// The callers of all the rest learn that the outcome is unknown.
    fn take_repeatable(&mut self) -> Vec<Call> {
        let call = |Sent { operation, deadline, reply, .. }| {
            let operation = operation.filter(|it| it.is_question() || self.has_said_farewell)?;
            Some(Call { operation, made_at: Instant::now(), deadline, reply })
        };
        self.calls.drain().filter_map(|(_, sent)| call(sent)).collect()
    }
}
