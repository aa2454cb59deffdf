//! A key, or a piece of a large one.

use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chordal::Bytes;
use chordal_commands::Kind;
use chordal_server::text::{json, printable};
use serde_json::{Value, json};

/// A part takes no more items once it has this many, or this much.
pub const MAX_ITEMS: usize = 512;
pub const MAX_BYTES: usize = 256 << 10;

/// What a source finds.
pub enum Found {
    Part(Part),
    /// A key that cannot be taken, and why.
    Untaken(Bytes, String),
}

/// Takes what a source finds, and fails once nobody wants more.
pub type Sink<'a> = &'a mut dyn FnMut(Found) -> Result<()>;

pub struct Part {
    pub key: Bytes,
    pub kind: Kind,
    /// A string's value; or elements; or members; or members each with its score; or fields each with its value.
    pub words: Vec<Bytes>,
    pub expires_at: Option<SystemTime>,
    pub is_first: bool,
    pub is_last: bool,
}

impl Part {
    pub fn whole(
        key: Bytes,
        kind: Kind,
        words: Vec<Bytes>,
        expires_at: Option<SystemTime>,
    ) -> Part {
        Part { key, kind, words, expires_at, is_first: true, is_last: true }
    }

    pub fn bytes(&self) -> usize {
        self.key.len() + self.words.iter().map(Bytes::len).sum::<usize>()
    }

    /// As parts that are each small enough for one write.
    pub fn split(self) -> impl Iterator<Item = Part> {
        let (width, mut start) = (self.width(), Some(0));
        std::iter::from_fn(move || {
            let (first, mut bytes) = (start?, 0);
            let fitting = self.words[first..].chunks(width).take(MAX_ITEMS).take_while(|item| {
                let is_alone = bytes == 0;
                bytes += 1 + item.iter().map(Bytes::len).sum::<usize>();
                is_alone || bytes <= MAX_BYTES
            });
            let end = first + fitting.map(<[_]>::len).sum::<usize>();
            start = Some(end).filter(|end| *end < self.words.len());
            Some(Part {
                key: self.key.clone(),
                words: self.words[first..end].to_vec(),
                is_first: self.is_first && first == 0,
                is_last: self.is_last && start.is_none(),
                ..self
            })
        })
    }

    pub fn to_json(&self) -> Value {
        let item = |words: &[Bytes]| match words {
            [word] => json::from_bytes(word),
            _ => words.iter().map(|it| json::from_bytes(it)).collect(),
        };
        let mut line = json!({ "type": self.kind.name(), "key": json::from_bytes(&self.key) });
        match self.kind {
            Kind::String => line["value"] = item(&self.words),
            _ => line["items"] = self.words.chunks(self.width()).map(item).collect(),
        }
        if let Some(time) = self.expires_at {
            line["expires_at"] = json::time(time).into();
        }
        if !self.is_last {
            line["more"] = true.into();
        }
        line
    }

    /// `unfinished` is the key of the line before, if that has promised more.
    pub fn from_json(line: &Value, unfinished: &mut Option<Bytes>) -> Result<Part> {
        let bytes = |name: &str, value: &Value| {
            json::to_bytes(value).map(Bytes::from).map_err(|why| anyhow!("{name} {why}"))
        };
        if let Some(name) = Part::foreign_field(line) {
            bail!("an export has no field \"{}\"", printable(name.as_bytes()));
        }
        let kind = Kind::ALL.into_iter().find(|it| line["type"] == it.name());
        let kind = kind.context(r#""type" must be string, list, set, zset or hash"#)?;
        let expires_at = line["expires_at"]
            .as_str()
            .map(|it| it.parse::<jiff::Timestamp>().and_then(SystemTime::try_from))
            .transpose();
        let expires_at = expires_at.ok().filter(|it| it.is_some() || line["expires_at"].is_null());
        let expires_at = expires_at
            .context(r#""expires_at" must be a time with a zone, such as 2030-01-31T12:00:00Z"#)?;
        let mut part = Part::whole(bytes(r#""key""#, &line["key"])?, kind, Vec::new(), expires_at);
        let items = match kind {
            Kind::String => std::slice::from_ref(&line["value"]),
            _ => line["items"].as_array().context(r#""items" must be an array"#)?,
        };
        for item in items {
            let words = item.as_array().map_or(std::slice::from_ref(item), Vec::as_slice);
            ensure!(
                words.len() == part.width(),
                "an item of a {} has {} values",
                kind.name(),
                words.len()
            );
            part.words
                .extend(words.iter().map(|it| bytes("a value", it)).collect::<Result<Vec<_>>>()?);
        }
        if let Some(key) = unfinished.take() {
            ensure!(key == part.key, "the rest of the key {} is missing", printable(&key));
            part.is_first = false;
        }
        part.is_last = line["more"] != true;
        *unfinished = (!part.is_last).then(|| part.key.clone());
        Ok(part)
    }

    /// A field that [`Self::to_json`] does not write. It may give a lifetime, or mean something else by the rest.
    pub fn foreign_field(line: &Value) -> Option<&String> {
        let known = ["type", "key", "value", "items", "expires_at", "more"];
        line.as_object()?.keys().find(|name| !known.contains(&name.as_str()))
    }

    /// How many words an item has.
    fn width(&self) -> usize {
        if matches!(self.kind, Kind::SortedSet | Kind::Hash) { 2 } else { 1 }
    }
}
