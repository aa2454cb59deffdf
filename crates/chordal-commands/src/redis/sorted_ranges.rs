//! The commands about a range of a sorted set: by rank, by score, or by the members' bytes.

use std::ops::Range;

use super::collection::Collection;
use super::database::{Args, Database, is, next};
use super::floats;
use super::reply::{Answer, count, error, integer, syntax_error};
use super::sorted_sets::{self, Scored, at_ranks, beyond, listed, open, ordered};

#[derive(Clone, Copy, PartialEq)]
enum By {
    Rank,
    Score,
    Lex,
}

/// A place between members.
#[derive(Clone, Copy)]
enum Bound<'a> {
    Start,
    End,
    /// With each, whether the place is after that and not before.
    Score(f64, bool),
    Member(&'a [u8], bool),
}

enum Bounds<'a> {
    Ranks(i64, i64),
    Between([Bound<'a>; 2]),
}

/// What ZRANGE leaves to its options, and its older relatives say by their names.
type Form = Option<(By, bool)>;

pub(super) fn zrange(database: &mut Database, args: Args) -> Answer {
    show(database, args, None)
}

pub(super) fn zrevrange(database: &mut Database, args: Args) -> Answer {
    show(database, args, Some((By::Rank, true)))
}

pub(super) fn zrangebyscore(database: &mut Database, args: Args) -> Answer {
    show(database, args, Some((By::Score, false)))
}

pub(super) fn zrevrangebyscore(database: &mut Database, args: Args) -> Answer {
    show(database, args, Some((By::Score, true)))
}

pub(super) fn zrangebylex(database: &mut Database, args: Args) -> Answer {
    show(database, args, Some((By::Lex, false)))
}

pub(super) fn zrevrangebylex(database: &mut Database, args: Args) -> Answer {
    show(database, args, Some((By::Lex, true)))
}

pub(super) fn zrangestore(database: &mut Database, args: Args) -> Answer {
    let (members, _) = select(database, &args[1..], None, false)?;
    Ok(sorted_sets::store(database, args[0], members))
}

pub(super) fn zcount(database: &mut Database, args: Args) -> Answer {
    find(database, args, By::Score).map(|(_, ranks)| count(ranks.end - ranks.start))
}

pub(super) fn zlexcount(database: &mut Database, args: Args) -> Answer {
    find(database, args, By::Lex).map(|(_, ranks)| count(ranks.end - ranks.start))
}

pub(super) fn zremrangebyrank(database: &mut Database, args: Args) -> Answer {
    remove(database, args, By::Rank)
}

pub(super) fn zremrangebyscore(database: &mut Database, args: Args) -> Answer {
    remove(database, args, By::Score)
}

pub(super) fn zremrangebylex(database: &mut Database, args: Args) -> Answer {
    remove(database, args, By::Lex)
}

fn show(database: &mut Database, args: Args, form: Form) -> Answer {
    select(database, args, form, true).map(|(members, with_scores)| listed(members, with_scores))
}

/// Returns whether scores are wanted too.
fn select(
    database: &mut Database,
    args: Args,
    form: Form,
    may_show_scores: bool,
) -> Answer<(Vec<Scored>, bool)> {
    let (mut by, mut is_reversed) = form.unzip();
    let (mut options, mut with_scores, mut offset, mut limit) = (&args[3..], false, 0, -1);
    while let Ok(word) = next(&mut options) {
        match word {
            _ if may_show_scores && is(word, "withscores") => with_scores = true,
            _ if is(word, "limit") && options.len() >= 2 => {
                (offset, limit) = (integer(next(&mut options)?)?, integer(next(&mut options)?)?)
            }
            _ if is_reversed.is_none() && is(word, "rev") => is_reversed = Some(true),
            _ if by.is_none() && is(word, "bylex") => by = Some(By::Lex),
            _ if by.is_none() && is(word, "byscore") => by = Some(By::Score),
            _ => return Err(syntax_error()),
        }
    }
    let (by, is_reversed) = (by.unwrap_or(By::Rank), is_reversed.unwrap_or(false));
    if by == By::Rank && limit != -1 {
        return Err(error(
            "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        ));
    } else if by == By::Lex && with_scores {
        return Err(error("syntax error, WITHSCORES not supported in combination with BYLEX"));
    }
    let (min, max) = if is_reversed && by != By::Rank { (2, 1) } else { (1, 2) };
    let (set, Range { start, end }) = find(database, &[args[0], args[min], args[max]], by)?;
    // As a count, a negative number is more than there are.
    let skipped = (offset as u64).min(end - start);
    let taken = (limit as u64).min(end - start - skipped);
    let ranks = match (by, is_reversed) {
        (By::Rank, false) => start..end,
        (By::Rank, true) => set.len() - end..set.len() - start,
        (_, false) => start + skipped..start + skipped + taken,
        (_, true) => end - skipped - taken..end - skipped,
    };
    let mut members = at_ranks(database, &set, ranks);
    if is_reversed {
        members.reverse();
    }
    Ok((members, with_scores))
}

fn remove(database: &mut Database, args: Args, by: By) -> Answer {
    let (set, ranks) = find(database, args, by)?;
    sorted_sets::remove_ranks(database, set, ranks.clone());
    Ok(count(ranks.end - ranks.start))
}

/// `args` are a key, a minimum and a maximum.
fn find<'a>(
    database: &mut Database,
    args: &[&'a [u8]],
    by: By,
) -> Answer<(Collection<'a>, Range<u64>)> {
    let bounds = match by {
        By::Rank => Bounds::Ranks(integer(args[1])?, integer(args[2])?),
        By::Score => Bounds::Between([score_bound(args[1], false)?, score_bound(args[2], true)?]),
        By::Lex => Bounds::Between([lex_bound(args[1], false)?, lex_bound(args[2], true)?]),
    };
    let set = open(database, args[0])?;
    let ranks = match bounds {
        Bounds::Ranks(first, last) => set.ranks(first, last),
        Bounds::Between(bounds) => {
            let [start, end] = bounds.map(|it| rank_at(database, &set, it).min(set.len()));
            start..end.max(start)
        }
    };
    Ok((set, ranks))
}

fn score_bound(word: &[u8], is_max: bool) -> Answer<Bound<'_>> {
    let (digits, is_open) = word.strip_prefix(b"(").map_or((word, false), |rest| (rest, true));
    let score =
        if digits.is_empty() { Some(0.0) } else { floats::parse(digits.trim_ascii_start()) };
    Ok(Bound::Score(score.ok_or_else(|| error("min or max is not a float"))?, is_open != is_max))
}

fn lex_bound(word: &[u8], is_max: bool) -> Answer<Bound<'_>> {
    match word {
        b"-" => Ok(Bound::Start),
        b"+" => Ok(Bound::End),
        [b'[', member @ ..] => Ok(Bound::Member(member, is_max)),
        [b'(', member @ ..] => Ok(Bound::Member(member, !is_max)),
        _ => Err(error("min or max not valid string range item")),
    }
}

fn rank_at(database: &mut Database, set: &Collection, bound: Bound) -> u64 {
    let key = match bound {
        Bound::Start => return 0,
        Bound::End => return set.len(),
        Bound::Score(score, false) => ordered(score, &[]),
        Bound::Score(score, true) => beyond(score),
        // Such a range has a meaning only if all scores are the same.
        Bound::Member(member, is_after) => {
            let score = at_ranks(database, set, 0..1).pop().map_or(0.0, |(_, score)| score);
            let mut key = ordered(score, member);
            key.extend(is_after.then_some(0));
            key
        }
    };
    set.tree.rank_of(&mut database.pager, &key)
}
