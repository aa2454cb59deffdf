//! `chordal watch`, and a client that fails over.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_watch_goes_on_when_the_node_that_serves_it_and_owns_the_key_dies_or_goes_silent() {
    for signal in ["KILL", "STOP"] {
        let mut ring = Cluster::settled(4);
        ring.run(0, &["insert", "k", "before"]);
        let owner = ring.json(0, &["lookup", "k"])["owner"]["address"].clone();
        let owner = (0..4).find(|node| owner == ring.address(*node)).unwrap();
        let other = (owner + 1) % 4;
        let nodes = format!("{},{}", ring.address(owner), ring.address(other));
        let mut watch =
            Process(chordal(&["watch", "k", "--json", "--node", &nodes]).spawn().unwrap());
        let lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
        let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut expect = |event: Value| assert_eq!(events.next(), Some(event));
        expect(json!({"event": "added", "value": "before"}));
        expect(json!({"event": "ready", "value": null}));

        ring.process(owner).signal(signal);
        let _owner = ring.nodes[owner].take();
        expect(json!({"event": "gap", "value": null}));
        ring.run(other, &["set", "k", "after", "--ttl", "3s"]);
        let changes: Vec<_> = events.filter(|it| it["event"] != "gap").take(3).collect();
        let removed = json!({"event": "removed", "value": "before"});
        let expired = json!({"event": "removed", "value": "after", "expired": true});
        assert_eq!(changes, [removed, json!({"event": "added", "value": "after"}), expired]);
    }
}

#[test]
fn a_watch_fails_if_it_cannot_begin_and_ends_well_when_interrupted() {
    let ring = Cluster::settled(1);
    assert_fails(
        ring.attempt(1, &["watch", "k", "--timeout", "100ms"], b""),
        "nothing is listening",
    );
    let mut watch = Process(chordal(&["watch", "k", "--node", &ring.address(0)]).spawn().unwrap());
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    ring.run(0, &["insert", "k", "two\nlines"]);
    assert_eq!(lines.next().unwrap(), "added two\\nlines");
    watch.signal("TERM");
    assert_eq!(watch.exit_code(), Some(0));
}

#[test]
fn a_prefix_is_watched_from_the_command_line_and_over_http() {
    let mut ring = Cluster::settled(2);
    let [_, http] = ring.start_with_fronts(2);
    let mut watch =
        Process(chordal(&["watch", "--prefix", "a/", "--node", &ring.address(0)]).spawn().unwrap());
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let stream =
        BufReader::new(connect(&http, &crate::http::request("GET /v1/watch?prefix=a%2F", "", b"")));
    let mut events =
        stream.lines().filter_map(|it| it.unwrap().strip_prefix("data: ")?.parse::<Value>().ok());
    assert_eq!(lines.next().unwrap(), "ready");
    assert_eq!(events.next().unwrap(), json!({"event": "ready", "value": null, "key": null}));
    ["b/1", "a/1"].iter().for_each(|key| _ = ring.run(1, &["insert", key, "v"]));
    assert_eq!(lines.find(|it| it != "gap").unwrap(), "added a/1\tv");
    assert_eq!(
        events.find(|it| it["event"] != "gap").unwrap(),
        json!({"event": "added", "value": "v", "key": "a/1"})
    );
}
