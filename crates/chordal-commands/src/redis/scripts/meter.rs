//! A script holds its node up, so its time is limited. Counting instructions would not do, since
//! one may copy megabytes. Only the leader runs a script, so no two replicas can disagree over this clock.

use std::cell::Cell;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use mlua::Lua;

/// For all the scripts of a program. It is half of the silence that starts an election.
const MAX_TIME: Duration = Duration::from_millis(250);
const SHORT_TIME: Duration = Duration::from_millis(1);
pub(super) const MAX_MEMORY_BYTES: usize = 64 << 20;
/// For what one call of a library builds, since that cannot be stopped in its midst.
pub(super) const MAX_ITEM_BYTES: usize = 16 << 20;
const TOO_LONG: &str = "it ran for over 250 ms";
pub(super) const TOO_MUCH: &str = "it read or wrote too much";
pub(super) const TOO_LARGE: &str = "it took over 64 MiB of memory";
pub(super) const ITEM_TOO_LARGE: &str = "one call built over 16 MiB";

pub(super) struct Meter {
    /// The thread's own time decides, since the process may be paused. It is slower to read.
    began: (Instant, Option<ThreadTime>),
    allowed: Duration,
    stopped_for: Cell<Option<&'static str>>,
}

impl Meter {
    pub fn start(used: Duration) -> Meter {
        let began = (Instant::now(), ThreadTime::try_now().ok());
        Meter { began, allowed: MAX_TIME.saturating_sub(used), stopped_for: Cell::default() }
    }

    /// Since it was started.
    pub fn used(&self) -> Duration {
        match self.began.0.elapsed() {
            time if time < SHORT_TIME => time,
            time => self.began.1.and_then(|it| it.try_elapsed().ok()).unwrap_or(time),
        }
    }

    pub fn stopped_for(&self) -> Option<&'static str> {
        self.stopped_for.get()
    }
}

/// Fails once the script is to stop, and from then on.
pub(super) fn check(lua: &Lua) -> mlua::Result<()> {
    let Some(meter) = lua.app_data_ref::<Meter>() else { return Ok(()) };
    let is_late = meter.began.0.elapsed() > meter.allowed && meter.used() > meter.allowed;
    meter
        .stopped_for
        .get()
        .or(is_late.then_some(TOO_LONG))
        .map_or(Ok(()), |why| Err(stop(lua, why)))
}

/// Returns an error that no script can catch.
pub(super) fn stop(lua: &Lua, why: &'static str) -> mlua::Error {
    lua.app_data_ref::<Meter>().inspect(|it| it.stopped_for.set(Some(why)));
    mlua::Error::runtime(why)
}
