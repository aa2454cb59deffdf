//! Random commands get the same replies from a real Redis, but for the differences in `docs/redis.md`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use crate::support::*;

/// `S` is a key used only as a set, `V` one used only as a string, and `K` either. A set with a
/// lifetime gets no new members, so those are `E`. `M` is a value, `T` a time, and `P` a pattern.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "SADD S M", "SADD S M M M", "SREM S M", "SREM S M M", "SMEMBERS S", "SISMEMBER S M", "SMISMEMBER S M M", "SCARD S",
    "SSCAN S 0", "SSCAN S 0 MATCH P", "TYPE S", "SET V M", "SET V M EX T", "SET V M px 900000", "SETEX V T M", "GET V",
    "MSET V M V M", "MGET V V V", "DEL K", "UNLINK K K", "EXISTS K K", "EXPIRE V T", "PEXPIRE V 900000", "TTL K", "PERSIST K",
    "DEL E|SADD E M M|EXPIRE E T|TTL E|SREM E M|PERSIST E|TTL E", "KEYS P", "SCAN 0 MATCH P COUNT 1000", "DBSIZE", "PING", "PING M",
    "ECHO M", "SELECT 0", "CLIENT SETNAME M", "CLIENT GETNAME", "CONFIG GET save", "SADD S", "GET", "MSET V M V", "SET V M EX",
    "SCAN x", "EXEC", "NOSUCH M", "STRLEN V", "TOUCH K K", "SINTER S S", "SUNION S S S", "SDIFF S S", "SINTERCARD 2 S S LIMIT 1", "SET n M PXAT 1|GET n",
    "SET n 1 EXAT A|EXPIRETIME n|EXPIREAT n 4000000001|EXPIRETIME n|PEXPIREAT n 5", "FLUSHDB x",
];

