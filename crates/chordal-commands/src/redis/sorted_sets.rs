//! Sorted sets. A member has two entries: one by its hash, whose value is its score, and one in the
//! set's order. Those come first in the tree, so a member's rank is that of its entry.
//!
//! The members of a range are scattered among the hashes. So when a long range is removed, their entries
//! there are left *stale*, and later writes clear them away. The tree's note is their number.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::collection::{Collection, pop_count};
use super::database::{Args, Database, is};
use super::floats;
use super::members::{self, key_by_score, key_of};
use super::reply::{Answer, Reply, count, error, syntax_error};
use crate::Kind;

/// A range of more members than this leaves stale entries.
const LONG_RANGE: u64 = 64;
const SIGN: u64 = 1 << 63;

pub(super) type Scored = (Bytes, f64);

pub(super) fn zadd(database: &mut Database, args: Args) -> Answer {
    const OPTIONS: [&str; 6] = ["nx", "xx", "gt", "lt", "ch", "incr"];
    let is_option = |word: &&&[u8]| OPTIONS.iter().any(|it| is(word, it));
    let (options, pairs) = args[1..].split_at(args[1..].iter().take_while(is_option).count());
    let [nx, xx, gt, lt, ch, incr] = OPTIONS.map(|it| options.iter().any(|word| is(word, it)));
    let (pairs @ [_, ..], []) = pairs.as_chunks() else { return Err(syntax_error()) };
    if nx && xx {
        return Err(error("XX and NX options at the same time are not compatible"));
    } else if (nx && (gt || lt)) || (gt && lt) {
        return Err(error("GT, LT, and/or NX options at the same time are not compatible"));
    } else if incr && pairs.len() > 1 {
        return Err(error("INCR option supports a single increment-element pair"));
    }
    let scores: SmallVec<[_; 4]> = pairs.iter().map(|[it, _]| float(it)).collect::<Answer<_>>()?;
    let (mut set, mut counted, mut last) = (open(database, args[0])?, 0, None);
    for (given, [_, member]) in scores.into_iter().zip(pairs) {
        let old = score_of(database, &set, member);
        let score = old.filter(|_| incr).map_or(given, |old| old + given);
        if old.is_some() && !nx && score.is_nan() {
            return Err(error("resulting score is not a number (NaN)"));
        } else if old.map_or(xx, |old| nx || (gt && score <= old) || (lt && score >= old)) {
            continue;
        } else if old != Some(score) {
            old.inspect(|old| _ = set.tree.remove(&mut database.pager, &ordered(*old, member)));
            if old.is_none() && set.stale() > 0 {
                set.tree.note -= u64::from(set.tree.remove(&mut database.pager, &key_of(member)));
            }
            add(database, &mut set, member, score);
            counted += u64::from(ch || old.is_none());
        }
        last = Some(score);
    }
    tidy(database, &mut set, pairs.len() as u64);
    set.save(database);
    Ok(if incr { last.map_or(Reply::Nil, Reply::Double) } else { count(counted) })
}

pub(super) fn zincrby(database: &mut Database, args: Args) -> Answer {
    zadd(database, &[args[0], b"incr", args[1], args[2]])
}

pub(super) fn zrem(database: &mut Database, args: Args) -> Answer {
    let (mut set, mut removed) = (open(database, args[0])?, 0);
    for member in &args[1..] {
        if let Some(score) = score_of(database, &set, member) {
            set.tree.remove(&mut database.pager, &ordered(score, member));
            removed += u64::from(set.tree.remove(&mut database.pager, &key_of(member)));
        }
    }
    set.save(database);
    Ok(count(removed))
}

pub(super) fn zcard(database: &mut Database, args: Args) -> Answer {
    Ok(count(open(database, args[0])?.len()))
}

pub(super) fn zscore(database: &mut Database, args: Args) -> Answer {
    let set = open(database, args[0])?;
    Ok(score_of(database, &set, args[1]).map_or(Reply::Nil, Reply::Double))
}

pub(super) fn zmscore(database: &mut Database, args: Args) -> Answer {
    let set = open(database, args[0])?;
    let scores = args[1..].iter().map(|member| score_of(database, &set, member));
    Ok(Reply::Array(scores.map(|it| it.map_or(Reply::Nil, Reply::Double)).collect()))
}

pub(super) fn zrank(database: &mut Database, args: Args) -> Answer {
    rank(database, args, false)
}

pub(super) fn zrevrank(database: &mut Database, args: Args) -> Answer {
    rank(database, args, true)
}

pub(super) fn zpopmin(database: &mut Database, args: Args) -> Answer {
    pop(database, args, false)
}

pub(super) fn zpopmax(database: &mut Database, args: Args) -> Answer {
    pop(database, args, true)
}

pub(super) fn zrandmember(database: &mut Database, args: Args) -> Answer {
    let show = |entry: Bytes| Reply::Double(score_in(&entry));
    members::random(database, Kind::SortedSet, args, Some(("withscores", show)))
}

pub(super) fn zscan(database: &mut Database, args: Args) -> Answer {
    members::scan(database, Kind::SortedSet, args, |mut members| {
        members.sort_unstable_by(|a, b| (&a.1, &a.0).cmp(&(&b.1, &b.0)));
        let text = |entry: Bytes| Some(floats::text(score_in(&entry)).into());
        members.into_iter().map(|(member, entry)| (member, text(entry))).collect()
    })
}

