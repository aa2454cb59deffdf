//! The heads on disk: one at a time, or in the order of their ids.

use bytes::Bytes;
use chordal_ring::{Id, IdArc};

use super::head::Head;
use super::layout::{self, HeadKey};
use crate::{Disk, Fallible, Position};

pub(super) struct HeadRow {
    pub id: Id,
    pub key: Bytes,
    pub head: Head,
}

/// A gap of fewer ids than two to this power is not worth another scan.
const GAP_BITS: u32 = Id::BITS - 8;

/// Stretches of the ring that have keys. Between them may lie millions of rows that were handed off
/// and deleted, and a scan would step over each.
pub(super) struct Spans {
    /// Each from a position through an id.
    spans: Vec<(Position, Id)>,
    /// Where the keys go on, if there was no need of them.
    beyond: Option<Id>,
}

impl Spans {
    /// Enough of `buckets`, which come in order with their counts of keys, to have `keys` from `from` on.
    pub fn of(from: &Position, buckets: impl Iterator<Item = (IdArc, u64)>, keys: usize) -> Spans {
        let (mut spans, mut counted) = (Vec::<(Position, Id)>::new(), 0);
        for (bucket, count) in buckets {
            if counted >= keys as u64 {
                return Spans { spans, beyond: Some(bucket.first()) };
            }
            counted += count;
            match spans.last_mut() {
                Some((_, end)) if bucket.first() - *end < Id::power_of_two(GAP_BITS) => {
                    *end = bucket.through
                }
                _ => spans
                    .push((Position::start_of(bucket.first()).max(from.clone()), bucket.through)),
            }
        }
        Spans { spans, beyond: None }
    }

    pub fn unless_empty(self) -> Option<Spans> {
        Some(self).filter(|it| !it.spans.is_empty())
    }

    pub fn heads<'a>(&'a self, disk: &'a Disk) -> impl Iterator<Item = Fallible<HeadRow>> + 'a {
        self.spans.iter().flat_map(|(from, through)| heads(disk, from, *through))
    }

    pub fn beyond(&self) -> Option<Position> {
        self.beyond.map(Position::start_of)
    }
}

/// It is blank if there is no such key.
pub(super) fn head_of(disk: &Disk, id: Id, key: &[u8]) -> Fallible<Head> {
    Ok(find_head(disk, &layout::head(id, key))?.unwrap_or_default())
}

pub(super) fn find_head(disk: &Disk, row: &HeadKey) -> Fallible<Option<Head>> {
    disk.row(row)?.map(Head::from_row).transpose()
}

pub(super) fn put_head(disk: &mut Disk, row: &HeadKey, head: &Head) {
    disk.put_with(row, |bytes| head.write_to(bytes));
}

pub(super) fn heads<'a>(
    disk: &'a Disk,
    from: &Position,
    through: Id,
) -> impl Iterator<Item = Fallible<HeadRow>> + use<'a> {
    disk.rows(&layout::head(from.id, &from.key), &layout::after_heads(through)).map(|row| {
        let (row_key, head) = row?;
        let (id, key) = layout::parse_head(&row_key)?;
        Ok(HeadRow { id, key, head: Head::from_row(head)? })
    })
}

/// `arc` must not wrap.
pub(super) fn heads_in(disk: &Disk, arc: IdArc) -> impl Iterator<Item = Fallible<HeadRow>> {
    heads(disk, &Position::start_of(arc.first()), arc.through)
}
