//! One node's store: it hands each input to the part that it is for, and each part what it may touch.

mod messages;

use std::collections::BTreeSet;

use bytes::Bytes;
use chordal_ring::{Broken, Id, IdArc, Neighbourhood, Peer, Rng, Time, Token, Tokens};

use crate::anti_entropy::range_sync::{Purpose, RangeSyncs};
use crate::anti_entropy::rounds::Rounds;
use crate::client::{
    Brief, Change, Get, Renew, Reply, RequestId, Scan, StoreStatus, Ticket, Watch,
};
use crate::data_messages::Standing;
use crate::gc::collector::Collector;
use crate::gc::epochs::Epochs;
use crate::gc::sure_time::SureTime;
use crate::limits::{MAX_PREFIXES, MAX_WATCHES};
use crate::model::moment::Moment;
use crate::model::placement::Placement;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::quorum::batch_answers::{Answering, BatchAnswers};
use crate::quorum::coordinator::Coordinator;
use crate::quorum::prefetch::Prefetch;
use crate::read_ahead::ReadAhead;
use crate::rebalance::acquisitions::Acquisitions;
use crate::rebalance::handoff::Handoff;
use crate::rebalance::{founding, offers};
use crate::replica::Replica;
use crate::rows::{Rows, listing};
use crate::time_messages::EpochTag;
use crate::wall_clock::WallClock;
use crate::watch::feeds::Feeds;
use crate::{
    Batch, Config, Disk, DiskTrouble, Fallible, Now, Output, Rehearsal, RehearsalId, Segment,
    StorageError, Wanted, Warning,
};

/// One node's store, as a state machine. `around` is always the node's lists, if it is a member.
///
/// Its node repeats these steps:
///
/// 1. [Set the time](Self::set_time), and give it an input: a request, a message, news of the ring
///    or of the disk, or a [`tick`](Self::tick) once the deadline has passed.
/// 2. Call [`advance`](Self::advance) until it wants nothing more.
/// 3. Carry out each [`poll_output`](Self::poll_output).
/// 4. Start writing [`poll_batch`](Self::poll_batch), and reading [`poll_prefetches`](Self::poll_prefetches)
///    and [`poll_rehearsals`](Self::poll_rehearsals).
pub struct Store {
    env: Env,
    out: Outbox,
    replica: Replica,
    wall_clock: WallClock,
    sure_time: SureTime,
    epochs: Epochs,
    /// What to show of the timeline, kept here since every message needs it.
    tag: EpochTag,
    collector: Collector,
    syncs: RangeSyncs,
    rounds: Rounds,
    acquisitions: Acquisitions,
    handoff: Handoff,
    coordinator: Coordinator,
    batch_answers: BatchAnswers,
    prefetch: Prefetch,
    read_ahead: ReadAhead,
    feeds: Feeds,
    prefix_feeds: Feeds,
}

/// Opening, and what every step needs.
impl Store {
    /// Opens the store of the node `me`, which may have been a member of a ring before.
    pub fn open(
        me: Peer,
        mut config: Config,
        disk: Disk,
        was_member: bool,
        tokens: &mut Tokens,
        now: Now,
    ) -> Fallible<Store> {
        let moment = Moment { wall_us: now.wall_us, is_wall_trusted: true, ..Moment::default() };
        let (epochs, sure_time) =
            (Epochs::open(&disk, was_member)?, SureTime::open(&disk, now, was_member)?);
        let rows = Rows::open(disk, tokens.split_off(), moment.wall_ms())?;
        config.has_lost_writes |= !rows.is_intact();
        let env = Env { me, config, now: now.time, moment, ring_has_disks: config.has_disk };
        let replica = Replica::open(rows, config.has_lost_writes)?;
        let mut store = Store {
            out: Outbox::default(),
            wall_clock: WallClock::new(),
            sure_time,
            epochs,
            tag: EpochTag::default(),
            collector: Collector::default(),
            syncs: RangeSyncs::new(tokens.split_off()),
            rounds: Rounds::new(tokens.split_off()),
            acquisitions: Acquisitions::new(tokens.split_off(), &replica),
            handoff: Handoff::new(tokens.split_off()),
            coordinator: Coordinator::new(&env, tokens.split_off()),
            batch_answers: BatchAnswers::default(),
            prefetch: Prefetch::default(),
            read_ahead: ReadAhead::default(),
            feeds: Feeds::new(tokens.split_off(), MAX_WATCHES),
            prefix_feeds: Feeds::new(tokens.split_off(), MAX_PREFIXES),
            replica,
            env,
        };
        store.follow_timeline();
        if config.has_lost_writes {
            store.out.warn(Warning::LostWrites);
        }
        Ok(store)
    }

