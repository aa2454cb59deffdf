//! Reading an RDB file. It is checked from end to end before a key of it is handed on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, bail, ensure};
use chordal::Bytes;
use chordal_commands::Kind;
use crc::{CRC_64_REDIS, Crc, Table};
use indicatif::ProgressBar;
use rdb::constants::encoding_type;
use rdb::{Filter, RdbDecoder, RdbValue, Type};

use super::part::{Found, Part, Sink};

pub const MAGIC: &[u8] = b"REDIS00";
const FIRST_VERSION_WITH_CHECKSUM: u32 = 5;
static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

/// Chooses the keys to decode, and notes what it has seen of the others.
#[derive(Default)]
struct Sieve {
    /// With none, it only finds the databases that have keys.
    wanted: Option<u32>,
    databases: RefCell<BTreeSet<u32>>,
    /// What speaks against the key that comes next.
    obstacle: Cell<Option<&'static str>>,
    untaken: RefCell<Vec<Found>>,
}

pub fn read(mut file: File, wanted: Option<u32>, bar: &ProgressBar, sink: Sink) -> Result<()> {
    check_sum(&mut file)?;
    let survey = Sieve::default();
    file.rewind()?;
    RdbDecoder::new(BufReader::new(&file), &survey)?.try_for_each(|it| it.map(drop))?;
    let databases = Vec::from_iter(survey.databases.take());
    let wanted = match (wanted, &databases[..]) {
        (Some(wanted), _) if databases.contains(&wanted) => wanted,
        (None, []) => return Ok(()),
        (None, [only]) => *only,
        _ => bail!(
            "the file has keys in the databases {databases:?}; choose one with --from-database"
        ),
    };
    let sieve = Sieve { wanted: Some(wanted), ..Sieve::default() };
    file.rewind()?;
    for value in RdbDecoder::new(BufReader::new(bar.wrap_read(file)), &sieve)? {
        let parts = part_of(value?).into_iter().flat_map(Part::split).map(Found::Part);
        sieve.untaken.take().into_iter().chain(parts).try_for_each(&mut *sink)?;
    }
    Ok(())
}

fn check_sum(file: &mut File) -> Result<()> {
    file.rewind().context("an RDB file cannot come through a pipe")?;
    if RdbDecoder::new(&*file, &Sieve::default())?.version() < FIRST_VERSION_WITH_CHECKSUM {
        return Ok(());
    }
    file.rewind()?;
    let (mut digest, mut buffer, mut due) = (CRC.digest(), vec![0; 1 << 20], [0; 8]);
    let mut body = (&*file).take(file.metadata()?.len().saturating_sub(due.len() as u64));
    while let length @ 1.. = body.read(&mut buffer)? {
        digest.update(&buffer[..length]);
    }
    file.read_exact(&mut due).map_err(|_: io::Error| anyhow!("the RDB file is cut short"))?;
    // With `rdbchecksum no`, Redis writes zeros.
    let is_sound = [0, digest.finalize()].contains(&u64::from_le_bytes(due));
    ensure!(is_sound, "the RDB file is damaged or cut short: its checksum is wrong");
    Ok(())
}

fn part_of(value: RdbValue) -> Option<Part> {
    let (key, kind, words, expiry) = match value {
        RdbValue::String { key, value, expiry } => (key, Kind::String, vec![value], expiry),
        RdbValue::List { key, values, expiry } => (key, Kind::List, values, expiry),
        RdbValue::Set { key, members, expiry } => (key, Kind::Set, members, expiry),
        RdbValue::Hash { key, values, expiry } => {
            (key, Kind::Hash, values.into_iter().flat_map(<[_; 2]>::from).collect(), expiry)
        }
        RdbValue::SortedSet { key, values, expiry } => {
            let pairs =
                values.into_iter().map(|(score, member)| [member, format!("{score:?}").into()]);
            (key, Kind::SortedSet, pairs.flatten().collect(), expiry)
        }
        _ => return None,
    };
    let expires_at = expiry.and_then(|ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms)));
    Some(Part::whole(key.into(), kind, words.into_iter().map(Bytes::from).collect(), expires_at))
}

impl Filter for &Sieve {
    fn matches_db(&self, database: u32) -> bool {
        self.databases.borrow_mut().insert(database);
        self.wanted == Some(database)
    }

    fn matches_type(&self, encoding: u8) -> bool {
        self.obstacle.set(match Type::from_encoding(encoding) {
            Ok(Type::Stream) => Some("the type stream is not offered"),
            Ok(Type::Module) => Some("modules are not offered"),
            Ok(Type::Hash) if encoding >= encoding_type::HASH_METADATA_PRE_GA => {
                Some("lifetimes of a hash's fields are not offered")
            }
            _ => None,
        });
        true
    }

    fn matches_key(&self, key: &[u8]) -> bool {
        let untaken = |why: &str| Found::Untaken(Bytes::copy_from_slice(key), why.into());
        self.untaken.borrow_mut().extend(self.obstacle.get().map(untaken));
        self.obstacle.get().is_none()
    }
}
