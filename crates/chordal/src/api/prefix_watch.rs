//! Following all keys that start with a prefix. They are on every node, so this polls each member for the
//! changes to its own copies. Merging a change twice does no harm, and so losing one member delays nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use chordal_core::client::{self, Changes, Operation, Routed, Task};
use chordal_core::{Difference, Mirror};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::handle::copy;
use super::watch::{Follower, RETRY_PAUSE, follow, read_records};
use super::watch_memory::{MemoryShare, WatchMemory};
use crate::base::call::{call, deadline_in};
use crate::{Error, ErrorKind, Event, Handle, MemberEvent, Peer, Watch};

/// Lifetimes end only by the times in the answers, so those must come often.
const POLL_TIME: Duration = Duration::from_secs(1);
const QUEUED_ANSWERS: usize = 256;
const READS_AT_ONCE: usize = 32;
/// How long the listing of keys waits for every member's first answer. A later one calls for another listing.
const STRAGGLER_TIME: Duration = Duration::from_secs(3);
/// With more keys than this, and twice as many as were read, the empty ones are let go by reading again.
const MIN_OVERGROWN: usize = 65_536;

/// What [`Handle::watch_prefix`] tells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyEvent {
    /// There is none with [`Event::Ready`] and [`Event::Gap`], which are about all the keys.
    pub key: Option<Bytes>,
    /// What has happened.
    pub event: Event,
}

type Answer = (Peer, Result<Changes, Error>);

struct PrefixWatcher {
    ring: Handle,
    prefix: Bytes,
    members: Watch<MemberEvent>,
    /// They go on while the keys are being read, so that no member's feed lapses.
    polls: BTreeMap<Peer, AbortOnDropHandle<()>>,
    answers: (mpsc::Sender<Answer>, mpsc::Receiver<Answer>),
    unheard: BTreeSet<Peer>,
    knows_members: bool,
    must_read_since: Option<Instant>,
    /// How many there were at the last read.
    keys_read: Option<usize>,
    mirrors: BTreeMap<Bytes, Mirror>,
    /// The keys whose mirrors have many tombstones, and are to be read again.
    overgrown: BTreeSet<Bytes>,
    memory: MemoryShare,
    /// Each key's earliest expiry.
    expiries: BTreeSet<(u64, Bytes)>,
    /// The time as of which the mirrors are up to date.
    wall_ms: u64,
    /// The time by which each member has told all.
    heard_until_ms: BTreeMap<Peer, u64>,
    /// Present while reading fails.
    give_up_at: Option<Instant>,
}

impl Handle {
    /// Like [`watch`](Self::watch), for every key that starts with `prefix`, present or future. There is no order between keys.
    ///
    /// It keeps a request open at every member, even while it is not polled. An expiry is told up to 1 s late, and
    /// not while a member is silent. At the start, and at the [`Gap`](Event::Gap) after each
    /// change of members, it [lists the keys](Self::keys), which reads through the whole ring. A ring
    /// serves 256 different prefixes at once.
    pub fn watch_prefix(&self, prefix: impl AsRef<[u8]>) -> Watch<KeyEvent> {
        watch_prefix_within(self, prefix.as_ref(), &WatchMemory::new(usize::MAX))
    }
}

/// Like [`Handle::watch_prefix`], but it is refused once its copy does not fit in `memory`.
pub fn watch_prefix_within(ring: &Handle, prefix: &[u8], memory: &WatchMemory) -> Watch<KeyEvent> {
    let watcher = PrefixWatcher {
        ring: ring.clone(),
        prefix: copy(prefix),
        members: ring.watch_members(),
        polls: BTreeMap::new(),
        answers: mpsc::channel(QUEUED_ANSWERS),
        unheard: BTreeSet::new(),
        knows_members: false,
        must_read_since: None,
        keys_read: None,
        mirrors: BTreeMap::new(),
        overgrown: BTreeSet::new(),
        memory: memory.share(),
        expiries: BTreeSet::new(),
        wall_ms: 0,
        heard_until_ms: BTreeMap::new(),
        give_up_at: None,
    };
    follow(ring, watcher)
}

