//! A node's outgoing connections. Sending never waits: what cannot go is dropped, and the
//! protocol asks again.
//!
//! Each peer gets two, so that a page of data never holds up a ping.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use chordal_core::wire::Message;
use chordal_core::{Destination, Peer};
use foldhash::HashMap;
use futures_util::{SinkExt, StreamExt};
use prost::Message as _;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::frames::{self, Outgoing};
use super::handshake::{Connection, Credentials, HELLO_TIME, dial};
use super::{Arrival, DialError, Inbox, Transport};
use crate::base::budget::{Budget, Permit};
use crate::base::tasks::Tasks;

const QUEUE_BYTES: usize = 48 << 20;
/// What a queued message takes beyond its encoding.
const OVERHEAD_BYTES: usize = 2 * size_of::<Message>();
const PARCELS_PER_FLUSH: usize = 256;
/// Bulk messages go to their link at the end of a turn, or when there is this much of them.
const PARCEL_BYTES: usize = 64 << 10;
/// A link that is unused, or stuck, for this long is closed.
const IDLE_TIME: Duration = Duration::from_secs(180);
/// Keeps a stream of messages to a dead peer from becoming a stream of connection attempts.
const REDIAL_PAUSE: Duration = Duration::from_millis(50);
/// A link to a seed lasts no longer, since its name may stand for another node next time.
const SEED_TIME: Duration = Duration::from_secs(2);

type Queued = (Parcel, Permit);

enum Parcel {
    /// With when it was queued, since it may be measuring a round trip.
    Control(Message, Instant),
    Frames(BytesMut),
}

pub(crate) struct Links {
    /// By destination, and whether it is the one for bulk.
    queues: HashMap<(Destination, bool), Queue>,
    /// The frames that have been made in this turn.
    unposted: Vec<(Destination, BytesMut)>,
    /// The room that the next is likely to need.
    parcel_bytes: usize,
    capacity: usize,
    messages_sent: u64,
    dialler: Arc<Dialler>,
    tasks: Tasks,
}

struct Queue {
    messages: mpsc::UnboundedSender<Queued>,
    budget: Budget,
    /// The number of its last message.
    last_used: u64,
}

struct Dialler {
    transport: Transport,
    me: watch::Sender<Credentials>,
    inbox: Inbox,
}

impl Links {
    pub fn new(
        transport: Transport,
        me: watch::Sender<Credentials>,
        inbox: Inbox,
        tasks: Tasks,
        capacity: usize,
    ) -> Links {
        let dialler = Arc::new(Dialler { transport, me, inbox });
        Links {
            queues: HashMap::default(),
            unposted: Vec::new(),
            parcel_bytes: 0,
            capacity,
            messages_sent: 0,
            dialler,
            tasks,
        }
    }

    /// Where news of its connections goes.
    pub fn inbox(&self) -> Inbox {
        self.dialler.inbox.clone()
    }

    /// A connection says once who it is from, so a node with a new id needs new ones.
    pub fn introduce_as(&mut self, peer: &Peer) {
        self.dialler.me.send_modify(|me| me.peer = peer.clone());
        self.flush();
        self.queues.clear();
    }

    /// A bulk message may wait for the next [`flush`](Self::flush).
    pub fn send(&mut self, to: Destination, message: Message) {
        if !message.is_bulk() {
            let bytes = message.encoded_len();
            return self.post(to, Parcel::Control(message, Instant::now()), bytes);
        }
        let index = self.unposted.iter().position(|(known, _)| *known == to).unwrap_or_else(|| {
            self.unposted.push((to, BytesMut::with_capacity(self.parcel_bytes)));
            self.unposted.len() - 1
        });
        let frames = &mut self.unposted[index].1;
        if frames::append(&message, frames).is_err() {
            self.unposted.swap_remove(index);
        } else if frames.len() >= PARCEL_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        while let Some((to, frames)) = self.unposted.pop() {
            let bytes = frames.capacity();
            self.parcel_bytes = (frames.len() + self.parcel_bytes / 2).clamp(512, PARCEL_BYTES);
            self.post(to, Parcel::Frames(frames), bytes);
        }
    }

