//! A command that runs under a lock, and can be ended.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

/// How long its children get once it has ended. Those that nobody reaps would seem to run for ever.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

pub struct Child {
    process: tokio::process::Child,
    /// Absent if it shares ours, as it must to read a terminal.
    group: Option<u32>,
}

impl Child {
    pub fn start(words: &[OsString], variable: &str, value: &str) -> io::Result<Child> {
        let (program, args) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (mut command, has_own_group) = (Command::new(program), !io::stdin().is_terminal());
        #[cfg(unix)]
        if has_own_group {
            command.process_group(0);
        }
        let process = command.args(args).env(variable, value).kill_on_drop(true).spawn()?;
        Ok(Child { group: process.id().filter(|_| has_own_group), process })
    }

    /// Its exit status, as a shell has it.
    pub async fn wait(&mut self) -> io::Result<u8> {
        self.process.wait().await.map(status_of)
    }

    /// Asks it to end, and has it do so after `patience`.
    pub async fn end(&mut self, patience: Duration) -> io::Result<u8> {
        self.signal(false);
        let all_ended = async {
            _ = self.wait().await;
            let until = Instant::now() + ORPHAN_PATIENCE;
            while self.has_children() && Instant::now() < until {
                sleep(POLL).await;
            }
        };
        _ = timeout(patience, all_ended).await;
        self.signal(true);
        self.wait().await
    }

    #[cfg(unix)]
    fn signal(&mut self, is_fatal: bool) {
        use rustix::process::{Signal, kill_process, kill_process_group};
        let signal = if is_fatal { Signal::KILL } else { Signal::TERM };
        _ = match pid(self.group) {
            Some(group) => Some(kill_process_group(group, signal)),
            None => pid(self.process.id()).map(|pid| kill_process(pid, signal)),
        };
    }

    #[cfg(unix)]
    fn has_children(&self) -> bool {
        pid(self.group).is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok())
    }

    #[cfg(not(unix))]
    fn has_children(&self) -> bool {
        false
    }

    #[cfg(not(unix))]
    fn signal(&mut self, _: bool) {
        _ = self.process.start_kill();
    }
}

#[cfg(unix)]
fn pid(id: Option<u32>) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(id?.try_into().ok()?)
}

fn status_of(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return (128 + signal) as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}
