//! The commands that read and write strings.

use super::database::{Args, Database, check_length, is};
use super::lifetimes::{EX, PX, Unit, leave};
use super::reply::{Answer, OK, Reply, count, error, integer, syntax_error};
use crate::Stored;

/// What SET or GETEX does to a key's lifetime.
#[derive(Clone, Copy)]
enum Lifetime<'a> {
    Keep,
    Persist,
    Set(Unit, &'a [u8]),
}

#[derive(Default)]
struct Options<'a> {
    /// True for XX, and false for NX.
    must_exist: Option<bool>,
    returns_old: bool,
    lifetime: Option<Lifetime<'a>>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, but not contradicted.
    fn parse(mut words: Args<'a>, is_set: bool) -> Answer<Options<'a>> {
        use Lifetime::{Keep, Persist, Set};
        let mut options = Options::default();
        while let Some(word) = words.split_off_first() {
            match (Unit::named(word), options.lifetime) {
                (Some(unit), Some(Set(other, _))) if unit != other => return Err(syntax_error()),
                (Some(unit), None | Some(Set(..))) => {
                    let time = words.split_off_first().ok_or_else(syntax_error)?;
                    options.lifetime = Some(Set(unit, time));
                }
                (_, None | Some(Keep)) if is_set && is(word, "keepttl") => {
                    options.lifetime = Some(Keep)
                }
                (_, None | Some(Persist)) if !is_set && is(word, "persist") => {
                    options.lifetime = Some(Persist)
                }
                _ if is_set && is(word, "get") => options.returns_old = true,
                _ if is_set && is(word, "nx") && options.must_exist != Some(true) => {
                    options.must_exist = Some(false)
                }
                _ if is_set && is(word, "xx") && options.must_exist != Some(false) => {
                    options.must_exist = Some(true)
                }
                _ => return Err(syntax_error()),
            }
        }
        Ok(options)
    }
}

pub(super) fn get(database: &mut Database, args: Args) -> Answer {
    Ok(value_of(database.string(args[0])?))
}

pub(super) fn set(database: &mut Database, args: Args) -> Answer {
    set_with(database, "set", args[0], args[1], Options::parse(&args[2..], true)?)
}

pub(super) fn setnx(database: &mut Database, args: Args) -> Answer {
    msetnx(database, args)
}

pub(super) fn setex(database: &mut Database, args: Args) -> Answer {
    let options = Options { lifetime: Some(Lifetime::Set(EX, args[1])), ..Options::default() };
    set_with(database, "setex", args[0], args[2], options)
}

pub(super) fn psetex(database: &mut Database, args: Args) -> Answer {
    let options = Options { lifetime: Some(Lifetime::Set(PX, args[1])), ..Options::default() };
    set_with(database, "psetex", args[0], args[2], options)
}

pub(super) fn getset(database: &mut Database, args: Args) -> Answer {
    let options = Options { returns_old: true, ..Options::default() };
    set_with(database, "getset", args[0], args[1], options)
}

pub(super) fn getdel(database: &mut Database, args: Args) -> Answer {
    Ok(value_of(database.string(args[0])?.and_then(|_| database.remove(args[0]))))
}

pub(super) fn getex(database: &mut Database, args: Args) -> Answer {
    let (key, options) = (args[0], Options::parse(&args[1..], false)?);
    let Some(stored) = database.string(key)? else { return Ok(Reply::Nil) };
    match options.lifetime {
        Some(Lifetime::Set(unit, time)) => {
            let ms = unit.ms_until_positive(database.view().now(), "getex", time)?;
            leave(database, key, &stored, ms);
        }
        Some(Lifetime::Persist) if stored.expiry.is_some() => {
            database.set_expiry(key, &stored, None)
        }
        _ => {}
    }
    Ok(Reply::Bulk(stored.value))
}

pub(super) fn mget(database: &mut Database, keys: Args) -> Answer {
    Ok(Reply::Array(keys.iter().map(|key| value_of(database.string(key).ok().flatten())).collect()))
}