    /// Tells it the time of the next inputs.
    pub fn set_time(&mut self, now: Now) {
        if let Some(reading) = self.wall_clock.read(&mut self.out, now) {
            self.env.now = now.time;
            (self.env.moment.wall_us, self.env.moment.is_wall_trusted) = reading;
            self.sure_time.read(now.time, &mut self.env.moment, self.wall_clock.is_unanimous());
        }
    }

    /// When to call [`tick`](Self::tick).
    pub fn deadline(&self) -> Time {
        let deadlines = [
            self.replica.disk().deadline(),
            self.replica.rows.disowned_deadline(),
            self.replica.subscribers.deadline(),
            self.wall_clock.deadline(),
            self.epochs.deadline(),
            self.collector.deadline(&self.env, &self.replica.rows),
            self.syncs.deadline(),
            self.rounds.deadline(),
            self.acquisitions.deadline(),
            self.handoff.deadline(),
            self.coordinator.deadline(&self.env),
            self.prefetch.deadline(&self.env),
            self.feeds.deadline(self.coordinator.may_subscribe()),
            self.prefix_feeds.deadline(true),
        ];
        deadlines.into_iter().fold(Time::NEVER, Time::min)
    }

    /// The deadline has passed.
    pub fn tick(&mut self, random: &mut Rng, around: Option<&Neighbourhood>) -> Fallible {
        if self.replica.rows.disk.tick(self.env.now) {
            self.out.warn(Warning::DiskStalled);
        }
        if let Some(epoch) = self.rounds.clean_in.filter(|_| self.handoff.is_done()) {
            self.epochs.caught_up_in(epoch);
        }
        self.epochs.tick(&self.env, random, &mut self.out, &mut self.replica.rows.disk, around);
        self.follow_timeline();

        let Store { env, out, replica, coordinator, prefetch, feeds, .. } = self;
        self.wall_clock.tick(env, random, out, around);
        while let Some(wait) = prefetch.poll_ended_wait(env.now) {
            coordinator.wait_ended(wait);
            self.batch_answers.wait_ended(Answering::new(env, out, replica, prefetch), wait)?;
        }
        coordinator.send_gathered(env, out, around, replica, prefetch)?;
        coordinator.tick(env, out, around);
        feeds.tick(env, out);
        replica.subscribers.tick(env);
        while coordinator.may_subscribe()
            && let Some(key) = feeds.next_renewal(env)
        {
            coordinator.subscribe(env, out, around, key);
        }
        self.prefix_feeds.tick(env, out);
        while let Some(prefix) = self.prefix_feeds.next_renewal(env) {
            let is_new = replica.subscribers.subscribe_to_prefix(env, prefix.clone());
            self.prefix_feeds.renewed_here(env, random, out, &prefix, is_new);
        }
        prefetch.tick(env, out, replica)?;
        replica.rows.erase_disowned(env.now)?;
        self.collector.tick(env, &mut replica.rows)?;
        self.syncs.tick(env, out, &mut replica.rows)
    }

    /// Hands each part the results of the others, and takes rebalancing and anti-entropy as far as they can go now.
    pub fn advance(&mut self, random: &mut Rng) -> Fallible<Option<Wanted>> {
        let Store { env, out, replica, syncs, acquisitions, .. } = self;
        while let Some((key, subscription)) = self.coordinator.poll_subscription() {
            match subscription {
                Ok((set, counts)) => self.feeds.renewed(env, random, out, &key, set, counts),
                Err(failure) => self.feeds.not_renewed(env, out, &key, failure),
            }
        }
        while let Some((task, is_complete)) = syncs.poll_ended() {
            match task.purpose {
                Purpose::Acquisition(token) | Purpose::Expedite(token) => {
                    acquisitions.range_sync_ended(env, replica, token, task, is_complete);
                }
                Purpose::Offer(token) if is_complete => {
                    offers::confirm(env, out, replica, &task.source, token);
                }
                Purpose::Offer(_) => {}
                Purpose::Round => self.rounds.range_sync_ended(is_complete),
            }
        }
        acquisitions.advance(env, out, replica, syncs)?;
        self.rounds.advance(env, random, out, replica, syncs)?;
        let wanted = self.handoff.advance(env, out, replica)?;
        replica.save_coverage();
        Ok(wanted.or_else(|| self.coordinator.poll_wanted()))
    }