/// `N` is a number, `F` a fraction, `A` a time far ahead, `O` an option of SET, and `C` one of EXPIRE.
#[rustfmt::skip]
const ATOMIC_FORMS: &[&str] = &[
    "GET V", "SET V M", "SET V N", "SET V M O", "SET V M O O", "SET V M O EX T", "SET V M PX 900000 O", "SET n 1 EXAT A|EXPIRETIME n",
    "SET n M PXAT 1|EXISTS n", "SETNX V M", "SETEX V T M", "PSETEX V 900000 M", "GETSET V M", "GETDEL V", "GETEX V", "GETEX V EX T", "GETEX V PERSIST",
    "GETEX V O", "MGET V V V", "MSET V M V N", "APPEND V M", "STRLEN V", "GETRANGE V N N", "SUBSTR V N N", "SETRANGE V 3 M", "SETRANGE V -1 M",
    "INCR V", "DECR V", "INCRBY V N", "DECRBY V N", "INCRBYFLOAT V F", "EXPIRE V T", "EXPIRE V 900 C", "PEXPIRE V -1 C C", "EXPIREAT n A C|PEXPIRETIME n|EXPIREAT n 4000000001 GT|EXPIREAT n A GT|EXPIREAT n A LT",
    "PEXPIREAT V 5", "PERSIST V", "TTL V", "DEL V V", "UNLINK V", "EXISTS V V", "TOUCH V V", "TYPE V", "INCR", "MSET V M V", "PING", "EXEC",
    "MULTI|INCR n|SET {n}m M O|GET {n}m|EXEC", "MULTI|INCR n|DISCARD", "MULTI|INCR n|GET|EXEC", "MULTI|MULTI|EXEC", "MULTI|SET V M|MGET V V|EXEC",
];
/// `H`, `L`, `U` and `Z` are mostly a hash, a list, a set and a sorted set, and `Q` is any key. `W` is one of
/// many members, some long enough to split pages. `I` is an index, `D` a score, `B` a bound on scores,
/// `X` one on members, `G` an option of ZADD, and `Y` an end of a list. A word after `+` comes many times.
#[rustfmt::skip]
const COLLECTION_FORMS: &[&str] = &[
    "TYPE Q", "DEL Q", "EXPIRE Q T", "TTL Q", "PERSIST Q", "GET Q", "SET Q M O", "INCR Q", "APPEND Q M", "MGET Q Q", "GETDEL Q", "GETEX Q", "STRLEN Q",
    "HSET H W M", "HSET H W N W W", "HSET H + W W", "HSET H W", "HSET H W M W", "HMSET H M M", "HSETNX H M M", "HGET H W", "HGET H M", "HMGET H W M W", "HGETALL H", "HKEYS H", "HVALS H",
    "HLEN H", "HEXISTS H W", "HSTRLEN H W", "HDEL H W M", "HDEL H + W", "HINCRBY H M N", "HINCRBYFLOAT H M F", "HRANDFIELD H 100000 WITHVALUES", "HRANDFIELD H 0", "HRANDFIELD H x",
    "HRANDFIELD H 1 x", "HSCAN H 0 COUNT 100000", "HSCAN H 0 MATCH P COUNT 100000", "HSCAN H x", "HSCAN H 0 COUNT 0",
    "DEL small|HSET small c 1 b 2 a 3|HDEL small b|HSET small c 4 d 5|EVAL return(redis.call('hgetall',KEYS[1])) 1 small",
    "LPUSH L W M", "RPUSH L M W", "LPUSH L + W", "RPUSH L + W M", "LPUSHX L M", "RPUSHX L M", "LPOP L", "RPOP L", "LPOP L I", "RPOP L I", "LPOP L 1 1", "LLEN L", "LINDEX L I", "LRANGE L I I",
    "LRANGE L 0 -1", "LSET L I W", "LINSERT L BEFORE M W", "LINSERT L after W M", "LINSERT L x M M", "LREM L I M", "LTRIM L I I", "LTRIM L 3 -4", "LPOS L M", "LPOS L M RANK I",
    "LPOS L M COUNT I MAXLEN I", "LPOS L M RANK I COUNT 0", "LPOS L M RANK", "LMPOP 1 L Y", "LMPOP 1 L Y COUNT I", "BLPOP L x", "BRPOP L -1", "RPUSH L M|BLPOP {L} 0.01",
    "MULTI|BRPOP L 0|BLMPOP 0 1 {L} Y|EXEC",
    "SADD U W M", "SADD U + W", "SREM U W M", "SREM U + W", "SCARD U", "SISMEMBER U W", "SMISMEMBER U W M", "SMEMBERS U", "SRANDMEMBER U 100000", "SRANDMEMBER U 0", "SRANDMEMBER U 1 1", "SPOP U 100000",
    "SPOP U -1", "SPOP U 0", "SSCAN U 0 COUNT 100000 MATCH P", "SORT U ALPHA LIMIT I I", "DEL few|SADD few 3 -1 20|EVAL return(redis.call('smembers',KEYS[1])) 1 few|SORT few DESC",
    "ZADD Z D W", "ZADD Z + D W", "ZADD Z G D M", "ZADD Z G G D M", "ZADD Z G G D M D W", "ZADD Z D M D", "ZINCRBY Z D M", "ZREM Z W M", "ZREM Z + W", "ZCARD Z", "ZSCORE Z W", "ZMSCORE Z W M",
    "ZRANK Z W", "ZREVRANK Z W", "ZPOPMIN Z", "ZPOPMAX Z I", "ZPOPMIN Z 1", "ZMPOP 1 Z MAX COUNT I", "ZMPOP 1 Z MIN", "MULTI|BZPOPMIN Z 0|BZMPOP 0 1 {Z} MAX|EXEC", "BZPOPMAX Z 0.01",
    "ZRANGE Z I I", "ZRANGE Z 0 -1 WITHSCORES", "ZRANGE Z I I REV WITHSCORES", "ZRANGE Z I I LIMIT I I", "ZRANGE Z B B BYSCORE LIMIT I I", "ZRANGE Z B B BYSCORE REV WITHSCORES", "ZREVRANGE Z I I",
    "ZRANGEBYSCORE Z B B WITHSCORES", "ZREVRANGEBYSCORE Z B B LIMIT I I", "ZRANGEBYSCORE Z B B REV", "ZCOUNT Z B B", "ZREMRANGEBYRANK Z I I", "ZREMRANGEBYSCORE Z B B", "ZSCAN Z 0 COUNT 100000",
    "ZRANDMEMBER Z 100000 WITHSCORES", "ZADD Z + D W|ZADD {Z} + D W|ZREMRANGEBYRANK {Z} 3 -9|ZSCAN {Z} 0 COUNT 100000|ZMSCORE {Z} + W", "ZADD lex + 0 W", "ZRANGEBYLEX lex X X", "ZREVRANGEBYLEX lex X X LIMIT I I", "ZRANGE lex X X BYLEX WITHSCORES", "ZLEXCOUNT lex X X", "ZREMRANGEBYLEX lex X X",
    "SORT L ALPHA DESC LIMIT I I", "SORT Z BY nothing DESC", "SORT L", "SORT_RO L STORE x",
    "WATCH n|MULTI|INCR n|PING|EXEC", "WATCH n|INCR n|MULTI|INCR n|EXEC", "DEL n|WATCH n|SET n 1|DEL n|MULTI|SET n 2|EXEC", "WATCH n|INCR n|UNWATCH|MULTI|INCR n|EXEC", "MULTI|WATCH n|EXEC",
    "MULTI|EXEC", "MULTI|NOSUCH M|EXEC", "MULTI|PUBLISH M M|LLEN Q|ECHO M|EXEC", "DISCARD", "SUBSCRIBE M|PING|UNSUBSCRIBE", "PUNSUBSCRIBE", "PUBSUB NUMSUB M", "PUBSUB NUMPAT",
    "EVAL S 1 Q M N", "EVAL S 1 Q W I", "EVAL S 1 Q M M", "EVAL_RO S 1 Q M N", "EVAL S I", "MULTI|EVAL S 1 Q M N|EXEC", "SCRIPT LOAD S", "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0",
    "SCRIPT LOAD return\u{a0}1|SCRIPT EXISTS E0E1F9FABFC9D4800C877A703B823AC0578FF8DB x", "SCRIPT FLUSH",
];

