//! The commands about lifetimes. A time of day is converted once, by the leader's wall clock.

use super::database::{Args, Database, is};
use super::reply::{Answer, Reply, count, error, integer};
use crate::{Expiry, Stored};

/// How a command gives a time.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Unit {
    ms: i64,
    is_absolute: bool,
}

pub(super) const EX: Unit = Unit { ms: 1000, is_absolute: false };
pub(super) const PX: Unit = Unit { ms: 1, is_absolute: false };
const EXAT: Unit = Unit { ms: 1000, is_absolute: true };
const PXAT: Unit = Unit { ms: 1, is_absolute: true };

impl Unit {
    /// That of an option of SET or GETEX.
    pub fn named(word: &[u8]) -> Option<Unit> {
        let units = [("ex", EX), ("px", PX), ("exat", EXAT), ("pxat", PXAT)];
        units.into_iter().find(|(name, _)| is(word, name)).map(|(_, unit)| unit)
    }

    /// The milliseconds from now until `time`, which must be above zero.
    pub fn ms_until_positive(self, now: Expiry, command: &str, time: &[u8]) -> Answer<i64> {
        if integer(time)? <= 0 { Err(invalid(command)) } else { self.ms_until(now, command, time) }
    }

    fn ms_until(self, now: Expiry, command: &str, time: &[u8]) -> Answer<i64> {
        let wall_ms = now.wall_ms as i64;
        let ms = integer(time)?.checked_mul(self.ms).and_then(|ms| match self.is_absolute {
            true => Some(ms.saturating_sub(wall_ms)),
            false => ms.checked_add(wall_ms).and(Some(ms)),
        });
        ms.ok_or_else(|| invalid(command))
    }
}

/// Leaves a key this long, which may be no time at all.
pub(super) fn leave(database: &mut Database, key: &[u8], stored: &Stored, ms: i64) {
    match u64::try_from(ms) {
        Ok(ms @ 1..) => {
            let expiry = database.view().now().later_by(ms);
            database.set_expiry(key, stored, Some(expiry))
        }
        _ => drop(database.remove(key)),
    }
}

pub(super) fn expire(database: &mut Database, args: Args) -> Answer {
    set_lifetime(database, args, "expire", EX)
}

pub(super) fn pexpire(database: &mut Database, args: Args) -> Answer {
    set_lifetime(database, args, "pexpire", PX)
}

pub(super) fn expireat(database: &mut Database, args: Args) -> Answer {
    set_lifetime(database, args, "expireat", EXAT)
}

pub(super) fn pexpireat(database: &mut Database, args: Args) -> Answer {
    set_lifetime(database, args, "pexpireat", PXAT)
}

pub(super) fn persist(database: &mut Database, args: Args) -> Answer {
    let stored = database.get(args[0]).filter(|it| it.expiry.is_some());
    Ok(count(stored.inspect(|it| database.set_expiry(args[0], it, None)).is_some()))
}

pub(super) fn ttl(database: &mut Database, args: Args) -> Answer {
    Ok(lifetime(database, args[0], EX))
}

pub(super) fn pttl(database: &mut Database, args: Args) -> Answer {
    Ok(lifetime(database, args[0], PX))
}

pub(super) fn expiretime(database: &mut Database, args: Args) -> Answer {
    Ok(lifetime(database, args[0], EXAT))
}

pub(super) fn pexpiretime(database: &mut Database, args: Args) -> Answer {
    Ok(lifetime(database, args[0], PXAT))
}

fn set_lifetime(database: &mut Database, args: Args, command: &str, unit: Unit) -> Answer {
    const OPTIONS: [&str; 4] = ["nx", "xx", "gt", "lt"];
    let (key, time, options) = (args[0], args[1], &args[2..]);
    if let Some(other) = options.iter().find(|word| !OPTIONS.iter().any(|it| is(word, it))) {
        return Err(error(format_args!("Unsupported option {}", other.escape_ascii())));
    }
    let [nx, xx, gt, lt] = OPTIONS.map(|option| options.iter().any(|word| is(word, option)));
    if nx && (xx || gt || lt) {
        return Err(error("NX and XX, GT or LT options at the same time are not compatible"));
    } else if gt && lt {
        return Err(error("GT and LT options at the same time are not compatible"));
    }
    let now = database.view().now();
    let ms = unit.ms_until(now, command, time)?;
    let allows = |stored: &Stored| match stored.expiry {
        // No lifetime counts as an endless one.
        None => !xx && !gt,
        Some(expiry) => {
            let left = match unit.is_absolute {
                true => (expiry.wall_ms as i64).saturating_sub(now.wall_ms as i64),
                false => expiry.ms_after(now) as i64,
            };
            !nx && (!gt || ms > left) && (!lt || ms < left)
        }
    };
    let stored = database.get(key).filter(allows);
    Ok(count(stored.inspect(|it| leave(database, key, it, ms)).is_some()))
}

fn lifetime(database: &mut Database, key: &[u8], unit: Unit) -> Reply {
    let ms = match database.get(key).map(|it| it.expiry) {
        None => return Reply::Integer(-2),
        Some(None) => return Reply::Integer(-1),
        Some(Some(expiry)) if unit.is_absolute => expiry.wall_ms,
        Some(Some(expiry)) => expiry.ms_after(database.view().now()),
    };
    count(ms.saturating_add(unit.ms as u64 / 2) / unit.ms as u64)
}

fn invalid(command: &str) -> Reply {
    error(format_args!("invalid expire time in '{command}' command"))
}
