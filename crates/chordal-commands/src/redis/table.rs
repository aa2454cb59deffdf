//! The commands that there are. COMMAND and the manual's list are made from this.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::spec::{Command, Effect, Family, Keys, Merge};
use super::{
    algebra, common_subsequence, counters, errands, hashes, keys, lifetimes, listings, lists, pops,
    scripts, sets, sort, sorted_ranges, sorted_sets, strings,
};

macro_rules! table {
    ($($name:literal $arity:literal $effect:ident $keys:ident $(/ $merge:ident)? => $run:path,)*) => {
        &[$(Command {
            name: $name,
            arity: $arity,
            effect: Effect::$effect,
            keys: Keys::$keys,
            merge: table!(@merge $($merge)?),
            run: $run,
        }),*]
    };
    (@merge) => { None };
    (@merge $merge:ident) => { Some(Merge::$merge) };
}

/// All that clients may send.
#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { name: "Strings", commands: table! {
        "get" 2 Reads One => strings::get,
        "set" -3 Writes One => strings::set,
        "setnx" 3 Writes One => strings::setnx,
        "setex" 4 Writes One => strings::setex,
        "psetex" 4 Writes One => strings::psetex,
        "getset" 3 Writes One => strings::getset,
        "getdel" 2 Writes One => strings::getdel,
        "getex" -2 Writes One => strings::getex,
        "mget" -2 Reads All / Join => strings::mget,
        "mset" -3 Writes Pairs / Same => strings::mset,
        "msetnx" -3 Writes Pairs => strings::msetnx,
        "append" 3 Writes One => strings::append,
        "strlen" 2 Reads One => strings::strlen,
        "getrange" 4 Reads One => strings::getrange,
        "substr" 4 Reads One => strings::getrange,
        "setrange" 4 Writes One => strings::setrange,
        "lcs" -3 Reads Two => common_subsequence::lcs,
    } },
    Family { name: "Counters", commands: table! {
        "incr" 2 Writes One => counters::incr,
        "decr" 2 Writes One => counters::decr,
        "incrby" 3 Writes One => counters::incrby,
        "decrby" 3 Writes One => counters::decrby,
        "incrbyfloat" 3 Writes One => counters::incrbyfloat,
    } },
    Family { name: "Lifetimes", commands: table! {
        "expire" -3 Writes One => lifetimes::expire,
        "pexpire" -3 Writes One => lifetimes::pexpire,
        "expireat" -3 Writes One => lifetimes::expireat,
        "pexpireat" -3 Writes One => lifetimes::pexpireat,
        "persist" 2 Writes One => lifetimes::persist,
        "ttl" 2 Reads One => lifetimes::ttl,
        "pttl" 2 Reads One => lifetimes::pttl,
        "expiretime" 2 Reads One => lifetimes::expiretime,
        "pexpiretime" 2 Reads One => lifetimes::pexpiretime,
    } },
    Family { name: "Keys", commands: table! {
        "del" -2 Writes All / Sum => keys::del,
        "unlink" -2 Writes All / Sum => keys::del,
        "exists" -2 Reads All / Sum => keys::exists,
        "touch" -2 Reads All / Sum => keys::exists,
        "type" 2 Reads One => keys::type_of,
        "rename" 3 Writes Two => keys::rename,
        "renamenx" 3 Writes Two => keys::renamenx,
        "copy" -3 Writes Two => keys::copy,
        "object" -2 Reads Second => keys::object,
        "memory" -2 Reads Second => keys::memory,
        "sort" -2 Writes OneAndStore => sort::sort,
        "sort_ro" -2 Reads One => sort::sort_ro,
    } },
    Family { name: "Databases", commands: table! {
        "scan" -2 Reads Every => listings::scan,
        "keys" 2 Reads Every => listings::keys,
        "randomkey" 1 Reads Every => listings::randomkey,
        "dbsize" 1 Reads Every => listings::dbsize,
        "flushdb" -1 Writes Every => listings::flushdb,
    } },
    Family { name: "Hashes", commands: table! {
        "hset" -4 Writes One => hashes::hset,
        "hmset" -4 Writes One => hashes::hmset,
        "hsetnx" 4 Writes One => hashes::hsetnx,
        "hget" 3 Reads One => hashes::hget,
        "hmget" -3 Reads One => hashes::hmget,
        "hgetall" 2 Reads One => hashes::hgetall,
        "hkeys" 2 Reads One => hashes::hkeys,
        "hvals" 2 Reads One => hashes::hvals,
        "hlen" 2 Reads One => hashes::hlen,
        "hexists" 3 Reads One => hashes::hexists,
        "hstrlen" 3 Reads One => hashes::hstrlen,
        "hdel" -3 Writes One => hashes::hdel,
        "hincrby" 4 Writes One => hashes::hincrby,
        "hincrbyfloat" 4 Writes One => hashes::hincrbyfloat,
        "hrandfield" -2 Reads One => hashes::hrandfield,
        "hscan" -3 Reads One => hashes::hscan,
    } },
    Family { name: "Lists", commands: table! {
        "lpush" -3 Writes One => lists::lpush,
        "rpush" -3 Writes One => lists::rpush,
        "lpushx" -3 Writes One => lists::lpushx,
        "rpushx" -3 Writes One => lists::rpushx,
        "lpop" -2 Writes One => lists::lpop,
        "rpop" -2 Writes One => lists::rpop,
        "lmpop" -4 Writes Counted => pops::lmpop,
        "lmove" 5 Writes Two => lists::lmove,
        "rpoplpush" 3 Writes Two => lists::rpoplpush,
        "llen" 2 Reads One => lists::llen,
        "lindex" 3 Reads One => lists::lindex,
        "lrange" 4 Reads One => lists::lrange,
        "lpos" -3 Reads One => lists::lpos,
        "lset" 4 Writes One => lists::lset,
        "linsert" 5 Writes One => lists::linsert,
        "lrem" 4 Writes One => lists::lrem,
        "ltrim" 4 Writes One => lists::ltrim,
    } },
    Family { name: "Sets", commands: table! {
        "sadd" -3 Writes One => sets::sadd,
        "srem" -3 Writes One => sets::srem,
        "smove" 4 Writes Two => sets::smove,
        "spop" -2 Writes One => sets::spop,
        "scard" 2 Reads One => sets::scard,
        "sismember" 3 Reads One => sets::sismember,
        "smismember" -3 Reads One => sets::smismember,
        "smembers" 2 Reads One => sets::smembers,
        "srandmember" -2 Reads One => sets::srandmember,
        "sscan" -3 Reads One => sets::sscan,
        "sinter" -2 Reads All => algebra::sinter,
        "sunion" -2 Reads All => algebra::sunion,
        "sdiff" -2 Reads All => algebra::sdiff,
        "sintercard" -3 Reads Counted => algebra::sintercard,
        "sinterstore" -3 Writes All => algebra::sinterstore,
        "sunionstore" -3 Writes All => algebra::sunionstore,
        "sdiffstore" -3 Writes All => algebra::sdiffstore,
    } },
    Family { name: "Sorted sets", commands: table! {
        "zadd" -4 Writes One => sorted_sets::zadd,
        "zincrby" 4 Writes One => sorted_sets::zincrby,
        "zrem" -3 Writes One => sorted_sets::zrem,
        "zcard" 2 Reads One => sorted_sets::zcard,
        "zscore" 3 Reads One => sorted_sets::zscore,
        "zmscore" -3 Reads One => sorted_sets::zmscore,
        "zrank" 3 Reads One => sorted_sets::zrank,
        "zrevrank" 3 Reads One => sorted_sets::zrevrank,
        "zpopmin" -2 Writes One => sorted_sets::zpopmin,
        "zpopmax" -2 Writes One => sorted_sets::zpopmax,
        "zmpop" -4 Writes Counted => pops::zmpop,
        "zrandmember" -2 Reads One => sorted_sets::zrandmember,
        "zscan" -3 Reads One => sorted_sets::zscan,
        "zrange" -4 Reads One => sorted_ranges::zrange,
        "zrevrange" -4 Reads One => sorted_ranges::zrevrange,
        "zrangebyscore" -4 Reads One => sorted_ranges::zrangebyscore,
        "zrevrangebyscore" -4 Reads One => sorted_ranges::zrevrangebyscore,
        "zrangebylex" -4 Reads One => sorted_ranges::zrangebylex,
        "zrevrangebylex" -4 Reads One => sorted_ranges::zrevrangebylex,
        "zrangestore" -5 Writes Two => sorted_ranges::zrangestore,
        "zcount" 4 Reads One => sorted_ranges::zcount,
        "zlexcount" 4 Reads One => sorted_ranges::zlexcount,
        "zremrangebyrank" 4 Writes One => sorted_ranges::zremrangebyrank,
        "zremrangebyscore" 4 Writes One => sorted_ranges::zremrangebyscore,
        "zremrangebylex" 4 Writes One => sorted_ranges::zremrangebylex,
        "zinter" -3 Reads Counted => algebra::zinter,
        "zunion" -3 Reads Counted => algebra::zunion,
        "zdiff" -3 Reads Counted => algebra::zdiff,
        "zintercard" -3 Reads Counted => algebra::zintercard,
        "zinterstore" -4 Writes OneAndCounted => algebra::zinterstore,
        "zunionstore" -4 Writes OneAndCounted => algebra::zunionstore,
        "zdiffstore" -4 Writes OneAndCounted => algebra::zdiffstore,
    } },
    Family { name: "Blocking pops", commands: table! {
        "blpop" -3 Blocks AllButLast => pops::blpop,
        "brpop" -3 Blocks AllButLast => pops::brpop,
        "blmpop" -5 Blocks CountedLater => pops::blmpop,
        "blmove" 6 Blocks Two => pops::blmove,
        "brpoplpush" 4 Blocks Two => pops::brpoplpush,
        "bzpopmin" -3 Blocks AllButLast => pops::bzpopmin,
        "bzpopmax" -3 Blocks AllButLast => pops::bzpopmax,
        "bzmpop" -5 Blocks CountedLater => pops::bzmpop,
    } },
    Family { name: "Scripts", commands: table! {
        "eval" -3 Writes CountedLater => scripts::eval,
        "evalsha" -3 Writes CountedLater => scripts::evalsha,
        "eval_ro" -3 Reads CountedLater => scripts::eval_ro,
        "evalsha_ro" -3 Reads CountedLater => scripts::evalsha,
    } },
];

