//! The watcher's node: a bounded feed of changes for each watched key, which watchers poll.
//!
//! A watcher that falls behind costs nothing more, since the feed simply moves on without it.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use chordal_ring::{Broken, Id, Peer, Pending, Rng, Time, Token, Tokens, invariant};
use prost::Message as _;

use crate::Record;
use crate::client::FailureKind::{Refused, Unavailable};
use crate::client::{Changes, Cursor, Failure, Reply, RequestId, Ticket, Watch};
use crate::data_messages::{Notice, SUBSCRIPTION_LEASE, SUBSCRIPTION_RENEWAL};
use crate::limits::{MAX_WATCHES, check_key};
use crate::model::placement::SetId;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;

/// A feed keeps this much, and its latest change whatever the size, while all have under the total.
const FEED_BYTES: usize = 1 << 20;
const TOTAL_BYTES: usize = 64 << 20;
/// What a change takes beyond its encoding.
const OVERHEAD_BYTES: usize = 256;
const REPLY_BYTES: usize = 64 << 10;
/// How far back to look for the same change from another replica.
const DUPLICATE_WINDOW: usize = 32;
const MAX_SOURCES: usize = 16;

pub(crate) struct Feeds {
    tokens: Tokens,
    max_feeds: usize,
    by_key: BTreeMap<Bytes, Feed>,
    /// The keys whose subscriptions are to be renewed.
    renewals: Pending<Bytes>,
    polls: Pending<Poll>,
    bytes: usize,
}

struct Poll {
    request: RequestId,
    key: Bytes,
    cursor: Option<Cursor>,
}

#[derive(Default)]
struct Feed {
    /// Tells its cursors from those of any other feed.
    token: Token,
    /// `None` stands for changes that may have been missed.
    changes: VecDeque<Option<Record>>,
    first_number: u64,
    /// From this change on, every watcher gets all. Some have skipped the earlier ones, and read the
    /// key instead, perhaps from replicas that did not have those changes yet.
    unskipped_from: u64,
    bytes: usize,
    /// The set that it last subscribed to. Until there is one, watchers wait.
    set: Option<SetId>,
    /// How many notices each replica has sent, if all of them have come.
    sources: BTreeMap<Id, Option<u64>>,
    waiting: Vec<Token>,
    wanted_until: Time,
}

impl Feeds {
    pub fn new(tokens: Tokens, max_feeds: usize) -> Feeds {
        let (by_key, renewals, polls) = Default::default();
        Feeds { tokens, max_feeds, by_key, renewals, polls, bytes: 0 }
    }

    /// Answers a watcher now if there is news for it, and else keeps it waiting.
    pub fn poll(&mut self, env: &Env, out: &mut Outbox, ticket: Ticket, watch: Watch) {
        let Ticket { request, deadline, .. } = ticket;
        if let Err(too_large) = check_key(&watch.key) {
            return out.fail(request, Refused.because(too_large.to_string()));
        }
        let is_new = !self.by_key.contains_key(&watch.key);
        if self.polls.len() >= MAX_WATCHES || (is_new && self.by_key.len() >= self.max_feeds) {
            return out.fail(request, Unavailable.because("the node has too many watches"));
        }
        // A slice would keep its whole frame in memory.
        let key = Bytes::copy_from_slice(&watch.key);
        let feed = self.by_key.entry(key.clone()).or_default();
        if is_new {
            feed.token = self.tokens.take();
            self.renewals.insert(feed.token, env.now, key.clone());
        }
        feed.wanted_until = feed.wanted_until.max(env.now + SUBSCRIPTION_LEASE);
        if feed.set.is_some() && watch.cursor != Some(feed.end()) {
            return out.reply(request, feed.since(env, watch.cursor));
        }
        let token = self.tokens.take();
        feed.waiting.push(token);
        self.polls.insert(token, deadline, Poll { request, key, cursor: watch.cursor });
    }

    pub fn noticed(&mut self, env: &Env, out: &mut Outbox, from: &Peer, notice: Notice) {
        let key = notice.prefix.unwrap_or_else(|| notice.record.key.clone());
        let Some(feed) = self.by_key.get_mut(&key) else { return };
        let Some(number) = notice.number else { return feed.renew_now(env, &mut self.renewals) };
        if feed.sources.len() < MAX_SOURCES {
            let heard = feed.sources.entry(from.id).or_insert(Some(0));
            *heard = heard.and_then(|it| it.checked_add(1)).filter(|next| *next == number);
        }
        if !feed.has_told_all_of(&notice.record) {
            self.append(env, out, &key, Some(notice.record.unshared()));
        }
    }

    /// A quorum of `set` has the subscription, each with its count of notices unless it is new there.
    pub fn renewed(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        key: &Bytes,
        set: SetId,
        counts: Vec<(Id, Option<u64>)>,
    ) {
        let Some(feed) = self.by_key.get_mut(key) else { return };
        // If no notice from a quorum is missing, no acknowledged write is.
        let heard = |id| feed.sources.get(id).copied().unwrap_or(Some(0));
        let is_whole = counts.iter().all(|(id, sent)| sent.is_some() && heard(id) == *sent);
        let is_same_set = feed.set.replace(set) == Some(set);
        if !is_same_set {
            feed.sources.clear();
        }
        feed.sources.extend(counts.into_iter().map(|(id, sent)| (id, sent.or(Some(0)))));
        self.renewals.insert(
            feed.token,
            env.now.jittered(SUBSCRIPTION_RENEWAL, random),
            key.clone(),
        );
        if !(is_whole && is_same_set) {
            self.append(env, out, key, None);
        }
    }