pub(super) fn open<'a>(database: &mut Database, name: &'a [u8]) -> Answer<Collection<'a>> {
    Collection::open(database, Kind::SortedSet, name)
}

pub(super) fn score_of(database: &mut Database, set: &Collection, member: &[u8]) -> Option<f64> {
    set.get(database, member).map(|entry| score_in(&entry))
}

pub(super) fn at_ranks(
    database: &mut Database,
    set: &Collection,
    ranks: Range<u64>,
) -> Vec<Scored> {
    let members = set.at_ranks(database, ranks).into_iter();
    members.map(|(member, entry)| (member, score_in(&entry))).collect()
}

pub(super) fn remove_ranks(database: &mut Database, mut set: Collection, ranks: Range<u64>) {
    if ranks == (0..set.len()) {
        return set.delete(database);
    }
    if ranks.end - ranks.start > LONG_RANGE {
        set.tree.note += ranks.end - ranks.start;
    } else {
        for (member, _) in set.at_ranks(database, ranks.clone()) {
            set.tree.remove(&mut database.pager, &key_of(&member));
        }
    }
    set.tree.remove_ranks(&mut database.pager, ranks);
    set.save(database);
}

/// Takes up to `count` of the lowest or the highest members, and returns them with their scores.
pub(super) fn take(
    database: &mut Database,
    name: &[u8],
    is_max: bool,
    count: u64,
) -> Answer<Vec<[Reply; 2]>> {
    let set = open(database, name)?;
    let ranks = set.edge(is_max, count);
    let mut taken = at_ranks(database, &set, ranks.clone());
    remove_ranks(database, set, ranks);
    if is_max {
        taken.reverse();
    }
    Ok(taken.into_iter().map(pair).collect())
}

/// Puts these members in place of whatever the key holds, and returns their count.
pub(super) fn store(database: &mut Database, name: &[u8], members: Vec<Scored>) -> Reply {
    let mut set = Collection::replace(database, Kind::SortedSet, name);
    members.iter().for_each(|(member, score)| add(database, &mut set, member, *score));
    set.save(database)
}

pub(super) fn listed(members: Vec<Scored>, with_scores: bool) -> Reply {
    match with_scores {
        true => Reply::Pairs(members.into_iter().map(pair).collect()),
        false => Reply::Array(members.into_iter().map(|(it, _)| Reply::Bulk(it)).collect()),
    }
}

/// The key of a member's entry in the set's order.
pub(super) fn ordered(score: f64, member: &[u8]) -> SmallVec<[u8; 64]> {
    key_by_score(&sortable(score).to_be_bytes(), member)
}

/// A key above those of all members with this score, and below the rest.
pub(super) fn beyond(score: f64) -> SmallVec<[u8; 64]> {
    key_by_score(&sortable(score).saturating_add(1).to_be_bytes(), &[])
}

pub(super) fn score_in(entry: &[u8]) -> f64 {
    let bits = entry.first_chunk().map_or(SIGN, |it| u64::from_be_bytes(*it));
    f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN })
}

/// A number that is in the same order as the scores. Both zeros are one.
fn sortable(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

/// It must have no entry in the set's order.
fn add(database: &mut Database, set: &mut Collection, member: &[u8], score: f64) {
    set.tree.put(&mut database.pager, &key_of(member), &sortable(score).to_be_bytes());
    set.tree.put(&mut database.pager, &ordered(score, member), &[]);
}

/// While many entries are stale, looks at four for each member that has been written, and drops the stale ones.
fn tidy(database: &mut Database, set: &mut Collection, written: u64) {
    if set.stale() > set.len() / 4 && set.tree.is_changed() {
        let count = (4 * written).min(set.stale()).min(4096);
        let first = set.len() + database.random.u64(..=set.len() + set.stale() - count);
        for (member, value) in set.at_ranks(database, first..first + count) {
            if set.is_stale(database, &member, &value) {
                set.tree.note -= u64::from(set.tree.remove(&mut database.pager, &key_of(&member)));
            }
        }
    }
}

fn float(word: &[u8]) -> Answer<f64> {
    floats::exact(word).ok_or_else(|| error("value is not a valid float"))
}

fn pair((member, score): Scored) -> [Reply; 2] {
    [Reply::Bulk(member), Reply::Double(score)]
}

fn rank(database: &mut Database, args: Args, is_reversed: bool) -> Answer {
    let set = open(database, args[0])?;
    let Some(score) = score_of(database, &set, args[1]) else { return Ok(Reply::Nil) };
    let rank = set.tree.rank_of(&mut database.pager, &ordered(score, args[1]));
    Ok(count(if is_reversed { set.len().saturating_sub(rank + 1) } else { rank }))
}

fn pop(database: &mut Database, args: Args, is_max: bool) -> Answer {
    let wanted = pop_count(args, syntax_error)?;
    let taken = take(database, args[0], is_max, wanted.unwrap_or(1))?;
    Ok(if wanted.is_some() { Reply::Pairs(taken) } else { Reply::Array(taken.into_flattened()) })
}
