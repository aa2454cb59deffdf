//! The product as real processes, on loopback.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod atomic;
mod atomic_fronts;
mod backups;
mod bad_input;
#[cfg(target_os = "linux")]
mod cold_reads;
mod commands;
mod console;
mod crowding;
#[cfg(target_os = "linux")]
mod disk_faults;
mod disks;
#[cfg(target_os = "linux")]
mod drill;
mod durability;
#[allow(dead_code)]
mod fronted;
mod gate;
mod hangups;
mod http;
mod identity;
mod locks;
mod logging;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod power_cuts;
mod reachability;
mod redis;
mod redis_programs;
mod released;
mod reload;
mod rights;
mod secrets;
mod seeing;
mod settings;
mod simulator;
mod support;
mod watch;
mod writer;
mod zones;
