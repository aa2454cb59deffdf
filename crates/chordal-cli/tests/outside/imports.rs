//! The ways in from a real Redis.

use std::fs;

use crate::fronted::{Fronted, send, try_send};
use crate::start_redis;
use crate::support::*;

const FILL: &str = "
    for i = 1, 1200 do
        redis.call('rpush', 'list', i % 7)
        redis.call('hset', 'hash', 'f' .. i, i)
        redis.call('zadd', 'zset', i / 3, 'm' .. i)
        redis.call('sadd', 'set', 'm' .. i)
        redis.call('set', 'k' .. i, i)
    end
    redis.call('zadd', 'few', '-inf', 'a', 1e300, 'b')
    redis.call('sadd', 'numbers', 3, 1, 2)
    redis.call('set', '\\255\\0', '', 'ex', 900)
    redis.call('expire', 'list', 900)";

/// A digest of every key with its type, its contents, and whether it has its lifetime.
const DIGEST: &str = "
    local keys, lines = redis.call('keys', '*'), {}
    for _, key in ipairs(keys) do
        local kind = redis.call('type', key).ok
        local read = ({string = {'mget'}, list = {'lrange', 0, -1}, set = {'smembers'}, hash = {'hgetall'}, zset = {'zrange', 0, -1, 'withscores'}})[kind]
        local items = redis.call(read[1], key, unpack(read, 2))
        if kind == 'set' or kind == 'hash' then table.sort(items) end
        lines[#lines + 1] = redis.sha1hex(key .. kind .. table.concat(items, ' ') .. math.floor(redis.call('ttl', key) / 500))
    end
    table.sort(lines)
    return #lines .. ' ' .. redis.sha1hex(table.concat(lines))";

#[test]
fn a_live_redis_an_rdb_file_and_an_export_are_copied_whole_and_what_is_not_is_named() {
    let ring = Fronted::settled(1);
    let (_server, address) = start_redis(&ring.nodes);
    let url = format!("redis://{address}/5");
    let mut theirs = redis::Client::open(&*url).unwrap().get_connection().unwrap();
    let digest =
        |it: &mut redis::Connection| try_send::<String>(it, &["EVAL", DIGEST, "0"]).unwrap();
    try_send::<()>(&mut theirs, &["EVAL", FILL, "0"]).unwrap();
    let due = digest(&mut theirs);
    send::<()>(&mut theirs, "XADD stream * a 1");
    send::<()>(&mut theirs, "SETRANGE huge 9000000 x");
    send::<()>(&mut theirs, &format!("SET {} v", "k".repeat(5000)));
    send::<()>(&mut theirs, "SAVE");

    let dump = ring.nodes.path("dump.rdb").display().to_string();
    for (source, database) in [(&url, "2"), (&dump, "3"), (&url, "1"), (&dump, "2")] {
        let output = ring.nodes.attempt(0, &["import", source, "--database", database], b"");
        let [said, named] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(
            (output.status.code(), &*said),
            (Some(1), "imported 1207 keys, and could not take 3\n"),
            "{named}"
        );
        assert!(
            ["stream: the type stream", "huge: ", "kkk: the key is over"]
                .iter()
                .all(|it| named.contains(it)),
            "{named}"
        );
    }
    let export = ring.nodes.run(0, &["export", "--database", "1"]);
    success(ring.nodes.attempt(
        0,
        &["import", "-", "--database", "4"],
        export.replace('\n', "\r\n\n").as_bytes(),
    ));
    for database in 2..=4 {
        assert_eq!(digest(&mut ring.redis(0, database)), due, "{database}");
    }
    let edited = br#"{"expires_at": "2096-10-02T12:37:10+05:30", "items": ["a"], "key": "k", "type": "set"}"#;
    success(ring.nodes.attempt(0, &["import", "-", "--database", "9"], edited));
    assert_eq!(send::<u64>(&mut ring.redis(0, 9), "EXPIRETIME k"), 4_000_000_030);
    let cut = &export[..export.find("\"more\":true}\n").unwrap() + 13];
    assert_fails(
        ring.nodes.attempt(0, &["import", "-", "--database", "6"], cut.as_bytes()),
        "ends in the middle",
    );

    let output = ring.nodes.attempt(0, &["import", &url, "--database", "0"], b"");
    assert!(String::from_utf8_lossy(&output.stderr).contains("hash: the sets have no hash"));
    assert_eq!(send::<u64>(&mut ring.redis(0, 0), "SCARD set"), 1200);
    assert_fails(ring.nodes.attempt(0, &["import", &dump], b""), "--database");

    send::<()>(&mut theirs, "MOVE k1 6");
    send::<()>(&mut theirs, "SAVE");
    assert_fails(
        ring.nodes.attempt(0, &["import", &dump, "--database=7"], b""),
        "databases [5, 6]",
    );
    assert_eq!(
        ring.nodes.run(0, &["import", &dump, "--database=7", "--from-database=6"]),
        "imported 1 key\n"
    );
    let bytes = fs::read(&dump).unwrap();
    fs::write(&dump, &bytes[..bytes.len() - 100]).unwrap();
    assert_fails(
        ring.nodes.attempt(0, &["import", &dump, "--database=8", "--from-database=5"], b""),
        "cut short",
    );
    assert_eq!(send::<u64>(&mut ring.redis(0, 8), "DBSIZE"), 0);
}
