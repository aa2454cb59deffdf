//! Copies and voters in different zones.

use std::collections::BTreeSet;

use chordal_core::client::{Operation, Outcome};
use chordal_core::{Config, Id};
use chordal_sim::oracle::{self, Truth};
use chordal_sim::{HostId, Sim};

use crate::atomic::{add, await_groups, founded};
use crate::support::*;

const ZONES: [&str; 3] = ["a", "b", "c"];

/// Balanced ids, and for each host the zone with the number that `zone_of` gives it.
fn zoned(zone_of: impl Fn(HostId) -> usize) -> impl Fn(&mut Config) {
    move |config| {
        let host = (0..).find(|host| Sim::address(*host) == config.address).unwrap();
        (config.id, config.zone) = (None, Some(ZONES[zone_of(host)].into()));
    }
}

/// How many of 4,096 ids have their copies in fewer than three zones, and the fullest node's load over the mean.
fn spread(sim: &Sim) -> (usize, f64) {
    let (truth, mut loads, mut narrow) = (Truth::of(sim), vec![0.0; sim.host_count()], 0);
    for point in 0..1 << 12 {
        let replicas = truth.replicas(Id::from_number(point, 12), 3);
        replicas.iter().for_each(|host| loads[*host] += 1.0);
        narrow += usize::from(zones_of(sim, &replicas) < 3);
    }
    (
        narrow,
        loads.iter().copied().fold(0.0, f64::max) * sim.running().len() as f64 / f64::from(3 << 12),
    )
}

fn zones_of(sim: &Sim, hosts: &[HostId]) -> usize {
    BTreeSet::from_iter(hosts.iter().map(|host| &sim.config(*host).zone)).len()
}

#[test]
fn equal_zones_share_the_load_in_whatever_order_their_nodes_join() {
    for size in [3, 6, 9, 12, 15, 18, 21, 30, 36, 60] {
        let orders: [&dyn Fn(HostId) -> usize; 2] = [&|host| host % 3, &|host| host * 3 / size];
        for zone_of in orders {
            let mut sim = ring_with(size as u64, size, zoned(zone_of));
            let rows = fill(&mut sim, 200);
            settle(&mut sim);
            let (narrow, load) = spread(&sim);
            println!("{size} nodes: {load:.2}");
            assert!(
                narrow == 0 && load < if size <= 15 { 1.01 } else { 1.3 },
                "{size}: {narrow}, {load}"
            );
            assert_eq!(sim.client(size - 1).export().unwrap(), rows);
        }
    }
}

#[test]
fn the_loss_of_a_zone_with_its_disks_loses_no_write_and_fails_no_request_in_either_space() {
    for (seed, size) in [9, 9, 9, 12, 36].into_iter().enumerate() {
        let mut sim = founded(seed as u64, size, zoned(|host| host % 3));
        sim.network.refuses_connections = seed % 2 == 0;
        let lost = Vec::from_iter((0..size).filter(|host| host % 3 == seed % 3));
        let through = (seed + 1) % 3;
        // Every write is then on the zone that goes, and on just one other.
        let lagging = Vec::from_iter((0..size).filter(|host| host % 3 == (seed + 2) % 3));
        lagging.iter().for_each(|host| starve(&mut sim, *host));
        let rows = fill(&mut sim, 300);
        (0..60).for_each(|n| _ = add(&mut sim, through, &format!("n{n}"), 1).unwrap());
        lost.iter().for_each(|host| sim.wipe(*host));
        sim.network.heal();

        for (n, (key, value)) in rows.iter().enumerate() {
            assert_eq!(sim.client(through).get(key).unwrap(), [value.as_str()]);
            sim.client(through).insert(&format!("{key}-after"), "v").unwrap();
            assert_eq!(
                add(&mut sim, through, &format!("n{}", n % 60), 1).unwrap().0,
                2 + n as i64 / 60
            );
            sim.run_for(std::time::Duration::from_millis(30));
        }
        settle(&mut sim);
        let ring = sim.health_check(through).unwrap();
        assert_eq!(
            (ring.missing.len(), ring.copies, ring.exposed.is_empty()),
            (size / 3, Some(3), false)
        );

        for host in &lost {
            sim.restart(*host, |config| config.seeds = vec![Sim::address(through)]);
        }
        settle(&mut sim);
        await_groups(&mut sim);
        let ring = sim.health_check(through).unwrap();
        assert_eq!((ring.missing, ring.exposed, spread(&sim).0), (vec![], vec![], 0));
        assert_eq!(sim.client(lost[0]).export().unwrap().len(), 600);
    }
}

