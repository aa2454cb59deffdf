//! Each of the oracle's checks can fail.

use chordal_core::Storage;
use chordal_sim::oracle::{check_copies, check_fingers, check_lists};

use crate::support::*;

#[test]
fn wrong_lists_and_fingers_are_noticed() {
    let mut sim = ring_with(1, 6, classic);
    await_tables(&mut sim);
    sim.crash(3);
    assert!(check_lists(&sim).unwrap_err().contains("cessors are"));
    assert!(check_fingers(&sim).unwrap_err().contains("fingers are"));
}

#[test]
fn a_missing_a_surplus_and_a_stale_copy_are_noticed() {
    let mut sim = ring(1, 4);
    sim.client(0).insert("k", "old").unwrap();
    settle(&mut sim);
    let [owner, ..] = replicas(&sim, "k");
    let outsider = (0..4).find(|host| !has_key(&sim, *host, "k")).unwrap();
    let (row, old) = sim.disk(owner).scan(b"k", b"l").next().unwrap().unwrap();
    sim.client(0).insert("k", "new").unwrap();
    settle(&mut sim);

    let tamper = |host, head| sim.disk(host).apply(&[(row.clone(), head)].into());
    tamper(outsider, Some(old.clone()));
    assert!(check_copies(&sim).unwrap_err().contains("is on hosts"));
    tamper(outsider, None);
    tamper(owner, Some(old));
    assert!(check_copies(&sim).unwrap_err().contains("differ"));
    tamper(owner, None);
    assert!(check_copies(&sim).unwrap_err().contains("is on hosts"));
}
