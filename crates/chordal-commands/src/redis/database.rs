//! The keys of one database, as a command sees them.

use super::reply::{Answer, error};
use crate::{Expiry, Key, MAX_VALUE_BYTES, Stored, View};

/// The words of a command after its name. There are as many as its arity says.
pub(super) type Args<'a> = &'a [&'a [u8]];

pub(super) struct Database<'a> {
    pub view: &'a mut dyn View,
    pub index: u8,
}

impl Database<'_> {
    pub fn get(&mut self, name: &[u8]) -> Option<Stored> {
        self.view.get(Key { database: self.index, name })
    }

    pub fn put(&mut self, name: &[u8], value: &[u8], expiry: Option<Expiry>) {
        self.view.put(Key { database: self.index, name }, value, expiry);
    }

    /// Returns what the key held.
    pub fn remove(&mut self, name: &[u8]) -> Option<Stored> {
        self.get(name).inspect(|_| self.view.delete(Key { database: self.index, name }))
    }
}

pub(super) fn check_length(bytes: usize) -> Answer<()> {
    let too_long = || error("string exceeds maximum allowed size (8 MiB)");
    if bytes > MAX_VALUE_BYTES { Err(too_long()) } else { Ok(()) }
}

pub(super) fn is(word: &[u8], option: &str) -> bool {
    word.eq_ignore_ascii_case(option.as_bytes())
}
