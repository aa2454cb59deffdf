//! Copying keys with their Redis types and lifetimes. A thread reads a source, and hands on *parts*.
//!
//! | Module | Job |
//! |---|---|
//! | `part` | a key, or a piece of a large one, and its line of JSON |
//! | `scanner` | reads a live Redis, or a database of the ring |
//! | `snapshot` | reads an RDB file |
//! | `writer` | stores parts in the ring |

mod part;
mod scanner;
mod snapshot;
mod writer;

use anyhow::{Context, Result, anyhow, bail};
use chordal::Handle;
use chordal_server::text::json::Line;
use chordal_server::text::printable;
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::mpsc;

pub use self::part::{Found, MAX_BYTES, MAX_ITEMS, Part, Sink};
pub use self::scanner::{of_redis, of_ring, text_of};
pub use self::snapshot::{MAGIC, read as of_snapshot};
pub use self::writer::Writer;
use crate::output::{Output, count, note, print, verdict};

/// Runs a source on a thread of its own. An error is its last word.
pub fn start(
    source: impl FnOnce(Sink) -> Result<()> + Send + 'static,
) -> Result<mpsc::Receiver<Result<Found>>> {
    let (sender, receiver) = mpsc::channel(64);
    std::thread::Builder::new().spawn(move || {
        let mut sink =
            |found| sender.blocking_send(Ok(found)).map_err(|_| anyhow!("nobody reads on"));
        // The RDB parser is not ours, and a panic must not pass for the end of its file.
        let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| source(&mut sink)));
        if let Err(error) = read.unwrap_or_else(|_| Err(anyhow!("the source is malformed"))) {
            _ = sender.blocking_send(Err(error));
        }
    })?;
    Ok(receiver)
}

/// Stores all that a source finds, names each key that it cannot, and reports.
pub async fn import(
    mut source: mpsc::Receiver<Result<Found>>,
    mut writer: Writer,
    bar: ProgressBar,
    as_json: bool,
) -> Result<()> {
    let mut untaken = 0;
    let mut name_untaken = |writer: &mut Writer| {
        for (key, why) in writer.untaken.drain(..) {
            bar.suspend(|| note(&format!("not imported: {}: {why}", printable(&key))));
            untaken += 1;
        }
        bar.set_message(count(writer.stored, "key"));
    };
    let copying = async {
        while let Some(found) = source.recv().await {
            if found.is_err() {
                writer.break_off().await?;
            }
            if writer.add(found?).await? {
                name_untaken(&mut writer);
            }
        }
        writer.flush().await
    };
    let result = copying.await;
    name_untaken(&mut writer);
    bar.finish_and_clear();
    let stored = count(writer.stored, "key");
    result
        .map_err(|error| anyhow!("{error:#}; stored so far: {stored}; importing again is safe"))?;
    let printed = match untaken {
        _ if as_json => print(Line(json!({ "imported": writer.stored, "not_imported": untaken }))),
        0 => print(format_args!("imported {stored}")),
        _ => print(format_args!("imported {stored}, and could not take {untaken}")),
    };
    verdict(printed, untaken == 0)
}

/// Prints a database of atomic keys.
pub async fn export(
    ring: Handle,
    database: u8,
    mut output: Output,
    bar: ProgressBar,
) -> Result<()> {
    let (mut source, mut keys) = (start(of_ring(ring, database, bar.clone()))?, 0);
    let incomplete =
        |keys| format!("the export stopped after {}, and is not complete", count(keys, "key"));
    while let Some(found) = source.recv().await {
        match found.with_context(|| incomplete(keys))? {
            Found::Part(part) => {
                keys += u64::from(part.is_last);
                output.line(Line(part.to_json()))?;
            }
            Found::Untaken(key, why) => bail!("{}: {}: {why}", incomplete(keys), printable(&key)),
        }
    }
    output.finish()
}
