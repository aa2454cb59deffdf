//! Text as keys with Redis types: what `export --database` has written, and plain rows as strings.

use std::io::Read;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use chordal::Bytes;
use chordal_commands::Kind;
use chordal_server::text::printable;
use indicatif::ProgressBar;

use super::lifetime::Lifetime;
use super::lines::{self, Lines};
use super::rows::{Row, Sink};
use crate::commands::transfer::{self, Found, Part};
use crate::output::note;

/// Whether the first line of a file that begins so has a Redis type.
pub fn is_export(start: &[u8]) -> bool {
    let mut text = Vec::new();
    _ = lines::open(start).map(|(mut decoded, _)| decoded.read_to_end(&mut text));
    let text = String::from_utf8_lossy(&text);
    let line = text.trim_start().lines().next().unwrap_or_default().replace(' ', "");
    line.starts_with('{')
        && Kind::ALL.iter().any(|it| line.contains(&format!(r#""type":"{}""#, it.name())))
}

pub fn read(input: impl Read, sink: transfer::Sink) -> Result<()> {
    let (mut lines, mut unfinished) = (Lines { input: lines::open(input)?.0, number: 0 }, None);
    while let Some(line) = lines.next()? {
        if !line.trim().is_empty() {
            let line = serde_json::from_str(&line).map_err(|why| anyhow!("it is not JSON: {why}"));
            let part = line.and_then(|line| Part::from_json(&line, &mut unfinished));
            sink(Found::Part(part.with_context(|| format!("line {}", lines.number))?))?;
        }
    }
    unfinished
        .map_or(Ok(()), |key| bail!("the file ends in the middle of the key {}", printable(&key)))
}

/// Makes each row a string. A later one with the same key replaces it.
pub struct Strings<'a> {
    pub sink: transfer::Sink<'a>,
    pub bar: ProgressBar,
}

impl Sink for Strings<'_> {
    fn row(&mut self, Row { key, value, lifetime, .. }: Row) -> Result<()> {
        let expires_at = lifetime.and_then(|lifetime| match lifetime {
            Lifetime::Until(time) => Some(time),
            Lifetime::For(span) => SystemTime::now().checked_add(span),
        });
        let (key, words) = (Bytes::copy_from_slice(key), vec![value.into()]);
        (self.sink)(Found::Part(Part::whole(key, Kind::String, words, expires_at)))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn warn(&mut self, text: &str) {
        self.bar.suspend(|| note(&format!("warning: {text}")));
    }
}
