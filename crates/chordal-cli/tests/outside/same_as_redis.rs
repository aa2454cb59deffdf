//! Random commands get the same replies from a real Redis, but for the differences in `docs/redis.md`.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::{Command, Stdio};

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
    "SCAN x", "EXEC", "NOSUCH M",
];

/// `N` is a number, `F` a fraction, `A` a time far ahead, `O` an option of SET, and `C` one of EXPIRE.
#[rustfmt::skip]
const ATOMIC_FORMS: &[&str] = &[
    "GET V", "SET V M", "SET V N", "SET V M O", "SET V M O O", "SET V M O EX T", "SET V M PX 900000 O", "SET n 1 EXAT A|EXPIRETIME n",
    "SET V M PXAT 1|EXISTS V", "SETNX V M", "SETEX V T M", "PSETEX V 900000 M", "GETSET V M", "GETDEL V", "GETEX V", "GETEX V EX T", "GETEX V PERSIST",
    "GETEX V O", "MGET V V V", "MSET V M V N", "APPEND V M", "STRLEN V", "GETRANGE V N N", "SUBSTR V N N", "SETRANGE V 3 M", "SETRANGE V -1 M",
    "INCR V", "DECR V", "INCRBY V N", "DECRBY V N", "INCRBYFLOAT V F", "EXPIRE V T", "EXPIRE V 900 C", "PEXPIRE V -1 C C", "EXPIREAT n A C|PEXPIRETIME n|EXPIREAT n 4000000001 GT|EXPIREAT n A GT|EXPIREAT n A LT",
    "PEXPIREAT V 5", "PERSIST V", "TTL V", "DEL V V", "UNLINK V", "EXISTS V V", "TOUCH V V", "TYPE V", "INCR", "MSET V M V", "PING", "EXEC",
    "MULTI|INCR n|SET {n}m M O|GET {n}m|EXEC", "MULTI|INCR n|DISCARD", "MULTI|INCR n|GET|EXEC", "MULTI|MULTI|EXEC", "MULTI|SET V M|MGET V V|EXEC",
];
/// Their keys may have several tags.
const ONE_TAG_FORMS: &[&str] = &[
    "MSETNX V M V M",
    "RENAME V V",
    "RENAMENX V V",
    "LCS V V",
    "LCS V V LEN",
    "LCS V V IDX MINMATCHLEN 1 WITHMATCHLEN",
    "MULTI|INCR V|GETDEL V|EXEC",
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
        "O" => &[b"NX", b"xx", b"GET", b"KEEPTTL", b"?"],
        "C" => &[b"NX", b"xx", b"NX", b"?"],
        other => return other.into(),
    };
    random.choice(choices).unwrap().to_vec()
}

/// One reply as text. Errors keep their code, and times and the order of sets are evened out.
fn read_reply(stream: &mut impl BufRead, is_unordered: bool) -> String {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line).unwrap();
    let line = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
    let number = line[1..].parse::<usize>();
    match (line.as_bytes()[0], number) {
        (b'-', _) => line.split(' ').next().unwrap().into(),
        (b':', Ok(800..=900)) => ":about 900".into(),
        (b'$' | b'=', Ok(length)) => {
            let mut bytes = Vec::new();
            stream.take(length as u64 + 2).read_to_end(&mut bytes).unwrap();
            format!("{line} {}", bytes.escape_ascii())
        }
        (kind @ (b'*' | b'~' | b'%'), Ok(count)) => {
            let count = if kind == b'%' { 2 * count } else { count };
            let mut items: Vec<_> = (0..count).map(|_| read_reply(stream, is_unordered)).collect();
            if is_unordered {
                items.sort();
            }
            format!("{line} [{}]", items.join(", "))
        }
        _ => line,
    }
}

#[test]
fn random_pipelines_get_the_same_replies_in_both_protocols() {
    assert_same_replies(0, FORMS);
}

#[test]
fn so_do_they_on_atomic_keys_that_are_spread_by_tag() {
    assert_same_replies(1, ATOMIC_FORMS);
}

#[test]
fn so_do_they_in_a_database_that_is_one_tag() {
    assert_same_replies(2, &[ATOMIC_FORMS, ONE_TAG_FORMS].concat());
}

fn assert_same_replies(database: u8, forms: &[&str]) {
    let mut ring = Cluster::with_atomic_keys(2);
    let [ours, _] = ring.start_with_fronts(2);
    let port = free_ports().to_string();
    let mut server = Command::new("redis-server");
    server.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]).current_dir(ring.path(""));
    let (_server, theirs) =
        (Process(server.stdout(Stdio::null()).spawn().unwrap()), format!("127.0.0.1:{port}"));
    eventually("Redis listens", || TcpStream::connect(&theirs).ok());

    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let select = format!("SELECT {database}");
        let chosen = (0..300).flat_map(|_| random.choice(forms).unwrap().split('|'));
        let forms = Vec::from_iter([select.as_str()].into_iter().chain(chosen));
        let mut input = format!("HELLO {}\r\n", 2 + seed % 2).into_bytes();
        let mut commands = Vec::new();
        for form in &forms {
            let words: Vec<_> = form.split(' ').map(|form| word(&mut random, form)).collect();
            input.extend(format!("*{}\r\n", words.len()).bytes());
            words.iter().for_each(|it| {
                input.extend([format!("${}\r\n", it.len()).as_bytes(), it, b"\r\n"].concat())
            });
            commands.push(words.join(&b' ').escape_ascii().to_string());
        }
        let mut streams = [&ours, &theirs].map(|address| BufReader::new(connect(address, &input)));
        let hellos = streams.each_mut().map(|stream| read_reply(stream, false)[..3].to_owned());
        assert_eq!(hellos[0], hellos[1]);
        for command in commands {
            let is_unordered =
                ["SMEMBERS", "SSCAN", "KEYS", "SCAN"].iter().any(|name| command.starts_with(name));
            let [ours, theirs] = streams.each_mut().map(|stream| read_reply(stream, is_unordered));
            assert_eq!(ours, theirs, "seed {seed}: {command}");
        }
    }
}
