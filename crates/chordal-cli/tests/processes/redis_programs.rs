//! What Redis programs need beyond single commands: waiting, messages, scripts, and seeing the server.

use std::io::Read;
use std::thread;

use redis::{Connection, Value};

use crate::fronted::{Fronted, send, try_send};
use crate::support::*;

fn await_info(connection: &mut Connection, line: &str) {
    eventually(line, || {
        send::<String>(connection, "INFO").contains(&format!("\n{line}")).then_some(())
    });
}

#[test]
fn blocked_clients_are_served_in_order_and_one_that_has_gone_takes_nothing() {
    let ring = Fronted::settled(3);
    let (mut here, mut there) = (ring.redis(0, 2), ring.redis(1, 2));
    let gone = connect(&ring.address(0), b"SELECT 2\r\nBLPOP a b 0\r\n");
    await_info(&mut here, "blocked_clients:1");
    let waiters = [2, 3].map(|blocked| {
        let mut waiter = ring.redis(0, 2);
        let waiting = thread::spawn(move || send::<(String, String)>(&mut waiter, "BLPOP a b 0").1);
        await_info(&mut here, &format!("blocked_clients:{blocked}"));
        waiting
    });
    drop(gone);
    send::<()>(&mut there, "SET a string");
    send::<()>(&mut there, "DEL a");
    for (waiter, element) in waiters.into_iter().zip(["first", "second"]) {
        send::<()>(&mut there, &format!("RPUSH b {element}"));
        assert_eq!(waiter.join().unwrap(), element);
    }
    assert_eq!(send::<Value>(&mut here, "BLMOVE a b LEFT LEFT 0.05"), Value::Nil);

    let mut waiter = ring.redis(0, 2);
    let id: u64 = send(&mut waiter, "CLIENT ID");
    let waiting = thread::spawn(move || {
        [(); 2].map(|()| try_send::<()>(&mut waiter, &["BZPOPMIN", "z", "0"]))
    });
    await_info(&mut here, "blocked_clients:1");
    assert!(send::<String>(&mut here, &format!("CLIENT LIST ID {id}")).contains(" flags=b db=2 "));
    assert_eq!(send::<u8>(&mut here, &format!("CLIENT UNBLOCK {id} ERROR")), 1);
    await_info(&mut here, "blocked_clients:1");
    assert_eq!(send::<u8>(&mut here, &format!("CLIENT KILL ID {id}")), 1);
    let [unblocked, killed] = waiting.join().unwrap();
    assert!(unblocked.unwrap_err().contains("UNBLOCKED") && killed.is_err());
    await_info(&mut here, "connected_clients:1\r");
}

#[test]
fn a_subscription_outlasts_changes_of_the_ring_and_one_that_is_not_read_is_cut_off() {
    let mut ring = Fronted::settled(3);
    let mut subscriber = ring.redis(0, 0);
    for patterns in [vec!["*".repeat(1025)], (0..=10_000).map(|n| n.to_string()).collect()] {
        let refusal = redis::cmd("PSUBSCRIBE").arg(patterns).exec(&mut subscriber).unwrap_err();
        assert!(refusal.to_string().contains("at most"), "{refusal}");
    }
    let mut subscriber = subscriber.as_pubsub();
    subscriber.psubscribe("news.*").unwrap();
    let mut check = |ring: &Fronted, node| {
        let (mut pipeline, mut publisher) = (redis::pipe(), ring.redis(node, 3));
        (0..500).for_each(|number| _ = pipeline.publish("news.1", number));
        assert_eq!(pipeline.query(&mut publisher), Ok(vec![1; 500]));
        let mut block = redis::pipe();
        block
            .atomic()
            .publish("news.1", 500)
            .cmd("EVAL")
            .arg("redis.call('publish', 'news.2', 501)")
            .arg(0);
        block.publish("news.1", 502).exec(&mut publisher).unwrap();
        assert!(
            (0..=502).all(|number| subscriber.get_message().unwrap().get_payload() == Ok(number))
        );
    };
    check(&ring, 1);
    ring.start(3);
    ring.nodes.wait();
    check(&ring, 3);
    ring.nodes.kill(1);
    check(&ring, 2);

    let mut deaf = connect(&ring.address(0), b"SUBSCRIBE flood\r\n");
    let (mut publisher, text) = (ring.redis(2, 0), "x".repeat(1 << 20));
    let mut publish = || try_send::<u8>(&mut publisher, &["PUBLISH", "flood", &text]).unwrap();
    eventually("it has subscribed", || (publish() == 1).then_some(()));
    assert!((0..100).any(|_| publish() == 0));
    assert!(deaf.read_to_end(&mut Vec::new()).unwrap() < 32 << 20);
    check(&ring, 2);
}

