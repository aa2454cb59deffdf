//! The commands about keys of any type.

use super::collection::Collection;
use super::database::{Args, Database, is, next};
use super::members::SMALL;
use super::reply::{
    Answer, OK, Reply, bulk, count, error, integer, syntax_error, unknown_subcommand, wrong_arity,
};
use crate::tree::Tree;
use crate::{Kind, Stored, number};

/// About what a row and an entry take, beyond their names and values.
const ROW_BYTES: u64 = 32;
const ENTRY_BYTES: u64 = 3;

pub(super) fn del(database: &mut Database, keys: Args) -> Answer {
    Ok(count(keys.iter().filter_map(|key| database.remove(key)).count()))
}

pub(super) fn exists(database: &mut Database, keys: Args) -> Answer {
    Ok(count(keys.iter().filter_map(|key| database.get(key)).count()))
}

pub(super) fn type_of(database: &mut Database, args: Args) -> Answer {
    Ok(Reply::Status(database.get(args[0]).map_or("none", |it| it.kind.name())))
}

pub(super) fn rename(database: &mut Database, args: Args) -> Answer {
    let stored = database.get(args[0]).ok_or_else(no_such_key)?;
    if args[0] != args[1] {
        database.remove(args[1]);
        database.write(args[0], Some(&stored), None);
        database.write(args[1], None, Some((stored.kind, &stored.value, stored.expiry)));
    }
    Ok(OK)
}

pub(super) fn renamenx(database: &mut Database, args: Args) -> Answer {
    database.get(args[0]).ok_or_else(no_such_key)?;
    match database.get(args[1]) {
        Some(_) => Ok(count(0)),
        None => rename(database, args).map(|_| count(1)),
    }
}

pub(super) fn copy(database: &mut Database, args: Args) -> Answer {
    let (from, to, mut options, mut replaces) = (args[0], args[1], &args[2..], false);
    while let Ok(word) = next(&mut options) {
        match word {
            _ if is(word, "replace") => replaces = true,
            _ if is(word, "db") && !options.is_empty() => {
                return Err(error(
                    "COPY with DB is not offered, since no step spans two databases",
                ));
            }
            _ => return Err(syntax_error()),
        }
    }
    if from == to {
        return Err(error("source and destination objects are the same"));
    }
    let Some(stored) = database.get(from).filter(|_| replaces || database.get(to).is_none()) else {
        return Ok(count(0));
    };
    let value = match stored.kind {
        Kind::String => stored.value,
        _ => Tree::open(stored.value).copy(&mut database.pager).unwrap_or_default().into(),
    };
    database.remove(to);
    database.write(to, None, Some((stored.kind, &value, stored.expiry)));
    Ok(count(1))
}

pub(super) fn object(database: &mut Database, args: Args) -> Answer {
    let known = ["encoding", "refcount", "idletime"].into_iter().find(|it| is(args[0], it));
    let subcommand = known.ok_or_else(|| unknown_subcommand("object", args[0]))?;
    let [_, name] = args else { return Err(wrong_arity(&format!("object|{subcommand}"))) };
    Ok(match database.get(name) {
        None => Reply::Nil,
        Some(stored) if subcommand == "encoding" => bulk(encoding(database, name, &stored)?),
        Some(_) => count(subcommand == "refcount"),
    })
}

/// The bytes that a key takes in its rows, before they are compressed.
pub(super) fn memory(database: &mut Database, args: Args) -> Answer {
    let name = match args {
        [subcommand, ..] if !is(subcommand, "usage") => {
            return Err(unknown_subcommand("memory", subcommand));
        }
        [_, name] => name,
        [_, name, option, samples] if is(option, "samples") && integer(samples)? >= 0 => name,
        [_] => return Err(wrong_arity("memory|usage")),
        _ => return Err(syntax_error()),
    };
    let Some(Stored { kind, value, .. }) = database.get(name) else { return Ok(Reply::Nil) };
    let tree = (kind != Kind::String).then(|| Tree::open(value.clone()));
    let held = tree.map_or(value.len() as u64, |it| it.bytes() + ENTRY_BYTES * it.len());
    Ok(count(ROW_BYTES + name.len() as u64 + held))
}

/// What Redis would most likely call it.
fn encoding(database: &mut Database, name: &[u8], stored: &Stored) -> Answer<&'static str> {
    let mut is_small = || Collection::open(database, stored.kind, name).map(|it| it.len() <= SMALL);
    Ok(match stored.kind {
        Kind::String if number(&stored.value).is_some() => "int",
        Kind::String if stored.value.len() <= 44 => "embstr",
        Kind::String => "raw",
        Kind::List => "quicklist",
        Kind::Hash | Kind::SortedSet if is_small()? => "listpack",
        Kind::Hash | Kind::Set => "hashtable",
        Kind::SortedSet => "skiplist",
    })
}

fn no_such_key() -> Reply {
    error("no such key")
}
