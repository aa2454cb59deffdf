//! Scripts made of pieces that try the limits, and any bytes for the readers of patterns, JSON and MessagePack.
//! Run it with `-- -timeout=10 -rss_limit_mb=2048`: each must end in good time, and one that is stopped must leave nothing.
#![no_main]

use chordal_commands::redis::{Program, Replies};
use chordal_core::atomic::{Job, Order};
use chordal_core::client::{Operation, Outcome};
use chordal_sim::Sim;

const START: &str =
    "redis.call('set', 'mark', 1) local s, p, t, f = ARGV[1], ARGV[2], {}, tostring ";
/// Each is a statement, and those with a `$` enclose the ones after them.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "while true do $ end", "for i = 1, 30 do $ end", "for i = 1, 1e5 do $ end", "pcall(function() $ end)",
    "xpcall(function() $ end, f)", "f = function() $ end", "s:gsub(p, function() $ end)", "for _ in s:gmatch(p) do $ end",
    "table.sort(t, function() $ end)", "t = setmetatable({}, {__index = function() $ end, __tostring = f})",
    "f(t)", "s = s .. s", "p = p .. p", "s = s:rep(1e4)", "s = (''):rep(1e15)", "t = {t, t}", "t = {[s] = t}", "t[#t + 1] = s", "t[1] = t",
    "s = t.x", "s:find(p)", "s = s:match(p)", "s = s:gsub(p, s)", "s = cjson.encode(t)", "t = cjson.decode(s)", "s = cmsgpack.pack(t)",
    "t = cmsgpack.unpack(s)", "s = table.concat(t, s)", "table.sort(t)", "table.insert(t, -2e9, 1)", "table.insert(t, 2^32 - 2e9, 1)",
    "s = p:format(s, 1)", "t = {s:byte(1, -1)}", "f(unpack(t, 0, 2^31 - 1))", "table.remove(t, 1)", "f(s < s .. p)", "redis.call('rpush', 'list', s)", "redis.pcall(p, s, s)",
    "t = redis.call('lrange', 'list', 0, -1)", "redis.call('publish', p, s)", "error(t)", "do return t end", "rawset(_G, s, t)", "redis.setresp(3)",
];

libfuzzer_sys::fuzz_target!(|input: (Vec<u8>, Vec<u8>, Vec<u8>)| {
    let ((choices, text, pattern), mut sim) = (input, Sim::new(1));
    let host = sim.start(|_| {});
    _ = sim.client(host).call(Operation::Order(Order::Found));
    let mut run = |name, args: &[&[u8]]| {
        let mut program = Program::new(2, false, 0);
        program.push(name, args);
        match sim.client(host).call(Operation::Jobs(vec![Job::new(0, program.into_bytes(), true)]))
        {
            Ok(Outcome::JobResults(mut results)) => results.remove(0).ok().flatten().map(Replies),
            other => panic!("{other:?}"),
        }
    };
    let pieces = choices.iter().take(12).map(|it| PIECES[usize::from(*it) % PIECES.len()]);
    let script = pieces.fold(format!("{START}$"), |script, piece| match piece.contains('$') {
        true => script.replace('$', piece),
        false => script.replace('$', &format!("{piece}; $")),
    });
    let is_stopped = run("eval", &[script.replace('$', "").as_bytes(), b"0", &text, &pattern])
        .is_none_or(|it| it.is_abort());
    let marks = run("exists", &[b"mark"]).and_then(|mut it| it.next());
    assert!(!is_stopped || marks.is_some_and(|it| it == ":0\r\n"));
    run("eval", &[&text, b"0"]);
});
