//! The commands about keys and values. There is one type, the set, and a string is a set of one.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use chordal::serving::{Brief, Presence};
use chordal::{Handle, Page, TimeToLive};
use chordal_commands::redis::glob::{self, Glob};
use chordal_commands::redis::reply::{
    Answer, OK, Reply, count, error, integer, syntax_error, unknown_subcommand, wrong_type,
};
use chordal_commands::redis::{self, ScanOptions};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::room::Room;
use super::session::Session;
use super::table::needs_atomicity;
use super::{algebra, databases};
use crate::cursor::{CURSOR_BITS, page_of_keys};

const KEYS_AT_ONCE: usize = 16;
/// The ring is read a page at a time anyway, so a smaller COUNT would only waste most of it.
const MIN_SCAN_COUNT: usize = 1000;
/// About what a key and each of its values take in their rows, beyond their own bytes.
const ROW_BYTES: usize = 32;

/// `args` are as many as the command's arity says.
pub async fn run(session: &Session, room: &Room, name: &str, args: &[Bytes]) -> Answer {
    let ring = session.ring()?;
    // A future is as large as its largest branch, and the commonest commands need not carry that.
    match (name, args) {
        ("get", [key]) => only_value(room, ring.get_at_most(key, 2).await?)?.ok_or_else(wrong_type),
        ("set", [key, value, options @ ..]) => set(ring, key, value, set_lifetime(options)?).await,
        _ => Box::pin(run_other(ring, &session.presence, room, name, args)).await,
    }
}

async fn run_other(
    ring: &Handle,
    presence: &Presence,
    room: &Room,
    name: &str,
    args: &[Bytes],
) -> Answer {
    Ok(match (name, args) {
        ("sadd", [key, members @ ..]) => count(ring.insert_all(key, members).await?.changed),
        ("saddex", [key, seconds, members @ ..]) => count(
            ring.insert_all(key, members).expires_in(lifetime(name, seconds, 1000)?).await?.changed,
        ),
        ("srem", [key, members @ ..]) => count(ring.remove_all(key, members).await?.changed),
        ("smembers", [key]) => {
            Reply::Set(gather(ring.values(key.clone()).map_ok(|it| it.value), b"*", room).await?)
        }
        ("scard", [key]) => count(ring.count(key).await?),
        ("sismember", [key, member]) => count(ring.contains(key, member).await?),
        ("smismember", [key, members @ ..]) => {
            Reply::Array(are_members(ring, key, members).await?.into_iter().map(count).collect())
        }
        ("sscan", [key, cursor, options @ ..]) => {
            let (cursor, ScanOptions { pattern, .. }) = parse_scan(cursor, options)?;
            let Page { entries, next, .. } = ring.page_of_values(key, cursor).await?;
            let members: Vec<_> = entries.into_iter().map(|it| Ok(it.value)).collect();
            scanned(next.unwrap_or(0), gather(stream::iter(members), pattern, room).await?)
        }

        ("sinter" | "sunion" | "sdiff", keys) => algebra::listed(ring, room, name, keys).await?,
        ("sintercard", _) => algebra::sintercard(ring, room, args).await?,

        ("strlen", [key]) => match &ring.get_at_most(key, 2).await?[..] {
            [_, _, ..] => wrong_type(),
            one => count(one.first().map_or(0, Bytes::len)),
        },
        ("mget", keys) => {
            let reads = each(keys.to_vec(), |key| async move {
                only_value(room, ring.get_at_most(key, 2).await?)
            });
            Reply::Array(reads.map_ok(|value| value.unwrap_or(Reply::Nil)).try_collect().await?)
        }
        ("setex", [key, seconds, value]) => {
            set(ring, key, value, Some(lifetime(name, seconds, 1000)?)).await?
        }
        ("psetex", [key, millis, value]) => {
            set(ring, key, value, Some(lifetime(name, millis, 1)?)).await?
        }
        ("mset", pairs) => {
            let last: BTreeMap<_, _> = pairs
                .as_chunks()
                .0
                .iter()
                .map(|[key, value]| (key.clone(), value.clone()))
                .collect();
            each(last, |(key, value)| if_awaited(presence, ring.set(key, value)))
                .try_collect::<Vec<_>>()
                .await?;
            OK
        }

        ("del" | "unlink", keys) => {
            let deletes = each(BTreeSet::from_iter(keys.to_vec()), |key| {
                if_awaited(presence, ring.delete(key))
            });
            count(deletes.try_fold(0, async |sum, receipt| Ok(sum + receipt.changed.min(1))).await?)
        }
        ("exists" | "touch", keys) => {
            let checks = each(keys.to_vec(), |key| ring.exists(key));
            count(checks.try_fold(0, async |sum, is_there| Ok(sum + u64::from(is_there))).await?)
        }
        ("type", [key]) => Reply::Status(if ring.exists(key).await? { "set" } else { "none" }),
        ("expire" | "pexpire" | "expireat" | "pexpireat", [key, time]) => {
            let unit_ms = if name.starts_with('p') { 1 } else { 1000 };
            let ttl =
                if integer(time)? > 0 { lifetime(name, time, unit_ms)? } else { Duration::ZERO };
            match if name.ends_with("at") { ttl.saturating_sub(since_epoch()) } else { ttl } {
                Duration::ZERO => count(ring.delete(key).await?.changed.min(1)),
                ttl => count(ring.expire(key, ttl).await?.min(1)),
            }
        }
        ("expire" | "pexpire" | "expireat" | "pexpireat", _) => {
            needs_atomicity("a condition on EXPIRE")
        }
        ("persist", [key]) => count(ring.persist(key).await?.min(1)),
        ("ttl" | "pttl" | "expiretime" | "pexpiretime", [key]) => {
            time_left(ring, key, name).await?
        }
        ("memory", [usage, key, ..]) if usage.eq_ignore_ascii_case(b"usage") => {
            let add = async |sum, it: chordal::Entry| Ok(sum + ROW_BYTES + it.value.len());
            match ring.values(key.clone()).try_fold(0, add).await? {
                0 => Reply::Nil,
                bytes => count(ROW_BYTES + key.len() + bytes),
            }
        }
        ("memory", [subcommand, ..]) => unknown_subcommand(name, subcommand),

        ("flushdb", _) => {
            chordal_commands::redis::check_flush(args)?;
            presence.admit(true).await?;
            flush(ring, presence).await?
        }
        ("dbsize", []) => count(databases::tally(ring, 0).await?[0]),
        ("keys", [pattern]) => {
            Reply::Array(gather(ring.keys(glob::prefix(pattern).to_vec()), pattern, room).await?)
        }
        ("scan", [cursor, options @ ..]) => {
            let (cursor, ScanOptions { pattern, count, kind }) = parse_scan(cursor, options)?;
            let count = (count as usize).clamp(MIN_SCAN_COUNT, 10_000);
            let (keys, next) = page_of_keys(ring, glob::prefix(pattern), cursor, count).await?;
            let keys = each(keys, |key| of_type(ring, key, kind)).try_filter_map(async |it| Ok(it));
            scanned(next, gather(pin!(keys), pattern, room).await?)
        }
        _ => syntax_error(),
    })
}