pub(super) fn mset(database: &mut Database, args: Args) -> Answer {
    let pairs = args.as_chunks().0;
    pairs.iter().try_for_each(|[_, value]| check_length(value.len()))?;
    pairs.iter().for_each(|[key, value]| database.put(key, value, None));
    Ok(OK)
}

pub(super) fn msetnx(database: &mut Database, args: Args) -> Answer {
    // All are looked up, so that those that are not at hand are read together.
    match args.iter().step_by(2).filter_map(|key| database.get(key)).count() {
        0 => mset(database, args).map(|_| count(1)),
        _ => Ok(count(0)),
    }
}

pub(super) fn append(database: &mut Database, args: Args) -> Answer {
    let stored = database.string(args[0])?;
    let end = stored.as_ref().map_or(0, |it| it.value.len());
    overwrite(database, args[0], stored, end, args[1])
}

pub(super) fn strlen(database: &mut Database, args: Args) -> Answer {
    Ok(count(database.string(args[0])?.map_or(0, |it| it.value.len())))
}

pub(super) fn getrange(database: &mut Database, args: Args) -> Answer {
    let (first, last) = (integer(args[1])?, integer(args[2])?);
    let value = database.string(args[0])?.map(|it| it.value).unwrap_or_default();
    let is_reversed = first < 0 && last < 0 && first > last;
    let place = |at: i64| (if at < 0 { at + value.len() as i64 } else { at }).max(0) as usize;
    let (start, end) = (place(first), place(last).saturating_add(1).min(value.len()));
    Ok(Reply::Bulk(if is_reversed || start >= end { "".into() } else { value.slice(start..end) }))
}

pub(super) fn setrange(database: &mut Database, args: Args) -> Answer {
    let offset = usize::try_from(integer(args[1])?).map_err(|_| error("offset is out of range"))?;
    if args[2].is_empty() {
        return strlen(database, args);
    }
    let stored = database.string(args[0])?;
    overwrite(database, args[0], stored, offset, args[2])
}

fn set_with(
    database: &mut Database,
    command: &str,
    key: &[u8],
    value: &[u8],
    Options { must_exist, returns_old, lifetime }: Options,
) -> Answer {
    check_length(value.len())?;
    let ms = match lifetime {
        Some(Lifetime::Set(unit, time)) => {
            Some(unit.ms_until_positive(database.view().now(), command, time)?)
        }
        _ => None,
    };
    let keeps_ttl = matches!(lifetime, Some(Lifetime::Keep));
    let old = match returns_old {
        true => database.string(key)?,
        false => (must_exist.is_some() || keeps_ttl).then(|| database.get(key)).flatten(),
    };
    let applies = must_exist.is_none_or(|it| it == old.is_some());
    match ms {
        _ if !applies => {}
        Some(..=0) => drop(database.remove(key)),
        Some(ms) => {
            let expiry = database.view().now().later_by(ms as u64);
            database.put(key, value, Some(expiry))
        }
        None => {
            database.put(key, value, old.as_ref().and_then(|it| it.expiry).filter(|_| keeps_ttl))
        }
    }
    Ok(match applies {
        _ if returns_old => value_of(old),
        true => OK,
        false => Reply::Nil,
    })
}

/// Writes `part` into a value at `offset`, after zeros if the value is shorter.
fn overwrite(
    database: &mut Database,
    key: &[u8],
    stored: Option<Stored>,
    offset: usize,
    part: &[u8],
) -> Answer {
    let end = offset.saturating_add(part.len());
    check_length(end)?;
    let mut value = stored.as_ref().map(|it| it.value.to_vec()).unwrap_or_default();
    value.resize(end.max(value.len()), 0);
    value[offset..end].copy_from_slice(part);
    database.update(key, stored, &value);
    Ok(count(value.len()))
}

fn value_of(stored: Option<Stored>) -> Reply {
    stored.map_or(Reply::Nil, |it| Reply::Bulk(it.value))
}