    /// The answer to a [`Wanted`], which is absent if the lookup failed.
    pub fn located(&mut self, token: Token, segment: Option<&Segment>) {
        self.coordinator.located(&self.env, &mut self.out, token, segment);
        self.handoff.located(&self.env, &self.replica, token, segment);
    }

    /// The next thing to send or report.
    #[inline]
    pub fn poll_output(&mut self) -> Option<Output> {
        self.out.pop()
    }

    /// Checks what must hold whenever it wants nothing more.
    pub fn check_invariants(&self) -> Result<(), Broken> {
        self.out.check_invariants(self.replica.disk())?;
        self.replica.check_invariants()?;
        self.epochs.check_invariants(&self.env)?;
        self.acquisitions.check_invariants(&self.replica)?;
        self.handoff.check_invariants(&self.replica)?;
        self.coordinator.check_invariants()?;
        self.prefetch.check_invariants()?;
        self.prefix_feeds.check_invariants()?;
        self.feeds.check_invariants()
    }

    /// Call it after anything that may have changed the timeline.
    fn follow_timeline(&mut self) {
        let (env, timeline) = (&mut self.env, self.epochs.timeline());
        (env.moment.epoch, env.moment.horizon) = (timeline.current(), timeline.horizon());
        self.tag = EpochTag { id: timeline.shown_id(), extensions: timeline.extensions() };
        let has_disks = timeline.has_disks || env.config.has_disk;
        if !std::mem::replace(&mut env.ring_has_disks, has_disks) && has_disks {
            self.out.warn(Warning::LacksDisk);
        }
    }
}

/// Requests. Each ends in one [`Output::Reply`] or [`Brief`], by its deadline.
impl Store {
    /// Writes to a quorum. It begins at the next tick, with the others that have gathered by then.
    pub fn change(&mut self, ticket: Ticket, change: Change) {
        self.coordinator.write(&self.env, &mut self.out, ticket, change);
    }

    /// Reads a key, likewise.
    pub fn get(&mut self, ticket: Ticket, get: Get) {
        self.coordinator.read(&self.env, &mut self.out, ticket, get);
    }

    /// Gives a key's values another lifetime.
    pub fn renew(&mut self, around: Option<&Neighbourhood>, ticket: Ticket, renew: Renew) {
        self.coordinator.renew(&self.env, &mut self.out, around, ticket, renew);
    }

    /// Reads a page of the ring, or of this node.
    pub fn scan(&mut self, around: Option<&Neighbourhood>, ticket: Ticket, scan: Scan) -> Fallible {
        if scan.local {
            let page = listing::local_page(&self.replica.rows, self.env.wall_ms(), scan.from)?;
            self.out.reply(ticket.request, Reply::Listing(page));
        } else {
            self.coordinator.scan(&self.env, &mut self.out, around, ticket, scan);
        }
        Ok(())
    }

    /// Waits for changes to a key.
    pub fn watch(&mut self, ticket: Ticket, watch: Watch) {
        self.feeds.poll(&self.env, &mut self.out, ticket, watch);
    }

    /// Waits for changes to this node's own copies of the keys that start with the watch's.
    pub fn watch_prefix(&mut self, ticket: Ticket, watch: Watch) {
        self.prefix_feeds.poll(&self.env, &mut self.out, ticket, watch);
    }

    /// Runs a round of anti-entropy.
    pub fn run_anti_entropy(&mut self, ticket: Ticket) {
        self.rounds.request(&self.env, &mut self.out, ticket);
    }

    /// Fails these requests now, since their clients have gone.
    pub fn abandon(&mut self, requests: &BTreeSet<RequestId>) {
        self.coordinator.abandon(&self.env, &mut self.out, requests);
    }
}

/// News of the ring.
impl Store {
    /// The node has been allocated this id.
    pub fn set_id(&mut self, id: Id) {
        self.env.me.id = id;
    }

    /// The node has founded a new ring.
    pub fn founded(&mut self, random: &mut Rng) {
        founding::found(random, &mut self.replica);
    }

