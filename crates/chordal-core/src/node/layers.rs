//! The ring, the store and the atomic keys of one node, and all that passes between them.

use bytes::Bytes;
use chordal_atomic::{Atomic, Seeker};
use chordal_ring::membership_messages::Message::{Goodbye, Neighbours, Unchanged};
use chordal_ring::routing_messages::Found;
use chordal_ring::{Chord, Destination, History, Id, News, Peer, Query, Rng, Time, Token, Tokens};
use chordal_store::client::RequestId;
use chordal_store::time_messages::EpochTag;
use chordal_store::{Disk, Fallible, Now, Segment, Storage, Store, Wanted};

use super::absences::Absences;
use super::broadcasts::{Broadcasts, Origin};
use super::departure::Departure;
use super::identity::{self, Identity};
use super::outbox::{Outbox, Sender};
use super::quarantine::Quarantine;
use crate::client::FailureKind::Unavailable;
use crate::client::{Outcome, Route};
use crate::wire::Body;
use crate::{Config, Event, Fault, Warning};

pub(super) struct Layers {
    pub chord: Chord<Asker>,
    pub store: Box<Store>,
    /// If not, the node only routes, and its store is told nothing.
    pub stores: bool,
    pub atomic: Option<Box<Atomic>>,
    pub broadcasts: Box<Broadcasts>,
    pub absences: Box<Absences>,
    pub departure: Departure,
    pub identity: Identity,
    pub member_data: Bytes,
    /// How often the lists have changed.
    pub list_changes: u64,
    pub out: Outbox,
    pub quarantine: Quarantine,
    pub random: Rng,
    pub now: Time,
}

/// Who is waiting for the lookup of an id.
pub(super) enum Asker {
    Store(Token, Id),
    Client(RequestId, Id),
    Atomic(Seeker),
}

impl Layers {
    pub fn open(
        config: &Config,
        storage: Box<dyn Storage>,
        seed: u64,
        now: Now,
    ) -> Result<Layers, Fault> {
        let (disk, mut random) = (Disk::new(storage), Rng::with_seed(seed));
        let mut tokens = Tokens::new(&mut random);
        let (stored_id, peers) = identity::load(&disk, config)?.unzip();
        let hashed = config.hashes_address.then(|| Id::of(&*config.address));
        let given_id = config.id.or(stored_id).or(hashed);
        let id = given_id.unwrap_or_else(|| chordal_ring::founder_id(&mut random));
        let me = Peer::new(id, config.address.clone()).in_zone(config.zone.clone());

        let was_member = peers.is_some();
        let mut store =
            Store::open(me.clone(), config.for_store(), disk, was_member, &mut tokens, now)?;
        let history = match peers {
            Some(peers) => History::Member(peers),
            None => identity::load_former(store.disk(), &config.ring, store.has_lost_writes())?,
        };
        let for_atomic = config.for_atomic(store.has_lost_writes());
        let atomic = (config.stores && config.knows_atomic_keys).then(|| {
            Atomic::open(me.clone(), for_atomic, store.disk_mut(), !seed, now).map(Box::new)
        });
        let absences = Box::new(Absences::open(store.disk(), &config.timing, was_member)?);
        let mut out = Outbox::new(&config.timing);
        if matches!(history, History::Left(_)) {
            out.report(Event::Warning(Warning::HadLeft));
        }
        let (needs_id, for_ring) = (given_id.is_none(), config.for_ring());
        let mut layers = Layers {
            chord: Chord::new(me, needs_id, history, for_ring, tokens.split_off(), now.time),
            store: Box::new(store),
            stores: config.stores,
            atomic: atomic.transpose()?,
            broadcasts: Box::new(Broadcasts::new(seed, config.timing.retry * 4)),
            absences,
            departure: Departure::new(tokens),
            identity: Identity { id, ring: config.ring.clone(), copies: config.copies },
            member_data: config.member_data.clone(),
            list_changes: 0,
            out,
            quarantine: Quarantine::new(config.timing.patience()),
            random,
            now: now.time,
        };
        layers.collect();
        Ok(layers)
    }

    pub fn set_time(&mut self, now: Now) {
        self.now = now.time;
        self.chord.set_time(now.time);
        self.with_atomic(|atomic| atomic.set_time(now));
        if self.stores {
            self.absences.wall_ms = now.wall_us / 1000;
            self.store.set_time(now);
            self.collect_from_store();
        }
    }

