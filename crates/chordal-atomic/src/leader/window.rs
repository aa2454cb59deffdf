//! A group's *window*: the nodes from the end of its span on. Its voters are chosen among them, and they
//! are told where it is, so that a lookup leads to it. With zones, the voters are chosen as replicas are.

use chordal_ring::{Neighbourhood, Peer, Time};
use chordal_store::Segment;
use chordal_store::zones::Zoning;

use crate::directory::Directory;
use crate::model::span::id_of;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{GroupId, Position, Seeker, Span, VoterId};

#[derive(Default)]
pub(super) struct Window {
    pub nodes: Vec<Peer>,
    /// Which of them should lead.
    leader: usize,
    /// With zones: the nodes that could be voters, best first.
    ranking: Vec<Peer>,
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
        if let Some(around) = around
            && let Some(segment) = Segment::in_a_row(around, id_of(end), env.config.window)
            && self.rank(around, end)
        {
            (self.is_stale, self.leader) =
                (false, leader_among(&segment.replicas, around, end).unwrap_or(0));
            return self.set(segment.replicas);
        }
        if self.look_up_at <= env.now {
            self.look_up_at = env.now + env.timing().settle;
            out.look_up(env, Seeker::Leader(group), end);
        }
        false
    }

    /// Returns whether it has changed.
    pub fn located(&mut self, env: &Env, owner: &Neighbourhood, span: Span) -> bool {
        (self.is_stale, self.leader) = (!self.rank(owner, span.last()), 0);
        self.set(nodes_from(env, owner).cloned().collect())
    }

    pub fn ring_changed(&mut self) {
        (self.is_stale, self.look_up_at) = (true, Time::ZERO);
    }

    fn is_known(&self) -> bool {
        !self.nodes.is_empty() && !self.is_stale
    }

    /// The voters that the group should have, with the one that should lead first.
    pub fn choose(
        &self,
        env: &Env,
        out: &mut Outbox,
        directory: &mut Directory,
        span: Span,
    ) -> Option<Vec<VoterId>> {
        let has_zones = !self.ranking.is_empty();
        let nodes = if has_zones { &self.ranking } else { &self.nodes };
        let mut wanted =
            self.is_known().then(|| directory.choose(env, out, nodes, has_zones))??;
        if has_zones {
            // The zones take turns to lead.
            wanted.sort_by_key(|it| directory.peer_of(env, *it).and_then(|it| it.zone.clone()));
            let turn = span.number().checked_rem(wanted.len() as u64).unwrap_or(0);
            wanted.rotate_left(turn as usize);
            return Some(wanted);
        }
        let is_leader =
            |voter: &VoterId| directory.peer_of(env, *voter) == self.nodes.get(self.leader);
        if wanted.get(self.leader).is_some_and(is_leader) {
            wanted[..=self.leader].rotate_right(1);
        }
        Some(wanted)
    }

    /// Returns whether the lists tell how the nodes around `end` stand to zones.
    fn rank(&mut self, around: &Neighbourhood, end: Position) -> bool {
        let pieces = match Zoning::of(around, id_of(end)) {
            Zoning::Zoned(window) => window.rankings(),
            Zoning::Unzoned => Vec::new(),
            Zoning::Unknown => return false,
        };
        let piece = pieces.into_iter().find(|(arc, _)| arc.contains(id_of(end)));
        self.ranking = piece.into_iter().flat_map(|(_, nodes)| nodes).cloned().collect();
        true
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

/// The place in `window` of the node that should lead the span which ends at `end`.
///
/// Gaps between nodes differ by a factor of two, and sums of three gaps much less. So each node is
/// moved back to the mean of its id and its two predecessors', and the first at or after `end` leads.
fn leader_among(window: &[Peer], around: &Neighbourhood, end: Position) -> Option<usize> {
    let [first, second, _, ..] = window else { return None };
    let known = around
        .predecessors
        .peers
        .iter()
        .rev()
        .chain([&around.node])
        .chain(&around.successors.peers);
    let known = Vec::from_iter(known);
    let &[farther, nearer, _] = known.windows(3).find(|it| it[2] == first)? else { return None };
    let ahead = |peer: &Peer| u128::from(peer.id.to_number(64).wrapping_sub(end));
    let behind = |peer: &Peer| (1 << 64) - ahead(peer);
    let is_past = [
        ahead(first) >= behind(nearer) + behind(farther),
        ahead(first) + ahead(second) >= behind(nearer),
        true,
    ];
    is_past.iter().position(|it| *it)
}
