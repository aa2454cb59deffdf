//! A deterministic simulator for Chordal: the daemon's own protocol, under a virtual clock,
//! network and disk. One seed always gives the same run, and nodes know only what messages told them.
//!
//! A [`Setup`] is one run of an experiment, and a [`Study`] is many, with their tables and plots. Give a setup
//! a [`CustomRouting`] to try a routing of your own: the repository's `examples/koorde` does.
//!
//! ```
//! use chordal_sim::{Routing, Setup, Study, Topology};
//!
//! let world = std::sync::Arc::new(Topology::synthetic());
//! let setups = [Routing::Classic, Routing::Fast].map(|it| Setup::new(world.clone(), 100, it));
//! let study = Study::run("Two routings", setups.into(), 1..4, &|_| {})?;
//! println!("{}", study.table());
//! # assert!(study.runs().all(|(_, runs)| runs.len() == 3 && runs[0].correct == 400));
//! # Ok::<(), chordal_sim::ExperimentError>(())
//! ```
//!
//! The items on these pages keep working in later releases, though a seed may then give another run.
//! Hidden ones are for Chordal's own tests, and may change.

// Each module uses only those after it: `study`, `experiment` and `faults`, `oracle` and `client`, `sim`,
// then `host`, `network`, `agenda` and `topology`.
mod agenda;
mod client;
mod cold_storage;
mod experiment;
#[doc(hidden)]
pub mod faults;
mod health_check;
mod host;
mod network;
#[doc(hidden)]
pub mod oracle;
mod sim;
mod study;
mod topology;

pub use chordal_core::{CachePolicy, Id, Network, Part, Peer, Routing};
pub use chordal_ring::custom::{CustomRouting, MAX_MEMO_BYTES, RoutingTable, Step, Vicinity};
pub use experiment::{
    Churn, Experiment, ExperimentError, LookupRow, Measures, Progress, Sessions, SessionsError,
    Setup, Turnover,
};
pub use study::Study;
pub use topology::{Reading, Topology, TopologyError, Unit};
#[doc(hidden)]
pub use {
    client::{Client, Failed},
    experiment::{Trace, trace},
    host::{DiskState, HostId},
    network::Traffic,
    sim::Sim,
};
