//! The library as a program would use it.
#![allow(clippy::unwrap_used)]

mod atomic;
mod batches;
mod blocking;
mod operations;
mod support;
mod teaching;
mod typed;
mod watch;