    /// The lists have changed, or the node has entered or left the ring.
    pub fn ring_changed(
        &mut self,
        random: &mut Rng,
        around: Option<&Neighbourhood>,
        has_left: bool,
    ) {
        if let Some(around) = around {
            self.update_epochs(random, around);
            self.wall_clock.ring_changed(&self.env);
        }
        self.coordinator.ring_changed();
        self.acquisitions.ring_changed(&self.env, &mut self.replica, around);
        let placement = match around {
            Some(around) => Placement::of(around, self.env.config.copies),
            None if has_left => Placement::Departed,
            None => Placement::Unsure,
        };
        let redirect_hints =
            around.map(|around| Placement::redirect_hints(around, self.env.config.copies));
        self.replica.redirect_hints = redirect_hints.unwrap_or_default();
        if placement != self.replica.placement {
            self.rebalance(random, placement);
        }
    }

    /// The ring has gone on without this node, so it must catch up before it counts again.
    pub fn displaced(&mut self, around: Option<&Neighbourhood>) {
        self.acquisitions.displaced(&self.env, &mut self.replica, &mut self.syncs, around);
    }

    /// Nothing listens at `peer`'s address.
    pub fn peer_is_gone(&mut self, peer: &Peer) {
        self.syncs.peer_is_gone(peer);
        self.acquisitions.peer_is_gone(peer);
    }

    fn update_epochs(&mut self, random: &mut Rng, around: &Neighbourhood) {
        let Store { env, out, replica, .. } = self;
        self.epochs.ring_changed(env, random, out, &mut replica.rows.disk, around);
        self.follow_timeline();
    }

    /// Begins to hand off what the node no longer keeps, and to acquire what it has come to keep.
    fn rebalance(&mut self, random: &mut Rng, placement: Placement) {
        let Store { env, out, replica, syncs, .. } = self;
        placement.outside().into_iter().for_each(|arc| replica.coverage.fall_behind(arc));
        syncs.cancel(|purpose| matches!(purpose, Purpose::Offer(_)));
        self.handoff.placement_changed(env, placement.outside());
        self.rounds.placement_changed(env, random, out, replica.disk(), syncs);
        let has_moved = |id| placement.segment_of(id) != replica.placement.segment_of(id);
        replica.subscribers.placement_changed(out, has_moved);
        replica.placement = placement;
        self.acquisitions.placement_changed(env, replica, syncs);
    }
}

/// The disk.
impl Store {
    /// The next rows to write. There are no more until [`synced`](Self::synced).
    pub fn poll_batch(&mut self, now: Time) -> Option<Batch> {
        self.out.shrink();
        if self.replica.disk().has_next_batch() {
            self.sure_time.save(now, &mut self.replica.rows.disk);
            let logs_totals = self.env.config.has_disk && self.replica.rows.is_large();
            self.replica.rows.seal(logs_totals);
        }
        self.replica.rows.disk.next_batch(now)
    }

    /// The last batch is durable.
    pub fn synced(&mut self) {
        self.replica.rows.disk.synced();
        self.out.disk_changed(self.replica.disk());
    }

    /// The last batch could not be written yet.
    pub fn sync_failed(&mut self, error: StorageError) {
        self.replica.rows.disk.failed(error);
        self.out.disk_changed(self.replica.disk());
    }

    /// The keys of rows to read. Each is to be brought to [`prefetched`](Self::prefetched).
    pub fn poll_prefetches(&mut self) -> Vec<Bytes> {
        self.replica.rows.disk.next_prefetches()
    }

    /// The row with this key has been read.
    pub fn prefetched(&mut self, key: Bytes, value: Option<Bytes>) -> Fallible {
        self.prefetch.prefetched(&self.env, &mut self.out, &mut self.replica, key, value)
    }

    /// Reads to make on another thread. The end of each is to be told to [`rehearsed`](Self::rehearsed).
    pub fn poll_rehearsals(&mut self) -> Vec<Rehearsal> {
        self.replica.rows.disk.next_rehearsals(self.env.now)
    }

    /// A rehearsal has ended.
    pub fn rehearsed(&mut self, id: RehearsalId) -> Fallible {
        self.replica.rows.disk.rehearsed(id);
        self.prefetch.rehearsed(id);
        self.coordinator.rehearsed(id);
        self.syncs.rehearsed(&self.env, &mut self.out, &mut self.replica.rows, id)?;
        let held = self.read_ahead.rehearsed(&self.env, id);
        held.map_or(Ok(()), |(from, message)| self.receive_data(&from, message))
    }

