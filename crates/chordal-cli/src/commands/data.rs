//! The commands that read and write keys.

use std::pin::pin;

use anyhow::{Result, anyhow};
use chordal::{ErrorKind, Event, Receipt};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::args::{self, Key, Lifetime};
use crate::output::{Output, count, note, print, printable};
use crate::process::interruption;
use chordal_server::text::json::{self, Line};

pub async fn insert(args: args::Insert) -> Result<()> {
    let key = &args.values.key;
    let insert = key.client.handle()?.insert_all(key.bytes(), args.values.bytes());
    report(key, with_lifetime(insert, &args.lifetime).await, |changed| match changed {
        0 => "already there".into(),
        _ => format!("added {}", count(changed, "value")),
    })
}

pub async fn set(args: args::Set) -> Result<()> {
    let set = args.key.client.handle()?.set(args.key.bytes(), args.value.as_encoded_bytes());
    report(&args.key, with_lifetime(set, &args.lifetime).await, |_| "set".into())
}

pub async fn remove(args: args::Values) -> Result<()> {
    report(
        &args.key,
        args.key.client.handle()?.remove_all(args.key.bytes(), args.bytes()).await,
        removed,
    )
}

pub async fn delete(key: Key) -> Result<()> {
    report(&key, key.client.handle()?.delete(key.bytes()).await, removed)
}

pub async fn get(args: args::Get) -> Result<()> {
    let key = &args.key;
    let values =
        key.client.handle()?.with_consistency(args.consistency.into()).get(key.bytes()).await?;
    if key.client.json {
        let values: Value = values.iter().map(|value| json::from_bytes(value)).collect();
        return print(Line(json!({ "key": json::from_bytes(key.bytes()), "values": values })));
    }
    let mut output = Output::new();
    values.iter().try_for_each(|value| output.data(value))?;
    output.finish()
}

pub async fn keys(args: args::Keys) -> Result<()> {
    let mut keys = args.client.handle()?.keys(args.prefix.unwrap_or_default().into_encoded_bytes());
    let mut output = Output::new();
    while let Some(key) = keys.try_next().await? {
        if args.client.json {
            output.line(Line(json!({ "key": json::from_bytes(&key) })))?;
        } else {
            output.data(&key)?;
        }
    }
    output.finish()
}

pub async fn watch(args: crate::args::Watch) -> Result<()> {
    let ring = args.client.handle()?;
    let events = match args.prefix {
        Some(prefix) => {
            let events = ring.watch_prefix(prefix.as_encoded_bytes());
            events.map_ok(|it| (json::key_event(&it), it.key, it.event)).left_stream()
        }
        None => {
            let events = ring.watch(args.key.unwrap_or_default().as_encoded_bytes());
            events.map_ok(|event| (json::event(&event), None, event)).right_stream()
        }
    };
    let mut events = pin!(events.take_until(interruption()?));
    let mut is_live = false;
    while let Some(event) = events.next().await {
        let (line, key, event) = match event {
            Err(error) if is_live && error.kind() != ErrorKind::Refused => {
                note(&format!("{error}; still trying"));
                continue;
            }
            event => event?,
        };
        is_live = true;
        let key = key.map(|it| printable(&it) + "\t").unwrap_or_default();
        match event {
            _ if args.client.json => print(Line(line)),
            Event::Added(value) => print(format_args!("added {key}{}", printable(&value))),
            Event::Removed(value) | Event::Expired(value) => {
                print(format_args!("removed {key}{}", printable(&value)))
            }
            Event::Ready => print("ready"),
            _ => print("gap"),
        }?;
    }
    Ok(())
}

fn with_lifetime(insert: chordal::Insert, lifetime: &Lifetime) -> chordal::Insert {
    match lifetime.ttl {
        Some(ttl) => insert.expires_in(ttl),
        None => insert,
    }
}

fn removed(changed: u64) -> String {
    match changed {
        0 => "nothing to remove".into(),
        _ => format!("removed {}", count(changed, "value")),
    }
}

fn report(
    key: &Key,
    result: Result<Receipt, chordal::Error>,
    describe: impl Fn(u64) -> String,
) -> Result<()> {
    let Receipt { changed, copies, synced, .. } = result.map_err(|error| match error.kind() {
        ErrorKind::OutcomeUnknown => {
            anyhow!("{error}; the write may still take effect, and is safe to repeat")
        }
        _ => error.into(),
    })?;
    if key.client.json {
        return print(Line(
            json!({ "key": json::from_bytes(key.bytes()), "changed": changed, "copies": copies, "synced": synced }),
        ));
    }
    let nodes = count(copies as u64, "node");
    print(format_args!(
        "{} (acknowledged by {nodes}, synced to disk by {synced})",
        describe(changed)
    ))
}
