//! The `chordal` command.
//!
//! `settings` parses the command line, and `commands` carries it out, through the `console` if need
//! be. The other modules are what those share.

mod args;
mod child;
mod commands;
mod console;
mod fronts;
mod output;
mod parsers;
mod process;
mod settings;
mod small_files;
mod stderr_log;

use std::process::ExitCode;

use tokio::runtime::{Builder, Runtime};

use crate::commands::Command;
use crate::output::{Exit, Reported};

/// The simulator makes and frees millions of small messages, and runs faster with this.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = settings::parse().command;
    let result = runtime_for(&command).map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(commands::run(command));
        // A name lookup that hangs must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    let (code, error) = match result {
        Ok(()) => (ExitCode::SUCCESS, None),
        // Whoever was reading, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().is_some_and(output::is_closed_pipe) => {
            (ExitCode::SUCCESS, None)
        }
        Err(ref error) if let Some(Exit(status)) = error.downcast_ref() => {
            (ExitCode::from(*status), None)
        }
        Err(error) if error.is::<Reported>() => (ExitCode::FAILURE, None),
        Err(error) => (ExitCode::FAILURE, Some(format!("error: {error:#}"))),
    };
    stderr_log::finish(error);
    code
}

fn runtime_for(command: &Command) -> std::io::Result<Runtime> {
    match command {
        Command::Up(_) | Command::Console(_) => Runtime::new(),
        Command::Node(node) if node.connection_threads() > 0 => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(node.connection_threads()).enable_all().build()
        }
        _ => Builder::new_current_thread().enable_all().build(),
    }
}
