//! Leaving for good: step out of the ring, hand everything off, and only then stop.

use chordal_atomic::Atomic;
use chordal_ring::{Chord, Pending, Time, Tokens};
use chordal_store::Store;
use chordal_store::client::{RequestId, Ticket};

use super::identity::Identity;
use super::outbox::Outbox;
use crate::Event;
use crate::client::FailureKind::{Refused, Unavailable, Unknown};
use crate::client::Outcome;

const MAX_WAITING: usize = 64;

pub(super) struct Departure {
    phase: Phase,
    tokens: Tokens,
    waiting: Pending<RequestId>,
}

/// ```text
/// Staying --a request--> HandingOff --all is taken--> Syncing --> the node stops
///    ^--nobody takes the data--'
/// ```
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Staying,
    /// Since then.
    HandingOff(Time),
    /// Its disk has yet to record that it has left, or a client to learn what has come of an atomic write.
    Syncing,
}

impl Departure {
    pub fn new(tokens: Tokens) -> Departure {
        Departure { phase: Phase::Staying, tokens, waiting: Pending::default() }
    }

    pub fn request<P>(
        &mut self,
        now: Time,
        out: &mut Outbox,
        chord: &mut Chord<P>,
        ticket: Ticket,
    ) {
        match chord.neighbourhood() {
            Some(around) if around.others().next().is_none() => {
                let why = "this is the last node of its ring, so it has nobody to hand its data to";
                return out.reply(ticket.request, Refused.because(why));
            }
            Some(_) => {
                chord.leave();
                self.phase = Phase::HandingOff(now);
            }
            None if self.phase != Phase::Staying && self.waiting.len() < MAX_WAITING => {}
            None => {
                return out.reply(ticket.request, Unavailable.because("the node is not in a ring"));
            }
        }
        self.waiting.insert(self.tokens.take(), ticket.deadline, ticket.request);
    }

    pub fn deadline(&self) -> Time {
        self.waiting.deadline()
    }

    /// Takes the departure to its next phase, if it can. Returns whether it did.
    pub fn advance<P>(
        &mut self,
        now: Time,
        out: &mut Outbox,
        identity: &Identity,
        chord: &mut Chord<P>,
        store: &mut Store,
        atomic: Option<&mut Atomic>,
    ) -> bool {
        while let Some((_, request)) = self.waiting.pop_due(now) {
            let why = "the node is still handing over, and will stop when it is done";
            out.reply(request, Unknown.because(why));
        }
        match self.phase {
            Phase::HandingOff(_)
                if store.has_handed_off()
                    && atomic.as_ref().is_none_or(|it| it.has_handed_off()) =>
            {
                atomic.into_iter().for_each(Atomic::close);
                identity.end(store.disk_mut(), chord.remembered());
                self.phase = Phase::Syncing;
            }
            Phase::HandingOff(since) => {
                let of_groups = atomic.and_then(|it| it.handoff_obstacle(since));
                let Some(why) = store.handoff_obstacle().or(of_groups) else { return false };
                // Somebody has to keep the data.
                chord.rejoin();
                self.end(out, &Unavailable.because(format!("{why}, so it stays")).into());
            }
            Phase::Syncing if atomic.is_some_and(|it| it.has_open_writes()) => return false,
            // Others have all its data, so a broken disk is no reason to stay.
            Phase::Syncing if store.disk().is_synced() || store.is_disk_stuck() => {
                self.end(out, &Outcome::Done);
                out.report(Event::Left);
            }
            Phase::Staying | Phase::Syncing => return false,
        }
        true
    }

    fn end(&mut self, out: &mut Outbox, outcome: &Outcome) {
        self.phase = Phase::Staying;
        for request in self.waiting.extract(|_| true) {
            out.reply(request, outcome.clone());
        }
    }
}
