//! What a program may see and do.

use bytes::Bytes;

/// The longest key.
pub const MAX_KEY_BYTES: usize = 4 << 10;
/// The longest value.
pub const MAX_VALUE_BYTES: usize = 8 << 20;

/// The one whose keys are spread by tag.
pub const DATABASE: u8 = 1;
/// In place of a database: where the scripts are kept, by their digests.
pub const SCRIPTS: u8 = 0;
/// In place of a database: where the pages of large collections are.
pub const PAGES: u8 = 128;
/// In place of a database: where the keys of each of the databases 2 to 15 are counted.
pub const TALLIES: u8 = 129;
/// The names of a collection's pages share their first bytes, this many. A row of those alone has
/// expired, and says that the pages after it are to be erased.
pub const TREE_ID_BYTES: usize = 12;

/// The name of a row.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    /// Its database, from 1 to 15, or one of [`SCRIPTS`], [`PAGES`] and [`TALLIES`].
    pub database: u8,
    /// Its name there.
    pub name: &'a [u8],
}

/// The type of a key. All but a string are *collections*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bytes.
    String,
    /// Elements in a row.
    List,
    /// Members.
    Set,
    /// Members with scores.
    SortedSet,
    /// Fields with values.
    Hash,
}

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Its type.
    pub kind: Kind,
    /// Its value, or the head of its tree.
    pub value: Bytes,
    /// That of its last write.
    pub revision: u64,
    /// When it goes, if it does.
    pub expiry: Option<Expiry>,
}

/// When a key expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// On its group's clock, which decides.
    pub deadline_ms: u64,
    /// What that was on the leader's wall clock. It is only kept to be shown.
    pub wall_ms: u64,
}

/// Some keys of a database, in the order of their cursors.
#[derive(Default)]
pub struct Listing {
    /// Their names, and what they hold.
    pub keys: Vec<(Bytes, Stored)>,
    /// The cursor of the rest, or 0 if there is none.
    pub next: u64,
}

/// The keys of one tag, at one moment. A program sees its own writes, and never an expired key.
pub trait View {
    /// What the key holds, or else a revision that is no lower than that of its last delete.
    fn look_up(&mut self, key: Key) -> Result<Stored, u64>;

    /// About `count` keys from `cursor` on. In database 1 they are of any tag, and not to be written.
    fn list(&mut self, database: u8, cursor: u64, count: usize) -> Listing;

    /// Writes a key.
    fn put(&mut self, key: Key, kind: Kind, value: &[u8], expiry: Option<Expiry>);

    /// The program has added to a collection, so it needs room on the disk.
    fn grow(&mut self);

    /// Gives a key a new expiry, and leaves its revision as it is.
    fn prolong(&mut self, key: Key, stored: &Stored, expiry: Expiry);

    /// Deletes a key, or a page of a collection.
    fn delete(&mut self, key: Key);

    /// Takes back all that the program has written.
    fn roll_back(&mut self);

    /// Whether the program has written anything.
    fn has_written(&self) -> bool;

    /// Whether any collection may have pages. If not, a key can be overwritten unread.
    fn may_have_pages(&self) -> bool;

    /// The revision that its writes get.
    fn revision(&self) -> u64;

    /// Has all later revisions be above this one.
    fn skip_revisions(&mut self, through: u64);

    /// The present time, by the group's clock and by the wall clock.
    fn now(&self) -> Expiry;

    /// For random choices. It is the same when the program has to run again.
    fn seed(&self) -> u64;

    /// Whether the program may end as [`Blocked`](crate::Ending::Blocked).
    fn may_block(&self) -> bool;

    /// Counts work other than reading and writing, as so many bytes copied.
    fn spend(&mut self, bytes: usize);

    /// Whether its result, its effects or its work are too large already, so that it is no use going on.
    fn is_over_limit(&self, result: &[u8]) -> bool;

    /// What the key holds.
    fn get(&mut self, key: Key) -> Option<Stored> {
        self.look_up(key).ok()
    }
}

impl Kind {
    /// Each is at the place of its number on the disk.
    pub const ALL: [Kind; 5] = [Kind::String, Kind::List, Kind::Set, Kind::SortedSet, Kind::Hash];

    /// What Redis calls it.
    pub fn name(self) -> &'static str {
        ["string", "list", "set", "zset", "hash"][self as usize]
    }
}

impl Expiry {
    pub(crate) fn later_by(self, ms: u64) -> Expiry {
        Expiry {
            deadline_ms: self.deadline_ms.saturating_add(ms),
            wall_ms: self.wall_ms.saturating_add(ms),
        }
    }

    pub(crate) fn ms_after(self, now: Expiry) -> u64 {
        self.deadline_ms.saturating_sub(now.deadline_ms)
    }
}
