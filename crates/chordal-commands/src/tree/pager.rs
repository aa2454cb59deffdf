//! The rows that hold the pages of trees. Each is named by its tree's id and its own number.

use bytes::Bytes;

use crate::{Expiry, Key, Kind, PAGES, TREE_ID_BYTES, View};

/// The revision of the program that gave the tree its first page, and which of that program's trees
/// it was. It does not depend on the key, so renaming moves no page.
#[derive(Clone, Copy, Default)]
pub(super) struct TreeId {
    pub revision: u64,
    pub serial: u32,
}

pub(crate) struct Pager<'a> {
    pub view: &'a mut dyn View,
    /// A page was not there, so what has been read and written since is worthless. Mostly it was
    /// only not at hand, and the program will run again.
    pub has_missed: bool,
    last_serial: u32,
}

impl Pager<'_> {
    pub fn new(view: &mut dyn View) -> Pager<'_> {
        Pager { view, has_missed: false, last_serial: 0 }
    }

    /// Counts work, and returns whether the program may go on.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.view.spend(bytes);
        !self.view.is_over_limit(&[])
    }

    pub(super) fn new_id(&mut self) -> TreeId {
        self.last_serial += 1;
        TreeId { revision: self.view.revision(), serial: self.last_serial }
    }

    pub(super) fn read(&mut self, id: TreeId, number: u64) -> Option<Bytes> {
        let found = self.view.get(key(&id.name(number)));
        self.has_missed |= found.is_none();
        found.map(|it| it.value)
    }

    pub(super) fn write(&mut self, id: TreeId, number: u64, page: &[u8]) {
        self.view.put(key(&id.name(number)), Kind::String, page, None);
    }

    pub(super) fn delete(&mut self, id: TreeId, number: u64) {
        self.view.delete(key(&id.name(number)));
    }

    /// Has all of a tree's pages erased in the background.
    pub(super) fn abandon(&mut self, id: TreeId) {
        let at_once = Expiry { deadline_ms: 1, wall_ms: 0 };
        self.view.put(key(&id.name(0)[..TREE_ID_BYTES]), Kind::String, &[], Some(at_once));
    }
}

impl TreeId {
    fn name(self, number: u64) -> [u8; TREE_ID_BYTES + 8] {
        let mut name = [0; _];
        name[..8].copy_from_slice(&self.revision.to_be_bytes());
        name[8..TREE_ID_BYTES].copy_from_slice(&self.serial.to_be_bytes());
        name[TREE_ID_BYTES..].copy_from_slice(&number.to_be_bytes());
        name
    }
}

fn key(name: &[u8]) -> Key<'_> {
    Key { database: PAGES, name }
}