/// Their keys may have several tags.
#[rustfmt::skip]
const ONE_TAG_FORMS: &[&str] = &[
    "MSETNX V M V M", "RENAME Q Q", "RENAMENX Q Q", "COPY Q Q", "COPY Q Q REPLACE", "LCS V Q", "LCS V V LEN", "LCS V V IDX MINMATCHLEN 1 WITHMATCHLEN", "MULTI|INCR V|GETDEL V|EXEC",
    "LMOVE L L Y Y", "RPOPLPUSH L L", "BLMOVE L L Y Y 0.01", "BRPOPLPUSH L L 0.01", "LMPOP 2 L L Y", "LMPOP I L Y", "BRPOP L L 0.01", "SMOVE U U W", "SINTER U U", "SUNION U U U", "SDIFF U U", "SINTERCARD 2 U U LIMIT I",
    "SINTERCARD I U", "SINTERSTORE U U U", "SUNIONSTORE U U U", "SDIFFSTORE U U U", "ZUNION 2 Z U WITHSCORES", "ZINTER 2 Z Z WEIGHTS D D WITHSCORES", "ZDIFF 2 Z U WITHSCORES", "ZINTERCARD 2 Z Z LIMIT I",
    "ZUNIONSTORE Z 2 Z Z WEIGHTS D D AGGREGATE MAX", "ZINTERSTORE Z 2 Z U AGGREGATE MIN", "ZDIFFSTORE Z I Z Z", "ZUNION I Z", "ZRANGESTORE Z Z I I", "ZRANGESTORE Z Z B B BYSCORE",
    "SORT L ALPHA GET # GET value-* GET hash-*->a STORE L", "DEL few|RPUSH few b a|MSET w-a 1 w-b 2|SORT few BY w-* GET w-*", "MULTI|DBSIZE|KEYS P|EXEC", "WATCH Q Q|DEL Q|MULTI|TYPE Q|EXEC",
    "SCAN 0 COUNT 1000 TYPE zset", "SCAN 0 MATCH P COUNT 1000",
];

