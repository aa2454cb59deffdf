//! `chordal bench`: keeps a number of requests in flight, and reports how many end and how soon.

mod contention;
mod space;
mod tally;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use chordal::{Handle, MAX_VALUE_BYTES};
use clap::{Args, value_parser};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream::FuturesUnordered};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::Zipf;

use self::contention::{Contender, Contention};
use self::space::Space;
use self::tally::Tally;
use crate::args::{Client, Copies};
use crate::output::{print, progress};
use crate::parsers::{duration, number_in};

/// How many of the writes before and after a run are in flight, if they are small.
const CHORES_AT_ONCE: u64 = 512;
const CHORE_BYTES: u64 = 8 << 20;
const MAX_BYTES_IN_FLIGHT: u64 = 1 << 30;

#[derive(Args)]
pub struct Bench {
    /// How many requests to keep in flight, spread over all of --node
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=100_000))]
    concurrency: u32,
    /// Put this many requests in each call; --concurrency then counts calls
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    batch: u32,
    /// Use atomic keys, and not the sets
    #[arg(long, conflicts_with = "consistency")]
    atomic: bool,
    /// Have all clients contend for one atomic key, and count their successes
    #[arg(long, value_enum, requires = "atomic", conflicts_with_all = ["batch", "reads", "keys", "zipf", "value_size", "no_fill"])]
    contend: Option<Contention>,
    /// The size of each value
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = value_parser!(u64).range(..=MAX_VALUE_BYTES as u64))]
    value_size: u64,
    /// The share of requests that are reads, from 0 to 1; the others set a key
    #[arg(long, value_name = "SHARE", default_value_t = 0.5, value_parser = number_in(0.0..=1.0))]
    reads: f64,
    /// How many keys to use
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=1_000_000_000_000))]
    keys: u64,
    /// Draw keys by Zipf's law with this exponent [default: evenly]
    #[arg(long, value_name = "S", value_parser = number_in(0.0..=10.0))]
    zipf: Option<f64>,
    /// How long to run
    #[arg(long, default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// Make this many requests, however long they take
    #[arg(long, value_name = "N", conflicts_with = "duration", value_parser = value_parser!(u64).range(1..))]
    requests: Option<u64>,
    /// How many copies a read asks
    #[arg(long, value_enum, default_value_t = Copies::Majority)]
    consistency: Copies,
    /// What the keys start with; 12 digits follow
    #[arg(long, default_value = "chordal-bench/")]
    prefix: String,
    /// Use the keys as they are: do not write them before the run, or delete them after it
    #[arg(long)]
    no_fill: bool,
    /// Do not delete the keys after the run
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    client: Client,
}

struct Load<'a> {
    settings: &'a Bench,
    /// One for each node.
    spaces: Vec<Space>,
    zipf: Option<Zipf<f64>>,
    random: RefCell<SmallRng>,
}

impl Bench {
    pub fn has_too_much_in_flight(&self) -> bool {
        u64::from(self.concurrency) * u64::from(self.batch) * self.value_size > MAX_BYTES_IN_FLIGHT
    }
}

pub async fn run(mut settings: Bench) -> Result<()> {
    if settings.contend.is_some() {
        (settings.keys, settings.reads) = (1, 0.0);
    }
    let handles = settings.client.handle_for_each_node()?.into_iter();
    let space_of = |handle: Handle| match settings.atomic {
        true => Space::Atomic(handle.atomic()),
        false => Space::Sets(handle.with_consistency(settings.consistency.into())),
    };
    let load = Load {
        spaces: handles.map(space_of).collect(),
        zipf: settings
            .zipf
            .map(|exponent| Zipf::new(settings.keys as f64, exponent))
            .transpose()?,
        random: RefCell::new(SmallRng::seed_from_u64(std::process::id().into())),
        settings: &settings,
    };
    // Connects, and finds a wrong address or an overlong prefix before anything is written.
    try_join_all(load.spaces.iter().map(|space| space.get(load.key(0)))).await?;
    if !settings.no_fill && settings.contend.is_none() {
        let fill = async |space: &Space, key| space.set(key, load.value()).await;
        load.for_each_key("writing the keys", fill).await?;
    }
    let tally = load.measure().await?;
    print(if settings.client.json { tally.json().to_string() } else { tally.table() })?;
    if !settings.keep && !settings.no_fill {
        load.for_each_key("deleting the keys", async |space, key| space.delete(key).await).await?;
    }
    match tally.first_failure {
        Some(error) => bail!("{} requests failed, the first because {error}", tally.failed),
        None => Ok(()),
    }
}

