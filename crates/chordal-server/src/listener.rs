//! A front's port: its guard, its TLS, and the bounds on its connections.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chordal::serving::{Accepted, Presence, Reception, Roster, open_file_limit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;

use crate::front::Front;

/// A client that is this long over a request, or takes nothing of a reply for this long, is cut off.
pub const STALL_TIME: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: u64 = 10_000;
const MAX_SPARE_CONNECTIONS: usize = 128;
/// How long a spare connection may stay while others wait for its place.
const CROWDED_SPARE_TIME: Duration = Duration::from_millis(250);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub trait Stream: AsyncRead + AsyncWrite + Send {}
impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

pub struct Connection {
    pub stream: Pin<Box<dyn Stream>>,
    pub presence: Presence,
    /// The port is full. It is only for a refusal or a probe, and is closed if it lingers.
    pub is_spare: bool,
}

pub struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
}

impl Listener {
    pub async fn open(flag: &str, address: &str, is_guarded: bool) -> Result<Listener> {
        let socket = chordal::serving::bind(address)
            .await
            .with_context(|| format!("{flag} cannot listen on {address}"))?;
        let bound = socket.local_addr()?;
        ensure!(
            is_guarded || bound.ip().to_canonical().is_loopback(),
            "{flag} {address} is beyond loopback, where anyone could read and change the data; \
             give the fronts a token with --token-file, or allow that with --insecure"
        );
        Ok(Listener { address: bound, socket })
    }

    pub async fn run<F>(
        self,
        front: &Front,
        serve: impl Fn(Connection) -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = ()> + Send,
    {
        let capacity = max_connections();
        let seats = Arc::new(Semaphore::new(capacity));
        let spares = Roster::new((capacity / 4).clamp(1, MAX_SPARE_CONNECTIONS));
        let reception = Reception::default();
        // They end with this future, when the server is dropped.
        let mut tasks = JoinSet::new();
        tasks.spawn(reception.clone().run());
        loop {
            let Ok((socket, _)) = self.socket.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while tasks.try_join_next().is_some() {}
            let Ok((stream, presence)) = reception.receive(socket) else { continue };
            let (tls, serve) = (front.tls.borrow().clone(), serve.clone());
            let seat = seats.clone().try_acquire_owned().ok();
            let is_spare = seat.is_none();
            let serving = async move {
                match prepare(stream, tls).await {
                    Ok(stream) => serve(Connection { stream, presence, is_spare }).await,
                    Err(error) => tracing::debug!("turned a connection to a front away: {error}"),
                }
                drop(seat);
            };
            if is_spare {
                let spare = spares.seat(CROWDED_SPARE_TIME).await;
                tasks.spawn(async move { _ = spare.until_evicted(serving).await });
            } else {
                tasks.spawn(serving);
            }
        }
    }
}

/// A front's share of the limit on open files.
pub fn max_connections() -> usize {
    (open_file_limit() / 12).min(MAX_CONNECTIONS) as usize
}

async fn prepare(
    stream: Accepted,
    tls: Option<TlsAcceptor>,
) -> std::io::Result<Pin<Box<dyn Stream>>> {
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(STALL_TIME));
    let stream = Box::pin(stream);
    match tls {
        Some(tls) => Ok(Box::pin(tokio::time::timeout(STALL_TIME, tls.accept(stream)).await??)),
        None => Ok(stream),
    }
}
