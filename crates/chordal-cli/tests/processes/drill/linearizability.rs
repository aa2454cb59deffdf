//! Clients that race on atomic keys, and Porcupine's search for an order that explains what they saw.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chordal::atomic::{Atomic, State, Transaction};
use chordal::{Error, ErrorKind};
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use super::clients::{Client, TIMEOUT};

/// Clients move on to new keys, since each write with an unknown outcome doubles the search.
const BUSY_KEYS: u64 = 3;
const SEARCH_TIME: Duration = Duration::from_secs(60);
/// Values that are put lie this far apart, so no sum is ever another's.
const SPACING: i64 = 1_000_000;

/// What a request asked, and what it saw. A write whose outcome is unknown has seen `None`.
#[derive(Clone, Debug)]
pub enum Request {
    Get(Option<i64>),
    /// With a value for the key to have had, which stands for that value's revision.
    Swap {
        from: Option<i64>,
        to: Option<i64>,
        applied: Option<bool>,
    },
    Put(i64),
    /// It adds 1 only to a key that has a value.
    Add(Option<Option<i64>>),
}

#[derive(Clone)]
pub struct Register;

impl Model for Register {
    type State = Option<i64>;
    type Op = Request;
    type Metadata = ();

    fn init() -> Option<i64> {
        None
    }

    fn step(state: &Option<i64>, request: &Request) -> (bool, Option<i64>) {
        match *request {
            Request::Get(seen) => (seen == *state, *state),
            Request::Swap { from, to, applied } => (
                applied.is_none_or(|it| it == (from == *state)),
                if from == *state { to } else { *state },
            ),
            Request::Put(value) => (true, Some(value)),
            Request::Add(seen) => {
                let sum = state.map(|it| it + 1);
                (seen.is_none_or(|it| it == sum), sum)
            }
        }
    }
}

/// Each key's requests. Those that failed with nothing done are left out, so they must have no effect.
#[derive(Default)]
pub struct Histories(Mutex<BTreeMap<u64, Vec<Operation<Register>>>>);

#[derive(Debug, Default)]
pub struct Report {
    pub requests: usize,
    pub unknown: usize,
    pub keys: usize,
    pub illegal: Vec<u64>,
    /// The keys on which the search gave up.
    pub undecided: Vec<u64>,
    /// Keys in whose history a read was made stale, and those on which the search then failed.
    pub planted: usize,
    pub caught: usize,
}

impl Histories {
    /// Makes random requests through the client's node while that `is_up`, until the drill `is_over`.
    pub async fn record(
        self: Arc<Self>,
        client: Client,
        seed: u64,
        is_up: Arc<AtomicBool>,
        is_over: Arc<AtomicBool>,
    ) {
        let (atomic, recorder) = (client.handle.with_timeout(TIMEOUT).atomic(), client.recorder);
        let (mut random, mut seen) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
        while !is_over.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(random.u64(..20))).await;
            if !is_up.load(Relaxed) {
                continue;
            }
            let newest = recorder.keys() / 2;
            let key = if random.u8(..10) == 0 {
                random.u64(..newest)
            } else {
                newest - random.u64(..BUSY_KEYS)
            };
            let (value, last) = (recorder.new_value() as i64 * SPACING, seen.get(&key).copied());
            let call_time = recorder.now().as_nanos() as i64;
            let (request, result) =
                ask(&atomic, &key.to_string(), random.u8(..10), value, last).await;
            let return_time = match result {
                Ok(state) => {
                    seen.extend(number_in(&state).map(|value| (key, (value, state.revision))));
                    recorder.now().as_nanos() as i64
                }
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown => i64::MAX,
                Err(_) => continue,
            };
            let operation =
                Operation { client_id: None, call_time, return_time, op: request, metadata: None };
            self.0.lock().unwrap().entry(key).or_default().push(operation);
        }
    }

    pub fn check(&self) -> Report {
        let mut report = Report::default();
        for (key, history) in &*self.0.lock().unwrap() {
            (report.keys, report.requests) = (report.keys + 1, report.requests + history.len());
            report.unknown += history.iter().filter(|it| it.return_time == i64::MAX).count();
            match check_operations_timeout(history, SEARCH_TIME) {
                CheckResult::Ok => {}
                CheckResult::Illegal => report.illegal.push(*key),
                CheckResult::Unknown => report.undecided.push(*key),
            }
            if let Some(doctored) = with_stale_read(history) {
                report.planted += 1;
                report.caught += usize::from(
                    check_operations_timeout(&doctored, SEARCH_TIME) == CheckResult::Illegal,
                );
            }
        }
        report
    }

    pub fn text(&self, key: u64) -> String {
        let line =
            |it: &Operation<Register>| format!("{} {} {:?}\n", it.call_time, it.return_time, it.op);
        self.0.lock().unwrap()[&key].iter().map(line).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { requests, unknown, keys, planted, caught, .. } = self;
        let (illegal, undecided) = (self.illegal.len(), self.undecided.len());
        write!(
            f,
            "atomic keys: {requests} requests on {keys} keys, {unknown} with an unknown outcome; \
             {illegal} keys not linearizable, {undecided} undecided; {caught} of {planted} planted stale reads caught"
        )
    }
}

/// `last` is a value that the key has had, with its revision.
async fn ask(
    atomic: &Atomic,
    key: &str,
    kind: u8,
    value: i64,
    last: Option<(i64, u64)>,
) -> (Request, Result<State, Error>) {
    let (from, revision) =
        last.filter(|_| kind != 4).map_or((None, 0), |(value, revision)| (Some(value), revision));
    let (plain, text) = (Transaction::new(), value.to_string());
    let transaction = match kind {
        0..4 => plain.get(key),
        4..7 => plain.if_revision(key, revision).put(key, text),
        7 if value % (3 * SPACING) == 0 => plain.if_revision(key, revision).delete(key),
        7 => plain.put(key, text),
        _ => plain.if_present(key).add(key, 1),
    };
    let outcome = atomic.transact(transaction).await;
    let (applied, state) =
        (outcome.as_ref().ok().map(|it| it.applied), outcome.map(|mut it| it.states.remove(0)));
    let seen = state.as_ref().ok().map(number_in);
    let request = match kind {
        0..4 => Request::Get(seen.flatten()),
        4..7 => Request::Swap { from, to: Some(value), applied },
        7 if value % (3 * SPACING) == 0 => Request::Swap { from, to: None, applied },
        7 => Request::Put(value),
        _ => Request::Add(seen),
    };
    (request, state)
}

fn number_in(state: &State) -> Option<i64> {
    state.value.as_ref().map(|it| str::from_utf8(it).unwrap().parse().unwrap())
}

/// Has one read give a value that a later put had replaced by the time that it began.
fn with_stale_read(history: &[Operation<Register>]) -> Option<Vec<Operation<Register>>> {
    let first_after = |time: i64, is_it: fn(&Request) -> bool| {
        history.iter().position(|it| it.call_time > time && is_it(&it.op))
    };
    let old = &history[first_after(0, |it| matches!(it, Request::Get(Some(_))))?];
    let put = &history[first_after(old.return_time, |it| matches!(it, Request::Put(_)))?];
    let read = first_after(put.return_time, |it| matches!(it, Request::Get(_)))?;
    let mut doctored = history.to_vec();
    doctored[read].op = old.op.clone();
    Some(doctored)
}
