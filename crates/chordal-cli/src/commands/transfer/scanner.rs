//! Reading a database with Redis's commands, a page at a time. It is no snapshot: a key that changes
//! meanwhile may be seen before or after, and a large one partly each way.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use chordal::serving::{ask, job_for};
use chordal::{Bytes, Handle};
use chordal_commands::redis::reply::Reply;
use chordal_commands::{Kind, number};
use futures_util::future::join_all;
use indicatif::ProgressBar;

use super::part::{Found, MAX_ITEMS, Part, Sink};

const PAGE_KEYS: usize = 256;
/// Each may be 8 MiB.
const VALUES_AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A command's name and its other words.
type Command = (&'static str, Vec<Bytes>);
/// The values in a reply, or the text of its error.
type Leaves = Result<Vec<Bytes>, String>;

/// Runs commands side by side.
struct Scanner<A>(A);

/// A key that is being read.
struct Reading {
    key: Bytes,
    kind: Kind,
    expires_at: Option<SystemTime>,
    /// A cursor, or the next index of a list.
    place: u64,
    count: u64,
}

pub fn of_redis(url: String, bar: ProgressBar) -> impl FnOnce(Sink) -> Result<()> {
    move |sink| {
        let client = redis::Client::open(url).context("the URL of the Redis is malformed")?;
        let address = client.get_connection_info().addr().to_string();
        let failure = |why| anyhow!("cannot read the Redis at {address}: {why}");
        let mut connection = client.get_connection_with_timeout(TIMEOUT).map_err(failure)?;
        connection.set_read_timeout(Some(TIMEOUT)).map_err(failure)?;
        let ask_all = |commands: Vec<Command>| {
            let mut pipeline = redis::pipe();
            for (name, args) in &commands {
                args.iter().fold(pipeline.cmd(name), |pipeline, word| pipeline.arg(&word[..]));
            }
            let replies: Vec<redis::Value> =
                pipeline.ignore_errors().query(&mut connection).map_err(failure)?;
            Ok(replies.into_iter().map(leaves).collect())
        };
        Scanner(ask_all).read(&bar, sink)
    }
}

/// It must be made inside a runtime, and run outside.
pub fn of_ring(ring: Handle, database: u8, bar: ProgressBar) -> impl FnOnce(Sink) -> Result<()> {
    let runtime = tokio::runtime::Handle::current();
    move |sink| {
        let ask_all = |commands: Vec<Command>| {
            let asking =
                commands.iter().map(|(name, args)| ask(&ring, job_for(database, name, args)));
            Ok(runtime
                .block_on(join_all(asking))
                .into_iter()
                .map(|it| it.map_err(text_of))
                .collect())
        };
        Scanner(ask_all).read(&bar, sink)
    }
}

pub(super) fn text_of(error: Reply) -> String {
    let Reply::Error(text) = error else { return String::new() };
    text.strip_prefix("ERR ").unwrap_or(&text).into()
}

impl<A: FnMut(Vec<Command>) -> Result<Vec<Leaves>>> Scanner<A> {
    fn read(&mut self, bar: &ProgressBar, sink: Sink) -> Result<()> {
        // Only a database that is one tag knows its size at once.
        let size = self.ask(("dbsize", Vec::new()))?.ok().and_then(|it| number(it.first()?));
        size.inspect(|it| bar.set_length(*it as u64));
        let mut cursor = Some(Bytes::from("0"));
        while let Some(place) = cursor {
            let scan = ("scan", vec![place, "count".into(), PAGE_KEYS.to_string().into()]);
            let mut page = self
                .ask(scan)?
                .map_err(|why| anyhow!("the keys cannot be listed: {why}"))?
                .into_iter();
            cursor = page.next().filter(|it| it != "0");
            for readings in self.describe(page.as_slice(), sink)?.chunks_mut(VALUES_AT_ONCE) {
                let replies = self.0(readings.iter().map(Reading::command).collect())?;
                readings
                    .iter_mut()
                    .zip(replies)
                    .try_for_each(|(it, reply)| self.finish(it, reply, sink))?;
            }
            bar.inc(page.len() as u64);
        }
        Ok(())
    }

    fn describe(&mut self, keys: &[Bytes], sink: Sink) -> Result<Vec<Reading>> {
        let questions =
            keys.iter().flat_map(|key| ["type", "pttl"].map(|name| (name, vec![key.clone()])));
        let replies = if keys.is_empty() { Vec::new() } else { self.0(questions.collect())? };
        let (now, mut readings) = (SystemTime::now(), Vec::new());
        for (key, replies) in keys.iter().cloned().zip(replies.as_chunks::<2>().0) {
            let [name, ttl] =
                replies.clone().map(|it| it.map(|it| it.concat()).map_err(|why| anyhow!(why)));
            let (name, ttl_ms) = (name?, number(&ttl?).unwrap_or(-1));
            let expires_at = u64::try_from(ttl_ms)
                .ok()
                .and_then(|it| now.checked_add(Duration::from_millis(it)));
            match Kind::ALL.into_iter().find(|it| it.name().as_bytes() == name) {
                _ if name == b"none" || ttl_ms == -2 => {}
                Some(kind) => readings.push(Reading {
                    key,
                    kind,
                    expires_at,
                    place: 0,
                    count: MAX_ITEMS as u64,
                }),
                None => sink(Found::Untaken(
                    key,
                    format!("the type {} is not offered", name.escape_ascii()),
                ))?,
            }
        }
        Ok(readings)
    }

    /// `reply` is that to its first command.
    fn finish(&mut self, reading: &mut Reading, mut reply: Leaves, sink: Sink) -> Result<()> {
        let mut is_first = true;
        loop {
            match reply {
                Ok(mut words) => {
                    let is_last = reading.advance(&mut words);
                    let Reading { key, kind, expires_at, .. } = reading;
                    if !(is_first && words.is_empty()) {
                        let is_first = std::mem::take(&mut is_first);
                        let part = Part {
                            is_first,
                            is_last,
                            ..Part::whole(key.clone(), *kind, words, *expires_at)
                        };
                        part.split().try_for_each(|it| sink(Found::Part(it)))?;
                    }
                    if is_last {
                        return Ok(());
                    }
                }
                // The items may be too large to come together.
                Err(_) if reading.kind == Kind::List && reading.count > 1 => reading.count /= 8,
                Err(why) => return sink(Found::Untaken(reading.key.clone(), why)),
            }
            reply = self.ask(reading.command())?;
        }
    }

    fn ask(&mut self, command: Command) -> Result<Leaves> {
        self.0(vec![command])?.pop().context("a command has had no reply")
    }
}

impl Reading {
    fn command(&self) -> Command {
        let digits = |number: u64| Bytes::from(number.to_string());
        let scan = |name| {
            (name, vec![self.key.clone(), digits(self.place), "count".into(), digits(self.count)])
        };
        match self.kind {
            Kind::String => ("get", vec![self.key.clone()]),
            Kind::List => (
                "lrange",
                vec![self.key.clone(), digits(self.place), digits(self.place + self.count - 1)],
            ),
            Kind::Set => scan("sscan"),
            Kind::SortedSet => scan("zscan"),
            Kind::Hash => scan("hscan"),
        }
    }

    /// Takes the cursor out of a reply. Returns whether that was the last.
    fn advance(&mut self, words: &mut Vec<Bytes>) -> bool {
        match self.kind {
            Kind::String => true,
            Kind::List => {
                self.place += self.count;
                (words.len() as u64) < self.count
            }
            _ => {
                let cursor = words.drain(..words.len().min(1)).next();
                self.place =
                    cursor.and_then(|it| str::from_utf8(&it).ok()?.parse().ok()).unwrap_or(0);
                self.place == 0
            }
        }
    }
}

fn leaves(reply: redis::Value) -> Leaves {
    use redis::Value::{Array, BulkString, Int, ServerError, SimpleString};
    Ok(match reply {
        BulkString(bytes) => vec![bytes.into()],
        SimpleString(text) => vec![text.into()],
        Int(number) => vec![number.to_string().into()],
        Array(items) => items.into_iter().map(leaves).collect::<Result<Vec<_>, _>>()?.concat(),
        ServerError(error) => return Err(error.to_string()),
        _ => Vec::new(),
    })
}
