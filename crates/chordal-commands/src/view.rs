//! What a program may see and do.

use bytes::Bytes;

/// The longest key.
pub const MAX_KEY_BYTES: usize = 4 << 10;
/// The longest value.
pub const MAX_VALUE_BYTES: usize = 8 << 20;

/// A key, in one of the databases 1 to 15.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    /// The database.
    pub database: u8,
    /// Its name there.
    pub name: &'a [u8],
}

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Its value.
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

/// The keys of one tag, at one moment. A program sees its own writes, and never an expired key.
pub trait View {
    /// What the key holds, or else a revision that is no lower than that of its last delete.
    fn look_up(&mut self, key: Key) -> Result<Stored, u64>;

    /// Writes a key.
    fn put(&mut self, key: Key, value: &[u8], expiry: Option<Expiry>);

    /// Gives a key a new expiry, and leaves its revision as it is.
    fn prolong(&mut self, key: Key, stored: &Stored, expiry: Expiry);

    /// Deletes a key that is there.
    fn delete(&mut self, key: Key);

    /// Takes back all that the program has written.
    fn roll_back(&mut self);

    /// The revision that its writes get.
    fn revision(&self) -> u64;

    /// The expiry of a key that had no time left.
    fn now(&self) -> Expiry;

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