/// Each gets a key and two more words.
#[rustfmt::skip]
const SCRIPTS: &[&str] = &[
    "return {KEYS[1], ARGV, 1.9, -3, true, false, 'x', nil, 5}", "return redis.call('get', KEYS[1])", "return redis.pcall('incrby', KEYS[1], ARGV[2])",
    "redis.call('rpush', KEYS[1], ARGV[1], 0.1, 1e15, 17) return redis.call('lrange', KEYS[1], -4, -1)", "return {redis.call('type', KEYS[1]).ok, redis.call('ping')}",
    "redis.call('hset', KEYS[1], 'a', ARGV[1])\nerror('after a write')", "local ok, why = pcall(redis.call, 'llen', KEYS[1]) return {ok, why}", "return redis.call('zscore', KEYS[1], ARGV[1])",
    "redis.setresp(3) return {redis.call('zscore', KEYS[1], ARGV[1]), true}", "return {map = {a = {double = 1.5}}}", "return {set = {a = true}}", "return redis.status_reply(ARGV[1])",
    "return redis.error_reply('MINE too bad')", "return redis.error_reply('bad')", "error({err = 'MINE raised'})", "return redis.call('nosuch')", "return redis.call('get')", "return redis.call('get', {})", "return redis.call()",
    "return redis.call('multi')", "x = 1", "return x", "string.x = 1", "return os.time()", "return io", "return (", "return nil + 1", "return redis.sha1hex(ARGV[1])", "return tostring(tonumber(ARGV[2]))",
    "return {cjson.encode({ARGV[1], 1.5, 1e20, {}, {a = cjson.null}, '/\\t', true}), cjson.encode({[2] = 1}), cjson.encode({[1.5] = 1})}", "return cjson.encode({[20] = 1})",
    "local t = cjson.decode('{\"a\": [1, 2.5e1, null, \"\\\\u00e9\"], \"b\": false}') return {t.a[2], t.a[3] == cjson.null, t.a[4], #t.a, tostring(t.b)}", "return (pcall(cjson.decode, '{'))",
    "local packed = cmsgpack.pack({ARGV[1], -200, 0.5, 0.1, {k = true}}, 70000) return {packed, cmsgpack.unpack(packed)}", "return {bit.band(-1, 255, 77), bit.lshift(1, 31), bit.rshift(-1, 28), bit.tohex(255, -4), bit.bnot(2^32)}",
    "return {string.find(ARGV[1], '(%w+)%s*()')}", "return {ARGV[1]:find('o', -3, true), ARGV[1]:match('^(.-)%f[%A]'), ARGV[1]:find('', 40)}", "return {ARGV[1]:gsub('%w?', '<%0%%>', 4)}",
    "return {('a.b-(c(d))aa'):gsub('%b()', {['(c(d))'] = 1}), ('abab'):match('(a)(b)%1'), ('a]-'):gsub('[]-]', string.upper), ('x=1'):gsub('^(%w)=(%d)$', '%2=%1')}",
    "local t = {} for k, v in ('a=1, b=, c=3'):gmatch('([^, =]+)=(%d*)') do table.insert(t, 1, k .. v) end table.sort(t) return table.concat(t, ('-'):rep(2))",
    "return (pcall(string.find, 'a', '[a'))", "return {xpcall(function() error('x', 0) end, function(why) return why .. '!' end)}", "return {string.format('%5.2f %s %d', 1 / 3, ARGV[2], 7), select('#', unpack(ARGV)), math.floor(-0.5)}",
];

