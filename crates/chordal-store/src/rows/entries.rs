//! Changing one key's entries on disk: inside its head while they are few, and else spilled into a row each.

use chordal_ring::{Id, Tokens};

use super::blobs;
use super::head::{self, Head, expiry_of_bytes, fits_inline, is_permanent};
use super::layout::{RowKind, SetRows};
use super::spilled::Spilled;
use crate::model::moment::Moment;
use crate::{Disk, Entry, Fallible, Fingerprint, Position, Record};

/// As much of the stored record as `change` can affect.
pub(super) fn relevant_part(
    disk: &Disk,
    id: Id,
    head: &Head,
    inline: Vec<Entry>,
    change: &Record,
) -> Fallible<Record> {
    let entries = match Spilled::of(id, &change.key, head) {
        None => inline,
        // The bytes of all its values might not fit in memory.
        Some(set) if change.cleared > head.cleared => {
            let blank = |entry: Entry| Entry { blob_bytes: entry.blob_bytes, ..entry.blanked() };
            set.entries(disk, Fingerprint::default())
                .map(|it| it.map(blank))
                .collect::<Fallible<_>>()?
        }
        Some(set) => find_all(disk, &set, change.entries.iter().map(|it| it.fingerprint))?,
    };
    Ok(Record { key: change.key.clone(), cleared: head.cleared, entries })
}

/// Those that the set has, in order.
pub(super) fn find_all(
    disk: &Disk,
    set: &Spilled,
    fingerprints: impl Iterator<Item = Fingerprint>,
) -> Fallible<Vec<Entry>> {
    let found = fingerprints.filter_map(|it| set.entry(disk, it).transpose());
    let mut entries = found.collect::<Fallible<Vec<_>>>()?;
    entries.sort_by_key(|entry| entry.fingerprint);
    entries.dedup();
    Ok(entries)
}

/// Writes the difference between `old` and `new`, and brings `head` up to date.
pub(super) fn replace_entries(
    disk: &mut Disk,
    generations: &mut Tokens,
    id: Id,
    head: &mut Head,
    old: &Record,
    mut new: Record,
) -> Fallible {
    blobs::replace(disk, id, old, &mut new);
    disk.note_garbage(old.value_bytes().saturating_sub(new.value_bytes()));
    let is_in = |record: &Record, entry: &Entry| record.entry(entry.fingerprint) == Some(entry);
    let gone = || old.entries.iter().filter(|entry| !is_in(&new, entry));
    let added = || new.entries.iter().filter(|entry| !is_in(old, entry));
    gone().for_each(|entry| head.count_out(entry));
    added().for_each(|entry| head.count_in(entry));

    let has_all = head.generation.is_none()
        || (new.cleared > old.cleared && gone().count() == old.entries.len());
    let spills = head.entries > 0 && (!has_all || !fits_inline(&new.entries));
    if let Some(Spilled { rows, .. }) = Spilled::of(id, &new.key, head) {
        gone().try_for_each(|entry| delete_row(disk, &rows, head, entry))?;
    }
    // A set that is replaced moves on, since a scan must step over the rows that were deleted.
    let kept = head.generation.filter(|_| !has_all);
    head.generation = spills.then(|| kept.unwrap_or_else(|| generations.take()));
    head.first_expiry_ms = head.first_expiry_ms.filter(|_| spills && !has_all);
    if let Some(Spilled { rows, .. }) = Spilled::of(id, &new.key, head) {
        let unwritten = new.entries.iter().filter(|entry| has_all || !is_in(old, entry));
        unwritten.for_each(|entry| put_row(disk, &rows, head, entry));
    }

    if head.must_find_last_expiry() {
        match Spilled::of(id, &new.key, head) {
            Some(set) => set
                .entries(disk, Fingerprint::default())
                .try_for_each(|entry| entry.map(|it| head.note_expiry(&it)))?,
            None => new.entries.iter().for_each(|entry| head.note_expiry(entry)),
        }
    }
    head.cleared = new.cleared;
    if !spills {
        head.inline = new.entries;
    }
    Ok(())
}

