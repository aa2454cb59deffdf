//! Reading a set whose entries have a row each.
//!
//! A removal deletes a row among the values, and a scan steps over deleted rows until the tables are
//! next merged. So a set with many tombstones is scanned in *windows*: equal ranges of fingerprints.

use chordal_ring::Id;

use super::head::Head;
use super::layout::{RowKind, SetRows};
use crate::{Disk, Entry, Fallible, Fingerprint};

const TOMBSTONES_PER_WINDOW: u64 = 16_384;

pub(super) struct Spilled {
    pub rows: SetRows,
    has_tombstones: bool,
    /// The fingerprints in a window have this many of their first bits in common.
    window_bits: u32,
}

impl Spilled {
    pub fn of(id: Id, key: &[u8], head: &Head) -> Option<Spilled> {
        Some(Spilled {
            rows: SetRows::new(id, key, head.generation?),
            has_tombstones: head.tombstone_digests != 0,
            window_bits: head
                .tombstones()
                .div_ceil(TOMBSTONES_PER_WINDOW)
                .next_power_of_two()
                .ilog2(),
        })
    }

    pub fn entry(&self, disk: &Disk, fingerprint: Fingerprint) -> Fallible<Option<Entry>> {
        let mut found = self.rows_of(fingerprint).filter_map(|row| disk.get(&row).transpose());
        found.next().transpose()
    }

    /// Those in which the entry with this fingerprint may be.
    pub fn rows_of(&self, fingerprint: Fingerprint) -> impl Iterator<Item = Vec<u8>> {
        let kinds = [Some(RowKind::Values), self.has_tombstones.then_some(RowKind::Tombstones)];
        kinds.into_iter().flatten().map(move |kind| self.rows.row(kind, fingerprint))
    }

    /// All from `first` on, in order.
    pub fn entries<'a>(
        &'a self,
        disk: &'a Disk,
        first: Fingerprint,
    ) -> impl Iterator<Item = Fallible<Entry>> + 'a {
        std::iter::successors(Some(first), |it| self.next_window(*it)).flat_map(move |first| {
            let tombstones =
                self.has_tombstones.then(|| self.window(disk, RowKind::Tombstones, first));
            interleave(self.window(disk, RowKind::Values, first), tombstones.into_iter().flatten())
        })
    }

    /// Those of one kind, from `first` to the end of its window.
    pub fn window<'a>(
        &self,
        disk: &'a Disk,
        kind: RowKind,
        first: Fingerprint,
    ) -> impl Iterator<Item = Fallible<Entry>> + use<'a> {
        let next = self.next_window(first).map(|next| self.rows.row(kind, next));
        let until = next.unwrap_or_else(|| self.rows.end(kind));
        disk.scan(&self.rows.row(kind, first), &until).map(|row| row.map(|(_, entry)| entry))
    }

    /// Where the window after that of `fingerprint` begins.
    pub fn next_window(&self, fingerprint: Fingerprint) -> Option<Fingerprint> {
        let last_top = fingerprint.top() | u64::MAX >> self.window_bits;
        last_top.checked_add(1).map(Fingerprint::lowest_with_top)
    }
}

/// The entries of a key from `first` on: those of its `set` if it has spilled, and else the `inline` ones.
pub(super) fn entries_from<'a>(
    disk: &'a Disk,
    set: Option<&'a Spilled>,
    inline: Vec<Entry>,
    first: Fingerprint,
) -> impl Iterator<Item = Fallible<Entry>> + 'a {
    let inline = inline.into_iter().filter(move |entry| entry.fingerprint >= first);
    inline.map(Ok).chain(set.into_iter().flat_map(move |set| set.entries(disk, first)))
}

/// Both are in order, and so is the result.
fn interleave(
    one: impl Iterator<Item = Fallible<Entry>>,
    other: impl Iterator<Item = Fallible<Entry>>,
) -> impl Iterator<Item = Fallible<Entry>> {
    let (mut one, mut other) = (one.peekable(), other.peekable());
    // An error comes first.
    let place = |entry: &Fallible<Entry>| entry.as_ref().ok().map(|it| it.fingerprint);
    std::iter::from_fn(move || match other.peek().map(place) {
        Some(next) => one.next_if(|it| place(it) < next).or_else(|| other.next()),
        None => one.next(),
    })
}
