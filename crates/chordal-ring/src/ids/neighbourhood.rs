//! A node with the nodes beside it. The paper keeps a successor list and one predecessor. We keep a
//! list on both sides, since a store must know whose keys a node has copies of.

use crate::{Broken, Id, IdArc, Peer, invariant};

/// With zones, an arc's copies are spread among its owner and this many nodes on each side.
pub const ZONE_REACH: usize = 16;

/// A node with the nodes on both sides of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbourhood {
    /// The node in the middle.
    pub node: Peer,
    /// Those before it. The first is the paper's `predecessor`.
    pub predecessors: List,
    /// Those after it. The first is the paper's `successor`.
    pub successors: List,
}

/// The nodes on one side of a node.
#[derive(Clone, Debug, Default, Eq)]
pub struct List {
    /// Nearest first.
    pub peers: Vec<Peer>,
    /// The list goes all the way round: the node itself would come next.
    pub whole: bool,
}

// A node that has changed its zone is the same node, and yet that is news for the lists.
impl PartialEq for List {
    fn eq(&self, other: &List) -> bool {
        let have_same_zones = || self.peers.iter().zip(&other.peers).all(|(a, b)| a.zone == b.zone);
        self.whole == other.whole && self.peers == other.peers && have_same_zones()
    }
}

/// Which way round the ring a list runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Predecessors,
    Successors,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Predecessors, Side::Successors];

    pub fn opposite(self) -> Side {
        match self {
            Side::Predecessors => Side::Successors,
            Side::Successors => Side::Predecessors,
        }
    }

    /// Whether going this way from `start` meets `id` strictly before `end`.
    fn meets(self, id: Id, start: Id, end: Id) -> bool {
        match self {
            Side::Successors => id.is_between(start, end),
            Side::Predecessors => id.is_between(end, start),
        }
    }
}

impl List {
    /// The list for the node `me` that starts with `candidates`, which run towards `side`.
    /// It ends where they come round to `me`, or at `length`.
    pub(crate) fn gather<'a>(
        me: Id,
        side: Side,
        length: usize,
        candidates: impl IntoIterator<Item = &'a Peer>,
    ) -> List {
        let mut peers: Vec<Peer> = Vec::with_capacity(length);
        for peer in candidates {
            if !side.meets(peer.id, peers.last().map_or(me, |last| last.id), me) {
                return List { peers, whole: true };
            }
            if peers.len() == length {
                break;
            }
            peers.push(peer.clone());
        }
        List { peers, whole: false }
    }

    /// The nodes that follow `node`, whose list this is. If it is whole, `node` comes last.
    pub fn onward<'a>(
        &'a self,
        node: &'a Peer,
    ) -> impl DoubleEndedIterator<Item = &'a Peer> + Clone {
        self.peers.iter().chain(self.whole.then_some(node))
    }

    /// The first `length` entries.
    pub(crate) fn shortened(&self, length: usize) -> List {
        let peers = self.peers.iter().take(length).cloned().collect();
        List { peers, whole: self.whole && self.peers.len() <= length }
    }

    pub(crate) fn head(&self) -> Option<&Peer> {
        self.peers.first()
    }
}

impl Neighbourhood {
    /// A ring of one.
    pub(crate) fn alone(node: Peer) -> Neighbourhood {
        let nobody = List { peers: Vec::new(), whole: true };
        Neighbourhood { node, predecessors: nobody.clone(), successors: nobody }
    }

    /// The next node clockwise, unless there is no other.
    pub fn successor(&self) -> Option<&Peer> {
        self.successors.head()
    }

    /// The node before this one, if that is known and is another.
    pub fn predecessor(&self) -> Option<&Peer> {
        self.predecessors.head()
    }

    /// The nodes in both lists. In a small ring some come twice.
    pub fn others(&self) -> impl Iterator<Item = &Peer> {
        self.successors.peers.iter().chain(&self.predecessors.peers)
    }

    /// The ids that this node owns, if it knows where they begin.
    pub fn owned(&self) -> Option<IdArc> {
        let predecessor = self.predecessors.onward(&self.node).next()?;
        Some(IdArc::new(predecessor.id, self.node.id))
    }

    /// Up to `count` nodes from each side, none of them twice.
    pub fn nearest(&self, count: usize) -> impl Iterator<Item = &Peer> {
        let ahead = self.successors.peers.iter().take(count);
        let behind = self.predecessors.peers.iter().take(count);
        ahead.clone().chain(behind.filter(move |peer| ahead.clone().all(|it| it != *peer)))
    }

    /// Whether the ring is so small that all its nodes are within [`ZONE_REACH`] of each other.
    pub fn is_all_within_reach(&self) -> bool {
        self.successors.whole && self.successors.peers.len() < 2 * ZONE_REACH
    }

    /// Whether `peer` would be in a list, if it were a member.
    pub fn would_list(&self, peer: &Peer) -> bool {
        let reaches = |side: Side| {
            let last = self.list(side).peers.last();
            last.is_some_and(|last| side.meets(peer.id, self.node.id, last.id))
        };
        self.successors.whole || Side::BOTH.into_iter().any(reaches)
    }

    /// Whether this node owns id 0. That node does the jobs that only one node of a ring should.
    pub fn owns_zero(&self) -> bool {
        self.predecessors.head().map_or(self.predecessors.whole, |peer| peer.id > self.node.id)
    }

    /// Whether `peer` is this node or in one of its lists.
    pub fn lists(&self, peer: &Peer) -> bool {
        *peer == self.node || self.others().any(|listed| listed == peer)
    }

    /// Whether `peer` is nearer on this side than any node that is listed there.
    pub(crate) fn is_closer(&self, side: Side, peer: &Peer) -> bool {
        side.meets(peer.id, self.node.id, self.list(side).head().unwrap_or(&self.node).id)
    }

    /// How far the lists reach back and forward, as shares of the ring.
    pub(crate) fn reach(&self) -> (f64, f64) {
        let me = self.node.id;
        let back = self.predecessors.peers.last().map_or(0.0, |last| (me - last.id).share());
        (back, self.successors.peers.last().map_or(0.0, |last| (last.id - me).share()))
    }

    pub(crate) fn check_invariants(&self, list_length: usize) -> Result<(), Broken> {
        for side in Side::BOTH {
            let (me, peers) = (self.node.id, &self.list(side).peers);
            let ids = || peers.iter().map(|peer| peer.id);
            let mut steps = [me].into_iter().chain(ids()).zip(ids());
            let is_ordered = steps.all(|(last, next)| side.meets(next, last, me));
            invariant("a list is in ring order, and stops short of its own node", is_ordered)?;
            invariant("a list is no longer than the list length", peers.len() <= list_length)?;
        }
        let has_successor = self.successor().is_some() || self.successors.whole;
        invariant("a member has a successor, if only itself", has_successor)
    }

    pub(crate) fn list(&self, side: Side) -> &List {
        match side {
            Side::Predecessors => &self.predecessors,
            Side::Successors => &self.successors,
        }
    }

    pub(crate) fn list_mut(&mut self, side: Side) -> &mut List {
        match side {
            Side::Predecessors => &mut self.predecessors,
            Side::Successors => &mut self.successors,
        }
    }
}
