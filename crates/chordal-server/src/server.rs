//! Opening the fronts, and what may be changed while they run.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chordal::{Handle, Secret};
use tokio::sync::{SetOnce, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;

use crate::front::{DATABASES, Front};
use crate::listener::Listener;
use crate::metrics::{Counter, Metrics};
use crate::token::Tokens;
use crate::{certificate, http, redis};

/// Clients wait for a node that is attached within this time, and are spared being told that it is loading.
const QUICK_START: Duration = Duration::from_secs(1);

/// The fronts of one node. Dropping it closes their ports and connections.
#[must_use = "the fronts close when it is dropped"]
pub struct Server {
    settings: ServerBuilder,
    front: Arc<Front>,
    redis: Option<SocketAddr>,
    http: Option<SocketAddr>,
    _listeners: JoinSet<()>,
}

/// The settings of a [`Server`] that is yet to start.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServerBuilder {
    redis: Option<String>,
    redis_database: u8,
    http: Option<String>,
    token_file: Option<PathBuf>,
    tls_files: Option<(PathBuf, PathBuf)>,
    insecure: bool,
    secret: Option<Secret>,
    data: Option<PathBuf>,
    counters: Vec<Counter>,
}

/// A port that cannot be opened, or a file that cannot be used. It displays as one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl ServerBuilder {
    /// Serves the Redis protocol at this `HOST:PORT`. Port 0 takes a free one.
    pub fn redis(self, address: impl Into<String>) -> ServerBuilder {
        ServerBuilder { redis: Some(address.into()), ..self }
    }

    /// Swaps this database, from 1 to 15, with database 0 on the Redis port. A client that selects
    /// none then has [atomic keys](chordal::atomic), and not the sets.
    pub fn redis_database(self, database: u8) -> ServerBuilder {
        ServerBuilder { redis_database: database, ..self }
    }

    /// Serves the HTTP API, the dashboard and the metrics at this `HOST:PORT`.
    pub fn http(self, address: impl Into<String>) -> ServerBuilder {
        ServerBuilder { http: Some(address.into()), ..self }
    }

    /// Has both fronts ask for one of the tokens in this file. Each has a line, and may be followed
    /// by `read-only` or `metrics-only`.
    pub fn token_file(self, path: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder { token_file: Some(path.into()), ..self }
    }

    /// Serves both over TLS, with the certificate chain and the private key in these PEM files.
    pub fn tls(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder { tls_files: Some((chain.into(), key.into())), ..self }
    }

    /// Whether a front may listen beyond loopback without a token. By default that is refused.
    pub fn insecure(self, insecure: bool) -> ServerBuilder {
        ServerBuilder { insecure, ..self }
    }

    /// The ring's secret, if it has one. The dashboard needs it to ask other members about themselves.
    pub fn secret(self, secret: Secret) -> ServerBuilder {
        ServerBuilder { secret: Some(secret), ..self }
    }

    /// The node's data directory, if it has one, so that its size is among the metrics.
    pub fn data(self, path: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder { data: Some(path.into()), ..self }
    }

    /// Adds a counter of the program's own to the metrics. `read` is called at each scrape.
    #[doc(hidden)]
    pub fn counter(
        mut self,
        name: &'static str,
        help: &'static str,
        read: fn() -> u64,
    ) -> ServerBuilder {
        self.counters.push(Counter { name, help, read });
        self
    }

    /// Opens the ports, and serves them in the background. Until a node is [attached](Server::attach),
    /// clients are told that it is loading. So this may come before the node's own start.
    pub async fn start(self) -> Result<Server, Error> {
        if self.redis_database >= DATABASES {
            return Err(Error(format!(
                "the Redis databases are 0 to 15, not {}",
                self.redis_database
            )));
        }
        let (token, tls) = (self.read_token()?, self.read_certificate()?);
        let is_guarded = self.insecure || token.is_some();
        let open = async |flag, address: &Option<String>| match address {
            Some(address) => {
                Listener::open(flag, address, is_guarded).await.map(Some).map_err(error)
            }
            None => Ok(None),
        };
        let (redis, http) =
            (open("--redis", &self.redis).await?, open("--http", &self.http).await?);
        let front = Arc::new(Front {
            handle: SetOnce::new(),
            data: self.data.clone(),
            secret: watch::Sender::new(self.secret.clone()),
            tokens: watch::Sender::new(token),
            tls: watch::Sender::new(tls),
            metrics: Metrics::new(self.counters.clone()).map_err(error)?,
            redis_database: self.redis_database,
        });
        let address = |listener: &Option<Listener>| listener.as_ref().map(|it| it.address);
        let (redis, http, listeners) =
            (address(&redis), address(&http), serve(&front, redis, http));
        Ok(Server { settings: self, front, redis, http, _listeners: listeners })
    }

    fn read_token(&self) -> Result<Option<Tokens>, Error> {
        let tokens = self.token_file.as_deref().map(Tokens::read).transpose().map_err(error)?;
        Ok(tokens.inspect(|it| tracing::info!("the tokens are {}", it.tally())))
    }

    fn read_certificate(&self) -> Result<Option<TlsAcceptor>, Error> {
        let read = |(chain, key): &(PathBuf, PathBuf)| certificate::read(chain, key);
        self.tls_files.as_ref().map(read).transpose().map_err(error)
    }
}

