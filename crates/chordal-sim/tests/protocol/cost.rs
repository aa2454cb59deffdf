//! What operations and idleness cost, in bytes sent and written.

use chordal_core::Storage;
use chordal_core::client::{Change, Get, Operation, Outcome};
use chordal_sim::Sim;

use crate::support::*;

fn cost(sim: &mut Sim, work: impl FnOnce(&mut Sim)) -> u64 {
    let spent = |sim: &Sim| sim.network.traffic().bytes + sim.bytes_written(0) as u64;
    let before = spent(sim);
    work(sim);
    spent(sim) - before
}

#[test]
fn adding_to_a_set_costs_the_same_at_a_hundred_thousand_values() {
    let mut sim = ring(1, 3);
    let add = |sim: &mut Sim, round| {
        cost(sim, |sim| {
            (0..100).for_each(|n| _ = sim.client(0).insert("k", &format!("{round}-{n}")).unwrap())
        })
    };
    let first = add(&mut sim, 1);
    change_many(&mut sim, "k", 100_000, false);
    settle(&mut sim);
    let last = add(&mut sim, 2);
    assert!(last < first * 3 / 2, "{first} bytes, then {last}");
}

#[test]
fn overwriting_a_key_costs_the_same_after_a_million_times() {
    let mut sim = ring(1, 1);
    let overwrite = |sim: &mut Sim| {
        cost(sim, |sim| (0..100).for_each(|n| _ = sim.client(0).set("k", &n.to_string()).unwrap()))
    };
    let first = overwrite(&mut sim);
    for n in 0..1_000_000 {
        let change = Change {
            key: "k".into(),
            clear: true,
            insert: vec![n.to_string().into()],
            ..Change::default()
        };
        sim.submit(0, seconds(10), Operation::Change(change));
        if n % 1000 == 999 {
            sim.run_for(seconds(1) / 100);
            assert_eq!(std::iter::from_fn(|| sim.next_outcome()).count(), 1000);
        }
    }
    assert_eq!(sim.client(0).get("k").unwrap(), ["999999"]);
    let last = overwrite(&mut sim);
    assert!(last < first * 3 / 2 && stored_rows(&sim) == 1, "{first} bytes, then {last}");
}

/// A host that is no replica of the key, so that all pages travel.
fn outsider(sim: &Sim, key: &str) -> usize {
    (0..).find(|host| !replicas(sim, key).contains(host)).unwrap()
}

#[test]
fn a_queue_is_read_without_its_tombstones_unless_its_replicas_differ_in_them() {
    let mut sim = ring(1, 4);
    change_many(&mut sim, "k", 20_002, false);
    change_many(&mut sim, "k", 20_000, true);
    settle(&mut sim);
    let ([stale, _, absent], host) = (replicas(&sim, "k"), outsider(&sim, "k"));
    let bytes =
        cost(&mut sim, |sim| assert_eq!(sim.client(host).get("k").unwrap(), ["20000", "20001"]));
    assert!(bytes < 5000, "{bytes}");

    starve(&mut sim, stale);
    sim.client(host).remove("k", "20000").unwrap();
    mute_reads(&mut sim, absent);
    for host in [host, stale] {
        assert_eq!(sim.client(host).get("k").unwrap(), ["20001"]);
    }
}

#[test]
fn a_large_set_is_counted_without_its_values_unless_its_replicas_differ() {
    let mut sim = ring(1, 4);
    change_many(&mut sim, "k", 10_000, false);
    settle(&mut sim);
    let ([stale, _, absent], host) = (replicas(&sim, "k"), outsider(&sim, "k"));
    let count = |sim: &mut Sim, host| {
        let (mut get, mut count) = (Get { key: "k".into(), blank: true, ..Get::default() }, 0);
        loop {
            let Ok(Outcome::Listing(page)) = sim.client(host).call(Operation::Get(get.clone()))
            else {
                panic!()
            };
            count += page.unlisted + page.sets.iter().map(|it| it.values.len() as u64).sum::<u64>();
            get.from = page.next;
            if get.from.is_none() {
                return count;
            }
        }
    };
    assert!(cost(&mut sim, |sim| assert_eq!(count(sim, host), 10_000)) < 2000);

    starve(&mut sim, stale);
    sim.client(host).insert("k", "more").unwrap();
    mute_reads(&mut sim, absent);
    assert_eq!([host, stale].map(|host| count(&mut sim, host)), [10_001; 2]);
}

#[test]
fn a_large_set_that_differs_in_one_value_does_not_travel_whole() {
    let mut sim = ring(1, 3);
    let whole = cost(&mut sim, |sim| change_many(sim, "k", 200_000, false)) / 3;
    settle(&mut sim);
    starve(&mut sim, 2);
    sim.client(0).insert("k", "more").unwrap();
    sim.network.heal();
    // A first page, and a digest for every 64 values.
    let repair = cost(&mut sim, |sim| _ = sim.client(2).call(Operation::Repair).unwrap());
    assert!(repair < whole / 30, "{repair} of {whole}");
    assert!(sim.client(2).get_from_one_copy("k").unwrap().contains(&"more".into()));
}

