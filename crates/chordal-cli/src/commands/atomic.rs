//! `chordal atomic`: atomic keys, and the groups that keep them.

use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, bail};
use chordal::atomic::{Group, Space, Transaction, Write};
use chordal::{Error, ErrorKind, Peer};
use chordal_server::text::json::{self, Line};
use clap::Subcommand;
use serde_json::json;

use crate::args::{Client, Key, Lifetime};
use crate::output::{Output, count, print, printable, verdict};

#[derive(Subcommand)]
pub enum Command {
    /// Found the ring's atomic keys, unless it has them
    Init(Client),
    /// Print a key's value; --json has its revision too
    Get(Key),
    /// Give a key a value; exits with 1 if the condition fails
    Put {
        #[command(flatten)]
        lifetime: Lifetime,
        /// Only if the key has no value
        #[arg(long, conflicts_with = "if_revision")]
        if_absent: bool,
        /// Only if the key has this revision
        #[arg(long, value_name = "R")]
        if_revision: Option<u64>,
        #[command(flatten)]
        key: Key,
        /// The value
        #[arg(allow_negative_numbers = true, help_heading = None)]
        value: OsString,
    },
    /// Delete a key; exits with 1 if the condition fails
    Delete {
        /// Only if the key has this revision
        #[arg(long, value_name = "R")]
        if_revision: Option<u64>,
        #[command(flatten)]
        key: Key,
    },
    /// Add to a counter, and print the sum
    Add {
        #[command(flatten)]
        key: Key,
        /// The amount, which may be negative
        #[arg(value_name = "N", allow_negative_numbers = true, help_heading = None)]
        amount: i64,
    },
    /// List the groups, with their arcs, leaders and voters
    Groups(Client),
    /// Restart the groups that have no majority from their best survivors; it may lose writes
    Force(Client),
    /// In a ring that was founded twice, drop one of the two spaces with all its keys
    Forget {
        /// The space, as `atomic groups` shows it [default: that of --node]
        space: Option<Space>,
        #[command(flatten)]
        client: Client,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Init(client) => init(client).await,
        Command::Get(key) => get(key).await,
        Command::Put { lifetime, if_absent, if_revision, key, value } => {
            let put = key.client.handle()?.atomic().put(key.bytes(), value.as_encoded_bytes());
            let put = lifetime.ttl.into_iter().fold(put, Write::expires_in);
            write(&key, put, if_revision.or(if_absent.then_some(0))).await
        }
        Command::Delete { if_revision, key } => {
            write(&key, key.client.handle()?.atomic().delete(key.bytes()), if_revision).await
        }
        Command::Add { key, amount } => add(key, amount).await,
        Command::Groups(client) => groups(client).await,
        Command::Force(client) => force(client).await,
        Command::Forget { space, client } => forget(space, client).await,
    }
}

async fn get(key: Key) -> Result<()> {
    let state = key.client.handle()?.atomic().get(key.bytes()).await?;
    if key.client.json {
        return print(Line(json::atomic_key(key.bytes(), &state)));
    }
    let mut output = Output::new();
    state.value.iter().try_for_each(|value| output.data(value))?;
    output.finish()
}

async fn write(key: &Key, write: Write, if_revision: Option<u64>) -> Result<()> {
    let written = if_revision.into_iter().fold(write, Write::if_revision).await.map_err(explain)?;
    let (applied, revision) = (written.applied, written.revision);
    let printed = match (key.client.json, applied, written.value) {
        (true, ..) => print(Line(json::written(key.bytes(), applied, revision))),
        (_, true, _) => print(format_args!("applied, at revision {revision}")),
        (_, false, Some(_)) => bail!("not applied: the key has a value, at revision {revision}"),
        (_, false, None) => bail!("not applied: the key is absent"),
    };
    verdict(printed, applied)
}

async fn add(key: Key, amount: i64) -> Result<()> {
    let add = Transaction::new().add(key.bytes(), amount);
    let outcome = key.client.handle()?.atomic().transact(add).await.map_err(explain)?;
    outcome.states.iter().try_for_each(|state| match key.client.json {
        true => print(Line(json::atomic_key(key.bytes(), state))),
        false => print(printable(state.value.as_deref().unwrap_or_default())),
    })
}

async fn init(client: Client) -> Result<()> {
    let atomic = client.patient_handle()?.atomic();
    atomic.init().await?;
    let groups = atomic.groups().await?;
    if client.json {
        return print(Line(json!({ "groups": json::groups(&groups) })));
    }
    print(format_args!("the ring has atomic keys, in {}", count(groups.len() as u64, "group")))
}

async fn groups(client: Client) -> Result<()> {
    let groups = client.handle()?.atomic().groups().await?;
    if client.json {
        return print(Line(json!({ "groups": json::groups(&groups) })));
    }
    let spaces = Vec::from_iter(groups.chunk_by(|one, other| one.space == other.space));
    let mut text = Vec::from_iter(spaces.iter().map(|groups| table(groups))).join("\n\n");
    if spaces.len() > 1 {
        text +=
            "\n\nThe ring was founded twice. Drop one space with `chordal atomic forget SPACE`.";
    }
    if groups.iter().any(|it| !it.majority) {
        text +=
            "\n\nStart the missing voters. If they are gone for good, run `chordal atomic force`.";
    }
    print(text)
}

async fn force(client: Client) -> Result<()> {
    let forced = client.patient_handle()?.atomic().force().await?;
    if client.json {
        return print(Line(json!({ "forced": json::groups(&forced) })));
    }
    let lines =
        Vec::from_iter(forced.iter().map(|group| match group.voters.len() - group.missing.len() {
            0 => format!("restarted {} with no survivor", group.arc),
            _ => format!("restarted {} from its best survivor", group.arc),
        }));
    print(if lines.is_empty() { "every group has a majority".into() } else { lines.join("\n") })
}

async fn forget(space: Option<Space>, client: Client) -> Result<()> {
    let handle = client.patient_handle()?;
    let space = if space.is_some() { space } else { handle.status().await?.atomic.space };
    let space = space.context("the node knows of no atomic keys; name the space")?;
    handle.atomic().forget(space).await?;
    if client.json {
        return print(Line(json!({ "forgotten": space.to_string() })));
    }
    print(format_args!("dropped space {space}"))
}

/// The groups of one space, under a heading.
fn table(groups: &[Group]) -> String {
    let address = |peer: &Peer| printable(peer.address.as_bytes());
    let rows = groups.iter().map(|group| {
        let state = match group {
            Group { majority: false, .. } => "no majority",
            Group { leader: None, .. } => "no leader",
            Group { settled: false, .. } => "moving",
            _ => "settled",
        };
        let voter = |peer: &Peer| match peer {
            _ if group.leader.as_ref() == Some(peer) => format!("{} (leads)", address(peer)),
            _ if group.missing.contains(peer) => format!("{} (missing)", address(peer)),
            _ => address(peer),
        };
        let voters = Vec::from_iter(group.voters.iter().map(voter)).join(", ");
        let Group { arc, generation, .. } = group;
        format!("\n{:.8}  {:.8}  {state:11}  {generation:>10}  {voters}", arc.after, arc.through)
    });
    let space = groups.first().map(|it| it.space.to_string()).unwrap_or_default();
    format!(
        "space {space}\nafter     through   state        generation  voters{}",
        rows.collect::<String>()
    )
}

fn explain(error: Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::OutcomeUnknown => {
            anyhow!("{error}; the write may still take effect, and is not safe to repeat")
        }
        _ => error.into(),
    }
}
