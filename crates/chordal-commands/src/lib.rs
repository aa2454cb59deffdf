//! What can be done to atomic keys. A *program* is some commands on the keys of one tag, and it is a
//! function from a [`View`] of those to a result and effects. It knows nothing of groups, logs or disks.
//!
//! | Module | Job |
//! |---|---|
//! | [`transaction`] | the programs of the library, the command line and HTTP |
//! | [`redis`] | those of Redis clients |
//! | `keyspace` | the keys of one database, with what must be kept right as they come and go |
//! | `tree` | how a collection is kept in rows |
//! | [`words`] | how a command is encoded |
//! | `view` | what a program may see and do |
//!
//! A program is encoded where its request is taken, and [`run`] by the leader of its tag. The first
//! byte says which kind it is. This crate is internal to Chordal, and may change in any release.

mod keyspace;
pub mod redis;
pub mod transaction;
mod tree;
mod view;
pub mod words;

use bytes::Bytes;

pub use self::keyspace::expire;
pub use self::view::{
    Expiry, Key, Kind, Listing, MAX_KEY_BYTES, MAX_VALUE_BYTES, PAGES, SCRIPTS, Stored, TALLIES,
    TREE_ID_BYTES, View,
};

/// How a program has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With a result.
    Done,
    /// It wants to run again when a key that it read has changed.
    Blocked,
    /// It is malformed, or from a later release. Its effects must be dropped.
    Unreadable,
}

/// Runs a program, and adds its result to `result`.
pub fn run(program: &Bytes, view: &mut dyn View, result: &mut Vec<u8>) -> Ending {
    let ending = match program.first() {
        Some(&transaction::KIND) => transaction::run(program.slice(1..), view, result),
        Some(&(redis::RESP2 | redis::RESP3)) => redis::run(program, view, result),
        _ => None,
    };
    ending.unwrap_or(Ending::Unreadable)
}

/// The key that a program is likely to read first, so that it can be fetched ahead.
pub fn first_key(program: &[u8]) -> Option<Key<'_>> {
    match program.split_first()? {
        (&transaction::KIND, encoded) => transaction::first_key(encoded),
        (_, rest) => redis::first_key(rest),
    }
}

/// For an operator: what a program does first, and to which key. An errand has no such name.
pub fn describe(program: &[u8]) -> Option<(&'static str, Key<'_>)> {
    match program.split_first()? {
        (&transaction::KIND, encoded) => Some(("atomic", transaction::first_key(encoded)?)),
        (_, rest) => redis::describe(rest),
    }
}

/// The part of a key that decides its group: as in Redis Cluster, what stands between its first `{`
/// and the next `}`, or the whole key if that is nothing.
pub fn tag_of(key: &[u8]) -> &[u8] {
    let braced = || {
        let rest = &key[key.iter().position(|byte| *byte == b'{')? + 1..];
        Some(&rest[..rest.iter().position(|byte| *byte == b'}')?])
    };
    braced().filter(|tag| !tag.is_empty()).unwrap_or(key)
}

/// A whole number as Redis reads one: no plus sign, no spaces and no leading zero.
pub fn number(digits: &[u8]) -> Option<i64> {
    let is_plain = matches!(digits, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    str::from_utf8(digits).ok().filter(|_| is_plain)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_key_is_found_in_either_kind_of_program() {
        use transaction::{Action, Step, Transaction};
        let (mut commands, long) = (redis::Program::new(5, true, 0), vec![7; 300]);
        commands.push("append", &[&long, &vec![1]]);
        let steps = vec![Step::new(long.clone().into(), Action::Add(1))];
        let transaction = Transaction { steps, ..Transaction::default() };
        for (program, database) in [(commands.into_bytes().to_vec(), 5), (transaction.program(), 1)]
        {
            assert_eq!(
                first_key(&program).map(|it| (it.database, it.name)),
                Some((database, &long[..]))
            );
            assert!(first_key(&program[..300]).is_none());
        }
    }

    #[test]
    fn a_tag_is_the_first_part_in_braces_unless_that_is_empty() {
        let cases = [("{a}b", "a"), ("x{a}{b}", "a"), ("x{}{b}", "x{}{b}"), ("{{a}}", "{a")];
        for (key, tag) in cases.into_iter().chain(["", "a", "{a", "}a{"].map(|it| (it, it))) {
            assert_eq!(tag_of(key.as_bytes()), tag.as_bytes());
        }
    }
}
