//! Garbage collection of tombstones and expired values. `epochs` decides when that is safe, and
//! `collector` does it.

pub(crate) mod collector;
pub(crate) mod epochs;
pub(crate) mod sure_time;
