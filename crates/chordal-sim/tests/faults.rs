//! A fixed few hundred seeds of `chordal sim faults`.

use chordal_sim::faults::{self, Tally};

fn run(seeds: std::ops::Range<u64>) {
    let tallies =
        seeds.map(|seed| faults::run(seed).unwrap_or_else(|it| panic!("seed {seed}: {it}")));
    let tally = tallies.fold(Tally::default(), |a, b| a + b);
    // A run in which nothing happens, or nothing gets through, would pass too.
    assert!(
        tally.answered > 5 * tally.failed && tally.faults > 1000 && tally.retired > 10,
        "{tally:?}"
    );
}

#[test]
fn the_first_two_hundred_seeds_keep_every_promise() {
    run(0..200);
}

#[test]
fn the_next_two_hundred_seeds_keep_every_promise() {
    run(200..400);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    assert_eq!(faults::run(7), faults::run(7));
    assert_ne!(faults::run(7), faults::run(8));
}

#[test]
fn a_hundred_and_fifty_seeds_keep_the_promises_of_atomic_keys() {
    let run = |seed| faults::atomic::run(seed).unwrap_or_else(|it| panic!("seed {seed}: {it}"));
    let tally = (0..150).map(run).fold(faults::atomic::Tally::default(), |a, b| a + b);
    let rare = [tally.moves, tally.splits, tally.expiries, tally.forced, tally.foundings];
    assert!(tally.answered > 2 * tally.unknown && rare.iter().all(|it| *it > 0), "{tally:?}");
    assert_eq!(run(3), run(3));
}
