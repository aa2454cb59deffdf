//! Sets. A member's entry has no value.

use bytes::Bytes;

use super::collection::{Collection, pop_count};
use super::database::{Args, Database};
use super::members::{self, Member, key_of};
use super::reply::{Answer, Reply, count, optional, syntax_error};
use crate::{Kind, number};

/// Redis lists a set of up to this many whole numbers in their order.
const FEW_NUMBERS: usize = 512;

pub(super) fn sadd(database: &mut Database, args: Args) -> Answer {
    let mut set = open(database, args[0])?;
    let added = args[1..].iter().filter(|member| add(database, &mut set, member)).count();
    set.save(database);
    Ok(count(added))
}

pub(super) fn srem(database: &mut Database, args: Args) -> Answer {
    let mut set = open(database, args[0])?;
    let removed = args[1..].iter().filter(|member| remove(database, &mut set, member)).count();
    set.save(database);
    Ok(count(removed))
}

pub(super) fn smove(database: &mut Database, args: Args) -> Answer {
    let (from, to, member) = (args[0], args[1], args[2]);
    let source = open(database, from)?;
    let is_there =
        !source.is_empty() && open(database, to).map(|_| source.has(database, member))?;
    if is_there && from != to {
        srem(database, &[from, member])?;
        sadd(database, &[to, member])?;
    }
    Ok(count(is_there))
}

pub(super) fn spop(database: &mut Database, args: Args) -> Answer {
    let wanted = pop_count(args, syntax_error)?;
    let mut set = open(database, args[0])?;
    let mut drawn = names(set.sample(database, wanted.unwrap_or(1) as i64));
    drawn.iter().for_each(|member| _ = remove(database, &mut set, member));
    set.save(database);
    Ok(if wanted.is_some() { listed(drawn) } else { optional(drawn.pop()) })
}

pub(super) fn scard(database: &mut Database, args: Args) -> Answer {
    Ok(count(open(database, args[0])?.len()))
}

pub(super) fn sismember(database: &mut Database, args: Args) -> Answer {
    Ok(count(open(database, args[0])?.has(database, args[1])))
}

pub(super) fn smismember(database: &mut Database, args: Args) -> Answer {
    let set = open(database, args[0])?;
    Ok(Reply::Array(args[1..].iter().map(|member| count(set.has(database, member))).collect()))
}

pub(super) fn smembers(database: &mut Database, args: Args) -> Answer {
    Ok(listed(names(open(database, args[0])?.members(database))))
}

pub(super) fn srandmember(database: &mut Database, args: Args) -> Answer {
    members::random(database, Kind::Set, args, None)
}

pub(super) fn sscan(database: &mut Database, args: Args) -> Answer {
    members::scan(database, Kind::Set, args, |members| {
        in_order(names(members)).into_iter().map(|member| (member, None)).collect()
    })
}

/// Returns whether it is new.
pub(super) fn add(database: &mut Database, set: &mut Collection, member: &[u8]) -> bool {
    let key = key_of(member);
    let path = set.tree.seek(&mut database.pager, &key).filter(|it| !it.has_entry());
    path.map(|path| set.tree.put_at(&mut database.pager, path, &key, &[])).is_some()
}

pub(super) fn listed(members: Vec<Bytes>) -> Reply {
    Reply::Set(in_order(members).into_iter().map(Reply::Bulk).collect())
}

pub(super) fn names(members: Vec<Member>) -> Vec<Bytes> {
    members.into_iter().map(|(member, _)| member).collect()
}

fn open<'a>(database: &mut Database, name: &'a [u8]) -> Answer<Collection<'a>> {
    Collection::open(database, Kind::Set, name)
}

fn remove(database: &mut Database, set: &mut Collection, member: &[u8]) -> bool {
    set.tree.remove(&mut database.pager, &key_of(member))
}

fn in_order(mut members: Vec<Bytes>) -> Vec<Bytes> {
    if members.len() <= FEW_NUMBERS {
        members.sort_by_cached_key(|it| number(it));
    }
    members
}
