//! A member's successor and predecessor lists, kept as in Pamela Zave's correction of Chord
//! ("Reasoning about identifier spaces", 2017): each list is the neighbour on that side, followed by
//! that neighbour's own list.
//!
//! A change is also passed on at once, so it need not wait for a round of `stabilize` at each node.

use crate::ids::neighbourhood::Side;
use crate::membership_messages::{Message, Neighbours};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{Broken, List, Neighbourhood, Peer, Rng, invariant};

pub(super) struct Lists {
    around: Neighbourhood,
    /// The lists as the neighbours were last told them, and their version.
    published: Neighbourhood,
    version: u64,
    /// What was last copied from the neighbour on each side.
    copied: [Option<Copied>; 2],
}

#[derive(Clone, Copy)]
struct Copied {
    version: u64,
    /// The neighbour named this node as its own neighbour.
    is_mutual: bool,
}

impl Lists {
    pub fn new(random: &mut Rng, around: Neighbourhood) -> Lists {
        let version = u64::from(random.u32(..)) << 32;
        Lists { around, published: Neighbourhood::default(), version, copied: [None; 2] }
    }

    pub fn around(&self) -> &Neighbourhood {
        &self.around
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn is_acknowledged(&self) -> bool {
        self.copied[Side::Successors as usize].is_none_or(|copied| copied.is_mutual)
    }

    /// The version of the neighbour's lists that calls for no further step, if there is one.
    pub fn known_version(&self, side: Side) -> Option<u64> {
        self.copied[side as usize].filter(|copied| copied.is_mutual).map(|copied| copied.version)
    }

    /// Makes `peer` the neighbour on this side.
    pub fn adopt(&mut self, env: &Env, side: Side, peer: Peer) {
        let list = self.around.list_mut(side);
        let candidates = [&peer].into_iter().chain(list.onward(&env.me));
        *list = List::gather(env.me.id, side, env.config.list_length, candidates);
        self.copied[side as usize] = None;
    }

    /// Takes over the list of `from`, if that is the neighbour on this side and no later message of
    /// its has overtaken this one. Returns whether it did.
    pub fn copy(&mut self, env: &Env, side: Side, from: &Peer, theirs: &Neighbours) -> bool {
        let (list, copied) = (self.around.list_mut(side), &mut self.copied[side as usize]);
        if list.head() != Some(from) || copied.is_some_and(|it| theirs.is_older_than(it.version)) {
            return false;
        }
        let candidates = [from].into_iter().chain(theirs.list(side).onward(from));
        *list = List::gather(env.me.id, side, env.config.list_length, candidates);
        let is_mutual = theirs.list(side.opposite()).head() == Some(&env.me);
        *copied = Some(Copied { version: theirs.version, is_mutual });
        true
    }

    /// Has the lists copied again if they show `neighbour` in another zone. They may have come
    /// through a node of release 0.1.0, which passes no zone on.
    pub fn check_zone(&mut self, neighbour: &Peer) {
        for side in Side::BOTH {
            let head = self.around.list(side).head();
            if head.is_some_and(|it| it == neighbour && it.zone != neighbour.zone) {
                self.copied[side as usize] = None;
            }
        }
    }

    /// Takes the nodes off the head of a list that are dead, and returns them.
    pub fn drop_head(&mut self, side: Side, is_dead: impl Fn(&Peer) -> bool) -> Vec<Peer> {
        let peers = &mut self.around.list_mut(side).peers;
        let dead = peers.iter().take_while(|peer| is_dead(peer)).count();
        if dead > 0 {
            self.copied[side as usize] = None;
        }
        peers.drain(..dead).collect()
    }

    /// With no successor left, starts from the farthest live predecessor, and `stabilize` walks
    /// back from there. With no predecessor left, waits to be notified.
    /// Returns whether there was no successor.
    pub fn fill_if_empty(&mut self, is_dead: impl Fn(&Peer) -> bool) -> bool {
        let Neighbourhood { predecessors, successors, .. } = &mut self.around;
        let had_no_successor = successors.peers.is_empty();
        if had_no_successor {
            let alive = predecessors.peers.iter().rfind(|peer| !is_dead(peer));
            *successors = List { peers: Vec::from_iter(alive.cloned()), whole: alive.is_none() };
        }
        if predecessors.peers.is_empty() {
            predecessors.whole = successors.peers.is_empty();
        }
        had_no_successor
    }

    /// Tells the neighbours of any change in the lists, and says whether there was one.
    pub fn publish(&mut self, out: &mut Outbox, is_dead: impl Fn(&Peer) -> bool) -> bool {
        if self.around == self.published {
            return false;
        }
        self.version = self.version.wrapping_add(1);
        let old = std::mem::replace(&mut self.published, self.around.clone());
        let is_new = |side| old.list(side).head() != self.around.list(side).head();
        let mut audience = Vec::new();
        for side in Side::BOTH {
            // A neighbour copies the list that leads away from it.
            if is_new(side) || old.list(side.opposite()) != self.around.list(side.opposite()) {
                audience.extend(self.around.list(side).head());
            }
        }
        // The former predecessor has a new successor to find.
        if is_new(Side::Predecessors) {
            audience.extend(old.predecessor().filter(|peer| !is_dead(peer)));
        }
        audience.dedup();
        audience.into_iter().for_each(|peer| self.tell(out, peer));
        true
    }

    pub fn tell(&self, out: &mut Outbox, peer: &Peer) {
        let Neighbourhood { predecessors, successors, .. } = self.around.clone();
        let neighbours = Neighbours { version: self.version, predecessors, successors };
        out.send(peer, Message::Neighbours(neighbours));
    }

    pub fn check_invariants(&self, env: &Env) -> Result<(), Broken> {
        invariant("the lists are this node's", self.around.node == env.me)?;
        invariant("every change of the lists has been told", self.around == self.published)?;
        self.around.check_invariants(env.config.list_length)
    }
}
