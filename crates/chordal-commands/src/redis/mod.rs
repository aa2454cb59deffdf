//! Redis's commands on atomic keys, with a file for each type and one [table](FAMILIES).
//!
//! A [`Program`] is some commands that run in one step, and [`Replies`] are its result.

mod algebra;
mod collection;
mod common_subsequence;
mod counters;
mod database;
mod errands;
mod floats;
pub mod glob;
mod hashes;
mod keys;
mod lifetimes;
mod listings;
mod lists;
mod members;
mod pops;
mod program;
pub mod reply;
mod scripts;
mod sets;
mod sort;
mod sorted_ranges;
mod sorted_sets;
mod spec;
mod strings;
mod table;

pub use self::algebra::parse_sintercard;
pub use self::listings::{ScanOptions, check_flush, cursor};
pub use self::pops::timeout;
pub use self::program::{Program, Replies};
pub(crate) use self::program::{RESP2, RESP3, describe, first_key, run};
pub use self::scripts::digest;
pub use self::spec::{Command, Effect, Family, Keys, Merge, check_channel, fits_arity};
pub use self::table::{ERRANDS, FAMILIES};