#[test]
fn a_script_reaches_nothing_and_one_without_end_is_stopped_and_leaves_nothing() {
    let ring = Fronted::settled(1);
    let mut redis = ring.redis(0, 2);
    let mut eval = |script: &str| try_send::<Value>(&mut redis, &["EVAL", script, "0"]);
    for name in [
        "os",
        "io",
        "debug",
        "package",
        "require",
        "dofile",
        "loadfile",
        "load",
        "loadstring",
        "getfenv",
        "newproxy",
    ] {
        assert!(
            eval(&format!("return {name}")).unwrap_err().contains("nonexistent global"),
            "{name}"
        );
    }
    for change in [
        "rawset(_G, 'x', 1)",
        "getmetatable('').__index.len = 1",
        "setmetatable(redis, {})",
        "math.pi = 3",
        "unpack({}, -2^31, 2^31 - 1)",
    ] {
        assert!(eval(change).is_err(), "{change}");
    }
    for endless in [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "xpcall(function() while true do end end, function() while true do end end)",
        "local s = 'x' while true do s = s .. s end",
        "local t = {} while true do pcall(function() t[#t + 1] = ('x'):rep(1e6) .. #t end) end",
        "string.find(('a'):rep(5000), '.-.-.-.-.-b')",
        "local t = {} for i = 1, 40 do t = {t, t} end return t",
        "local t = {} for i = 1, 40 do t = {t, t} end cjson.encode(t)",
        "local s = ('\\0'):rep(4e6) local t = s .. 'a' while true do local less = s < t end",
        "cjson.decode('[' .. ('{\"a\":1},'):rep(1e6) .. '1]')",
        &format!(
            "table.remove({{{}}}, 1)",
            String::from_iter((0..29).map(|it| format!("[{}] = 1, ", 1 << it)))
        ),
        "for i = 1, 1e9 do redis.pcall('rpush', 'list', ('x'):rep(1e4)) end",
    ] {
        let failure = eval(&format!("redis.call('set', 'mark', 1) {endless}")).unwrap_err();
        assert!(failure.contains("nothing was done"), "{endless}: {failure}");
        assert_eq!(eval("return redis.call('dbsize')"), Ok(Value::Int(0)));
    }
    assert!(
        eval(&format!("local a return {}2", "a or ".repeat(50_000))).unwrap_err().contains("limit")
    );
    assert_eq!(
        eval("local t = {} for i = 1, 7900 do t[i] = i end return redis.call('exists', unpack(t))"),
        Ok(Value::Int(0))
    );
    let mut pipeline = redis::pipe();
    pipeline
        .incr("n", 1)
        .cmd("EVAL")
        .arg("redis.call('incr', 'n') repeat until false")
        .arg(0)
        .incr("n", 1);
    assert!(
        pipeline.query::<()>(&mut redis).is_err()
            && pipeline.atomic().query::<()>(&mut redis).is_err()
    );
    assert_eq!(send::<u8>(&mut redis, "GET n"), 2);
    let stray =
        try_send::<()>(&mut ring.redis(0, 1), &["EVAL", "redis.call('set', 'b', 1)", "1", "a"]);
    assert!(stray.unwrap_err().contains("use database 2"));
}

#[test]
fn every_database_is_counted_listed_and_flushed_through_any_node() {
    let ring = Fronted::settled(3);
    for database in 0..3 {
        let (mut pipeline, mut other) = (redis::pipe(), ring.redis(1, database));
        (0..3000).for_each(|key| _ = pipeline.set(key, "v"));
        pipeline
            .sadd("set", &["a", "b"])
            .expire(7, 900)
            .exec(&mut ring.redis(0, database))
            .unwrap();
        await_info(&mut other, &format!("db{database}:keys=3001,expires={}", database.min(1)));
        let strings =
            redis::cmd("SCAN").cursor_arg(0).arg(&["TYPE", "string", "COUNT", "500"]).clone();
        assert_eq!(strings.iter::<String>(&mut other).unwrap().count(), 3000);
        assert_eq!(send::<Vec<String>>(&mut other, "KEYS 29?").len(), 10);
        assert!(send::<u64>(&mut other, "MEMORY USAGE set") > send(&mut other, "MEMORY USAGE 100"));
    }
    let sizes = || [0, 1, 2].map(|database| send::<u64>(&mut ring.redis(2, database), "DBSIZE"));
    assert!(send::<Option<String>>(&mut ring.redis(0, 1), "RANDOMKEY").is_some());
    send::<()>(&mut ring.redis(0, 1), "FLUSHDB");
    assert_eq!(sizes(), [3001, 0, 3001]);
    send::<()>(&mut ring.redis(0, 1), "FLUSHALL");
    assert_eq!(sizes(), [0; 3]);
    let refusal = try_send::<()>(&mut ring.redis(0, 2), &["XADD", "s", "*", "a", "1"]).unwrap_err();
    assert!(refusal.contains("streams are not offered"), "{refusal}");
}

