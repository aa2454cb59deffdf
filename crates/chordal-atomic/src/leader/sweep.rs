//! Finding the expired keys that no request meets. A pass over the rows begins when some key is due, and
//! passes take no more than a tenth of the time. They also erase the pages of deleted collections.

use std::time::Duration;

use bytes::Bytes;
use chordal_ring::Time;
use chordal_store::{Disk, Fallible};

use super::draft::Draft;
use crate::disk::layout::{self, Range};
use crate::disk::scan::Scan;
use crate::model::row;
use crate::protocol::env::Env;

const PAGE_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Sweep {
    all: Range,
    /// What is left of the pass under way, and when that began.
    pass: Option<(Range, Time)>,
    scan: Scan,
    /// The mark of the abandoned pages that the pass is among. It is deleted after them.
    abandonment: Option<Bytes>,
    rests_until: Time,
}

impl Sweep {
    pub fn new(env: &Env, all: Range) -> Sweep {
        let rests_until = env.now + env.timing().settle;
        Sweep { all, pass: None, scan: Scan::default(), abandonment: None, rests_until }
    }

    pub fn is_waiting(&self) -> bool {
        self.scan.is_waiting()
    }

    pub fn deadline(&self, draft: &Draft) -> Time {
        match self.pass {
            _ if self.is_waiting() => Time::NEVER,
            Some(_) => self.rests_until,
            None => self.rests_until.max(draft.time_after(draft.first_deadline_ms)),
        }
    }

    /// Reads the next page if it is due, and returns the names of its expired rows.
    pub fn advance(
        &mut self,
        env: &Env,
        disk: &mut Disk,
        draft: &mut Draft,
    ) -> Fallible<Vec<Bytes>> {
        if !self.is_waiting() && self.deadline(draft) > env.now {
            return Ok(Vec::new());
        }
        let (rest, began) = self.pass.get_or_insert_with(|| {
            let values = draft.rows.iter().filter_map(|(_, row)| row.value.as_ref());
            draft.first_deadline_ms = values.filter_map(row::deadline_of).min().unwrap_or(u64::MAX);
            (self.all.clone(), env.now)
        });
        let Some(page) = self.scan.page(disk, rest, env.timing().page_bytes)? else {
            return Ok(Vec::new());
        };
        let (clock_ms, mut expired) = (draft.clock_ms(env), Vec::new());
        for (key, value) in &page.rows {
            let name = layout::name_in(key);
            expired.extend(self.abandonment.take_if(|mark| !name.starts_with(mark)));
            match row::deadline_of(value).filter(|_| draft.rows.get(&name).is_none()) {
                _ if self.abandonment.is_some() => expired.push(name),
                Some(_) if row::is_abandonment(&name) => self.abandonment = Some(name),
                Some(deadline_ms) if deadline_ms < clock_ms => expired.push(name),
                Some(deadline_ms) => {
                    draft.first_deadline_ms = draft.first_deadline_ms.min(deadline_ms)
                }
                None => {}
            }
        }
        self.rests_until = env.now + PAGE_PAUSE;
        match page.next {
            Some(next) => rest.0 = next,
            None => {
                self.rests_until = env.now + ((env.now - *began) * 9).max(env.timing().settle);
                self.pass = None;
                expired.extend(self.abandonment.take());
            }
        }
        Ok(expired)
    }
}
