//! A node's incoming connections. Whatever goes wrong on one closes that one only.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chordal_core::Peer;
use chordal_core::wire::Message;
use tokio::sync::watch;

use super::frames::Incoming;
use super::handshake::{Connection, Credentials, greet};
use super::roster::{Roster, Seat};
use super::stream::{Reader, Writer};
use super::{Inbox, Listener, Presence, Reception, Transport, session};
use crate::base::call::Caller;
use crate::base::open_files::OpenFiles;
use crate::base::tasks::Tasks;

/// After a failed accept, which is usually a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a stranger has to say hello while others wait for its place.
const CROWDED_HELLO_TIME: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    pub transport: Transport,
    pub me: watch::Receiver<Credentials>,
    pub caller: Caller,
    pub control: Inbox,
    pub bulk: Inbox,
    pub tasks: Tasks,
}

struct Rosters {
    strangers: Arc<Roster>,
    clients: Arc<Roster>,
    peers: Arc<Roster>,
}

impl Server {
    pub async fn run(self, mut listener: Listener, files: OpenFiles) {
        let server = Arc::new(self);
        let [strangers, clients, peers] =
            [files.strangers, files.clients, files.links].map(Roster::new);
        let rosters = Arc::new(Rosters { strangers, clients, peers });
        let reception = Reception::default();
        if listener.socket().is_some() {
            server.tasks.spawn(reception.clone().run());
        }
        loop {
            match listener.accept(&reception).await {
                Ok((stream, presence)) => {
                    let seat = rosters.strangers.seat(CROWDED_HELLO_TIME).await;
                    server.tasks.spawn_lingering(server.clone().serve(
                        stream,
                        presence,
                        seat,
                        rosters.clone(),
                    ));
                }
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve(
        self: Arc<Self>,
        stream: (Reader, Writer),
        presence: Option<Presence>,
        seat: Seat,
        rosters: Arc<Rosters>,
    ) {
        let me = self.me.borrow().clone();
        let greeting = seat.until_evicted(greet(&self.transport, stream, &me));
        let Connection { incoming, outgoing, node } =
            match self.tasks.until_stopped(greeting).await.flatten() {
                Some(Ok(connection)) => connection,
                Some(Err(error)) => return tracing::debug!("turned a connection away: {error}"),
                None => return,
            };
        drop(seat);
        let roster = if node.is_some() { &rosters.peers } else { &rosters.clients };
        let seat = roster.seat(Duration::ZERO).await;
        let result = match node {
            // `outgoing` stays open, since the peer takes its closing for the end.
            Some(node) => {
                let listening =
                    self.tasks.until_stopped(self.listen_to_peer(node.peer, incoming, &seat));
                seat.until_evicted(listening).await.flatten()
            }
            None => {
                seat.until_evicted(Box::pin(session::run(
                    incoming,
                    outgoing,
                    &self.caller,
                    &self.tasks,
                    &seat,
                    presence.as_ref(),
                )))
                .await
            }
        };
        match result {
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!("closed a connection after a bad frame: {error}");
            }
            Some(Err(error)) => tracing::debug!("a connection broke: {error}"),
            Some(Ok(())) | None => {}
        }
    }

    async fn listen_to_peer(
        &self,
        peer: Peer,
        mut incoming: Incoming,
        seat: &Seat,
    ) -> io::Result<()> {
        loop {
            let (mut bulk, mut control) = (Vec::new(), Vec::new());
            let sort = |message: Message| {
                if !matches!(&self.transport, Transport::Local(network) if network.loses_message())
                {
                    if message.is_bulk() { bulk.push(message) } else { control.push(message) }
                }
            };
            let Some(bytes) = incoming.bunch(sort).await? else { return Ok(()) };
            seat.touch();
            self.control.deliver(&peer, control, bytes).await;
            self.bulk.deliver(&peer, bulk, bytes).await;
        }
    }
}
