//! The rows as of the last checkpoint: sorted tables in an LSM tree.

mod common;
mod guide;
mod interruption;
mod point_reads;
mod rewrite;
mod snapshot;
mod strays;
mod tree;

pub(super) use self::tree::{Merge, Tables, without_deleted};
