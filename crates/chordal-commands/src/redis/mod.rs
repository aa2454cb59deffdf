//! Redis's commands on atomic keys, with a file for each family and one [table](COMMANDS).
//!
//! A program is its version of RESP, its database, and then commands. Each is a count of words, and
//! each word a length and its bytes. The result is each command's length and reply. All those numbers
//! have 4 big-endian bytes.

mod common_subsequence;
mod counters;
mod database;
mod keys;
mod lifetimes;
pub mod reply;
mod strings;
mod table;

use bytes::{Buf, BufMut, Bytes};

use self::database::Database;
pub use self::table::{COMMANDS, Command, Keys, Merge};
use crate::{Ending, Key, MAX_KEY_BYTES, View};

pub(crate) const RESP2: u8 = 2;
pub(crate) const RESP3: u8 = 3;

/// Commands that are to run in one step.
pub struct Program(Vec<u8>);

impl Program {
    /// One without commands, and with room for about this many bytes of them.
    pub fn new(database: u8, is_resp3: bool, bytes: usize) -> Program {
        let mut program = Vec::with_capacity(2 + bytes);
        program.extend([if is_resp3 { RESP3 } else { RESP2 }, database]);
        Program(program)
    }

    /// Adds a command.
    pub fn push(&mut self, name: &str, args: &[impl AsRef<[u8]>]) {
        self.0.put_u32(1 + args.len() as u32);
        for word in [name.as_bytes()].into_iter().chain(args.iter().map(AsRef::as_ref)) {
            self.0.put_u32(word.len() as u32);
            self.0.put_slice(word);
        }
    }

    /// Its encoding.
    pub fn into_bytes(self) -> Bytes {
        self.0.into()
    }
}

/// Takes the next command's reply, in RESP, from the result of a program.
pub fn take_reply(result: &mut Bytes) -> Option<Bytes> {
    let length = result.try_get_u32().ok()? as usize;
    (length <= result.len()).then(|| result.split_to(length))
}

pub(crate) fn run(program: &[u8], view: &mut dyn View, result: &mut Vec<u8>) -> Option<Ending> {
    let (&[version, index], mut commands) = program.split_first_chunk()?;
    let (mut database, mut words) = (Database { view, index }, Vec::new());
    while !commands.is_empty() && !database.view.is_over_limit(result) {
        words.clear();
        for _ in 0..commands.try_get_u32().ok()? {
            words.push(take_word(&mut commands)?);
        }
        let (name, args) = words.split_first()?;
        let command = Command::named(name).filter(|it| it.takes(words.len()))?;
        if command.keys.of(args).any(|key| key.len() > MAX_KEY_BYTES) {
            return None;
        }
        let (Ok(reply) | Err(reply)) = (command.run)(&mut database, args);
        if database.view.is_over_limit(&[]) {
            break;
        }
        let start = result.len();
        result.put_u32(0);
        reply.encode(version == RESP3, result);
        let length = (result.len() - start - 4) as u32;
        result[start..][..4].copy_from_slice(&length.to_be_bytes());
    }
    Some(Ending::Done)
}

/// `program` is without its version.
pub(crate) fn first_key(program: &[u8]) -> Option<Key<'_>> {
    let (&[database, ..], mut words) = program.split_first_chunk::<5>()?;
    take_word(&mut words)?;
    Some(Key { database, name: take_word(&mut words)? })
}

fn take_word<'a>(words: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = words.try_get_u32().ok()?;
    words.split_off(..length as usize)
}
