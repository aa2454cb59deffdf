//! The commands about keys of any type.

use super::database::{Args, Database};
use super::reply::{Answer, OK, Reply, count, error};

pub(super) fn del(database: &mut Database, keys: Args) -> Answer {
    Ok(count(keys.iter().filter_map(|key| database.remove(key)).count()))
}

pub(super) fn exists(database: &mut Database, keys: Args) -> Answer {
    Ok(count(keys.iter().filter_map(|key| database.get(key)).count()))
}

pub(super) fn type_of(database: &mut Database, args: Args) -> Answer {
    Ok(Reply::Status(database.get(args[0]).map_or("none", |_| "string")))
}

pub(super) fn rename(database: &mut Database, args: Args) -> Answer {
    let stored = database.remove(args[0]).ok_or_else(no_such_key)?;
    database.put(args[1], &stored.value, stored.expiry);
    Ok(OK)
}

pub(super) fn renamenx(database: &mut Database, args: Args) -> Answer {
    database.get(args[0]).ok_or_else(no_such_key)?;
    match database.get(args[1]) {
        Some(_) => Ok(count(0)),
        None => rename(database, args).map(|_| count(1)),
    }
}

fn no_such_key() -> Reply {
    error("no such key")
}
