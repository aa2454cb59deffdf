//! What a node is told when it starts.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chordal_ring::custom::CustomRouting;
use chordal_ring::{CachePolicy, Id, Network, Part, Routing, Timing, ZONE_REACH};

/// With fewer, a group of atomic keys would stop at any one failure.
const FEWEST_VOTERS: usize = 3;
/// The lists of every routing reach this far, so all nodes choose voters alike.
const WIDEST_WINDOW: usize = 8;

/// A replica at the edge of a window must see the other edge, even while its lists lack some dead nodes.
const ZONED_LIST_LENGTH: usize = 2 * ZONE_REACH + 8;

/// A node's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where other nodes reach this one.
    pub address: Arc<str>,
    /// The zone that it may fail together with.
    pub zone: Option<Arc<str>>,
    /// What its program tells the others of itself.
    pub member_data: Bytes,
    /// The node's id. Without one it takes the id on its disk, or else a balanced one.
    pub id: Option<Id>,
    /// Whether to take the SHA-1 of its address in place of a balanced id.
    pub hashes_address: bool,
    /// The addresses to join through. With none, a new node founds a ring.
    pub seeds: Vec<Arc<str>>,
    /// The ring's name.
    pub ring: String,
    /// How many nodes keep each key.
    pub copies: usize,
    /// The fewest copies with which it acknowledges a write.
    pub min_copies: usize,
    /// How long a node may be away, in the ring's running time, and so how long tombstones are kept.
    pub grace: Duration,
    /// Whether its storage outlives it.
    pub has_disk: bool,
    /// Whether its disk reports a batch as written before a power cut can no longer take it.
    pub defers_syncs: bool,
    /// Whether its storage has lost writes that it had synced, and so cannot vouch for any arc.
    pub has_lost_writes: bool,
    /// Whether the node stores anything, or only routes, as in an experiment on routing.
    pub stores: bool,
    /// If not, it ignores all about atomic keys, as release 0.1.0 does. The simulator mixes such nodes in.
    pub knows_atomic_keys: bool,
    /// How it finds owners.
    pub routing: Routing,
    /// In place of that.
    pub custom_routing: Option<CustomRouting>,
    /// Parts to add to those of the routing.
    pub extra_parts: Vec<Part>,
    /// How fit it is to be a super node. The highest in a cell is chosen.
    pub capacity: u32,
    /// The eviction policy of its cache of locations.
    pub cache: CachePolicy,
    /// In place of the routing's own [list length](Self::list_length).
    pub successors: Option<usize>,
    /// The width of ids, which is the number of fingers.
    pub bits: u32,
    /// How often things happen in the ring.
    pub timing: Timing,
    /// The same in the store.
    pub store_timing: chordal_store::Timing,
    /// And for atomic keys.
    pub atomic_timing: chordal_atomic::Timing,
}

impl Config {
    /// The defaults, for a node at this address.
    pub fn new(address: impl Into<Arc<str>>) -> Config {
        Config {
            address: address.into(),
            zone: None,
            member_data: Bytes::new(),
            id: None,
            hashes_address: false,
            seeds: Vec::new(),
            ring: "chordal".into(),
            copies: 3,
            min_copies: 1,
            grace: Duration::from_secs(7 * 24 * 3600),
            has_disk: true,
            defers_syncs: false,
            has_lost_writes: false,
            stores: true,
            knows_atomic_keys: true,
            routing: Routing::default(),
            custom_routing: None,
            extra_parts: Vec::new(),
            capacity: 0,
            cache: CachePolicy::default(),
            successors: None,
            bits: Id::BITS,
            timing: Timing::of(Network::default()),
            store_timing: chordal_store::Timing::of(Network::default()),
            atomic_timing: chordal_atomic::Timing::of(Network::default()),
        }
    }

    /// Sets all periods and timeouts for this kind of network.
    pub fn set_network(&mut self, network: Network) {
        (self.timing, self.store_timing) =
            (Timing::of(network), chordal_store::Timing::of(network));
        self.atomic_timing = chordal_atomic::Timing::of(network);
    }

    /// The length of the successor list, and of the predecessor list.
    pub fn list_length(&self) -> usize {
        let usual = || chordal_ring::Config::new(self.routing).list_length;
        let needed = if self.zone.is_some() { ZONED_LIST_LENGTH } else { self.copies };
        self.successors.unwrap_or_else(usual).max(needed)
    }

    /// Those of its settings that Chord itself has.
    pub fn for_ring(&self) -> chordal_ring::Config {
        chordal_ring::Config {
            seeds: self.seeds.clone(),
            bits: self.bits,
            list_length: self.list_length(),
            copies: self.copies,
            routing: self.routing,
            custom_routing: self.custom_routing.clone(),
            extra_parts: self.extra_parts.clone(),
            capacity: self.capacity,
            cache: self.cache,
            timing: self.timing,
        }
    }

    pub(crate) fn for_atomic(&self, has_lost_writes: bool) -> chordal_atomic::Config {
        let voters = self.copies.max(FEWEST_VOTERS);
        chordal_atomic::Config {
            seeds: self.seeds.clone(),
            voters,
            min_voters: self.min_copies,
            window: self.list_length().min(WIDEST_WINDOW).max(voters),
            has_disk: self.has_disk,
            has_lost_writes,
            timing: self.atomic_timing,
        }
    }

    pub(crate) fn for_store(&self) -> chordal_store::Config {
        chordal_store::Config {
            copies: self.copies,
            min_copies: self.min_copies,
            grace: self.grace,
            has_disk: self.has_disk,
            defers_syncs: self.defers_syncs,
            has_lost_writes: self.has_lost_writes,
            timing: self.store_timing,
        }
    }
}
