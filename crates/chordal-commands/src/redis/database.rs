//! The keys of one database as a command sees them, and what the commands of a program share.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use fastrand::Rng;

use super::reply::{Answer, error, syntax_error, wrong_type};
use crate::keyspace::Keyspace;
use crate::{Kind, MAX_VALUE_BYTES, Stored, View};

const DATABASES: u8 = 16;

/// The words of a command after its name. There are as many as its arity says.
pub(super) type Args<'a> = &'a [&'a [u8]];

pub(super) struct Database<'a> {
    keyspace: Keyspace<'a>,
    pub random: Rng,
    /// The program is to run again when a key that it has read has changed.
    pub is_blocked: bool,
    /// The program is to have no effect, and the last reply is its only one.
    pub is_aborted: bool,
    /// How long its scripts have run.
    pub script_time: Duration,
    /// What they have published, each as words.
    pub publications: Vec<Vec<u8>>,
}

impl<'a> Database<'a> {
    pub fn new(view: &'a mut dyn View, index: u8) -> Option<Database<'a>> {
        (index < DATABASES).then(|| Database {
            random: Rng::with_seed(view.seed()),
            keyspace: Keyspace::new(view, index),
            is_blocked: false,
            is_aborted: false,
            script_time: Duration::ZERO,
            publications: Vec::new(),
        })
    }

    /// What the key holds, unless that is of another type.
    pub fn get_as(&mut self, kind: Kind, name: &[u8]) -> Answer<Option<Stored>> {
        self.get(name)
            .map(|it| if it.kind == kind { Ok(it) } else { Err(wrong_type()) })
            .transpose()
    }

    pub fn string(&mut self, name: &[u8]) -> Answer<Option<Stored>> {
        self.get_as(Kind::String, name)
    }

    /// Writes a string in place of `old`, which is one too, and keeps its lifetime.
    pub fn update(&mut self, name: &[u8], old: Option<Stored>, value: &[u8]) {
        let expiry = old.as_ref().and_then(|it| it.expiry);
        self.write(name, old.as_ref(), Some((Kind::String, value, expiry)));
    }

    /// Refuses what would reach keys that a command does not name.
    pub fn require_one_tag(&self, what: &str) -> Answer<()> {
        match self.is_one_tag() {
            true => Ok(()),
            false => {
                Err(error(format_args!("{what} would span tags in database 1; use database 2")))
            }
        }
    }
}

impl<'a> Deref for Database<'a> {
    type Target = Keyspace<'a>;

    fn deref(&self) -> &Keyspace<'a> {
        &self.keyspace
    }
}

impl DerefMut for Database<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.keyspace
    }
}

pub(super) fn check_length(bytes: usize) -> Answer<()> {
    let too_long = || error("string exceeds maximum allowed size (8 MiB)");
    if bytes > MAX_VALUE_BYTES { Err(too_long()) } else { Ok(()) }
}

pub(super) fn is(word: &[u8], option: &str) -> bool {
    word.eq_ignore_ascii_case(option.as_bytes())
}

/// Takes the value of an option.
pub(super) fn next<'a>(words: &mut Args<'a>) -> Answer<&'a [u8]> {
    words.split_off_first().copied().ok_or_else(syntax_error)
}

/// Whether `word` is the second of two options.
pub(super) fn either(word: &[u8], options: [&str; 2]) -> Answer<bool> {
    options.iter().position(|it| is(word, it)).map(|it| it == 1).ok_or_else(syntax_error)
}
