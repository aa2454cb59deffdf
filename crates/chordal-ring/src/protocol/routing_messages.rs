//! The messages of lookups, and those that keep routing tables up.

use crate::{Id, IdArc, Neighbourhood, Peer, Token};

/// A message about who owns an id.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// One hop of a lookup. It is answered with `Ack`.
    FindSuccessor(Box<FindSuccessor>),
    /// The hop with this token has arrived.
    Ack(Token),
    /// The owner's answer, sent straight to the asker.
    Found(Box<Found>),
    /// Measures a round trip. A member answers with `Pong`.
    Ping(Ping),
    /// The answer, in which the sender describes itself.
    Pong(Box<Pong>),
    /// Send up to this many of your fingers. It is answered with `Fingers`.
    GetFingers(u32),
    /// Nearest to the sender first.
    Fingers(Vec<Finger>),
    /// Count me in the landmark cluster with this id, which you own. It is answered with `Cluster`.
    Enrol(Id),
    /// The nodes that enrolled last.
    Cluster(Vec<Peer>),
    /// The result of a lookup, for a super node's cache. It is not answered.
    Location(Location),
}

/// One hop of a lookup.
#[derive(Clone, Debug, PartialEq)]
pub struct FindSuccessor {
    /// Pairs it with its `Ack`.
    pub hop: Token,
    /// What is passed on.
    pub lookup: Lookup,
    /// Why the sender chose the receiver.
    pub rule: Rule,
}

/// A search for the owner of an id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lookup {
    /// Pairs it with its `Found`.
    pub token: Token,
    /// Who gets the answer.
    pub asker: Peer,
    /// The id whose owner is wanted.
    pub target: Id,
    /// Nodes to route around, because they did not acknowledge it.
    pub avoid: Vec<Id>,
    /// How many of the owner's successors the asker wants to know.
    pub successors: u32,
    /// Whether to fill in the trail's path and rules.
    pub trace: bool,
    /// What it has been through.
    pub trail: Trail,
    /// It is for the tables or the ring, and stays clear of super nodes and caches.
    pub upkeep: bool,
    /// A table or cache has named a wrong owner, so only lists may name one from here on.
    pub misled: bool,
    /// It has met a node that routes only clockwise, so no node may send it past the target.
    pub clockwise: bool,
    /// The notes of a custom routing.
    pub memo: Vec<u8>,
}

/// What a lookup has been through.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trail {
    /// The hops that arrived.
    pub hops: u32,
    /// Those that were not acknowledged.
    pub timeouts: u32,
    /// The asker, then each node that the lookup reached.
    pub path: Vec<Peer>,
    /// The reason for each hop of the path.
    pub rules: Vec<Rule>,
    /// A cache named the owner, and was right.
    pub cache_hit: bool,
}

/// Why a hop was taken. The last three take the receiver for the owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    /// It is the closest preceding finger.
    #[default]
    Finger,
    /// It is in the successor or predecessor list.
    List,
    /// It is physically near, in `improved` routing.
    Neighbour,
    /// It may have the owner in its cache.
    SuperNode,
    /// It is physically near, in `fast` routing.
    NearEntry,
    /// It is the first hop of an asker that is outside its ring.
    Contact,
    /// The lists show it to be the owner.
    OwnerByList,
    /// The routing table does.
    OwnerByTable,
    /// The cache does.
    OwnerByCache,
}

/// The answer to a lookup.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// That of the lookup.
    pub token: Token,
    /// The owner, its predecessors back to at least the first before the target, and some successors.
    pub owner: Neighbourhood,
    /// What the lookup has been through.
    pub trail: Trail,
}

/// Measures a round trip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ping {
    /// By the sender's clock. It comes back, so nothing has to be remembered meanwhile.
    pub sent_at_us: u64,
    /// Present if the sender wants suggestions.
    pub nearby: Option<NearbyQuery>,
}

/// Suggest nodes that may be physically near me.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NearbyQuery {
    /// Where their ids should lie.
    pub arc: IdArc,
    /// My round trip to you.
    pub round_trip_us: u32,
    /// The round trip that they would have to beat.
    pub to_beat_us: u32,
}

/// A member's answer to a ping.
#[derive(Clone, Debug, PartialEq)]
pub struct Pong {
    /// As in the ping.
    pub sent_at_us: u64,
    /// The sender owns the ids after this one.
    pub predecessor: Option<Id>,
    /// How far its predecessor list reaches, as a share of the ring.
    pub reach_back: f32,
    /// The same for its successor list.
    pub reach_forward: f32,
    /// How fit it is to be a super node.
    pub capacity: u32,
    /// That of its cell.
    pub super_node: Option<Peer>,
    /// The answer to a [`NearbyQuery`].
    pub suggestions: Vec<Peer>,
}

/// A row of a finger table.
#[derive(Clone, Debug, PartialEq)]
pub struct Finger {
    /// The id that was looked up.
    pub start: Id,
    /// The first node at or after it.
    pub node: Peer,
}

/// Where an arc of ids was found.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// The arc begins after this id.
    pub predecessor: Id,
    /// It ends with this node's.
    pub owner: Peer,
}

impl Lookup {
    /// Whether `peer` has not yet failed this lookup.
    pub(crate) fn allows(&self, peer: &Peer) -> bool {
        !self.avoid.contains(&peer.id)
    }
}

impl Location {
    pub(crate) fn arc(&self) -> IdArc {
        IdArc::new(self.predecessor, self.owner.id)
    }
}

impl Rule {
    /// Why a hop was taken, in a few words.
    pub fn reason(self) -> &'static str {
        match self {
            Rule::Finger => "finger",
            Rule::List => "listed node",
            Rule::Neighbour => "neighbour",
            Rule::SuperNode => "super node",
            Rule::NearEntry => "near entry",
            Rule::Contact => "contact",
            Rule::OwnerByList => "owner, by the lists",
            Rule::OwnerByTable => "owner, by the table",
            Rule::OwnerByCache => "owner, by the cache",
        }
    }

    /// Whether the sender takes the receiver for the owner.
    pub(crate) fn names_owner(self) -> bool {
        matches!(self, Rule::OwnerByList | Rule::OwnerByTable | Rule::OwnerByCache)
    }
}
