//! Where messages enter the node: they are unwrapped if relayed, screened by the GC epoch that they
//! show, and made plain.

use chordal_ring::Peer;
use chordal_store::Fallible;

use super::layers::Layers;
use super::outbox::Sender;
use crate::wire::{Body, Message};

impl Layers {
    /// Takes a message from the network, if its sender's GC epoch allows.
    pub fn receive(&mut self, carrier: Peer, message: Message) -> Fallible {
        let receiver = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
        let Some((from, message)) = self.out.unwrap_relayed(receiver, carrier, message) else {
            return Ok(());
        };
        self.chord.heard_from(&from);
        // A timeline is heard from anyone, since it decides who else is.
        if message.is_gossip() {
            self.deliver(from.clone(), message)?;
            let held = self.quarantine.release(self.now, &from, |tag| self.store.knows(tag));
            return held.into_iter().try_for_each(|message| self.deliver(from.clone(), message));
        }
        // Atomic keys have no tombstones, and a replica that has been away just catches up.
        if !self.stores || message.is_atomic() || self.store.admits(&from, message.tag()) {
            return self.deliver(from, message);
        }
        self.quarantine.hold(self.now, from, message);
        Ok(())
    }

    fn deliver(&mut self, from: Peer, message: Message) -> Fallible {
        let Some(mut body) = message.into_body() else { return Ok(()) };
        // The answer may get through only by relay, which takes whole pages alone.
        if let Body::Store(message) = &mut body
            && self.out.has_relay_to(self.now, &from)
        {
            message.forbid_omissions();
        }
        self.dispatch(from, body)
    }
}
