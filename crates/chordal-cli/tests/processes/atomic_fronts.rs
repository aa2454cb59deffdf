//! Atomic keys through Redis and HTTP. `outside/same_as_redis.rs` has the commands one by one.

use std::io::Read;

use redis::Commands;

use crate::http::request;
use crate::redis::exchange;
use crate::support::*;

#[test]
fn database_1_is_the_other_apis_keys_and_takes_apart_only_what_it_may() {
    let mut ring = Cluster::with_atomic_keys(2);
    let [address, _] = ring.start_with_fronts(2);
    let say = |commands: &str| {
        exchange(&address, commands.replace(';', "\r\n").as_bytes()).replace("\r\n", " ")
    };
    assert_eq!(
        say("SELECT 1;MSET a 1 b 2 {a}c 3;INCR a;MGET a x {a}c b;EXISTS a a b x;"),
        "+OK +OK :2 *4 $1 2 $-1 $1 3 $1 2 :3 "
    );
    assert_eq!(ring.run(0, &["atomic", "get", "a"]), "2\n");
    assert_eq!(
        say("GET a;SELECT 2;GET a;SELECT 16;"),
        "$-1 +OK $-1 -ERR DB index is out of range "
    );
    assert_eq!(
        say("SELECT 1;MULTI;INCR a;RENAME {a}c {a}d;EXEC;"),
        "+OK +OK +QUEUED +QUEUED *2 :3 +OK "
    );
    assert_eq!(
        say("SELECT 1;MULTI;SET x 1 EX 99;GET b;EXEC;"),
        "+OK +OK +QUEUED +QUEUED *2 +OK $1 2 "
    );
    for refused in [
        "INCR a;",
        "SET a 1 NX;",
        "MULTI;SET a 1;EXEC;",
        "SELECT 1;RENAME a b;",
        "SELECT 1;MULTI;INCR a;INCR b;EXEC;",
    ] {
        assert!(say(refused).contains("database 2"), "{refused}: {}", say(refused));
    }
    assert_eq!(say("SELECT 1;GET a;DEL a b x y;"), "+OK $1 3 :3 ");
    assert!(say("SELECT 1;SADDEX a 9 1;").contains("database 0"));
}

#[test]
fn a_pipeline_keeps_its_order_when_its_replies_are_too_large_to_come_together() {
    let mut ring = Cluster::with_atomic_keys(1);
    ring.node_flags.push("--redis-database=2".into());
    let [address, _] = ring.start_with_fronts(1);
    let large = vec![7u8; 8 << 20];
    for database in [0, 1] {
        let mut redis = redis::Client::open(format!("redis://{address}/{database}"))
            .unwrap()
            .get_connection()
            .unwrap();
        let mut pipeline = redis::pipe();
        pipeline
            .set("{k}large", &large)
            .ignore()
            .incr("{k}n", 1)
            .get("{k}large")
            .incr("{k}n", 1)
            .get("{k}large")
            .incr("n", 1);
        assert!(pipeline.query(&mut redis) == Ok((1, large.clone(), 2, large.clone(), 1)));
        assert!(redis.append::<_, _, ()>("{k}large", "x").is_err());
        let greedy = redis.mget::<_, ()>(vec!["{k}large"; 100_000]).unwrap_err();
        assert!(greedy.to_string().contains("over the limits"), "{greedy}");
        let pairs = Vec::from_iter((0..10_000).map(|n| (n, n)));
        assert_eq!(redis.mset(&pairs), Ok(()));
        assert_eq!(redis.mget(Vec::from_iter(0..10_000)), Ok(Vec::from_iter(0..10_000)));
    }
    assert_eq!(exchange(&address, b"SELECT 2\r\nSADD k v\r\n"), "+OK\r\n:1\r\n");
    assert_eq!(ring.run(0, &["get", "k"]), "v\n");
}