impl Server {
    /// The default settings, which open no port.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// Serves requests through this handle, with its timeout and consistency. Only the first counts.
    pub fn attach(&self, handle: Handle) {
        _ = self.front.handle.set(handle);
    }

    /// Where Redis clients connect.
    pub fn redis_address(&self) -> Option<SocketAddr> {
        self.redis
    }

    /// Where HTTP clients connect.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http
    }

    /// Where the dashboard is. The API and `/metrics` are under it.
    pub fn http_url(&self) -> Option<String> {
        let scheme = if self.settings.tls_files.is_some() { "https" } else { "http" };
        self.http.map(|address| format!("{scheme}://{address}/"))
    }

    /// The ring's [secret](ServerBuilder::secret) has changed.
    pub fn set_secret(&self, secret: &Secret) {
        self.front.secret.send_replace(Some(secret.clone()));
    }

    /// Reads the token file again, and returns whether there is one. After an error the old tokens
    /// stay. Connections whose token has gone, or has lost rights, are closed.
    pub async fn reload_token(&self) -> Result<bool, Error> {
        let settings = self.settings.clone();
        let token = spawn_blocking(move || settings.read_token()).await.map_err(error)??;
        Ok(self.front.tokens.send_replace(token).is_some())
    }

    /// The same for the TLS certificate and its key.
    pub async fn reload_certificate(&self) -> Result<bool, Error> {
        let settings = self.settings.clone();
        let tls = spawn_blocking(move || settings.read_certificate()).await.map_err(error)??;
        Ok(self.front.tls.send_replace(tls).is_some())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("redis", &self.redis).field("http", &self.http).finish()
    }
}

/// It is no `async fn`, so the fronts are compiled in this crate, and not in the one that awaits them.
fn serve(front: &Arc<Front>, redis: Option<Listener>, http: Option<Listener>) -> JoinSet<()> {
    let mut listeners = JoinSet::new();
    if let Some(listener) = redis {
        listeners.spawn(after_quick_start(front.clone(), redis::serve(listener, front.clone())));
    }
    if let Some(listener) = http {
        listeners.spawn(after_quick_start(front.clone(), http::serve(listener, front.clone())));
    }
    listeners
}

async fn after_quick_start(front: Arc<Front>, serving: impl Future<Output = ()>) {
    _ = tokio::time::timeout(QUICK_START, front.handle.wait()).await;
    serving.await;
}

fn error(cause: impl Into<anyhow::Error>) -> Error {
    Error(format!("{:#}", cause.into()))
}
