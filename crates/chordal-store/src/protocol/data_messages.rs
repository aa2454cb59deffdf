//! The messages about keys and values.
//!
//! A `token` pairs an answer with its question. A `set` is the id of the replica set that the sender
//! assumes, and a receiver that knows another one refuses.
#![expect(missing_docs, reason = "`token`, `set` and the like mean the same in every message")]

use std::time::Duration;

use bytes::Bytes;
use chordal_ring::{Id, IdArc, Peer, Token};

use crate::model::page::Detail;
use crate::{Omission, Page, Position, Record, Run, Segment, Stamp};

/// How long a subscription lasts, and how often a watcher's node renews it.
pub(crate) const SUBSCRIPTION_LEASE: Duration = Duration::from_secs(30);
pub(crate) const SUBSCRIPTION_RENEWAL: Duration = Duration::from_secs(5);

/// A message about keys and values.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    // Between a coordinator and a replica.
    Write(Write),
    Written(Written),
    Read(Read),
    ReadAnswer(ReadAnswer),
    ReadRepair(ReadRepair),
    Expedite(Expedite),
    // The same in batches.
    Writes(Writes),
    Reads(Reads),
    Answers(Answers),
    // Rebalancing.
    HoldingsQuery(HoldingsQuery),
    Holdings(Holdings),
    Offer(Offer),
    Taken(Taken),
    // Range sync.
    Compare(Compare),
    Differences(Differences),
    Fetch(Fetch),
    Fetched(Fetched),
    // Watches.
    Subscribe(Subscribe),
    Subscribed(Subscribed),
    Notice(Notice),
    /// It may answer any question.
    Refusal(Refusal),
}

/// Merge this record. It is answered with [`Written`], once the record is on disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub token: Token,
    pub set: u64,
    pub record: Record,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    pub token: Token,
    pub standing: Standing,
    /// The key's highest stamp before this write, or that of a collected tombstone if it is higher.
    pub highest: Option<Stamp>,
    /// How many values the write adds or takes away here, supposing that it wins.
    pub changed: u64,
    /// The sender has no disk, or syncs it only now and then.
    pub is_unsynced: bool,
    /// The sender understands [`Writes`] and [`Reads`]. Release 0.1.0 does not.
    pub takes_batches: bool,
}

/// How complete a replica's copy of some id is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It may lack acknowledged writes, and is catching up.
    #[default]
    Behind,
    /// It has caught up with every former holder, so it counts towards a quorum.
    Covering,
    /// It has found no former holder to catch up with.
    Lost,
}

/// Send a page. It is answered with [`ReadAnswer`], but only by a covering replica.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub token: Token,
    pub set: u64,
    pub from: Position,
    /// The last id to include. Absent when only the key of `from` is wanted.
    pub through: Option<Id>,
    /// Only keys that start with this.
    pub prefix: Option<Bytes>,
    /// Send every value as empty: the reader only wants to know which are there.
    pub blank: bool,
    /// The digest of the key as the reader has it, or 0 if it has no such key.
    pub known: Option<u64>,
    /// So many entries of the one key are enough.
    pub at_most: Option<u32>,
    pub may_omit: Omission,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadAnswer {
    pub token: Token,
    /// Absent if the key has the digest that the reader knows.
    pub page: Option<Box<Page>>,
    /// As in [`Written`].
    pub takes_batches: bool,
}

/// A [`Write`] for each record, with tokens that count up from `token`. It is answered with [`Answers`].
#[derive(Clone, Debug, PartialEq)]
pub struct Writes {
    pub token: Token,
    /// That of each record.
    pub sets: Vec<u64>,
    /// Encoded once for all replicas, each after its length.
    pub records: Bytes,
}

/// A [`Read`] for each key, likewise.
#[derive(Clone, Debug, PartialEq)]
pub struct Reads {
    pub token: Token,
    pub sets: Vec<u64>,
    /// One after another.
    pub keys: Bytes,
    pub key_lengths: Vec<u32>,
    /// The digest of each as the reader has it.
    pub known: Vec<u64>,
    /// That of each one's bucket, at the same moment. A replica that has the same need not read the key.
    pub buckets: Vec<u64>,
}

/// The usual answer to each question of a batch: a covering replica has written the record, or has
/// the key as the reader has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Answers {
    pub token: Token,
    pub each: Vec<BriefAnswer>,
    pub is_unsynced: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BriefAnswer {
    /// This question has another answer, in a message of its own.
    pub is_apart: bool,
    /// These two are as in [`Written`].
    pub highest: Option<Stamp>,
    pub changed: u64,
}

