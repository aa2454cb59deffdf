//! Data outlives what happens to nodes.

use crate::support::*;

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
