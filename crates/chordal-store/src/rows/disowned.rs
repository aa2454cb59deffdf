//! Erasing large sets a turn at a time. Deleting one only disowns its rows, so it costs the same
//! whatever the set's size, and the node goes on answering while they go.

use chordal_ring::Time;

use super::entries::weight;
use super::heads::head_of;
use super::layout::{self, RowKind, SetRows};
use super::spilled::Spilled;
use super::turns::Turns;
use crate::{Disk, Entry, Fallible, Fingerprint};

const ROWS_PER_TURN: usize = 512;

pub(super) struct Disowned {
    /// A stack.
    remains: Vec<Remains>,
    turns: Turns,
}

/// What is left of one set. Its values go first.
#[derive(Clone)]
struct Remains {
    rows: SetRows,
    kind: RowKind,
    first: Fingerprint,
}

/// What one turn is to delete.
#[derive(Default)]
struct Doomed {
    rows: Vec<Vec<u8>>,
    value_bytes: usize,
}

impl Disowned {
    /// Takes up what a restart interrupted.
    pub fn load(disk: &Disk) -> Fallible<Disowned> {
        let (from, until) = layout::GARBAGE;
        let notes = disk
            .scan::<()>(from, until)
            .map(|row| Ok(Remains::all_of(SetRows::of_garbage_note(&row?.0))));
        Ok(Disowned { remains: notes.collect::<Fallible<_>>()?, turns: Turns::default() })
    }

    pub fn disown(&mut self, disk: &mut Disk, rows: SetRows) {
        disk.put(&rows.garbage_note(), &());
        self.remains.push(Remains::all_of(rows));
    }

    pub fn deadline(&self) -> Time {
        self.turns.deadline(!self.remains.is_empty())
    }

    pub fn tick(&mut self, now: Time, disk: &mut Disk) -> Fallible {
        if self.deadline() > now {
            return Ok(());
        }
        if self.turns.needs_rehearsal() {
            let mut remains =
                self.remains[self.remains.len().saturating_sub(ROWS_PER_TURN)..].to_vec();
            self.turns
                .follow(disk.rehearse(move |disk| take_some(disk, &mut remains, ROWS_PER_TURN)));
        }
        let budget = self.turns.take(now, disk, ROWS_PER_TURN);
        let Doomed { rows, value_bytes } = take_some(disk, &mut self.remains, budget)?;
        rows.iter().for_each(|row| disk.delete(row));
        disk.note_garbage(value_bytes);
        Ok(())
    }
}

fn take_some(disk: &Disk, stack: &mut Vec<Remains>, mut budget: usize) -> Fallible<Doomed> {
    let mut doomed = Doomed::default();
    while let Some(remains) = stack.pop_if(|_| budget > 0) {
        stack.extend(remains.take_some(disk, &mut budget, &mut doomed)?);
    }
    Ok(doomed)
}

impl Remains {
    fn all_of(rows: SetRows) -> Remains {
        Remains { rows, kind: RowKind::Values, first: Fingerprint::default() }
    }

    /// Returns what then remains.
    fn take_some(
        self,
        disk: &Disk,
        budget: &mut usize,
        doomed: &mut Doomed,
    ) -> Fallible<Option<Remains>> {
        let Remains { rows, kind, first } = self;
        for row in disk.scan::<Entry>(&rows.row(kind, first), &rows.end(kind)) {
            let (row, entry) = row?;
            if *budget == 0 {
                return Ok(Some(Remains { rows, kind, first: entry.fingerprint }));
            }
            *budget = budget.saturating_sub(weight(&entry));
            doomed.rows.push(row.to_vec());
            doomed.rows.extend(unused_blob(disk, &rows, &entry)?);
            doomed.value_bytes += entry.value_bytes();
        }
        *budget = budget.saturating_sub(1);
        if kind == RowKind::Values {
            return Ok(Some(Remains { kind: RowKind::Tombstones, ..Remains::all_of(rows) }));
        }
        doomed.rows.push(rows.garbage_note().to_vec());
        Ok(None)
    }
}

/// The row of the entry's blob, unless its key has that value again.
fn unused_blob(disk: &Disk, rows: &SetRows, entry: &Entry) -> Fallible<Option<Vec<u8>>> {
    let Some((id, key)) = rows.owner().filter(|_| entry.has_blob()) else { return Ok(None) };
    let head = head_of(disk, id, key)?;
    let present = match Spilled::of(id, key, &head) {
        Some(set) => set.entry(disk, entry.fingerprint)?,
        None => head.inline.into_iter().find(|it| it.fingerprint == entry.fingerprint),
    };
    Ok((!present.is_some_and(|it| it.has_blob())).then(|| layout::blob(id, key, entry.fingerprint)))
}
