//! What is known of a command without running it.

use super::database::{Args, Database};
use super::reply::{Answer, error};
use super::sort;
use crate::{MAX_KEY_BYTES, number};

/// The commands of a row in the manual.
pub struct Family {
    /// What they are for.
    pub name: &'static str,
    /// Its commands.
    pub commands: &'static [Command],
}

/// A command.
pub struct Command {
    /// In lower case.
    pub name: &'static str,
    /// As in Redis: the number of words, or if negative, the fewest.
    pub arity: i64,
    /// What it may do.
    pub effect: Effect,
    /// Which of its words are keys.
    pub keys: Keys,
    /// Present if it may be taken apart, to run tag by tag.
    pub merge: Option<Merge>,
    pub(super) run: fn(&mut Database, Args) -> Answer,
}

/// What a command may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It changes no key.
    Reads,
    /// It may.
    Writes,
    /// It pops, and if there is nothing, its client waits. In a block or a script it does not.
    Blocks,
}

/// Which of the words after a command's name are keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// None is.
    No,
    /// None is, but it is about all the keys that there are.
    Every,
    /// The first.
    One,
    /// The second.
    Second,
    /// The first two.
    Two,
    /// All.
    All,
    /// All but the last.
    AllButLast,
    /// Every other one, each with its value after it.
    Pairs,
    /// As many as the first says.
    Counted,
    /// As many as the second says.
    CountedLater,
    /// The first, and as many as the second says.
    OneAndCounted,
    /// The first, and the one after the option STORE.
    OneAndStore,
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

impl Command {
    /// `args` must be as many as it takes.
    pub(super) fn run_on(&self, database: &mut Database, args: Args) -> Answer {
        self.check_keys(args).and_then(|()| (self.run)(database, args))
    }

    /// Whether it may change a key.
    pub fn is_write(&self) -> bool {
        self.effect != Effect::Reads
    }

    /// Whether it runs a script.
    pub fn is_script(&self) -> bool {
        self.name.starts_with("eval")
    }

    /// Whether it may have this many words, its name included.
    pub fn takes(&self, words: usize) -> bool {
        fits_arity(self.arity, words) && (self.keys != Keys::Pairs || words % 2 == 1)
    }

    /// Refuses a key that is too long.
    pub fn check_keys(&self, args: &[impl AsRef<[u8]>]) -> Answer<()> {
        self.keys.of(args).try_for_each(|key| check_length("key", key.as_ref()))
    }
}

/// `arity` is as in [`Command::arity`].
pub fn fits_arity(arity: i64, words: usize) -> bool {
    words as i64 == arity || (arity < 0 && words as i64 >= -arity)
}

/// Refuses to publish to a channel with a long name, since every subscribed pattern is tried on it.
pub fn check_channel(name: &[u8]) -> Answer<()> {
    check_length("channel", name)
}

fn check_length(what: &str, name: &[u8]) -> Answer<()> {
    let too_long = || error(format_args!("the {what} is over the limit of {MAX_KEY_BYTES} bytes"));
    if name.len() > MAX_KEY_BYTES { Err(too_long()) } else { Ok(()) }
}

impl Keys {
    /// How many words there are from one key to the next.
    pub fn step(self) -> usize {
        if self == Keys::Pairs { 2 } else { 1 }
    }

    /// The keys among these words. There are none where their count makes no sense.
    pub fn of<W: AsRef<[u8]>>(self, args: &[W]) -> impl Iterator<Item = &W> {
        let counted = |at: usize| {
            let count = usize::try_from(number(args.get(at)?.as_ref())?).ok()?;
            args.get(at + 1..)?.get(..count)
        };
        let (first, rest) = match self {
            Keys::No | Keys::Every => (None, None),
            Keys::One => (args.first(), None),
            Keys::Second => (args.get(1), None),
            Keys::Two => (None, args.get(..2)),
            Keys::All | Keys::Pairs => (None, Some(args)),
            Keys::AllButLast => (None, args.split_last().map(|(_, rest)| rest)),
            Keys::Counted => (None, counted(0)),
            Keys::CountedLater => (None, counted(1)),
            Keys::OneAndCounted => (args.first(), counted(1)),
            Keys::OneAndStore => (args.first(), sort::store_key(args).map(std::slice::from_ref)),
        };
        first.into_iter().chain(rest.unwrap_or_default().iter().step_by(self.step()))
    }

    /// As COMMAND has them: the first, the last and the step.
    pub fn places(self) -> [i64; 3] {
        match self {
            Keys::No | Keys::Every | Keys::Counted | Keys::CountedLater => [0, 0, 0],
            Keys::One | Keys::OneAndCounted | Keys::OneAndStore => [1, 1, 1],
            Keys::Second => [2, 2, 1],
            Keys::Two => [1, 2, 1],
            Keys::All => [1, -1, 1],
            Keys::AllButLast => [1, -2, 1],
            Keys::Pairs => [1, -1, 2],
        }
    }
}