    /// Hands each layer what the other has for it, until there is nothing more.
    pub fn run_until_idle(&mut self) -> Fallible {
        loop {
            self.collect();
            let news = self.chord.advance(&mut self.random);
            self.collect_from_ring();
            if let Some(news) = news {
                self.spread(news);
                continue;
            }
            let wanted = if self.stores { self.store.advance(&mut self.random)? } else { None };
            self.collect_from_store();
            let Layers { chord, store, atomic, out, identity, .. } = self;
            if let Some(Wanted { token, target, deadline }) = wanted {
                let query = Query::new(target, deadline).with_successors(identity.copies - 1);
                chord.find_successor(&mut self.random, query, Asker::Store(token, target));
            } else if let Some(body) = out.pop_loopback() {
                self.dispatch(self.chord.me().clone(), body)?;
            } else if let Some(output) = atomic.as_mut().and_then(|it| it.poll_output()) {
                self.pass_on_from_atomic(output);
            } else if !self.departure.advance(
                self.now,
                out,
                identity,
                chord,
                store,
                atomic.as_deref_mut(),
            ) {
                break;
            }
        }
        if self.stores {
            let sender = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
            self.absences.advance(
                sender,
                &mut self.out,
                self.store.disk_mut(),
                self.chord.neighbourhood(),
            );
        }
        Ok(())
    }

    pub fn tick(&mut self) -> Fallible {
        self.chord.tick(&mut self.random);
        self.collect_from_ring();
        if self.broadcasts.deadline() <= self.now {
            self.with_broadcasts(|broadcasts, sender, out, _| broadcasts.tick(sender, out));
        }
        if self.stores {
            self.store.tick(&mut self.random, self.chord.neighbourhood())?;
        }
        let Some(atomic) = &mut self.atomic else { return Ok(()) };
        atomic.tick(self.store.disk_mut(), self.chord.neighbourhood())?;
        while let Some(output) = self.atomic.as_mut().and_then(|it| it.poll_output()) {
            self.pass_on_from_atomic(output);
        }
        Ok(())
    }

    #[inline]
    pub fn with_atomic(&mut self, input: impl FnOnce(&mut Atomic)) {
        if let Some(atomic) = &mut self.atomic {
            input(atomic);
        }
    }

    pub fn with_broadcasts(
        &mut self,
        input: impl FnOnce(&mut Broadcasts, Sender, &mut Outbox, &Chord<Asker>),
    ) {
        let sender = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
        input(&mut self.broadcasts, sender, &mut self.out, &self.chord);
    }

    /// Takes the outputs of the ring and the store. Call it after either has had an input, before the other has one.
    pub fn collect(&mut self) {
        self.collect_from_ring();
        self.collect_from_store();
    }

    /// Hands a message to its layer.
    pub fn dispatch(&mut self, from: Peer, body: Body) -> Fallible {
        self.collect();
        match body {
            Body::Ring(message) => {
                self.note_presence(&from, &message);
                self.chord.receive(&mut self.random, from, message)
            }
            Body::Store(_) | Body::Absences(_) if !self.stores => {}
            Body::Absences(message) => {
                let sender = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
                self.absences.receive(sender, &mut self.out, from, *message)
            }
            Body::Store(message) => {
                self.store.receive(self.chord.neighbourhood(), &from, message)?
            }
            Body::Spread(spread) => self.with_broadcasts(|broadcasts, sender, out, chord| {
                broadcasts.heard_from(from.id);
                broadcasts.begin(sender, out, chord, Origin::Parent(from, spread.token), *spread)
            }),
            Body::Echo(echo) => self.with_broadcasts(|broadcasts, sender, out, _| {
                broadcasts.echoed(sender, out, from.id, *echo)
            }),
            Body::Atomic(message) => {
                self.broadcasts.heard_from(from.id);
                if let Some(atomic) = &mut self.atomic {
                    atomic.receive(self.store.disk_mut(), &from, *message)?;
                }
            }
        }
        Ok(())
    }

    fn note_presence(&mut self, from: &Peer, message: &chordal_ring::Message) {
        let is_neighbour =
            || self.chord.neighbourhood().is_some_and(|it| it.nearest(1).any(|it| it == from));
        match message {
            _ if !self.stores => {}
            chordal_ring::Message::Membership(Goodbye { .. }) => self.absences.said_goodbye(from),
            chordal_ring::Message::Membership(Neighbours(_) | Unchanged) if is_neighbour() => {
                self.absences.neighbour_answered(from)
            }
            _ => {}
        }
    }

    fn spread(&mut self, news: News<Asker>) {
        let Layers { chord, store, atomic, random, .. } = self;
        match news {
            News::Found(asker, found) => self.found(asker, found.map(|found| *found)),
            _ if !self.stores => {}
            News::Founded => store.founded(random),
            News::Displaced => store.displaced(chord.neighbourhood()),
            News::Changed => {
                let (around, has_left) = (chord.neighbourhood(), chord.has_departed());
                self.list_changes += 1;
                self.absences.ring_changed();
                store.ring_changed(random, around, has_left);
                atomic.iter_mut().for_each(|atomic| atomic.ring_changed(around, has_left));
            }
        }
    }

