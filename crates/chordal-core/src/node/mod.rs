//! A node, as its driver sees it. Inside it, `requests` and `incoming` hand each input to its layer, and
//! `layers` passes news between them.

mod absences;
mod broadcasts;
mod departure;
mod identity;
mod incoming;
mod layers;
mod outbox;
mod quarantine;
mod relays;
mod requests;

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use chordal_atomic::{Atomic, InjectedStep, Position};
use chordal_ring::{Broken, Neighbourhood, Peer, RoutingStatus, Time, Token};
use chordal_store::client::{RequestId, Ticket};
use chordal_store::{
    Batch, DiskTrouble, Fallible, Now, Rehearsal, RehearsalId, Storage, StorageError,
};

use self::layers::Layers;
pub use self::outbox::Output;
use crate::client::{Brief, Get, Operation, Operations, Outcome};
use crate::wire::Message;
use crate::wire::peer::Echo;
use crate::{Config, Event, Fault};

/// One node, as a state machine.
///
/// A driver repeats these steps:
///
/// 1. Give it any number of inputs: [`receive`](Self::receive), [`request`](Self::request),
///    [`reached`](Self::reached), [`unreachable`](Self::unreachable), [`synced`](Self::synced),
///    [`sync_failed`](Self::sync_failed), [`disk_changed`](Self::disk_changed),
///    [`prefetched`](Self::prefetched), and [`tick`](Self::tick) once the deadline has passed.
/// 2. Carry out each [`poll_output`](Self::poll_output).
/// 3. Start writing [`poll_batch`](Self::poll_batch), and reading [`poll_prefetches`](Self::poll_prefetches).
/// 4. Sleep until the next input, or [`deadline`](Self::deadline).
pub struct Node(Layers);

impl Node {
    /// Opens a node on `storage`. All of its randomness comes from `seed`.
    pub fn new(
        config: Config,
        storage: Box<dyn Storage>,
        seed: u64,
        now: Now,
    ) -> Result<Node, Fault> {
        Layers::open(&config, storage, seed, now).map(Node)
    }

    /// This node.
    pub fn peer(&self) -> &Peer {
        self.0.chord.me()
    }

    /// Its successor and predecessor lists, while it is a member.
    pub fn neighbourhood(&self) -> Option<&Neighbourhood> {
        self.0.chord.neighbourhood()
    }

    /// How often those have changed.
    pub fn list_changes(&self) -> u64 {
        self.0.list_changes
    }

    /// The rows with which it starts again under its id, with no data, and finds its ring.
    pub fn identity(&self) -> Batch {
        let mut rows = Batch::default();
        self.0.identity.add_to(&mut rows, self.0.chord.remembered());
        rows
    }

    /// Its routing table and cache.
    pub fn routing(&self) -> RoutingStatus {
        self.0.chord.routing()
    }

    /// Starts again with an empty routing table, as on joining.
    pub fn clear_table(&mut self) {
        self.0.chord.clear_table(&mut self.0.random);
    }

    /// Leaves the lists and tables as they are from now on, to show how lookups fare without upkeep.
    pub fn suspend_upkeep(&mut self) {
        self.0.chord.suspend_upkeep();
    }

    /// Has the group of this position take a step that the ring does not call for.
    pub fn inject(&mut self, now: Now, position: Position, injected: InjectedStep) {
        self.step(now, |layers| layers.with_atomic(|atomic| atomic.inject(position, injected)));
    }

    /// Its account of its atomic keys, as in its status.
    pub fn atomic_status(&self) -> Option<chordal_atomic::Status> {
        self.0.atomic.as_ref().map(|atomic| atomic.status())
    }

    /// Whether it has handed everything off, and is about to leave. Its clients should go elsewhere.
    pub fn is_closed(&self) -> bool {
        self.0.atomic.as_ref().is_some_and(|atomic| atomic.is_closed())
    }

    /// Ends the node, and gives its storage back.
    pub fn into_storage(self) -> Box<dyn Storage> {
        self.0.store.into_disk().into_storage()
    }

