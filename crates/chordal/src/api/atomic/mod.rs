//! Atomic keys: compare-and-set, counters, locks and elections.
//!
//! They are a second key space, beside the sets. Each key has one value and a *revision*, which only
//! grows. Requests are linearizable, and take effect at most once.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), chordal::Error> {
//! # let node = chordal::Node::builder().listen("127.0.0.1:0").start().await?;
//! let atomic = node.handle().atomic();
//! atomic.init().await?;
//!
//! let first = atomic.put("config", "v1").if_absent().await?;
//! assert!(atomic.put("config", "v2").if_revision(first.revision).await?.applied);
//! assert!(!atomic.put("config", "v3").if_revision(first.revision).await?.applied);
//! assert_eq!(atomic.add("visits", 1).await?, 1);
//!
//! let lock = atomic.lock("report", std::time::Duration::from_secs(10)).await?;
//! println!("writing the report, with fencing token {}", lock.token());
//! lock.release().await?;
//! # Ok(()) }
//! ```
//!
//! After [`ErrorKind::OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) a write may still take effect, and
//! **is not safe to repeat** unless it has a condition on the revision.

pub(crate) mod commands;
mod election;
mod groups;
pub(crate) mod jobs;
mod keys;
mod lock;
mod transaction;
mod write;

pub use self::election::Leader;
pub use self::keys::Atomic;
pub use self::lock::Lock;
pub use self::transaction::{Outcome, State, Transaction};
pub use self::write::{Write, Written};
pub use super::group::{Group, Space};
