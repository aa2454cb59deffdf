//! MULTI, EXEC and WATCH on atomic keys. A block is one job, so it is as atomic as in Redis.

use bytes::Bytes;
use chordal_commands::redis::reply::{Answer, OK, Reply, error, leaves, syntax_error};
use chordal_commands::redis::{Command, Keys};
use chordal_commands::transaction::DATABASE;

use super::atomic::{Wave, across_tags};
use super::block::{Block, Watch};
use super::room::Room;
use super::session::Session;
use super::table::{Admitted, needs_atomicity};

/// A block of only these, and of reads, may go tag by tag, since none depends on another's key.
const INDEPENDENT: [&str; 11] = [
    "set",
    "setex",
    "psetex",
    "mset",
    "del",
    "unlink",
    "expire",
    "pexpire",
    "expireat",
    "pexpireat",
    "persist",
];
const MAX_WATCHES: usize = 1 << 16;

pub async fn watch(session: &mut Session, keys: &[Bytes]) -> Answer {
    if session.database == 0 {
        return Err(needs_atomicity("WATCH"));
    } else if session.block.is_some() {
        return Err(error("WATCH inside MULTI is not allowed"));
    } else if session.watches.len() + keys.len() > MAX_WATCHES {
        return Err(error(format_args!("a connection may watch {MAX_WATCHES} keys")));
    }
    let (ring, errand) = (session.ring()?.clone(), errand("revision")?);
    let mut wave = Wave::new(session.database, false, keys.chunks(1).map(|key| (errand, key)));
    wave.run(&ring).await;
    for (place, key) in keys.iter().enumerate() {
        let Reply::Encoded(reply) = wave.reply(&ring, place).await? else { continue };
        let words = [key.clone(), Bytes::copy_from_slice(&leaves(reply)?.concat())];
        session.watches.push(Watch { database: session.database, words });
    }
    Ok(OK)
}

pub fn unwatch(session: &mut Session) -> Reply {
    session.watches = Vec::new();
    OK
}

pub async fn exec(session: &mut Session, mut block: Block) -> Answer {
    let watches = std::mem::take(&mut session.watches);
    if session.database == 0 {
        let why =
            "The sets have no transactions, so nothing of the block was applied; use database 2";
        return Err(Reply::Error(format!("EXECABORT {why}")));
    } else if block.has_failed {
        return Err(Reply::Error(
            "EXECABORT Transaction discarded because of previous errors.".into(),
        ));
    } else if watches.iter().any(|it| it.database != session.database) {
        return Err(error(
            "a key of another database is watched, and no step spans two; nothing was done",
        ));
    }
    let ring = session.ring()?.clone();
    for (admitted, words) in &mut block.commands {
        match admitted {
            Admitted::Atomic(command) if command.is_script() => {
                *command =
                    session.port.scripts.prepare(&ring, session.may_write(), command, words).await?
            }
            // A later command of the block may need the script. Its own turn gives the reply.
            Admitted::Other(spec)
                if spec.name == "script" && words[1].eq_ignore_ascii_case(b"load") =>
            {
                _ = session.port.scripts.run(&ring, session.may_write(), b"load", &words[2..]).await
            }
            _ => {}
        }
    }
    let errand = errand("unchanged")?;
    let atomic = block.commands.iter().filter_map(|(admitted, words)| match admitted {
        Admitted::Atomic(command) => Some((*command, &words[1..])),
        Admitted::Other(_) => None,
    });
    let commands = watches.iter().map(|it| (errand, &it.words[..])).chain(atomic.clone());
    let mut wave = Wave::new(session.database, session.is_resp3, commands);
    wave.refusal().map_or(Ok(()), Err)?;
    if session.database == DATABASE && atomic.clone().any(|(it, _)| it.keys == Keys::Every) {
        return Err(across_tags());
    }
    let is_independent = || watches.is_empty() && atomic.clone().all(is_independent);
    if !wave.has_one_tag() && !is_independent() {
        return Err(across_tags());
    }
    session.presence.admit(wave.has_writes()).await?;
    if let Some(abort) = session.presence.attend(wave.run_whole(&ring)).await? {
        return Ok(abort);
    }
    for place in 0..watches.len() {
        wave.reply(&ring, place).await?;
    }
    let (mut replies, mut places) = (Vec::with_capacity(block.commands.len()), watches.len()..);
    let room = Room::for_one_reply();
    for (admitted, words) in &block.commands {
        let (Ok(reply) | Err(reply)) = match admitted {
            Admitted::Atomic(_) => wave.reply(&ring, places.next().unwrap_or_default()).await,
            Admitted::Other(spec) => {
                wave.publish_before(&ring, places.start).await;
                let (Ok(reply) | Err(reply)) = session.run(spec.name, words).await;
                let mut encoded = Vec::new();
                reply.encode(session.is_resp3, &mut encoded);
                room.take(&encoded).map(|()| Reply::Encoded(encoded.into()))
            }
        };
        replies.push(reply);
    }
    wave.publish(&ring).await;
    Ok(Reply::Array(replies))
}

fn errand(name: &str) -> Answer<&'static Command> {
    Command::errand(name.as_bytes()).ok_or_else(syntax_error)
}

fn is_independent((command, args): (&Command, &[Bytes])) -> bool {
    let is_condition = |word: &Bytes| {
        ["nx", "xx", "get", "gt", "lt"].iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
    };
    let has_options = command.merge.is_none() && args.iter().skip(2).any(is_condition);
    !command.is_write() || (INDEPENDENT.contains(&command.name) && !has_options)
}
