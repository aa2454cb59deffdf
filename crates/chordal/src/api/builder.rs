//! A node's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chordal_core::Config;
use chordal_ring::custom::CustomRouting;
use futures_util::FutureExt;
use tokio::task::JoinError;

use crate::net::Transport;
use crate::{
    CachePolicy, Error, Id, LocalNetwork, Network, Node, Request, Routing, Secret, SyncPolicy,
    disk, driver,
};

const DEFAULT_CACHE_BYTES: usize = 256 << 20;

/// The settings of a [`Node`] that is yet to start.
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeBuilder {
    settings: driver::Settings,
    secret: Option<Secret>,
}

impl Node {
    /// The default settings: a new ring, in memory, on `127.0.0.1:4242`.
    pub fn builder() -> NodeBuilder {
        NodeBuilder::new()
    }
}

impl NodeBuilder {
    fn new() -> NodeBuilder {
        let settings = driver::Settings {
            listen: "127.0.0.1:4242".into(),
            advertise: None,
            transport: Transport::Tcp,
            insecure: false,
            has_own_thread: false,
            handler: None,
            data: None,
            disk: disk::Settings { sync: SyncPolicy::default(), cache_bytes: DEFAULT_CACHE_BYTES },
            config: Config::new(""),
        };
        NodeBuilder { settings, secret: None }
    }

    /// The `HOST:PORT` to listen on, for peers and clients alike. Port 0 takes a free one, and the
    /// host `*` every address.
    /// The default is `127.0.0.1:4242`.
    pub fn listen(mut self, address: impl Into<String>) -> NodeBuilder {
        self.settings.listen = address.into();
        self
    }

    /// The `HOST:PORT` at which other nodes reach this one, if it is not the one that it listens on.
    pub fn advertise(mut self, address: impl Into<String>) -> NodeBuilder {
        self.settings.advertise = Some(address.into());
        self
    }

    /// Has all traffic use mutual TLS, with peers and clients that have this secret and no others.
    pub fn secret(self, secret: Secret) -> NodeBuilder {
        NodeBuilder { secret: Some(secret), ..self }
    }

    /// Allows listening beyond loopback without a [secret](Self::secret). Anyone who can reach the
    /// port can then read and change all data.
    pub fn insecure(mut self, allowed: bool) -> NodeBuilder {
        self.settings.insecure = allowed;
        self
    }

    /// Runs the node on a network inside this process, where any name is an address.
    pub fn in_process(mut self, network: &LocalNetwork, name: impl Into<String>) -> NodeBuilder {
        let name = name.into();
        self.settings.transport = Transport::Local(network.seen_from(&name));
        self.listen(name)
    }

    /// The nodes to join through. It tries them until one answers as a member of a ring.
    ///
    /// A new node founds a ring if the list is empty, or if its own address is first in the list
    /// and no other is in a ring. A node with data from an earlier run finds its ring by itself.
    pub fn join(mut self, seeds: impl IntoIterator<Item = impl AsRef<str>>) -> NodeBuilder {
        self.settings.config.seeds = seeds.into_iter().map(|seed| seed.as_ref().into()).collect();
        self
    }

    /// Keeps the node's data in this directory, which is locked while it runs. Without one, the
    /// data is kept in memory.
    pub fn data(mut self, directory: impl Into<PathBuf>) -> NodeBuilder {
        self.settings.data = Some(directory.into());
        self
    }

    /// When writes reach the disk. By default, before they are acknowledged.
    pub fn sync(mut self, policy: SyncPolicy) -> NodeBuilder {
        self.settings.disk.sync = policy;
        self
    }

    /// The most memory that a node with a [directory](Self::data) keeps rows in: 256 MiB by
    /// default, and at least 4 MiB. Under writes its logs take up to twice this on the disk.
    pub fn row_cache(mut self, bytes: usize) -> NodeBuilder {
        self.settings.disk.cache_bytes = bytes;
        self
    }

    /// Gives the protocol a thread to itself, while its connections stay on the current runtime.
    /// That suits a busy node with cores to spare. By default it is a task like the others.
    pub fn own_thread(mut self, wanted: bool) -> NodeBuilder {
        self.settings.has_own_thread = wanted;
        self
    }

    /// The ring's name, `chordal` by default. Nodes with different names never mix.
    pub fn ring(mut self, name: impl Into<String>) -> NodeBuilder {
        self.settings.config.ring = name.into();
        self
    }

    /// The rack, room or data centre that the node may fail together with. Once all nodes have one,
    /// each key's copies are in different zones, and three zones outlast the loss of one.
    pub fn zone(mut self, name: impl AsRef<str>) -> NodeBuilder {
        self.settings.config.zone = Some(name.as_ref().into());
        self
    }

