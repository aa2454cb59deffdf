//! The same library for programs without async.
//!
//! ```
//! let node = chordal::Node::builder().listen("127.0.0.1:0").start_blocking()?;
//! node.handle().insert("fruit", "apple")?;
//! assert_eq!(node.handle().get("fruit")?, ["apple"]);
//! # Ok::<(), chordal::Error>(())
//! ```
//!
//! Each node and each remote client has a thread of its own, which ends when it and all that came
//! from it are dropped. So a call from inside an async runtime cannot deadlock, though it holds up
//! that runtime's thread as any blocking call does.

pub mod atomic;
mod handle;
#[cfg(feature = "node")]
mod node;
mod worker;

pub use self::handle::{Handle, Lease};
#[cfg(feature = "node")]
pub use self::node::Node;
pub use self::worker::{Iter, Pending};
