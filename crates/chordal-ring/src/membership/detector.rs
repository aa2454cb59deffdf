//! The failure detector: a node is dead once it has missed enough heartbeats in a row. A heartbeat
//! is a [`Message::GetNeighbours`], repeated until it is answered.
//!
//! It counts heartbeats and not seconds, so a node that was itself paused blames nobody.

use super::lists::Lists;
use crate::ids::neighbourhood::Side;
use crate::membership_messages::Message;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{Neighbourhood, Peer, Rng, Time};

/// After this many have been missed, each also goes through a third node, as SWIM's indirect probe.
const INDIRECT_AFTER: u32 = 3;

#[derive(Default)]
pub(super) struct Detector {
    awaited: Vec<Awaited>,
}

/// A node that has not answered yet.
struct Awaited {
    peer: Peer,
    missed: u32,
    is_dead: bool,
    /// When to ask again. For a dead node it is when the verdict lapses, since it may come back.
    due: Time,
}

impl Detector {
    /// Asks the neighbour on this side for its lists, unless there is none.
    pub fn ask_neighbour(&mut self, env: &Env, out: &mut Outbox, lists: &Lists, side: Side) {
        if let Some(neighbour) = lists.around().list(side).head() {
            self.ask(env, out, neighbour, lists.known_version(side));
        }
    }

    /// Asks `peer` for its lists, again and again until it answers.
    pub fn ask(&mut self, env: &Env, out: &mut Outbox, peer: &Peer, known: Option<u64>) {
        if self.find(peer).is_none() {
            out.send(peer, Message::GetNeighbours { known });
            let due = env.retry_time();
            self.awaited.push(Awaited { peer: peer.clone(), missed: 0, is_dead: false, due });
        }
    }

    pub fn heard_from(&mut self, peer: &Peer) {
        self.awaited.retain(|it| it.peer != *peer);
    }

    pub fn declare_dead(&mut self, env: &Env, peer: &Peer) {
        self.heard_from(peer);
        let due = env.retry_time();
        self.awaited.push(Awaited { peer: peer.clone(), missed: 0, is_dead: true, due });
    }

    pub fn missed(&self, peer: &Peer) -> u32 {
        self.find(peer).map_or(0, |it| it.missed)
    }

    pub fn is_dead(&self, peer: &Peer) -> bool {
        self.find(peer).is_some_and(|it| it.is_dead)
    }

    pub fn deadline(&self) -> Time {
        self.awaited.iter().map(|it| it.due).min().unwrap_or(Time::NEVER)
    }

    /// A node that `is_unreachable` itself blames nobody for the silence.
    pub fn tick(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        around: &Neighbourhood,
        is_unreachable: bool,
    ) {
        const HEARTBEAT: Message = Message::GetNeighbours { known: None };
        self.awaited.retain(|it| !it.is_dead || it.due > env.now);
        for silent in self.awaited.iter_mut().filter(|it| it.due <= env.now) {
            silent.missed = if is_unreachable { INDIRECT_AFTER } else { silent.missed + 1 };
            silent.is_dead = silent.missed >= env.config.timing.dead_after;
            silent.due = env.retry_time();
            out.send(&silent.peer, HEARTBEAT);
            if silent.missed >= INDIRECT_AFTER {
                // Whether it accepts the connection tells whose fault this is: see `reachability.rs`.
                out.probe(&silent.peer.address);
                let mut others: Vec<_> = around.others().filter(|it| **it != silent.peer).collect();
                // A node of release 0.1.0 would drop the zones from the lists that it carries.
                if others.iter().any(|it| it.zone.is_some()) {
                    others.retain(|it| it.zone.is_some());
                }
                if let Some(via) = random.choice(others) {
                    out.send_indirectly(via, &silent.peer, HEARTBEAT);
                }
            }
        }
    }

    fn find(&self, peer: &Peer) -> Option<&Awaited> {
        self.awaited.iter().find(|it| it.peer == *peer)
    }
}
