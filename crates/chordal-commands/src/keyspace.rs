//! The keys of one database. Every write goes through here, so that a key that goes takes its pages
//! with it, and the database's tally stays right.

use bytes::Buf;

use crate::tree::{Pager, Tree};
use crate::view::DATABASE;
use crate::{Expiry, Key, Kind, PAGES, Stored, TALLIES, View};

pub(crate) struct Keyspace<'a> {
    pub pager: Pager<'a>,
    pub index: u8,
}

/// How many keys a database has, and how many of them have a lifetime.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub keys: u64,
    pub expiring: u64,
}

/// Deletes a row whose time has come. The view must still show it.
pub fn expire(view: &mut dyn View, key: Key) {
    match key.database {
        PAGES => view.delete(key),
        index => drop(Keyspace::new(view, index).remove(key.name)),
    }
}

impl<'a> Keyspace<'a> {
    pub fn new(view: &'a mut dyn View, index: u8) -> Keyspace<'a> {
        Keyspace { pager: Pager::new(view), index }
    }

    pub fn view(&mut self) -> &mut dyn View {
        self.pager.view
    }

    pub fn look_up(&mut self, name: &[u8]) -> Result<Stored, u64> {
        self.pager.view.look_up(Key { database: self.index, name })
    }

    pub fn get(&mut self, name: &[u8]) -> Option<Stored> {
        self.look_up(name).ok()
    }

    /// Writes a string over whatever the key holds.
    pub fn put(&mut self, name: &[u8], value: &[u8], expiry: Option<Expiry>) {
        // A write that reads nothing never waits for the disk.
        let must_read = self.is_one_tag() || self.view().may_have_pages();
        let old = must_read.then(|| self.get(name)).flatten();
        self.discard_pages(old.as_ref());
        self.write(name, old.as_ref(), Some((Kind::String, value, expiry)));
    }

    /// Returns what the key held.
    pub fn remove(&mut self, name: &[u8]) -> Option<Stored> {
        let old = self.get(name)?;
        self.discard_pages(Some(&old));
        self.write(name, Some(&old), None);
        Some(old)
    }

    pub fn set_expiry(&mut self, name: &[u8], stored: &Stored, expiry: Option<Expiry>) {
        self.write(name, Some(stored), Some((stored.kind, &stored.value, expiry)));
    }

    /// Writes or deletes the key's own row, which was `old`, and leaves its pages alone.
    pub fn write(
        &mut self,
        name: &[u8],
        old: Option<&Stored>,
        new: Option<(Kind, &[u8], Option<Expiry>)>,
    ) {
        let key = Key { database: self.index, name };
        match new {
            Some((kind, value, expiry)) => self.view().put(key, kind, value, expiry),
            None => self.view().delete(key),
        }
        let (before, after) = (old.map(|it| it.expiry.is_some()), new.map(|it| it.2.is_some()));
        if self.is_one_tag() && before != after {
            self.recount(before, after);
        }
    }

    /// Only such a database has a tally, and can be listed and written in one step.
    pub fn is_one_tag(&self) -> bool {
        self.index != DATABASE
    }

    pub fn tally(&mut self) -> Tally {
        let row = self.pager.view.get(Key { database: TALLIES, name: &[self.index] });
        let mut row = row.map(|it| it.value).unwrap_or_default();
        let [keys, expiring] = [(); 2].map(|()| row.try_get_u64().unwrap_or(0));
        Tally { keys, expiring }
    }

    /// Counts a change of one key. `before` and `after` say whether it had a lifetime, if it was there.
    fn recount(&mut self, before: Option<bool>, after: Option<bool>) {
        let Tally { keys, expiring } = self.tally();
        let keys = (keys + u64::from(after.is_some())).saturating_sub(before.is_some().into());
        let expiring = (expiring + u64::from(after == Some(true)))
            .saturating_sub((before == Some(true)).into());
        let row = [keys.to_be_bytes(), expiring.to_be_bytes()];
        let key = Key { database: TALLIES, name: &[self.index] };
        self.view().put(key, Kind::String, row.as_flattened(), None);
    }

    fn discard_pages(&mut self, old: Option<&Stored>) {
        if let Some(old) = old.filter(|it| it.kind != Kind::String) {
            Tree::open(old.value.clone()).discard(&mut self.pager);
        }
    }
}
