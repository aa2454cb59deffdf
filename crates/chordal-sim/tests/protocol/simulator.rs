//! The simulator itself.

use std::cell::RefCell;
use std::rc::Rc;

use chordal_sim::Sim;
use prost::Message;

use crate::support::*;

/// Every message of an eventful run, byte for byte, and the time at which it ended.
fn transcript(seed: u64) -> impl PartialEq {
    let messages = Rc::new(RefCell::new(Vec::new()));
    let recorder = Rc::clone(&messages);
    let mut sim = Sim::new(seed);
    sim.network.block(move |from, to, message| {
        recorder.borrow_mut().push((from, to, message.encode_to_vec()));
        false
    });
    sim.start(|_| {});
    for _ in 0..30 {
        sim.join(0, |_| {});
    }
    settle(&mut sim);
    fill(&mut sim, 100);
    sim.network.loss = 0.02;
    sim.crash(7);
    sim.restart(8, |_| {});
    sim.client(9).within(seconds(60)).leave().unwrap();
    settle(&mut sim);
    assert!(messages.borrow().len() > 1000);
    (messages.take(), sim.now())
}

#[test]
fn one_seed_always_gives_the_same_run_and_another_seed_another() {
    assert!(transcript(1) == transcript(1));
    assert!(transcript(1) != transcript(2));
}

#[test]
fn a_crash_loses_what_was_not_synced() {
    let mut sim = ring(1, 1);
    sim.sync_time = seconds(3600);
    // The first batch may be with the disk when the power goes, but the second cannot be.
    for key in ["first", "second"] {
        assert!(sim.client(0).within(seconds(1)).insert(key, "v").is_err());
    }
    sim.restart(0, |_| {});
    sim.sync_time = seconds(0);
    assert!(!has_key(&sim, 0, "second"));
}
