//! A node's outgoing connections. Sending never waits: what cannot go is dropped, and the
//! protocol asks again.
//!
//! Each peer gets two, so that a page of data never holds up a ping.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chordal_core::Destination;
use chordal_core::wire::Message;
use chordal_core::wire::peer::Credentials;
use futures_util::{SinkExt, StreamExt};
use prost::Message as _;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};

use super::handshake::{Connection, HELLO_TIME, dial};
use super::{Arrival, DialError, Transport};
use crate::driver::Tasks;

const QUEUE_BYTES: usize = 48 << 20;
/// What a queued message takes beyond its encoding.
const OVERHEAD_BYTES: usize = 2 * size_of::<Message>();
const MESSAGES_PER_FLUSH: usize = 256;
/// A link that is unused, or stuck, for this long is closed.
const IDLE_TIME: Duration = Duration::from_secs(180);
/// Keeps a stream of messages to a dead peer from becoming a stream of connection attempts.
const REDIAL_PAUSE: Duration = Duration::from_millis(50);

type Queued = (Message, Instant, OwnedSemaphorePermit);

pub(crate) struct Links {
    /// By destination, and whether it is the one for bulk.
    queues: HashMap<(Destination, bool), Queue>,
    dialler: Arc<Dialler>,
    tasks: Tasks,
}

struct Queue {
    messages: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

struct Dialler {
    transport: Transport,
    me: Credentials,
    arrivals: mpsc::Sender<Arrival>,
}

impl Links {
    pub fn new(
        transport: Transport,
        me: Credentials,
        arrivals: mpsc::Sender<Arrival>,
        tasks: Tasks,
    ) -> Links {
        Links {
            queues: HashMap::new(),
            dialler: Arc::new(Dialler { transport, me, arrivals }),
            tasks,
        }
    }

    pub fn send(&mut self, to: Destination, message: Message) {
        let key = (to, message.is_bulk());
        if self.queues.get(&key).is_none_or(|queue| queue.messages.is_closed()) {
            self.queues.retain(|_, queue| !queue.messages.is_closed());
        }
        let queue = self.queues.entry(key).or_insert_with_key(|(to, _)| {
            let (messages, queued) = mpsc::unbounded_channel();
            self.tasks.spawn(self.dialler.clone().run(to.clone(), queued));
            Queue { messages, room: Arc::new(Semaphore::new(QUEUE_BYTES)) }
        });
        let bytes = u32::try_from(message.encoded_len() + OVERHEAD_BYTES).unwrap_or(u32::MAX);
        if let Ok(room) = queue.room.clone().try_acquire_many_owned(bytes) {
            _ = queue.messages.send((message, Instant::now(), room));
        }
    }
}

impl Dialler {
    async fn run(self: Arc<Self>, to: Destination, mut queued: mpsc::UnboundedReceiver<Queued>) {
        // A connection that breaks is dialled once more, which tells at once if the peer has died.
        for _ in 0..2 {
            match self.connect(&to).await {
                Ok(connection) => match carry(connection, &mut queued).await {
                    Ok(()) => return,
                    Err(error) => {
                        tracing::debug!("lost the connection to {:?}: {error}", to.address())
                    }
                },
                Err(error) => {
                    self.report(to, error).await;
                    return sleep(REDIAL_PAUSE).await;
                }
            }
        }
    }

    async fn connect(&self, to: &Destination) -> Result<Connection, DialError> {
        let connection = dial(&self.transport, to.address(), Some(&self.me), HELLO_TIME).await?;
        match &connection.node {
            Some(node) if to.admits(&node.peer) => Ok(connection),
            _ => Err(DialError::Mismatch("another node has taken the address".into())),
        }
    }

    async fn report(&self, to: Destination, error: DialError) {
        tracing::debug!("cannot reach {:?}: {error}", to.address());
        let arrival = match (to, error) {
            (Destination::Seed(address), error) => Arrival::SeedFailed(address, error),
            // These may be this machine's own trouble, such as a lack of file descriptors.
            (_, DialError::Silent | DialError::Io(_)) => return,
            (Destination::Peer(peer), _) => Arrival::PeerGone(peer),
        };
        _ = self.arrivals.send(arrival).await;
    }
}

/// Sends what is queued, until there has been nothing for a long time.
async fn carry(
    connection: Connection,
    queued: &mut mpsc::UnboundedReceiver<Queued>,
) -> io::Result<()> {
    let Connection { mut incoming, mut outgoing, .. } = connection;
    let mut hang_up = incoming.messages::<()>();
    let mut batch = Vec::new();
    loop {
        tokio::select! {
            count = timeout(IDLE_TIME, queued.recv_many(&mut batch, MESSAGES_PER_FLUSH)) => {
                if count.unwrap_or(0) == 0 {
                    return Ok(());
                }
            }
            _ = hang_up.next() => return Err(io::ErrorKind::ConnectionReset.into()),
        }
        let mut messages =
            futures_util::stream::iter(batch.drain(..)).map(|(mut message, queued_at, _room)| {
                message.waited(queued_at.elapsed());
                Ok(message)
            });
        timeout(IDLE_TIME, outgoing.send_all(&mut messages)).await??;
    }
}
