//! Merging a record into the rows of its key.

use chordal_ring::Id;

use super::entries::{find_all, relevant_part, replace_entries};
use super::head::Head;
use super::heads::{find_head, head_of, put_head};
use super::spilled::Spilled;
use super::{Merged, Rows, layout};
use crate::model::moment::Moment;
use crate::{Disk, Entry, Fallible, Record, RehearsalId};

/// A clearing reads a set of up to this many entries, and disowns a larger one.
const MAX_CLEARED_ENTRIES: u64 = 2048;

impl Rows {
    /// Merges `change` into the stored record of its key, whose id is `id`.
    pub fn merge(&mut self, at: &Moment, id: Id, change: &Record) -> Fallible<Merged> {
        let Some(highest) = change.highest().filter(|_| change.is_fit_to_store()) else {
            return Ok(Merged::default());
        };
        let (key, head_row) = (&change.key, layout::head(id, &change.key));
        let mut stored = find_head(&self.disk, &head_row)?;
        let mut inline =
            stored.as_mut().map(|head| std::mem::take(&mut head.inline)).unwrap_or_default();
        let mut head = stored.clone().unwrap_or_default();
        let (highest_before, visible_before) = (head.highest, head.visible_at_most(at.wall_ms()));
        let survivors = self.disown_if_cleared(id, &head, change)?;
        let is_disowned = survivors.is_some();
        if let Some(survivors) = survivors {
            head = Head { cleared: head.cleared, highest: head.highest, ..Head::default() };
            survivors.iter().for_each(|entry| head.count_in(entry));
            inline = survivors;
        }
        let swept = visible_before.saturating_sub(head.visible_at_most(at.wall_ms()));
        let old = relevant_part(&self.disk, id, &head, inline, change)?;
        let mut merged = Merged {
            is_news: false,
            highest: stored.as_ref().map(|head| head.highest).max(self.forgotten),
            changed: swept + old.count_changes(change, at.wall_ms()),
        };
        let mut new = old.merged_with(change);
        if !is_disowned {
            self.leave_out_collectable(at, &old, &mut new);
        }
        if new != old {
            head.highest = head.highest.max(highest);
            replace_entries(&mut self.disk, &mut self.generations, id, &mut head, &old, new)?;
            head.generation.inspect(|it| self.latest.note(*it, highest_before, change));
            self.recount(at, id, key, stored.as_ref(), Some(&head));
            put_head(&mut self.disk, &head_row, &head);
            merged.is_news = true;
        }
        Ok(merged)
    }

    /// Has the reads of a merge rehearsed, unless their rows are at hand. The key's head must be.
    pub fn rehearse_merge(&mut self, id: Id, change: &Record) -> Fallible<Option<RehearsalId>> {
        let head = head_of(&self.disk, id, &change.key)?;
        let Some(set) = Spilled::of(id, &change.key, &head) else { return Ok(None) };
        let mut rows = change.entries.iter().flat_map(|it| set.rows_of(it.fingerprint));
        if change.cleared <= head.cleared && rows.all(|row| self.disk.is_at_hand(&row)) {
            return Ok(None);
        }
        let change = change.clone();
        Ok(self.disk.rehearse(move |disk| read_for_merge(disk, id, &head, &change)))
    }

    /// Has the reads rehearsed that merging these records takes, of their heads too.
    pub fn rehearse_merges(&mut self, records: &[Record]) -> Option<RehearsalId> {
        let records = Some(records).filter(|it| !it.is_empty())?.to_vec();
        self.disk.rehearse(move |disk| {
            records.iter().try_for_each(|change| {
                let id = Id::of(&change.key);
                let head = head_of(disk, id, &change.key)?;
                read_for_merge(disk, id, &head, change)
            })
        })
    }

    /// Disowns a large set that `change` clears, if the entries that outlive that can be found
    /// without reading it. Returns those.
    fn disown_if_cleared(
        &mut self,
        id: Id,
        head: &Head,
        change: &Record,
    ) -> Fallible<Option<Vec<Entry>>> {
        let cleared = change.cleared.filter(|_| clears_many(head, change));
        let Some((cleared, generation)) = cleared.zip(head.generation) else { return Ok(None) };
        let candidates = match cleared > head.highest {
            true => Some(Vec::new()),
            false => self.latest.since(generation, cleared),
        };
        let Some((candidates, set)) = candidates.zip(Spilled::of(id, &change.key, head)) else {
            return Ok(None);
        };
        let mut survivors = find_all(&self.disk, &set, candidates.into_iter())?;
        survivors.retain(|entry| entry.stamp >= cleared);
        self.disowned.disown(&mut self.disk, set.rows);
        Ok(Some(survivors))
    }

    /// Anti-entropy brings back what another replica has yet to collect. Of that, only what hides
    /// something here is worth keeping.
    fn leave_out_collectable(&mut self, at: &Moment, old: &Record, new: &mut Record) {
        let is_needless =
            |entry: &mut Entry| entry.is_collectable(at) && old.entry(entry.fingerprint).is_none();
        let mut left_out = new.entries.extract_if(.., is_needless).map(|entry| entry.stamp).max();
        if old.highest().is_none() && new.entries.is_empty() {
            left_out = left_out.max(new.cleared.take_if(|stamp| stamp.epoch < at.horizon));
        }
        self.forgotten = self.forgotten.max(left_out);
    }
}

fn clears_many(head: &Head, change: &Record) -> bool {
    change.cleared > head.cleared && head.entries > MAX_CLEARED_ENTRIES
}

fn read_for_merge(disk: &Disk, id: Id, head: &Head, change: &Record) -> Fallible {
    if clears_many(head, change) {
        return Ok(());
    }
    relevant_part(disk, id, head, Vec::new(), change).map(drop)
}
