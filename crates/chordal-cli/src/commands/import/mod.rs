//! `chordal import`: a thread reads rows, while many writes are in flight.

mod cells;
mod exports;
mod fields;
mod lifetime;
mod lines;
mod objects;
mod quote;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod typed;

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, ensure};
use chordal::Handle;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc};

use self::lifetime::Lifetime;
use self::rows::{Columns, Row, Rows, Sink};
use self::typed::Strings;
use super::transfer::{self, Writer};
use crate::args::Import;
use crate::output::{count, note, print, progress};
use chordal_server::text::json::Line;

const WRITES_IN_FLIGHT: usize = 512;
const BYTES_IN_FLIGHT: usize = 16 << 20;
/// A run of rows with one key becomes one write, up to these sizes.
const RUN_VALUES: usize = 256;
const RUN_BYTES: usize = 64 << 10;
const RUNS_PER_CHUNK: usize = 64;
/// This much of a file tells what kind it is.
const START_BYTES: u64 = 2 << 20;

/// Neighbouring rows with one key and one lifetime.
struct Run {
    first_line: u64,
    key: Vec<u8>,
    values: Vec<Vec<u8>>,
    lifetime: Option<Lifetime>,
    bytes: usize,
}

pub async fn run(args: Import) -> Result<()> {
    let url =
        args.file.to_str().filter(|it| it.starts_with("redis://") || it.starts_with("rediss://"));
    let opened =
        url.is_none().then(|| open(&args).with_context(|| format!("cannot read {:?}", args.file)));
    let (mut input, length) = opened.transpose()?.unwrap_or((Box::new(io::empty()), Some(0)));
    let handle = args.client.handle()?;
    // Says that the node is out of reach, before a line of the file can take the blame.
    handle.status().await?;

    let (bar, mut start) = (progress(length), Vec::new());
    // The first rows of a pipe are stored without waiting for more.
    let start_bytes = if length.is_some() || args.database.is_some() { START_BYTES } else { 0 };
    (&mut input).take(start_bytes).read_to_end(&mut start).context("line 1 cannot be read")?;
    let is_snapshot = start.starts_with(transfer::MAGIC) && str::from_utf8(&start).is_err();
    ensure!(is_snapshot || args.from_database.is_none(), "--from-database is for an RDB file");
    let may_be_typed = args.database.is_some() && args.key == "key" && args.value == "value";
    let (is_typed, shown) = (may_be_typed && typed::is_export(&start), bar.clone());
    let input = bar.wrap_read(io::Cursor::new(start).chain(input));
    if args.database.unwrap_or(0) == 0 && !(url.is_some() || is_snapshot || is_typed) {
        return into_sets(args, handle, input, bar).await;
    }
    let database = args
        .database
        .context("say where the keys go: --database 2 takes every type, and 0 is the sets")?;
    let source = if let Some(url) = url {
        transfer::start(transfer::of_redis(url.into(), shown))
    } else if is_snapshot {
        ensure!(length.is_some(), "an RDB file cannot come through a pipe");
        let (file, wanted) = (File::open(&args.file)?, args.from_database);
        transfer::start(move |sink| transfer::of_snapshot(file, wanted, &shown, sink))
    } else if is_typed {
        transfer::start(|sink| typed::read(input, sink))
    } else {
        let columns =
            Columns { key: args.key, value: args.value, ignores_lifetimes: args.permanent };
        transfer::start(|sink| read(input, columns, &mut Strings::new(sink, shown)))
    };
    transfer::import(
        source?,
        Writer::new(handle, (database > 0).then_some(database), args.permanent),
        bar,
        args.client.json,
    )
    .await
}