#[rustfmt::skip]
const UNORDERED: &[&str] = &[
    "KEYS", "SCAN", "HGETALL", "HKEYS", "HVALS", "HRANDFIELD", "HSCAN", "SMEMBERS", "SRANDMEMBER", "SPOP", "SSCAN", "SINTER", "SUNION", "SDIFF", "ZRANDMEMBER", "ZSCAN",
];

fn word(random: &mut fastrand::Rng, form: &str) -> Vec<u8> {
    let choices: &[&[u8]] = match form {
        "S" => &[b"set-a", b"set-b", b"set \xff"],
        "V" => &[b"value-a", b"value-b", b""],
        "K" => &[b"set-a", b"set-b", b"value-a", b"value-b", b"absent"],
        "M" => &[b"a", b"b", b"1", b"", b"two words", b"\r\n\0\xff"],
        "T" => &[b"900", b"900", b"0", b"-1", b"soon"],
        "P" => &[b"*", b"set*", b"*-[a-b]", b"?", b"[^v]*b", b"val\\ue-?", b"*e*e*"],
        "N" => {
            &[b"0", b"1", b"-3", b"5", b"9223372036854775807", b"-9223372036854775808", b"01", b"x"]
        }
        "F" => &[b"0.1", b"-2.5", b"3", b"1e3", b"inf", b"x"],
        "A" => &[b"4000000000"],
        "H" | "L" | "U" | "Z" if random.u8(..16) == 0 => return word(random, "Q"),
        "Q" => return random.choice(["H", "L", "U", "Z", "V"]).map(|it| word(random, it)).unwrap(),
        "H" => &[b"hash-a", b"hash-b"],
        "L" => &[b"list-a", b"list-b"],
        "U" => &[b"set-a", b"set-b"],
        "Z" => &[b"zset-a", b"zset-b"],
        "W" => {
            let number = random.usize(..400);
            return format!("{number}{}", "-".repeat([0, 0, 30, 150, 700, 1500][number % 6]))
                .into();
        }
        "I" => &[b"0", b"1", b"2", b"-1", b"-2", b"7", b"60", b"-45", b"100000", b"-100000", b"x"],
        "D" => &[b"0", b"1", b"1", b"2", b"-2.5", b"0.1", b"1e20", b"7", b"inf", b"-inf"],
        "B" => &[b"-inf", b"+inf", b"1", b"(1", b"(0", b"2", b"(inf", b"nan"],
        "X" => &[b"-", b"+", b"[12", b"(12", b"[3", b"(7", b"[", b"x"],
        "G" => &[b"NX", b"xx", b"GT", b"LT", b"CH", b"INCR"],
        "Y" => &[b"LEFT", b"right"],
        "O" => &[b"NX", b"xx", b"GET", b"KEEPTTL", b"?"],
        "C" => &[b"NX", b"xx", b"NX", b"?"],
        other => return other.replace('\u{a0}', " ").into(),
    };
    random.choice(choices).unwrap().to_vec()
}

/// `{L}` is the first key of the command before, which is `last`.
fn command(random: &mut fastrand::Rng, form: &str, last: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (once, often) = form.split_once(" + ").unwrap_or((form, ""));
    let often = Vec::from_iter(often.split_terminator(' ')).repeat(random.usize(1..120));
    let word = |it| match it {
        "{L}" | "{Z}" => last[1].clone(),
        "S" if form.starts_with("EVAL") || form.starts_with("SCRIPT") => {
            random.choice(SCRIPTS).unwrap().as_bytes().into()
        }
        _ => word(random, it),
    };
    once.split(' ').chain(often).map(word).collect()
}

