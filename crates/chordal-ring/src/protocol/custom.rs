//! What a routing from outside this crate has to do, and what it is shown.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{Id, Peer};

/// The most that a [`Step::memo`] may hold. A longer one is dropped.
pub const MAX_MEMO_BYTES: usize = 256;

/// One node's routing table. It only chooses the way: the node keeps the ring, answers for its own ids,
/// hands a lookup to its successor if that is the owner, and goes round silent nodes. So a poor
/// choice costs time, and never a wrong answer.
///
/// It is called on the protocol's thread, and must not block or panic.
pub trait RoutingTable: Send {
    /// The ids to look up in a round of upkeep. Rounds come soon after a change, and then ever more seldom.
    fn wanted(&mut self, here: &Vicinity) -> Vec<Id>;

    /// One of those ids has been found at `owner`, which has told its predecessor and its successors.
    fn found(&mut self, here: &Vicinity, id: Id, owner: &Vicinity);

    /// Where to send a lookup. With `None`, or after 128 hops, it goes to the closest known node before its target.
    fn next_hop(&self, here: &Vicinity, step: &mut Step) -> Option<Peer>;

    /// `peer` has not acknowledged a lookup.
    fn forget(&mut self, peer: &Peer);

    /// The nodes that it may choose from. They are pinged, for their timeouts, and carry broadcasts.
    fn entries(&self, here: &Vicinity) -> Vec<Peer>;
}

/// A node and those beside it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Vicinity<'a> {
    /// The node.
    pub node: &'a Peer,
    /// Those before it, nearest first.
    pub predecessors: &'a [Peer],
    /// Those after it, nearest first.
    pub successors: &'a [Peer],
}

/// A lookup at one node of its way.
#[non_exhaustive]
pub struct Step<'a> {
    /// The id whose owner is wanted.
    pub target: Id,
    /// The table's own notes, which travel with the lookup. They are empty at first, and may have
    /// come through, or from, a node with another routing.
    pub memo: &'a mut Vec<u8>,
    pub(crate) avoid: &'a [Id],
    pub(crate) round_trips: &'a dyn Fn(&Peer) -> Option<Duration>,
}

impl std::fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Step { target, memo, .. } = self;
        f.debug_struct("Step").field("target", target).field("memo", memo).finish_non_exhaustive()
    }
}

impl Step<'_> {
    /// Whether `peer` has not yet failed this lookup.
    pub fn allows(&self, peer: &Peer) -> bool {
        !self.avoid.contains(&peer.id)
    }

    /// From this node to `peer` and back, if that has been measured lately.
    pub fn round_trip(&self, peer: &Peer) -> Option<Duration> {
        (self.round_trips)(peer)
    }
}

/// A routing of your own: a name, and a way to make each node's table.
#[derive(Clone)]
pub struct CustomRouting {
    name: &'static str,
    pub(crate) new_table: Arc<dyn Fn() -> Box<dyn RoutingTable> + Send + Sync>,
}

impl CustomRouting {
    /// A node calls `new_table` whenever it joins a ring.
    pub fn new<T: RoutingTable + 'static>(
        name: &'static str,
        new_table: impl Fn() -> T + Send + Sync + 'static,
    ) -> CustomRouting {
        CustomRouting { name, new_table: Arc::new(move || Box::new(new_table())) }
    }

    /// Its name in reports.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl fmt::Debug for CustomRouting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
