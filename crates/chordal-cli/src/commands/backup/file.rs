//! A backup is JSON Lines in one Zstandard frame, which has a checksum. The first line is a [`Header`].
//! Each section's name is followed by its parts, and the last line is a [`Summary`].

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chordal::Bytes;
use chordal_commands::SCRIPTS;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::commands::transfer::Part;
use crate::output::count;

const VERSION: u32 = 1;
/// A key with 8 MiB of control characters, as JSON, and then some.
const MAX_LINE_BYTES: u64 = 100 << 20;
/// It keeps up with a ring.
const LEVEL: i32 = 3;
/// The key of the sets that a ring has while it is being restored.
pub const RESTORING_KEY: &str = "chordal:restoring";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    chordal_backup: u32,
    pub began_at: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    Sets,
    /// From 1 to 15.
    Database(u8),
    Scripts,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub ended_at: String,
    /// Scripts are not counted.
    pub keys: u64,
    /// The highest that any group had given out by the end, if the ring had atomic keys.
    pub revision: Option<u64>,
}

pub struct Writer {
    lines: BufWriter<zstd::Encoder<'static, NamedTempFile>>,
    path: PathBuf,
    section: Option<Section>,
    pub keys: u64,
}

pub struct Reader<R: Read> {
    lines: BufReader<zstd::Decoder<'static, BufReader<R>>>,
    pub header: Header,
    section: Option<Section>,
    unfinished: Option<Bytes>,
    keys: u64,
}

pub enum Item {
    Part(Section, Part),
    /// All before it has been verified.
    End(Summary),
}

impl Section {
    pub fn of_atomic_keys() -> impl Iterator<Item = Section> {
        (1..16).map(Section::Database).chain([Section::Scripts])
    }

    /// Its number among the atomic keys.
    pub fn database(self) -> Option<u8> {
        match self {
            Section::Sets => None,
            Section::Database(number) => Some(number),
            Section::Scripts => Some(SCRIPTS),
        }
    }

    fn keys_in(self, part: &Part) -> u64 {
        u64::from(part.is_last && self != Section::Scripts)
    }
}

impl Writer {
    /// Only its owner can read the file, and it gets its name only once it is whole.
    pub fn create(path: &Path, began_at: String) -> Result<Writer> {
        ensure!(!path.exists() || path.is_file(), "it is not a plain file");
        let draft =
            tempfile::Builder::new().prefix(".chordal-backup-").tempfile_in(directory_of(path))?;
        let mut encoder = zstd::Encoder::new(draft, LEVEL)?;
        encoder.include_checksum(true)?;
        let mut writer =
            Writer { lines: BufWriter::new(encoder), path: path.into(), section: None, keys: 0 };
        writer.line(&Header { chordal_backup: VERSION, began_at })?;
        Ok(writer)
    }

    pub fn add(&mut self, section: Section, part: &Part) -> Result<()> {
        if self.section.replace(section) != Some(section) {
            self.line(&json!({ "section": section }))?;
        }
        self.keys += section.keys_in(part);
        self.line(&part.to_json())
    }

    /// Returns the file's size, once it is on the disk.
    pub fn finish(mut self, summary: &Summary) -> Result<u64> {
        self.line(&json!({ "end": summary }))?;
        let draft = self.lines.into_inner().map_err(|it| it.into_error())?.finish()?;
        draft.as_file().sync_all()?;
        let file = draft.persist(&self.path)?;
        #[cfg(unix)]
        File::open(directory_of(&self.path))?.sync_all()?;
        Ok(file.metadata()?.len())
    }

    fn line(&mut self, line: &impl Serialize) -> Result<()> {
        let written = serde_json::to_writer(&mut self.lines, line).map_err(Into::into);
        written
            .and_then(|()| self.lines.write_all(b"\n"))
            .with_context(|| format!("cannot write {:?}", self.path))
    }
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<Reader<R>> {
        let mut lines = BufReader::new(zstd::Decoder::new(input)?);
        let header: Option<Header> =
            next_line(&mut lines).ok().and_then(|it| serde_json::from_value(it).ok());
        let header = header.context("it is not a backup, or its start is damaged; `chordal import` reads exports and tables")?;
        ensure!(
            header.chordal_backup == VERSION,
            "its format is {}, from a later release",
            header.chordal_backup
        );
        Ok(Reader { lines, header, section: None, unfinished: None, keys: 0 })
    }

    pub fn next(&mut self) -> Result<Item> {
        self.item().with_context(|| {
            format!("it is damaged or cut short, after {}", count(self.keys, "key"))
        })
    }

    fn item(&mut self) -> Result<Item> {
        let mut line = next_line(&mut self.lines)?;
        if let Some(section) = line.get_mut("section").filter(|_| self.unfinished.is_none()) {
            self.section = Some(serde_json::from_value(section.take())?);
            line = next_line(&mut self.lines)?;
        }
        if let Some(summary) = line.get_mut("end") {
            let summary: Summary = serde_json::from_value(summary.take())?;
            // The checksum is verified at the end of the frame.
            ensure!(self.lines.fill_buf()?.is_empty(), "there is more after its end");
            ensure!(
                summary.keys == self.keys && self.unfinished.is_none(),
                "some keys are missing"
            );
            return Ok(Item::End(summary));
        }
        let section = self.section.filter(|it| {
            *it == Section::Sets || Section::of_atomic_keys().any(|known| known == *it)
        });
        let (section, part) = (
            section.context("a key is in no database")?,
            Part::from_json(&line, &mut self.unfinished)?,
        );
        self.keys += section.keys_in(&part);
        Ok(Item::Part(section, part))
    }
}

fn next_line(lines: &mut impl BufRead) -> Result<Value> {
    let mut line = Vec::new();
    lines.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    if line.last() != Some(&b'\n') {
        bail!("a line has no end");
    }
    Ok(serde_json::from_slice(&line)?)
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