impl Follower for PrefixWatcher {
    type Event = KeyEvent;

    /// The watch of the members and the polls retry by themselves.
    const RETRIES: bool = false;

    async fn poll(&mut self, events: &mut VecDeque<KeyEvent>) -> Result<(), Error> {
        chordal_core::limits::check_key(&self.prefix).map_err(Error::too_large)?;
        let wait = if self.unheard.is_empty() { Duration::ZERO } else { STRAGGLER_TIME };
        let read_at = self.must_read_since.filter(|_| self.knows_members).map(|it| it + wait);
        tokio::select! {
            biased;
            event = self.members.next() => self.follow_member(event.ok_or_else(|| Error::refused("the members cannot be watched"))??),
            () = until(read_at) => self.try_to_read(events).await?,
            Some((member, changes)) = self.answers.1.recv() => self.merge(member, changes?, events),
        }
        if let Some(key) = self.overgrown.pop_first() {
            // If this fails, the key's next change brings another try.
            if let Ok(pages) = read_records(&self.ring, &key).await {
                let wall_ms = self.wall_ms;
                self.change(key, events, |it| it.replace(pages, wall_ms));
            }
        }
        self.memory.check()
    }
}

impl PrefixWatcher {
    fn follow_member(&mut self, event: MemberEvent) {
        match event {
            MemberEvent::Joined(member) => {
                let polling = poll_member(
                    self.ring.clone(),
                    self.prefix.clone(),
                    member.node.clone(),
                    self.answers.0.clone(),
                );
                self.polls
                    .insert(member.node.clone(), AbortOnDropHandle::new(tokio::spawn(polling)));
                self.unheard.insert(member.node);
            }
            MemberEvent::Left(peer) => {
                self.polls.remove(&peer);
                self.unheard.remove(&peer);
                self.heard_until_ms.remove(&peer);
                // It may have told of a write that no other had yet.
                self.must_read_since.get_or_insert_with(Instant::now);
            }
            MemberEvent::Ready => self.knows_members = true,
            MemberEvent::Changed(_) => {}
        }
    }

    fn merge(&mut self, member: Peer, changes: Changes, events: &mut VecDeque<KeyEvent>) {
        self.unheard.remove(&member);
        if !changes.has_more && self.polls.contains_key(&member) {
            self.heard_until_ms.insert(member, changes.wall_ms);
        }
        let wall_ms = self.wall_ms;
        // The first read has all that came before it.
        for record in
            changes.records.into_iter().filter(|_| self.keys_read.is_some()).collect::<Vec<_>>()
        {
            self.change(copy(&record.key), events, |it| it.merge(record, wall_ms));
        }
        if changes.must_read || self.is_overgrown() {
            self.must_read_since.get_or_insert_with(Instant::now);
        }
        self.expire(events);
    }

    /// Only as far as every member has told all, or a lease would be seen to expire just before its renewal.
    fn expire(&mut self, events: &mut VecDeque<KeyEvent>) {
        let wall_ms =
            self.heard_until_ms.values().min().map_or(self.wall_ms, |it| self.wall_ms.max(*it));
        self.wall_ms = wall_ms;
        while let Some((_, key)) = self.expiries.first().filter(|(at_ms, _)| *at_ms <= wall_ms) {
            self.change(key.clone(), events, |it| it.expire(wall_ms));
        }
    }

    fn is_overgrown(&self) -> bool {
        self.mirrors.len() > MIN_OVERGROWN.max(2 * self.keys_read.unwrap_or(0))
    }

    /// It fails only once it has been failing for the handle's timeout.
    async fn try_to_read(&mut self, events: &mut VecDeque<KeyEvent>) -> Result<(), Error> {
        let is_first_try = self.give_up_at.is_none();
        events.extend(
            self.keys_read
                .filter(|_| is_first_try)
                .map(|_| KeyEvent { key: None, event: Event::Gap }),
        );
        let give_up_at = *self.give_up_at.get_or_insert(self.ring.deadline());
        let Err(error) = self.read(events).await else {
            (self.must_read_since, self.give_up_at) = (None, None);
            return Ok(());
        };
        self.must_read_since = Some(Instant::now() + POLL_TIME);
        if error.kind() != ErrorKind::Refused && Instant::now() < give_up_at {
            return Ok(());
        }
        self.give_up_at = Some(self.ring.deadline());
        Err(error)
    }

