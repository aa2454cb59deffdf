//! Rings in zones.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

fn start_in_zone(ring: &mut Cluster, node: usize) {
    ring.node_flags = vec![format!("--zone={}", ["a", "b", "c"][node / 2])];
    ring.start(node);
}

fn zones_of(nodes: &Value) -> usize {
    BTreeSet::from_iter(nodes.as_array().unwrap().iter().map(|it| it["zone"].as_str().unwrap()))
        .len()
}

#[test]
fn a_ring_gets_zones_node_by_node_and_then_outlasts_the_loss_of_one_with_its_disks() {
    let mut ring = Cluster::with_atomic_keys(6);
    let rows = rows(1200);
    ring.import(0, &rows);
    (0..20).for_each(|n| _ = ring.run(0, &["atomic", "add", &format!("n{n}"), "1"]));
    for node in 0..6 {
        ring.stop(node);
        start_in_zone(&mut ring, node);
        assert_eq!(ring.wait(), 3600);
        assert_eq!(ring.json(node, &["ring"])["exposed"] == json!([]), node == 5);
    }
    assert_eq!(ring.json(4, &["status"])["zone"], "c");
    let nodes = ring.json(0, &["ring"])["nodes"].clone();
    assert!(
        nodes.as_array().unwrap().iter().all(|it| it["keys"].as_u64().unwrap() < 700),
        "{nodes}"
    );
    assert_eq!(zones_of(&ring.json(0, &["lookup", "k"])["replicas"]), 3);
    assert!(
        ring.json(0, &["atomic", "groups"])["groups"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| zones_of(&it["voters"]) == 3)
    );

    (0..2).for_each(|node| ring.kill(node));
    assert_eq!(ring.export(2), rows);
    (0..20).for_each(|n| assert_eq!(ring.run(3, &["atomic", "add", &format!("n{n}"), "1"]), "2\n"));
    let told = eventually("both are named", || {
        Some(ring.run(2, &["ring"])).filter(|it| it.matches("in zone a").count() == 2)
    });
    assert!(told.contains("missing: "), "{told}");
    for node in 0..2 {
        std::fs::remove_dir_all(ring.path(node)).unwrap();
        ring.node_flags = vec!["--zone=a".into()];
        let mut command = ring.node_command(node);
        command.args(["--join", &ring.address(2)]);
        ring.spawn(node, command);
    }
    assert_eq!(ring.wait(), 3600);
    eventually("none is missing", || {
        (ring.json(2, &["ring"])["missing"] == json!([])).then_some(())
    });
}

#[test]
fn a_zone_has_a_plain_name() {
    let mut ring = Cluster::empty();
    ring.node_flags.push("--zone=east 1".into());
    assert_fails(ring.node_command(0).output().unwrap(), "a zone's name");
}
