//! Lists. An element's entry has no key, and is found by its rank.

use std::ops::Range;

use bytes::Bytes;

use super::collection::{Collection, pop_count};
use super::database::{Args, Database, either, is, next};
use super::members::signed_count;
use super::reply::{
    Answer, OK, Reply, at_least, count, error, integer, optional, syntax_error, values, wrong_arity,
};
use crate::Kind;

/// A search reads this many elements at a time, so that an early match is cheap.
const CHUNK: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Left,
    Right,
}

impl End {
    pub fn named(word: &[u8]) -> Answer<End> {
        Ok(if either(word, ["left", "right"])? { End::Right } else { End::Left })
    }
}

pub(super) fn lpush(database: &mut Database, args: Args) -> Answer {
    push(database, args, End::Left, true)
}

pub(super) fn rpush(database: &mut Database, args: Args) -> Answer {
    push(database, args, End::Right, true)
}

pub(super) fn lpushx(database: &mut Database, args: Args) -> Answer {
    push(database, args, End::Left, false)
}

pub(super) fn rpushx(database: &mut Database, args: Args) -> Answer {
    push(database, args, End::Right, false)
}

pub(super) fn lpop(database: &mut Database, args: Args) -> Answer {
    pop(database, "lpop", args, End::Left)
}

pub(super) fn rpop(database: &mut Database, args: Args) -> Answer {
    pop(database, "rpop", args, End::Right)
}

pub(super) fn lmove(database: &mut Database, args: Args) -> Answer {
    let ends = [End::named(args[2])?, End::named(args[3])?];
    move_one(database, args[0], args[1], ends)
}

pub(super) fn rpoplpush(database: &mut Database, args: Args) -> Answer {
    move_one(database, args[0], args[1], [End::Right, End::Left])
}

pub(super) fn llen(database: &mut Database, args: Args) -> Answer {
    Ok(count(open(database, args[0])?.len()))
}

pub(super) fn lindex(database: &mut Database, args: Args) -> Answer {
    let list = open(database, args[0])?;
    let index = if list.is_empty() { 0 } else { integer(args[1])? };
    Ok(optional(elements(database, &list, list.ranks(index, index)).pop()))
}

pub(super) fn lrange(database: &mut Database, args: Args) -> Answer {
    let (first, last) = (integer(args[1])?, integer(args[2])?);
    let list = open(database, args[0])?;
    Ok(values(elements(database, &list, list.ranks(first, last))))
}

pub(super) fn lpos(database: &mut Database, args: Args) -> Answer {
    let (mut options, mut nth, mut wanted, mut reach) = (&args[2..], 1, None, 0);
    while let Ok(option) = next(&mut options) {
        let value = next(&mut options)?;
        match option {
            _ if is(option, "rank") => nth = signed_count(value)?,
            _ if is(option, "count") => {
                wanted = Some(at_least(0, value, "COUNT can't be negative")?)
            }
            _ if is(option, "maxlen") => reach = at_least(0, value, "MAXLEN can't be negative")?,
            _ => return Err(syntax_error()),
        }
        if nth == 0 {
            return Err(error(
                "RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list",
            ));
        }
    }
    let (list, or_all) = (open(database, args[0])?, |it| if it == 0 { u64::MAX } else { it });
    let found = search(database, &list, args[1], nth < 0, or_all(reach));
    let mut found = found.skip(nth.unsigned_abs() as usize - 1).map(count);
    Ok(match wanted {
        Some(wanted) => Reply::Array(found.take(or_all(wanted) as usize).collect()),
        None => found.next().unwrap_or(Reply::Nil),
    })
}

pub(super) fn lset(database: &mut Database, args: Args) -> Answer {
    let mut list = open(database, args[0])?;
    let index = if list.is_empty() { Err(error("no such key")) } else { integer(args[1]) }?;
    let rank = list.ranks(index, index).next().ok_or_else(|| error("index out of range"))?;
    if let Some(path) = list.tree.seek_rank(&mut database.pager, rank) {
        list.tree.put_at(&mut database.pager, path, &[], args[2]);
    }
    list.save(database);
    Ok(OK)
}

pub(super) fn linsert(database: &mut Database, args: Args) -> Answer {
    let is_after = either(args[1], ["before", "after"])?;
    let mut list = open(database, args[0])?;
    let Some(pivot) = search(database, &list, args[2], false, u64::MAX).next() else {
        return Ok(count(if list.is_empty() { 0 } else { -1 }));
    };
    list.tree.insert(&mut database.pager, pivot + u64::from(is_after), args[3]);
    Ok(list.save(database))
}