/// Deletes every key that is there throughout.
pub async fn flush(ring: &Handle, presence: &Presence) -> Answer {
    let deletes = ring.keys("").map_ok(|key| if_awaited(presence, ring.delete(key)));
    deletes.try_buffer_unordered(16 * KEYS_AT_ONCE).try_for_each(async |_| Ok(())).await?;
    Ok(OK)
}

/// The key, if it is of this type. Each is a set, and one with a single value is a string too.
async fn of_type(
    ring: &Handle,
    key: Bytes,
    kind: Option<&[u8]>,
) -> Result<Option<Bytes>, chordal::Error> {
    let is_it = match kind {
        Some(kind) if kind.eq_ignore_ascii_case(b"string") => ring.count(&key).await? == 1,
        _ => kind.is_none_or(|it| it.eq_ignore_ascii_case(b"set")),
    };
    Ok(is_it.then_some(key))
}

fn parse_scan<'a>(cursor: &[u8], options: &'a [Bytes]) -> Answer<(u64, ScanOptions<'a>)> {
    let cursor = Some(redis::cursor(cursor)?).filter(|it| it >> CURSOR_BITS == 0);
    Ok((cursor.ok_or_else(|| error("invalid cursor"))?, ScanOptions::parse(options, true)?))
}

fn scanned(cursor: u64, items: Vec<Reply>) -> Reply {
    Reply::Array(vec![Reply::Bulk(cursor.to_string().into()), Reply::Array(items)])
}

/// Does `work` for a few items at a time, and gives the results in order.
fn each<I: IntoIterator, F: Future>(
    items: I,
    work: impl FnMut(I::Item) -> F,
) -> impl futures_util::Stream<Item = F::Output> {
    stream::iter(items).map(work).buffered(KEYS_AT_ONCE)
}

