//! Serves a [Chordal](chordal) node to programs in any language: the Redis protocol on one port, and
//! the HTTP API, the dashboard and Prometheus metrics on another. They are the fronts of the `chordal`
//! command, for a node that runs inside your own program.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use chordal_server::Server;
//!
//! let node = chordal::Node::builder().listen("127.0.0.1:0").start().await?;
//! let server = Server::builder().redis("127.0.0.1:0").http("127.0.0.1:0").start().await?;
//! server.attach(node.handle());
//! println!("the dashboard is at {:?}", server.http_url());
//! # Ok(()) }
//! ```
//!
//! The fronts only parse, call the [`Handle`](chordal::Handle), and print.

// Each module uses only those after it: `server`, `http` and `redis`, `listener`, `front`, the rest.
mod certificate;
mod cursor;
mod front;
mod http;
mod listener;
mod metrics;
mod redis;
mod server;
#[doc(hidden)]
pub mod text;
mod token;

/// For `chordal restore`. It is no part of the API.
#[doc(hidden)]
pub use redis::flush as flush_database;
pub use server::{Error, Server, ServerBuilder};
