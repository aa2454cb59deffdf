//! What `improved` and `fast` keep in their tables and caches.

use std::time::Duration;

use chordal_core::client::{Rule, TableKind};
use chordal_core::{Id, Routing};
use chordal_sim::oracle::Truth;
use chordal_sim::{HostId, Sim};

use crate::support::*;

const TOWNS: usize = 12;

/// Hosts in one town are 2 ms apart, and the towns lie along a line. A host's capacity is its number.
fn towns(size: usize, routing: impl Fn(HostId) -> Routing) -> Sim {
    let mut sim = Sim::new(1);
    sim.network.jitter = Duration::ZERO;
    sim.network.delay =
        Box::new(|a, b| Duration::from_millis(1 + 5 * (a % TOWNS).abs_diff(b % TOWNS) as u64));
    for host in 0..size {
        sim.join(0, |config| {
            (config.routing, config.capacity, config.stores) = (routing(host), host as u32, false)
        });
    }
    await_tables(&mut sim);
    sim.run_for(seconds(120));
    sim
}

fn neighbours(sim: &Sim, host: HostId) -> Vec<HostId> {
    table(sim, host, TableKind::Neighbour).iter().filter_map(Sim::host_of).collect()
}

fn super_node(sim: &Sim, host: HostId) -> HostId {
    Sim::host_of(&sim.node(host).unwrap().routing().super_node.unwrap()).unwrap()
}

#[test]
fn a_node_that_only_routes_stops_once_it_has_left() {
    let mut sim = towns(4, |_| Routing::Classic);
    sim.client(2).leave().unwrap();
    assert_eq!(sim.running(), [0, 1, 3]);
}

#[test]
fn neighbours_are_the_nearest_nodes_and_the_most_capable_of_a_cell_is_its_super_node() {
    let sim = towns(9 * TOWNS, |_| Routing::Improved);
    for host in sim.running() {
        assert_eq!(
            neighbours(&sim, host).iter().filter(|it| *it % TOWNS == host % TOWNS).count(),
            8
        );
        assert_eq!(super_node(&sim, host), 8 * TOWNS + host % TOWNS);
    }
}

#[test]
fn a_neighbour_that_has_become_far_is_measured_again_and_evicted() {
    let mut sim = towns(10 * TOWNS, |_| Routing::Improved);
    let moved = neighbours(&sim, 0)[0];
    let before = std::mem::replace(&mut sim.network.delay, Box::new(|_, _| Duration::ZERO));
    sim.network.delay =
        Box::new(move |a, b| before(a, b) * if a == moved || b == moved { 30 } else { 1 });
    sim.run_for(seconds(400));
    assert!(!neighbours(&sim, 0).contains(&moved));
    assert_eq!(neighbours(&sim, 0).len(), 8);
}

#[test]
fn a_repeated_lookup_from_the_same_cell_takes_at_most_two_hops() {
    // Towns larger than a cell, so that cells overlap and have different super nodes.
    let mut sim = towns(25 * TOWNS, |_| Routing::Improved);
    sim.run_for(seconds(300));
    let mut longest_first = 0;
    for asker in 0..30 {
        let key = Id::of(asker.to_string());
        longest_first = longest_first.max(sim.client(asker).lookup(key).unwrap().trail.hops);
        sim.run_for(seconds(1) / 10);
        for member in [asker].into_iter().chain(neighbours(&sim, asker)) {
            let trail = sim.client(member).lookup(key).unwrap().trail;
            assert!(trail.hops <= 2, "{:?}", trail.rules);
        }
    }
    assert!(longest_first > 4);
}

#[test]
fn a_dead_super_node_is_replaced() {
    let mut sim = towns(10 * TOWNS, |_| Routing::Improved);
    assert_eq!(super_node(&sim, 0), 9 * TOWNS);
    sim.crash(9 * TOWNS);
    sim.run_for(seconds(120));
    assert_eq!(super_node(&sim, 0), 8 * TOWNS);
}

#[test]
fn a_stale_cache_entry_never_gives_a_wrong_answer() {
    // Each with the hops that its cache cannot better.
    for (routing, hops) in [(Routing::Improved, 2), (Routing::Fast, 1)] {
        let mut sim = towns(20 * TOWNS, |_| routing);
        let mut keys = (0..1000).map(|n: u32| Id::of(n.to_string()));
        let key = keys.find(|key| sim.client(0).lookup(*key).unwrap().trail.hops > hops).unwrap();
        sim.run_for(seconds(1));
        assert_eq!(
            sim.client(0).lookup(key).unwrap().trail.rules.iter().copied().next_back(),
            Some(Rule::OwnerByCache)
        );

        let joiner = sim.join(0, |config| {
            (config.id, config.routing, config.stores) = (Some(key), routing, false)
        });
        await_lists(&mut sim);
        assert_eq!(sim.client(0).lookup(key).unwrap().owner.id, key);
        sim.run_for(seconds(1));
        sim.crash(joiner);
        assert_eq!(Some(&sim.client(0).lookup(key).unwrap().owner), Truth::of(&sim).owner(key));
    }
}

#[test]
fn with_fast_routing_a_small_ring_takes_one_hop() {
    let mut sim = towns(32, |_| Routing::Fast);
    for n in 0..200 {
        assert!(sim.client(n % 32).lookup(Id::of(n.to_string())).unwrap().trail.hops <= 1);
    }
}

#[test]
fn a_ring_may_mix_all_four_routings() {
    let mut sim = towns(300, |host| Routing::ALL[host % 4]);
    let truth = Truth::of(&sim);
    for host in 0..300 {
        let key = Id::of(host.to_string());
        let route = sim.client(host).lookup(key).unwrap();
        assert_eq!(Some(&route.owner), truth.owner(key));
        assert!(route.trail.hops <= 12);
    }
}
