//! Tokens that allow less than everything.

use std::fs;
use std::io::Read;

use ::redis::Value;

use crate::fronted::try_send;
use crate::http::{request, send};
use crate::support::*;

fn guarded() -> (Cluster, [String; 2]) {
    let mut ring = Cluster::empty();
    fs::write(ring.path("token"), "boss\nreader read-only\nscraper metrics-only\n").unwrap();
    ring.node_flags.push(format!("--token-file={}", ring.path("token").display()));
    let fronts = ring.start_with_fronts(0);
    ring.run(0, &["atomic", "init"]);
    (ring, fronts)
}

fn client(address: &str, token: &str, database: u8) -> ::redis::Connection {
    ::redis::Client::open(format!("redis://:{token}@{address}/{database}"))
        .unwrap()
        .get_connection()
        .unwrap()
}

#[test]
fn over_http_each_token_reaches_just_its_routes() {
    let (_ring, [_, http]) = guarded();
    let statuses = |line: &str| {
        ["boss", "reader", "scraper", "other"]
            .map(|token| send(&http, line, &format!("Authorization: Bearer {token}\r\n"), b"").0)
    };
    assert_eq!(statuses("GET /metrics"), [200, 200, 200, 401]);
    for line in
        ["GET /v1/keys/k", "GET /v1/keys", "GET /v1/hot", "GET /v1/survey", "GET /v1/atomic"]
    {
        assert_eq!(statuses(line), [200, 200, 403, 401], "{line}");
    }
    for line in [
        "PUT /v1/keys/k",
        "POST /v1/remove/k",
        "DELETE /v1/keys/k",
        "POST /v1/atomic/k",
        "DELETE /v1/atomic/k",
    ] {
        assert_eq!(statuses(line), [200, 403, 403, 401], "{line}");
    }
}

#[test]
fn a_reader_changes_nothing_by_any_command_block_or_script() {
    let (_ring, [redis, _]) = guarded();
    let (mut boss, mut scraper) = (client(&redis, "boss", 2), client(&redis, "scraper", 2));
    let commands: Vec<Vec<Value>> = try_send(&mut boss, &["COMMAND"]).unwrap();
    for database in [0, 2] {
        let mut reader = client(&redis, "reader", database);
        try_send::<()>(&mut client(&redis, "boss", database), &["SET", "k", "v"]).unwrap();
        for words in [
            "SET k w",
            "DEL k",
            "FLUSHDB",
            "FLUSHALL",
            "PUBLISH c m",
            "SCRIPT FLUSH",
            "CLIENT KILL TYPE normal",
        ] {
            let refusal =
                try_send::<Value>(&mut reader, &Vec::from_iter(words.split(' '))).unwrap_err();
            assert!(refusal.contains("read-only"), "{words}: {refusal}");
        }
        assert_eq!(try_send(&mut reader, &["GET", "k"]), Ok("v".to_owned()));
    }
    let mut reader = client(&redis, "reader", 2);
    for command in commands.iter().filter(|it| format!("{:?}", it[2]).contains("write")) {
        let (Value::BulkString(name), Value::Int(arity)) = (&command[0], &command[1]) else {
            panic!()
        };
        let words =
            [vec![str::from_utf8(name).unwrap()], vec!["k"; arity.unsigned_abs() as usize - 1]]
                .concat();
        let refusal = try_send::<Value>(&mut reader, &words).unwrap_err();
        assert!(
            name.starts_with(b"eval")
                || refusal.contains("read-only")
                || refusal.contains("only for the sets"),
            "{words:?}: {refusal}"
        );
    }

    let digest: String =
        try_send(&mut reader, &["SCRIPT", "LOAD", "return redis.call(unpack(ARGV))"]).unwrap();
    assert_eq!(try_send(&mut reader, &["EVALSHA", &digest, "0", "get", "k"]), Ok("v".to_owned()));
    for name in ["set", "publish"] {
        let refusal =
            try_send::<Value>(&mut reader, &["EVALSHA", &digest, "0", name, "k", "w"]).unwrap_err();
        assert!(refusal.contains("read-only"), "{refusal}");
    }
    let eval = ["EVAL", "redis.pcall('del', 'k')", "0"];
    assert!(
        ::redis::pipe().atomic().cmd(eval[0]).arg(&eval[1..]).query::<Value>(&mut reader).is_ok()
    );
    assert!(
        ::redis::pipe()
            .atomic()
            .cmd("GET")
            .arg("k")
            .cmd("DEL")
            .arg("k")
            .query::<Value>(&mut reader)
            .is_err()
    );
    assert_eq!(try_send(&mut boss, &["GET", "k"]), Ok("v".to_owned()));

    assert!(try_send::<String>(&mut scraper, &["INFO"]).unwrap().contains("connected_clients"));
    for words in
        [&["GET", "k"][..], &["KEYS", "*"], &["SUBSCRIBE", "c"], &["EVAL", "return 1", "0"]]
    {
        assert!(
            try_send::<Value>(&mut scraper, words).unwrap_err().contains("metrics-only"),
            "{words:?}"
        );
    }
}

#[test]
fn a_reload_closes_the_connections_of_a_token_that_has_gone_and_no_others() {
    let (ring, [redis, http]) = guarded();
    let (mut boss, mut subscriber) =
        (client(&redis, "boss", 0), connect(&redis, b"AUTH reader\r\nSUBSCRIBE c\r\n"));
    let mut watcher =
        connect(&http, &request("GET /v1/watch/k", "Authorization: Bearer reader\r\n", b""));
    [&mut subscriber, &mut watcher].iter_mut().for_each(|it| it.read_exact(&mut [0; 5]).unwrap());
    fs::write(ring.path("token"), "boss full\nnewcomer read-only\n").unwrap();
    ring.process(0).signal("HUP");
    [subscriber, watcher].iter_mut().for_each(|it| _ = it.read_to_end(&mut Vec::new()).unwrap());
    try_send::<()>(&mut boss, &["SET", "k", "v"]).unwrap();
    assert_eq!(try_send(&mut client(&redis, "newcomer", 0), &["GET", "k"]), Ok("v".to_owned()));
}
