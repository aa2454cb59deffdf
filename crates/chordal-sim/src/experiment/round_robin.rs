//! A quicker order of events, for a ring that is left to itself.
//!
//! In order of time, nearly every message is for a node that has left the processor's cache. So time
//! is cut into short windows, and in each the nodes take turns: one node's timers fire, and all that
//! comes of them is carried out, before the next node's do. A message takes as long as ever, so every
//! round trip is measured right. But a node may answer two others in the wrong order, and an
//! answer that is a little late may still come before its timeout.

use std::time::Duration;

use chordal_core::Time;

use crate::HostId;
use crate::agenda::Agenda;

const WINDOW: Duration = Duration::from_secs(2);

/// Messages `M` on their way, each kept with the node whose timer it stems from.
pub(super) struct RoundRobin<M> {
    /// By host: its first timer is due no sooner.
    pub alarms: Vec<Time>,
    /// The messages of the present turn.
    pub agenda: Agenda<M>,
    /// Those left from the last window, and for the next. The last host has the first turn, since
    /// lookups run the other way and gain by tables that are already filled.
    waiting: Vec<(HostId, Time, M)>,
    left: Vec<(HostId, Time, M)>,
    window: (Time, Time),
}

/// What comes next in a turn.
pub(super) enum Due<M> {
    Alarm,
    Message(M),
}

impl<M> RoundRobin<M> {
    /// With no message on its way.
    pub fn new(hosts: usize, now: Time) -> Self {
        let (alarms, agenda) = (vec![Time::ZERO; hosts], Agenda::short());
        RoundRobin { alarms, agenda, waiting: Vec::new(), left: Vec::new(), window: (now, now) }
    }

    /// Begins the next window, unless all is done up to `limit`. The last has no length, and lets the timers catch up.
    pub fn next_window(&mut self, limit: Time) -> bool {
        let (last_start, start) = self.window;
        if last_start < limit {
            self.window = (start, limit.min(start + WINDOW));
            self.waiting.extend(self.left.drain(..).rev());
        }
        last_start < limit
    }

    pub fn begin_turn(&mut self, host: HostId) {
        while let Some((_, at, message)) = self.waiting.pop_if(|it| it.0 == host) {
            self.agenda.plan(at, message);
        }
    }

    /// The next event of the host's turn. Timers lag by a window, so that none fires for want of an
    /// answer that is only waiting for another turn.
    pub fn next(&mut self, host: HostId) -> Option<(Time, Due<M>)> {
        let ((start, end), alarm) = (self.window, self.alarms[host]);
        let is_alarm_due = alarm < start;
        if let Some((at, message)) = self.agenda.next(if is_alarm_due { alarm } else { end }) {
            return Some((at, Due::Message(message)));
        }
        if is_alarm_due {
            return Some((alarm, Due::Alarm));
        }
        while let Some((at, message)) = self.agenda.next(Time::NEVER) {
            self.left.push((host, at, message));
        }
        None
    }

    /// The messages that are still on their way.
    pub fn finish(self) -> impl Iterator<Item = (Time, M)> {
        self.left.into_iter().map(|(_, at, message)| (at, message))
    }
}
