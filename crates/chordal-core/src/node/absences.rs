//! Who is missing? A ring closes the gap that a dead node leaves, and would then forget it.
//!
//! So the neighbour that drops a node makes a record, which spreads to all members and outlasts their
//! restarts. A goodbye, a replacement or an operator overrules it. As in SWIM (Das, Gupta and Motivala,
//! 2002), a node that comes back gets a higher *incarnation*, which overrules all that went before.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chordal_ring::{Destination, Id, Neighbourhood, Peer, Time, Timing};
use chordal_store::{Disk, Fallible};
use prost::Message;

use super::outbox::{Outbox, Sender};
use crate::client::Missing;
use crate::wire::Body;
use crate::wire::disk::Roll;
use crate::wire::peer::absence::State;
use crate::wire::peer::{self, Absence as Record};
use crate::{Absence, Event};

const ROW: &[u8] = b"a";
/// Beyond this the oldest go, and those of missing nodes last.
const MAX_RECORDS: usize = 512;
/// News goes to this many nodes on each side, and so passes one of release 0.1.0.
const FAN_OUT: usize = 2;
/// In rounds of `stabilize`: the longest pause between comparisons, and how long a node that has
/// just joined looks for whom it replaces, or gives the ring to come together.
const QUIET_ROUNDS: u32 = 30;
const ARRIVAL_ROUNDS: u32 = 10;

pub(super) struct Absences {
    records: BTreeMap<Id, Record>,
    /// The ids of those that have changed since the neighbours were told.
    untold: BTreeSet<Id>,
    /// The missing nodes that it has reported.
    named: BTreeSet<Id>,
    /// The nodes in its lists. After a restart, also those from before, until it has `arrived_by`.
    listed: BTreeSet<Peer>,
    arrived_by: Option<Time>,
    /// If it has never been a member, it may stand in for one that had gone by this time.
    new_since_ms: Option<u64>,
    has_news: bool,
    round: Duration,
    next_comparison: Time,
    pause: Duration,
    turn: usize,
    pub wall_ms: u64,
}

impl Absences {
    pub fn open(disk: &Disk, timing: &Timing, was_member: bool) -> Fallible<Absences> {
        let Roll { absences, listed } = disk.get(ROW)?.filter(|_| was_member).unwrap_or_default();
        Ok(Absences {
            records: absences.into_iter().map(|it| (it.peer.0.id, it)).collect(),
            untold: BTreeSet::new(),
            named: BTreeSet::new(),
            listed: listed.into_iter().map(Peer::from).collect(),
            arrived_by: Some(Time::NEVER),
            new_since_ms: (!was_member).then_some(0),
            has_news: false,
            round: timing.stabilize,
            next_comparison: Time::NEVER,
            pause: timing.stabilize,
            turn: 0,
            wall_ms: 0,
        })
    }

    /// A node that the lists have is not named, whatever its record says for the moment.
    pub fn missing(&self, around: &Neighbourhood) -> Vec<Missing> {
        let gone = self.with_state(State::Missing).filter(|it| !around.lists(&it.peer.0));
        gone.map(|it| Missing { peer: it.peer.0.clone(), since_ms: it.since_ms }).collect()
    }

    pub fn ring_changed(&mut self) {
        self.has_news = true;
    }

    pub fn dropped(&mut self, peer: &Peer) {
        self.declare(peer, State::Missing, None);
    }

    pub fn said_goodbye(&mut self, peer: &Peer) {
        self.declare(peer, State::Left, None);
    }

    /// Returns whether that node is missing, or has been dismissed before.
    pub fn dismiss(&mut self, id: Id) -> bool {
        let record = self
            .records
            .get(&id)
            .filter(|it| matches!(it.state(), State::Missing | State::Dismissed));
        let peer = record.map(|it| it.peer.0.clone());
        peer.inspect(|peer| self.declare(peer, State::Dismissed, None)).is_some()
    }

