//! The keys of the rows, as `atomic.proto` in `chordal-core` sets them out.

use bytes::Bytes;

use crate::Span;
use crate::model::answer::Number;
use crate::model::entry::Index;
use crate::model::row::Name;
use crate::model::sessions::SessionId;

/// Where all the rows of atomic keys and their groups begin and end.
pub const ROWS: (&[u8], &[u8]) = (b"n", b"s");
/// Where those of the keys themselves do.
pub const DATA_ROWS: (&[u8], &[u8]) = (b"r", b"s");
pub(crate) const IDENTITY: &[u8] = b"n";
pub(crate) const FLOORS: (&[u8], &[u8]) = (b"nf", b"ng");
pub(crate) const GARBAGE: (&[u8], &[u8]) = (b"ng", b"nh");
pub(crate) const HEADS: (&[u8], &[u8]) = (b"o", b"p");

/// A node's own name for one of its replicas.
pub(crate) type Serial = u64;

/// Keeps the rows of a replica apart from a copy that is to replace them, and from those that are
/// being erased. Successors stay on their parent's.
pub(crate) type Shelf = u8;

/// From the first key, up to but not including the second.
pub(crate) type Range = (Bytes, Bytes);

pub(crate) fn floor(span: Span) -> Vec<u8> {
    [FLOORS.0, &span.to_bytes()].concat()
}

pub(crate) fn garbage_note(token: u64) -> Vec<u8> {
    [GARBAGE.0, &token.to_be_bytes()].concat()
}

pub(crate) fn head(serial: Serial) -> Vec<u8> {
    [HEADS.0, &serial.to_be_bytes()].concat()
}

pub(crate) fn hard_state(serial: Serial) -> Name {
    of_replica(serial, b'b', &[])
}

/// Whether this is the key of a replica's term and vote.
pub fn is_hard_state(key: &[u8]) -> bool {
    matches!(key, [b'p', _, _, _, _, _, _, _, _, b'b'])
}

pub(crate) fn entry(serial: Serial, index: Index) -> Name {
    of_replica(serial, b'e', &[index])
}

pub(crate) fn receipts(serial: Serial, (session, first): (SessionId, Number)) -> Name {
    of_replica(serial, b'r', &[session, first])
}

/// All the rows of a replica but its head and its data.
pub(crate) fn all_of(serial: Serial) -> Range {
    (of_replica(serial, 0, &[]).to_vec().into(), of_replica(serial, u8::MAX, &[]).to_vec().into())
}

pub(crate) fn data(shelf: Shelf, name: &[u8]) -> Name {
    let mut key = Name::from_slice(&[DATA_ROWS.0[0], shelf]);
    key.extend_from_slice(name);
    key
}

pub(crate) fn name_in(data_key: &Bytes) -> Bytes {
    data_key.slice(data_key.len().min(2)..)
}

pub(crate) fn data_of(shelf: Shelf, span: Span) -> Range {
    let end = [&span.last().to_be_bytes()[..], &[u8::MAX]].concat();
    (data(shelf, &span.first().to_be_bytes()).to_vec().into(), data(shelf, &end).to_vec().into())
}

/// The number at the end of a key.
pub(crate) fn last_number(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

fn of_replica(serial: Serial, kind: u8, numbers: &[u64]) -> Name {
    let mut key = Name::from_slice(b"p");
    key.extend_from_slice(&serial.to_be_bytes());
    key.push(kind);
    numbers.iter().for_each(|number| key.extend_from_slice(&number.to_be_bytes()));
    key
}
