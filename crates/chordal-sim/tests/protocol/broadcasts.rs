//! Broadcasts. A simulated node answers each with its address.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use chordal_core::client::{Operation, Outcome};
use chordal_core::wire::Body;
use chordal_sim::{HostId, Sim};

use crate::support::*;

/// Who has answered, in order, and how long that took.
fn broadcast(sim: &mut Sim, host: HostId) -> (Vec<HostId>, Duration) {
    let began = sim.now();
    let Ok(Outcome::Answers(answers)) = sim.client(host).call(Operation::Broadcast("hello".into()))
    else {
        panic!()
    };
    let host_of =
        |answer| (0..sim.host_count()).find(|it| Sim::address(*it).as_bytes() == answer).unwrap();
    let mut hosts = Vec::from_iter(answers.iter().map(|it| host_of(&it[..])));
    hosts.sort();
    (hosts, sim.now() - began)
}

#[test]
fn every_member_hears_once_for_one_message_each() {
    for (size, configure) in
        [(1, classic as fn(&mut _)), (5, |_| {}), (150, classic), (150, |_| {})]
    {
        let (mut sim, spreads) = (ring_with(size as u64, size, configure), Rc::new(Cell::new(0)));
        sim.run_for(seconds(60));
        let counted = spreads.clone();
        sim.network.tap = Some(Box::new(move |_, _, message, _| {
            counted.update(|it| {
                it + usize::from(matches!(message.clone().into_body(), Some(Body::Spread(_))))
            });
        }));
        for host in [0, size / 2, size - 1] {
            assert_eq!(broadcast(&mut sim, host).0, Vec::from_iter(0..size));
            assert_eq!(spreads.take(), size - 1);
        }
    }
}

#[test]
fn a_silent_member_holds_up_only_the_first_and_is_heard_again_when_it_wakes() {
    for_seeds(5, |seed| {
        let mut sim = ring(seed, 5);
        sim.pause(3, Duration::from_millis(2500));
        assert_eq!(broadcast(&mut sim, 0).0, [0, 1, 2, 4]);
        broadcast(&mut sim, 0);
        let (hosts, time) = broadcast(&mut sim, 0);
        assert!(hosts == [0, 1, 2, 4] && time < Duration::from_millis(200), "{hosts:?} {time:?}");
        sim.run_for(seconds(3));
        assert_eq!(broadcast(&mut sim, 0).0, [0, 1, 2, 3, 4]);
    });
}

#[test]
fn in_a_large_ring_all_hear_again_once_the_dead_are_known() {
    let mut sim = ring(1, 100);
    (0..100).step_by(9).skip(1).for_each(|host| sim.crash(host));
    settle(&mut sim);
    assert!((0..8).any(|_| broadcast(&mut sim, 0).0 == sim.running()));
}
