//! The keys of the store's rows, as `disk.proto` in `chordal-core` sets them out.

use bytes::Bytes;
use chordal_ring::Id;
use smallvec::SmallVec;

use crate::limits::MAX_KEY_BYTES;
use crate::{Fingerprint, StorageError};

pub(crate) const COVERAGE: &[u8] = b"c";
pub(crate) const EPOCHS: &[u8] = b"e";
pub(crate) const SURE_TIME: &[u8] = b"s";
pub(super) const TOTAL: &[u8] = b"t";
/// Where the rows of the log of totals begin and end.
pub(super) const TOTALS: (&[u8], &[u8]) = (b"d", b"e");
/// Where the garbage notes begin and end.
pub(super) const GARBAGE: (&[u8], &[u8]) = (b"g", b"h");
const HEAD: u8 = b'k';
/// Blobs come before all other rows, so that no other shares a block with one.
const BLOB: u8 = b'b';
/// In a head's row, the key follows that letter and the id.
const KEY_OFFSET: usize = 21;

pub(super) fn totals(number: u32) -> Vec<u8> {
    [TOTALS.0, &number.to_be_bytes()].concat()
}

/// Every request needs one, and most fit on the stack.
pub(crate) type HeadKey = SmallVec<[u8; 96]>;

/// An overlong key is cut one byte past the limit. It then names no row, and sorts where it did.
#[inline]
pub(crate) fn head(id: Id, key: &[u8]) -> HeadKey {
    let key = &key[..key.len().min(MAX_KEY_BYTES + 1)];
    let mut start = [HEAD; 96];
    start[1..KEY_OFFSET].copy_from_slice(&id.to_bytes());
    match start.get_mut(KEY_OFFSET..KEY_OFFSET + key.len()) {
        Some(place) => {
            place.copy_from_slice(key);
            HeadKey::from_buf_and_len(start, KEY_OFFSET + key.len())
        }
        None => [&start[..KEY_OFFSET], key].concat().into(),
    }
}

/// Sorts just after the heads of all keys with this id.
pub(super) fn after_heads(id: Id) -> HeadKey {
    if id == Id::MAX { HeadKey::from_slice(&[HEAD + 1]) } else { head(id + Id::ONE, &[]) }
}

pub(super) fn parse_head(row: &Bytes) -> Result<(Id, Bytes), StorageError> {
    let id = row.get(1..KEY_OFFSET).and_then(|bytes| bytes.try_into().ok());
    let id = id.ok_or_else(|| StorageError("a row's key is damaged".into()))?;
    Ok((Id::from_bytes(id), row.slice(KEY_OFFSET..)))
}

/// The row with the bytes of one large value of a key.
pub(super) fn blob(id: Id, key: &[u8], fingerprint: Fingerprint) -> Vec<u8> {
    [&[BLOB][..], &id.to_bytes(), &length_of(key), key, &fingerprint.to_bytes()].concat()
}

/// A spilled set keeps its tombstones apart, so that its values can be read without them.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum RowKind {
    /// In a set from format 1, it has tombstones too.
    Values = b'v',
    Tombstones = b'x',
}

/// The rows of one spilled set.
#[derive(Clone)]
pub(super) struct SetRows(Vec<u8>);

impl SetRows {
    pub fn new(id: Id, key: &[u8], generation: u64) -> SetRows {
        SetRows([&id.to_bytes()[..], &length_of(key), key, &generation.to_be_bytes()].concat())
    }

    pub fn of_garbage_note(row: &[u8]) -> SetRows {
        SetRows(row.get(1..).unwrap_or_default().into())
    }

    pub fn garbage_note(&self) -> Bytes {
        [GARBAGE.0, &self.0].concat().into()
    }

    /// The id and the key that it belongs to, unless it is from a damaged note.
    pub fn owner(&self) -> Option<(Id, &[u8])> {
        let (id, rest) = self.0.split_first_chunk()?;
        Some((Id::from_bytes(*id), rest.get(2..)?.split_last_chunk::<8>()?.0))
    }

    pub fn row(&self, kind: RowKind, fingerprint: Fingerprint) -> Vec<u8> {
        self.with(kind, &fingerprint.to_bytes())
    }

    /// Sorts just after all the rows of a kind.
    pub fn end(&self, kind: RowKind) -> Vec<u8> {
        self.with(kind, &[0xff; 33])
    }

    fn with(&self, kind: RowKind, suffix: &[u8]) -> Vec<u8> {
        [&[kind as u8], &self.0[..], suffix].concat()
    }
}

fn length_of(key: &[u8]) -> [u8; 2] {
    (key.len() as u16).to_be_bytes()
}
