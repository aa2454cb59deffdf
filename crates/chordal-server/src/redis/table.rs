//! The commands about sets and connections: how many words each takes, and which of them are keys.
//! Those about atomic keys have a table of their own.

use bytes::Bytes;
use chordal_commands::redis::reply::{Reply, bulk, error};
use chordal_commands::redis::{self, Command, Keys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Writes,
    /// It reads all keys, so it runs alone.
    Surveys,
    /// It is about the connection, so it runs alone.
    Session,
}

pub struct Spec {
    pub name: &'static str,
    /// As in Redis: the number of words, or if negative, the fewest.
    pub arity: i64,
    pub effect: Effect,
    /// From the second word on, every so many is a key. With 0, only that one is.
    pub key_step: usize,
}

macro_rules! table {
    ($($effect:ident, $step:literal: $($name:literal $arity:literal),*;)*) => {
        &[$($(Spec { name: $name, arity: $arity, effect: Effect::$effect, key_step: $step }),*),*]
    };
}

#[rustfmt::skip]
const COMMANDS: &[Spec] = table! {
    Reads, 0: "get" 2, "smembers" 2, "sismember" 3, "smismember" -3, "scard" 2, "sscan" -3, "type" 2, "ttl" 2, "pttl" 2;
    Reads, 1: "mget" -2, "exists" -2;
    Writes, 0: "set" -3, "setex" 4, "psetex" 4, "sadd" -3, "saddex" -4, "srem" -3, "expire" -3, "pexpire" -3, "persist" 2;
    Writes, 1: "del" -2, "unlink" -2;
    Writes, 2: "mset" -3;
    Surveys, 0: "scan" -2, "keys" 2, "dbsize" 1;
    Session, 0: "hello" -1, "auth" -2, "ping" -1, "echo" 2, "quit" -1, "select" 2, "info" -1, "client" -2, "command" -1,
        "config" -2, "readonly" 1, "readwrite" 1, "multi" 1, "exec" 1, "discard" 1;
};

/// What needs atomicity, beyond the commands that atomic keys have.
const UNSERVED: [&str; 5] = ["eval", "evalsha", "smove", "spop", "watch"];

pub fn find(words: &[Bytes]) -> Result<&'static Spec, Reply> {
    let name = words.first().map_or(&[][..], |name| name);
    let is_it = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
    let Some(spec) = COMMANDS.iter().find(|spec| is_it(spec.name)) else {
        return Err(match (Command::named(name), UNSERVED.into_iter().find(|name| is_it(name))) {
            (Some(command), _) => needs_atomicity(&command.name.to_uppercase()),
            (_, Some(name)) => error(format_args!(
                "{} needs atomicity, and is not among the commands that database 2 has; nothing was done",
                name.to_uppercase()
            )),
            _ => error(format_args!(
                "unknown command '{}'",
                name[..name.len().min(64)].escape_ascii()
            )),
        });
    };
    let count = words.len() as i64;
    let fits = count == spec.arity || (spec.arity < 0 && count >= -spec.arity);
    if fits && (spec.key_step != 2 || count % 2 == 1) {
        Ok(spec)
    } else {
        Err(wrong_arity(spec.name))
    }
}

pub fn wrong_arity(name: &str) -> Reply {
    error(format_args!("wrong number of arguments for '{name}' command"))
}

pub fn needs_atomicity(what: &str) -> Reply {
    error(format_args!(
        "{what} needs atomicity, which the sets do not have, so use database 2; nothing was done"
    ))
}

impl Spec {
    pub fn keys<'a>(&self, words: &'a [Bytes]) -> impl Iterator<Item = &'a Bytes> + use<'a> {
        words.iter().skip(1).step_by(if self.key_step == 0 { usize::MAX } else { self.key_step })
    }
}

/// The commands of both tables, each with its account for `COMMAND`.
pub fn catalogue() -> impl Iterator<Item = (&'static str, Reply)> {
    let of_sets = COMMANDS.iter().map(|spec| {
        let keys = if spec.key_step == 0 { [1, 1, 1] } else { [1, -1, spec.key_step as i64] };
        let (flag, keys) = match spec.effect {
            Effect::Session => ("fast", [0; 3]),
            Effect::Surveys => ("readonly", [0; 3]),
            Effect::Reads => ("readonly", keys),
            Effect::Writes => ("write", keys),
        };
        (spec.name, describe(spec.name, spec.arity, flag, keys))
    });
    let only_atomic =
        redis::COMMANDS.iter().filter(|it| COMMANDS.iter().all(|spec| spec.name != it.name));
    of_sets.chain(only_atomic.map(|it| {
        let last = match it.keys {
            Keys::One => 1,
            Keys::Two => 2,
            Keys::All | Keys::Pairs => -1,
        };
        let flag = if it.is_write { "write" } else { "readonly" };
        (it.name, describe(it.name, it.arity, flag, [1, last, it.keys.step() as i64]))
    }))
}

/// `keys` are the first, the last and the step.
fn describe(name: &str, arity: i64, flag: &'static str, keys: [i64; 3]) -> Reply {
    let start = [bulk(name), Reply::Integer(arity), Reply::Set(vec![Reply::Status(flag)])];
    Reply::Array(
        start.into_iter().chain(keys.map(Reply::Integer)).chain([Reply::Set(Vec::new())]).collect(),
    )
}
