//! The commands about all the keys of a database. But for SCAN they are done here in one step, for
//! blocks and scripts. A client's own go page by page, from its front.

use bytes::Bytes;

use super::database::{Args, Database, is};
use super::glob::Glob;
use super::reply::{
    Answer, OK, Reply, bulk, count, error, integer, optional, syntax_error, values,
};
use crate::Listing;

/// The options of SCAN and its relatives.
pub struct ScanOptions<'a> {
    /// That of MATCH.
    pub pattern: &'a [u8],
    /// About how many to look at.
    pub count: u64,
    /// That of TYPE.
    pub kind: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    /// From the words after the cursor.
    pub fn parse(words: &'a [impl AsRef<[u8]>], takes_type: bool) -> Answer<ScanOptions<'a>> {
        let mut options = ScanOptions { pattern: b"*", count: 10, kind: None };
        for pair in words.chunks(2) {
            let [name, value] = pair else { return Err(syntax_error()) };
            let (name, value) = (name.as_ref(), value.as_ref());
            match name {
                _ if is(name, "match") => options.pattern = value,
                _ if is(name, "count") && integer(value)? > 0 => {
                    options.count = integer(value)? as u64
                }
                _ if is(name, "type") && takes_type => options.kind = Some(value),
                _ => return Err(syntax_error()),
            }
        }
        Ok(options)
    }
}

/// The cursor that a word is.
pub fn cursor(word: &[u8]) -> Answer<u64> {
    let number = str::from_utf8(word).ok().and_then(|it| it.parse().ok());
    number.ok_or_else(|| error("invalid cursor"))
}

pub(super) fn scanned(next: u64, found: Vec<Bytes>) -> Reply {
    Reply::Array(vec![bulk(itoa::Buffer::new().format(next)), values(found)])
}

pub(super) fn scan(database: &mut Database, args: Args) -> Answer {
    let (cursor, options) = (cursor(args[0])?, ScanOptions::parse(&args[1..], true)?);
    let Listing { keys, next } = page(database, cursor, options.count as usize);
    let keys =
        keys.into_iter().filter(|(_, it)| options.kind.is_none_or(|kind| is(kind, it.kind.name())));
    Ok(scanned(next, matching(database, keys.map(|(name, _)| name), options.pattern)?))
}

pub(super) fn keys(database: &mut Database, args: Args) -> Answer {
    database.require_one_tag("KEYS in a block or a script")?;
    let names = all(database);
    Ok(values(matching(database, names, args[0])?))
}

pub(super) fn randomkey(database: &mut Database, _: Args) -> Answer {
    database.require_one_tag("RANDOMKEY in a block or a script")?;
    let mut cursor = database.random.u64(..);
    let mut has_wrapped = false;
    loop {
        let Listing { keys, next } = page(database, cursor, 1);
        if !keys.is_empty() || (next == 0 && std::mem::replace(&mut has_wrapped, true)) {
            return Ok(optional(keys.into_iter().next().map(|(name, _)| name)));
        }
        cursor = next;
    }
}

pub(super) fn dbsize(database: &mut Database, _: Args) -> Answer {
    database.require_one_tag("DBSIZE in a block or a script")?;
    Ok(count(database.tally().keys))
}

/// The one option of a flush, SYNC or ASYNC, changes nothing.
pub fn check_flush(args: &[impl AsRef<[u8]>]) -> Answer<()> {
    match args {
        [] => Ok(()),
        [mode] if is(mode.as_ref(), "sync") || is(mode.as_ref(), "async") => Ok(()),
        _ => Err(syntax_error()),
    }
}

pub(super) fn flushdb(database: &mut Database, args: Args) -> Answer {
    check_flush(args)?;
    database.require_one_tag("FLUSHDB in a block or a script")?;
    all(database).iter().for_each(|name| _ = database.remove(name));
    Ok(OK)
}

pub(super) fn page(database: &mut Database, cursor: u64, count: usize) -> Listing {
    let index = database.index;
    database.view().list(index, cursor, count)
}

fn all(database: &mut Database) -> Vec<Bytes> {
    let (mut names, mut cursor) = (Vec::new(), Some(0));
    while let Some(Listing { keys, next }) = cursor.map(|it| page(database, it, usize::MAX)) {
        names.extend(keys.into_iter().map(|(name, _)| name));
        cursor = (next != 0).then_some(next);
    }
    names
}

fn matching(
    database: &mut Database,
    names: impl IntoIterator<Item = Bytes>,
    pattern: &[u8],
) -> Answer<Vec<Bytes>> {
    let (mut glob, mut found) = (Glob::new(pattern), Vec::new());
    for name in names {
        found.extend(glob.matches_in(database, &name)?.then_some(name));
    }
    Ok(found)
}