    fn post(&mut self, to: Destination, parcel: Parcel, bytes: usize) {
        let key = (to, matches!(parcel, Parcel::Frames(_)));
        if self.queues.get(&key).is_none_or(|queue| queue.messages.is_closed()) {
            self.make_room();
        }
        let queue = self.queues.entry(key).or_insert_with_key(|(to, _)| {
            let (messages, queued) = mpsc::unbounded_channel();
            self.tasks.spawn(self.dialler.clone().run(to.clone(), queued));
            Queue { messages, budget: Budget::new(QUEUE_BYTES), last_used: 0 }
        });
        self.messages_sent += 1;
        queue.last_used = self.messages_sent;
        if let Some(budget) = queue.budget.try_take(bytes + OVERHEAD_BYTES) {
            _ = queue.messages.send((parcel, budget));
        }
    }

    /// A link whose queue is dropped closes once it has sent what it had.
    fn make_room(&mut self) {
        self.queues.retain(|_, queue| !queue.messages.is_closed());
        if self.queues.len() >= self.capacity {
            let idlest = self.queues.values().map(|queue| queue.last_used).min();
            self.queues.retain(|_, queue| Some(queue.last_used) != idlest);
        }
    }
}

impl Dialler {
    async fn run(self: Arc<Self>, to: Destination, mut queued: mpsc::UnboundedReceiver<Queued>) {
        let lifetime =
            if matches!(to, Destination::Address(_)) { SEED_TIME } else { Duration::MAX };
        // The first break is dialled again, which tells at once if the peer has died. If each were,
        // the links to a node that has no seat for all would push each other out for ever.
        let mut may_redial_at_once = true;
        loop {
            match self.connect(&to).await {
                Ok(connection) => match timeout(lifetime, carry(connection, &mut queued)).await {
                    Ok(Ok(())) | Err(_) => return,
                    Ok(Err(error)) => {
                        tracing::debug!("lost the connection to {:?}: {error}", to.address())
                    }
                },
                Err(error) => {
                    may_redial_at_once = false;
                    while queued.try_recv().is_ok() {}
                    self.inbox.report(Arrival::Undialled(to.clone(), error)).await;
                }
            }
            if !std::mem::take(&mut may_redial_at_once) {
                sleep(REDIAL_PAUSE).await;
                // What has come meanwhile may be for a node that has just started.
                if queued.is_empty() {
                    return;
                }
            }
        }
    }

    async fn connect(&self, to: &Destination) -> Result<Connection, DialError> {
        let me = self.me.borrow().clone();
        let connection = dial(&self.transport, to.address(), Some(&me), HELLO_TIME).await?;
        let node = connection.node.as_ref().filter(|node| to.admits(&node.peer));
        let peer = &node.ok_or(DialError::Replaced)?.peer;
        if let Destination::Address(address) = to {
            self.inbox.report(Arrival::Reached(address.clone(), peer.clone())).await;
        }
        Ok(connection)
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
            count = timeout(IDLE_TIME, queued.recv_many(&mut batch, PARCELS_PER_FLUSH)) => {
                if count.unwrap_or(0) == 0 {
                    return Ok(());
                }
            }
            _ = hang_up.next() => return Err(io::ErrorKind::ConnectionReset.into()),
        }
        timeout(IDLE_TIME, send_all(&mut outgoing, &mut batch)).await??;
    }
}

async fn send_all(outgoing: &mut Outgoing, parcels: &mut Vec<Queued>) -> io::Result<()> {
    for (parcel, _budget) in parcels.drain(..) {
        match parcel {
            Parcel::Control(mut message, queued_at) => {
                message.waited(queued_at.elapsed());
                outgoing.feed(message).await?;
            }
            // A link has only one kind of parcel, so these overtake nothing.
            Parcel::Frames(frames) => outgoing.get_mut().write_all(&frames).await?,
        }
    }
    SinkExt::<Message>::flush(outgoing).await
}
