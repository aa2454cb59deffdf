//! The commands that there are.

use super::database::{Args, Database};
use super::reply::Answer;
use super::{common_subsequence, counters, keys, lifetimes, strings};

/// A command.
pub struct Command {
    /// In lower case.
    pub name: &'static str,
    /// As in Redis: the number of words, or if negative, the fewest.
    pub arity: i64,
    /// Whether it may change a key.
    pub is_write: bool,
    /// Which of its words are keys.
    pub keys: Keys,
    /// Present if it may be taken apart, to run tag by tag.
    pub merge: Option<Merge>,
    pub(super) run: fn(&mut Database, Args) -> Answer,
}

/// Which of the words after a command's name are keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// The first.
    One,
    /// The first two.
    Two,
    /// All.
    All,
    /// Every other one, each with its value after it.
    Pairs,
}

/// How the replies for each key make up that of the whole command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// They are arrays of one item, and are joined.
    Join,
    /// They are counts, and are added.
    Sum,
    /// They are all alike.
    Same,
}

macro_rules! table {
    ($($name:literal $arity:literal $effect:ident $keys:ident $(/ $merge:ident)? => $run:path,)*) => {
        &[$(Command {
            name: $name,
            arity: $arity,
            is_write: table!(@$effect),
            keys: Keys::$keys,
            merge: table!(@merge $($merge)?),
            run: $run,
        }),*]
    };
    (@reads) => { false };
    (@writes) => { true };
    (@merge) => { None };
    (@merge $merge:ident) => { Some(Merge::$merge) };
}

/// All of them, the commonest first.
pub const COMMANDS: &[Command] = table! {
    "get" 2 reads One => strings::get,
    "set" -3 writes One => strings::set,
    "setnx" 3 writes One => strings::setnx,
    "setex" 4 writes One => strings::setex,
    "psetex" 4 writes One => strings::psetex,
    "getset" 3 writes One => strings::getset,
    "getdel" 2 writes One => strings::getdel,
    "getex" -2 writes One => strings::getex,
    "mget" -2 reads All / Join => strings::mget,
    "mset" -3 writes Pairs / Same => strings::mset,
    "msetnx" -3 writes Pairs => strings::msetnx,
    "append" 3 writes One => strings::append,
    "strlen" 2 reads One => strings::strlen,
    "getrange" 4 reads One => strings::getrange,
    "substr" 4 reads One => strings::getrange,
    "setrange" 4 writes One => strings::setrange,
    "lcs" -3 reads Two => common_subsequence::lcs,

    "incr" 2 writes One => counters::incr,
    "decr" 2 writes One => counters::decr,
    "incrby" 3 writes One => counters::incrby,
    "decrby" 3 writes One => counters::decrby,
    "incrbyfloat" 3 writes One => counters::incrbyfloat,

    "expire" -3 writes One => lifetimes::expire,
    "pexpire" -3 writes One => lifetimes::pexpire,
    "expireat" -3 writes One => lifetimes::expireat,
    "pexpireat" -3 writes One => lifetimes::pexpireat,
    "persist" 2 writes One => lifetimes::persist,
    "ttl" 2 reads One => lifetimes::ttl,
    "pttl" 2 reads One => lifetimes::pttl,
    "expiretime" 2 reads One => lifetimes::expiretime,
    "pexpiretime" 2 reads One => lifetimes::pexpiretime,

    "del" -2 writes All / Sum => keys::del,
    "unlink" -2 writes All / Sum => keys::del,
    "exists" -2 reads All / Sum => keys::exists,
    "touch" -2 reads All / Sum => keys::exists,
    "type" 2 reads One => keys::type_of,
    "rename" 3 writes Two => keys::rename,
    "renamenx" 3 writes Two => keys::renamenx,
};

impl Command {
    /// The command with this name, in either case.
    pub fn named(name: &[u8]) -> Option<&'static Command> {
        COMMANDS.iter().find(|it| it.name.as_bytes().eq_ignore_ascii_case(name))
    }

    /// Whether it may have this many words, its name included.
    pub fn takes(&self, words: usize) -> bool {
        let fits = words as i64 == self.arity || (self.arity < 0 && words as i64 >= -self.arity);
        fits && (self.keys != Keys::Pairs || words % 2 == 1)
    }
}

impl Keys {
    /// How many words there are from one key to the next.
    pub fn step(self) -> usize {
        if self == Keys::Pairs { 2 } else { 1 }
    }

    /// The keys among these words.
    pub fn of<W>(self, args: &[W]) -> impl Iterator<Item = &W> {
        let count = match self {
            Keys::One => 1,
            Keys::Two => 2,
            Keys::All | Keys::Pairs => usize::MAX,
        };
        args.iter().step_by(self.step()).take(count)
    }
}