    /// How many nodes keep each key: 3 by default, at most [`MAX_COPIES`](crate::MAX_COPIES). All nodes must agree.
    pub fn copies(mut self, copies: usize) -> NodeBuilder {
        self.settings.config.copies = copies;
        self
    }

    /// The fewest copies with which the node acknowledges a write. With the default of 1, a node
    /// that sees no peer goes on taking writes. With 2 it refuses them.
    pub fn min_copies(mut self, copies: usize) -> NodeBuilder {
        self.settings.config.min_copies = copies;
        self
    }

    /// How long a node may be away and still come back with its data: 7 days of the ring's running
    /// time by default. Removed and expired values take up room for a quarter longer than this.
    /// Give all nodes the same: that of the node with the lowest id holds.
    pub fn grace(mut self, period: Duration) -> NodeBuilder {
        self.settings.config.grace = period;
        self
    }

    /// Has a new node take the SHA-1 of its address as its id.
    pub fn hashed_id(mut self) -> NodeBuilder {
        self.settings.config.hashes_address = true;
        self
    }

    /// The node's id. By default a new node asks the ring for one that evens out the load.
    pub fn id(mut self, id: Id) -> NodeBuilder {
        self.settings.config.id = Some(id);
        self
    }

    /// How the node finds owners. [`Routing::Fast`] by default.
    pub fn routing(mut self, routing: Routing) -> NodeBuilder {
        self.settings.config.routing = routing;
        self
    }

    /// Has it use a [routing of your own](crate::routing). [`routing`](Self::routing) then gives only the length of its lists.
    pub fn custom_routing(mut self, routing: CustomRouting) -> NodeBuilder {
        self.settings.config.custom_routing = Some(routing);
        self
    }

    /// Up to 256 bytes that others see as this [member's](crate::Member::data), such as the port of its service.
    pub fn member_data(mut self, data: impl AsRef<[u8]>) -> NodeBuilder {
        self.settings.config.member_data = Bytes::copy_from_slice(data.as_ref());
        self
    }

    /// What the node does when it is [asked](crate::Handle::ask) about a key that it owns, or hears a
    /// [broadcast](crate::Handle::broadcast), whose reply is dropped.
    ///
    /// Each request is a task of its own, which runs to its end unless the node stops. Past 1,024 of those, or
    /// 64 MiB, askers wait and broadcasts are missed.
    pub fn handler<F>(
        mut self,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> NodeBuilder
    where
        F: Future<Output: Into<Bytes>> + Send + 'static,
    {
        self.settings.handler = Some(driver::Handler(Arc::new(move |request| {
            handler(request).map(Into::into).boxed()
        })));
        self
    }

    /// Like [`handler`](Self::handler), for a function that may block. Each request has a thread.
    pub fn blocking_handler<R: Into<Bytes>>(
        self,
        handler: impl Fn(Request) -> R + Send + Sync + 'static,
    ) -> NodeBuilder {
        let handler = Arc::new(handler);
        self.handler(move |request| {
            let handler = handler.clone();
            async move {
                match tokio::task::spawn_blocking(move || handler(request).into())
                    .await
                    .map_err(JoinError::try_into_panic)
                {
                    Ok(reply) => reply,
                    Err(Ok(panic)) => std::panic::resume_unwind(panic),
                    // The runtime is ending, and this task with it.
                    Err(Err(_)) => std::future::pending().await,
                }
            }
        })
    }

    /// How fit the node is to be a super node in [`Routing::Improved`]: the highest in a cell is
    /// chosen. 0 by default.
    pub fn capacity(mut self, capacity: u32) -> NodeBuilder {
        self.settings.config.capacity = capacity;
        self
    }

    /// What the node's cache of 1,024 locations lets go.
    pub fn cache(mut self, policy: CachePolicy) -> NodeBuilder {
        self.settings.config.cache = policy;
        self
    }

    /// The kind of network to set periods and timeouts for. [`Network::Lan`] by default.
    pub fn network(mut self, network: Network) -> NodeBuilder {
        self.settings.config.set_network(network);
        self
    }

    /// Opens the port and the data, and starts the node on the current tokio runtime.
    /// It goes on to join in the background, and requests made meanwhile wait for that.
    pub async fn start(mut self) -> Result<Node, Error> {
        self.settings.check()?;
        if let (Some(secret), Transport::Tcp) = (&self.secret, &self.settings.transport) {
            self.settings.transport = Transport::secured(secret)?;
        }
        driver::start(self.settings).await.map(Node::new)
    }
}
