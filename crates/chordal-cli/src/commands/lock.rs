//! `chordal lock` and `chordal elect`.

use std::ffi::OsString;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use chordal::atomic::{self, Atomic};
use chordal::{Error, ErrorKind};
use chordal_server::text::json::{self, Line};
use clap::Args;
use serde_json::json;
use tokio::time::sleep;

use crate::args::{Client, Key};
use crate::child::Child;
use crate::output::{Exit, note, print, printable};
use crate::parsers::duration;
use crate::process::{any_ending, interruption};

const TOKEN_VARIABLE: &str = "CHORDAL_FENCING_TOKEN";
/// From SIGTERM to SIGKILL, when the lock is being lost. A short lifetime allows only a quarter of itself.
const PATIENCE: Duration = Duration::from_secs(1);
/// A request for a lock waits at the leader for up to a second. If it is granted, it is released.
const WITHDRAWAL_TIME: Duration = Duration::from_millis(1100);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Args)]
struct Lease {
    /// How long after its holder's death it is free again
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    ttl: Duration,
}

#[derive(Args)]
pub struct Lock {
    #[command(flatten)]
    lease: Lease,
    #[command(flatten)]
    key: Key,
    /// The command and its arguments. It is ended if the lock is lost
    #[arg(last = true, required = true, help_heading = None)]
    command: Vec<OsString>,
}

#[derive(Args)]
pub struct Elect {
    /// The election
    name: OsString,
    /// What others see while we lead, such as our address
    #[arg(required_unless_present = "observe", allow_negative_numbers = true)]
    value: Option<OsString>,
    /// Do not stand, and print each leader
    #[arg(long, conflicts_with_all = ["value", "ttl"])]
    observe: bool,
    #[command(flatten)]
    lease: Lease,
    #[command(flatten)]
    client: Client,
}

pub async fn lock(args: Lock) -> Result<()> {
    let (atomic, mut interrupted) = (args.key.client.handle()?.atomic(), pin!(any_ending()?));
    let Some(lock) = unless(&mut interrupted, atomic.lock(args.key.bytes(), args.lease.ttl)).await
    else {
        bail!("interrupted while waiting for the lock");
    };
    let lock = lock?;
    let status = run_under(&lock, &args, interrupted).await;
    let was_held = lock.is_held();
    match lock.release().await {
        Ok(false) if status.is_ok() => bail!("the lock was lost before the command ended"),
        Err(error) if was_held => note(&format!("{error}; the lock will expire by itself")),
        _ => {}
    }
    match status? {
        0 => Ok(()),
        status => Err(Exit(status).into()),
    }
}

async fn run_under(
    lock: &atomic::Lock,
    args: &Lock,
    interrupted: impl Future<Output = ()>,
) -> Result<u8> {
    let (command, patience) = (&args.command, PATIENCE.min(args.lease.ttl / 4));
    let child = Child::start(command, TOKEN_VARIABLE, &lock.token().to_string());
    let mut child = child.with_context(|| format!("cannot run {:?}", command[0]))?;
    let running = async {
        tokio::select! {
            status = child.wait() => status,
            () = interrupted => child.end(Duration::MAX).await,
        }
    };
    let running_out = async {
        while let Some(time) = lock.time_left().checked_sub(patience) {
            sleep(time).await;
        }
    };
    // The command must be gone before the lock can expire.
    let patience = tokio::select! {
        status = running => return Ok(status?),
        () = running_out => lock.time_left(),
        () = lock.lost() => Duration::ZERO,
    };
    child.end(patience).await?;
    bail!("the lock was lost, or could not be renewed, so the command was ended")
}

pub async fn elect(args: Elect) -> Result<()> {
    let (atomic, mut interrupted) = (args.client.handle()?.atomic(), pin!(interruption()?));
    let name = args.name.as_encoded_bytes();
    // A wrong address, or a ring without atomic keys, is worth no second try.
    atomic.leader(name).await?;
    let Some(value) = args.value.as_ref().map(|it| it.as_encoded_bytes()) else {
        return tokio::select! { () = interrupted => Ok(()), ending = observe(&atomic, &args) => ending };
    };
    let campaign = || persist(|| atomic.campaign(name, value, args.lease.ttl));
    while let Some(lead) = unless(&mut interrupted, campaign()).await {
        let lead = lead?;
        show(&args, value, lead.token())?;
        tokio::select! {
            () = &mut interrupted => return Ok(lead.release().await.map(drop)?),
            () = lead.lost() => note("the lead was lost; standing again"),
        }
    }
    Ok(())
}

async fn observe(atomic: &Atomic, args: &Elect) -> Result<()> {
    let mut token = 0;
    loop {
        let leader = persist(|| atomic.next_leader(args.name.as_encoded_bytes(), token)).await?;
        show(args, &leader.value, leader.token)?;
        token = leader.token;
    }
}

fn show(args: &Elect, value: &[u8], token: u64) -> Result<()> {
    if !args.client.json {
        return print(printable(value));
    }
    let name = json::from_bytes(args.name.as_encoded_bytes());
    print(Line(json!({ "name": name, "value": json::from_bytes(value), "token": token })))
}

/// Waits for a lock, unless `interrupted` comes first.
async fn unless<T>(
    interrupted: impl Future<Output = ()>,
    waiting: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        lock = waiting => return Some(lock),
        () = interrupted => {}
    }
    sleep(WITHDRAWAL_TIME).await;
    None
}

/// Tries until it succeeds or is refused.
async fn persist<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let mut has_warned = false;
    loop {
        match attempt().await {
            Err(error) if error.kind() != ErrorKind::Refused => {
                if !std::mem::replace(&mut has_warned, true) {
                    note(&format!("{error}; still trying"));
                }
                sleep(RETRY_PAUSE).await;
            }
            result => return result,
        }
    }
}
