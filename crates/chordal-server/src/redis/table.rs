//! The commands about sets and connections: how many words each takes, and which of them are keys.
//! Those about atomic keys have a table of their own.

use bytes::Bytes;
use chordal_commands::redis::Command;
use chordal_commands::redis::reply::{Reply, bulk, error, wrong_arity};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Writes,
    /// It is about more keys than it names first, so it runs alone.
    Surveys,
    /// Every database has it, and it runs alone.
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

/// A command that may run now.
#[derive(Clone, Copy)]
pub enum Admitted {
    /// It is about atomic keys.
    Atomic(&'static Command),
    /// It is about the sets, the connection or the node.
    Other(&'static Spec),
}

impl Admitted {
    pub fn name(self) -> &'static str {
        match self {
            Admitted::Atomic(command) => command.name,
            Admitted::Other(spec) => spec.name,
        }
    }
}

macro_rules! table {
    ($($effect:ident, $step:literal: $($name:literal $arity:literal),*;)*) => {
        &[$($(Spec { name: $name, arity: $arity, effect: Effect::$effect, key_step: $step }),*),*]
    };
}

#[rustfmt::skip]
const COMMANDS: &[Spec] = table! {
    Reads, 0: "get" 2, "strlen" 2, "smembers" 2, "sismember" 3, "smismember" -3, "scard" 2, "sscan" -3, "type" 2,
        "ttl" 2, "pttl" 2, "expiretime" 2, "pexpiretime" 2;
    Reads, 1: "mget" -2, "exists" -2, "touch" -2, "sinter" -2, "sunion" -2, "sdiff" -2;
    Writes, 0: "set" -3, "setex" 4, "psetex" 4, "sadd" -3, "saddex" -4, "srem" -3,
        "expire" -3, "pexpire" -3, "expireat" -3, "pexpireat" -3, "persist" 2;
    Writes, 1: "del" -2, "unlink" -2;
    Writes, 2: "mset" -3;
    Surveys, 0: "scan" -2, "keys" 2, "dbsize" 1, "flushdb" -1, "sintercard" -3, "memory" -2;
    Session, 0: "hello" -1, "auth" -2, "ping" -1, "echo" 2, "quit" -1, "reset" 1, "select" 2, "readonly" 1, "readwrite" 1,
        "multi" 1, "exec" 1, "discard" 1, "watch" -2, "unwatch" 1, "script" -2, "flushall" -1,
        "publish" 3, "subscribe" -2, "unsubscribe" -1, "psubscribe" -2, "punsubscribe" -1,
        "spublish" 3, "ssubscribe" -2, "sunsubscribe" -1, "pubsub" -2,
        "info" -1, "client" -2, "command" -1, "config" -2, "time" 1, "role" 1, "wait" 3, "sentinel" -2, "cluster" -2;
};

/// What Redis has and we do not, with its commands. One that ends in a star stands for all that begin so.
#[rustfmt::skip]
const NOT_OFFERED: [(&str, &str); 8] = [
    ("streams are", "xadd xack xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread xreadgroup xrevrange xsetid xtrim"),
    ("bitmaps are", "setbit getbit bitcount bitpos bitop bitfield bitfield_ro"),
    ("geo indexes are", "geoadd geodist geohash geopos georadius* geosearch*"),
    ("HyperLogLog is", "pfadd pfcount pfmerge pfdebug pfselftest"),
    ("functions are", "function fcall fcall_ro"),
    ("modules are", "module json.* ft.* ts.* bf.* cf.* cms.* topk.* tdigest.* graph.*"),
    ("moving keys whole is", "move swapdb dump restore migrate"),
    ("Redis's administration is", "acl bgrewriteaof bgsave debug failover lastsave latency monitor psync replicaof save shutdown slaveof slowlog sync"),
];

/// The command that `words` are, unless it is about atomic keys.
pub fn find(words: &[Bytes], database: u8) -> Result<&'static Spec, Reply> {
    let name = words.first().map_or(&[][..], |name| name);
    let spec = COMMANDS.iter().find(|spec| spec.name.as_bytes().eq_ignore_ascii_case(name));
    let spec = spec.ok_or_else(|| refusal(name, words.get(1..).unwrap_or_default()))?;
    if !chordal_commands::redis::fits_arity(spec.arity, words.len())
        || (spec.key_step == 2 && words.len().is_multiple_of(2))
    {
        Err(wrong_arity(spec.name))
    } else if database > 0 && spec.effect != Effect::Session {
        Err(error(format_args!("{} is only for the sets, in database 0", spec.name.to_uppercase())))
    } else {
        Ok(spec)
    }
}

fn refusal(name: &[u8], args: &[Bytes]) -> Reply {
    let shown = |word: &[u8]| word[..word.len().min(64)].escape_ascii().to_string();
    let lower = shown(name).to_lowercase();
    let is_it =
        |known: &str| known.strip_suffix('*').map_or(lower == known, |it| lower.starts_with(it));
    if let Some((what, _)) = NOT_OFFERED.iter().find(|(_, names)| names.split(' ').any(is_it)) {
        return error(format_args!(
            "unknown command '{}': {what} not offered by Chordal",
            shown(name)
        ));
    }
    match Command::named(name) {
        Some(command) if command.is_write() => needs_atomicity(&lower.to_uppercase()),
        Some(_) => {
            error(format_args!("{} is not for the sets, so use database 2", lower.to_uppercase()))
        }
        None => {
            let first =
                String::from_iter(args.iter().take(8).map(|it| format!("'{}' ", shown(it))));
            error(format_args!(
                "unknown command '{}', with args beginning with: {first}",
                shown(name)
            ))
        }
    }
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
            Effect::Surveys if spec.name == "flushdb" => ("write", [0; 3]),
            Effect::Surveys => ("readonly", [0; 3]),
            Effect::Reads => ("readonly", keys),
            Effect::Writes => ("write", keys),
        };
        (spec.name, describe(spec.name, spec.arity, flag, keys))
    });
    let only_atomic = Command::all().filter(|it| COMMANDS.iter().all(|spec| spec.name != it.name));
    of_sets.chain(only_atomic.map(|it| {
        let flag = if it.is_write() { "write" } else { "readonly" };
        (it.name, describe(it.name, it.arity, flag, it.keys.places()))
    }))
}

/// `keys` are the first, the last and the step.
fn describe(name: &str, arity: i64, flag: &'static str, keys: [i64; 3]) -> Reply {
    let start = [bulk(name), Reply::Integer(arity), Reply::Set(vec![Reply::Status(flag)])];
    Reply::Array(
        start.into_iter().chain(keys.map(Reply::Integer)).chain([Reply::Set(Vec::new())]).collect(),
    )
}
