//! The paper's `create`, `stabilize`, `notify` and `check_predecessor`.
//!
//! A member judges only its two neighbours, and learns of every other change through them.

use super::detector::Detector;
use super::lists::Lists;
use super::{Notice, eviction, merge};
use crate::ids::neighbourhood::Side::{Predecessors, Successors};
use crate::membership_messages::{Message, Neighbours};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{Broken, Neighbourhood, Peer, Rng, Time};

/// A node that is in a ring.
pub(crate) struct Member {
    lists: Lists,
    detector: Detector,
    next_stabilize: Time,
    next_check: Time,
}

impl Member {
    /// The paper's `create`: a ring of one, in which the node is its own successor.
    pub fn create(env: &Env, random: &mut Rng) -> Member {
        Member::new(env, random, Neighbourhood::alone(env.me.clone()))
    }

    /// The paper's `stabilize`, first half: asks the successor for its predecessor, which comes
    /// with the rest of its lists. [`Self::finish_stabilize`] is the second half.
    pub fn stabilize(&mut self, env: &Env, out: &mut Outbox) {
        self.detector.ask_neighbour(env, out, &self.lists, Successors);
    }

    /// If a node lies between this one and its successor, asks that one for its lists. If not, and the
    /// successor does not name this node as its predecessor, notifies it.
    fn finish_stabilize(
        env: &Env,
        out: &mut Outbox,
        successor: &Peer,
        theirs: &Neighbours,
    ) -> Option<Notice> {
        if let Some(closer) = theirs.closer_successor(env.me.id, successor.id) {
            // The paper adopts it at once. Zave shows that it may be dead, so it must answer first.
            out.send(closer, Message::GetNeighbours { known: None });
            return None;
        }
        match theirs.predecessors.head() {
            Some(predecessor) if *predecessor == env.me => return None,
            // Another node may have taken this one's place, from a copy of its directory.
            Some(twin) if twin.id == env.me.id => out.send(twin, Message::Probe),
            _ => out.send(successor, Message::Notify),
        }
        Some(Notice::Displaced)
    }

    /// The paper's `notify`: `candidate` thinks that it might be this node's predecessor.
    pub fn notify(&mut self, env: &Env, out: &mut Outbox, candidate: Peer) {
        if self.around().is_closer(Predecessors, &candidate) {
            self.heard_from(&candidate);
            self.lists.adopt(env, Predecessors, candidate);
        } else {
            // The lists show it who is closer.
            self.lists.tell(out, &candidate);
        }
    }

    /// The paper's `check_predecessor`. If that stays silent, the next in the list takes over.
    pub fn check_predecessor(&mut self, env: &Env, out: &mut Outbox) {
        self.detector.ask_neighbour(env, out, &self.lists, Predecessors);
    }

    /// `from` has sent its lists, as an answer or because they have changed. If it is closer than the
    /// successor, it is adopted as that, and `stabilize` goes on with it.
    pub fn neighbours_came(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        from: &Peer,
        theirs: &Neighbours,
    ) -> Option<Notice> {
        self.heard_from(from);
        eviction::follow_neighbour(env, out, &self.lists, &mut self.detector, from, theirs);
        let mut former_successor = None;
        if self.around().is_closer(Successors, from) {
            former_successor = self.around().successor().cloned();
            self.lists.adopt(env, Successors, from.clone());
        }
        if self.lists.copy(env, Predecessors, from, theirs) {
            merge::remind_predecessor(env, out, from, theirs);
        }
        if !self.lists.copy(env, Successors, from, theirs) {
            return None;
        }
        if let Some(former) = former_successor {
            merge::pass_on_former_successor(out, self.around(), former);
        }
        Member::finish_stabilize(env, out, from, theirs)
    }

    /// Runs the periodic tasks that are due.
    pub fn tick(&mut self, env: &Env, random: &mut Rng, out: &mut Outbox, is_unreachable: bool) {
        self.detector.tick(env, random, out, self.lists.around(), is_unreachable);
        if self.next_stabilize <= env.now {
            self.next_stabilize = env.now.jittered(env.config.timing.stabilize, random);
            self.stabilize(env, out);
        }
        if self.next_check <= env.now {
            self.next_check = env.now.jittered(env.config.timing.stabilize, random);
            self.check_predecessor(env, out);
        }
        eviction::look_past_suspects(env, out, &self.lists, &mut self.detector);
    }

    pub fn deadline(&self) -> Time {
        self.next_stabilize.min(self.next_check).min(self.detector.deadline())
    }

    /// A member with these lists.
    pub fn new(env: &Env, random: &mut Rng, around: Neighbourhood) -> Member {
        Member {
            lists: Lists::new(random, around),
            detector: Detector::default(),
            next_stabilize: env.now.jittered(env.config.timing.stabilize, random),
            next_check: env.now.jittered(env.config.timing.stabilize, random),
        }
    }

    pub fn around(&self) -> &Neighbourhood {
        self.lists.around()
    }

    /// Whether the successor, if it has spoken, named this node as its predecessor.
    pub fn is_acknowledged(&self) -> bool {
        self.lists.is_acknowledged()
    }

    /// Answers [`Message::GetNeighbours`].
    pub fn tell_neighbours(&self, out: &mut Outbox, asker: &Peer, known: Option<u64>) {
        if known == Some(self.lists.version()) {
            out.send(asker, Message::Unchanged);
        } else {
            self.lists.tell(out, asker);
        }
    }

    /// `from` has answered that its lists are as before.
    pub fn unchanged(&mut self, from: &Peer) {
        self.heard_from(from);
        self.lists.check_zone(from);
    }

    pub fn heard_from(&mut self, peer: &Peer) {
        self.detector.heard_from(peer);
    }

    /// `peer` has left, or nothing listens at its address.
    pub fn gone(&mut self, env: &Env, peer: &Peer) {
        if self.around().lists(peer) {
            self.detector.declare_dead(env, peer);
        }
    }

    /// Takes dead neighbours off the lists, and returns them.
    pub fn drop_the_dead(&mut self, env: &Env, out: &mut Outbox) -> Vec<Peer> {
        eviction::drop_the_dead(env, out, &mut self.lists, &mut self.detector)
    }

    /// Tells the neighbours of any change in the lists, and says whether there was one.
    pub fn publish(&mut self, out: &mut Outbox) -> bool {
        self.lists.publish(out, |peer| self.detector.is_dead(peer))
    }

    pub fn check_invariants(&self, env: &Env) -> Result<(), Broken> {
        self.lists.check_invariants(env)?;
        eviction::check_invariants(&self.lists, &self.detector)
    }
}
