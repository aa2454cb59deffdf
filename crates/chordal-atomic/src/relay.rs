//! Passing word of the key space round the ring. Where ids crowd together, a node may be in no group's
//! window, and so have only its predecessor to hear it from.

use chordal_ring::{Id, Peer, Time};

use crate::SpaceId;
use crate::protocol::env::Env;
use crate::protocol::messages::Kind;
use crate::protocol::outbox::Outbox;

#[derive(Default)]
pub(crate) struct Relay {
    /// What it has last told, and to whom.
    told: Option<(SpaceId, Id)>,
    repeat_at: Time,
}

impl Relay {
    pub fn deadline(&self) -> Time {
        self.told.map_or(Time::NEVER, |_| self.repeat_at)
    }

    /// Every message names its sender's space, so a greeting is enough.
    pub fn tick(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        space: Option<SpaceId>,
        successor: Option<&Peer>,
    ) {
        let due = space.zip(successor.map(|it| it.id));
        let is_news = std::mem::replace(&mut self.told, due) != due;
        if let (Some(_), Some(successor)) = (space, successor)
            && (is_news || self.repeat_at <= env.now)
        {
            self.repeat_at = env.now + env.timing().announce;
            out.send(successor, Kind::Hello(false));
        }
    }
}
