//! What the targets share. Random bytes seldom get past a decoder, let alone match a token, so
//! the targets damage real messages and rows.

use std::time::Duration;

use chordal_commands::redis::Program;
use chordal_core::Id;
use chordal_core::atomic::{Job, Order};
use chordal_core::client::{Change, Get, Lifetime, Operation, Scan};
use chordal_sim::{HostId, Sim};

/// Bounds a run in which damage has set off a storm of messages.
const MAX_EVENTS: usize = 3000;

/// Changes `bytes` as `edit` says: its first two bytes are how and where, and the rest is what with.
pub fn damage(bytes: &mut Vec<u8>, edit: &[u8]) {
    let [how, place, with @ ..] = edit else { return };
    let at = usize::from(*place) % (bytes.len() + 1);
    match how % 4 {
        0 => bytes.iter_mut().skip(at).zip(with).for_each(|(byte, new)| *byte = *new),
        1 => drop(bytes.splice(at..at, with.iter().copied())),
        // A field that comes again is merged into the first.
        2 => bytes.extend(with),
        _ => *bytes = with.into(),
    }
}

/// Has `host` do a little of everything, and lets this many milliseconds pass.
pub fn exercise(sim: &mut Sim, host: HostId, milliseconds: u64) {
    let change = |key: &'static str| Change { key: key.into(), ..Change::default() };
    let values = |count: u8| (0..count).map(|n| vec![n].into()).collect();
    let mut count = Program::new(2, false, 0);
    count.push("incr", &["n"]);
    count.push("pexpire", &["n", "50"]);
    if host == 0 {
        sim.submit(host, Duration::from_secs(1), Operation::Order(Order::Found));
    }
    for operation in [
        Operation::Change(Change { insert: values(20), ..change("large") }),
        Operation::Change(Change { remove: values(2), ..change("large") }),
        Operation::Change(Change {
            insert: values(2),
            lifetime: Some(Lifetime::TtlMs(50)),
            ..change("brief")
        }),
        Operation::Change(Change { clear: true, ..change("cleared") }),
        Operation::Get(Get { key: "large".into(), ..Get::default() }),
        Operation::Scan(Scan::default()),
        Operation::Lookup(Id::default()),
        Operation::Status,
        Operation::Repair,
        Operation::Jobs(vec![Job::new(0, count.into_bytes(), true)]),
    ] {
        sim.submit(host, Duration::from_secs(1), operation);
    }
    let end = sim.now() + Duration::from_millis(milliseconds);
    (0..MAX_EVENTS).all(|_| sim.step(end));
}