/// Your page lacked these. It is not answered.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadRepair {
    pub records: Vec<Record>,
}

/// A request is waiting for you to catch up on this id: fetch it before the rest. It is not answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expedite {
    pub id: Id,
}

/// I am acquiring this arc as a member of this set: what do you hold of it? It is answered with
/// [`Holdings`], once the receiver accepts no other set for the arc.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HoldingsQuery {
    pub token: Token,
    pub arc: IdArc,
    pub set: u64,
    /// Drawn when a ring is founded, and passed on with its data. Absent if the sender has no rows.
    pub origin: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holdings {
    pub token: Token,
    /// The parts of the arc that the sender has covered at some time, and still has.
    pub held: Vec<IdArc>,
    /// Who else may hold them.
    pub co_holders: Vec<Peer>,
    pub origin: Option<u64>,
    /// The sender may have rows in the other parts too, from writes that it took while catching up.
    pub has_other_rows: bool,
}

/// I have rows that belong to your set: sync them from me. It is repeated until answered with [`Taken`].
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub token: Token,
    pub arc: IdArc,
    pub set: u64,
    /// The parts that the receiver must cover before it answers.
    pub held: Vec<IdArc>,
}

/// All that you offered is on my disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Taken {
    pub token: Token,
}

/// What a source must be for a range sync to prove anything. Otherwise it refuses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Precondition {
    /// It holds the arc.
    pub held: bool,
    /// It covers the arc, as a member of this set.
    pub covered_in: Option<u64>,
}

/// Which of these arcs differ from mine? It is answered with [`Differences`].
#[derive(Clone, Debug, PartialEq)]
pub struct Compare {
    pub token: Token,
    pub precondition: Precondition,
    pub parts: Vec<ArcDigest>,
}

/// The digest of all keys in an arc.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArcDigest {
    pub arc: IdArc,
    pub digest: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Differences {
    pub token: Token,
    /// The arcs whose digests differ, except those where the sender has nothing.
    pub arcs: Vec<IdArc>,
}

/// Send a page of the records that I lack. It is answered with [`Fetched`].
#[derive(Clone, Debug, PartialEq)]
pub struct Fetch {
    pub token: Token,
    pub precondition: Precondition,
    pub from: Position,
    pub through: Id,
    /// The digests of keys to leave out.
    pub known: Vec<u64>,
    /// Entries to leave out, of the key that `from` is inside. The page may end with the last run.
    pub runs: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fetched {
    pub token: Token,
    pub page: Page,
}

/// Send me each change to this key for a while. It is answered with [`Subscribed`], but only by a
/// covering replica.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscribe {
    pub token: Token,
    pub set: u64,
    pub key: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Subscribed {
    pub token: Token,
    /// How many notices have been sent. Absent if the subscription is new.
    pub notices: Option<u64>,
}

/// This change is now on my disk. It is not answered.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub record: Record,
    /// Counted from 1. Absent, with an empty record, when the key's replicas have changed.
    pub number: Option<u64>,
    /// Only in one that a node sends to itself: the watched prefix that it is for.
    pub prefix: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub token: Token,
    pub reason: Reason,
    /// Where the sender believes that the id belongs.
    pub hint: Option<Box<Segment>>,
    /// What is wrong with the disk.
    pub detail: Option<String>,
}

/// Why a question is refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    /// I am alive: ask again, or wait for the answer. It also acknowledges an offer, and a holdings
    /// query whose answer waits for the disk.
    #[default]
    NotYet,
    /// The set is not the sender's, or it does not meet the precondition.
    Misplaced,
    /// No copy of the arc can be reached.
    Lost,
    /// The sender cannot write to its disk.
    Disk,
}

impl Read {
    pub(crate) fn detail(&self) -> Detail {
        Detail { at_most: self.at_most, blank: self.blank, may_omit: self.may_omit }
    }
}

impl Refusal {
    pub(crate) fn new(token: Token, reason: Reason) -> Refusal {
        Refusal { token, reason, hint: None, detail: None }
    }

    pub(crate) fn for_disk(token: Token, reason: Reason, why: &str) -> Refusal {
        Refusal { detail: Some(why.into()), ..Refusal::new(token, reason) }
    }

    pub(crate) fn disk_trouble_of(&self, sender: &Peer) -> String {
        format!("{sender} cannot write to its disk: {}", self.detail.as_deref().unwrap_or_default())
    }
}