    async fn read(&mut self, events: &mut VecDeque<KeyEvent>) -> Result<(), Error> {
        let (mut listing, mut keys) = (self.ring.keys(&self.prefix).boxed(), BTreeSet::new());
        let mut listed = self.memory.another();
        while let Some(key) = listing.try_next().await? {
            listed.add(&key);
            listed.check()?;
            keys.insert(key);
        }
        drop((listing, listed));
        keys.extend(
            self.mirrors.iter().filter(|(_, it)| it.has_values()).map(|(key, _)| key.clone()),
        );
        // Until then their tombstones keep a slow member's old news from being told again.
        if self.is_overgrown() {
            let gone = self.mirrors.extract_if(.., |key, _| !keys.contains(key));
            gone.for_each(|(key, _)| self.memory.remove(&key));
        }
        let (ring, count, wall_ms) = (self.ring.clone(), keys.len(), self.wall_ms);
        let reads = stream::iter(keys).map(|key| {
            let ring = ring.clone();
            async move { read_records(&ring, &key).await.map(|pages| (key, pages)) }
        });
        let mut reads = reads.buffered(READS_AT_ONCE).boxed();
        while let Some((key, pages)) = reads.try_next().await? {
            self.change(key, events, |it| it.replace(pages, wall_ms));
            self.memory.check()?;
        }
        events.extend(
            self.keys_read
                .replace(count)
                .is_none()
                .then_some(KeyEvent { key: None, event: Event::Ready }),
        );
        Ok(())
    }

    fn change(
        &mut self,
        key: Bytes,
        events: &mut VecDeque<KeyEvent>,
        change: impl FnOnce(&mut Mirror) -> Vec<Difference>,
    ) {
        let mirror = self.mirrors.entry(key.clone()).or_insert_with(|| {
            self.memory.add(&key);
            Mirror::default()
        });
        mirror.next_expiry_ms().inspect(|at_ms| _ = self.expiries.remove(&(*at_ms, key.clone())));
        for difference in change(mirror) {
            match &difference {
                Difference::Added(value) => self.memory.add(value),
                Difference::Removed(value) | Difference::Expired(value) => {
                    self.memory.remove(value)
                }
            }
            events.push_back(KeyEvent { key: Some(key.clone()), event: Event::of(difference) });
        }
        self.overgrown.extend(mirror.is_overgrown().then(|| key.clone()));
        self.expiries.extend(mirror.next_expiry_ms().map(|at_ms| (at_ms, key)));
    }
}

async fn poll_member(ring: Handle, prefix: Bytes, member: Peer, answers: mpsc::Sender<Answer>) {
    let (mut cursor, mut give_up_at) = (None, deadline_in(ring.timeout()));
    loop {
        let task = Some(Task::WatchPrefix(client::Watch { key: prefix.clone(), cursor }));
        let routed = Box::new(Routed { target: member.id, is_passed_on: false, task });
        let answer =
            call!(ring.caller, Operation::Routed(routed), deadline_in(POLL_TIME) => Changes)
                .map_err(|why| {
                    Error::new(why.kind(), format!("the member {member} cannot be watched: {why}"))
                });
        match &answer {
            Ok(changes) => cursor = Some(changes.cursor),
            Err(error) => {
                sleep(RETRY_PAUSE).await;
                // A member that has died is dropped meanwhile, and this task with it.
                if error.kind() != ErrorKind::Refused
                    && Instant::now() < give_up_at + STRAGGLER_TIME
                {
                    continue;
                }
            }
        }
        if answers.send((member.clone(), answer)).await.is_err() {
            return;
        }
        give_up_at = deadline_in(ring.timeout());
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
