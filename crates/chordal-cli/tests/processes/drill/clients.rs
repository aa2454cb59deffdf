//! Clients that race on a few keys, and record every request.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use chordal::{ErrorKind, Handle};

use super::checker::DEADLINE_SLACK;
use super::history::{Action, Outcome, Request, Value};

/// Shorter than a long pause or a split, so that some writes fail and take effect later.
pub const TIMEOUT: Duration = Duration::from_secs(2);
/// Writes move on to new keys, since one failed removal puts all of a key's values in doubt.
const BUSY_KEYS: u64 = 8;
const NEW_KEY_EVERY_MS: u64 = 250;

pub struct Recorder {
    began: Instant,
    last_value: AtomicU64,
    pub requests: Mutex<Vec<Request>>,
}

impl Recorder {
    pub fn new() -> Recorder {
        Recorder { began: Instant::now(), last_value: 0.into(), requests: Mutex::default() }
    }

    pub fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn new_value(&self) -> Value {
        self.last_value.fetch_add(1, Relaxed) + 1
    }

    /// All that have been used so far are below this.
    pub fn keys(&self) -> u64 {
        self.now().as_millis() as u64 / NEW_KEY_EVERY_MS + BUSY_KEYS
    }
}

/// Talks to the node on one host.
#[derive(Clone)]
pub struct Client {
    pub host: usize,
    pub handle: Handle,
    pub recorder: Arc<Recorder>,
}

impl Client {
    /// Returns what it read, which for a write is nothing, or `None` if it failed.
    pub async fn request(&self, key: u64, action: Action, timeout: Duration) -> Option<Vec<Value>> {
        let start = self.recorder.now();
        let patience = timeout + DEADLINE_SLACK + Duration::from_millis(10);
        let answer = tokio::time::timeout(patience, self.send(key, action, timeout)).await;
        let end = self.recorder.now();
        let outcome = match answer {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error))
                if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Unavailable) =>
            {
                Outcome::Refused(error.to_string())
            }
            Ok(Err(error)) => Outcome::Unknown(error.to_string()),
            Err(_) => Outcome::Unknown("it never ended".into()),
        };
        let values = match &outcome {
            Outcome::Read(values) => Some(values.clone()),
            Outcome::Acknowledged => Some(Vec::new()),
            Outcome::Refused(_) | Outcome::Unknown(_) => None,
        };
        let request = Request { host: self.host, key, action, start, timeout, end, outcome };
        self.recorder.requests.lock().unwrap().push(request);
        values
    }

    async fn send(
        &self,
        key: u64,
        action: Action,
        timeout: Duration,
    ) -> Result<Outcome, chordal::Error> {
        let (handle, key) = (self.handle.with_timeout(timeout), key.to_string());
        let receipt = match action {
            Action::Get => {
                // No write has the value 0, so the checker objects to what is not a number.
                let number =
                    |bytes: &chordal::Bytes| String::from_utf8_lossy(bytes).parse().unwrap_or(0);
                return Ok(Outcome::Read(handle.get(key).await?.iter().map(number).collect()));
            }
            Action::Insert(value) => handle.insert(key, value.to_string()).await,
            Action::InsertFor(value, ttl) => {
                handle.insert(key, value.to_string()).expires_in(ttl).await
            }
            Action::Set(value) => handle.set(key, value.to_string()).await,
            Action::Remove(value) => handle.remove(key, value.to_string()).await,
            Action::Delete => handle.delete(key).await,
        };
        receipt.map(|_| Outcome::Acknowledged)
    }

    /// Makes random requests while its node `is_up`, until the drill `is_over`.
    pub async fn run(self, seed: u64, is_up: Arc<AtomicBool>, is_over: Arc<AtomicBool>) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut last_seen: Option<(u64, Value)> = None;
        while !is_over.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(random.u64(1..30))).await;
            if !is_up.load(Relaxed) {
                continue;
            }
            let (keys, value) = (self.recorder.keys(), self.recorder.new_value());
            let busy = random.u64(keys - BUSY_KEYS..keys);
            // Even keys are never cleared, so that their values stay to be checked.
            let is_register = busy % 2 == 1;
            let (key, action) = match (random.u8(..20), last_seen.take()) {
                (0..3, _) => (random.u64(..keys), Action::Get),
                (3..7, Some((key, seen))) => (key, Action::Remove(seen)),
                (7..11, _) if is_register => (busy, Action::Set(value)),
                (11, _) if is_register => (busy, Action::Delete),
                (7..12, _) => (busy, Action::Insert(value)),
                (12, _) => (busy, Action::InsertFor(value, Duration::from_secs(random.u64(1..10)))),
                _ => (busy, Action::Get),
            };
            let values = self.request(key, action, TIMEOUT).await;
            last_seen = random.choice(values.unwrap_or_default()).map(|seen| (key, seen));
        }
    }
}
