//! A collection while a command uses it. An absent key is an empty one, and an empty one is deleted.

use std::ops::Range;

use super::database::{Args, Database};
use super::reply::{Answer, Reply, at_least, count};
use crate::tree::Tree;
use crate::{Kind, Stored};

pub(super) struct Collection<'a> {
    name: &'a [u8],
    pub kind: Kind,
    old: Option<Stored>,
    pub tree: Tree,
}

impl<'a> Collection<'a> {
    pub fn open(database: &mut Database, kind: Kind, name: &'a [u8]) -> Answer<Collection<'a>> {
        let old = database.get_as(kind, name)?;
        let tree = old.as_ref().map(|it| Tree::open(it.value.clone())).unwrap_or_default();
        Ok(Collection { name, kind, old, tree })
    }

    /// An empty one, in place of whatever the key holds.
    pub fn replace(database: &mut Database, kind: Kind, name: &'a [u8]) -> Collection<'a> {
        database.remove(name);
        Collection { name, kind, old: None, tree: Tree::default() }
    }

    /// A sorted set has two entries for each member, and its stale ones.
    pub fn len(&self) -> u64 {
        let entries = self.tree.len().saturating_sub(self.stale());
        if self.kind == Kind::SortedSet { entries / 2 } else { entries }
    }

    /// How many entries it has for members that have been removed.
    pub fn stale(&self) -> u64 {
        if self.kind == Kind::SortedSet { self.tree.note } else { 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ranks from `first` to `last`, which count from the end if they are negative.
    pub fn ranks(&self, first: i64, last: i64) -> Range<u64> {
        let len = self.len() as i64;
        let place = |at: i64| if at < 0 { at + len } else { at };
        let (start, end) = (place(first).clamp(0, len), place(last).saturating_add(1));
        start as u64..end.clamp(start, len) as u64
    }

    /// Up to `count` ranks at the start, or at the end.
    pub fn edge(&self, is_end: bool, count: u64) -> Range<u64> {
        let (len, count) = (self.len(), count.min(self.len()));
        if is_end { len - count..len } else { 0..count }
    }

    /// Deletes it, in a time that does not depend on its size.
    pub fn delete(self, database: &mut Database) {
        database.remove(self.name);
    }

    /// Returns its length.
    pub fn save(self, database: &mut Database) -> Reply {
        let (len, expiry) = (self.len(), self.old.as_ref().and_then(|it| it.expiry));
        if len == 0 && self.stale() > 0 {
            self.delete(database);
        } else if self.tree.is_changed() {
            let head = self.tree.save(&mut database.pager);
            let new = head.as_deref().map(|head| (self.kind, head, expiry));
            database.write(self.name, self.old.as_ref(), new);
        }
        count(len)
    }
}

/// The count that may follow the key of a plain pop.
pub(super) fn pop_count(args: Args, too_many: impl FnOnce() -> Reply) -> Answer<Option<u64>> {
    match args {
        [_] => Ok(None),
        [_, count] => at_least(0, count, "value is out of range, must be positive").map(Some),
        _ => Err(too_many()),
    }
}
