//! The names and errors that the parts of the tables share.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use chordal_core::StorageError;
use lsm_tree::{CompressionType, SeqNo, Slice};

use crate::disk::errors::{damaged, of_io};
use crate::disk::generation::LARGE_BYTES;

/// Has the number of the last batch that the tables include. The core has no row that starts with a zero.
pub(super) const COUNT_ROW: &[u8] = &[0];

/// Where the tree keeps its tables, within its directory.
pub(super) const TABLES_FOLDER: &str = "tables";

/// Nothing reads an older state, so compaction may drop every overwritten row.
pub(super) const LATEST: SeqNo = SeqNo::MAX;

/// Keys and stamps have much in common, so even a block of random values shrinks.
pub(super) const COMPRESSION: CompressionType = CompressionType::Lz4;

/// A small value is copied, so that it does not keep its whole block in memory.
pub(super) fn owned(value: Slice) -> Bytes {
    match value.len() {
        ..LARGE_BYTES => Bytes::copy_from_slice(&value),
        _ => Bytes::from_owner(value),
    }
}

pub(super) fn describe(error: lsm_tree::Error) -> StorageError {
    match error {
        lsm_tree::Error::Io(error) if error.kind() != ErrorKind::UnexpectedEof => of_io(error),
        other => {
            tracing::debug!("the storage engine says {other:?}");
            damaged()
        }
    }
}

/// What a crash or an error has left.
pub(super) fn remove_draft(tree_path: &Path) {
    _ = std::fs::remove_file(draft_path(tree_path));
}

pub(super) fn draft_path(tree_path: &Path) -> PathBuf {
    tree_path.join(TABLES_FOLDER).join("draft")
}

/// A second name for a table that is being replaced.
pub(super) fn former_path(tree_path: &Path) -> PathBuf {
    tree_path.join("former")
}

pub(super) fn remove_former(tree_path: &Path) {
    _ = std::fs::remove_file(former_path(tree_path));
}
