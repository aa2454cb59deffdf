//! The Redis front, through the redis crate and through bare sockets.

use std::collections::BTreeSet;
use std::io::{Read, Write};

use redis::Commands;

use crate::support::*;

fn client(url: String) -> redis::Connection {
    redis::Client::open(url).unwrap().get_connection().unwrap()
}

/// All that the node says to `input`, until it closes the connection.
pub fn exchange(address: &str, input: &[u8]) -> String {
    let (mut stream, mut output) = (connect(address, input), Vec::new());
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    stream.read_to_end(&mut output).unwrap();
    String::from_utf8_lossy(&output).into()
}

#[test]
fn the_redis_crate_works_in_both_protocols_and_shares_the_ring_with_commands() {
    let mut ring = Cluster::settled(2);
    let [address, _] = ring.start_with_fronts(2);
    for protocol in ["resp2", "resp3"] {
        let mut redis = client(format!("redis://{address}/?protocol={protocol}"));
        assert_eq!(redis.sadd("k", &["a", "b"]), Ok(2));
        assert_eq!(ring.run(0, &["get", "k"]), "a\nb\n");
        assert_eq!(redis.get::<_, String>("k").unwrap_err().code(), Some("WRONGTYPE"));
        let mut pipeline = redis::pipe();
        pipeline
            .set("n", 1)
            .ignore()
            .get("n")
            .set("n", 2)
            .ignore()
            .get("n")
            .del(&["n", "k", "absent"])
            .get("n");
        assert_eq!(pipeline.query(&mut redis), Ok((1, 2, 2, None::<u8>)));

        let refused =
            redis::pipe().atomic().set("k", 1).sadd("other", 1).exec(&mut redis).unwrap_err();
        assert!(refused.to_string().contains("atomicity"), "{refused}");
        assert!(redis.set_nx::<_, _, bool>("k", 1).unwrap_err().to_string().contains("atomicity"));
        assert_eq!(redis.exists(&["k", "other"]), Ok(0));
    }
    let mut redis = client(format!("redis://{address}"));
    assert_eq!(redis.set("large", vec![7u8; 8 << 20]), Ok(()));
    assert!(
        redis
            .set::<_, _, ()>("large", vec![7u8; (8 << 20) + 1])
            .unwrap_err()
            .to_string()
            .contains("over the limit")
    );
    let replies: Vec<Vec<u8>> =
        redis::pipe().get("large").get("large").get("large").query(&mut redis).unwrap();
    assert!(replies.iter().all(|value| value.len() == 8 << 20));
}

#[test]
fn a_large_set_is_scanned_by_pages_asked_by_member_and_read_whole_in_a_pipeline() {
    let mut ring = Cluster::settled(2);
    let [address, _] = ring.start_with_fronts(2);
    let mut redis = client(format!("redis://{address}"));
    let all: Vec<String> = (0..2000).map(|n| format!("{n:01000}")).collect();
    assert_eq!(redis.sadd("k", &all), Ok(2000));
    assert_eq!(redis.srem("k", &all[..500]), Ok(500));
    let (mut members, mut cursor, mut pages) = (Vec::new(), 0u64, 0);
    while pages == 0 || cursor != 0 {
        let page: Vec<String>;
        (cursor, page) = redis::cmd("SSCAN").arg("k").arg(cursor).query(&mut redis).unwrap();
        members.extend(page);
        pages += 1;
    }
    members.sort();
    assert!(members == all[500..] && (5..10).contains(&pages), "{pages}");
    assert_eq!(redis.smismember("k", &all[498..502]), Ok(vec![false, false, true, true]));
    assert_eq!(redis.sismember("k", "absent"), Ok(false));

    // Together these are too large for one wave.
    let mut pipeline = redis::pipe();
    (0..10)
        .for_each(|n| _ = pipeline.smembers("k").sadd("added", n).ignore().get("absent").ignore());
    (0..10).for_each(|_| _ = pipeline.smembers("k"));
    let sets: Vec<Vec<String>> = pipeline.query(&mut redis).unwrap();
    assert!(sets.len() == 20 && sets.iter().all(|set| *set == all[500..]));
    assert_eq!(redis.scard("added"), Ok(10));
}

