//! Text as keys with Redis types: what `export --database` has written, and plain rows as strings.

use std::io::Read;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chordal::Bytes;
use chordal_commands::Kind;
use chordal_server::text::printable;
use indicatif::ProgressBar;

use super::lifetime::Lifetime;
use super::lines::{self, Lines};
use super::rows::{Row, Sink};
use crate::commands::transfer::{self, Found, Part};
use crate::output::note;

/// Whether the first line of a file that begins so has a Redis type, and no field that an export lacks.
pub fn is_export(start: &[u8]) -> bool {
    let mut text = Vec::new();
    _ = lines::open(start).map(|(mut decoded, _)| decoded.read_to_end(&mut text));
    let text = String::from_utf8_lossy(&text);
    let line = text.trim_start().lines().next().unwrap_or_default().replace(' ', "");
    line.starts_with('{')
        && Kind::ALL.iter().any(|it| line.contains(&format!(r#""type":"{}""#, it.name())))
        // A long line is cut off here, and is checked when it is read.
        && !serde_json::from_str(&line).is_ok_and(|it| Part::foreign_field(&it).is_some())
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
    sink: transfer::Sink<'a>,
    bar: ProgressBar,
    previous_key: Option<Bytes>,
    has_warned: bool,
}

impl Strings<'_> {
    pub fn new(sink: transfer::Sink, bar: ProgressBar) -> Strings {
        Strings { sink, bar, previous_key: None, has_warned: false }
    }
}

impl Sink for Strings<'_> {
    fn row(&mut self, Row { line, key, value, lifetime, follows_others }: Row) -> Result<()> {
        let expires_at = lifetime.and_then(|lifetime| match lifetime {
            Lifetime::Until(time) => Some(time),
            Lifetime::For(span) => SystemTime::now().checked_add(span),
        });
        let (key, words) = (Bytes::copy_from_slice(key), vec![value.into()]);
        let repeats = self.previous_key.replace(key.clone()).is_some_and(|it| it == key);
        let what = || format!("line {line} gives the key {} another value", printable(&key));
        ensure!(
            !follows_others,
            "{}, and a string has only one; --database 0 takes them all",
            what()
        );
        if repeats && !std::mem::replace(&mut self.has_warned, true) {
            self.warn(&format!("{}; of each key only the last is kept", what()));
        }
        (self.sink)(Found::Part(Part::whole(key, Kind::String, words, expires_at)))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn warn(&mut self, text: &str) {
        self.bar.suspend(|| note(&format!("warning: {text}")));
    }
}
