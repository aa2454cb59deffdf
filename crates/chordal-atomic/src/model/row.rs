//! An atomic key as a row.
//!
//! Its name is its position in 8 bytes, its database in 1, the top 3 bytes of the key's XXH3-64, and the
//! key. Pages and tallies have no such hash. Its value is a byte of flags, of which the lowest says that it
//! expires and the next three give its type; its revision; if it expires, its deadline and the wall clock's
//! reading for that; and the key's value. Those numbers have 8 bytes, and all are big-endian.
//!
//! Only the top 28 bits of a position are ever set. With the hash they make a *cursor*, which is in the
//! order of the rows, means the same on every node, and is short enough for JavaScript's numbers.

use bytes::{Buf, BufMut, Bytes};
use chordal_commands::{Expiry, Key, Kind, MAX_KEY_BYTES, PAGES, Stored, TREE_ID_BYTES};
use chordal_store::{Fallible, StorageError};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::span::Position;

pub(crate) type Revision = u64;

const EXPIRES: u8 = 1;
const HASH_OFFSET: usize = 9;
const HASH_BYTES: usize = 3;
const HASH_BITS: u32 = 8 * HASH_BYTES as u32;
pub(crate) const POSITION_BITS: u32 = 28;
/// Every cursor is below 2 to the power of this.
pub const CURSOR_BITS: u32 = POSITION_BITS + HASH_BITS;

/// Every request needs one, and most fit on the stack.
pub(crate) type Name = SmallVec<[u8; 96]>;

pub(crate) fn name_of(position: Position, key: Key) -> Name {
    let mut name = Name::from_slice(&position.to_be_bytes());
    // The highest number would sort after the end of its span.
    name.push(key.database.min(u8::MAX - 1));
    if key.database < PAGES {
        name.extend_from_slice(&xxh3_64(key.name).to_be_bytes()[..HASH_BYTES]);
    }
    name.extend_from_slice(key.name);
    name
}

pub(crate) fn is_name(name: &[u8]) -> bool {
    (HASH_OFFSET..=HASH_OFFSET + HASH_BYTES + MAX_KEY_BYTES).contains(&name.len())
}

pub(crate) fn position_in(mut name: &[u8]) -> Position {
    name.try_get_u64().unwrap_or_default()
}

pub(crate) fn key_in(name: &[u8]) -> Key<'_> {
    let database = name.get(HASH_OFFSET - 1).copied().unwrap_or_default();
    let offset = HASH_OFFSET + if database < PAGES { HASH_BYTES } else { 0 };
    Key { database, name: name.get(offset..).unwrap_or_default() }
}

/// Whether it says that the pages after it are to be erased.
pub(crate) fn is_abandonment(name: &[u8]) -> bool {
    matches!(key_in(name), Key { database: PAGES, name } if name.len() == TREE_ID_BYTES)
}

/// The position at which a cursor of database 1 is.
pub fn position_at(cursor: u64) -> Position {
    cursor >> HASH_BITS << (64 - POSITION_BITS)
}

/// The lowest name in `database` that has the hash of `cursor`.
pub(crate) fn name_at(position: Position, database: u8, cursor: u64) -> Name {
    let hash = &cursor.to_be_bytes()[8 - HASH_BYTES..];
    position.to_be_bytes().iter().chain([&database]).chain(hash).copied().collect()
}

pub(crate) fn cursor_of(name: &[u8]) -> u64 {
    let hash = name.iter().skip(HASH_OFFSET).take(HASH_BYTES);
    hash.fold(position_in(name) >> (64 - POSITION_BITS), |it, byte| it << 8 | u64::from(*byte))
}

/// A row's name and its value, which share their memory.
pub(crate) fn encode(
    name: &[u8],
    kind: Kind,
    value: &[u8],
    revision: Revision,
    expiry: Option<Expiry>,
) -> (Bytes, Bytes) {
    let mut row = Vec::with_capacity(name.len() + expiry.map_or(9, |_| 25) + value.len());
    row.put_slice(name);
    row.put_u8((kind as u8) << 1 | expiry.map_or(0, |_| EXPIRES));
    row.put_u64(revision);
    expiry.into_iter().flat_map(|it| [it.deadline_ms, it.wall_ms]).for_each(|it| row.put_u64(it));
    row.put_slice(value);
    let mut row = Bytes::from(row);
    (row.split_to(name.len()), row)
}

pub(crate) fn decode(mut row: Bytes) -> Fallible<Stored> {
    let mut head = || {
        let (flags, revision) = (row.try_get_u8().ok()?, row.try_get_u64().ok()?);
        let expiry = match flags & EXPIRES {
            0 => None,
            _ => Some(Expiry {
                deadline_ms: row.try_get_u64().ok()?,
                wall_ms: row.try_get_u64().ok()?,
            }),
        };
        Some((*Kind::ALL.get(usize::from(flags >> 1 & 7))?, revision, expiry))
    };
    let (kind, revision, expiry) = head().ok_or_else(|| StorageError("a row is damaged".into()))?;
    Ok(Stored { kind, value: row, revision, expiry })
}

pub(crate) fn deadline_of(row: &Bytes) -> Option<u64> {
    let (&[flags, ..], mut rest) = row.split_first_chunk::<9>()?;
    rest.try_get_u64().ok().filter(|_| flags & EXPIRES != 0)
}
