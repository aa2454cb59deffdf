//! The rows of the keys themselves, many at a time.

use chordal_store::Disk;
use smallvec::SmallVec;

use super::layout::{self, Shelf};
use crate::model::entry::unpack_rows;

/// Any more would push the first out of the processor's cache again.
const MAX_WARMED: usize = 256;

/// Writes the effects of an entry, or a page of a copy.
pub(crate) fn write(disk: &mut Disk, shelf: Shelf, packed: &[u8]) {
    for (name, value) in unpack_rows(packed) {
        let key = layout::data(shelf, name);
        match value {
            Some(value) => disk.put_with(&key, |row| row.extend_from_slice(value)),
            None => disk.delete(&key),
        }
    }
}

/// The rows with these names are about to be used.
pub(crate) fn warm(disk: &Disk, shelf: Shelf, names: impl Iterator<Item = impl AsRef<[u8]>>) {
    let keys: SmallVec<[_; 4]> =
        names.take(MAX_WARMED).map(|it| layout::data(shelf, it.as_ref())).collect();
    if keys.len() > 1 {
        disk.warm(&keys.iter().map(|it| &it[..]).collect::<SmallVec<[_; 32]>>());
    }
}
