//! `chordal sim faults`.

use std::collections::BTreeMap;
use std::ops::Add;
use std::time::Instant;

use anyhow::{Result, ensure};
use chordal_sim::faults::{self, Promise, Share, Tally, Violation};
use parking_lot::Mutex;
use rayon::iter::{ParallelBridge, ParallelIterator};
use serde_json::{Value, json};

use super::args::Faults;
use crate::output::{count, print, progress};
use chordal_server::text::json::Line;

/// No more seeds are begun once this many have failed.
const MAX_FAILURES: usize = 20;

/// What has come of a range of seeds.
struct Runs<T, V> {
    seeds: u64,
    seconds: f64,
    tally: T,
    failures: BTreeMap<u64, V>,
}

pub fn run(args: &Faults) -> Result<()> {
    if args.atomic { of_atomic_keys(args) } else { of_sets(args) }
}

/// A failure counts for more than a report that nobody has read.
fn conclude(printed: Result<()>, failures: usize) -> Result<()> {
    ensure!(failures == 0, "{} broke a promise", count(failures as u64, "seed"));
    printed
}

fn run_seeds<T: Default + Add<Output = T> + Send, V: Send>(
    args: &Faults,
    run: fn(u64) -> Result<T, V>,
) -> Runs<T, V> {
    let (started, bar) = (Instant::now(), progress(Some(args.seeds.end - args.seeds.start)));
    let failures = Mutex::new(BTreeMap::new());
    let run_one = |seed| {
        let outcome = run(seed).map_err(|violation| failures.lock().insert(seed, violation));
        bar.inc(1);
        outcome.unwrap_or_default()
    };
    let seeds = args.seeds.clone().take_while(|_| failures.lock().len() < MAX_FAILURES);
    let tally = seeds.par_bridge().map(run_one).reduce(T::default, |a, b| a + b);
    let failures = failures.into_inner();
    Runs { seeds: bar.position(), seconds: started.elapsed().as_secs_f64(), tally, failures }
}

fn of_sets(args: &Faults) -> Result<()> {
    let Runs { seeds, seconds, tally, failures } = run_seeds(args, faults::run);
    let printed = if args.json {
        print(Line(json!({
            "seeds": seeds,
            "failures": failures.iter().map(failure_json).collect::<Value>(),
            "faults": tally.faults,
            "answered": tally.answered,
            "unanswered": tally.failed,
            "retired": tally.retired,
            "unplanned_splits": tally.unplanned_splits,
            "promises": Promise::ALL.map(|promise| share_json(promise, tally.share(promise))),
            "seconds": seconds,
        })))
    } else {
        print(report(seeds, seconds, tally, &failures))
    };
    conclude(printed, failures.len())
}

fn of_atomic_keys(args: &Faults) -> Result<()> {
    let Runs { seeds, seconds, tally, failures } = run_seeds(args, faults::atomic::run);
    let faults::atomic::Tally {
        faults,
        answered,
        undone,
        unknown,
        elections,
        moves,
        splits,
        expiries,
        forced,
        foundings,
    } = tally;
    let printed = if args.json {
        let failed = failures
            .iter()
            .map(|(seed, it)| json!({ "seed": seed, "promise": null, "what": it.what, "trace": it.trace }));
        print(Line(json!({
            "seeds": seeds,
            "failures": failed.collect::<Value>(),
            "faults": faults,
            "answered": answered,
            "unanswered": undone + unknown,
            "undone": undone,
            "unchecked": unknown,
            "elections": elections,
            "moves": moves,
            "splits": splits,
            "expiries": expiries,
            "forced": forced,
            "foundings": foundings,
            "seconds": seconds,
        })))
    } else if let Some((first, violation)) = failures.first_key_value() {
        let others: String = failures
            .iter()
            .skip(1)
            .map(|(seed, it)| format!("seed {seed}: {}\n", it.what))
            .collect();
        print(format_args!(
            "seed {first}: {violation}\n{others}Repeat one with: chordal sim faults --atomic --seeds {first}"
        ))
    } else {
        print(format_args!(
            "{} kept every promise of atomic keys, in {seconds:.1} s\n\
             went through: {faults} faults, {elections} elections, {moves} moves, {splits} splits, {expiries} expiries, {foundings} foundings by seeds\n\
             checked: {answered} answers, and {undone} failures that promised that nothing was done\n\
             not checked: {unknown} requests with an unknown outcome or on a key just forced, and the writes lost by {forced} forced groups",
            count(seeds, "seed")
        ))
    };
    conclude(printed, failures.len())
}

fn failure_json((seed, violation): (&u64, &Violation)) -> Value {
    json!({ "seed": seed, "promise": violation.promise as u8, "what": violation.what, "trace": violation.trace })
}

fn share_json(promise: Promise, Share { checked, of }: Share) -> Value {
    json!({ "promise": promise as u8, "checked": checked, "of": of })
}

/// The share of requests that a promise was checked on, and why not the rest.
fn share_line(promise: Promise, Share { checked, of }: Share) -> String {
    let (requests, exception) = match promise {
        Promise::Durable => ("acknowledged writes", "too few copies, or a renewal in a split"),
        Promise::Ordered => ("majority reads", "a split, or several failures at once"),
        Promise::Merged => ("writes in splits", "too few copies, or a renewal"),
        Promise::StaysRemoved => ("reads", "clocks astray, so removals only, not lifetimes"),
        Promise::Honest => ("reads", "after accept-loss"),
        Promise::Bounded => ("requests", "the node stopped first"),
    };
    // Rounded down, so that 100 means all.
    let percent = (checked * 1000).checked_div(of).unwrap_or(0) as f64 / 10.0;
    let rest = if checked < of { format!(" (the rest: {exception})") } else { String::new() };
    format!("promise {}: checked on {percent:5.1}% of {of} {requests}{rest}\n", promise as u8)
}

/// The trace of the first failure, and a line for each of the others.
fn report(seeds: u64, seconds: f64, tally: Tally, failures: &BTreeMap<u64, Violation>) -> String {
    let Some((first, violation)) = failures.first_key_value() else {
        return format!(
            "{} kept every promise, in {seconds:.1} s: {}, {} checked, {} that failed, {} retired\n{}{} became a split unasked, and had promise 2 checked only until then",
            count(seeds, "seed"),
            count(tally.faults, "fault"),
            count(tally.answered, "answer"),
            count(tally.failed, "request"),
            count(tally.retired, "node"),
            Promise::ALL.map(|promise| share_line(promise, tally.share(promise))).concat(),
            count(tally.unplanned_splits, "episode"),
        );
    };
    let others = failures.iter().skip(1);
    let others = others
        .map(|(seed, it)| format!("seed {seed}: promise {}: {}\n", it.promise as u8, it.what));
    format!(
        "seed {first}: {violation}\n{}Repeat one with: chordal sim faults --seeds {first}",
        others.collect::<String>()
    )
}
