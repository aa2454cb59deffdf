//! Data outlives what happens to nodes.

use crate::support::*;
use crate::writer::Writer;

const KEYS: u64 = 2000;

#[test]
fn an_import_stays_equal_with_three_copies_through_kills_joins_and_a_leave() {
    let mut rows: Vec<_> = (0..KEYS * 3)
        .map(|n| format!(r#"{{"key":"key-{}","value":"value-{n}"}}"#, n % KEYS))
        .collect();
    let mut ring = Cluster::settled(5);
    success(ring.attempt(0, &["import", "-"], rows.join("\n").as_bytes()));
    rows.sort();
    let check = |ring: &Cluster, stage: &str| {
        assert_eq!(ring.wait(), 3 * KEYS, "{stage}");
        assert!(ring.export(*ring.running().last().unwrap()) == rows, "{stage}");
    };
    check(&ring, "after the import");

    ring.kill(1);
    assert!(ring.export(2) == rows, "at once after a kill");
    check(&ring, "after a kill");

    (0..5).for_each(|node| ring.kill(node));
    (0..5).rev().for_each(|node| ring.start(node));
    check(&ring, "after all were killed");

    ring.start(5);
    ring.start(6);
    check(&ring, "after two joins");

    ring.run(0, &["leave"]);
    assert_eq!(ring.nodes[0].take().unwrap().exit_code(), Some(0));
    check(&ring, "after a leave");
}

#[test]
fn a_value_removed_while_a_replica_is_down_stays_removed_when_it_returns() {
    for size in [2, 3] {
        let mut ring = Cluster::settled(size);
        ring.run(0, &["insert", "k", "kept", "removed"]);
        ring.wait();
        ring.kill(1);
        ring.run(0, &["remove", "k", "removed"]);
        ring.start(1);
        ring.wait();
        // The one that was down is now the only one left to ask.
        ring.kill(0);
        ring.kill(2);
        assert_eq!(ring.run(1, &["get", "k"]), "kept\n");
    }
}

#[test]
fn killing_or_freezing_a_node_under_writes_fails_none_and_loses_none() {
    for signal in ["KILL", "STOP"] {
        let mut ring = Cluster::settled(5);
        let writer = Writer::start(&[0, 1, 3, 4].map(|node| ring.address(node)));
        writer.await_more(200);
        ring.process(2).signal(signal);
        let victim = ring.nodes[2].take();
        ring.wait();
        writer.await_more(200);
        let written = writer.finish();
        assert_eq!((written.failures, ring.export(0)), (vec![], written.rows));
        drop(victim);
    }
}

#[test]
fn a_node_that_was_away_past_the_grace_period_sets_its_data_aside_and_refills() {
    let mut ring = Cluster::settled_with(3, &["--grace", "6s"]);
    ring.run(0, &["insert", "k", "kept", "removed"]);
    ring.run(0, &["atomic", "init"]);
    ring.wait();
    ring.run(0, &["atomic", "put", "k", "atomic"]);
    let id = ring.json(2, &["status"])["id"].clone();
    ring.stop(2);
    // Nothing shows the ring's running time but the going of tombstones, so make enough to see.
    ring.run(0, &["remove", "k", "removed"]);
    crate::disks::fill_and_empty(&ring, 5000);

    // The groups now have a majority only if it keeps its vote.
    ring.kill(1);
    ring.spawn(2, ring.node_command(2));
    ring.wait();
    assert_eq!(ring.run(2, &["atomic", "get", "k"]), "atomic\n");
    assert_eq!(ring.run(2, &["get", "k", "--consistency", "one"]), "kept\n");
    assert_eq!(ring.json(2, &["status"])["id"], id);
    assert!(ring.log(2).contains("longer than the grace period"), "{}", ring.log(2));
    let aside =
        success(chordal(&["export", "--data"]).arg(ring.path("2/set-aside/1")).output().unwrap());
    assert!(aside.contains(r#""value":"removed""#), "{aside}");
}

#[test]
fn keys_whose_holders_are_all_gone_fail_until_the_loss_is_accepted() {
    let mut ring = Cluster::settled(5);
    assert_eq!(ring.run(0, &["accept-loss"]), "nothing is lost\n");
    ring.run(0, &["insert", "k", "v"]);
    let replicas = ring.json(0, &["lookup", "k"])["replicas"].to_string();
    let holders: Vec<_> = (0..5).filter(|node| replicas.contains(&ring.address(*node))).collect();
    holders.iter().for_each(|node| ring.process(*node).signal("STOP"));
    holders.into_iter().for_each(|node| ring.kill(node));
    let survivor = ring.running()[0];
    assert_fails(ring.attempt(survivor, &["get", "k", "--timeout", "60s"], b""), "accept-loss");
    assert!(ring.run(survivor, &["accept-loss"]).starts_with("reopened the ids after"));
    assert_eq!(ring.run(survivor, &["get", "k"]), "");
}

#[test]
fn a_node_that_defers_its_syncs_has_synced_what_a_leaver_erases() {
    let mut ring = Cluster::settled_with(2, &["--copies=1", "--sync=60s"]);
    let synced = |ring: &Cluster| std::fs::read(ring.path(0).join("SYNCED")).unwrap();
    ring.import(0, &rows(20));
    let before = synced(&ring);
    ring.run(1, &["leave"]);
    ring.kill(0);
    assert_ne!(synced(&ring), before);
}
