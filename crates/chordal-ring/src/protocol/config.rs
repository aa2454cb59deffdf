//! What a node is told when it starts.

use std::sync::Arc;

use super::custom::CustomRouting;
use crate::base::named::named;
use crate::{Id, Network, Timing};

/// A node's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The addresses to join through. With none, a new node creates a ring.
    pub seeds: Vec<Arc<str>>,
    /// The width of ids: the paper's `m`, and the number of fingers.
    pub bits: u32,
    /// The length of the successor list, the paper's `r`, and of the predecessor list.
    pub list_length: usize,
    /// How many nodes in a row keep each key. Balanced ids even out the load that follows from it.
    pub copies: usize,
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
    /// How often things happen.
    pub timing: Timing,
}

impl Config {
    /// The defaults for this routing.
    pub fn new(routing: Routing) -> Config {
        Config {
            seeds: Vec::new(),
            bits: Id::BITS,
            list_length: if routing == Routing::Fast { 22 } else { 8 },
            copies: 1,
            routing,
            custom_routing: None,
            extra_parts: Vec::new(),
            capacity: 0,
            cache: CachePolicy::default(),
            timing: Timing::of(Network::default()),
        }
    }

    pub(crate) fn routing_name(&self) -> &'static str {
        self.custom_routing.as_ref().map_or(self.routing.name(), CustomRouting::name)
    }

    /// Whether it keeps a table of physically near neighbours.
    pub fn has_neighbours(&self) -> bool {
        self.has_part(Part::Neighbours) || self.has_part(Part::SuperNodes)
    }

    pub(crate) fn has_part(&self, part: Part) -> bool {
        self.routing.parts().contains(&part) || self.extra_parts.contains(&part)
    }
}

/// How a node finds the owner of an id. The nodes of one ring need not agree on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Routing {
    /// Chord as published: forward to the closest finger before the key.
    Classic,
    /// Classic, with fingers borrowed from across the ring, and a shortcut to a finger that owns the key.
    Extended,
    /// Extended, with a table of physically near neighbours, and super nodes that cache locations.
    Improved,
    /// Near nodes in both directions, and the hop that is expected to cost the least time.
    #[default]
    Fast,
}
named!(Routing: Classic = "classic", Extended = "extended", Improved = "improved", Fast = "fast");

/// One improvement of classic routing. `Fast` has tables of its own, and takes none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Go straight to a node that is known to own the key.
    Shortcut,
    /// Route by the whole successor list.
    Successors,
    /// Fill the places of repeated fingers with those of a node across the ring.
    Extension,
    /// Route by physically near nodes too.
    Neighbours,
    /// Ask the most capable neighbour's cache first. It brings `Neighbours` with it.
    SuperNodes,
}
named!(Part: Shortcut = "shortcut", Successors = "successors", Extension = "extension",
    Neighbours = "neighbours", SuperNodes = "super-nodes");

/// Which location a full cache lets go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CachePolicy {
    /// The one that was used longest ago.
    #[default]
    Lru,
    /// The one that came first.
    Fifo,
}
named!(CachePolicy: Lru = "lru", Fifo = "fifo");

impl Routing {
    fn parts(self) -> &'static [Part] {
        match self {
            Routing::Classic | Routing::Fast => &[],
            Routing::Extended => &[Part::Shortcut, Part::Extension],
            Routing::Improved => {
                &[Part::Shortcut, Part::Extension, Part::Neighbours, Part::SuperNodes]
            }
        }
    }
}
