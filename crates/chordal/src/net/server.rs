//! A node's incoming connections. Whatever goes wrong on one closes that one only.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chordal_core::Peer;
use chordal_core::wire::Message;
use chordal_core::wire::client::{Reply, Request};
use chordal_core::wire::peer::Credentials;
use futures_util::{StreamExt, TryStreamExt};
use prost::Message as _;
use tokio::sync::{Semaphore, mpsc};

use super::frames::{Incoming, Outgoing};
use super::handshake::{Connection, greet};
use super::transport::{Reader, Writer};
use super::{Arrival, Listener};
use crate::Error;
use crate::call::{Caller, deadline_in};
use crate::driver::Tasks;

/// Past either of these, a client's connection is not read until replies have gone out.
const REQUESTS_IN_FLIGHT: usize = 512;
const BYTES_IN_FLIGHT: usize = 16 << 20;
/// After a failed accept, which is usually a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    pub me: Credentials,
    pub caller: Caller,
    pub control: mpsc::Sender<Arrival>,
    pub bulk: mpsc::Sender<Arrival>,
    pub tasks: Tasks,
}

impl Server {
    pub async fn run(self, mut listener: Listener) {
        let server = Arc::new(self);
        loop {
            match listener.accept().await {
                Ok(stream) => server.tasks.spawn_lingering(server.clone().serve(stream)),
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, stream: (Reader, Writer)) {
        let Some(greeted) = self.tasks.until_stopped(greet(stream, &self.me)).await else { return };
        let result = match greeted {
            // `outgoing` stays open, since the peer takes its closing for the end.
            Ok(Connection { incoming, node: Some(node), outgoing: _open }) => self
                .tasks
                .until_stopped(self.listen_to_peer(node.peer, incoming))
                .await
                .unwrap_or(Ok(())),
            Ok(Connection { incoming, outgoing, node: None }) => {
                self.answer_client(incoming, outgoing).await
            }
            Err(error) => return tracing::debug!("turned a connection away: {error}"),
        };
        match result {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!("closed a connection after a bad frame: {error}");
            }
            Err(error) => tracing::debug!("a connection broke: {error}"),
            Ok(()) => {}
        }
    }

    async fn listen_to_peer(&self, peer: Peer, mut incoming: Incoming) -> io::Result<()> {
        let mut messages = incoming.messages::<Message>();
        while let Some(message) = messages.try_next().await? {
            let queue = if message.is_bulk() { &self.bulk } else { &self.control };
            if queue.send(Arrival::Message(peer.clone(), message)).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn answer_client(&self, mut incoming: Incoming, outgoing: Outgoing) -> io::Result<()> {
        let room = &Semaphore::new(BYTES_IN_FLIGHT);
        let admit = |request: Request| async move {
            let room =
                room.acquire_many(request.encoded_len() as u32).await.map_err(io::Error::other)?;
            Ok(async move {
                let reply = self.answer(request).await;
                drop(room);
                Ok(reply)
            })
        };
        let requests = incoming.messages().take_until(self.tasks.stopped());
        let replies = requests.and_then(admit).try_buffer_unordered(REQUESTS_IN_FLIGHT).boxed();
        replies.forward(outgoing).await
    }

    async fn answer(&self, request: Request) -> Reply {
        let deadline = deadline_in(Duration::from_millis(request.timeout_ms));
        let result = match request.operation {
            Some(operation) => self.caller.call(operation, deadline).await,
            None => Err(Error::refused(
                "the node does not know this kind of request; it may be an older version",
            )),
        };
        Reply { id: request.id, outcome: Some(result.unwrap_or_else(|error| error.to_wire())) }
    }
}
