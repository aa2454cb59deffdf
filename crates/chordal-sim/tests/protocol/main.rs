//! The protocol, tested in the simulator.
#![allow(clippy::unwrap_used)]

mod absences;
mod atomic;
mod balance;
mod batches;
mod broadcasts;
mod churn;
mod clocks;
mod collections;
mod cost;
mod disks;
mod grace;
mod gray;
mod lifetimes;
mod membership;
mod oracle;
mod paper;
mod prefetch;
mod reads;
mod repair;
mod routings;
mod schedules;
mod schema;
mod simulator;
mod splits;
mod store;
mod support;
mod watch;
mod zones;
