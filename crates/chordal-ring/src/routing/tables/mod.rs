//! The routing tables. Each implements [`table::Table`].

mod backoff;
pub(crate) mod chord;
pub(super) mod custom;
pub(crate) mod fast;
pub(crate) mod table;