#[test]
fn the_manual_lists_the_commands_that_there_are() {
    let manual = include_str!("../../../../docs/redis.md");
    for family in chordal_commands::redis::FAMILIES {
        let names = Vec::from_iter(family.commands.iter().map(|it| it.name.to_uppercase()));
        let row = format!("| {} | {} |", family.name, names.join(" "));
        assert!(manual.contains(&row), "docs/redis.md lacks the row\n{row}");
    }
}

#[test]
fn a_node_takes_many_scripts_and_refuses_a_misspelt_flag() {
    let ring = Fronted::settled(1);
    let (mut redis, mut scripts) = (ring.redis(0, 2), redis::pipe());
    for number in 0..8200 {
        scripts.cmd("EVAL").arg(format!("return {number}")).arg(0);
    }
    assert_eq!(scripts.query::<Vec<u32>>(&mut redis).unwrap(), Vec::from_iter(0..8200));
    let mut with = |flags: &str| {
        let script = format!("#!lua flags={flags}\nreturn redis.call('INCR', 'k')");
        try_send::<u8>(&mut redis, &["EVAL", &script, "0"])
    };
    assert!(with("nowrites").unwrap_err().contains("Unexpected flag"));
    assert!(with("allow-oom,no-writes").unwrap_err().contains("read-only"));
    assert_eq!(with("allow-oom"), Ok(1));
}

#[test]
fn absent_keys_cost_a_difference_nothing_and_a_block_shares_its_steps_of_matching() {
    let ring = Fronted::settled(1);
    let mut redis = ring.redis(0, 2);
    redis::cmd("SADD").arg("s").arg(Vec::from_iter(0..10_000)).exec(&mut redis).unwrap();
    let mut difference = redis::cmd("SDIFFSTORE");
    difference.arg("d").arg("s").arg(Vec::from_iter(0..4000));
    assert_eq!(difference.query::<u32>(&mut redis).unwrap(), 10_000);

    send::<()>(&mut redis, &format!("HSET h {} 1", "a".repeat(4000)));
    send::<()>(&mut redis, "MULTI");
    (0..200).for_each(|_| send(&mut redis, &format!("HSCAN h 0 MATCH *{}b", "a".repeat(250))));
    let refusal = try_send::<()>(&mut redis, &["EXEC"]).unwrap_err();
    assert!(refusal.contains("over the limits"), "{refusal}");
}

#[test]
fn the_key_that_a_sort_stores_in_is_checked_whatever_its_other_options_say() {
    let ring = Fronted::settled(1);
    let mut redis = ring.redis(0, 1);
    send::<()>(&mut redis, "RPUSH ASC 1");
    let sort = ["SORT", "ASC", "STORE", "other", "BY", "store", "ASC"];
    assert!(try_send::<u8>(&mut redis, &sort).unwrap_err().contains("{tag}"));
}

#[test]
fn no_channel_that_can_be_published_to_cuts_off_the_subscriber_of_a_class() {
    let ring = Fronted::settled(1);
    let (mut subscriber, mut publisher) = (ring.redis(0, 0), ring.redis(0, 0));
    let mut subscriber = subscriber.as_pubsub();
    subscriber.psubscribe("*[abcdefghijklmnopqrstuvwxyz0123456789]:done").unwrap();
    let mut publish = |channel: &str| try_send::<u8>(&mut publisher, &["PUBLISH", channel, "m"]);
    assert_eq!(publish(&"_".repeat(4096)), Ok(0));
    assert!(publish(&"_".repeat(4097)).unwrap_err().contains("over the limit"));
    assert_eq!(publish("job7:done"), Ok(1));
    assert_eq!(subscriber.get_message().unwrap().get_channel_name(), "job7:done");
}
