//! A request at a replica. It takes part only as a member of the set that the coordinator names, and
//! its answers count only while it covers the key. A write also counts where the key is in a lost arc.

use chordal_ring::{Id, IdArc, Peer, Token};
use prost::Message;

use crate::data_messages::{
    Read, ReadAnswer, Reason, Refusal, Standing, Subscribe, Write, Written,
};
use crate::model::page::Detail;
use crate::model::placement::SetId;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;
use crate::rows::Merged;
use crate::rows::arc_pages::Selection;
use crate::rows::layout::HeadKey;
use crate::rows::sole::Sole;
use crate::{Disk, Entry, Fallible, Page, Position, Record, RehearsalId};

const NO_ROOM: &str = "it has no room for a value of this size";

/// What a coordinator that covers the key has of it.
pub(super) struct OwnCopy {
    pub set: SetId,
    pub page: Page,
    pub digest: u64,
}

/// What a coordinator asks of a replica's rows.
pub(crate) enum Question {
    /// With the id of its key.
    Write(Id, Write),
    Read(Read),
}

pub(super) enum Answer {
    /// It is sent once the record is on disk.
    Written(Written),
    Read(ReadAnswer),
    Refusal(Refusal),
}

impl Question {
    pub fn token(&self) -> Token {
        match self {
            Question::Write(_, write) => write.token,
            Question::Read(read) => read.token,
        }
    }

    /// The one key that it is about, unless it is a scan.
    pub fn key(&self) -> Option<(Id, &[u8])> {
        match self {
            Question::Write(id, write) => Some((*id, &write.record.key)),
            Question::Read(Read { from, through: None, .. }) => Some((from.id, &from.key)),
            Question::Read(_) => None,
        }
    }

    /// Roughly the size of its key and values.
    pub fn bytes(&self) -> usize {
        match self {
            Question::Write(_, write) => write.record.encoded_len(),
            Question::Read(read) => read.from.key.len(),
        }
    }
}

impl Answer {
    pub fn send(self, out: &mut Outbox, disk: &Disk, to: &Peer) {
        match self {
            Answer::Written(written) => out.send_after_sync(disk, to, written),
            Answer::Read(answer) => out.send(to, answer),
            Answer::Refusal(refusal) => out.send(to, refusal),
        }
    }

    /// Roughly how many bytes of rows were read for it.
    pub fn cost(&self) -> usize {
        match self {
            Answer::Written(it) => (it.changed as usize).saturating_mul(size_of::<Entry>()),
            Answer::Read(it) => it.page.as_deref().map_or(0, Page::bytes),
            Answer::Refusal(_) => 0,
        }
    }
}

pub(super) fn answer(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    question: Question,
) -> Fallible<Answer> {
    match question {
        Question::Write(id, question) => write(env, out, replica, id, question),
        Question::Read(question) => read(replica, question),
    }
}

/// Merges the record. A replica that is behind does so too, so that it does not fall further behind.
fn write(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    id: Id,
    Write { token, set, record }: Write,
) -> Fallible<Answer> {
    if let Some(refusal) = refusal_to_write(replica, token, id, set, &record) {
        return Ok(Answer::Refusal(refusal));
    }
    let Merged { highest, changed, .. } = replica.merge(env, out, id, &record)?;
    let (standing, is_unsynced) = (replica.coverage.standing_at(id), is_unsynced(env));
    let written = Written { token, standing, highest, changed, is_unsynced, takes_batches: true };
    Ok(Answer::Written(written))
}

/// The same by [a short cut](crate::rows::small_keys), if there is one and this replica covers the key.
pub(super) fn replace_sole(
    env: &Env,
    replica: &mut Replica,
    (id, row): (Id, &HeadKey),
    set: SetId,
    key: &[u8],
    sole: Sole<'_>,
) -> Option<Merged> {
    let disk = replica.disk();
    let is_usual = replica.covered_in(id) == Some(set)
        && disk.error().is_none()
        && !must_wait_for(disk, sole.value.len())
        && !replica.subscribers.has_any(key);
    is_usual.then(|| replica.rows.replace_sole(&env.moment, (id, row), key, sole))?
}

pub(super) fn is_unsynced(env: &Env) -> bool {
    !env.config.syncs_writes()
}

fn read(replica: &Replica, read: Read) -> Fallible<Answer> {
    let Read { token, set, ref from, through, .. } = read;
    let arc = IdArc::starting_at(from.id, through.unwrap_or(from.id));
    if let Some(refusal) = refusal_to_read(replica, token, arc, set) {
        return Ok(Answer::Refusal(refusal));
    }
    let page = match Selection::of_read(&read) {
        Some(selection) => Some(replica.rows.page(&selection)?),
        None if is_known(replica, &read)? => None,
        None => Some(replica.rows.page_of_key(from, read.detail())?),
    };
    Ok(Answer::Read(ReadAnswer { token, page: page.map(Box::new), takes_batches: true }))
}

