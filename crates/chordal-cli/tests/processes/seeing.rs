//! Missing nodes, hot keys and slow requests.

use serde_json::json;

use crate::fronted::{self, Fronted};
use crate::http::send;
use crate::support::*;

#[test]
fn a_dead_node_is_named_until_it_returns_or_is_dismissed_and_the_copies_are_counted() {
    let mut ring = Cluster::settled(3);
    let [_, http] = ring.start_with_fronts(3);
    ring.run(2, &["leave"]);
    ring.kill(2);
    ring.kill(1);
    ring.wait();
    let (address, told) = (ring.address(1), ring.json(0, &["ring"]));
    assert_eq!(
        (&told["missing"][0]["address"], &told["missing"][1], &told["fewest_copies"]),
        (&json!(address), &json!(null), &json!(2))
    );
    assert!(
        ring.run(0, &["ring"]).ends_with("2 nodes, settled; 1 missing, and 2 copies of each key\n")
    );
    let metrics = send(&http, "GET /metrics", "", b"").1;
    assert!(
        metrics.contains("chordal_missing_nodes 1\n")
            && metrics.contains("chordal_copies_possible 2\n")
    );

    ring.start(1);
    eventually("the log tells of it", || {
        ring.log(0).contains(&format!("{address} is back")).then_some(())
    });
    ring.wait();
    assert_fails(ring.attempt(0, &["dismiss", &address], b""), "is not missing");
    ring.kill(1);
    ring.wait();
    ring.run(0, &["dismiss", &address]);
    eventually("none names it", || (ring.json(3, &["ring"])["missing"] == json!([])).then_some(()));
}

#[test]
fn a_node_that_is_not_ready_fails_a_health_check() {
    let mut ring = Cluster::empty();
    ring.node_flags.push(format!("--join={}", ring.address(1)));
    ring.start(0);
    eventually("it answers", || ring.attempt(0, &["status"], b"").status.success().then_some(()));
    assert_fails(ring.attempt(0, &["status", "--ready"], b""), "not ready: it is joining");
}

#[test]
fn the_hottest_keys_and_the_slowest_requests_of_all_nodes_are_listed() {
    let ring = Fronted::settled(3);
    for (node, database, words, times) in [
        (0, 0, "GET a", 30),
        (1, 0, "SADD a x", 30),
        (2, 2, "HSET \x1bb f v", 40),
        (2, 1, "GET c", 5),
    ] {
        let mut client = ring.redis(node, database);
        (0..times).for_each(|_| _ = fronted::send::<::redis::Value>(&mut client, words));
    }
    let hot = ring.nodes.json(0, &["hot"])["keys"].as_array().unwrap().clone();
    let rate = |key: &str, what: &str| {
        hot.iter().find(|it| it["key"] == key).unwrap()[what].as_f64().unwrap()
    };
    assert!(rate("a", "reads_per_s") > 0.0 && rate("a", "writes_per_s") > 0.0);
    assert_eq!((rate("\x1bb", "writes_per_s") / rate("c", "reads_per_s")).round(), 8.0);
    assert!(!ring.nodes.run(0, &["hot"]).contains('\x1b'));

    (1..3).for_each(|node| ring.nodes.process(node).signal("STOP"));
    assert!(
        !ring
            .nodes
            .attempt(0, &["insert", "stuck", "v", "--timeout", "1500ms"], b"")
            .status
            .success()
    );
    (1..3).for_each(|node| ring.nodes.process(node).signal("CONT"));
    ring.nodes.wait();
    let slow = ring.nodes.json(1, &["slow"])["requests"].as_array().unwrap().clone();
    let stuck = slow.iter().find(|it| it["key"] == "stuck").unwrap();
    assert_eq!(
        (&stuck["operation"], &stuck["failed"], &stuck["node"]["address"]),
        (&json!("insert"), &json!(true), &json!(ring.nodes.address(0)))
    );
}

#[test]
fn a_large_set_and_the_atomic_keys_are_read_in_pages_over_http() {
    let mut ring = Cluster::empty();
    let [_, http] = ring.start_with_fronts(0);
    let values = Vec::from_iter((0..250).map(|n| format!("{n:03}")));
    ring.run(
        0,
        &[&["insert", "k"][..], &Vec::from_iter(values.iter().map(String::as_str))].concat(),
    );
    ring.run(0, &["atomic", "init"]);
    ["a*1", "a*2", "ab"].iter().for_each(|key| _ = ring.run(0, &["atomic", "put", key, "v"]));
    let all = |path: &str, field: &str| {
        let (mut found, mut cursor) = (Vec::new(), json!(0));
        while !cursor.is_null() {
            let page: serde_json::Value = serde_json::from_str(
                &send(&http, &format!("GET /v1/{path}&cursor={cursor}"), "", b"").1,
            )
            .unwrap();
            assert!(page[field].as_array().unwrap().len() <= 100);
            found.extend(
                page[field].as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()),
            );
            cursor = page["next"].clone();
        }
        found.sort();
        found
    };
    assert_eq!(all("keys/k?limit=100", "values"), values);
    assert_eq!(all("atomic?prefix=a*&limit=1", "keys"), ["a*1", "a*2"]);
}
