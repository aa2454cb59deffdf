//! Lua scripts. One runs on the leader, like any command, and only its effects are logged.
//!
//! | Module | Job |
//! |---|---|
//! | `sandbox`, with `prelude.lua` | what a script can reach |
//! | `meter` | stops one that runs for too long |
//! | `calls` | `redis.call` |
//! | `conversions` | between replies and Lua's values |
//! | `patterns`, `matcher`, `json`, `msgpack`, `decoding`, `bits` | the libraries that are not Lua's own |

mod bits;
mod calls;
mod conversions;
mod decoding;
mod digest;
mod json;
mod matcher;
mod meter;
mod msgpack;
mod patterns;
mod sandbox;

use self::calls::Caller;
pub use self::digest::digest;
use self::sandbox::{Failure, Sandbox};
use super::database::{Args, Database};
use super::reply::{Answer, Reply, error, integer};
use crate::tag_of;

/// A microsecond of a script counts for as much work as copying this many bytes.
const BYTES_PER_MICROSECOND: usize = 64;

pub(super) fn eval(database: &mut Database, args: Args) -> Answer {
    run(database, args, true)
}

pub(super) fn eval_ro(database: &mut Database, args: Args) -> Answer {
    run(database, args, false)
}

/// A front sends the text of any script that it can find.
pub(super) fn evalsha(_: &mut Database, args: Args) -> Answer {
    keys_and_arguments(args)?;
    Err(Reply::Error("NOSCRIPT No matching script. Please use EVAL.".into()))
}

/// Refuses a script that does not compile.
pub(super) fn check(text: &[u8]) -> Answer<()> {
    Sandbox::with(|sandbox| sandbox.compile(text).map(drop))
}

fn run(database: &mut Database, args: Args, may_write: bool) -> Answer {
    let (text, (keys, arguments)) = (args[0], keys_and_arguments(args)?);
    Sandbox::with(|sandbox| {
        let (script, time_before) = (sandbox.compile(text)?, database.script_time);
        let tag = keys.first().map(|key| tag_of(key));
        let mut caller = Caller { database, tag, may_write: may_write && script.may_write };
        let (ran, time) = sandbox.run(&script, [keys, arguments], &mut caller, time_before);
        database.script_time = time;
        let micros = time.saturating_sub(time_before).as_micros() as usize;
        database.view().spend(micros.saturating_mul(BYTES_PER_MICROSECOND));
        ran.map_err(|failure| match failure {
            Failure::Raised(message, line) => {
                Reply::Error(format!("{message} script: {}, on @user_script:{line}.", digest(text)))
            }
            Failure::Stopped(why) => {
                database.is_aborted = true;
                error(format_args!("the script was stopped, since {why}; nothing was done"))
            }
        })
    })
}

fn keys_and_arguments(args: Args<'_>) -> Answer<(Args<'_>, Args<'_>)> {
    let keys = usize::try_from(integer(args[1])?);
    let keys = keys.map_err(|_| error("Number of keys can't be negative"))?;
    let too_many = || error("Number of keys can't be greater than number of args");
    args[2..].split_at_checked(keys).ok_or_else(too_many)
}
