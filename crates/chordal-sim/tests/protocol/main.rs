//! The protocol, tested in the simulator.
#![allow(clippy::unwrap_used)]

mod churn;
mod membership;
mod oracle;
mod paper;
mod repair;
mod routings;
mod schedules;
mod simulator;
mod store;
mod support;
