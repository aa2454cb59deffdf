//! Which commands a token allows.

use bytes::Bytes;
use chordal_commands::redis::Command;
use chordal_commands::redis::reply::{Answer, Reply};

use super::table::{Admitted, Effect};
use crate::token::Rights;

/// The command as it may run, if it may. A reader's scripts run as those of EVAL_RO do.
pub fn check(rights: Option<Rights>, admitted: Admitted, words: &[Bytes]) -> Answer<Admitted> {
    let name = admitted.name();
    let rights = match rights {
        Some(Rights::Full) => return Ok(admitted),
        _ if matches!(name, "auth" | "hello" | "quit" | "reset") => return Ok(admitted),
        Some(rights) => rights,
        None => return Err(Reply::Error("NOAUTH Authentication required.".into())),
    };
    let harmless = match name {
        "eval" | "evalsha" => Command::named(format!("{name}_ro").as_bytes()).map(Admitted::Atomic),
        _ => Some(admitted),
    };
    harmless.filter(|it| needed_for(*it, words) <= rights).ok_or_else(|| {
        Reply::Error(format!("NOPERM this token is {}, and may not run '{name}'", rights.name()))
    })
}

/// What is not listed needs all rights.
fn needed_for(admitted: Admitted, words: &[Bytes]) -> Rights {
    let is_one_of = |names: &[&str]| {
        words
            .get(1)
            .is_some_and(|word| names.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes())))
    };
    let spec = match admitted {
        Admitted::Atomic(command) if command.is_write() => return Rights::Full,
        Admitted::Atomic(_) => return Rights::Read,
        Admitted::Other(spec) => spec,
    };
    match spec.name {
        "ping" | "echo" | "select" | "info" | "config" | "command" | "time" | "role"
        | "cluster" => Rights::Metrics,
        "client"
            if is_one_of(&[
                "id", "getname", "setname", "setinfo", "info", "no-evict", "no-touch",
            ]) =>
        {
            Rights::Metrics
        }
        "client" if is_one_of(&["list"]) => Rights::Read,
        "script" if is_one_of(&["load", "exists"]) => Rights::Read,
        "scan" | "keys" | "dbsize" | "sintercard" | "memory" | "readonly" | "readwrite"
        | "wait" | "sentinel" => Rights::Read,
        "multi" | "exec" | "discard" | "watch" | "unwatch" | "pubsub" => Rights::Read,
        name if spec.effect == Effect::Reads || name.ends_with("subscribe") => Rights::Read,
        _ => Rights::Full,
    }
}