pub(super) fn lrem(database: &mut Database, args: Args) -> Answer {
    let wanted = integer(args[1])?;
    let mut list = open(database, args[0])?;
    let most = if wanted == 0 { usize::MAX } else { wanted.unsigned_abs() as usize };
    let mut ranks =
        Vec::from_iter(search(database, &list, args[2], wanted < 0, u64::MAX).take(most));
    ranks.sort_unstable();
    for run in ranks.chunk_by(|a, b| a + 1 == *b).rev() {
        list.tree.remove_ranks(&mut database.pager, run[0]..run[0] + run.len() as u64);
    }
    list.save(database);
    Ok(count(ranks.len()))
}

pub(super) fn ltrim(database: &mut Database, args: Args) -> Answer {
    let (first, last) = (integer(args[1])?, integer(args[2])?);
    let mut list = open(database, args[0])?;
    let (kept, len) = (list.ranks(first, last), list.len());
    if kept.is_empty() {
        list.delete(database);
    } else {
        list.tree.remove_ranks(&mut database.pager, kept.end..len);
        list.tree.remove_ranks(&mut database.pager, 0..kept.start);
        list.save(database);
    }
    Ok(OK)
}

/// Takes up to `count` elements off one end. There is no answer if the key is absent.
pub(super) fn take(
    database: &mut Database,
    name: &[u8],
    end: End,
    count: u64,
) -> Answer<Option<Vec<Bytes>>> {
    let mut list = open(database, name)?;
    let taken = (!list.is_empty()).then(|| take_from(database, &mut list, end, count));
    list.save(database);
    Ok(taken)
}

pub(super) fn elements(
    database: &mut Database,
    list: &Collection,
    ranks: Range<u64>,
) -> Vec<Bytes> {
    list.tree.entries(&mut database.pager, ranks).into_iter().map(|it| it.value).collect()
}

pub(super) fn add(database: &mut Database, list: &mut Collection, end: End, element: &[u8]) {
    let rank = if end == End::Left { 0 } else { list.len() };
    list.tree.insert(&mut database.pager, rank, element);
}

fn open<'a>(database: &mut Database, name: &'a [u8]) -> Answer<Collection<'a>> {
    Collection::open(database, Kind::List, name)
}

fn push(database: &mut Database, args: Args, end: End, may_create: bool) -> Answer {
    let mut list = open(database, args[0])?;
    if may_create || !list.is_empty() {
        args[1..].iter().for_each(|element| add(database, &mut list, end, element));
    }
    Ok(list.save(database))
}

fn pop(database: &mut Database, command: &str, args: Args, end: End) -> Answer {
    let wanted = pop_count(args, || wrong_arity(command))?;
    let taken = take(database, args[0], end, wanted.unwrap_or(1))?;
    Ok(match wanted {
        Some(_) => taken.map_or(Reply::NilArray, values),
        None => optional(taken.and_then(|mut it| it.pop())),
    })
}

fn take_from(database: &mut Database, list: &mut Collection, end: End, count: u64) -> Vec<Bytes> {
    let ranks = list.edge(end == End::Right, count);
    let mut taken = elements(database, list, ranks.clone());
    list.tree.remove_ranks(&mut database.pager, ranks);
    if end == End::Right {
        taken.reverse();
    }
    taken
}

fn move_one(database: &mut Database, from: &[u8], to: &[u8], [off, onto]: [End; 2]) -> Answer {
    let mut source = open(database, from)?;
    let mut other = (from != to && !source.is_empty()).then(|| open(database, to)).transpose()?;
    let Some(element) = take_from(database, &mut source, off, 1).pop() else {
        return Ok(Reply::Nil);
    };
    add(database, other.as_mut().unwrap_or(&mut source), onto, &element);
    [source].into_iter().chain(other).for_each(|list| _ = list.save(database));
    Ok(Reply::Bulk(element))
}

/// The ranks at which `element` is, among the first or the last `reach`.
fn search(
    database: &mut Database,
    list: &Collection,
    element: &[u8],
    is_backwards: bool,
    reach: u64,
) -> impl Iterator<Item = u64> {
    let mut left = list.edge(is_backwards, reach);
    let chunks = std::iter::from_fn(move || {
        let size = Some(CHUNK.min(left.end - left.start)).filter(|it| *it > 0)?;
        let start = if is_backwards { left.end - size } else { left.start };
        left = if is_backwards { left.start..start } else { start + size..left.end };
        let chunk = elements(database, list, start..start + size);
        let matches = (start..).zip(chunk).filter(|(_, it)| it == element);
        let mut ranks = Vec::from_iter(matches.map(|(rank, _)| rank));
        if is_backwards {
            ranks.reverse();
        }
        database.pager.spend(0).then_some(ranks)
    });
    chunks.flatten()
}
