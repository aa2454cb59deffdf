//! Experiments: rings of any size on a [`Topology`](crate::Topology), built and kept by
//! the protocol's own messages, and lookups whose answers are checked against the truth.
//!
//! Ids, places and keys follow from the seed and the size alone, so the routings are compared on the same ring.

mod bare;
mod churn;
mod data;
mod driver;
mod measures;
mod round_robin;
mod run;
mod sessions;
mod setup;
mod testbed;
mod trace;
mod workload;

pub use self::measures::{LookupRow, Measures};
pub use self::sessions::{Sessions, SessionsError};
pub use self::setup::{Churn, Experiment, ExperimentError, Progress, Setup, Turnover};
pub use self::trace::{Trace, trace};
