//! The finger table, and the periodic task that fixes it.
//!
//! Finger `i` is the first node at or after `id + 2^i`. Most fingers repeat the one before, so the
//! table keeps each node once, and a sweep skips the fingers that the last answer settled.

use std::time::Duration;

use super::Query;
use super::next_hop::Hop;
use crate::context::Context;
use crate::wire::ring::Neighbourhood;
use crate::{Id, IdArc, Peer, Time};

pub(super) struct Fingers {
    /// Nearest first.
    nodes: Vec<Peer>,
    sweep: Sweep,
    /// Between sweeps. It grows while they find nothing new.
    pause: Duration,
}

#[derive(Clone, Copy)]
enum Sweep {
    Resting {
        until: Time,
    },
    /// The finger at distance `2^exponent` is the next to fix.
    At {
        exponent: u32,
    },
    Asking {
        exponent: u32,
    },
}

impl Fingers {
    pub fn new() -> Fingers {
        Fingers {
            nodes: Vec::new(),
            sweep: Sweep::Resting { until: Time::NEVER },
            pause: Duration::ZERO,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Peer> {
        self.nodes.iter()
    }

    pub fn deadline(&self) -> Time {
        match self.sweep {
            Sweep::Resting { until } => until,
            Sweep::At { .. } | Sweep::Asking { .. } => Time::NEVER,
        }
    }

    /// Takes what the successor list shows, and sweeps soon for the rest.
    pub fn ring_changed(&mut self, cx: &mut Context, around: Option<&Neighbourhood>) {
        let Some(around) = around else { return *self = Fingers::new() };
        self.copy_successors(cx, around);
        self.sweep_soon(cx);
    }

    pub fn forget(&mut self, cx: &mut Context, silent: &Peer) {
        if let Some(index) = self.nodes.iter().position(|node| node == silent) {
            self.nodes.remove(index);
            self.sweep_soon(cx);
        }
    }

    /// The paper's `fix_fingers`: the lookup that the sweep needs next, if it is time for one.
    pub fn next_query(&mut self, cx: &mut Context, around: &Neighbourhood) -> Option<Query> {
        let exponent = match self.sweep {
            Sweep::Resting { until } if until <= cx.now => self.copy_successors(cx, around),
            Sweep::At { exponent } => exponent,
            Sweep::Resting { .. } | Sweep::Asking { .. } => return None,
        };
        if exponent >= Id::BITS {
            self.pause = (self.pause * 2).min(cx.config.timing.fix_fingers);
            self.sweep = Sweep::Resting { until: cx.about(self.pause) };
            return None;
        }
        self.sweep = Sweep::Asking { exponent };
        // The present finger is usually still right, and confirms that in one hop.
        let (me, distance) = (cx.me.id, Id::power_of_two(exponent));
        let present = self.nodes.iter().find(|node| (node.id - me).bit_length() == exponent + 1);
        let query = Query::new(me + distance, cx.now + cx.config.timing.patience() * 2);
        Some(Query { via: present.cloned().map(Hop::to_owner), ..query })
    }

    /// The answer to the last query, if it got one.
    pub fn answered(&mut self, cx: &Context, owner: Option<Peer>) {
        if let Sweep::Asking { exponent } = self.sweep {
            let exponent = owner.map_or(exponent + 1, |owner| self.set(cx, exponent, &owner));
            self.sweep = Sweep::At { exponent };
        }
    }

    /// Sets the fingers within reach of the successor list. Returns the first exponent beyond it.
    fn copy_successors(&mut self, cx: &Context, around: &Neighbourhood) -> u32 {
        let mut exponent = Id::BITS - cx.config.bits;
        for successor in around.successors.onward(&around.node) {
            let start = cx.me.id + Id::power_of_two(exponent);
            if exponent < Id::BITS && IdArc::new(cx.me.id, successor.id).contains(start) {
                exponent = self.set(cx, exponent, successor);
            }
        }
        exponent
    }

    /// Makes `owner` the finger at `2^exponent`, and every later one that starts at or before it.
    /// Returns the next exponent after those.
    fn set(&mut self, cx: &Context, exponent: u32, owner: &Peer) -> u32 {
        let reach = |node: &Peer| (node.id - cx.me.id).bit_length();
        // An owner nearer than the start lies all the way round: no node is that far away.
        let owner = Some(owner).filter(|owner| reach(owner) > exponent);
        let next = owner.map_or(Id::BITS, reach);
        let first = self.nodes.partition_point(|node| reach(node) <= exponent);
        let end = self.nodes.partition_point(|node| reach(node) <= next);
        if !self.nodes[first..end].iter().eq(owner) {
            self.nodes.splice(first..end, owner.cloned());
            self.pause = cx.config.timing.stabilise;
        }
        next
    }

    fn sweep_soon(&mut self, cx: &mut Context) {
        self.pause = cx.config.timing.stabilise;
        if let Sweep::Resting { until } = &mut self.sweep {
            *until = cx.about(self.pause).min(*until);
        }
    }
}
