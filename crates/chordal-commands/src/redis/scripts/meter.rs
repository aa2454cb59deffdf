//! A script holds its node up, so its time is limited. Counting instructions would not do, since
//! one may copy megabytes. Only the leader runs a script, so no two replicas can disagree over this clock.

use std::cell::Cell;
use std::time::{Duration, Instant};

use mlua::Lua;

/// For all the scripts of a program. It is half of the silence that starts an election.
const MAX_TIME: Duration = Duration::from_millis(250);
pub(super) const MAX_MEMORY_BYTES: usize = 64 << 20;
const TOO_LONG: &str = "it ran for over 250 ms";
pub(super) const TOO_MUCH: &str = "it read or wrote too much";
pub(super) const TOO_LARGE: &str = "it took over 64 MiB of memory";

pub(super) struct Meter {
    read_at: Cell<Instant>,
    used: Cell<Duration>,
    /// The longest time between two readings is forgiven, since the process may have been paused.
    longest_gap: Cell<Duration>,
    stopped_for: Cell<Option<&'static str>>,
}

impl Meter {
    pub fn start(used: Duration) -> Meter {
        let (longest_gap, stopped_for) = Default::default();
        Meter { read_at: Instant::now().into(), used: used.into(), longest_gap, stopped_for }
    }

    pub fn used(&self) -> Duration {
        self.used.get() + self.read_at.get().elapsed().min(self.longest_gap.get())
    }

    pub fn stopped_for(&self) -> Option<&'static str> {
        self.stopped_for.get()
    }
}

/// Fails once the script is to stop, and from then on.
pub(super) fn check(lua: &Lua) -> mlua::Result<()> {
    let Some(meter) = lua.app_data_ref::<Meter>() else { return Ok(()) };
    let now = Instant::now();
    let gap = now - meter.read_at.replace(now);
    let longest = meter.longest_gap.replace(gap.max(meter.longest_gap.get()));
    meter.used.set(meter.used.get() + gap.min(longest));
    match meter.stopped_for.get().or((meter.used.get() > MAX_TIME).then_some(TOO_LONG)) {
        Some(why) => Err(stop(lua, why)),
        None => Ok(()),
    }
}

/// Returns an error that no script can catch.
pub(super) fn stop(lua: &Lua, why: &'static str) -> mlua::Error {
    lua.app_data_ref::<Meter>().inspect(|it| it.stopped_for.set(Some(why)));
    mlua::Error::runtime(why)
}
