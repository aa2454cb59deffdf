//! `chordal backup`.

use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chordal::{Entry, Handle, Id, Ring};
use chordal_commands::Kind;
use chordal_server::text::json::{self, Line};
use futures_util::TryStreamExt;
use indicatif::{HumanBytes, ProgressBar};
use serde_json::json;

use super::file::{RESTORING_KEY, Section, Summary, Writer};
use crate::args::Backup;
use crate::commands::export::PROGRESS_BITS;
use crate::commands::transfer::{self, Found, MAX_BYTES, MAX_ITEMS, Part};
use crate::output::{count, note, print, printable, progress};
use crate::process::interruption;

pub async fn backup(args: Backup) -> Result<()> {
    let (ring, interrupted) = (args.client.patient_handle()?, interruption()?);
    let began_at = json::time(SystemTime::now());
    let mut file = Writer::create(&args.file, began_at.clone())
        .with_context(|| format!("cannot write {:?}", args.file))?;
    // Dropping the file deletes its draft.
    let revision = tokio::select! {
        read = read_all(&ring, &mut file) => read,
        () = interrupted => Err(anyhow!("interrupted")),
    };
    let revision = revision.context("no backup was written")?;
    let summary = Summary { ended_at: json::time(SystemTime::now()), keys: file.keys, revision };
    let bytes = file.finish(&summary).with_context(|| format!("cannot write {:?}", args.file))?;
    if args.client.json {
        return print(Line(
            json!({ "keys": summary.keys, "bytes": bytes, "began_at": began_at, "ended_at": summary.ended_at }),
        ));
    }
    print(format_args!("backed up {} in {}", count(summary.keys, "key"), HumanBytes(bytes)))
}

/// Returns the highest revision, if the ring has atomic keys.
async fn read_all(ring: &Handle, file: &mut Writer) -> Result<Option<u64>> {
    ensure!(ring.status().await?.member, "the node is not in a ring");
    ensure!(
        !ring.exists(RESTORING_KEY).await?,
        "the ring is being restored; finish that, or delete the key {RESTORING_KEY}"
    );
    // The node itself may not have heard of them yet, or be of a release without them.
    let survey = ring.survey().await?;
    ensure!(
        survey.fewest_copies.is_some(),
        "the node runs release 0.1.0, and may not see every database; give --node another, or use `chordal export`"
    );
    check_sides(&survey)?;
    let has_atomic_keys = !survey.groups.is_empty();
    read_sets(ring, file, &progress(Some(1 << PROGRESS_BITS))).await?;
    if !has_atomic_keys {
        return Ok(None);
    }
    let bar = progress(None);
    for section in Section::of_atomic_keys() {
        let database = section.database().unwrap_or_default();
        let mut source =
            transfer::start(transfer::of_ring(ring.clone(), database, ProgressBar::hidden()))?;
        while let Some(found) = source.recv().await {
            match found.with_context(|| format!("database {database}"))? {
                Found::Part(part) => file.add(section, &part)?,
                Found::Untaken(key, why) => {
                    bail!("{} in database {database}: {why}", printable(&key))
                }
            }
            bar.set_message(format!("database {database}, {} in all", count(file.keys, "key")));
        }
    }
    Ok(ring.atomic().groups().await?.iter().map(|it| it.revision).max())
}

/// Nodes that are missing may be a ring of their own, and have taken writes.
fn check_sides(ring: &Ring) -> Result<()> {
    let (missing, here) = (count(ring.missing.len() as u64, "node"), ring.members.len());
    ensure!(
        ring.missing.len() < here,
        "this node may be cut off from the rest: its ring has {here} and lacks {missing}; give --node another, or `chordal dismiss` those that are down"
    );
    if !ring.missing.is_empty() {
        note(&format!("warning: the ring lacks {missing}; what only those have is left out"));
    }
    if ring.groups.iter().any(|it| it.space != ring.groups[0].space) {
        note(
            "warning: the ring was founded twice, and this has only the atomic keys of this node's space",
        );
    }
    Ok(())
}

/// Each value has a lifetime of its own, so a part is some values in a row that have the same.
async fn read_sets(ring: &Handle, file: &mut Writer, bar: &ProgressBar) -> Result<()> {
    let (mut entries, mut open, mut bytes) = (ring.entries(), None::<Part>, 0);
    while let Some(Entry { key, value, expires_at, .. }) = entries.try_next().await? {
        bytes += value.len();
        let is_first = open.as_ref().is_none_or(|it| it.key != key);
        let has_room = |it: &Part| {
            it.expires_at == expires_at && it.words.len() < MAX_ITEMS && bytes <= MAX_BYTES
        };
        if let Some(part) = open.as_mut().filter(|it| !is_first && has_room(it)) {
            part.words.push(value);
            continue;
        }
        if file.keys.is_multiple_of(256) {
            bar.set_message(format!("the sets, {}", count(file.keys, "key")));
            bar.set_position(Id::of(&key).to_number(PROGRESS_BITS));
        }
        bytes = value.len();
        if let Some(part) =
            open.replace(Part { is_first, ..Part::whole(key, Kind::Set, vec![value], expires_at) })
        {
            file.add(Section::Sets, &Part { is_last: is_first, ..part })?;
        }
    }
    open.map_or(Ok(()), |part| file.add(Section::Sets, &part))
}