    fn found(&mut self, asker: Asker, found: Option<Found>) {
        let copies = self.identity.copies;
        let segment_of = |found: &Found, target| Segment::of(&found.owner, target, copies);
        match (asker, found) {
            (Asker::Store(token, target), found) => {
                self.store.located(token, found.and_then(|it| segment_of(&it, target)).as_ref())
            }
            (Asker::Atomic(seeker), Some(found)) => {
                self.with_atomic(|it| it.located(seeker, &found.owner))
            }
            (Asker::Atomic(_), None) => {}
            (Asker::Client(request, target), Some(found)) => {
                let mut replicas =
                    segment_of(&found, target).map(|it| it.replicas).unwrap_or_default();
                let true_owner =
                    Segment::in_a_row(&found.owner, target, 1).filter(|_| !replicas.is_empty());
                let true_owner = true_owner.map(|it| it.replicas).unwrap_or_default();
                let owner_keeps_none = true_owner.iter().any(|it| !replicas.contains(it));
                replicas.retain(|it| !true_owner.contains(it));
                let replicas = [true_owner, replicas].concat();
                let route = Route {
                    owner: found.owner.node,
                    replicas,
                    owner_keeps_none,
                    trail: found.trail,
                };
                self.out.reply(request, Outcome::Route(route));
            }
            (Asker::Client(request, _), None) => {
                let why = "the owner was not found in time; is the node in a ring?";
                self.out.reply(request, Unavailable.because(why));
            }
        }
    }

    // Both run several times a step, and mostly find nothing.
    #[inline]
    fn collect_from_ring(&mut self) {
        while let Some(output) = self.chord.poll_output() {
            self.pass_on_from_ring(output);
        }
    }

    #[inline]
    fn collect_from_store(&mut self) {
        while self.stores
            && let Some(output) = self.store.poll_output()
        {
            self.pass_on_from_store(output);
        }
    }

    fn pass_on_from_ring(&mut self, output: chordal_ring::Output) {
        use chordal_ring::Output;
        let sender = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
        match output {
            Output::Send(to, message) => self.out.send(sender, to, Body::Ring(message)),
            Output::SendIndirectly { via, to, message } => {
                self.out.send_indirectly(sender, via, to, Body::Ring(message));
            }
            Output::Event(event) => self.note(event),
        }
    }

    fn note(&mut self, event: chordal_ring::Event) {
        use chordal_ring::Event::*;
        let event = match event {
            Remember(peers) if self.stores => {
                return self.identity.save(self.store.disk_mut(), peers);
            }
            Remember(_) => return,
            IdAllocated(id) => {
                self.identity.id = id;
                self.store.set_id(id);
                self.with_atomic(|atomic| atomic.set_id(id));
                Event::IdAllocated
            }
            Joined => Event::Joined,
            Dropped(peer) => {
                if self.stores {
                    self.absences.dropped(&peer);
                }
                Event::Dropped(peer)
            }
            Unreachable => Event::Warning(Warning::Unreachable),
            Alone => Event::Warning(Warning::Alone),
            IdTaken(peer) => Event::Failed(Fault::IdTaken(peer)),
        };
        self.out.report(event);
    }

    fn pass_on_from_store(&mut self, output: chordal_store::Output) {
        use chordal_store::Output;
        match output {
            Output::Send(to, message) => {
                let sender = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
                self.out.send(sender, Destination::Peer(to), Body::Store(message));
            }
            Output::Reply(request, reply) => self.out.reply(request, reply),
            Output::Briefs(briefs) => self.out.reply_briefly(briefs),
            Output::Event(chordal_store::Event::Warning(warning)) => {
                self.out.report(Event::Warning(warning.into()));
            }
            Output::Event(chordal_store::Event::Retired { mut rows, member }) => {
                self.identity.add_to(&mut rows, vec![member]);
                self.out.report(Event::Retired(rows));
            }
        }
    }

    fn pass_on_from_atomic(&mut self, output: chordal_atomic::Output) {
        use chordal_atomic::Output;
        match output {
            Output::Send(to, message) => {
                let sender = Sender { me: self.chord.me(), now: self.now, tag: self.epoch_tag() };
                self.out.send(sender, to, Body::Atomic(Box::new(message)));
            }
            Output::Reply(request, results) => {
                self.out.reply(request, Outcome::JobResults(results))
            }
            Output::LookUp { seeker, target, successors, deadline } => {
                let query = Query::new(target, deadline).with_successors(successors);
                self.chord.find_successor(&mut self.random, query, Asker::Atomic(seeker));
            }
            Output::Trace(trace) => self.out.report(Event::Trace(trace)),
        }
    }

    pub fn epoch_tag(&self) -> EpochTag {
        if self.stores { self.store.epoch_tag() } else { EpochTag::default() }
    }
}
