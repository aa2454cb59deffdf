//! The library as a program would use it.
#![allow(clippy::unwrap_used)]

mod atomic;
mod batches;
mod blocking;
mod faults;
mod messages;
mod operations;
mod prefixes;
mod support;
mod teaching;
mod typed;
mod watch;
