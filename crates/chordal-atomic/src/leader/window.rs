//! A group's *window*: the nodes from the end of its span on. Its voters are chosen among them, and they
//! are told where it is, so that a lookup leads to it.

use chordal_ring::{Neighbourhood, Peer, Time};
use chordal_store::Segment;

use crate::model::span::id_of;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{GroupId, Seeker};

#[derive(Default)]
pub(super) struct Window {
    pub nodes: Vec<Peer>,
    /// When the next lookup may be made.
    look_up_at: Time,
    /// Whether the ring has changed since.
    is_stale: bool,
}

impl Window {
    /// Takes it from the node's own lists if they reach, and else looks it up now and then. Returns
    /// whether it has changed.
    pub fn refresh(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        around: Option<&Neighbourhood>,
        group: GroupId,
    ) -> bool {
        let end = group.span.last();
        if let Some(segment) = around.and_then(|it| Segment::of(it, id_of(end), env.config.window))
        {
            self.is_stale = false;
            return self.set(segment.replicas);
        }
        if self.look_up_at <= env.now {
            self.look_up_at = env.now + env.timing().settle;
            out.look_up(env, Seeker::Leader(group), end);
        }
        false
    }

    /// Returns whether it has changed.
    pub fn located(&mut self, env: &Env, owner: &Neighbourhood) -> bool {
        self.is_stale = false;
        self.set(nodes_from(env, owner).cloned().collect())
    }

    pub fn ring_changed(&mut self) {
        (self.is_stale, self.look_up_at) = (true, Time::ZERO);
    }

    pub fn is_known(&self) -> bool {
        !self.nodes.is_empty() && !self.is_stale
    }

    fn set(&mut self, nodes: Vec<Peer>) -> bool {
        std::mem::replace(&mut self.nodes, nodes) != self.nodes
    }
}

/// The window that begins at `owner`.
pub(crate) fn nodes_from<'a>(
    env: &Env,
    owner: &'a Neighbourhood,
) -> impl Iterator<Item = &'a Peer> {
    [&owner.node].into_iter().chain(&owner.successors.peers).take(env.config.window)
}