fn put_row(disk: &mut Disk, rows: &SetRows, head: &mut Head, entry: &Entry) {
    let kind = if entry.value.is_some() { RowKind::Values } else { RowKind::Tombstones };
    if kind == RowKind::Tombstones {
        head.tombstone_digests = head.tombstone_digests.wrapping_add(head::digest(entry));
    }
    head.note_bytes(entry);
    disk.put(&rows.row(kind, entry.fingerprint), entry);
}

fn delete_row(disk: &mut Disk, rows: &SetRows, head: &mut Head, entry: &Entry) -> Fallible {
    let apart = entry.value.is_none().then(|| rows.row(RowKind::Tombstones, entry.fingerprint));
    match apart {
        Some(row) if disk.get::<()>(&row)?.is_some() => {
            head.tombstone_digests = head.tombstone_digests.wrapping_sub(head::digest(entry));
            disk.delete(&row);
        }
        _ => disk.delete(&rows.row(RowKind::Values, entry.fingerprint)),
    }
    Ok(())
}

/// The first entries from `first` on: one, and more while `budget` lasts, which it lowers. With
/// them comes the fingerprint of the next.
pub(super) fn read_some(
    disk: &Disk,
    set: &Spilled,
    first: Fingerprint,
    budget: &mut usize,
) -> Fallible<(Vec<Entry>, Option<Fingerprint>)> {
    let mut entries = Vec::new();
    for entry in set.entries(disk, first) {
        let entry = entry?;
        if *budget == 0 && !entries.is_empty() {
            return Ok((entries, Some(entry.fingerprint)));
        }
        *budget = budget.saturating_sub(weight(&entry));
        entries.push(entry);
    }
    Ok((entries, None))
}

/// What an entry takes of a budget of rows. In format 1 its row may be megabytes long.
pub(super) fn weight(entry: &Entry) -> usize {
    1 + entry.value.as_ref().map_or(0, |value| value.len() >> 10)
}

/// From `from` on, drops the collectable entries and has the long expired shed their bytes, while
/// `budget` lasts, which it lowers. Returns the first that it did not get to.
pub(super) fn collect(
    at: &Moment,
    disk: &mut Disk,
    generations: &mut Tokens,
    from: &Position,
    head: &mut Head,
    budget: &mut usize,
) -> Fallible<Option<Fingerprint>> {
    let (entries, unread) = match Spilled::of(from.id, &from.key, head) {
        Some(set) => read_some(disk, &set, from.fingerprint, budget)?,
        None => {
            *budget = budget.saturating_sub(head.inline.iter().map(weight).sum());
            (std::mem::take(&mut head.inline), None)
        }
    };
    let is_first_turn = from.fingerprint == Fingerprint::default();
    // While entries are unread, `mortal_since` stays, since they may be that old. At the end it is
    // found anew, and what earlier turns have kept is taken to be at the horizon.
    if unread.is_none() {
        head.mortal_since = (!is_first_turn).then_some(at.horizon);
    }
    head.first_expiry_ms = head.first_expiry_ms.filter(|_| !is_first_turn);
    let old = Record { key: from.key.clone(), cleared: head.cleared, entries };
    let kept = old.entries.iter().filter(|entry| !entry.is_collectable(at)).cloned();
    let is_long_expired =
        |it: &Entry| expiry_of_bytes(it).is_some_and(|ms| ms < at.long_expired_ms);
    let entries =
        Vec::from_iter(kept.map(|it| if is_long_expired(&it) { it.blanked() } else { it }));
    for entry in entries.iter().filter(|it| !is_permanent(it)) {
        head.note_mortal(entry.stamp.epoch);
        head.note_bytes(entry);
    }
    let new = Record { key: old.key.clone(), cleared: old.cleared, entries };
    replace_entries(disk, generations, from.id, head, &old, new)?;
    head.mortal_since = head.mortal_since.filter(|_| head.entries > head.permanent);
    Ok(unread)
}