async fn into_sets(
    args: Import,
    handle: Handle,
    input: impl Read + Send + 'static,
    bar: ProgressBar,
) -> Result<()> {
    let columns = Columns { key: args.key, value: args.value, ignores_lifetimes: args.permanent };
    let (sender, mut chunks) = mpsc::channel(2);
    let mut runs = Runs { chunk: Vec::new(), bytes: 0, sender, bar: bar.clone() };
    std::thread::Builder::new().spawn(move || {
        if let Err(error) = read(input, columns, &mut runs) {
            runs.chunk.push(Err(error));
        }
        _ = runs.flush();
    })?;

    let room = Semaphore::new(BYTES_IN_FLIGHT);
    let runs = stream::poll_fn(|cx| chunks.poll_recv(cx)).flat_map(stream::iter);
    let admitted = runs.then(async |run: Result<Run>| {
        (room.acquire_many(run.as_ref().map_or(0, |run| run.bytes as u32)).await, run)
    });
    let writes = admitted.map(|(room, run)| store(&handle, run).inspect(|_| drop(room)));
    let mut imported = 0;
    // In order, so that an error comes only after all the rows before it have been stored.
    let counting = writes.buffered(WRITES_IN_FLIGHT).try_for_each(|rows| {
        imported += rows;
        bar.set_message(count(imported, "row"));
        std::future::ready(Ok(()))
    });
    let result = counting.await;
    bar.finish_and_clear();

    match result {
        Ok(()) if args.client.json => print(Line(json!({ "imported": imported }))),
        Ok(()) => print(format_args!("imported {}", count(imported, "row"))),
        Err(error) if imported == 0 => Err(anyhow!("{error:#}; no row before it was stored")),
        Err(error) => Err(anyhow!(
            "{error:#}; stored so far: {}, all of those before it; importing again is safe",
            count(imported, "row")
        )),
    }
}

/// The input, with its length if it has one.
fn open(args: &Import) -> io::Result<(Box<dyn Read + Send>, Option<u64>)> {
    if args.file.as_os_str() == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(&args.file)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Ok((Box::new(file), metadata.is_file().then_some(metadata.len())))
}

/// Gives `sink` the rows, up to the first bad one.
fn read(input: impl Read, columns: Columns, sink: &mut dyn Sink) -> Result<()> {
    let (text, signs) = lines::open(input).context("line 1 cannot be read")?;
    let mut rows = Rows::new(columns, sink);
    match &signs[..] {
        b"{\"" | b"[{" | b"[]" => objects::read(text, &mut rows),
        _ => table::read(text, &mut rows),
    }
}

/// Sends runs in chunks, which spares the threads a wake-up for each.
struct Runs {
    chunk: Vec<Result<Run>>,
    bytes: usize,
    sender: mpsc::Sender<Vec<Result<Run>>>,
    bar: ProgressBar,
}

impl Sink for Runs {
    fn row(&mut self, Row { line, key, value, lifetime, .. }: Row) -> Result<()> {
        let size = key.len() + value.len();
        match self.chunk.last_mut() {
            Some(Ok(run))
                if (&run.key[..], run.lifetime) == (key, lifetime)
                    && run.values.len() < RUN_VALUES
                    && run.bytes + size <= RUN_BYTES =>
            {
                run.bytes += size;
                run.values.push(value);
            }
            _ => self.chunk.push(Ok(Run {
                first_line: line,
                key: key.to_vec(),
                values: vec![value],
                lifetime,
                bytes: size,
            })),
        }
        self.bytes += size;
        if self.chunk.len() == RUNS_PER_CHUNK || self.bytes >= RUN_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        let sent = self.sender.blocking_send(std::mem::take(&mut self.chunk));
        sent.map_err(|_| anyhow!("the import has stopped"))
    }

    fn warn(&mut self, text: &str) {
        self.bar.suspend(|| note(&format!("warning: {text}")));
    }
}

/// Returns how many rows it stored.
async fn store(handle: &Handle, run: Result<Run>) -> Result<u64> {
    let Run { first_line, key, values, lifetime, .. } = run?;
    let rows = values.len() as u64;
    let insert = handle.insert_all(key, values);
    let insert = match lifetime {
        Some(Lifetime::Until(time)) => insert.expires_at(time),
        Some(Lifetime::For(span)) => insert.expires_in(span),
        None => insert,
    };
    insert.await.with_context(|| format!("line {first_line} could not be stored"))?;
    Ok(rows)
}
