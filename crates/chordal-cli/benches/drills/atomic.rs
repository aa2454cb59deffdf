//! What the loss of a leader costs the clients of atomic keys.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use chordal::blocking::Handle;

use crate::support::*;

/// Enough for the victim to lead the groups of several.
const KEYS: usize = 24;

/// Each of three nodes in turn is killed, frozen or stopped, while clients count through the others.
/// Their groups are busy, or else have fallen idle and get their first write just after the blow.
pub fn leaders() {
    for (signal, are_busy) in
        [("KILL", true), ("KILL", false), ("STOP", true), ("STOP", false), ("TERM", true)]
    {
        let gaps = [0, 1, 2].map(|victim| longest_gap(victim, signal, are_busy));
        let state = if are_busy { "busy" } else { "idle" };
        println!("leaders: after SIG{signal}, the longest write to {state} groups took {gaps:.0?}");
    }
}

fn longest_gap(victim: usize, signal: &str, are_busy: bool) -> Duration {
    let ring = Cluster::with_atomic_keys(3);
    assert!(ring.json(victim, &["status"])["atomic"]["led"].as_u64() > Some(0));
    let clients =
        [1, 2].map(|step| Handle::remote([ring.address((victim + step) % 3)]).unwrap().atomic());
    (0..KEYS).for_each(|key| assert_eq!(clients[key % 2].add(key.to_string(), 0), Ok(0)));
    let (is_over, blow) = (AtomicBool::new(false), || {
        sleep(Duration::from_secs(2));
        ring.process(victim).signal(signal);
    });
    let count = |key: usize| {
        let times = (1..).take_while(|_| !is_over.load(Relaxed)).map(|sum| {
            let asked = Instant::now();
            assert_eq!(clients[key % 2].add(key.to_string(), 1), Ok(sum));
            asked.elapsed()
        });
        times.max().unwrap()
    };
    if !are_busy {
        blow();
    }
    std::thread::scope(|scope| {
        let counters = Vec::from_iter((0..KEYS).map(|key| scope.spawn(move || count(key))));
        if are_busy {
            blow();
        }
        sleep(Duration::from_secs(2));
        is_over.store(true, Relaxed);
        counters.into_iter().map(|it| it.join().unwrap()).max().unwrap()
    })
}
