//! Passing word of the key space round the ring. Where ids crowd together, a node may be in no group's
//! window, and so have only its predecessors to hear it from.

use chordal_ring::{Id, Peer, Time};

use crate::SpaceId;
use crate::directory::Directory;
use crate::protocol::env::Env;
use crate::protocol::messages::Kind;
use crate::protocol::outbox::Outbox;

#[derive(Default)]
pub(crate) struct Herald {
    /// What it has last told, and its successor then.
    told: Option<(SpaceId, Id)>,
    repeat_at: Time,
}

impl Herald {
    pub fn deadline(&self) -> Time {
        self.told.map_or(Time::NEVER, |_| self.repeat_at)
    }

    /// Every message names its sender's space, so a greeting is enough.
    pub fn tick(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        directory: &Directory,
        space: Option<SpaceId>,
        successors: &[Peer],
    ) {
        let due = space.zip(successors.first().map(|it| it.id));
        let is_news = std::mem::replace(&mut self.told, due) != due;
        if due.is_none() || !(is_news || self.repeat_at <= env.now) {
            return;
        }
        self.repeat_at = env.now + env.timing().announce;
        // One that has not answered lately may be of release 0.1.0, which passes nothing on.
        for peer in successors.iter().take(env.config.window) {
            out.send(peer, Kind::Hello(true));
            if directory.has_heard_from(env, peer, env.timing().announce * 2) {
                return;
            }
        }
    }
}
