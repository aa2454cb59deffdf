//! `chordal export`.

use anyhow::{Context, Result};
use chordal::{Entry, Id};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde_json::json;

use super::transfer;
use crate::args::Export;
use crate::output::{Output, count, progress};
use chordal_server::text::json::{self, Line};

/// Keys come in the order of their ids, so the top bits of an id tell how far an export has got.
pub const PROGRESS_BITS: u32 = 16;
const ROWS_PER_UPDATE: u64 = 256;

pub async fn run(args: Export) -> Result<()> {
    let mut output = Output::new();
    let bar = if output.is_terminal() {
        ProgressBar::hidden()
    } else {
        progress((args.database != 1).then_some(1 << PROGRESS_BITS))
    };
    if args.database > 0 {
        return transfer::export(args.client.handle()?, args.database, output, bar).await;
    }
    let mut entries = match &args.data {
        Some(path) => stream::iter(chordal::read_directory(path)?).boxed(),
        None => args.client.handle()?.entries().boxed(),
    };
    let mut rows = 0;
    let incomplete =
        |rows| format!("the export stopped after {}, and is not complete", count(rows, "row"));
    while let Some(Entry { key, value, expires_at, .. }) =
        entries.try_next().await.with_context(|| incomplete(rows))?
    {
        let mut row = json!({ "key": json::from_bytes(&key), "value": json::from_bytes(&value) });
        if let Some(time) = expires_at {
            row["expires_at"] = json::time(time).into();
        }
        output.line(Line(row))?;
        rows += 1;
        if rows % ROWS_PER_UPDATE == 0 {
            bar.set_message(count(rows, "row"));
            bar.set_position(Id::of(&key).to_number(PROGRESS_BITS));
        }
    }
    output.finish()
}