/// The later keys of a long command are written later, when the client may have given up.
async fn if_awaited<T>(
    presence: &Presence,
    write: impl IntoFuture<Output = Result<T, chordal::Error>>,
) -> Result<T, chordal::Error> {
    presence.admit_more().await?;
    write.await
}

async fn gather(
    mut items: impl futures_util::Stream<Item = Result<Bytes, chordal::Error>> + Unpin,
    pattern: &[u8],
    room: &Room,
) -> Result<Vec<Reply>, Reply> {
    let (mut found, mut glob) = (Vec::new(), Glob::new(pattern));
    while let Some(item) = items.try_next().await? {
        if glob.matches(&item)? {
            room.take(&item)?;
            found.push(item);
        }
    }
    found.sort_unstable();
    Ok(found.into_iter().map(Reply::Bulk).collect())
}

/// A set of one page is read once, so that all answers are of the same moment.
async fn are_members(ring: &Handle, key: &Bytes, wanted: &[Bytes]) -> Result<Vec<bool>, Reply> {
    if let Page { entries, next: None, .. } = ring.page_of_values(key, 0).await? {
        let members: BTreeSet<Bytes> = entries.into_iter().map(|it| it.value).collect();
        return Ok(wanted.iter().map(|it| members.contains(it)).collect());
    }
    Ok(each(wanted.to_vec(), |it| ring.contains(key.clone(), it)).try_collect().await?)
}

pub fn reply_to_get(room: &Room, found: Result<Brief, chordal::Error>) -> Answer {
    match found? {
        Brief::Nothing => Ok(Reply::Nil),
        Brief::Value(value) => room.take(&value).map(|()| Reply::Bulk(value)),
        Brief::Values(_) | Brief::Written { .. } => Err(wrong_type()),
    }
}

/// `None` if the key has several.
fn only_value(room: &Room, mut values: Vec<Bytes>) -> Result<Option<Reply>, Reply> {
    if values.len() > 1 {
        return Ok(None);
    }
    let value = values.pop();
    room.take(value.as_deref().unwrap_or_default())?;
    Ok(Some(value.map_or(Reply::Nil, Reply::Bulk)))
}

async fn set(ring: &Handle, key: &Bytes, value: &Bytes, ttl: Option<Duration>) -> Answer {
    match ttl {
        Some(Duration::ZERO) => ring.delete(key).await?,
        _ => ttl.into_iter().fold(ring.set(key, value), chordal::Insert::expires_in).await?,
    };
    Ok(OK)
}

/// It is zero if its time has passed.
pub fn set_lifetime(options: &[Bytes]) -> Result<Option<Duration>, Reply> {
    let mut conditions = ["NX", "XX", "GET", "KEEPTTL"].into_iter();
    if let Some(name) =
        conditions.find(|name| options.iter().any(|it| it.eq_ignore_ascii_case(name.as_bytes())))
    {
        return Err(needs_atomicity(&format!("SET {name}")));
    }
    let [unit, time] = options else {
        return if options.is_empty() { Ok(None) } else { Err(syntax_error()) };
    };
    let (unit_ms, start) = match &unit.to_ascii_lowercase()[..] {
        b"ex" => (1000, Duration::ZERO),
        b"px" => (1, Duration::ZERO),
        b"exat" => (1000, since_epoch()),
        b"pxat" => (1, since_epoch()),
        _ => return Err(syntax_error()),
    };
    Ok(Some(lifetime("set", time, unit_ms)?.saturating_sub(start)))
}

/// When the last value expires: -1 if one never does, and -2 if there is none.
async fn time_left(ring: &Handle, key: &Bytes, command: &str) -> Answer {
    let unit_ms = if command.starts_with('p') { 1 } else { 1000 };
    let start = if command.ends_with("time") { since_epoch() } else { Duration::ZERO };
    Ok(match ring.time_to_live(key).await? {
        TimeToLive::Absent => Reply::Integer(-2),
        TimeToLive::Permanent => Reply::Integer(-1),
        TimeToLive::Limited(left) => count(((start + left).as_millis() + unit_ms / 2) / unit_ms),
    })
}

fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn lifetime(command: &str, digits: &[u8], unit_ms: u64) -> Result<Duration, Reply> {
    let ms = u64::try_from(integer(digits)?)
        .ok()
        .filter(|it| *it > 0)
        .and_then(|it| it.checked_mul(unit_ms));
    ms.map(Duration::from_millis)
        .ok_or_else(|| error(format_args!("invalid expire time in '{command}' command")))
}