#[test]
fn expired_values_soon_take_no_room_and_do_not_go_to_a_joiner() {
    let mut sim = ring(1, 2);
    for (key, bytes) in [1000, 100_000].into_iter().cycle().take(40).enumerate() {
        sim.client(0).insert_for(&key.to_string(), &"v".repeat(bytes), seconds(100)).unwrap();
    }
    let stored =
        |sim: &Sim| sim.disk(0).scan(b"b", b"z").map(|row| row.unwrap().1.len()).sum::<usize>();
    sim.run_for(seconds(150));
    assert!(stored(&sim) > 2_000_000);
    sim.run_for(seconds(30));
    assert!(stored(&sim) < 10_000);
    let before = sim.network.traffic().bytes;
    sim.join(0, |_| {});
    settle(&mut sim);
    assert!(sim.network.traffic().bytes - before < 100_000 && has_key(&sim, 2, "0"));
    assert_eq!(sim.client(2).get_from_one_copy("0").unwrap(), NOTHING);
}

#[test]
fn a_clock_that_is_far_ahead_sheds_no_value_however_few_can_contradict_it() {
    for (size, wrong, is_rest_down) in
        [(1, 1, true), (3, 1, false), (3, 1, true), (3, 2, true), (3, 2, false)]
    {
        let (mut sim, value) = (ring(1, size), "v".repeat(1000));
        sim.client(0).insert_for("k", &value, seconds(5000)).unwrap();
        settle(&mut sim);
        for (error, running) in [(100_000, if is_rest_down { wrong } else { size }), (0, size)] {
            sim.running().into_iter().for_each(|host| sim.crash(host));
            (0..wrong).for_each(|host| sim.set_clock_error(host, error));
            (0..running).for_each(|host| sim.restart(host, |_| {}));
            sim.run_for(seconds(300));
        }
        assert_eq!(sim.client(0).get_from_one_copy("k").unwrap(), [value], "{size} {wrong}");
    }
}

#[test]
fn nor_does_one_that_has_been_ahead_since_its_first_start() {
    for is_from_first_release in [false, true] {
        let (mut sim, value) = (ring(1, 3), "v".repeat(1000));
        sim.wipe(2);
        sim.set_clock_error(2, 100_000);
        sim.restart(2, |_| {});
        sim.client(0).insert_for("k", &value, seconds(5000)).unwrap();
        settle(&mut sim);
        sim.crash(2);
        if is_from_first_release {
            chordal_core::Storage::set(sim.disk_mut(2), (b"s", None));
        }
        sim.restart(2, |_| {});
        sim.run_for(seconds(300));
        assert_eq!(sim.client(2).get_from_one_copy("k").unwrap(), [value]);
    }
}

#[test]
fn clocks_that_all_agree_make_up_for_the_time_that_the_ring_was_off() {
    let mut sim = ring(1, 3);
    sim.client(0).insert_for("k", &"v".repeat(100_000), seconds(5000)).unwrap();
    settle(&mut sim);
    (0..3).for_each(|host| sim.crash(host));
    sim.run_for(seconds(6000));
    (0..3).for_each(|host| sim.restart(host, |_| {}));
    sim.run_for(seconds(100));
    assert_eq!(stored_rows(&sim), 3);
}

#[test]
fn an_idle_ring_sends_little_and_no_more_for_having_keys() {
    let idle = |keys| {
        let mut sim = ring(1, 5);
        fill(&mut sim, keys);
        sim.run_for(seconds(120));
        cost(&mut sim, |sim| sim.run_for(seconds(100))) / 5 / 100
    };
    let (empty, full) = (idle(0), idle(50_000));
    assert!(empty < 500 && full < empty * 11 / 10, "{empty} and {full} bytes a second");
}

#[test]
fn a_peer_that_never_answers_does_not_slow_requests() {
    let mut sim = ring(1, 5);
    let slowest = |sim: &mut Sim| {
        let times = (0..200).map(|n| {
            let started = sim.now();
            sim.client(0).insert(&format!("key-{n}"), "v").unwrap();
            sim.client(1).get(&format!("key-{n}")).unwrap();
            sim.now() - started
        });
        times.max().unwrap()
    };
    let usual = slowest(&mut sim);
    sim.network.block(|from, _, message| from == 4 && message.is_bulk());
    assert!(slowest(&mut sim) < usual * 3 / 2);
}

#[test]
fn no_write_waits_for_a_dead_node_while_the_ring_drops_it() {
    for_seeds(40, |seed| {
        let mut sim = ring(seed, 5);
        sim.network.refuses_connections = seed % 2 == 0;
        sim.crash(4);
        let mut requests = Vec::new();
        for n in 0..2500 {
            requests.push((sim.now(), sim.submit(n % 4, seconds(10), insert(&n.to_string(), "v"))));
            sim.run_for(seconds(1) / 500);
        }
        sim.run_for(seconds(1));
        let slowest =
            requests.into_iter().map(|(start, id)| sim.take_outcome(id).unwrap().0 - start).max();
        assert!(slowest < Some(seconds(1) / 8), "{slowest:?}");
    });
}
