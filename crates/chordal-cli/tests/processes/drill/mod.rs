//! Records what clients see of real processes under faults, and checks it against the promises.
//!
//! The seed fixes the faults, but not how requests interleave. Left out: disks that drop what was
//! not synced, clocks that differ, and absences beyond the grace period. The simulator has those.

mod checker;
mod checker_tests;
mod clients;
mod history;
mod linearizability;
mod ring;
mod schedule;

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use chordal::Handle;
use futures_util::future::join_all;

use self::checker::PROMISES;
use self::clients::{Client, Recorder};
use self::history::{Action, History};
use self::linearizability::Histories;
use self::ring::{HOSTS, Ring};
use self::schedule::{FAULTS, PATIENCE, Schedule};

const CLIENTS_PER_HOST: usize = 2;
/// Set for the test once it runs in a network namespace of its own.
const IS_INSIDE: &str = "CHORDAL_DRILL_IS_INSIDE";

#[test]
#[ignore = "needs root and iproute2"]
fn what_clients_see_under_faults_is_what_was_promised() {
    if std::env::var_os(IS_INSIDE).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut again = Command::new("unshare");
        again.arg("--net").arg(std::env::current_exe().unwrap()).env(IS_INSIDE, "1");
        let status = again.args([&name, "--exact", "--ignored", "--nocapture"]).status().unwrap();
        return assert!(status.success());
    }
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let (seed, seconds) = (setting("CHORDAL_DRILL_SEED", 1), setting("CHORDAL_DRILL_SECONDS", 50));
    // It stays if the drill fails.
    let directory = tempfile::Builder::new().prefix("chordal-drill-").tempdir().unwrap().keep();
    println!("seed {seed}; the logs and the history are in {directory:?} unless all is well");

    let atomic = Arc::new(Histories::default());
    let (history, recovery) = record(seed, Duration::from_secs(seconds), &directory, &atomic);
    std::fs::write(directory.join("history.txt"), history.text(|_| true)).unwrap();
    let report = checker::check(&history);
    println!("{report}");
    if let Some(first) = report.violations.first() {
        println!("{}", history.text(|it| it.key == first.key && it.start <= first.time));
        let (count, promises) = (report.violations.len(), &first.promises);
        panic!("seed {seed} has {count} violations; the first, of {promises:?}: {}", first.what);
    }
    let searched = atomic.check();
    println!("{searched}");
    if let Some(key) = searched.illegal.first().or(searched.undecided.first()) {
        panic!("seed {seed}: no order was found for atomic key {key}:\n{}", atomic.text(*key));
    }
    assert!(searched.planted > 10 && searched.caught == searched.planted, "seed {seed}");
    assert_eq!(recovery, Ok(()), "seed {seed}");
    for (promise, name) in PROMISES {
        assert!(report.checked(promise) > 0, "seed {seed} never put this to the test: {name}");
    }
    std::fs::remove_dir_all(directory).unwrap();
}

/// Also tells whether the ring always came right. The history ends where it did not.
fn record(
    seed: u64,
    length: Duration,
    directory: &Path,
    atomic: &Arc<Histories>,
) -> (History, Result<(), String>) {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (ring, recorder) = (Ring::new(directory), Arc::new(Recorder::new()));
    let client = |host| {
        let handle = runtime.block_on(async { Handle::remote([ring::address(host)]) });
        Client { host, handle, recorder: recorder.clone() }
    };
    let (random, clients) = (fastrand::Rng::with_seed(seed), (0..HOSTS).map(client).collect());
    let mut schedule = Schedule { ring, random, runtime: &runtime, clients, episodes: Vec::new() };

    let recovery = schedule.found_ring().and_then(|()| {
        let is_over = Arc::new(AtomicBool::new(false));
        let hosts = (0..HOSTS).flat_map(|host| [host; CLIENTS_PER_HOST]);
        let busy = hosts.flat_map(|host| {
            let (seed, is_up) = (schedule.random.u64(..), schedule.ring.is_up[host].clone());
            let of_atomic_keys =
                atomic.clone().record(client(host), seed, is_up.clone(), is_over.clone());
            [
                runtime.spawn(client(host).run(seed, is_up, is_over.clone())),
                runtime.spawn(of_atomic_keys),
            ]
        });
        let busy: Vec<_> = busy.collect();
        let recovery = inflict_faults(&mut schedule, length);
        is_over.store(true, Relaxed);
        runtime.block_on(join_all(busy)).into_iter().for_each(Result::unwrap);
        recovery.and_then(|()| read_everything(&schedule, recorder.keys()))
    });
    let requests = std::mem::take(&mut *recorder.requests.lock().unwrap());
    (History { requests, episodes: schedule.episodes }, recovery)
}

/// Every fault comes once, and then again in a new order, for as long as there is time.
fn inflict_faults(schedule: &mut Schedule, length: Duration) -> Result<(), String> {
    let (mut faults, mut done) = (FAULTS, 0);
    while done < faults.len() || schedule.now() < length {
        if done % faults.len() == 0 {
            schedule.random.shuffle(&mut faults);
        }
        // A quiet while, in which the full order of writes is promised.
        std::thread::sleep(Duration::from_millis(schedule.random.u64(500..1500)));
        schedule.inflict(faults[done % faults.len()])?;
        done += 1;
    }
    Ok(())
}

/// Reads every key through every node. In a ring that has settled, none may fail.
fn read_everything(schedule: &Schedule, keys: u64) -> Result<(), String> {
    for host in schedule.ring.running() {
        for key in 0..keys {
            let read = schedule.clients[host].request(key, Action::Get, PATIENCE);
            schedule.runtime.block_on(read).ok_or(format!("host {host} cannot read key {key}"))?;
        }
    }
    Ok(())
}
