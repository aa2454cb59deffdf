//! Pops from the first of several keys that has something. Here none waits, as in a MULTI block.
//! The front waits for the keys, and tries again, so that nothing is popped for a client that has gone.

use std::time::Duration;

use super::database::{Args, Database, either, is};
use super::lists::{self, End};
use super::reply::{Answer, Reply, at_least, bulk, error, syntax_error, values};
use super::spec::{Command, Keys};
use super::{floats, sorted_sets};

/// How long a client of this blocking pop would wait, unless that is for ever or it is refused.
pub fn timeout(command: &Command, args: &[impl AsRef<[u8]>]) -> Option<Duration> {
    let word = if command.keys == Keys::CountedLater { args.first() } else { args.last() };
    parse_timeout(word?.as_ref()).ok().filter(|it| !it.is_zero())
}

pub(super) fn blpop(database: &mut Database, args: Args) -> Answer {
    pop_element(database, args, End::Left)
}

pub(super) fn brpop(database: &mut Database, args: Args) -> Answer {
    pop_element(database, args, End::Right)
}

pub(super) fn blmove(database: &mut Database, args: Args) -> Answer {
    End::named(args[2]).and(End::named(args[3])).and(parse_timeout(args[4]))?;
    lists::lmove(database, args)
}

pub(super) fn brpoplpush(database: &mut Database, args: Args) -> Answer {
    parse_timeout(args[2])?;
    lists::rpoplpush(database, args)
}

pub(super) fn bzpopmin(database: &mut Database, args: Args) -> Answer {
    pop_member(database, args, false)
}

pub(super) fn bzpopmax(database: &mut Database, args: Args) -> Answer {
    pop_member(database, args, true)
}

pub(super) fn lmpop(database: &mut Database, args: Args) -> Answer {
    let (keys, is_right, count) = parse_many(args, ["left", "right"])?;
    let end = if is_right { End::Right } else { End::Left };
    first_of(keys, |key| Ok(lists::take(database, key, end, count)?.map(|it| vec![values(it)])))
}

pub(super) fn blmpop(database: &mut Database, args: Args) -> Answer {
    parse_many(&args[1..], ["left", "right"]).and(parse_timeout(args[0]))?;
    lmpop(database, &args[1..])
}

pub(super) fn zmpop(database: &mut Database, args: Args) -> Answer {
    let (keys, is_max, count) = parse_many(args, ["min", "max"])?;
    first_of(keys, |key| {
        let pairs = sorted_sets::take(database, key, is_max, count)?;
        let pairs = Vec::from_iter(pairs.into_iter().map(|pair| Reply::Array(pair.into())));
        Ok((!pairs.is_empty()).then(|| vec![Reply::Array(pairs)]))
    })
}

pub(super) fn bzmpop(database: &mut Database, args: Args) -> Answer {
    parse_many(&args[1..], ["min", "max"]).and(parse_timeout(args[0]))?;
    zmpop(database, &args[1..])
}

fn pop_element(database: &mut Database, args: Args, end: End) -> Answer {
    first_of(before_timeout(args)?, |key| {
        Ok(lists::take(database, key, end, 1)?.map(|it| it.into_iter().map(Reply::Bulk).collect()))
    })
}

fn pop_member(database: &mut Database, args: Args, is_max: bool) -> Answer {
    first_of(before_timeout(args)?, |key| {
        Ok(sorted_sets::take(database, key, is_max, 1)?.pop().map(Vec::from))
    })
}

/// The first key of which `pop` gets something, followed by that.
fn first_of(keys: Args, mut pop: impl FnMut(&[u8]) -> Answer<Option<Vec<Reply>>>) -> Answer {
    for key in keys {
        if let Some(popped) = pop(key)? {
            return Ok(Reply::Array([bulk(key)].into_iter().chain(popped).collect()));
        }
    }
    Ok(Reply::NilArray)
}

/// The keys, whether the second of `ends` is meant, and the count.
fn parse_many<'a>(args: Args<'a>, ends: [&str; 2]) -> Answer<(Args<'a>, bool, u64)> {
    let count = at_least(1, args[0], "numkeys should be greater than 0")?;
    let Some((keys, [end, options @ ..])) = args[1..].split_at_checked(count as usize) else {
        return Err(syntax_error());
    };
    let is_second = either(end, ends)?;
    match options {
        [] => Ok((keys, is_second, 1)),
        [option, count, rest @ ..] if is(option, "count") => {
            let count = at_least(1, count, "count should be greater than 0")?;
            if rest.is_empty() { Ok((keys, is_second, count)) } else { Err(syntax_error()) }
        }
        _ => Err(syntax_error()),
    }
}

fn before_timeout(args: Args<'_>) -> Answer<Args<'_>> {
    let (timeout, keys) = args.split_last().ok_or_else(syntax_error)?;
    parse_timeout(timeout).map(|_| keys)
}

fn parse_timeout(word: &[u8]) -> Answer<Duration> {
    let seconds =
        floats::exact(word).ok_or_else(|| error("timeout is not a float or out of range"))?;
    match (seconds * 1000.0).ceil() {
        ms @ 0.0..9e18 => Ok(Duration::from_millis(ms as u64)),
        _ => Err(error("timeout is negative")),
    }
}
