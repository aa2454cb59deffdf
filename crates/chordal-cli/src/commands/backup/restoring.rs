//! `chordal restore`. A key in the ring says which backup is going in, and how far that has got. So a
//! second run knows the keys that it finds for its own.

use std::fs::File;
use std::io::Seek;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chordal::Handle;
use chordal::serving::{Job, KeyPages, ask, job_for};
use chordal_server::text::json::Line;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use super::file::{Header, Item, RESTORING_KEY, Reader, Section, Summary};
use crate::args::Restore;
use crate::commands::transfer::{Found, Writer, text_of};
use crate::output::{count, print, printable, progress};

const DELETES_IN_FLIGHT: usize = 256;
/// The old ring went on giving out revisions after the backup, and fencing tokens must stay above those.
const REVISION_LEAP: u64 = 1 << 40;

pub async fn restore(args: Restore) -> Result<()> {
    let unusable = || format!("cannot use {:?}", args.file);
    let mut file = File::open(&args.file).with_context(unusable)?;
    let (header, summary) = verify(&mut file).with_context(unusable)?;
    if !args.check {
        let ring = args.client.patient_handle()?;
        let stage = |stage: &str| {
            format!("{stage} the backup of {}, with {} keys", header.began_at, summary.keys)
        };
        let stages = [stage("making room for"), stage("storing")];
        let must_empty = check_ring(&ring, args.replace, &stages).await?;
        let filling = async {
            if must_empty {
                ring.set(RESTORING_KEY, &stages[0]).await?;
                empty(&ring).await?;
            }
            ring.set(RESTORING_KEY, &stages[1]).await?;
            if let Some(revision) = summary.revision {
                ring.atomic().init().await?;
                raise_revisions(&ring, revision.saturating_add(REVISION_LEAP)).await?;
            }
            fill(&ring, &mut file, (&header, &summary)).await?;
            anyhow::Ok(ring.delete(RESTORING_KEY).await?)
        };
        filling.await.map_err(|why| {
            anyhow!("{why:#}; the ring is partly restored. Once the cause is mended, the same command goes on with it; another file needs --replace")
        })?;
    }
    let Summary { keys, ended_at, .. } = summary;
    if args.client.json {
        return print(Line(
            json!({ "keys": keys, "restored": !args.check, "began_at": header.began_at, "ended_at": ended_at }),
        ));
    }
    let what = if args.check { "verified" } else { "restored" };
    print(format_args!(
        "{what} {}, from the backup of {}",
        count(keys, "key"),
        printable(header.began_at.as_bytes())
    ))
}

fn verify(file: &mut File) -> Result<(Header, Summary)> {
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "it must be a plain file, since it is read twice");
    let mut reader =
        Reader::open(progress(Some(metadata.len())).with_message("verifying").wrap_read(file))?;
    loop {
        if let Item::End(summary) = reader.next()? {
            return Ok((reader.header, summary));
        }
    }
}

/// Returns whether the ring must be emptied first.
async fn check_ring(ring: &Handle, may_replace: bool, stages: &[String; 2]) -> Result<bool> {
    let survey = ring.survey().await?;
    ensure!(survey.fewest_copies.is_some(), "the node runs release 0.1.0; give --node another");
    let serves = |it: &chordal::atomic::Group| it.majority && it.space == survey.groups[0].space;
    ensure!(
        survey.fewest_copies != Some(0) && survey.groups.iter().all(serves),
        "part of the ring cannot be written, so nothing was changed; `chordal ring` says what to do"
    );
    match ring.get_at_most(RESTORING_KEY, 1).await?.pop() {
        _ if may_replace => return Ok(true),
        Some(mark) if stages.iter().any(|it| *it == mark) => return Ok(stages[0] == mark),
        Some(mark) => {
            bail!("another restore is unfinished ({}); --replace starts afresh", printable(&mark))
        }
        None => {}
    }
    let not_empty = |key: &[u8], database| {
        anyhow!(
            "the ring is not empty: database {database} has the key {}; --replace deletes all that it has",
            printable(key)
        )
    };
    if let Some(key) = ring.keys("").try_next().await? {
        return Err(not_empty(&key, 0));
    }
    for database in (1..16).filter(|_| !survey.groups.is_empty()) {
        let (mut pages, failure) = (KeyPages::new(database, 0), |why| anyhow!(text_of(why)));
        while let Some(keys) = pages.next(ring, b"*", b"10").await.map_err(failure)? {
            if let Some(key) = keys.first() {
                return Err(not_empty(key, database));
            }
        }
    }
    Ok(false)
}

async fn empty(ring: &Handle) -> Result<()> {
    let bar = progress(None).with_message("emptying the ring");
    let keys = ring
        .keys("")
        .try_filter(|key| std::future::ready(key != RESTORING_KEY))
        .inspect(|_| bar.inc(1));
    keys.try_for_each_concurrent(DELETES_IN_FLIGHT, async |key| ring.delete(key).await.map(drop))
        .await?;
    if !ring.survey().await?.groups.is_empty() {
        for database in Section::of_atomic_keys().filter_map(Section::database) {
            chordal_server::flush_database(ring, database)
                .await
                .map_err(|why| anyhow!(text_of(why)))?;
            bar.inc(1);
        }
    }
    Ok(())
}

/// A group may split meanwhile, so this goes on until it finds none below.
async fn raise_revisions(ring: &Handle, least: u64) -> Result<()> {
    loop {
        let mut groups = ring.atomic().groups().await?;
        groups.retain(|it| it.revision < least);
        if groups.is_empty() {
            return Ok(());
        }
        for group in groups {
            let job = Job {
                position: group.arc.through.to_number(64),
                ..job_for(1, "skip revisions", &[least.to_string()])
            };
            ask(ring, job).await.map_err(|why| anyhow!(text_of(why)))?;
        }
    }
}

async fn fill(ring: &Handle, file: &mut File, verified: (&Header, &Summary)) -> Result<()> {
    file.rewind()?;
    let bar = progress(Some(file.metadata()?.len())).with_message("storing");
    let mut reader = Reader::open(bar.wrap_read(file))?;
    let (mut present, mut writer) = (Section::Sets, Writer::new(ring.clone(), None, false));
    loop {
        let item = reader.next()?;
        if !matches!(item, Item::Part(section, _) if section == present) {
            writer.flush().await?;
        }
        if let Some((key, why)) = writer.untaken.first() {
            bail!("{} could not be stored: {why}", printable(key));
        }
        match item {
            Item::Part(section, part) => {
                if std::mem::replace(&mut present, section) != section {
                    writer = Writer::new(ring.clone(), section.database(), false);
                }
                writer.add(Found::Part(part)).await?;
            }
            Item::End(summary) if (&reader.header, &summary) == verified => return Ok(()),
            Item::End(_) => bail!("the file has changed since it was verified"),
        }
    }
}
