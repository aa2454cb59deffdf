//! The product as real processes, on loopback.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod bad_input;
mod commands;
mod durability;
mod simulator;
mod support;
