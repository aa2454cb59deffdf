//! What a replica's applied entries have made: its rows and its sessions.
//!
//! Effects are written as they are applied, and a checkpoint only now and then. After a restart the log
//! is applied again from there, which does no harm, since an effect does not depend on the row before it.

use std::collections::BTreeSet;

use chordal_store::{Disk, Fallible};

use crate::Entry;
use crate::disk::layout::{self, Serial, Shelf};
use crate::disk::rows;
use crate::model::answer::Number;
use crate::model::entry::{Checkpoint, Index, unpack_rows};
use crate::model::sessions::{Receipts, SessionId, Sessions};

/// The row from which a replica is opened.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Head {
    #[prost(message, required, tag = "1")]
    pub checkpoint: Checkpoint,
    #[prost(uint32, required, tag = "2")]
    pub shelf: u32,
    #[prost(bool, required, tag = "3")]
    pub is_tainted: bool,
}

pub(crate) struct State {
    pub serial: Serial,
    pub shelf: Shelf,
    pub applied: Index,
    pub sessions: Sessions,
    /// Its disk has lost writes, so its rows may not be those of any entry.
    pub is_tainted: bool,
    /// That of the last checkpoint.
    pub saved: Index,
    saved_receipts: BTreeSet<(SessionId, Number)>,
}

impl State {
    pub fn new(serial: Serial, shelf: Shelf, applied: Index, sessions: Sessions) -> State {
        let saved_receipts = BTreeSet::new();
        State { serial, shelf, applied, sessions, is_tainted: false, saved: 0, saved_receipts }
    }

    pub(super) fn open(disk: &Disk, serial: Serial, head: &Head) -> Fallible<State> {
        let [from, until] = [0, u64::MAX].map(|it| layout::receipts(serial, (it, it)));
        let receipts = disk.scan(&from, &until).map(|row| row.map(|(_, it)| it));
        let receipts: Vec<Receipts> = receipts.collect::<Fallible<_>>()?;
        Ok(State {
            serial,
            shelf: head.shelf as Shelf,
            applied: head.checkpoint.index,
            is_tainted: head.is_tainted,
            saved: head.checkpoint.index,
            saved_receipts: receipts.iter().map(|it| (it.session, it.first)).collect(),
            sessions: Sessions::of(&head.checkpoint.sessions, receipts),
        })
    }

    /// Applies the next entry.
    pub fn apply(&mut self, disk: &mut Disk, entry: &Entry) {
        rows::warm(disk, self.shelf, unpack_rows(&entry.effects).map(|(name, _)| name));
        rows::write(disk, self.shelf, &entry.effects);
        entry.apply_to(&mut self.sessions);
        self.applied += 1;
    }

    /// Most receipts are dropped before a checkpoint comes, and never get a row.
    pub fn save(&mut self, disk: &mut Disk, checkpoint: Checkpoint) {
        let mut stale = std::mem::take(&mut self.saved_receipts);
        for receipts in self.sessions.receipts() {
            let name = (receipts.session, receipts.first);
            if self.saved_receipts.insert(name) && !stale.remove(&name) {
                disk.put_new(&layout::receipts(self.serial, name), receipts);
            }
        }
        stale.into_iter().for_each(|name| disk.delete(&layout::receipts(self.serial, name)));
        self.saved = checkpoint.index;
        let head = Head { checkpoint, shelf: self.shelf.into(), is_tainted: self.is_tainted };
        disk.put(&layout::head(self.serial), &head);
    }
}
