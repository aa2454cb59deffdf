//! A network inside the process. It carries the same frames as TCP does.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::faults::{Faults, FaultyReader, passable};
use super::stream::{Reader, Writer, halves};

const PIPE_BYTES: usize = 64 << 10;
const BACKLOG: usize = 128;

/// A network for nodes in one process, which needs no ports. Clones are the same network.
///
/// See [`NodeBuilder::in_process`](crate::NodeBuilder::in_process). It can be made to fail, to test a program under faults.
#[derive(Clone, Debug, Default)]
pub struct LocalNetwork {
    listeners: Arc<Mutex<HashMap<String, mpsc::Sender<Pipe>>>>,
    faults: watch::Sender<Faults>,
    /// That of the node that uses this clone.
    name: Option<String>,
}

// The channel's lock is one that a panic leaves usable, whichever tokio is built with.
impl std::panic::UnwindSafe for LocalNetwork {}
impl std::panic::RefUnwindSafe for LocalNetwork {}

type Pipe = (Reader, Writer);

pub(crate) struct LocalListener(mpsc::Receiver<Pipe>);

impl LocalNetwork {
    /// A network with nobody on it.
    pub fn new() -> LocalNetwork {
        LocalNetwork::default()
    }

    /// Cuts the nodes with these names off from all others, until it is [healed](Self::heal). Connections
    /// stall, as when a cable is pulled. A [client](Self::client) still reaches both sides.
    pub fn split(&self, side: impl IntoIterator<Item = impl AsRef<str>>) {
        let side = side.into_iter().map(|name| name.as_ref().into()).collect();
        self.faults.send_modify(|it| it.splits.push(side));
    }

    /// Has everything take this long to arrive, up to an hour.
    pub fn set_delay(&self, delay: Duration) {
        self.faults.send_modify(|it| it.delay = delay.min(Duration::from_secs(3600)));
    }

    /// Has this share of the protocol's messages between nodes vanish, from 0 to 1. Requests and replies,
    /// those of [`ask`](crate::Handle::ask) too, have connections that lose nothing.
    pub fn set_loss(&self, share: f64) {
        self.faults.send_modify(|it| it.loss = share);
    }

    /// Ends every split, the delay and the loss.
    pub fn heal(&self) {
        self.faults.send_replace(Faults::default());
    }

    pub(crate) fn seen_from(&self, name: &str) -> LocalNetwork {
        LocalNetwork { name: Some(name.into()), ..self.clone() }
    }

    pub(super) fn loses_message(&self) -> bool {
        fastrand::f64() < self.faults.borrow().loss
    }

    /// Sends any bytes to a node, and reads what it answers for a second.
    #[cfg(feature = "fuzzing")]
    #[doc(hidden)]
    pub async fn send_raw(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (mut reader, mut writer) = self.connect(name).await?;
        let mut sink = tokio::io::sink();
        let write = tokio::io::AsyncWriteExt::write_all(&mut writer, bytes);
        let exchange = async { tokio::join!(write, tokio::io::copy(&mut reader, &mut sink)) };
        _ = tokio::time::timeout(Duration::from_secs(1), exchange).await;
        Ok(())
    }

    pub(super) fn listen(&self, name: &str) -> io::Result<LocalListener> {
        let mut listeners = self.listeners.lock();
        listeners.retain(|_, listener| !listener.is_closed());
        if listeners.contains_key(name) {
            return Err(ErrorKind::AddrInUse.into());
        }
        let (sender, receiver) = mpsc::channel(BACKLOG);
        listeners.insert(name.into(), sender);
        Ok(LocalListener(receiver))
    }

    pub(super) async fn connect(&self, name: &str) -> io::Result<(Reader, Writer)> {
        let ends = self.name.clone().map(|own| [own, name.into()]);
        passable(self.faults.subscribe(), ends.clone()).await;
        let listener =
            self.listeners.lock().get(name).cloned().ok_or(ErrorKind::ConnectionRefused)?;
        let [near, far] =
            <[_; 2]>::from(tokio::io::duplex(PIPE_BYTES)).map(halves).map(|(reader, writer)| {
                (
                    Box::new(FaultyReader::new(reader, ends.clone(), self.faults.subscribe()))
                        as Reader,
                    writer,
                )
            });
        listener.send(far).await.map_err(|_| ErrorKind::ConnectionRefused)?;
        Ok(near)
    }
}

impl LocalListener {
    pub(super) async fn accept(&mut self) -> io::Result<(Reader, Writer)> {
        self.0.recv().await.ok_or_else(|| ErrorKind::NotConnected.into())
    }
}
