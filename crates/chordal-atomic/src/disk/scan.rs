//! Reading a range a page at a time, without waiting for the disk.

use bytes::Bytes;
use chordal_store::{Disk, Fallible, RehearsalId};

use super::layout::Range;

const MAX_ROWS: usize = 512;
/// Over deleted rows too. So a page that is not the last may be empty.
const MAX_STEPS: usize = 8 * MAX_ROWS;

/// Each page is first rehearsed on another thread, which brings it into the system's cache.
#[derive(Default)]
pub(crate) struct Scan {
    rehearsal: Option<RehearsalId>,
}

pub(crate) struct Rows {
    pub rows: Vec<(Bytes, Bytes)>,
    /// Where the next page begins, unless this is the last.
    pub next: Option<Bytes>,
}

impl Scan {
    /// The first rows of `range`, until they come to `bytes`. If there are none yet, ask again.
    pub fn page(&mut self, disk: &mut Disk, range: &Range, bytes: usize) -> Fallible<Option<Rows>> {
        if self.rehearsal.is_none() {
            let range = range.clone();
            self.rehearsal = disk.rehearse(move |disk| read(disk, &range, bytes));
        }
        if self.rehearsal.is_some_and(|id| disk.is_rehearsing(id)) {
            return Ok(None);
        }
        self.rehearsal = None;
        read(disk, range, bytes).map(Some)
    }

    pub fn is_waiting(&self) -> bool {
        self.rehearsal.is_some()
    }
}

fn read(disk: &Disk, (from, until): &Range, max_bytes: usize) -> Fallible<Rows> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for (steps, row) in disk.walk(from, until).enumerate() {
        let (key, value) = row?;
        if steps == MAX_STEPS
            || (!rows.is_empty() && (bytes >= max_bytes || rows.len() == MAX_ROWS))
        {
            return Ok(Rows { rows, next: Some(key) });
        } else if let Some(value) = value {
            bytes += key.len() + value.len();
            rows.push((key, value));
        }
    }
    Ok(Rows { rows, next: None })
}