#[test]
fn without_zones_the_same_loss_takes_writes_with_it() {
    let mut sim = ring_with(1, 9, |config| config.id = None);
    let truth = Truth::of(&sim);
    let lost = |point| {
        truth.replicas(Id::from_number(point, 8), 3).iter().filter(|it| *it % 3 == 0).count()
    };
    assert!((0..256).any(|point| lost(point) >= 2));
    assert_eq!(sim.health_check(0).unwrap().exposed, []);
}

#[test]
fn zones_are_added_to_a_running_ring_node_by_node() {
    for (seed, size) in [(1, 9), (2, 12), (3, 21), (4, 42)] {
        let mut sim = founded(seed, size, |config| config.id = None);
        let rows = fill(&mut sim, 300);
        // In ring order the zones come in runs, which is the worst for the load.
        let order = Vec::from_iter(Truth::of(&sim).from(Id::ZERO).map(|(_, host)| *host));
        for (place, host) in order.iter().enumerate() {
            let zone = if size > 30 { place % 3 } else { place * 3 / size };
            sim.restart(*host, |config| config.zone = Some(ZONES[zone].into()));
            let other = (host + 1) % size;
            for (key, value) in rows.iter().step_by(10) {
                assert_eq!(sim.client(other).get(key).unwrap(), [value.as_str()]);
            }
            assert_eq!(add(&mut sim, other, "count", 1).unwrap().0, place as i64 + 1);
            settle(&mut sim);
            assert_eq!(sim.health_check(other).unwrap().exposed.is_empty(), place + 1 == size);
        }
        await_groups(&mut sim);
        let (narrow, load) = spread(&sim);
        assert!(narrow == 0 && load < 1.3, "{size}: {narrow}, {load}");
        assert_eq!(sim.client(0).export().unwrap(), rows);
    }
}

#[test]
fn the_zones_take_turns_to_lead_and_a_lookup_names_the_owner_even_if_that_keeps_no_copy() {
    let mut sim = founded(5, 9, zoned(|host| host / 3));
    let standings = oracle::groups(&sim).standings();
    for zone in ZONES {
        let is_led = |it: &&chordal_core::atomic::Standing| {
            it.leader.as_ref().unwrap().0.zone.as_deref() == Some(zone)
        };
        assert!(standings.iter().filter(is_led).count() >= standings.len() / 3 - 1);
    }
    let mut without_copy = 0;
    for id in (0..64).map(|point| Id::from_number(point, 6)) {
        let Outcome::Route(route) = sim.client(1).call(Operation::Lookup(id)).unwrap() else {
            panic!()
        };
        assert_eq!(route.replicas.first(), Truth::of(&sim).owner(id));
        assert_eq!(route.replicas.len(), 3 + usize::from(route.owner_keeps_none));
        without_copy += usize::from(route.owner_keeps_none);
    }
    assert!(without_copy > 0);
}

#[test]
fn with_five_copies_no_zone_has_three() {
    let mut sim =
        ring_with(1, 12, |config| _ = (zoned(|host| host % 3)(config), config.copies = 5));
    assert_eq!(sim.health_check(0).unwrap().exposed, []);
    let mut sim = ring_with(1, 6, zoned(|host| host % 2));
    assert!(sim.health_check(0).unwrap().exposed[0].is_whole());
}