/// One reply as text. Times, the order of sets and the sign of zero are evened out.
fn read_reply(stream: &mut impl BufRead, is_unordered: bool) -> String {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line).unwrap();
    let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
    let number = line[1..].parse::<usize>();
    match (line.as_bytes()[0], number) {
        (b':', Ok(800..=900)) => ":about 900".into(),
        (b'$' | b'=', Ok(length)) => {
            let mut bytes = Vec::new();
            stream.take(length as u64 + 2).read_to_end(&mut bytes).unwrap();
            format!("{line} {}", bytes.escape_ascii()).replace("$2 -0", "$1 0")
        }
        (kind @ (b'*' | b'~' | b'%' | b'>'), Ok(count)) => {
            let count = if kind == b'%' { 2 * count } else { count };
            let mut items: Vec<_> = (0..count).map(|_| read_reply(stream, is_unordered)).collect();
            if is_unordered {
                items.sort();
            }
            format!("{line} [{}]", items.join(", "))
        }
        _ if line == ",-0" => ",0".into(),
        _ => line,
    }
}

#[test]
fn random_pipelines_get_the_same_replies_in_both_protocols() {
    assert_same_replies(0, FORMS);
}

#[test]
fn so_do_they_on_atomic_keys_that_are_spread_by_tag() {
    assert_same_replies(1, &[ATOMIC_FORMS, COLLECTION_FORMS, &["KEYS P", "DBSIZE"]].concat());
}

#[test]
fn so_do_they_in_a_database_that_is_one_tag() {
    assert_same_replies(2, &[ATOMIC_FORMS, COLLECTION_FORMS, ONE_TAG_FORMS].concat());
}

fn assert_same_replies(database: u8, forms: &[&str]) {
    let mut ring = Cluster::with_atomic_keys(2);
    let [ours, _] = ring.start_with_fronts(2);
    let (_server, theirs) = crate::start_redis(&ring);
    let seeds = std::env::var("SEEDS").map_or(12, |it| it.parse().unwrap());
    let mut differences = BTreeMap::new();
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let start = format!("SELECT {database}|FLUSHDB");
        let chosen = Vec::from_iter((0..1000).map(|_| *random.choice(forms).unwrap()));
        let mut input = format!("HELLO {}\r\n", 2 + seed % 2).into_bytes();
        let (mut commands, mut words) = (Vec::new(), Vec::new());
        for form in [start.as_str()].into_iter().chain(chosen).flat_map(|it| it.split('|')) {
            words = command(&mut random, form, &words);
            input.extend(format!("*{}\r\n", words.len()).bytes());
            words.iter().for_each(|it| {
                input.extend([format!("${}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat())
            });
            commands.push((form, words.join(&b' ').escape_ascii().to_string()));
        }
        let mut streams = [&ours, &theirs].map(|address| BufReader::new(connect(address, &input)));
        let hellos = streams.each_mut().map(|stream| read_reply(stream, false)[..3].to_owned());
        assert_eq!(hellos[0], hellos[1]);
        let (mut is_unordered, mut have_parted) = (false, false);
        for (form, command) in commands {
            let name = form.split(' ').next().unwrap();
            is_unordered = UNORDERED.contains(&name) || (name == "EXEC" && is_unordered);
            let replies = streams.each_mut().map(|stream| read_reply(stream, is_unordered));
            // The sets word some errors in their own way.
            let is_code_enough = (database == 0 || name == "NOSUCH") && replies[0].starts_with('-');
            let [ours, theirs] =
                replies.each_ref().map(|it| if is_code_enough { &it[..4] } else { it });
            if ours != theirs && !have_parted {
                let difference = format!(
                    "seed {seed}: {command:.300}\n  ours: {ours:.300}\nRedis's: {theirs:.300}\n"
                );
                differences
                    .entry(name.to_owned() + &theirs[..theirs.len().min(12)])
                    .or_insert(difference);
                have_parted = !ours.starts_with('-') || !theirs.starts_with('-');
            }
        }
    }
    assert!(differences.is_empty(), "{}", String::from_iter(differences.into_values()));
}
