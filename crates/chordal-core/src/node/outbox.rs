//! Where messages leave the node. Here, and only here, they take their wire form, are tagged with
//! the GC epoch, and are relayed. The `Errand` of a relayed message says whether it opens a relay.

use std::collections::VecDeque;

use bytes::Bytes;
use chordal_ring::{Destination, Peer, Time, Timing, Token};
use chordal_store::client::RequestId;
use chordal_store::time_messages::EpochTag;

use super::relays::Relays;
use crate::Event;
use crate::client::{Brief, Outcome};
use crate::wire::peer::Relay;
use crate::wire::peer::relay::Errand;
use crate::wire::{Body, Message};

/// Something for the driver to do.
#[derive(Debug)]
pub enum Output {
    /// Send a message. It may be lost, late or out of order.
    Send(Destination, Message),
    /// Answer a request.
    Reply(RequestId, Outcome),
    /// Answer several that were [made together](crate::Node::request_all).
    Briefs(Vec<(RequestId, Brief)>),
    /// A broadcast has come. [Answer](crate::Node::answer) it with this token, be it with nothing.
    Heard(Token, Bytes),
    /// Take note.
    Event(Event),
}

/// What goes on the envelope of a message that is sent now.
#[derive(Clone, Copy)]
pub(super) struct Sender<'a> {
    pub me: &'a Peer,
    pub now: Time,
    pub tag: EpochTag,
}

pub(super) struct Outbox {
    outputs: VecDeque<Output>,
    /// Messages from this node to itself, which never reach the driver.
    loopback: VecDeque<Body>,
    relays: Relays,
}

impl Outbox {
    pub fn new(timing: &Timing) -> Outbox {
        let (outputs, loopback) = Default::default();
        Outbox { outputs, loopback, relays: Relays::new(timing) }
    }

    pub fn send(&mut self, sender: Sender, destination: Destination, body: Body) {
        if let Destination::Peer(to) = &destination {
            if to == sender.me {
                return self.loopback.push_back(body);
            }
            if let Some(via) = self.relays.via(sender.now, to.id)
                && !matches!(&body, Body::Store(it) if it.omits_entries())
            {
                self.relay(sender, via.clone(), to.clone(), Errand::Carry, body.clone().into());
            }
        }
        let message = Message::from(body).tagged(sender.tag);
        self.outputs.push_back(Output::Send(destination, message));
    }

    pub fn has_relay_to(&self, now: Time, peer: &Peer) -> bool {
        self.relays.via(now, peer.id).is_some()
    }

    /// Sends an indirect probe, which asks `to` to open a relay through `via`.
    pub fn send_indirectly(&mut self, sender: Sender, via: Peer, to: Peer, body: Body) {
        self.relay(sender, via, to, Errand::Open, body.into());
    }

    /// Returns a message that has come with its true sender, unless it is a needless copy, or is
    /// for another node and has been passed on.
    pub fn unwrap_relayed(
        &mut self,
        receiver: Sender,
        carrier: Peer,
        mut message: Message,
    ) -> Option<(Peer, Message)> {
        let Some(relay) = message.relay.take() else {
            self.relays.came_directly(receiver.now, carrier.id);
            return Some((carrier, message));
        };
        let (from, to) = (Peer::from(relay.from.clone()), Peer::from(relay.to.clone()));
        if to.id != receiver.me.id {
            // One step only, so that no message can go round for ever.
            if from == carrier {
                let message = Message { relay: Some(relay), ..message };
                self.outputs.push_back(Output::Send(Destination::Peer(to), message));
            }
            return None;
        }
        match relay.errand() {
            Errand::Carry => {
                return self.relays.needs_copy(receiver.now, from.id).then_some((from, message));
            }
            Errand::Open => {
                self.relay(
                    receiver,
                    carrier.clone(),
                    from.clone(),
                    Errand::Opened,
                    Message::default(),
                );
            }
            Errand::Opened => {}
        }
        self.relays.open(receiver.now, from.id, carrier);
        Some((from, message))
    }

    pub fn reply(&mut self, request: RequestId, outcome: impl Into<Outcome>) {
        self.outputs.push_back(Output::Reply(request, outcome.into()));
    }

    pub fn reply_briefly(&mut self, briefs: Vec<(RequestId, Brief)>) {
        self.outputs.push_back(Output::Briefs(briefs));
    }

    pub fn hear(&mut self, token: Token, payload: Bytes) {
        self.outputs.push_back(Output::Heard(token, payload));
    }

    pub fn report(&mut self, event: Event) {
        self.outputs.push_back(Output::Event(event));
    }

    pub fn pop_loopback(&mut self) -> Option<Body> {
        self.loopback.pop_front()
    }

    /// Once it is empty, it keeps room for no more than `idle_capacity` outputs.
    #[inline]
    pub fn pop(&mut self, idle_capacity: usize) -> Option<Output> {
        if self.outputs.is_empty() && self.outputs.capacity() > idle_capacity {
            self.outputs = VecDeque::with_capacity(idle_capacity);
        }
        self.outputs.pop_front()
    }

    fn relay(&mut self, sender: Sender, via: Peer, to: Peer, errand: Errand, message: Message) {
        let relay = Relay { from: sender.me.clone().into(), to: to.into(), errand: errand.into() };
        let message = Message { relay: Some(Box::new(relay)), ..message }.tagged(sender.tag);
        self.outputs.push_back(Output::Send(Destination::Peer(via), message));
    }
}

#[cfg(test)]
mod tests {
    use chordal_ring::{Id, Network};
    use chordal_store::data_messages::ReadAnswer;
    use chordal_store::{Omitted, Page};

    use super::*;

    #[test]
    fn a_page_that_leaves_entries_out_goes_through_no_carrier() {
        let [me, to, via] = ["a", "b", "c"].map(|name| Peer::new(Id::of(name), name));
        let sender = Sender { me: &me, now: Time::ZERO, tag: EpochTag::default() };
        let copies = |omitted| {
            let mut out = Outbox::new(&Timing::of(Network::Lan));
            out.relays.open(Time::ZERO, to.id, via.clone());
            let page = Some(Box::new(Page { omitted, ..Page::default() }));
            let answer = ReadAnswer { token: 1, page, takes_batches: true };
            out.send(sender, Destination::Peer(to.clone()), Body::Store(answer.into()));
            out.outputs.len()
        };
        assert_eq!([None, Some(Omitted::default())].map(copies), [2, 1]);
    }
}
