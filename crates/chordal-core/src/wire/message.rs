//! A message between nodes: an envelope, with the message of one layer inside.

use chordal_store::time_messages::EpochTag;

use super::convert::Encodes;
use super::generated::peer::message::Layer;
use super::generated::peer::{Absences, Echo, Message, Spread};
use super::generated::{ring, routing, store, time};

/// What a [`Message`] says, as a plain type.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// For the ring.
    Ring(chordal_ring::Message),
    /// For the store.
    Store(chordal_store::Message),
    /// For the atomic keys.
    Atomic(Box<chordal_atomic::Message>),
    /// A broadcast.
    Spread(Box<Spread>),
    /// The answers to one.
    Echo(Box<Echo>),
    /// Who has gone from the ring.
    Absences(Box<Absences>),
}

impl From<Body> for Message {
    fn from(body: Body) -> Message {
        use chordal_ring::Message::{Membership, Routing};
        use chordal_store::Message::{Data, Time};
        let layer = match body {
            Body::Ring(Membership(it)) => {
                Layer::Ring(ring::Message { kind: Some(Encodes::of(it)) })
            }
            Body::Ring(Routing(it)) => {
                Layer::Routing(routing::Message { kind: Some(Encodes::of(it)) })
            }
            Body::Store(Data(it)) => {
                Layer::Store(Box::new(store::Message { kind: Some(Encodes::of(it)) }))
            }
            Body::Store(Time(it)) => {
                Layer::Time(Box::new(time::Message { kind: Some(Encodes::of(it)) }))
            }
            Body::Atomic(it) => Layer::Atomic(it),
            Body::Spread(it) => Layer::Spread(it),
            Body::Echo(it) => Layer::Echo(it),
            Body::Absences(it) => Layer::Absences(it),
        };
        Message { layer: Some(layer), ..Message::default() }
    }
}

impl Message {
    /// What it says. It is `None` for a bare envelope, and for a kind from a later release.
    pub fn into_body(self) -> Option<Body> {
        Some(match self.layer? {
            Layer::Ring(it) => Body::Ring(chordal_ring::Message::Membership(it.kind?.plain())),
            Layer::Routing(it) => Body::Ring(chordal_ring::Message::Routing(it.kind?.plain())),
            Layer::Store(it) => Body::Store(chordal_store::Message::Data(it.kind?.plain())),
            Layer::Time(it) => Body::Store(chordal_store::Message::Time(it.kind?.plain())),
            Layer::Atomic(it) => Body::Atomic(it),
            Layer::Spread(it) => Body::Spread(it),
            Layer::Echo(it) => Body::Echo(it),
            Layer::Absences(it) => Body::Absences(it),
        })
    }

    /// What it shows of its sender's GC epochs.
    pub(crate) fn tag(&self) -> EpochTag {
        EpochTag { id: self.badge, extensions: self.extensions }
    }

    pub(crate) fn tagged(self, tag: EpochTag) -> Message {
        let is_for_the_store = matches!(self.layer, Some(Layer::Store(_)));
        Message { badge: tag.id, extensions: tag.extensions.filter(|_| is_for_the_store), ..self }
    }

    /// Whether it has its sender's timeline of GC epochs.
    pub(crate) fn is_gossip(&self) -> bool {
        let is_gossip =
            |it: &time::Message| matches!(it.kind, Some(time::message::Kind::Recount(_)));
        matches!(&self.layer, Some(Layer::Time(it)) if is_gossip(it))
    }

    /// Whether it is about atomic keys.
    pub fn is_atomic(&self) -> bool {
        matches!(self.layer, Some(Layer::Atomic(_)))
    }

    /// Whether it may have data, and so be large. Drivers keep it out of the way of pings.
    pub fn is_bulk(&self) -> bool {
        matches!(
            self.layer,
            Some(Layer::Store(_) | Layer::Atomic(_) | Layer::Spread(_) | Layer::Echo(_))
        )
    }

    /// Tells a message that measures a round trip how long it waited for a connection, so that
    /// only the network is measured.
    pub fn waited(&mut self, time: std::time::Duration) {
        let Some(Layer::Routing(message)) = &mut self.layer else { return };
        let sent_at_us = match &mut message.kind {
            Some(routing::message::Kind::Ping(ping)) => &mut ping.sent_at_us,
            Some(routing::message::Kind::Pong(pong)) => &mut pong.sent_at_us,
            _ => return,
        };
        *sent_at_us = sent_at_us.saturating_add(time.as_micros() as u64);
    }
}
