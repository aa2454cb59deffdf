//! A page of one key.

use chordal_ring::{Id, Time};

use super::head::{Digested, Head};
use super::heads::{HeadRow, find_head, head_of};
use super::layout::{self, RowKind};
use super::spilled::{Spilled, entries_from};
use super::{Rows, blobs, runs};
use crate::model::page::{Detail, Pager};
use crate::{
    Disk, Entry, Fallible, Fingerprint, Omission, Omitted, Page, Position, Record, RehearsalId, Run,
};

/// A page has this many tombstones, even if it may omit them. Replicas that differ in a few then need
/// no second question.
const FEW_TOMBSTONES: u64 = 256;

impl Rows {
    /// The head of the key that `position` is in. It is blank if there is no such key.
    pub fn head(&self, position: &Position) -> Fallible<Head> {
        head_of(&self.disk, position.id, &position.key)
    }

    pub fn digest_of_key(&self, from: &Position) -> Fallible<u64> {
        Digested::digest_in(self.disk.row(&layout::head(from.id, &from.key))?.as_deref(), &from.key)
    }

    /// The size of the blobs that the key's head names, if that is at hand.
    pub fn blob_bytes_at_hand(&self, from: &Position) -> Fallible<usize> {
        if !self.disk.is_at_hand(&layout::head(from.id, &from.key)) {
            return Ok(0);
        }
        Ok(self.head(from)?.inline.iter().map(|it| it.blob_bytes as usize).sum())
    }

    /// A page of the one key that `from` is in.
    pub fn page_of_key(&self, from: &Position, detail: Detail) -> Fallible<Page> {
        let head = find_head(&self.disk, &layout::head(from.id, &from.key))?;
        head.map_or(Ok(Page::default()), |head| page(&self.disk, head, from, detail))
    }

    /// The same, with the digest of all of the key, unless that would wait for the disk.
    pub fn page_at_hand(
        &self,
        now: Time,
        from: &Position,
        detail: Detail,
    ) -> Fallible<Option<(Page, u64)>> {
        let row = layout::head(from.id, &from.key);
        if !self.disk.is_at_hand(&row) {
            return Ok(None);
        }
        let Some(head) = find_head(&self.disk, &row)? else { return Ok(Some(Default::default())) };
        let is_warm = |rehearsal| !self.disk.is_rehearsing(rehearsal);
        if self.may_wait(&head, from, detail)
            && !self.warm_pages.get(now, from, detail).is_some_and(is_warm)
        {
            return Ok(None);
        }
        let digest = head.digest(&from.key);
        Ok(Some((page(&self.disk, head, from, detail)?, digest)))
    }

    /// The rehearsal that such a page has to wait for, if any. The key's head must be at hand.
    pub fn rehearse_page_of_key(
        &mut self,
        now: Time,
        from: &Position,
        detail: Detail,
    ) -> Fallible<Option<RehearsalId>> {
        let head = self.head(from)?;
        if !self.may_wait(&head, from, detail) {
            return Ok(None);
        }
        if let Some(rehearsal) = self.warm_pages.get(now, from, detail) {
            return Ok(self.disk.is_rehearsing(rehearsal).then_some(rehearsal));
        }
        let start = from.clone();
        let rehearsal = self.disk.rehearse(move |disk| page(disk, head, &start, detail));
        Ok(rehearsal.inspect(|it| self.warm_pages.insert(now, from, detail, *it)))
    }

    fn may_wait(&self, head: &Head, from: &Position, detail: Detail) -> bool {
        let is_cold = |entry: &Entry| {
            entry.has_blob()
                && !self.disk.is_at_hand(&layout::blob(from.id, &from.key, entry.fingerprint))
        };
        match head.generation {
            Some(_) => self.disk.has_cold_rows() && !is_only_counted(head, from, detail),
            None => !detail.blank && head.inline.iter().any(is_cold),
        }
    }
}

fn is_only_counted(head: &Head, from: &Position, detail: Detail) -> bool {
    detail.may_omit == Omission::Everything
        && from.fingerprint == Fingerprint::default()
        && head.generation.is_some()
        && head.expiring == 0
}

fn page(disk: &Disk, head: Head, from: &Position, detail: Detail) -> Fallible<Page> {
    let (id, key) = (from.id, from.key.clone());
    if !head.has_other_rows() && from.fingerprint == Fingerprint::default() && !detail.blank {
        let record = Record { key, cleared: head.cleared, entries: head.inline };
        return Ok(Page { records: vec![record], ..Page::default() });
    }
    if is_only_counted(&head, from, detail) {
        let omitted = Some(Omitted { digest: head.digest(&key), values: head.permanent });
        return Ok(Page { omitted, ..Page::default() });
    }
    let omits = detail.may_omit != Omission::Nothing && head.tombstones() > FEW_TOMBSTONES;
    let mut filler = Filler { disk, pager: Pager::of_at_most(detail.at_most), blank: detail.blank };
    let Some(set) = Spilled::of(id, &key, &head).filter(|_| omits && head.tombstone_digests != 0)
    else {
        filler.add_key(HeadRow { id, key, head }, from, &[])?;
        return Ok(filler.pager.finish(None));
    };
    filler.pager.begin(id, key.clone(), head.cleared);
    filler.add_all(id, &key, set.window(disk, RowKind::Values, from.fingerprint))?;
    set.next_window(from.fingerprint).inspect(|next| filler.pager.end_before(*next));
    let omitted = Some(Omitted { digest: head.tombstone_digests, values: 0 });
    Ok(Page { omitted, ..filler.pager.finish(None) })
}

/// Fills a page from the disk.
pub(super) struct Filler<'a> {
    pub disk: &'a Disk,
    pub pager: Pager,
    pub blank: bool,
}

impl Filler<'_> {
    /// Adds the row's entries. If `from` is in this key, they begin there, and leave out the `known` runs.
    pub fn add_key(&mut self, row: HeadRow, from: &Position, known: &[Run]) -> Fallible {
        let HeadRow { id, key, head } = row;
        let (first, known) =
            if key == from.key { (from.fingerprint, known) } else { Default::default() };
        self.pager.begin(id, key.clone(), head.cleared);
        let set = Spilled::of(id, &key, &head);
        let entries = entries_from(self.disk, set.as_ref(), head.inline, first);
        if known.is_empty() {
            return self.add_all(id, &key, entries);
        }
        let next = runs::take_differing(entries, known, |entry| self.add(id, &key, entry))?;
        next.inspect(|next| self.pager.end_before(*next));
        Ok(())
    }

    fn add_all(
        &mut self,
        id: Id,
        key: &[u8],
        entries: impl Iterator<Item = Fallible<Entry>>,
    ) -> Fallible {
        for entry in entries {
            if !self.add(id, key, entry?)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether there was room.
    fn add(&mut self, id: Id, key: &[u8], entry: Entry) -> Fallible<bool> {
        let has_room = self.pager.admits(entry.fingerprint);
        if has_room && self.blank {
            // A value has been read unless it is a blob, and in format 1 none is.
            self.pager.charge(entry.value.as_ref().map_or(0, |value| value.len()));
            self.pager.push(entry.blanked());
        } else if has_room {
            self.pager.push(blobs::load(self.disk, id, key, entry)?);
        }
        Ok(has_room)
    }
}
