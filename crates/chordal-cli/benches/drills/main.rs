//! Measures real processes: `cargo bench -p chordal-cli -- [DRILL]...`.
//! It reads `/proc`, and counts all loopback traffic, so run it on a quiet Linux machine.
#![allow(clippy::unwrap_used)]

mod atomic;
mod costs;
mod faults;
#[path = "../../tests/processes/gate.rs"]
mod gate;
mod growth;
mod stalls;
#[allow(dead_code)]
#[path = "../../tests/processes/support.rs"]
mod support;
#[path = "../../tests/processes/writer.rs"]
mod writer;

const MILLION: usize = 1_000_000;

const DRILLS: [(&str, fn()); 13] = [
    ("leaders", atomic::leaders),
    ("failover", faults::failover),
    ("balance", faults::balance),
    ("repair", faults::repair),
    ("idle", faults::idle),
    ("keys", growth::keys),
    ("restart", growth::restart),
    ("set", growth::set),
    ("overload", growth::overload),
    ("probes", stalls::probes),
    ("unreachable", stalls::unreachable),
    ("second", stalls::second_node),
    ("costs", costs::all),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    for (name, drill) in DRILLS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            drill();
        }
    }
}

/// Ten million, or `DRILL_KEYS`.
fn most_keys() -> usize {
    std::env::var("DRILL_KEYS").map_or(10 * MILLION, |it| it.parse().unwrap())
}

fn fill(ring: &support::Cluster, keys: usize) {
    ring.run(0, &["bench", "--keep", "--keys", &keys.to_string(), "--reads=1", "--requests=1"]);
}
