//! Hand-off: a node offers what it no longer keeps to those who do, and erases it only once every
//! one of them has it on disk. Leaving the ring is handing off everything.
//!
//! `offers.rs` has the receiving end.

use chordal_ring::{Broken, Id, IdArc, Peer, Time, Token, Tokens, invariant};

use crate::data_messages::{Offer, Reason, Refusal};
use crate::model::placement::Placement;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;
use crate::rows::turns::Turns;
use crate::{Fallible, Segment, Wanted};

const MAX_OFFERS: usize = 64;

pub(crate) struct Handoff {
    tokens: Tokens,
    /// The ids that this node does not keep.
    outside: Vec<IdArc>,
    sweep: Sweep,
    offers: Vec<OpenOffer>,
    /// The arcs that all their replicas have taken.
    erasing: Vec<IdArc>,
    erase_turns: Turns,
    /// When it last found a replica set, or heard from one.
    last_progress: Time,
    /// Since when a node has refused what was offered for the sake of its disk, and why.
    blocked: Option<(Time, String)>,
}

/// A walk over `outside`, from one leftover (a key, or a held arc) to the next. It begins whenever the
/// placement changes, and is repeated until it finds nothing.
///
/// ```text
///      .--------------------- Resting <-- offers and erasing are over --.
///      v                                                                   |
/// Searching --finds rows--> Locating --offers them, and that was all--> Finishing
///   |  ^-----offers them--------'
///   '--finds nothing at all--> Done
/// ```
///
/// A walk also goes to `Finishing` when a lookup fails or it finds nothing further. From there it is
/// `Done` if the node keeps every id.
#[derive(Clone, Copy, PartialEq)]
enum Sweep {
    /// It looks for the first leftover in `rest`, which is the end of an arc of `outside`.
    Searching {
        rest: IdArc,
        is_first_step: bool,
    },
    /// It waits to hear which replica set keeps the start of `rest`.
    Locating {
        rest: IdArc,
        token: Token,
    },
    /// The walk is over, and its offers and erasing are not.
    Finishing,
    /// It will walk again, in case something is left.
    Resting {
        until: Time,
    },
    Done,
}

/// An arc on offer. It is given up if a replica stays silent or names another set, and the next
/// sweep then finds the arc again.
struct OpenOffer {
    offer: Offer,
    /// The replicas that have not confirmed, each with the offers that it has ignored.
    waiting: Vec<(Peer, u32)>,
    due: Time,
}