    /// This node has the subscription itself. Its notices may wait for the disk, but are not lost.
    pub fn renewed_here(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        key: &Bytes,
        is_new: bool,
    ) {
        let counts = Vec::from_iter(is_new.then_some((env.me.id, None)));
        self.renewed(env, random, out, key, SetId::default(), counts);
    }

    /// Watchers are told why, and then wait for the next try.
    pub fn not_renewed(&mut self, env: &Env, out: &mut Outbox, key: &Bytes, failure: Failure) {
        let Some(feed) = self.by_key.get_mut(key) else { return };
        feed.set = None;
        for poll in feed.waiting.drain(..).filter_map(|token| self.polls.remove(token)) {
            out.fail(poll.request, failure.clone());
        }
        self.renewals.insert(feed.token, env.now + env.config.timing.recheck, key.clone());
    }

    /// A key whose subscriptions must be renewed now. Feeds that nobody polls end here.
    pub fn next_renewal(&mut self, env: &Env) -> Option<Bytes> {
        while let Some((_, key)) = self.renewals.pop_due(env.now) {
            let Some(feed) = self.by_key.get_mut(&key) else { continue };
            if env.now < feed.wanted_until || !feed.waiting.is_empty() {
                return Some(key);
            }
            self.bytes -= feed.bytes;
            self.by_key.remove(&key);
        }
        None
    }

    pub fn deadline(&self, may_renew: bool) -> Time {
        self.polls.deadline().min(if may_renew { self.renewals.deadline() } else { Time::NEVER })
    }

    /// Ends the polls to which nothing has come.
    pub fn tick(&mut self, env: &Env, out: &mut Outbox) {
        while let Some((token, poll)) = self.polls.pop_due(env.now) {
            let Some(feed) = self.by_key.get_mut(&poll.key) else { continue };
            feed.waiting.retain(|it| *it != token);
            feed.wanted_until = env.now + SUBSCRIPTION_LEASE;
            let unreached = || {
                Reply::Failure(Unavailable.because("the key's replicas were not reached in time"))
            };
            out.reply(
                poll.request,
                feed.set.map_or_else(unreached, |_| feed.since(env, poll.cursor)),
            );
        }
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        invariant("the feeds are within their budget", self.bytes <= TOTAL_BYTES)?;
        invariant("only feeds take up that budget", self.bytes == 0 || !self.by_key.is_empty())
    }

    fn append(&mut self, env: &Env, out: &mut Outbox, key: &Bytes, change: Option<Record>) {
        let Some(feed) = self.by_key.get_mut(key) else { return };
        let others_bytes = self.bytes - feed.bytes;
        feed.bytes += size(&change);
        let is_gap = change.is_none();
        feed.changes.push_back(change);
        if is_gap {
            feed.unskipped_from = feed.end().number;
        }
        if feed.set.is_some() {
            for poll in
                std::mem::take(&mut feed.waiting).into_iter().filter_map(|it| self.polls.remove(it))
            {
                feed.wanted_until = env.now + SUBSCRIPTION_LEASE;
                out.reply(poll.request, feed.since(env, poll.cursor));
            }
        }
        while (feed.bytes > FEED_BYTES && feed.changes.len() > 1)
            || others_bytes + feed.bytes > TOTAL_BYTES
        {
            let Some(oldest) = feed.changes.pop_front() else { break };
            feed.bytes -= size(&oldest);
            feed.first_number += 1;
        }
        self.bytes = others_bytes + feed.bytes;
    }
}

impl Feed {
    fn end(&self) -> Cursor {
        Cursor { feed: self.token, number: self.first_number + self.changes.len() as u64 }
    }

    /// Whether every watcher gets `record` already, from another replica's notice.
    fn has_told_all_of(&self, record: &Record) -> bool {
        let unskipped = (self.end().number - self.unskipped_from) as usize;
        let mut recent = self.changes.iter().rev().take(unskipped.min(DUPLICATE_WINDOW)).flatten();
        recent.any(|it| it == record)
    }

    fn since(&mut self, env: &Env, cursor: Option<Cursor>) -> Reply {
        let mut changes =
            Changes { cursor: self.end(), wall_ms: env.wall_ms(), ..Changes::default() };
        let is_kept = |it: &Cursor| {
            it.feed == self.token && (self.first_number..=self.end().number).contains(&it.number)
        };
        let Some(cursor) = cursor.filter(is_kept) else {
            self.unskipped_from = self.end().number;
            return Reply::Changes(Changes { must_read: true, ..changes });
        };
        let mut bytes = 0;
        changes.cursor = cursor;
        for change in self.changes.range((cursor.number - self.first_number) as usize..) {
            bytes += size(change);
            changes.cursor.number += 1;
            changes.must_read |= change.is_none();
            changes.records.extend(change.clone());
            if bytes >= REPLY_BYTES || changes.must_read {
                break;
            }
        }
        Reply::Changes(Changes { has_more: changes.cursor != self.end(), ..changes })
    }

    /// Unless a renewal is under way.
    fn renew_now(&self, env: &Env, renewals: &mut Pending<Bytes>) {
        if let Some(key) = renewals.remove(self.token) {
            renewals.insert(self.token, env.now, key);
        }
    }
}

fn size(change: &Option<Record>) -> usize {
    OVERHEAD_BYTES + change.as_ref().map_or(0, Record::encoded_len)
}
