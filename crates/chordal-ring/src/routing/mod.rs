//! Who owns this id? Recursive lookup, over one of three kinds of table.
//!
//! | To see | Read |
//! |---|---|
//! | how a lookup travels, and goes round a silent node | [`lookups`] |
//! | what every node does with it, whatever its table | `router` |
//! | the paper's finger table, and `extended` and `improved` | [`tables::chord`] |
//! | `fast` | `tables::fast` |
//! | a user's own routing | `tables::custom` |
//!
//! Tables and caches only ever choose the way. The answer comes from the owner, which knows from
//! its own predecessor that it is the owner.

mod cache;
mod hop;
pub(crate) mod lookups;
mod query;
mod rendezvous;
mod round_trips;
mod router;
pub(crate) mod tables;

pub(crate) use self::lookups::Lookups;
pub use self::query::Query;
