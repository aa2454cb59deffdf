//! The fronts against other people's programs. `scripts/outside-tests.sh` installs those, and runs this.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod applications;
#[allow(dead_code)]
#[path = "../processes/fronted.rs"]
mod fronted;
mod imports;
mod manual;
mod same_as_redis;
#[allow(dead_code)]
#[path = "../processes/support.rs"]
mod support;

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use self::support::*;

fn command(program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside"));
    command
}

fn run(program: &str, args: &[&str]) -> String {
    success(command(program, args).output().unwrap())
}

/// A real Redis that keeps its files beside the ring's, and its address.
fn start_redis(ring: &Cluster) -> (Process, String) {
    let port = free_ports().to_string();
    let mut server = Command::new("redis-server");
    server.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).current_dir(ring.path(""));
    let (server, address) =
        (Process(server.stdout(Stdio::null()).spawn().unwrap()), format!("127.0.0.1:{port}"));
    eventually("Redis listens", || std::net::TcpStream::connect(&address).ok());
    (server, address)
}

#[test]
fn stock_clients_work_with_their_default_settings() {
    let mut ring = Cluster::settled(2);
    let [address, _] = ring.start_with_fronts(2);
    let port = address.rsplit(':').next().unwrap();
    assert_eq!(run("redis-cli", &["-p", port, "SADD", "clients", "redis-cli"]), "1\n");
    run("python3", &["redis_py.py", port]);
    run("node", &["clients.js", port]);
    assert_eq!(ring.run(0, &["get", "clients"]), "ioredis\nnode-redis\nredis-cli\nredis-py\n");
    assert!(run("redis-cli", &["-p", port, "--scan"]).contains("clients"));

    let benchmark = ["-p", port, "-n", "500", "-q", "-t", "ping,set,get,sadd,mset"];
    let benchmark = Command::new("redis-benchmark").args(benchmark).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&benchmark.stderr), "");
    assert_eq!(success(benchmark).matches("requests per second").count(), 6);
}

#[test]
fn the_dashboard_writes_only_what_was_chosen_and_tells_the_truth_about_failures() {
    let mut ring = Cluster::empty();
    std::fs::write(ring.path("token"), "sesame\nscraper metrics-only").unwrap();
    for (node, zone) in ["a", "b", "c"].into_iter().enumerate() {
        ring.node_flags = vec![format!("--zone={zone}")];
        ring.start(node);
    }
    ring.node_flags =
        vec!["--zone=a".into(), format!("--token-file={}", ring.path("token").display())];
    let [_, address] = ring.start_with_fronts(3);
    ring.run(0, &["atomic", "init"]);
    ring.import(0, &Vec::from_iter((0..250).map(|n| format!(r#"{{"key":"large","value":{n}}}"#))));
    let owner = ring.json(0, &["lookup", "a/key"])["owner"]["id"].as_str().unwrap().to_owned();
    let mut browser = command("node", &["dashboard.js", &format!("http://{address}/"), &owner]);
    success(
        browser.args((0..4).map(|node| ring.process(node).0.id().to_string())).output().unwrap(),
    );
}

#[test]
fn promtool_accepts_the_metrics_and_the_alerts_use_no_others() {
    let mut ring = Cluster::empty();
    let [redis, http] = ring.start_with_fronts(0);
    connect(&redis, b"SET k v\r\nFROB\r\nQUIT\r\n").read_to_end(&mut Vec::new()).unwrap();
    let mut answer = String::new();
    connect(&http, b"GET /metrics HTTP/1.0\r\n\r\n").read_to_string(&mut answer).unwrap();
    let metrics = answer.split_once("\r\n\r\n").unwrap().1;
    assert!(metrics.contains("chordal_request_duration_seconds_bucket"));
    let alerts = include_str!("../../../../deploy/alerts.yaml");
    let words = alerts.split(|it: char| !it.is_alphanumeric() && it != '_');
    for name in words.filter(|it| it.starts_with("chordal_")) {
        assert!(metrics.contains(&format!("# TYPE {name} ")), "{name}");
    }
    let mut promtool = Command::new("promtool");
    let mut promtool = promtool
        .args(["check", "metrics"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    success(promtool.wait_with_output().unwrap());
}
