//! Noticing that the process has stood still: stopped, swapped out, or busy with one task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A wait longer than this may have outlasted a client's timeout.
pub(super) const LONG_WAIT: Duration = Duration::from_millis(300);
const BEAT: Duration = Duration::from_millis(100);
/// By this many beats after a stall, every task has had its turn at what came during it.
const BEATS_TO_CATCH_UP: u32 = 2;

#[derive(Clone)]
pub(super) struct Heartbeat(Arc<Mutex<Pulse>>);

struct Pulse {
    last_beat: Instant,
    /// The length of the last stall, or zero once the process has caught up.
    stall: Duration,
    beats_since_stall: u32,
    /// The first beat after the last stall.
    woke_at: Option<Instant>,
}

impl Heartbeat {
    pub fn new() -> Heartbeat {
        let pulse = Pulse {
            last_beat: Instant::now(),
            stall: Duration::ZERO,
            beats_since_stall: 0,
            woke_at: None,
        };
        Heartbeat(Arc::new(Mutex::new(pulse)))
    }

    pub async fn run(&self) {
        loop {
            self.0.lock().beat(Instant::now());
            tokio::time::sleep(BEAT).await;
        }
    }

    /// How long input that is found at `now` may have lain unseen because of a stall.
    pub fn recent_stall(&self, now: Instant) -> Duration {
        self.0.lock().recent_stall(now)
    }

    pub fn has_stalled_since(&self, time: Instant) -> bool {
        let pulse = self.0.lock();
        pulse.last_beat.elapsed() > LONG_WAIT || pulse.woke_at > Some(time)
    }
}

impl Pulse {
    fn beat(&mut self, now: Instant) {
        let is_late = now - self.last_beat > LONG_WAIT;
        self.beats_since_stall = if is_late { 0 } else { self.beats_since_stall.saturating_add(1) };
        let has_caught_up = self.beats_since_stall >= BEATS_TO_CATCH_UP;
        self.stall = if has_caught_up { Duration::ZERO } else { self.recent_stall(now) };
        self.woke_at = is_late.then_some(now).or(self.woke_at);
        self.last_beat = now;
    }

    /// Other tasks may run before the late beat does, so one that is overdue counts too.
    fn recent_stall(&self, now: Instant) -> Duration {
        let silence = now - self.last_beat;
        if silence > LONG_WAIT { silence.max(self.stall) } else { self.stall }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_shows_from_the_moment_of_waking_until_the_process_has_caught_up() {
        let heartbeat = Heartbeat::new();
        let (mut now, stall) = (heartbeat.0.lock().last_beat + BEAT, Duration::from_secs(5));
        heartbeat.0.lock().beat(now);
        assert_eq!(heartbeat.recent_stall(now + BEAT), Duration::ZERO);
        now += stall;
        assert_eq!(heartbeat.recent_stall(now), stall);
        for expected in [stall, stall, Duration::ZERO] {
            heartbeat.0.lock().beat(now);
            assert_eq!(heartbeat.recent_stall(now), expected);
            now += BEAT;
        }
        assert!(heartbeat.has_stalled_since(now - stall) && !heartbeat.has_stalled_since(now));
    }
}