    /// A neighbour has answered a heartbeat, so it is there, and nobody else has its address.
    pub fn neighbour_answered(&mut self, neighbour: &Peer) {
        if let Some(old) = self.records.get(&neighbour.id).filter(|it| it.state() != State::Present)
        {
            self.merge(self.record(neighbour, old.incarnation.saturating_add(1), State::Present));
        }
        let former =
            self.with_state(State::Missing).find(|it| it.peer.0.address == neighbour.address);
        if let Some(former) = former.map(|it| it.peer.0.clone()) {
            self.declare(&former, State::Replaced, Some(neighbour.id));
        }
    }

    pub fn receive(
        &mut self,
        sender: Sender,
        out: &mut Outbox,
        from: Peer,
        message: peer::Absences,
    ) {
        let is_comparison = message.records.is_empty();
        message.records.into_iter().take(MAX_RECORDS).for_each(|it| self.merge(it));
        if message.digest.is_some_and(|theirs| theirs != self.digest()) {
            let records = self.records.values().cloned().collect();
            send(
                sender,
                out,
                &from,
                peer::Absences { records, digest: is_comparison.then(|| self.digest()) },
            );
        }
    }

    pub fn deadline(&self) -> Time {
        self.next_comparison.min(self.arrived_by.unwrap_or(Time::NEVER))
    }

    /// Does what is due, and passes on, saves and reports what has changed.
    pub fn advance(
        &mut self,
        sender: Sender,
        out: &mut Outbox,
        disk: &mut Disk,
        around: Option<&Neighbourhood>,
    ) {
        let Some(around) = around else {
            self.next_comparison = Time::NEVER;
            return self.arrived_by = self.arrived_by.and(Some(Time::NEVER));
        };
        if self.arrived_by == Some(Time::NEVER) {
            self.arrived_by = Some(sender.now + self.round * ARRIVAL_ROUNDS);
            self.new_since_ms = self.new_since_ms.and(Some(self.wall_ms));
        }
        if self.arrived_by.take_if(|time| *time <= sender.now).is_some() {
            self.miss_former_neighbours(around);
        }
        if self.has_news {
            self.replace_one(around);
            self.tell(sender, out, around);
            self.report(out, around);
            self.save(disk, around);
            (self.has_news, self.pause) = (false, self.round);
            if !self.records.is_empty() {
                self.next_comparison = self.next_comparison.min(sender.now + self.round / 4);
            }
        }
        if self.next_comparison <= sender.now {
            self.compare(sender, out, around);
        }
    }

    /// Nobody has dropped a node that went when all did, as in a power cut.
    fn miss_former_neighbours(&mut self, around: &Neighbourhood) {
        let is_gone = |peer: &Peer| {
            let mut members = around.others().chain([&around.node]);
            around.would_list(peer) && members.all(|it| it.id != peer.id)
        };
        for peer in std::mem::take(&mut self.listed).iter().filter(|it| is_gone(it)) {
            self.dropped(peer);
        }
        (self.new_since_ms, self.has_news) = (None, true);
    }

    /// A new node replaces a missing one of its zone. Of two that pick the same, one tries again.
    fn replace_one(&mut self, around: &Neighbourhood) {
        let me = &around.node;
        let is_mine = |it: &Record| it.peer.0.id == me.id || it.replacement == Some(me.id.into());
        if self.new_since_ms.is_none() || self.records.values().any(is_mine) {
            return;
        }
        let gone =
            self.with_state(State::Missing).filter(|it| Some(it.since_ms) <= self.new_since_ms);
        let fit = gone.map(|it| &it.peer.0).filter(|it| it.zone == me.zone && !around.lists(it));
        let nearest =
            fit.min_by_key(|it| (it.address != me.address, (it.id - me.id).min(me.id - it.id)));
        if let Some(peer) = nearest.cloned() {
            self.declare(&peer, State::Replaced, Some(me.id));
        }
    }

    fn tell(&mut self, sender: Sender, out: &mut Outbox, around: &Neighbourhood) {
        let untold = std::mem::take(&mut self.untold);
        let records = Vec::from_iter(untold.iter().filter_map(|id| self.records.get(id)).cloned());
        for peer in around.nearest(FAN_OUT).filter(|_| !records.is_empty()) {
            send(sender, out, peer, peer::Absences { records: records.clone(), digest: None });
        }
    }