#[test]
fn http_has_the_revision_as_the_entity_tag() {
    let mut ring = Cluster::with_atomic_keys(1);
    let [_, address] = ring.start_with_fronts(1);
    let begin = |line: &str, header: &str, body: &str| {
        let header = if header.is_empty() { String::new() } else { format!("{header}\r\n") };
        connect(&address, &request(&line.replace(' ', " /v1/atomic/"), &header, body.as_bytes()))
    };
    let finish = |mut stream: std::net::TcpStream| {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let tag =
            answer.lines().find_map(|it| it.strip_prefix("etag: ")).unwrap_or_default().to_owned();
        (
            answer[9..12].parse::<u16>().unwrap(),
            tag,
            answer.split_once("\r\n\r\n").unwrap().1.to_owned(),
        )
    };
    let call = |line: &str, header: &str, body: &str| finish(begin(line, header, body));

    assert_eq!((call("GET k", "", "").0, call("PUT k", "If-Match: *", "1").0), (404, 412));
    let (status, first, _) = call("PUT k?ttl=1h", "If-None-Match: *", "1");
    assert_eq!((status, call("PUT k", "If-None-Match: *", "2").0), (200, 412));
    assert_eq!(call("GET k", &format!("If-None-Match: {first}"), "").0, 304);
    let waiter = begin(&format!("GET k?after={}", first.trim_matches('"')), "", "");
    let (_, second, sum) = call("POST k", &format!("If-Match: {first}"), "41\n");
    let (status, tag, seen) = finish(waiter);
    assert!(
        status == 200
            && tag == second
            && seen.contains(r#""value":"42""#)
            && sum.contains(r#""value":"42""#)
    );

    let stale = call("DELETE k", &format!("If-Match: {first}"), "");
    assert_eq!((stale.0, &stale.1), (412, &second));
    for (line, header, body) in [
        ("PUT k", "If-Match: W/\"1\"", ""),
        ("PUT k", "If-None-Match: \"1\"", ""),
        ("POST k", "", "x"),
        ("POST k?ttl=1s", "", ""),
    ] {
        assert_eq!(call(line, header, body).0, 400, "{line} {header}");
    }
    assert_eq!(call("PUT k", &format!("If-Match: {second}"), "word").0, 200);
    assert_eq!(
        (call("POST k", "", "").0, call("DELETE k", "", "").0, call("GET k", "", "").0),
        (409, 200, 404)
    );
    let (_, metrics) = crate::http::send(&address, "GET /metrics", "", b"");
    assert!(
        metrics.contains("chordal_atomic_groups_leaderless 0")
            && !metrics.contains("chordal_atomic_groups 0")
    );
    assert!(
        crate::http::send(&address, "GET /v1/atomic-groups", "", b"")
            .1
            .contains(r#""majority":true"#)
    );
}

#[test]
fn http_lists_long_keys_and_tells_a_failed_condition_on_the_largest_value() {
    let mut ring = Cluster::with_atomic_keys(1);
    let [_, http] = ring.start_with_fronts(1);
    let rows = String::from_iter((0..2200).map(|n| format!("{{a}}{n:04000},v\n")));
    success(ring.attempt(
        0,
        &["import", "-", "--database=1"],
        format!("key,value\n{rows}").as_bytes(),
    ));
    let send = |line, headers, body: &[u8]| crate::http::send(&http, line, headers, body).0;
    assert_eq!(send("GET /v1/atomic?limit=10000", "", b""), 200);
    assert_eq!(send("PUT /v1/atomic/k", "", &vec![b'x'; 8 << 20]), 200);
    assert_eq!(send("PUT /v1/atomic/k", "If-Match: *\r\nIf-None-Match: *\r\n", b"y"), 412);
}

#[test]
fn an_import_keeps_lifetimes_and_neither_drops_values_nor_leaves_half_a_key() {
    let ring = Cluster::with_atomic_keys(1);
    let import = |lines: &[&str]| {
        ring.attempt(0, &["import", "-", "--database=2"], lines.join("\n").as_bytes())
    };
    let export = || ring.run(0, &["export", "--database=2"]);
    assert_fails(import(&[r#"{"key":"k","value":["a","b"]}"#]), "a string has only one");
    success(import(&[r#"[{"key":"k","value":"a"},{"key":"k","value":"b"}]"#]));
    success(import(&[r#"{"db":0,"key":"k","ttl":1000,"type":"string","value":"x"}"#]));
    assert!(export().contains("expires_at"));

    let part = r#"{"type":"list","key":"k","items":["1"],"more":true}"#;
    assert_fails(import(&[part]), "ends in the middle");
    assert!(export().contains(r#""value":"x""#));
    let output = import(&[part, part]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("not imported: k"));
    assert_eq!(export(), "");
}

#[test]
fn a_failed_condition_is_a_failure_though_nobody_reads_and_forget_takes_one_address() {
    let ring = Cluster::with_atomic_keys(1);
    ring.run(0, &["atomic", "put", "k", "1"]);
    let (node, unread) = (ring.address(0), std::io::pipe().unwrap().1);
    let mut put = chordal(&["atomic", "put", "k", "2", "--if-absent", "--json", "--node", &node]);
    assert_eq!(put.stdout(unread).status().unwrap().code(), Some(1));
    let forget = chordal(&["atomic", "forget", "--node", &format!("{node},{node}")]).output();
    assert!(String::from_utf8_lossy(&forget.unwrap().stderr).contains("name the space"));
}