    /// Whatever an operator should know to be wrong with the disk.
    pub fn disk_error(&self) -> Option<&str> {
        self.replica.disk().error().or_else(|| self.prefetch.stall(&self.env, self.replica.disk()))
    }

    /// The disk has come to have this trouble, or none.
    pub fn disk_changed(&mut self, trouble: Option<DiskTrouble>) {
        self.replica.rows.disk.set_trouble(trouble);
        self.out.disk_changed(self.replica.disk());
    }

    /// The disk, for the node's own rows.
    pub fn disk(&self) -> &Disk {
        self.replica.disk()
    }

    /// The same, to write them.
    pub fn disk_mut(&mut self) -> &mut Disk {
        &mut self.replica.rows.disk
    }

    /// Ends the store, and gives its disk back.
    pub fn into_disk(self) -> Disk {
        self.replica.rows.disk
    }

    /// Whether it is no use to wait for a sync.
    pub fn is_disk_stuck(&self) -> bool {
        self.out.is_stuck_on(self.replica.disk())
    }
}

/// Questions and commands that are answered at once.
impl Store {
    /// What a [read](Self::get) of one copy would give, if this node has the key at hand.
    pub fn read_own_copy(&self, get: &Get) -> Option<Reply> {
        Coordinator::read_own_copy(&self.env, &self.replica, get)
    }

    /// The same in brief, if the key is small too.
    pub fn read_small_copy(&self, key: &[u8]) -> Option<Brief> {
        Coordinator::read_small_copy(&self.env, &self.replica, key)
    }

    /// How it is doing.
    pub fn status(&self) -> StoreStatus {
        StoreStatus {
            keys: self.replica.rows.visible_keys(&self.env.moment),
            covering: self.replica.covers_its_segments(),
            handing_off: !self.handoff.is_done(),
            lost: self.lost_arcs(),
            arcs_behind: self.acquisitions.arcs().count() as u32,
            behind: self.acquisitions.arcs().collect(),
            transfers: self.syncs.count() as u32,
            records_fetched: self.syncs.records_fetched,
        }
    }

    /// Gives up on the nodes that have not come back, and returns the arcs that were lost with them.
    pub fn accept_loss(&mut self, random: &mut Rng, around: Option<&Neighbourhood>) -> Vec<IdArc> {
        self.epochs.stop_awaiting_majority();
        if let Some(around) = around {
            self.update_epochs(random, around);
        }
        self.acquisitions.give_up_lost(&self.env, &mut self.out, &self.replica);
        self.lost_arcs()
    }

    /// A node that this one has been split from for longer than the grace period.
    pub fn rival(&self) -> Option<&Peer> {
        self.epochs.rival(&self.env)
    }

    /// Has this side of such a split give way. Returns whether there is one.
    pub fn give_way(&mut self, around: Option<&Neighbourhood>) -> bool {
        let Store { env, out, replica, .. } = self;
        let has_rival = self.epochs.give_way(env, out, &mut replica.rows.disk, around);
        self.follow_timeline();
        has_rival
    }

    /// Whether nothing is left that belongs to other nodes.
    pub fn has_handed_off(&self) -> bool {
        self.handoff.is_done() && self.replica.rows.disowned_deadline() == Time::NEVER
    }

    /// Why not, if it has tried for a long time.
    pub fn handoff_obstacle(&self) -> Option<&str> {
        self.handoff.obstacle(&self.env)
    }

    /// How far the node's clock is ahead of its peers', if they disagree.
    pub fn clock_error_ms(&self) -> Option<i64> {
        self.wall_clock.error_ms()
    }

    /// Whether it has no disk, in a ring that has had a member with one.
    pub fn lacks_disk(&self) -> bool {
        self.env.ring_has_disks && !self.env.config.has_disk
    }

    /// Whether its storage was found not to have all that had been synced.
    pub fn has_lost_writes(&self) -> bool {
        self.env.config.has_lost_writes
    }

    fn lost_arcs(&self) -> Vec<IdArc> {
        self.replica.coverage.parts(IdArc::WHOLE, |standing| standing == Standing::Lost)
    }
}