impl Handoff {
    pub fn new(tokens: Tokens) -> Handoff {
        Handoff {
            tokens,
            outside: Vec::new(),
            sweep: Sweep::Done,
            offers: Vec::new(),
            erasing: Vec::new(),
            erase_turns: Turns::default(),
            last_progress: Time::ZERO,
            blocked: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.sweep == Sweep::Done
    }

    /// Why what there is to hand off has found no taker for a long time.
    pub fn obstacle(&self, env: &Env) -> Option<&str> {
        let is_long_ago = |time: Time| env.now - time > env.config.timing.lost_after;
        let is_idle = self.offers.is_empty() && self.erasing.is_empty();
        if !self.is_done() && is_idle && is_long_ago(self.last_progress) {
            return Some("no node is left to take its data");
        }
        self.blocked.as_ref().filter(|(since, _)| is_long_ago(*since)).map(|(_, why)| &**why)
    }

    pub fn placement_changed(&mut self, env: &Env, outside: Vec<IdArc>) {
        // An arc that may have taken writes since it was offered must be offered again.
        let is_outside = |arc: IdArc| outside.iter().any(|outside| outside.encloses(arc));
        self.offers.retain(|open| is_outside(open.offer.arc));
        self.erasing.retain(|arc| is_outside(*arc));
        self.outside = outside;
        self.sweep = Sweep::Finishing;
        (self.last_progress, self.blocked) = (env.now, None);
        if let Some(&rest) = self.outside.first().filter(|_| self.offers.is_empty()) {
            self.sweep = Sweep::Searching { rest, is_first_step: true };
        }
    }

    /// The answer to a [`Wanted`]: offers as much of the rest as that segment has.
    pub fn located(
        &mut self,
        env: &Env,
        replica: &Replica,
        answered: Token,
        segment: Option<&Segment>,
    ) {
        let Sweep::Locating { rest, token } = self.sweep else { return };
        if token != answered {
            return;
        }
        // Only a node that leaves may hand off to fewer than a full set.
        let is_leaving = replica.placement == Placement::Departed;
        let is_fit = |segment: &&Segment| {
            segment.replicas.iter().all(|peer| peer.id != env.me.id)
                && (is_leaving || segment.replicas.len() == env.config.copies)
        };
        let Some(segment) = segment.filter(is_fit) else { return self.sweep = Sweep::Finishing };

        let ends_sooner = !segment.arc.is_whole() && rest.contains(segment.arc.through);
        let arc =
            IdArc::new(rest.after, if ends_sooner { segment.arc.through } else { rest.through });
        let offer =
            Offer { token, arc, set: segment.set(), held: replica.coverage.held_parts(arc) };
        let waiting = segment.replicas.iter().map(|peer| (peer.clone(), 0)).collect();
        self.offers.push(OpenOffer { offer, waiting, due: env.now });
        self.last_progress = env.now;
        let rest = match arc.through == rest.through {
            true => self.arc_after(rest),
            false => Some(IdArc::new(arc.through, rest.through)),
        };
        self.sweep =
            rest.map_or(Sweep::Finishing, |rest| Sweep::Searching { rest, is_first_step: false });
    }

    /// `from` has the arc on disk. Once all have, this node stops holding it.
    pub fn taken(&mut self, env: &Env, replica: &mut Replica, from: &Peer, token: Token) {
        for open in self.offers.iter_mut().filter(|open| open.offer.token == token) {
            open.waiting.retain(|(peer, _)| peer != from);
        }
        for done in self.offers.extract_if(.., |open| open.waiting.is_empty()) {
            replica.coverage.release(done.offer.arc);
            self.erasing.push(done.offer.arc);
            (self.last_progress, self.blocked) = (env.now, None);
        }
    }

    /// "Not yet" and a broken disk both show that the replica is alive, so the offer stands.
    pub fn refused(&mut self, env: &Env, from: &Peer, refusal: &Refusal) {
        let Some(index) = self.offers.iter().position(|it| it.offer.token == refusal.token) else {
            return;
        };
        self.last_progress = env.now;
        if refusal.reason == Reason::Disk {
            self.blocked.get_or_insert_with(|| (env.now, refusal.disk_trouble_of(from)));
        }
        if !matches!(refusal.reason, Reason::NotYet | Reason::Disk) {
            self.offers.remove(index);
        } else if let Some((_, ignored)) =
            self.offers[index].waiting.iter_mut().find(|(peer, _)| peer == from)
        {
            *ignored = 0;
        }
    }

    pub fn deadline(&self) -> Time {
        let sweep = if let Sweep::Resting { until } = self.sweep { until } else { Time::NEVER };
        let erase = self.erase_turns.deadline(!self.erasing.is_empty());
        self.offers.iter().map(|open| open.due).fold(sweep.min(erase), Time::min)
    }

    /// Does whatever is due. Returns an id whose replica set the sweep needs to know.
    pub fn advance(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
    ) -> Fallible<Option<Wanted>> {
        self.repeat_offers(env, out);
        self.erase(env, replica)?;
        if let (Sweep::Resting { until }, Some(&rest)) = (self.sweep, self.outside.first())
            && until <= env.now
        {
            self.sweep = Sweep::Searching { rest, is_first_step: true };
        }
        while let Sweep::Searching { rest, is_first_step } = self.sweep
            && self.offers.len() < MAX_OFFERS
        {
            if let Some(target) = first_leftover(replica, rest)? {
                let token = self.tokens.take();
                self.sweep =
                    Sweep::Locating { rest: IdArc::starting_at(target, rest.through), token };
                return Ok(Some(Wanted {
                    token,
                    target,
                    deadline: env.now + env.config.timing.patience(),
                }));
            }
            self.sweep = match self.arc_after(rest) {
                Some(rest) => Sweep::Searching { rest, is_first_step },
                None if is_first_step => Sweep::Done,
                None => Sweep::Finishing,
            };
        }
        if self.sweep == Sweep::Finishing && self.offers.is_empty() && self.erasing.is_empty() {
            self.sweep = match self.outside.first() {
                Some(_) => Sweep::Resting { until: env.now + env.config.timing.retry / 4 },
                None => Sweep::Done,
            };
        }
        Ok(None)
    }

    pub fn check_invariants(&self, replica: &Replica) -> Result<(), Broken> {
        let outside = replica.placement.outside();
        let mut arcs = self.offers.iter().map(|it| &it.offer.arc).chain(&self.erasing).peekable();
        invariant(
            "a finished hand-off has nothing under way",
            !self.is_done() || arcs.peek().is_none(),
        )?;
        let are_outside = arcs.all(|arc| outside.iter().any(|outside| outside.encloses(*arc)));
        invariant("a node offers and erases only what it does not keep", are_outside)
    }

    /// The arc of `outside` after the one that ends with `rest`.
    fn arc_after(&self, rest: IdArc) -> Option<IdArc> {
        self.outside.iter().copied().skip_while(|arc| arc.through != rest.through).nth(1)
    }

    fn repeat_offers(&mut self, env: &Env, out: &mut Outbox) {
        self.offers.retain_mut(|open| {
            if open.due <= env.now {
                open.due = env.retry_time();
                for (peer, ignored) in &mut open.waiting {
                    *ignored += 1;
                    out.send(peer, open.offer.clone());
                }
            }
            open.waiting.iter().all(|(_, ignored)| *ignored <= env.config.timing.tries)
        });
    }

    fn erase(&mut self, env: &Env, replica: &mut Replica) -> Fallible {
        let (turns, rows) = (&mut self.erase_turns, &mut replica.rows);
        while let Some(&arc) = self.erasing.last().filter(|_| turns.is_due(env.now)) {
            if turns.needs_rehearsal() {
                turns.follow(rows.rehearse_erasure(arc));
            }
            if turns.take_if_rehearsed(env.now, &rows.disk) && rows.erase_some(arc)? {
                self.erasing.pop();
                turns.rest_until(env.now);
            }
        }
        Ok(())
    }
}

/// The first id in `arc` that is held or has a key.
fn first_leftover(replica: &Replica, arc: IdArc) -> Fallible<Option<Id>> {
    let found = [replica.coverage.first_held(arc), replica.rows.first_id(arc)?];
    Ok(found.into_iter().flatten().min_by_key(|id| *id - arc.first()))
}