    /// A message has come.
    pub fn receive(&mut self, now: Now, from: Peer, message: Message) {
        self.try_step(now, |layers| layers.receive(from, message));
    }

    /// A client asks for something, and has `waited` for the node already. Exactly one
    /// [`Output::Reply`] follows, within `timeout`.
    ///
    /// A read or write of a key begins at the next tick, which is due at once. So those that are
    /// given together can share their messages.
    pub fn request(
        &mut self,
        now: Now,
        waited: Duration,
        request: RequestId,
        timeout: Duration,
        operation: Operation,
    ) {
        let ticket = Ticket { request, deadline: now.time + timeout, waited, takes_brief: false };
        let begins_now =
            !matches!(operation, Operation::Change(_) | Operation::Get(_) | Operation::Jobs(_));
        self.0.set_time(now);
        let served = self.0.serve(ticket, operation);
        if begins_now {
            self.finish_step(served);
        } else {
            self.0.collect();
        }
    }

    /// Like a [`request`](Self::request) for each, numbered in a row from `first`. Any may be
    /// answered in [`Output::Briefs`] instead.
    pub fn request_all(
        &mut self,
        now: Now,
        waited: Duration,
        first: RequestId,
        timeout: Duration,
        operations: Operations,
    ) {
        let deadline = now.time + timeout;
        let tickets =
            (first..).map(|request| Ticket { request, deadline, waited, takes_brief: true });
        self.0.set_time(now);
        let store = &mut self.0.store;
        match operations {
            Operations::Gets(keys) => tickets
                .zip(keys)
                .for_each(|(ticket, key)| store.get(ticket, Get { key, ..Get::default() })),
            Operations::Changes(changes) => {
                tickets.zip(changes).for_each(|(ticket, it)| store.change(ticket, it))
            }
        }
        self.0.collect();
    }

    /// Fails these requests now, since their clients have gone. What has been sent may take effect.
    pub fn abandon(&mut self, now: Now, requests: &BTreeSet<RequestId>) {
        self.step(now, |layers| {
            layers.store.abandon(requests);
            layers.with_atomic(|atomic| atomic.abandon(requests));
        });
    }

    /// What a [request](Self::request) to read one copy would give, if this node has the key at hand.
    pub fn read_own_copy(&mut self, now: Now, get: &Get) -> Option<Outcome> {
        self.0.set_time(now);
        self.0.store.read_own_copy(get).map(Outcome::from)
    }

