//! Members that have gone without leaving.

use chordal_core::client::Operation;
use chordal_core::{Absence, Event};
use chordal_sim::{HostId, Sim, oracle};

use crate::support::*;

/// Waits until every node names just these hosts.
#[track_caller]
fn await_missing(sim: &mut Sim, hosts: &[HostId]) {
    let check = |sim: &mut Sim| {
        oracle::check_lists(sim)?;
        sim.running().into_iter().try_for_each(|host| {
            let missing = sim.client(host).status().unwrap().missing;
            let mut named = Vec::from_iter(missing.iter().filter_map(|it| Sim::host_of(&it.peer)));
            named.sort_unstable();
            if named == hosts { Ok(()) } else { Err(format!("host {host} names {named:?}")) }
        })
    };
    oracle::eventually(sim, check).unwrap();
    sim.run_for(seconds(40));
    check(sim).unwrap();
}

fn news(sim: &Sim, host: HostId) -> Vec<(HostId, Absence)> {
    let about = |event| match event {
        Event::Absence(peer, news) => Some((Sim::host_of(&peer)?, news)),
        _ => None,
    };
    sim.events(host).into_iter().filter_map(about).collect()
}

#[test]
fn all_name_a_dead_node_until_it_returns_and_none_names_one_that_has_left() {
    for_seeds(6, |seed| {
        let mut sim = ring(seed, [4, 8, 40][seed as usize % 3]);
        (sim.network.loss, sim.network.refuses_connections) = (0.03, seed % 2 == 0);
        sim.client(1).leave().unwrap();
        sim.crash(2);
        await_missing(&mut sim, &[2]);
        sim.restart(2, |_| {});
        await_missing(&mut sim, &[]);
        assert_eq!(news(&sim, 0), [(2, Absence::Missing), (2, Absence::Returned)]);
        sim.crash(2);
        await_missing(&mut sim, &[2]);
    });
}

#[test]
fn it_is_remembered_through_a_power_cut_and_so_is_a_node_that_does_not_come_back_from_one() {
    let mut sim = ring(1, 6);
    sim.crash(5);
    await_missing(&mut sim, &[5]);
    (0..5).for_each(|host| sim.crash(host));
    (0..4).for_each(|host| sim.restart(host, |_| {}));
    await_missing(&mut sim, &[4, 5]);
}

#[test]
fn a_dismissal_reaches_a_node_that_was_away_and_does_not_keep_the_dismissed_out() {
    let mut sim = ring(1, 5);
    let [id, live] = [4, 0].map(|host| sim.node(host).unwrap().peer().id);
    sim.crash(4);
    await_missing(&mut sim, &[4]);
    sim.crash(3);
    assert!(sim.client(1).call(Operation::Dismiss(live)).is_err());
    sim.client(1).call(Operation::Dismiss(id)).unwrap();
    await_missing(&mut sim, &[3]);
    sim.restart(3, |_| {});
    await_missing(&mut sim, &[]);
    sim.restart(4, |_| {});
    await_missing(&mut sim, &[]);
    sim.crash(4);
    await_missing(&mut sim, &[4]);
}

#[test]
fn each_new_node_replaces_one_of_its_own_zone() {
    for_seeds(4, |seed| {
        let mut sim = ring_with(seed, 7, |config| config.zone = Some("a".into()));
        (4..7).for_each(|host| sim.crash(host));
        await_missing(&mut sim, &[4, 5, 6]);
        sim.join(0, |config| config.zone = Some("b".into()));
        await_missing(&mut sim, &[4, 5, 6]);
        (0..2).for_each(|_| _ = sim.join(0, |config| config.zone = Some("a".into())));
        sim.run_for(seconds(30));
        assert_eq!(sim.health_check(0).unwrap().missing.len(), 1);
    });
}

#[test]
fn the_sides_of_a_split_name_each_other_until_it_heals() {
    let mut sim = ring(1, 6);
    sim.network.split(&[0, 1]);
    sim.run_for(seconds(30));
    assert_eq!([0, 2].map(|host| sim.client(host).status().unwrap().missing.len()), [4, 2]);
    sim.network.heal();
    await_missing(&mut sim, &[]);
}

#[test]
fn the_ring_tells_how_many_copies_it_really_has() {
    let mut sim = ring(1, 4);
    assert_eq!(sim.health_check(0).unwrap().copies, Some(3));
    sim.pause(3, seconds(3));
    let ring = sim.health_check(0).unwrap();
    assert_eq!((ring.copies, ring.silent.len()), (Some(2), 1));
    for (host, copies) in [(3, 3), (2, 2), (1, 1)] {
        sim.crash(host);
        settle(&mut sim);
        assert_eq!(sim.health_check(0).unwrap().copies, Some(copies));
    }
}
