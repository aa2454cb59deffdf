//! The routing decision: the paper's `find_successor` and `closest_preceding_node`.

use super::fingers::Fingers;
use crate::wire::ring::Neighbourhood;
use crate::wire::routing::Lookup;
use crate::{IdArc, Peer};

/// Where a lookup goes next.
#[derive(Clone, Debug)]
pub(crate) struct Hop {
    pub to: Peer,
    /// Whether `to` is taken for the owner.
    pub last: bool,
}

impl Hop {
    pub fn towards(to: Peer) -> Hop {
        Hop { to, last: false }
    }

    pub fn to_owner(to: Peer) -> Hop {
        Hop { to, last: true }
    }
}

/// The next hop, which is this node itself if it owns the target. `None` at a dead end.
///
/// `last` says that the node before took this one for the owner.
pub(super) fn next_hop(
    around: &Neighbourhood,
    fingers: &Fingers,
    lookup: &Lookup,
    last: bool,
) -> Option<Hop> {
    let (me, target) = (&around.node, lookup.target);
    let alive = |peer: &&Peer| *peer == me || !lookup.avoid.contains(&peer.id);

    let mut predecessors = around.predecessors.onward(me).filter(alive).peekable();
    let owns =
        predecessors.peek().is_some_and(|before| IdArc::new(before.id, me.id).contains(target));
    if owns || target == me.id {
        return Some(Hop::to_owner(me.clone()));
    }
    if last {
        // The sender had not heard of a node that joined just behind us.
        let from_target = IdArc::starting_at(target, me.id);
        let owner =
            predecessors.take_while(|peer| *peer != me && from_target.contains(peer.id)).last();
        return Some(Hop::to_owner(owner.unwrap_or(me).clone()));
    }

    let successor = around.successors.onward(me).find(alive);
    if let Some(owner) = successor.filter(|next| IdArc::new(me.id, next.id).contains(target)) {
        return Some(Hop::to_owner(owner.clone()));
    }
    let preceding = fingers
        .nodes()
        .filter(alive)
        .chain(successor)
        .filter(|peer| peer.id.is_between(me.id, target));
    preceding.max_by_key(|peer| peer.id - me.id).cloned().map(Hop::towards)
}
