//! Reading a database with Redis's commands, a page at a time. It is no snapshot: a key that changes
//! meanwhile may be seen before or after, and one of several pages partly each way.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use chordal::serving::{Job, job_for, position_of, run_alone};
use chordal::{Bytes, Handle};
use chordal_commands::redis::reply::{self, Reply};
use chordal_commands::redis::{Program, Replies};
use chordal_commands::{Kind, number};
use futures_util::future::join_all;
use indicatif::ProgressBar;

use super::part::{Found, Part, Sink};

const PAGE_KEYS: usize = 256;
/// A page is read at one moment, and holds its group up meanwhile.
const PAGE_ITEMS: u64 = 4096;
/// Each may be 8 MiB.
const VALUES_AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A command's name and its other words.
type Command = (&'static str, Vec<Bytes>);
/// The values in a reply, or the text of its error.
type Leaves = Result<Vec<Bytes>, String>;

/// Runs commands side by side. In a ring, those in a row about one key run as one step.
struct Scanner<A>(A);

/// A key that is being read.
struct Reading {
    key: Bytes,
    kind: Kind,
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
            let steps = commands.chunk_by(|a, b| a.1.first() == b.1.first());
            Ok(runtime.block_on(join_all(steps.map(|it| run_step(&ring, database, it)))).concat())
        };
        Scanner(ask_all).read(&bar, sink)
    }
}

async fn run_step(ring: &Handle, database: u8, commands: &[Command]) -> Vec<Leaves> {
    let job = match commands {
        [(_, args), _, ..] if let Some(key) = args.first() => {
            let mut program = Program::new(database, false, 0);
            commands.iter().for_each(|(name, args)| program.push(name, args));
            Job::new(position_of(database, key), program.into_bytes(), false)
        }
        [(name, args), ..] => job_for(database, name, args),
        [] => return Vec::new(),
    };
    let ran = run_alone(ring, job).await.map(Replies).map_err(|why| text_of(why.into()));
    let mut replies = ran.map(|it| Vec::from_iter(it.map(|it| reply::leaves(it).map_err(text_of))));
    // An abort is one reply for all.
    replies
        .iter_mut()
        .filter(|it| !it.is_empty())
        .for_each(|it| it.resize(commands.len(), it[0].clone()));
    replies.unwrap_or_else(|why| vec![Err(why); commands.len()])
}

pub fn text_of(error: Reply) -> String {
    let Reply::Error(text) = error else { return String::new() };
    text.strip_prefix("ERR ").unwrap_or(&text).into()
}

impl<A: FnMut(Vec<Command>) -> Result<Vec<Leaves>>> Scanner<A> {
    fn read(&mut self, bar: &ProgressBar, sink: Sink) -> Result<()> {
        // Database 1 is spread over the ring, and does not know its size at once.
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
                let replies = self.0(readings.iter().flat_map(Reading::commands).collect())?;
                for (reading, replies) in readings.iter_mut().zip(replies.chunks(3)) {
                    self.finish(reading, replies.to_vec(), sink)?;
                }
            }
            bar.inc(page.len() as u64);
        }
        Ok(())
    }

    fn describe(&mut self, keys: &[Bytes], sink: Sink) -> Result<Vec<Reading>> {
        let questions = Vec::from_iter(keys.iter().map(|key| ("type", vec![key.clone()])));
        let replies = if keys.is_empty() { Vec::new() } else { self.0(questions)? };
        let mut readings = Vec::new();
        for (key, name) in keys.iter().zip(replies) {
            readings.extend(Reading::of(key, &name.map_err(|why| anyhow!(why))?.concat(), sink)?);
        }
        Ok(readings)
    }

    /// `replies` are those to its first commands.
    fn finish(
        &mut self,
        reading: &mut Reading,
        mut replies: Vec<Leaves>,
        sink: Sink,
    ) -> Result<()> {
        let (mut is_first, mut expires_at) = (true, None);
        loop {
            let (now, kind) = (SystemTime::now(), reading.kind);
            let part = match <[Leaves; 3]>::try_from(replies)
                .map_err(|_| anyhow!("a command has had no reply"))?
            {
                // It has been deleted or replaced meanwhile.
                [Ok(name), ..] if name.concat() != kind.name().as_bytes() && is_first => {
                    let Some(other) = Reading::of(&reading.key, &name.concat(), sink)? else {
                        return Ok(());
                    };
                    *reading = other;
                    None
                }
                [Ok(name), ..] if name.concat() != kind.name().as_bytes() => {
                    Some((Vec::new(), true))
                }
                [Ok(_), Ok(ttl), Ok(mut words)] => {
                    let ttl_ms = number(&ttl.concat()).and_then(|it| u64::try_from(it).ok());
                    expires_at = ttl_ms.and_then(|it| now.checked_add(Duration::from_millis(it)));
                    let is_last = reading.advance(&mut words);
                    Some((words, is_last))
                }
                // The items may be too large to come together.
                [.., Err(why)]
                    if kind != Kind::String
                        && reading.count > 1
                        && !why.starts_with("UNAVAILABLE") =>
                {
                    reading.count /= 8;
                    None
                }
                [Err(why), ..] | [_, Err(why), _] | [.., Err(why)] => {
                    return sink(Found::Untaken(reading.key.clone(), why));
                }
            };
            if let Some((words, is_last)) = part {
                if !(is_first && words.is_empty()) {
                    let whole = Part::whole(reading.key.clone(), kind, words, expires_at);
                    let part = Part { is_first: std::mem::take(&mut is_first), is_last, ..whole };
                    part.split().try_for_each(|it| sink(Found::Part(it)))?;
                }
                if is_last {
                    return Ok(());
                }
            }
            replies = self.0(reading.commands().into())?;
        }
    }

    fn ask(&mut self, command: Command) -> Result<Leaves> {
        self.0(vec![command])?.pop().context("a command has had no reply")
    }
}

impl Reading {
    /// There is none if the key has gone, or if its type is not offered, which `sink` is then told.
    fn of(key: &Bytes, type_name: &[u8], sink: Sink) -> Result<Option<Reading>> {
        let kind = Kind::ALL.into_iter().find(|it| it.name().as_bytes() == type_name);
        if kind.is_none() && type_name != b"none" {
            sink(Found::Untaken(
                key.clone(),
                format!("the type {} is not offered", type_name.escape_ascii()),
            ))?;
        }
        Ok(kind.map(|kind| Reading { key: key.clone(), kind, place: 0, count: PAGE_ITEMS }))
    }

    /// For its type, its lifetime and its next page.
    fn commands(&self) -> [Command; 3] {
        [("type", vec![self.key.clone()]), ("pttl", vec![self.key.clone()]), self.page_command()]
    }

    fn page_command(&self) -> Command {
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
