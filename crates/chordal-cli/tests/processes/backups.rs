//! `backup` and `restore`.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use ::redis::Value;

use crate::fronted::{Fronted, send, try_send};
use crate::support::*;

/// Every database, without the lifetimes' last digits.
fn contents(ring: &Cluster) -> Vec<String> {
    let of = |database: &str| {
        let lines = ring.run(0, &["export", "--database", database]);
        Vec::from_iter(
            lines
                .lines()
                .map(|it| format!("{database} {}", it.split("\"expires_at\"").next().unwrap())),
        )
    };
    let mut lines = ["0", "1", "2", "15"].map(of).concat();
    lines.sort();
    lines
}

fn filled() -> (Fronted, String) {
    let ring = Fronted::settled(2);
    ring.nodes.import(0, &rows(3000));
    ring.nodes.run(0, &["insert", "mixed", "for ever"]);
    ring.nodes.run(0, &["insert", "mixed", "a while", "\u{1}\n", "--ttl", "1h"]);
    let many = String::from_iter((0..5000).map(|n| format!(" {n}")));
    for database in [1, 2, 15] {
        let mut client = ring.redis(0, database);
        for words in [
            "SET s v EX 3600",
            "HSET h f v",
            "ZADD z 1.5 a -inf b",
            &format!("RPUSH l{many}"),
            &format!("SADD m{many}"),
        ] {
            send::<Value>(&mut client, words);
        }
    }
    let file = ring.nodes.path("ring.backup").to_str().unwrap().to_owned();
    (ring, file)
}

#[test]
fn every_database_comes_back_in_a_ring_of_another_size_and_fencing_tokens_go_on_rising() {
    let (old, file) = filled();
    let digest: String = try_send(&mut old.redis(0, 2), &["SCRIPT", "LOAD", "return 7"]).unwrap();
    assert_eq!(old.nodes.json(1, &["backup", &file])["keys"], 3016);
    let before = contents(&old.nodes);
    let token = |ring: &Cluster| {
        ring.json(0, &["atomic", "put", "lock", "v"])["revision"].as_u64().unwrap()
    };
    let last_token = token(&old.nodes);

    let mut new = Cluster::settled(2);
    let [redis, _] = new.start_with_fronts(2);
    assert!(new.run(0, &["restore", &file]).starts_with("restored 3016 keys"));
    assert!(contents(&new) == before);
    assert_eq!(new.export(0), old.nodes.export(0));
    let mut client =
        ::redis::Client::open(format!("redis://{redis}/2")).unwrap().get_connection().unwrap();
    assert!((3000..=3600).contains(&send::<i64>(&mut client, "TTL s")));
    assert_eq!(send::<i64>(&mut client, &format!("EVALSHA {digest} 0")), 7);
    assert!(token(&new) > last_token);

    new.run(0, &["set", "key-1", "other"]);
    new.run(0, &["set", "extra", "v"]);
    assert_fails(new.attempt(0, &["restore", &file], b""), "not empty");
    new.run(0, &["restore", &file, "--replace"]);
    assert!(contents(&new) == before);
}

#[test]
fn a_file_that_is_cut_or_damaged_changes_nothing_and_a_failed_backup_keeps_the_last() {
    let (ring, file) = filled();
    ring.nodes.run(0, &["backup", &file]);
    let (whole, before) = (fs::read(&file).unwrap(), contents(&ring.nodes));
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 4], &whole[at + 1..]].concat();
    let (half, last) = (whole.len() / 2, whole.len() - 1);
    let text = zstd::decode_all(&whole[..]).unwrap();
    let without_line = |number: usize| {
        let lines =
            text.split_inclusive(|it| *it == b'\n').enumerate().filter(|(at, _)| *at != number);
        zstd::encode_all(&Vec::from_iter(lines.flat_map(|(_, line)| line.to_vec()))[..], 1).unwrap()
    };
    let bad = [
        vec![],
        text.clone(),
        whole[..half].into(),
        whole[..last].into(),
        flipped(half),
        flipped(last),
        whole.repeat(2),
        without_line(9),
    ];
    for bytes in bad {
        fs::write(&file, bytes).unwrap();
        assert_fails(ring.nodes.attempt(0, &["restore", &file, "--replace"], b""), "damaged");
    }
    assert!(contents(&ring.nodes) == before);

    fs::write(&file, &whole).unwrap();
    assert_fails(
        ring.nodes.attempt(7, &["backup", &file, "--timeout", "1s"], b""),
        "no backup was written",
    );
    assert!(fs::read(&file).unwrap() == whole);
    assert!(
        !files(&ring.nodes.path(""))
            .iter()
            .any(|it| it.to_str().unwrap().contains(".chordal-backup"))
    );
    assert!(ring.nodes.run(7, &["restore", &file, "--check"]).starts_with("verified"));
}

