//! What a connection has queued and watched for its next EXEC.

use bytes::Bytes;
use chordal::MAX_VALUE_BYTES;
use chordal_commands::redis::reply::{Answer, Reply, error};

use super::table::Admitted;

/// The commands since MULTI, with their names.
#[derive(Default)]
pub struct Block {
    pub commands: Vec<(Admitted, Vec<Bytes>)>,
    bytes: usize,
    /// One was refused.
    pub has_failed: bool,
}

pub struct Watch {
    pub database: u8,
    /// The key, and the revision that it had.
    pub words: [Bytes; 2],
}

impl Block {
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// Whether a command is queued between MULTI and EXEC, and not run.
    pub fn queues(name: &str) -> bool {
        !matches!(name, "multi" | "exec" | "discard" | "watch" | "quit" | "reset")
    }

    pub fn queue(&mut self, command: Admitted, words: &[Bytes]) -> Answer {
        // A block's other commands run after its job, which would be too late for these.
        if let name = command.name()
            && (name.ends_with("subscribe") || matches!(name, "select" | "flushall" | "hello"))
        {
            return Err(error("Command not allowed inside a transaction"));
        }
        self.bytes += words.iter().map(|it| size_of::<Bytes>() + it.len()).sum::<usize>();
        // This counts the memory of each word too. The limit itself is checked at EXEC.
        if self.bytes > 2 * MAX_VALUE_BYTES {
            self.commands = Vec::new();
            return Err(error("a MULTI block may take 8 MiB"));
        }
        self.commands.push((command, words.to_vec()));
        Ok(Reply::Status("QUEUED"))
    }
}