/// Whether the reader has the key just as this replica has.
fn is_known(replica: &Replica, read: &Read) -> Fallible<bool> {
    read.known.map_or(Ok(false), |known| Ok(known == replica.rows.digest_of_key(&read.from)?))
}

/// The rehearsal that the answer to a question about one key has to wait for, if any. The key's head
/// must be at hand.
pub(super) fn rehearse(
    env: &Env,
    replica: &mut Replica,
    question: &Question,
) -> Fallible<Option<RehearsalId>> {
    match question {
        _ if !replica.disk().has_cold_rows() => Ok(None),
        Question::Write(id, write) => replica.rows.rehearse_merge(*id, &write.record),
        Question::Read(read) if is_known(replica, read)? => Ok(None),
        Question::Read(read) => {
            replica.rows.rehearse_page_of_key(env.now, &read.from, read.detail())
        }
    }
}

/// What this node would answer to a read of one key, if it would at once.
pub(super) fn own_copy(
    env: &Env,
    replica: &Replica,
    from: &Position,
    detail: Detail,
) -> Fallible<Option<OwnCopy>> {
    let Some(set) = replica.covered_in(from.id) else { return Ok(None) };
    let found = replica.rows.page_at_hand(env.now, from, detail)?;
    Ok(found.map(|(page, digest)| OwnCopy { set, page, digest }))
}

/// Merges what a coordinator found this replica to lack. Anti-entropy makes up for what is skipped.
pub(crate) fn read_repair(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    records: &[Record],
) -> Fallible {
    for record in records {
        let (id, disk) = (Id::of(&record.key), replica.disk());
        let may_write =
            disk_refuses(disk, record).is_none() && !must_wait_for(disk, record.value_bytes());
        if replica.placement.segment_of(id).is_some() && may_write {
            replica.merge(env, out, id, record)?;
        }
    }
    Ok(())
}

pub(crate) fn subscribe(
    env: &Env,
    out: &mut Outbox,
    replica: &mut Replica,
    from: &Peer,
    Subscribe { token, set, key }: Subscribe,
) {
    let id = Id::of(&key);
    if let Some(refusal) = refusal_to_read(replica, token, IdArc::starting_at(id, id), set) {
        return out.send(from, refusal);
    }
    match replica.subscribers.subscribe(env, from, token, &key) {
        Some(subscribed) if !out.can_defer(replica.disk()) => out.send(from, subscribed),
        // It must not overtake the notices that it counts.
        Some(subscribed) => out.send_after_sync(replica.disk(), from, subscribed),
        None => out.send(from, Refusal::new(token, Reason::NotYet)),
    }
}

fn refusal_to_write(
    replica: &Replica,
    token: Token,
    id: Id,
    set: SetId,
    record: &Record,
) -> Option<Refusal> {
    let disk = replica.disk();
    if !replica.placement.accepts(IdArc::starting_at(id, id), set) {
        Some(misplaced(replica, token, id))
    } else if let Some(why) = disk_refuses(disk, record) {
        Some(Refusal::for_disk(token, Reason::Disk, why))
    } else if let Some(why) = disk.stall() {
        Some(Refusal::for_disk(token, Reason::NotYet, why))
    } else {
        must_wait_for(disk, record.value_bytes()).then(|| Refusal::new(token, Reason::NotYet))
    }
}

fn refusal_to_read(replica: &Replica, token: Token, arc: IdArc, set: SetId) -> Option<Refusal> {
    if !replica.placement.accepts(arc, set) {
        return Some(misplaced(replica, token, arc.first()));
    }
    let is_lost = || !replica.coverage.parts(arc, |it| it == Standing::Lost).is_empty();
    let reason = || if is_lost() { Reason::Lost } else { Reason::NotYet };
    (!replica.coverage.covers(arc)).then(|| Refusal::new(token, reason()))
}

fn misplaced(replica: &Replica, token: Token, id: Id) -> Refusal {
    let elsewhere = || replica.redirect_hints.iter().find(|segment| segment.arc.contains(id));
    let hint = replica.placement.segment_of(id).or_else(elsewhere).cloned().map(Box::new);
    Refusal { hint, ..Refusal::new(token, Reason::Misplaced) }
}

/// A full disk still takes removals, since they are the way to free it.
fn disk_refuses<'a>(disk: &'a Disk, record: &Record) -> Option<&'a str> {
    let adds_values = || record.entries.iter().any(|entry| entry.value.is_some());
    let is_too_large = || (!disk.will_have_room_for(record.value_bytes())).then_some(NO_ROOM);
    disk.failure().or(disk.lack_of_space().filter(|_| adds_values())).or_else(is_too_large)
}

fn must_wait_for(disk: &Disk, value_bytes: usize) -> bool {
    disk.is_overloaded() || !disk.has_room_for(value_bytes)
}