#[test]
fn a_restore_that_was_killed_is_finished_by_the_same_command() {
    let (old, file) = filled();
    old.nodes.run(0, &["backup", &file]);
    let new = Cluster::settled(1);
    let restore = Process(chordal(&["restore", &file, "--node", &new.address(0)]).spawn().unwrap());
    // Stopping it first makes sure that it is still under way.
    eventually("some is stored", || {
        restore.signal("STOP");
        let is_midway = new.json(0, &["status"])["keys"].as_u64().unwrap() > 1;
        is_midway.then_some(()).or_else(|| {
            restore.signal("CONT");
            None
        })
    });
    drop(restore);
    assert_fails(new.attempt(0, &["backup", &file], b""), "being restored");
    new.run(0, &["restore", &file]);
    assert!(contents(&new) == contents(&old.nodes));
}

#[test]
fn under_writes_it_has_all_that_came_before_it_and_each_small_key_as_of_one_moment() {
    let ring = Fronted::settled(1);
    let (file, acknowledged, is_over) =
        (ring.nodes.path("ring.backup"), AtomicU64::new(0), AtomicBool::new(false));
    // The key changes its type at each step, and has a lifetime only as a list.
    let step = "local n = redis.call('incr', 'n') redis.call('del', 'k')
        if n % 2 == 0 then redis.call('set', 'k', n) else redis.call('rpush', 'k', n, n) redis.call('expire', 'k', 999) end return n";
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = ring.redis(0, 2);
            while !is_over.load(SeqCst) {
                acknowledged.store(try_send(&mut client, &["EVAL", step, "0"]).unwrap(), SeqCst);
            }
        });
        let backups = scope.spawn(|| {
            for _ in 0..20 {
                let least = eventually("it writes", || {
                    Some(acknowledged.load(SeqCst)).filter(|it| *it > 0)
                });
                ring.nodes.run(0, &["backup", file.to_str().unwrap()]);
                let text =
                    String::from_utf8(zstd::decode_all(&fs::read(&file).unwrap()[..]).unwrap())
                        .unwrap();
                let key: serde_json::Value =
                    text.lines().find(|it| it.contains(r#""key":"k""#)).unwrap().parse().unwrap();
                let n: u64 =
                    key["value"].as_str().or(key["items"][1].as_str()).unwrap().parse().unwrap();
                assert!(n >= least && key["expires_at"].is_null() == n.is_multiple_of(2), "{key}");
            }
        });
        let result = backups.join();
        is_over.store(true, SeqCst);
        result.unwrap();
    });
}

#[test]
fn keys_that_expire_at_the_end_of_time_come_back_and_replaced_scripts_do_not() {
    let ring = Fronted::settled(1);
    let (mut client, file) = (ring.redis(0, 2), ring.nodes.path("ring.backup"));
    send::<()>(&mut client, "SET far v PXAT 253402300799000");
    send::<()>(&mut client, "SET farther v EX 1000000000000");
    send::<()>(&mut ring.redis(0, 0), "SET far v EXAT 253402300000");
    ring.nodes.run(0, &["backup", file.to_str().unwrap()]);
    let digest: String = try_send(&mut client, &["SCRIPT", "LOAD", "return 7"]).unwrap();
    assert_eq!(ring.nodes.json(0, &["restore", file.to_str().unwrap(), "--replace"])["keys"], 3);
    assert!(send::<i64>(&mut client, "TTL farther") > 7000 * 365 * 86_400);
    assert!(try_send::<i64>(&mut client, &["EVALSHA", &digest, "0"]).is_err());
}

#[test]
fn what_is_left_of_a_ring_is_not_taken_for_the_whole() {
    let mut ring = Cluster::with_atomic_keys(3);
    let path = ring.path("ring.backup");
    let file = path.to_str().unwrap();
    ring.run(0, &["backup", file]);
    ring.run(0, &["set", "later", "v"]);
    ring.wait();
    (1..3).for_each(|node| ring.kill(node));
    eventually("both are missing", || ring.json(0, &["ring"])["missing"].get(1).map(drop));
    assert_fails(ring.attempt(0, &["backup", file], b""), "cut off");
    assert_fails(ring.attempt(0, &["restore", file, "--replace"], b""), "nothing was changed");
    assert_eq!(ring.run(0, &["keys"]), "later\n");
}
