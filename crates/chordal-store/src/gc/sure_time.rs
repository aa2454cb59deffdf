//! A time that has surely passed. Shedding a value's bytes cannot be undone, and replicas do not notice
//! it of each other, so it must not go by one wall clock, which may be far ahead.
//!
//! This time only runs on while the node runs, from one start to the next. It catches up with the wall
//! clock once the node's neighbours have all agreed on that for a while, and falls back as soon as they
//! show that the clock which it began with was ahead.

use std::time::Duration;

use chordal_ring::Time;

use crate::model::moment::Moment;
use crate::rows::layout;
use crate::{Disk, Fallible, Now};

/// How long the clocks must agree, and how long before this time a value must have expired.
const MARGIN: Duration = Duration::from_secs(60);

pub(crate) struct SureTime {
    /// What it was in milliseconds, and when.
    known: (u64, Time),
    /// When the clocks were last not known to agree.
    doubted_at: Time,
    saved_at: Option<Time>,
}

impl SureTime {
    /// A member without the row has values from release 0.1.0, which no unchecked clock may judge.
    pub fn open(disk: &Disk, now: Now, was_member: bool) -> Fallible<SureTime> {
        let first_ms = if was_member { 0 } else { now.wall_us / 1000 };
        let saved_ms = disk.get(layout::SURE_TIME)?.unwrap_or(first_ms);
        Ok(SureTime { known: (saved_ms, now.time), doubted_at: now.time, saved_at: None })
    }

    /// Sets [`Moment::long_expired_ms`].
    pub fn read(&mut self, now: Time, moment: &mut Moment, do_clocks_agree: bool) {
        if !do_clocks_agree {
            self.doubted_at = now;
        } else if now - self.doubted_at > MARGIN {
            self.known = (moment.wall_ms(), now);
        }
        let ahead = Duration::from_millis(self.at(now).saturating_sub(moment.wall_ms()));
        if !moment.is_wall_trusted && ahead > MARGIN / 2 {
            (self.known, self.saved_at) = ((moment.wall_ms(), now), None);
        }
        let passed_ms = self.at(now).min(moment.wall_ms());
        moment.long_expired_ms = passed_ms.saturating_sub(MARGIN.as_millis() as u64);
    }

    /// Adds it, now and then, to a batch that is being written anyway.
    pub fn save(&mut self, now: Time, disk: &mut Disk) {
        if self.saved_at.is_none_or(|at| now - at > MARGIN) {
            self.saved_at = Some(now);
            disk.put(layout::SURE_TIME, &self.at(now));
        }
    }

    fn at(&self, now: Time) -> u64 {
        self.known.0.saturating_add((now - self.known.1).as_millis() as u64)
    }
}
