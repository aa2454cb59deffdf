//! A node's id and address.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Id;

/// A node: its id, and the address at which it can be reached. Those two tell nodes apart.
#[derive(Clone, Default, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// Its place on the ring.
    pub id: Id,
    /// Its `HOST:PORT`.
    pub address: Arc<str>,
    /// The rack, room or data centre that it may fail together with, if it has named one.
    pub zone: Option<Arc<str>>,
}

impl Peer {
    /// The node with this id at this address.
    #[doc(hidden)]
    pub fn new(id: Id, address: impl Into<Arc<str>>) -> Peer {
        Peer { id, address: address.into(), zone: None }
    }

    /// The same node in this zone.
    #[doc(hidden)]
    pub fn in_zone(self, zone: Option<Arc<str>>) -> Peer {
        Peer { zone, ..self }
    }
}

// Copies of one peer usually share their address, which then need not be read.
impl PartialEq for Peer {
    #[inline]
    fn eq(&self, other: &Peer) -> bool {
        self.id == other.id
            && (Arc::ptr_eq(&self.address, &other.address) || self.address == other.address)
    }
}

impl Ord for Peer {
    fn cmp(&self, other: &Peer) -> Ordering {
        self.id.cmp(&other.id).then_with(|| self.address.cmp(&other.address))
    }
}

impl PartialOrd for Peer {
    fn partial_cmp(&self, other: &Peer) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Peer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// The start of the id, and the address with any control characters escaped.
impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.8} {}", self.id, self.address.escape_debug())
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