    fn compare(&mut self, sender: Sender, out: &mut Outbox, around: &Neighbourhood) {
        // Right after a change, a new neighbour on either side may have no record at all.
        let near = Vec::from_iter(around.nearest(FAN_OUT));
        let count = if self.pause == self.round { near.len() } else { 1 };
        for peer in near.iter().cycle().skip(self.turn % (2 * FAN_OUT)).take(count) {
            send(
                sender,
                out,
                peer,
                peer::Absences { records: Vec::new(), digest: Some(self.digest()) },
            );
        }
        self.turn = self.turn.wrapping_add(1);
        self.pause = (self.pause * 2).min(self.round * QUIET_ROUNDS);
        self.next_comparison = sender.now + self.pause;
    }

    fn report(&mut self, out: &mut Outbox, around: &Neighbourhood) {
        for record in self.records.values() {
            let peer = &record.peer.0;
            let news = match record.state() {
                State::Missing if around.lists(peer) || !self.named.insert(peer.id) => continue,
                State::Missing => Absence::Missing,
                _ if !self.named.remove(&peer.id) => continue,
                State::Present => Absence::Returned,
                State::Replaced => Absence::Replaced,
                State::Dismissed => Absence::Dismissed,
                State::Left => Absence::Left,
            };
            out.report(Event::Absence(peer.clone(), news));
        }
        self.named.retain(|id| self.records.contains_key(id));
    }

    fn save(&mut self, disk: &mut Disk, around: &Neighbourhood) {
        if self.arrived_by.is_none() {
            self.listed.clear();
        }
        around.others().for_each(|peer| _ = self.listed.replace(peer.clone()));
        let (absences, listed) = (self.records.values().cloned(), self.listed.iter().cloned());
        disk.put(
            ROW,
            &Roll { absences: absences.collect(), listed: listed.map(Into::into).collect() },
        );
    }

    fn declare(&mut self, peer: &Peer, state: State, replacement: Option<Id>) {
        let old = self.records.get(&peer.id);
        if old.is_none_or(|it| it.state() < state) {
            let record = self.record(peer, old.map_or(0, |it| it.incarnation), state);
            self.merge(Record { replacement: replacement.map(Into::into), ..record });
        }
    }

    fn record(&self, peer: &Peer, incarnation: u64, state: State) -> Record {
        let (peer, state) = (peer.clone().into(), state.into());
        Record { peer, incarnation, state, since_ms: self.wall_ms, replacement: None }
    }

    fn merge(&mut self, record: Record) {
        let id = record.peer.0.id;
        if self.records.get(&id).is_some_and(|old| rank(old) >= rank(&record)) {
            return;
        }
        self.records.insert(id, record);
        if self.records.len() > MAX_RECORDS {
            let worth = |(id, it): (&Id, &Record)| (it.state() == State::Missing, it.since_ms, *id);
            self.records
                .iter()
                .map(worth)
                .min()
                .inspect(|(.., least)| _ = self.records.remove(least));
        }
        if self.records.contains_key(&id) {
            self.untold.insert(id);
            self.has_news = true;
        }
    }

    fn with_state(&self, state: State) -> impl Iterator<Item = &Record> {
        self.records.values().filter(move |it| it.state() == state)
    }

    fn digest(&self) -> u64 {
        // Of one node's records with the same rank, the address and the zone may differ.
        let bare = |it: &Record| Record { peer: Peer::new(it.peer.0.id, "").into(), ..it.clone() };
        let records = self.records.values().map(bare).collect();
        Id::of(peer::Absences { records, digest: None }.encode_to_vec()).to_number(64)
    }
}

fn rank(record: &Record) -> impl Ord + use<> {
    (record.incarnation, record.state, record.since_ms, record.replacement.map(Id::from))
}

fn send(sender: Sender, out: &mut Outbox, to: &Peer, message: peer::Absences) {
    out.send(sender, Destination::Peer(to.clone()), Body::Absences(Box::new(message)));
}
