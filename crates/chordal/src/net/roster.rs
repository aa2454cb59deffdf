//! Who may stay connected. Connections are kept within a share of the limit on open files, so
//! that neither strangers nor idle clients can keep peers out, or the disk from working.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// Connections of one kind. When it is full, a newcomer takes the place of the idlest.
pub struct Roster {
    capacity: usize,
    started: Instant,
    last_number: AtomicU64,
    seated: Mutex<HashMap<u64, Arc<Occupant>>>,
}

#[derive(Default)]
struct Occupant {
    active_at_us: AtomicU64,
    evicted: CancellationToken,
}

/// A place on the roster, until it is dropped.
pub struct Seat {
    roster: Arc<Roster>,
    number: u64,
    occupant: Arc<Occupant>,
}

impl Roster {
    /// An empty one.
    pub fn new(capacity: usize) -> Arc<Roster> {
        let (last_number, seated) = Default::default();
        Arc::new(Roster { capacity, started: Instant::now(), last_number, seated })
    }

    /// Seats a newcomer, once there is room or someone has been idle for `patience`.
    pub async fn seat(self: &Arc<Self>, patience: Duration) -> Seat {
        while !self.make_room(patience) {
            tokio::time::sleep(patience / 16).await;
        }
        let number = self.last_number.fetch_add(1, Relaxed);
        let seat = Seat { roster: self.clone(), number, occupant: Arc::default() };
        seat.touch();
        self.seated.lock().insert(number, seat.occupant.clone());
        seat
    }

    fn make_room(&self, patience: Duration) -> bool {
        let mut seated = self.seated.lock();
        if seated.len() < self.capacity {
            return true;
        }
        let idlest =
            seated.iter().map(|(number, it)| (it.active_at_us.load(Relaxed), *number)).min();
        let idlest = idlest.filter(|(at_us, _)| {
            Duration::from_micros(*at_us) + patience <= self.started.elapsed()
        });
        idlest
            .and_then(|(_, number)| seated.remove(&number))
            .inspect(|it| it.evicted.cancel())
            .is_some()
    }
}

impl Seat {
    /// The connection has just been used.
    pub fn touch(&self) {
        self.occupant.active_at_us.store(self.roster.started.elapsed().as_micros() as u64, Relaxed);
    }

    /// Does `work`, unless a newcomer takes the place first.
    pub async fn until_evicted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.occupant.evicted.run_until_cancelled(work).await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.roster.seated.lock().remove(&self.number);
    }
}
