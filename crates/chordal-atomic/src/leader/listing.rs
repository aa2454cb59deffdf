//! Listing the keys of a database, from a cursor on, as far as one group has them.

use std::collections::BTreeMap;

use bytes::Bytes;
use chordal_commands::transaction::DATABASE;
use chordal_store::{Disk, Fallible};

use crate::disk::layout::{self, Shelf};
use crate::model::row::{self, Name, POSITION_BITS};
use crate::{Position, Span};

const MAX_ROWS: usize = 4096;
/// What reading a row, stepping over a deleted one and seeking one count for as work, and the most that a page may take.
const ROW_WORK: usize = 512;
const DELETED_WORK: usize = ROW_WORK / 4;
const SEEK_WORK: usize = 16 * ROW_WORK;
const PAGE_WORK: usize = MAX_ROWS * ROW_WORK;
const POSITION_STEP: u64 = 1 << (64 - POSITION_BITS);

#[derive(Clone)]
pub(super) struct Lister {
    shelf: Shelf,
    database: u8,
    from: Name,
    until: Name,
    /// The cursor that follows `until`, or 0.
    beyond: u64,
    count: usize,
}

pub(super) struct Page {
    lister: Lister,
    pub rows: BTreeMap<Bytes, Bytes>,
    /// The cursor of the rest, or 0.
    pub next: u64,
    pub work: usize,
}

impl Lister {
    pub fn new(
        shelf: Shelf,
        span: Span,
        position: Position,
        database: u8,
        cursor: u64,
        count: usize,
    ) -> Lister {
        let (last, beyond) = match span.last().checked_add(POSITION_STEP) {
            Some(next) if database == DATABASE => {
                (span.last(), row::cursor_of(&row::name_at(next, database, 0)))
            }
            _ => (if database == DATABASE { span.last() } else { position }, 0),
        };
        let from = row::name_at(position, database, cursor);
        let until = row::name_at(last, database.saturating_add(1), 0);
        Lister { shelf, database, from, until, beyond, count: count.min(MAX_ROWS) }
    }

    /// It reads only what is applied. Keys with one cursor are never parted.
    pub fn read(mut self, disk: &Disk) -> Fallible<Page> {
        let (mut rows, mut work, mut from) = (BTreeMap::new(), 0, Some(self.from.clone()));
        let (until, mut last_cursor) = (layout::data(self.shelf, &self.until), None);
        while let Some(start) = from.take().filter(|it| *it < self.until) {
            if work >= PAGE_WORK {
                self.stop_at(row::position_in(&start), row::cursor_of(&start));
                break;
            }
            work += SEEK_WORK;
            for found in disk.walk(&layout::data(self.shelf, &start), &until) {
                let (name, value) = found.map(|(key, value)| (layout::name_in(&key), value))?;
                let (position, cursor) = (row::position_in(&name), row::cursor_of(&name));
                let database = row::key_in(&name).database;
                if database != self.database {
                    // A whole database, or the pages of a large collection, may lie between two tags.
                    let step = if database < self.database { 0 } else { POSITION_STEP };
                    from = position.checked_add(step).map(|it| row::name_at(it, self.database, 0));
                    break;
                }
                let is_full = rows.len() >= self.count || work >= PAGE_WORK;
                if last_cursor.replace(cursor).is_some_and(|last| is_full && last != cursor) {
                    self.stop_at(position, cursor);
                    break;
                }
                work += value.as_ref().map_or(DELETED_WORK, |it| ROW_WORK + name.len() + it.len());
                rows.extend(value.map(|it| (name, it)));
            }
        }
        Ok(Page { next: self.beyond, lister: self, rows, work })
    }

    fn stop_at(&mut self, position: Position, cursor: u64) {
        (self.until, self.beyond) = (row::name_at(position, self.database, cursor), cursor);
    }
}

impl Page {
    /// Lays a later write over it. Returns whether that belongs in it.
    pub fn overlay(&mut self, name: &Bytes, value: &Option<Bytes>) -> bool {
        let Lister { database, from, until, .. } = &self.lister;
        let belongs =
            (&from[..]..&until[..]).contains(&&name[..]) && row::key_in(name).database == *database;
        match value {
            _ if !belongs => None,
            Some(value) => self.rows.insert(name.clone(), value.clone()),
            None => self.rows.remove(name),
        };
        self.work += 16;
        belongs
    }
}