    /// The same in brief for each of these keys, if it is small too.
    pub fn read_small_copies<'a>(
        &'a mut self,
        now: Now,
        keys: &'a [Bytes],
    ) -> impl Iterator<Item = Option<Brief>> {
        self.0.set_time(now);
        keys.iter().map(|key| self.0.store.read_small_copy(key))
    }

    /// What this node has to say to a broadcast that it has [heard](Output::Heard).
    pub fn answer(&mut self, token: Token, answers: Vec<Bytes>) {
        let echo = Echo { token, answers };
        self.0.with_broadcasts(|it, sender, out, _| it.echoed(sender, out, sender.me.id, echo));
    }

    /// `peer` has accepted a connection to its [address](crate::Destination::Address), so it is up.
    pub fn reached(&mut self, now: Now, peer: Peer) {
        self.0.set_time(now);
        self.0.chord.reached(peer);
    }

    /// The first seed has turned out to be another name for this node, and for no other.
    pub fn first_seed_is_own(&mut self, now: Now) {
        self.0.set_time(now);
        self.0.chord.first_seed_is_own();
    }

    /// Nothing listens at `peer`'s address, or another node does. Drivers that cannot tell need not say.
    pub fn unreachable(&mut self, now: Now, peer: &Peer) {
        self.step(now, |layers| {
            layers.chord.peer_is_gone(&mut layers.random, peer);
            layers.store.peer_is_gone(peer);
            layers.with_atomic(|atomic| atomic.peer_is_gone(peer));
            layers.with_broadcasts(|it, sender, out, _| it.peer_is_gone(sender, out, peer.id));
        });
    }

    /// The last batch is durable, and can be read from the storage.
    pub fn synced(&mut self, now: Now) {
        self.0.with_atomic(Atomic::disk_changed);
        self.step(now, |layers| layers.store.synced());
    }

    /// The last batch could not be written. Keep trying, and call [`synced`](Self::synced) once it is.
    /// Until then the node refuses writes, and goes on with reads.
    pub fn sync_failed(&mut self, now: Now, error: StorageError) {
        self.0.with_atomic(Atomic::disk_changed);
        self.step(now, |layers| layers.store.sync_failed(error));
    }

    /// The disk has come to have this trouble, or none.
    pub fn disk_changed(&mut self, now: Now, trouble: Option<DiskTrouble>) {
        self.0.with_atomic(Atomic::disk_changed);
        self.step(now, |layers| layers.store.disk_changed(trouble));
    }

    /// A row that the node has [asked for](Self::poll_prefetches) has been read.
    pub fn prefetched(&mut self, now: Now, key: Bytes, value: Fallible<Option<Bytes>>) {
        self.try_step(now, |Layers { store, atomic, .. }| match atomic {
            Some(atomic) if Atomic::has_row(&key) => {
                atomic.prefetched(store.disk_mut(), &key, value?)
            }
            _ => store.prefetched(key, value?),
        });
    }

    /// A [rehearsal](Self::poll_rehearsals) has ended.
    pub fn rehearsed(&mut self, now: Now, id: RehearsalId) {
        self.0.with_atomic(Atomic::disk_changed);
        self.try_step(now, |layers| layers.store.rehearsed(id));
    }

    /// The deadline has passed.
    pub fn tick(&mut self, now: Now) {
        self.try_step(now, Layers::tick);
    }

    /// The next thing to send or report.
    #[inline]
    pub fn poll_output(&mut self) -> Option<Output> {
        // An experiment on routing has many nodes, which then take turns with one cached buffer.
        self.0.out.pop(if self.0.stores { 256 } else { 0 })
    }

    /// The next rows to write. There are no more until [`synced`](Self::synced).
    pub fn poll_batch(&mut self) -> Option<Batch> {
        self.0.store.poll_batch(self.0.now)
    }

    /// The keys of rows that it needs, and that are not [at hand](Storage::is_at_hand).
    pub fn poll_prefetches(&mut self) -> Vec<Bytes> {
        if self.0.stores { self.0.store.poll_prefetches() } else { Vec::new() }
    }

    /// Reads to make on another thread, so that it need not wait for the disk when it makes them itself.
    pub fn poll_rehearsals(&mut self) -> Vec<Rehearsal> {
        if self.0.stores { self.0.store.poll_rehearsals() } else { Vec::new() }
    }

    /// When to call [`tick`](Self::tick).
    pub fn deadline(&self) -> Time {
        let Layers { chord, store, stores, atomic, broadcasts, departure, absences, .. } = &self.0;
        let store = if *stores { store.deadline().min(absences.deadline()) } else { Time::NEVER };
        let atomic = atomic.as_ref().map_or(Time::NEVER, |it| it.deadline());
        chord.deadline().min(departure.deadline()).min(store).min(atomic).min(broadcasts.deadline())
    }

    /// Checks what must hold in each layer after every input. The simulator calls it.
    pub fn check_invariants(&self) -> Result<(), Broken> {
        self.0.chord.check_invariants()?;
        self.0.atomic.iter().try_for_each(|atomic| atomic.check_invariants())?;
        if self.0.stores { self.0.store.check_invariants() } else { Ok(()) }
    }

    fn step(&mut self, now: Now, input: impl FnOnce(&mut Layers)) {
        self.try_step(now, |layers| {
            input(layers);
            Ok(())
        });
    }

    fn try_step(&mut self, now: Now, input: impl FnOnce(&mut Layers) -> Fallible) {
        self.0.set_time(now);
        let taken = input(&mut self.0);
        self.finish_step(taken);
    }

    fn finish_step(&mut self, input: Fallible) {
        if let Err(error) = input.and_then(|()| self.0.run_until_idle()) {
            self.0.collect();
            self.0.out.report(Event::Failed(error.into()));
        }
    }
}
