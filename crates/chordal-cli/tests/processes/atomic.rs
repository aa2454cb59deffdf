//! `chordal atomic`, and atomic keys through restarts and losses.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_commands_report_as_scripts_expect() {
    let ring = Cluster::settled(2);
    assert_fails(ring.attempt(1, &["atomic", "get", "k"], b""), "chordal atomic init");
    assert_eq!(ring.run(1, &["atomic", "init"]), ring.run(0, &["atomic", "init"]));
    assert_eq!(ring.json(0, &["atomic", "get", "k"])["value"], Value::Null);
    let first = ring.json(0, &["atomic", "put", "k", "-1", "--if-absent", "--ttl", "1h"]);
    let revision = first["revision"].to_string();
    assert_eq!(first, json!({"key": "k", "applied": true, "revision": first["revision"]}));
    assert_eq!(ring.json(1, &["atomic", "get", "k"])["revision"], first["revision"]);

    let refused = ring.attempt(1, &["atomic", "put", "k", "2", "--if-absent", "--json"], b"");
    let report: Value = serde_json::from_slice(&refused.stdout).unwrap();
    assert_eq!(
        (refused.status.code(), &report["applied"], &report["revision"]),
        (Some(1), &json!(false), &first["revision"])
    );
    assert_eq!(ring.run(1, &["atomic", "add", "k", "-4"]), "-5\n");
    assert!(ring.json(0, &["atomic", "get", "k"])["ttl_ms"].as_u64().unwrap() > 3_000_000);
    assert_fails(
        ring.attempt(0, &["atomic", "delete", "k", "--if-revision", &revision], b""),
        "not applied",
    );
    ring.run(0, &["atomic", "put", "k", "word"]);
    assert_fails(ring.attempt(0, &["atomic", "add", "k", "1"], b""), "not a whole number");
    let mut by_variable = chordal(&["atomic", "get", "k"]);
    assert_eq!(
        success(by_variable.env("CHORDAL_NODE", ring.address(1)).output().unwrap()),
        "word\n"
    );
    ring.run(0, &["atomic", "delete", "k"]);
    assert_eq!(ring.run(1, &["atomic", "get", "k"]), "");
    let bench = ring.json(0, &["bench", "--atomic", "--batch=7", "--keys=50", "--requests=100"]);
    assert_eq!((&bench["requests"], &bench["empty_reads"]), (&json!(100), &json!(0)));
}

#[test]
fn three_seeds_found_them_and_they_outlast_a_kill_of_all_whatever_the_sync_policy() {
    let mut ring = Cluster::empty();
    ring.node_flags = vec![
        format!("--join={}", [0, 1, 2].map(|it| ring.address(it)).join(",")),
        "--sync=1h".into(),
    ];
    let start =
        |ring: &mut Cluster| (0..3).for_each(|node| ring.spawn(node, ring.node_command(node)));
    start(&mut ring);
    ring.wait();
    assert_eq!(ring.run(2, &["atomic", "add", "k", "3"]), "3\n");
    (0..3).for_each(|node| ring.kill(node));
    start(&mut ring);
    ring.wait();
    assert_eq!(ring.run(1, &["atomic", "add", "k", "1"]), "4\n");
}

#[test]
fn restarts_and_leaves_fail_no_request_even_through_the_node_that_goes() {
    let mut ring = Cluster::with_atomic_keys(4);
    let addresses = [0, 1, 2, 3].map(|node| ring.address(node));
    let connect = || chordal::blocking::Handle::remote(&addresses).unwrap();
    let client = connect().atomic();
    // A waiter keeps its node stopping for a while.
    let lock = client.lock("lock", Duration::from_secs(60)).unwrap();
    let waiter = connect()
        .begin(|it| async move { it.atomic().lock("lock", Duration::from_secs(60)).await });
    let (counted, is_over) = (AtomicI64::new(0), AtomicBool::new(false));
    let count = |key: String| {
        for sum in (1..).take_while(|_| !is_over.load(Relaxed)) {
            assert_eq!(client.add(&key, 1), Ok(sum));
            assert_eq!(client.get(&key).unwrap().value.unwrap(), sum.to_string());
            // One that connects while a node is stopping goes on to the next too.
            assert_eq!(connect().atomic().add(&key, 0), Ok(sum));
            counted.fetch_add(1, Relaxed);
        }
    };
    let await_more = || {
        let goal = counted.load(Relaxed) + 50;
        eventually("more is counted", || (counted.load(Relaxed) > goal).then_some(()));
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|key| _ = scope.spawn(move || count(key.to_string())));
        let operator = scope.spawn(|| {
            for node in 0..4 {
                await_more();
                ring.stop(node);
                ring.start(node);
                ring.wait();
            }
            for node in 0..3 {
                ring.run(node, &["leave"]);
                assert_eq!(ring.nodes[node].take().unwrap().exit_code(), Some(0));
                await_more();
            }
        });
        let operated = operator.join();
        is_over.store(true, Relaxed);
        operated.unwrap();
    });
    assert_eq!(lock.release(), Ok(true));
    assert!(waiter.wait().unwrap().token() > 0);
}

#[test]
fn an_arc_without_a_majority_says_so_until_it_is_forced() {
    let mut ring = Cluster::with_atomic_keys(2);
    let before = ring.json(0, &["atomic", "put", "k", "kept"])["revision"].as_u64().unwrap();
    ring.kill(1);
    eventually("the status warns", || ring.run(0, &["status"]).contains("no leader").then_some(()));
    assert_fails(ring.attempt(0, &["atomic", "get", "k", "--timeout=1s"], b""), "majority");
    eventually("the ring says why", || {
        ring.run(0, &["ring"]).contains("chordal atomic force").then_some(())
    });
    assert!(ring.run(0, &["atomic", "groups"]).contains("no majority"));

    assert!(ring.run(0, &["atomic", "force"]).contains("from its best survivor"));
    ring.wait();
    assert_eq!(ring.run(0, &["atomic", "get", "k"]), "kept\n");
    assert!(
        ring.json(0, &["atomic", "put", "k", "new"])["revision"].as_u64().unwrap()
            > before + (1 << 32)
    );
    assert_eq!(ring.run(0, &["atomic", "force"]), "every group has a majority\n");
}

#[test]
fn rings_that_were_founded_apart_report_both_spaces_until_one_is_forgotten() {
    let mut ring = Cluster::with_atomic_keys(1);
    ring.run(0, &["atomic", "put", "k", "kept"]);
    ring.node_flags.push("--id=hash".into());
    ring.spawn(1, ring.node_command(1));
    ring.run(1, &["wait"]);
    ring.run(1, &["atomic", "init"]);
    ring.run(1, &["atomic", "put", "k", "dropped"]);
    ring.stop(1);
    ring.start(1);
    eventually("the ring says why", || {
        ring.run(0, &["ring"]).contains("founded twice").then_some(())
    });
    assert_eq!(ring.run(0, &["atomic", "groups"]).matches("space ").count(), 3);
    ring.run(1, &["atomic", "forget"]);
    ring.wait();
    assert_eq!(ring.run(1, &["atomic", "get", "k"]), "kept\n");
}
