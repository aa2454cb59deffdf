//! Rows on the store's disk, so that one sync serves the sets and every group.

pub(crate) mod garbage;
pub(crate) mod identity;
pub(crate) mod layout;
pub(crate) mod rows;
pub(crate) mod scan;
