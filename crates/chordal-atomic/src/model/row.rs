//! An atomic key as a row.
//!
//! Its name is its position in 8 bytes, its database in 1, and the key. Its value is a byte of flags, of
//! which the lowest says that it expires; its revision; if it expires, its deadline and the wall clock's
//! reading for that; and the key's value. Those numbers have 8 bytes, and all are big-endian.

use bytes::{Buf, BufMut, Bytes};
use chordal_commands::{Expiry, Key, MAX_KEY_BYTES, Stored};
use chordal_store::{Fallible, StorageError};
use smallvec::SmallVec;

use super::span::Position;

pub(crate) type Revision = u64;

const EXPIRES: u8 = 1;
const KEY_OFFSET: usize = 9;

/// Every request needs one, and most fit on the stack.
pub(crate) type Name = SmallVec<[u8; 96]>;

pub(crate) fn name_of(position: Position, key: Key) -> Name {
    let mut name = Name::from_slice(&position.to_be_bytes());
    // The highest number would sort after the end of its span.
    name.push(key.database.min(u8::MAX - 1));
    name.extend_from_slice(key.name);
    name
}

pub(crate) fn is_name(name: &[u8]) -> bool {
    (KEY_OFFSET..=KEY_OFFSET + MAX_KEY_BYTES).contains(&name.len())
}

pub(crate) fn position_in(mut name: &[u8]) -> Position {
    name.try_get_u64().unwrap_or_default()
}

pub(crate) fn key_in(name: &Bytes) -> Bytes {
    name.slice(KEY_OFFSET.min(name.len())..)
}

/// A row's name and its value, which share their memory.
pub(crate) fn encode(
    name: &[u8],
    value: &[u8],
    revision: Revision,
    expiry: Option<Expiry>,
) -> (Bytes, Bytes) {
    let mut row = Vec::with_capacity(name.len() + expiry.map_or(9, |_| 25) + value.len());
    row.put_slice(name);
    row.put_u8(expiry.map_or(0, |_| EXPIRES));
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
        Some((revision, expiry))
    };
    let (revision, expiry) = head().ok_or_else(|| StorageError("a row is damaged".into()))?;
    Ok(Stored { value: row, revision, expiry })
}

pub(crate) fn deadline_of(row: &Bytes) -> Option<u64> {
    decode(row.clone()).ok()?.expiry.map(|it| it.deadline_ms)
}