/// What only a front sends, as a part of some other command.
pub const ERRANDS: &[Command] = table! {
    "revision" 2 Reads One => errands::revision,
    "unchanged" 3 Reads One => errands::unchanged,
    "await list" -2 Reads All => errands::await_list,
    "await zset" -2 Reads All => errands::await_sorted_set,
    "census" 2 Reads Every => errands::census,
    "keep" -3 Writes One => errands::keep,
    "skip revisions" 2 Writes No => errands::skip_revisions,
};

static BY_NAME: LazyLock<HashMap<&[u8], &Command>> =
    LazyLock::new(|| Command::all().map(|it| (it.name.as_bytes(), it)).collect());

impl Command {
    /// All that clients may send.
    pub fn all() -> impl Iterator<Item = &'static Command> {
        FAMILIES.iter().flat_map(|it| it.commands)
    }

    /// The one with this name, in either case.
    pub fn named(name: &[u8]) -> Option<&'static Command> {
        let mut buffer = [0; 24];
        let lower = buffer.get_mut(..name.len())?;
        lower.iter_mut().zip(name).for_each(|(to, from)| *to = from.to_ascii_lowercase());
        BY_NAME.get(&*lower).copied()
    }

    /// The [errand](ERRANDS) with this name.
    pub fn errand(name: &[u8]) -> Option<&'static Command> {
        ERRANDS.iter().find(|it| it.name.as_bytes() == name)
    }
}
