//! MULTI and EXEC on atomic keys. A block is one job, so it is as atomic as in Redis.

use bytes::Bytes;
use chordal::Handle;
use chordal::MAX_VALUE_BYTES;
use chordal::serving::Presence;
use chordal_commands::redis::Command;
use chordal_commands::redis::reply::{Answer, Reply, error};

use super::atomic::{Wave, across_tags};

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

/// The commands since MULTI.
#[derive(Default)]
pub struct Block {
    commands: Vec<(&'static Command, Vec<Bytes>)>,
    bytes: usize,
    /// One was refused.
    pub has_failed: bool,
}

impl Block {
    pub fn queue(&mut self, command: &'static Command, args: &[Bytes]) -> Answer {
        self.bytes +=
            size_of::<Bytes>() + args.iter().map(|it| size_of::<Bytes>() + it.len()).sum::<usize>();
        if self.bytes > 2 * MAX_VALUE_BYTES {
            self.commands = Vec::new();
            return Err(error("a MULTI block may take 8 MiB"));
        }
        self.commands.push((command, args.to_vec()));
        Ok(Reply::Status("QUEUED"))
    }

    pub async fn run(
        self,
        ring: &Handle,
        presence: &Presence,
        database: u8,
        is_resp3: bool,
    ) -> Answer {
        if self.has_failed {
            return Err(Reply::Error(
                "EXECABORT Transaction discarded because of previous errors.".into(),
            ));
        }
        let mut wave = Wave::new(
            database,
            is_resp3,
            self.commands.iter().map(|(command, args)| (*command, &args[..])),
        );
        wave.refusal().map_or(Ok(()), Err)?;
        if !wave.has_one_tag()
            && !self.commands.iter().all(|(command, args)| is_independent(command, args))
        {
            return Err(across_tags());
        }
        presence.admit(wave.has_writes()).await?;
        presence.attend(wave.run_whole(ring)).await?;
        let mut replies = Vec::with_capacity(self.commands.len());
        for place in 0..self.commands.len() {
            let (Ok(reply) | Err(reply)) = wave.reply(ring, place).await;
            replies.push(reply);
        }
        Ok(Reply::Array(replies))
    }
}

fn is_independent(command: &Command, args: &[Bytes]) -> bool {
    let is_condition = |word: &Bytes| {
        ["nx", "xx", "get", "gt", "lt"].iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
    };
    let has_options = command.merge.is_none() && args.iter().skip(2).any(is_condition);
    !command.is_write || (INDEPENDENT.contains(&command.name) && !has_options)
}
