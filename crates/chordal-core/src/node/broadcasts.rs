//! Broadcasts, as El-Ansary et al. do them on Chord. A node that is given an arc cuts it at the nodes
//! that it knows there, and gives each the part up to the next. So every member hears once, after
//! about log N steps, and the answers come back the same way. Where the lists go all round, that is one step.
//!
//! Nothing is sent again, so delivery is at most once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use chordal_ring::{Chord, Destination, Id, Peer, Pending, Rng, Time, Token, Tokens};
use chordal_store::client::RequestId;

use super::outbox::{Outbox, Sender};
use crate::client::Outcome;
use crate::wire::Body;
use crate::wire::peer::{Echo, Spread};

/// Answers beyond this are left out, so that an echo fits a frame.
const MAX_ANSWER_BYTES: usize = 8 << 20;
/// A relay may bring a message twice. This many are remembered.
const RECENT: usize = 1024;
/// How long a node counts as mute, in first patiences.
const MUTE_PATIENCES: u32 = 30;

pub(super) struct Broadcasts {
    patience: Duration,
    tokens: Tokens,
    open: Pending<Open>,
    /// Nodes that have not echoed, as those of 0.1.0 never do, with when to trust them again. None is
    /// waited for, or has to pass anything on.
    mute: BTreeMap<Id, Time>,
    recent: BTreeSet<(Id, Token)>,
    recent_in_order: VecDeque<(Id, Token)>,
}

/// Who is owed the answers.
pub(super) enum Origin {
    Client(RequestId),
    Parent(Peer, Token),
}

struct Open {
    origin: Origin,
    /// This node is among them until its driver has answered.
    awaited: Vec<Id>,
    answers: Vec<Bytes>,
    answer_bytes: usize,
}

impl Broadcasts {
    pub fn new(seed: u64, patience: Duration) -> Broadcasts {
        let (open, mute, recent, recent_in_order) = Default::default();
        let tokens = Tokens::new(&mut Rng::with_seed(seed.reverse_bits()));
        Broadcasts { patience, tokens, open, mute, recent, recent_in_order }
    }

    /// Has this node hear `spread`, and all after it up to its `until`.
    pub fn begin<A>(
        &mut self,
        sender: Sender,
        out: &mut Outbox,
        chord: &Chord<A>,
        origin: Origin,
        spread: Spread,
    ) {
        if let Origin::Parent(parent, token) = &origin
            && !self.is_new((parent.id, *token))
        {
            return;
        }
        let patience = Duration::from_millis(spread.patience_ms.into()).min(self.patience);
        let (token, until) = (self.tokens.take(), Id::from(spread.until));
        self.mute.retain(|_, until| *until > sender.now);
        let known = known_before(chord, until);
        // A mute node is left to the child before it, if there is one.
        let is_mute = |peer: &Peer| self.mute.contains_key(&peer.id);
        let (mute, rest) = known.split_at(known.iter().take_while(|it| is_mute(it)).count());
        let children = Vec::from_iter(rest.iter().filter(|it| !is_mute(it)));
        let ends = children.iter().skip(1).map(|it| it.id).chain([until]);
        let alone = mute.iter().map(|it| (it, it.id + Id::power_of_two(0)));
        for (peer, until) in alone.chain(children.iter().copied().zip(ends)) {
            let patience_ms = (patience * 3 / 4).as_millis() as u32;
            let part =
                Spread { token, payload: spread.payload.clone(), until: until.into(), patience_ms };
            out.send(sender, Destination::Peer(peer.clone()), Body::Spread(Box::new(part)));
        }
        let awaited = children.iter().map(|it| it.id).chain([sender.me.id]).collect();
        let open = Open { origin, awaited, answers: Vec::new(), answer_bytes: 0 };
        self.open.insert(token, sender.now + patience, open);
        out.hear(token, spread.payload);
    }

    pub fn echoed(&mut self, sender: Sender, out: &mut Outbox, from: Id, echo: Echo) {
        self.heard_from(from);
        let Some(open) = self.open.get_mut(echo.token).filter(|it| it.awaited.contains(&from))
        else {
            return;
        };
        open.awaited.retain(|it| *it != from);
        for answer in echo.answers {
            open.answer_bytes += answer.len() + 8;
            open.answers.extend((open.answer_bytes <= MAX_ANSWER_BYTES).then_some(answer));
        }
        if open.awaited.is_empty() {
            self.open.remove(echo.token).into_iter().for_each(|it| it.finish(sender, out));
        }
    }

    /// The node has shown that it is there, and of a release that echoes.
    #[inline]
    pub fn heard_from(&mut self, peer: Id) {
        self.mute.remove(&peer);
    }

    pub fn peer_is_gone(&mut self, sender: Sender, out: &mut Outbox, peer: Id) {
        self.silence(sender.now, peer);
        self.open.iter_mut().for_each(|it| it.awaited.retain(|it| *it != peer));
        self.open
            .extract(|it| it.awaited.is_empty())
            .into_iter()
            .for_each(|it| it.finish(sender, out));
    }

    pub fn tick(&mut self, sender: Sender, out: &mut Outbox) {
        while let Some((_, open)) = self.open.pop_due(sender.now) {
            open.awaited.iter().for_each(|peer| self.silence(sender.now, *peer));
            open.finish(sender, out);
        }
    }

    pub fn deadline(&self) -> Time {
        self.open.deadline()
    }

    fn silence(&mut self, now: Time, peer: Id) {
        self.mute.retain(|_, until| *until > now);
        self.mute.insert(peer, now + self.patience * MUTE_PATIENCES);
    }

    fn is_new(&mut self, name: (Id, Token)) -> bool {
        if self.recent_in_order.len() == RECENT {
            self.recent_in_order.pop_front().inspect(|oldest| _ = self.recent.remove(oldest));
        }
        self.recent_in_order.push_back(name);
        self.recent.insert(name)
    }
}

impl Open {
    fn finish(self, sender: Sender, out: &mut Outbox) {
        match self.origin {
            Origin::Client(request) => out.reply(request, Outcome::Answers(self.answers)),
            Origin::Parent(parent, token) => {
                let echo = Box::new(Echo { token, answers: self.answers });
                out.send(sender, Destination::Peer(parent), Body::Echo(echo))
            }
        }
    }
}

/// The nodes that this one knows of between itself and `until`, nearest first.
fn known_before<A>(chord: &Chord<A>, until: Id) -> Vec<Peer> {
    let (me, Some(around)) = (chord.me().id, chord.neighbourhood()) else { return Vec::new() };
    let is_within = |peer: &Peer| peer.id != me && (until == me || peer.id - me < until - me);
    let successors = &around.successors;
    let mut known = Vec::from_iter(around.others().filter(|it| is_within(it)).cloned());
    if !successors.whole && successors.peers.last().is_none_or(is_within) {
        known.extend(chord.routing().entries.into_iter().map(|it| it.peer).filter(is_within));
    }
    known.sort_by_key(|peer| peer.id - me);
    known.dedup_by_key(|peer| peer.id);
    known
}
