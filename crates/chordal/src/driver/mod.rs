//! The real driver: it gives the protocol core sockets, a clock and a disk.

mod census;
mod directory;
mod disk;
mod event_loop;
mod tasks;

use chordal_core::wire::peer::Credentials;
use chordal_core::{Config, Fault};
use tokio::sync::{mpsc, watch};

use self::disk::Disk;
use self::event_loop::{Clock, EventLoop, Inputs};
pub(crate) use self::tasks::Tasks;
use crate::net::{Links, Listener, Server};
use crate::{Error, ErrorKind, Handle, Node, NodeBuilder, call};

const QUEUED_ARRIVALS: usize = 1024;

/// How far a node has got.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Life {
    Joining,
    Joined,
    /// It has let go of its port and its directory.
    Over(Result<(), Error>),
}

impl Life {
    pub fn is_over(&self) -> bool {
        matches!(self, Life::Over(_))
    }
}

pub(crate) async fn start(mut settings: NodeBuilder) -> Result<Node, Error> {
    let listener = listen(&settings).await?;
    settings.config.address = advertised_address(&settings, &listener)?.into();
    let (transport, Config { ring, copies, .. }) =
        (settings.transport.clone(), settings.config.clone());

    let clock = Clock::start();
    let opening = tokio::task::spawn_blocking(move || open(settings, clock));
    let (core, disk) =
        opening.await.map_err(|error| Error::new(ErrorKind::Storage, error.to_string()))??;
    let peer = core.peer().clone();
    let me = Credentials { peer: peer.clone(), ring, copies: copies as u32 };

    let tasks = Tasks::default();
    let (caller, calls) = call::channel();
    let (control_sender, control) = mpsc::channel(QUEUED_ARRIVALS);
    let (bulk_sender, bulk) = mpsc::channel(QUEUED_ARRIVALS);
    let (life_sender, life) = watch::channel(Life::Joining);
    let links = Links::new(transport.clone(), me.clone(), control_sender.clone(), tasks.clone());
    let server = Server {
        me,
        caller: caller.clone(),
        control: control_sender,
        bulk: bulk_sender,
        tasks: tasks.clone(),
    };
    tasks.spawn(server.run(listener));

    let census = census::Census { transport, caller: caller.clone() };
    let event_loop = EventLoop::new(core, clock, disk, links, census, tasks.clone(), life_sender);
    tokio::spawn(event_loop.run(Inputs { control, bulk, calls }));
    Ok(Node { peer, handle: Handle::new(caller), life, running: tasks.stop_on_drop() })
}

async fn listen(settings: &NodeBuilder) -> Result<Listener, Error> {
    let address = &settings.listen;
    let listener =
        settings.transport.listen(address).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::AddrInUse => {
                Error::refused(format!("cannot listen on {address}: the port is in use"))
            }
            _ => Error::refused(format!("cannot listen on {address}: {error}")),
        })?;
    if !settings.insecure && listener.socket().is_some_and(|(ip, _)| !ip.is_loopback()) {
        return Err(Error::refused(format!(
            "{address} is beyond loopback, where anyone could read and change the data; allow that with --insecure"
        )));
    }
    Ok(listener)
}

fn advertised_address(settings: &NodeBuilder, listener: &Listener) -> Result<String, Error> {
    let listen = &settings.listen;
    match (&settings.advertise, listener.socket(), listen.rsplit_once(':')) {
        (Some(address), ..) => Ok(address.clone()),
        (None, Some((ip, _)), _) if ip.is_unspecified() => Err(Error::refused(format!(
            "{listen} does not tell other nodes where to find this one; give that address with --advertise"
        ))),
        (None, Some((_, port)), Some((host, _))) => Ok(format!("{host}:{port}")),
        (None, ..) => Ok(listen.clone()),
    }
}

/// Reads the node's data, which blocks.
fn open(settings: NodeBuilder, clock: Clock) -> Result<(chordal_core::Node, Disk), Error> {
    let (disk, storage) = match &settings.data {
        Some(path) => Disk::open(path, settings.sync)?,
        None => Disk::in_memory(),
    };
    let seed =
        getrandom::u64().map_err(|error| Error::unavailable(format!("no randomness: {error}")))?;
    match chordal_core::Node::new(settings.config, storage, seed, clock.now()) {
        Ok(core) => Ok((core, disk)),
        Err(fault) => {
            disk.close();
            let directory = settings.data.unwrap_or_default();
            Err(Error::new(
                kind_of(&fault),
                format!("cannot use the data directory {directory:?}: {fault}"),
            ))
        }
    }
}

fn kind_of(fault: &Fault) -> ErrorKind {
    match fault {
        Fault::Storage(_) => ErrorKind::Storage,
        Fault::ForeignData { .. } | Fault::IdTaken(_) => ErrorKind::Refused,
    }
}