#[test]
fn a_scan_misses_no_key_while_nodes_join() {
    let mut ring = Cluster::settled(1);
    let [address, _] = ring.start_with_fronts(1);
    ring.import(0, &rows(5500));
    let (mut redis, mut keys, mut cursor) =
        (client(format!("redis://{address}")), BTreeSet::new(), 0u64);
    for joiner in 2.. {
        let (next, page): (u64, Vec<String>) =
            redis::cmd("SCAN").arg(cursor).query(&mut redis).unwrap();
        assert!(page.into_iter().all(|key| keys.insert(key)));
        cursor = next;
        if cursor == 0 {
            break;
        }
        ring.start(joiner);
    }
    assert_eq!((keys.len(), ring.running().len()), (5500, 7));
}

#[test]
fn bad_input_gets_an_error_or_a_closed_connection_while_others_go_on() {
    let mut ring = Cluster::empty();
    let [address, _] = ring.start_with_fronts(0);
    let mut bystander = client(format!("redis://{address}"));
    let _half_sent = connect(&address, b"*2\r\n$3\r\nGET\r\n$5\r\nab");
    for (input, output) in [
        (
            "GET\r\nFROB x\r\nPING\r\n",
            "-ERR wrong number of arguments for 'get' command\r\n-ERR unknown command 'FROB', with args beginning with: 'x' \r\n+PONG\r\n",
        ),
        (
            "*1\r\n$5\r\na\r\n+b\r\n",
            "-ERR unknown command 'a\\r\\n+b', with args beginning with: \r\n",
        ),
        ("\r\n*0\r\nECHO \"a \\x41\"\n", "$3\r\na A\r\n"),
        ("*99999999999\r\n", "-ERR Protocol error: the command is over the size limit\r\n"),
        (
            "PING\r\n*1\r\n$99999999999\r\n",
            "+PONG\r\n-ERR Protocol error: the command is over the size limit\r\n",
        ),
        (&"*1\r\n".repeat(10_000), "-ERR Protocol error: expected '$'\r\n"),
        (&"x".repeat(70_000), "-ERR Protocol error: too big inline request\r\n"),
        ("POST / HTTP/1.1\r\nHost: evil\r\n\r\nSET from browser\r\n", ""),
    ] {
        assert_eq!(exchange(&address, input.as_bytes()), output);
    }
    assert_eq!(bystander.exists("from"), Ok(false));

    bystander.set::<_, _, ()>("large", vec![0u8; 1 << 20]).unwrap();
    let costly = format!("SSCAN large 0 MATCH *{}b\r\n", "?".repeat(2000));
    assert!(exchange(&address, costly.as_bytes()).contains("too long to match"));
    let mut deaf = connect(&address, b"");
    deaf.write_all(&b"GET large\r\n".repeat(3000)).unwrap();
    deaf.read_exact(&mut [0]).unwrap();
    (0..200).for_each(|n| bystander.set::<_, _, ()>("k", n).unwrap());
    #[cfg(target_os = "linux")]
    assert!(ring.process(0).peak_memory_kib() < 500_000);
    let joiner = ["node", "--memory", "--listen", &ring.address(1), "--join", &address];
    assert_fails(chordal(&joiner).output().unwrap(), "it is a Redis port");
}

#[test]
fn a_token_guards_it() {
    let mut ring = Cluster::empty();
    std::fs::write(ring.path("token"), "\u{feff}sesame\r\n").unwrap();
    ring.node_flags.push(format!("--token-file={}", ring.path("token").display()));
    let [address, _] = ring.start_with_fronts(0);
    let codes = |input: &str| {
        exchange(&address, input.as_bytes())
            .lines()
            .map(|it| it.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        codes("SET k v\r\nHELLO 3\r\nAUTH sesam\r\nAUTH sesame!\r\nAUTH sesame\r\nEXISTS k\r\n"),
        ["-NOAUTH", "-NOAUTH", "-WRONGPASS", "-WRONGPASS", "+OK", ":0"]
    );
    assert_eq!(codes("*2\r\n$100000\r\n"), ["-ERR"]);
    assert_eq!(client(format!("redis://:sesame@{address}/?protocol=resp3")).sadd("k", "v"), Ok(1));
    assert!(!ring.log(0).contains("sesame"));
}
