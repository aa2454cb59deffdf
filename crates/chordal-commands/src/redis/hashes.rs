//! Hashes. A field's entry has a serial number, as a varint, before its value, and the tree's note is the
//! last. Redis lists a small hash in the order in which its fields were added, and programs come to rely on that.

use bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};

use super::collection::Collection;
use super::counters;
use super::database::{Args, Database};
use super::members::{self, Member, key_of};
use super::reply::{Answer, OK, Reply, count, error, integer, optional, values, wrong_arity};
use crate::{Kind, number};

pub(super) fn hset(database: &mut Database, args: Args) -> Answer {
    set_all(database, "hset", args)
}

pub(super) fn hmset(database: &mut Database, args: Args) -> Answer {
    set_all(database, "hmset", args).map(|_| OK)
}

pub(super) fn hsetnx(database: &mut Database, args: Args) -> Answer {
    match open(database, args[0])?.has(database, args[1]) {
        true => Ok(count(0)),
        false => hset(database, args),
    }
}

pub(super) fn hget(database: &mut Database, args: Args) -> Answer {
    Ok(optional(value_at(database, args)?))
}

pub(super) fn hmget(database: &mut Database, args: Args) -> Answer {
    let hash = open(database, args[0])?;
    let found = args[1..].iter().map(|field| optional(hash.get(database, field).map(value_in)));
    Ok(Reply::Array(found.collect()))
}

pub(super) fn hgetall(database: &mut Database, args: Args) -> Answer {
    let pairs = all(database, args[0])?.map(|(field, value)| [field, value].map(Reply::Bulk));
    Ok(Reply::Map(pairs.collect()))
}

pub(super) fn hkeys(database: &mut Database, args: Args) -> Answer {
    Ok(values(all(database, args[0])?.map(|(field, _)| field)))
}

pub(super) fn hvals(database: &mut Database, args: Args) -> Answer {
    Ok(values(all(database, args[0])?.map(|(_, value)| value)))
}

pub(super) fn hlen(database: &mut Database, args: Args) -> Answer {
    Ok(count(open(database, args[0])?.len()))
}

pub(super) fn hexists(database: &mut Database, args: Args) -> Answer {
    Ok(count(open(database, args[0])?.has(database, args[1])))
}

pub(super) fn hstrlen(database: &mut Database, args: Args) -> Answer {
    Ok(count(value_at(database, args)?.map_or(0, |it| it.len())))
}

pub(super) fn hdel(database: &mut Database, args: Args) -> Answer {
    let mut hash = open(database, args[0])?;
    let removed = args[1..].iter().filter(|it| hash.tree.remove(&mut database.pager, &key_of(it)));
    let removed = removed.count();
    hash.save(database);
    Ok(count(removed))
}

pub(super) fn hincrby(database: &mut Database, args: Args) -> Answer {
    let amount = integer(args[2])?;
    let before = value_at(database, args)?.map_or(Some(0), |it| number(&it));
    let sum = counters::sum(before.ok_or_else(|| error("hash value is not an integer"))?, amount)?;
    hset(database, &[args[0], args[1], itoa::Buffer::new().format(sum).as_bytes()])?;
    Ok(Reply::Integer(sum))
}

pub(super) fn hincrbyfloat(database: &mut Database, args: Args) -> Answer {
    let amount = counters::finite_float(args[2])?;
    let before = counters::float(value_at(database, args)?.as_deref().unwrap_or(b"0"));
    let sum = counters::float_sum(before.map_err(|_| error("hash value is not a float"))?, amount)?;
    hset(database, &[args[0], args[1], sum.as_bytes()])?;
    Ok(Reply::Bulk(sum.into()))
}

pub(super) fn hrandfield(database: &mut Database, args: Args) -> Answer {
    members::random(
        database,
        Kind::Hash,
        args,
        Some(("withvalues", |it| Reply::Bulk(value_in(it)))),
    )
}

pub(super) fn hscan(database: &mut Database, args: Args) -> Answer {
    members::scan(database, Kind::Hash, args, |fields| {
        in_order(fields).map(|(field, value)| (field, Some(value))).collect()
    })
}

/// The value of the field `args[1]` in the hash `args[0]`.
pub(super) fn value_at(database: &mut Database, args: Args) -> Answer<Option<Bytes>> {
    Ok(open(database, args[0])?.get(database, args[1]).map(value_in))
}

fn open<'a>(database: &mut Database, name: &'a [u8]) -> Answer<Collection<'a>> {
    Collection::open(database, Kind::Hash, name)
}

fn set_all(database: &mut Database, command: &str, args: Args) -> Answer {
    let (pairs, []) = args[1..].as_chunks() else { return Err(wrong_arity(command)) };
    let mut hash = open(database, args[0])?;
    let (before, mut entry) = (hash.len(), Vec::new());
    for [field, value] in pairs {
        let key = key_of(field);
        let Some(path) = hash.tree.seek(&mut database.pager, &key) else { continue };
        let serial = hash.tree.value_at(&mut database.pager, &path).map(|it| serial_in(&it));
        entry.clear();
        hash.tree.note += u64::from(serial.is_none());
        encode_varint(serial.unwrap_or(hash.tree.note), &mut entry);
        entry.extend_from_slice(value);
        hash.tree.put_at(&mut database.pager, path, &key, &entry);
    }
    let added = hash.len() - before;
    hash.save(database);
    Ok(count(added))
}

fn all(database: &mut Database, name: &[u8]) -> Answer<impl Iterator<Item = Member> + use<>> {
    Ok(in_order(open(database, name)?.members(database)))
}

fn in_order(mut fields: Vec<Member>) -> impl Iterator<Item = Member> {
    fields.sort_by_cached_key(|(_, entry)| serial_in(entry));
    fields.into_iter().map(|(field, entry)| (field, value_in(entry)))
}

fn serial_in(mut entry: &[u8]) -> u64 {
    decode_varint(&mut entry).unwrap_or(0)
}

fn value_in(mut entry: Bytes) -> Bytes {
    _ = decode_varint(&mut entry);
    entry
}
