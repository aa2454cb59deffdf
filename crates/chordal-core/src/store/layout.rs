//! The keys of the store's rows, as `proto/disk.proto` sets them out.

use bytes::{BufMut, Bytes};

use crate::limits::MAX_KEY_BYTES;
use crate::wire::store::Fingerprint;
use crate::{Id, StorageError};

pub(super) const COVERAGE: Bytes = Bytes::from_static(b"c");
const HEAD: u8 = b'k';
const VALUE: u8 = b'v';

/// An overlong key is cut one byte past the limit. It then names no row, and sorts where it did.
pub(super) fn head(id: Id, key: &[u8]) -> Bytes {
    [&[HEAD], &id.to_bytes()[..], &key[..key.len().min(MAX_KEY_BYTES + 1)]].concat().into()
}

/// Sorts just after the heads of all keys with this id.
pub(super) fn after_heads(id: Id) -> Bytes {
    if id == Id::MAX { Bytes::from_static(&[HEAD + 1]) } else { head(id + Id::ONE, &[]) }
}

pub(super) fn parse_head(row: &Bytes) -> Result<(Id, Bytes), StorageError> {
    let id = row.get(1..21).and_then(|bytes| bytes.try_into().ok());
    let id = id.ok_or_else(|| StorageError("a row's key is damaged".into()))?;
    Ok((Id::from_bytes(id), row.slice(21..)))
}

pub(super) fn value(id: Id, key: &[u8], fingerprint: Fingerprint) -> Bytes {
    let Fingerprint { a, b, c, d } = fingerprint;
    values_of(id, key, [a, b, c, d].map(u64::to_be_bytes).as_flattened())
}

/// Sorts just after all of the key's values.
pub(super) fn after_values(id: Id, key: &[u8]) -> Bytes {
    values_of(id, key, &[0xff; 33])
}

fn values_of(id: Id, key: &[u8], suffix: &[u8]) -> Bytes {
    let mut row = Vec::with_capacity(23 + key.len() + suffix.len());
    row.put_u8(VALUE);
    row.put_slice(&id.to_bytes());
    row.put_u16(key.len() as u16);
    row.put_slice(key);
    row.put_slice(suffix);
    row.into()
}
