//! What a front asks of a leader, as a part of WATCH, EXEC, a blocking pop, INFO or SCRIPT LOAD,
//! and what a restore does.

use super::collection::Collection;
use super::database::{Args, Database};
use super::reply::{Answer, OK, Reply, count, error, integer};
use super::{listings, scripts};
use crate::Kind;

/// Revisions may be skipped up to here, which leaves as many again for writes.
const MAX_SKIPPED: u64 = 1 << 61;

/// The key's revision, even if it is absent.
pub(super) fn revision(database: &mut Database, args: Args) -> Answer {
    Ok(count(revision_of(database, args[0])))
}

/// Aborts the program if the key's revision has grown beyond this one.
pub(super) fn unchanged(database: &mut Database, args: Args) -> Answer {
    database.is_aborted = revision_of(database, args[0]) > integer(args[1])? as u64;
    Ok(if database.is_aborted { Reply::NilArray } else { OK })
}

/// Blocks until one of the keys is a list. Returns how many pops they are good for.
pub(super) fn await_list(database: &mut Database, keys: Args) -> Answer {
    await_any(database, Kind::List, keys)
}

pub(super) fn await_sorted_set(database: &mut Database, keys: Args) -> Answer {
    await_any(database, Kind::SortedSet, keys)
}

/// Counts some keys from a cursor on. Returns the next cursor or 0, their number, and how many of them expire.
pub(super) fn census(database: &mut Database, args: Args) -> Answer {
    let numbers = if database.is_one_tag() {
        let tally = database.tally();
        [0, tally.keys, tally.expiring]
    } else {
        let page = listings::page(database, listings::cursor(args[0])?, usize::MAX);
        let expiring = page.keys.iter().filter(|(_, it)| it.expiry.is_some()).count();
        [page.next, page.keys.len() as u64, expiring as u64]
    };
    Ok(Reply::Array(numbers.map(count).into()))
}

/// Keeps a script under its digest, if it compiles: for ever, or else for at least some seconds.
pub(super) fn keep(database: &mut Database, args: Args) -> Answer {
    scripts::check(args[1])?;
    let seconds = args.get(2).map(|it| integer(it)).transpose()?;
    let expiry = seconds.map(|it| database.view().now().later_by((it as u64).saturating_mul(1000)));
    if database.get(args[0]).is_none_or(|it| it.expiry.is_some()) {
        database.put(args[0], args[1], expiry);
    }
    Ok(OK)
}

/// Has the group's later revisions be above this one.
pub(super) fn skip_revisions(database: &mut Database, args: Args) -> Answer {
    let through = u64::try_from(integer(args[0])?).ok().filter(|it| *it < MAX_SKIPPED);
    database.view().skip_revisions(through.ok_or_else(|| error("the revision is out of range"))?);
    Ok(OK)
}

fn await_any(database: &mut Database, kind: Kind, keys: Args) -> Answer {
    let found: u64 =
        keys.iter().flat_map(|key| Collection::open(database, kind, key)).map(|it| it.len()).sum();
    database.is_blocked = found == 0 && database.view().may_block();
    Ok(count(found))
}

fn revision_of(database: &mut Database, key: &[u8]) -> u64 {
    database.look_up(key).map_or_else(|revision| revision, |it| it.revision)
}
