//! A program is its version of RESP, its database, and then each command as [words].
//!
//! Its result is records, each a byte for its kind, a length in 4 big-endian bytes, and that much. Each
//! command has its reply, after what it has published as a script. Or else it is one *abort*.

use bytes::{Buf, BufMut, Bytes};
use smallvec::SmallVec;

use super::database::Database;
use super::reply::{Sink, error};
use super::spec::Command;
use crate::{Ending, Key, MAX_VALUE_BYTES, View, words};

pub(crate) const RESP2: u8 = 2;
pub(crate) const RESP3: u8 = 3;

const REPLY: u8 = 0;
const PUBLICATION: u8 = 1;
const ABORT: u8 = 2;
/// A reply, from before the program's first write.
const IDLE_REPLY: u8 = 3;

/// Commands that are to run in one step.
pub struct Program(Vec<u8>);

/// The result of a program.
#[derive(Clone, Default)]
pub struct Replies(pub Bytes);

/// Stops taking bytes once it is past any limit. A reply may share far more than it would be worth copying.
struct Capped<'a>(&'a mut Vec<u8>);

impl Sink for Capped<'_> {
    fn push(&mut self, bytes: &[u8]) {
        if self.0.len() < 2 * MAX_VALUE_BYTES {
            self.0.extend_from_slice(bytes);
        }
    }
}

impl Program {
    /// One without commands, and with room for about this many bytes of them.
    pub fn new(database: u8, is_resp3: bool, bytes: usize) -> Program {
        let mut program = Vec::with_capacity(2 + bytes);
        program.extend([if is_resp3 { RESP3 } else { RESP2 }, database]);
        Program(program)
    }

    /// Adds a command.
    pub fn push(&mut self, name: &str, args: &[impl AsRef<[u8]>]) {
        words::put(
            &mut self.0,
            [name.as_bytes()].into_iter().chain(args.iter().map(AsRef::as_ref)),
        );
    }

    /// Its encoding.
    pub fn into_bytes(self) -> Bytes {
        self.0.into()
    }
}

impl Replies {
    /// Whether the program has had no effect, and has one reply for all its commands.
    pub fn is_abort(&self) -> bool {
        self.0.first() == Some(&ABORT)
    }

    /// Whether its first command has changed nothing.
    pub fn begins_idly(&self) -> bool {
        self.0.first() == Some(&IDLE_REPLY)
    }

    /// The messages that its scripts have published. Each has the place of its script among the
    /// commands, and the words of its own command.
    pub fn publications(&self) -> impl Iterator<Item = (usize, Vec<Bytes>)> + use<> {
        let (mut rest, mut place) = (self.clone(), 0);
        std::iter::from_fn(move || rest.take_record()).filter_map(move |(kind, record)| {
            place += usize::from(kind != PUBLICATION);
            let words: Vec<_> = (kind == PUBLICATION).then(|| words::take(&mut &record[..]))??;
            Some((place, words.into_iter().map(|it| record.slice_ref(it)).collect()))
        })
    }

    fn take_record(&mut self) -> Option<(u8, Bytes)> {
        let (kind, length) = (self.0.try_get_u8().ok()?, self.0.try_get_u32().ok()? as usize);
        (length <= self.0.len()).then(|| (kind, self.0.split_to(length)))
    }
}

/// Each command's reply, in RESP.
impl Iterator for Replies {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut records = std::iter::from_fn(|| self.take_record());
        records.find(|(kind, _)| *kind != PUBLICATION).map(|(_, reply)| reply)
    }
}

pub(crate) fn run(program: &[u8], view: &mut dyn View, result: &mut Vec<u8>) -> Option<Ending> {
    let (&[version, index], mut commands) = program.split_first_chunk()?;
    let mut database = Database::new(view, index)?;
    while !commands.is_empty() && !database.view().is_over_limit(result) {
        let words: SmallVec<[_; 8]> = words::take(&mut commands)?;
        let (name, args) = words.split_first()?;
        let command = Command::named(name).or_else(|| Command::errand(name));
        let command = command.filter(|it| it.takes(words.len()))?;
        let (Ok(reply) | Err(reply)) = command.run_on(&mut database, args);
        if database.view().is_over_limit(&[]) {
            break;
        } else if database.is_blocked {
            return Some(Ending::Blocked);
        } else if database.is_aborted || database.pager.has_missed {
            let reply = if database.is_aborted { reply } else { error("a collection is damaged") };
            database.view().roll_back();
            result.clear();
            put_record(result, ABORT, |out| reply.encode(version == RESP3, &mut Capped(out)));
            return Some(Ending::Done);
        }
        for publication in database.publications.drain(..) {
            put_record(result, PUBLICATION, |out| out.extend(publication));
        }
        let kind = if database.view().has_written() { REPLY } else { IDLE_REPLY };
        put_record(result, kind, |out| reply.encode(version == RESP3, &mut Capped(out)));
    }
    Some(Ending::Done)
}

/// `program` is without its version.
pub(crate) fn first_key(program: &[u8]) -> Option<Key<'_>> {
    let (&[database, ..], mut words) = program.split_first_chunk::<5>()?;
    words::take_one(&mut words)?;
    Some(Key { database, name: words::take_one(&mut words)? })
}

pub(crate) fn describe(program: &[u8]) -> Option<(&'static str, Key<'_>)> {
    let (&database, mut commands) = program.split_first()?;
    let mut commands = std::iter::from_fn(|| words::take::<SmallVec<[_; 8]>>(&mut commands));
    commands.find_map(|words| {
        let command = Command::named(words.first()?).filter(|it| it.takes(words.len()))?;
        let name = command.keys.of(&words[1..]).next().copied().unwrap_or_default();
        Some((command.name, Key { database, name }))
    })
}

fn put_record(result: &mut Vec<u8>, kind: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    result.put_u8(kind);
    result.put_u32(0);
    let start = result.len();
    fill(result);
    let length = (result.len() - start) as u32;
    result[start - 4..start].copy_from_slice(&length.to_be_bytes());
}