impl Load<'_> {
    async fn measure(&self) -> Result<Tally> {
        let Bench { concurrency, batch, contend, reads, duration, requests, .. } = *self.settings;
        let (tally, begun, started) = (RefCell::new(Tally::new()?), Cell::new(0), Instant::now());
        let batch = u64::from(batch);
        let next_count = |now: Instant| match requests {
            Some(requests) => {
                requests.saturating_sub(begun.replace(begun.get() + batch)).min(batch)
            }
            None if now - started < duration => batch,
            None => 0,
        };
        let client = async |space: &Space| {
            let (mut asked, mut contender) = (Instant::now(), Contender::default());
            while let count @ 1.. = next_count(asked) {
                let is_read = self.random.borrow_mut().random_bool(reads);
                let results = match (contend, space) {
                    (Some(contention), Space::Atomic(atomic)) => {
                        vec![contender.win(contention, atomic, &self.key(0)).await.map(|()| true)]
                    }
                    _ => self.call(space, is_read, count).await,
                };
                let (answered, mut tally) = (Instant::now(), tally.borrow_mut());
                for result in results {
                    tally.empty_reads += u64::from(result == Ok(false));
                    tally.count(is_read, result.map(|_| answered - asked));
                }
                asked = answered;
            }
        };
        let spinner = progress(None).with_message("measuring");
        spinner.enable_steady_tick(Duration::from_millis(200));
        let clients = self.spaces.iter().cycle().take(concurrency as usize).map(client);
        FuturesUnordered::from_iter(clients).count().await;
        Ok(Tally { elapsed: started.elapsed(), ..tally.into_inner() })
    }

    /// Each result says whether its key has a value.
    async fn call(
        &self,
        space: &Space,
        is_read: bool,
        count: u64,
    ) -> Vec<Result<bool, chordal::Error>> {
        let keys = (0..count).map(|_| self.draw_key());
        match (is_read, self.settings.batch) {
            (true, 1) => vec![space.get(self.draw_key()).await],
            (false, 1) => vec![space.set(self.draw_key(), self.value()).await.map(|()| true)],
            (true, _) => space.get_many(keys).await,
            (false, _) => space.set_many(keys.map(|key| (key, self.value()))).await,
        }
    }

    async fn for_each_key<T>(
        &self,
        chore: &'static str,
        work: impl AsyncFn(&Space, String) -> Result<T, chordal::Error>,
    ) -> Result<()> {
        let Bench { keys, value_size, .. } = *self.settings;
        let (bar, next) = (progress(Some(keys)).with_message(chore), Cell::new(0));
        let worker = async |space: &Space| {
            while next.get() < keys {
                work(space, self.key(next.replace(next.get() + 1))).await?;
                bar.inc(1);
            }
            Ok::<_, chordal::Error>(())
        };
        let at_once = (CHORE_BYTES / value_size.max(1)).min(CHORES_AT_ONCE) as usize;
        let workers = self.spaces.iter().cycle().take(at_once).map(worker);
        try_join_all(workers).await.map(drop).context(chore)
    }

    fn draw_key(&self) -> String {
        let mut random = self.random.borrow_mut();
        self.key(match &self.zipf {
            Some(zipf) => random.sample(zipf) as u64 - 1,
            None => random.random_range(0..self.settings.keys),
        })
    }

    fn key(&self, number: u64) -> String {
        format!("{}{number:012}", self.settings.prefix)
    }

    /// Random, so that it neither compresses nor repeats what is there.
    fn value(&self) -> Vec<u8> {
        let mut value = vec![0; self.settings.value_size as usize];
        self.random.borrow_mut().fill_bytes(&mut value);
        value
    }
}
