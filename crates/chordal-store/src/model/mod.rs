//! What is stored, and where: plain values, with no state and no messages.

pub(crate) mod arc_map;
pub(crate) mod fingerprint;
pub mod limits;
pub(crate) mod moment;
pub(crate) mod page;
pub(crate) mod placement;
pub(crate) mod record;
pub(crate) mod timeline;
pub mod zones;
