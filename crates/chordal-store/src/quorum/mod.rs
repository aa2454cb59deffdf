//! Reads and writes by quorum. Whichever node gets a request *coordinates* it with the key's
//! replicas, so there is no leader to wait for.
//!
//! | To see | Read |
//! |---|---|
//! | a request from start to end | `coordinator` |
//! | whom it asks, and when it asks again | `operation`, `replica_set`, `responses` |
//! | what a write sends, and when it is stamped again | `writing`, `hybrid_clock` |
//! | what a read makes of its pages, and read repair | `reading`, `page_budget` |
//! | what a replica does with either | `replica_side`, `prefetch` |
//! | how requests that come together travel together | `gathered`, `batch`, `plain_read`, `batch_answers`, `batch_takers` |

mod batch;
pub(crate) mod batch_answers;
mod batch_records;
mod batch_takers;
pub(crate) mod coordinator;
mod gathered;
mod hybrid_clock;
mod node_set;
mod operation;
mod page_budget;
mod plain_read;
pub(crate) mod prefetch;
mod reading;
mod replica_set;
pub(crate) mod replica_side;
mod responses;
mod writing;

/// Thousands of requests may be for large values. A step reads or writes about this much, and leaves
/// the rest to the next.
const BYTES_PER_STEP: usize = 256 << 10;
/// The most requests in one message.
const MAX_BATCH: usize = 256;
