//! Ridding keys of their garbage: collectable tombstones, and the bytes of expired values.

use chordal_ring::{Id, IdArc};

use super::heads::{HeadRow, heads, put_head};
use super::spilled::Spilled;
use super::{Rows, entries, layout};
use crate::model::moment::Moment;
use crate::{Disk, Fallible, Position, RehearsalId};

impl Rows {
    /// Whether some value may have bytes to shed.
    pub fn has_long_expired(&self, at: &Moment) -> bool {
        self.buckets.first_expiry_ms < at.long_expired_ms
    }

    /// See [`Buckets::take_due`](super::Buckets::take_due). [`Self::collect_key`] must then visit each of its keys.
    pub fn take_due_bucket(&mut self, from: Id, at: &Moment) -> Option<IdArc> {
        self.buckets.take_due(from, at)
    }

    /// No bucket is half visited.
    pub fn end_sweep(&mut self) {
        self.buckets.find_first_expiry();
    }

    /// Collects in the first key from `from` through the id `through`, while `budget` lasts, which it
    /// lowers. Returns where to go on, if there was such a key.
    pub fn collect_key(
        &mut self,
        at: &Moment,
        from: &Position,
        through: Id,
        budget: &mut usize,
    ) -> Fallible<Option<Position>> {
        let Some(HeadRow { id, key, head: stored }) =
            heads(&self.disk, from, through).next().transpose()?
        else {
            return Ok(None);
        };
        let start = Position::of_key(id, key.clone());
        let (mut head, mut next) = (stored.clone(), start.next_key());
        if stored.oldest().is_due(at) || from.is_inside(&key) {
            let unread = entries::collect(
                at,
                &mut self.disk,
                &mut self.generations,
                from.max(&start),
                &mut head,
                budget,
            )?;
            next = unread.map_or(next, |fingerprint| Position { fingerprint, ..start });
        }
        if stored.oldest().epoch < at.horizon {
            self.forgotten = self.forgotten.max(Some(head.highest));
        }
        *budget = budget.saturating_sub(1);
        let remains = head.entries > 0 || head.cleared.is_some_and(|it| it.epoch >= at.horizon);
        self.recount(at, id, &key, Some(&stored), remains.then_some(&head));
        if !remains {
            self.disk.delete(&layout::head(id, &key));
        } else if head != stored {
            put_head(&mut self.disk, &layout::head(id, &key), &head);
        }
        Ok(Some(next))
    }

    /// Has the reads of a turn rehearsed: the rest of the bucket in hand, and the due ones after it.
    pub fn rehearse_collection(
        &mut self,
        at: Moment,
        in_hand: Option<(Position, Id)>,
        next: Option<Id>,
        budget: usize,
    ) -> Option<RehearsalId> {
        let due = next.into_iter().flat_map(|next| self.buckets.due(next, &at));
        let mut keys = 0;
        let due = due.take_while(|(_, count)| {
            keys += count;
            keys - count < budget as u64
        });
        let due = due.map(|(bucket, _)| (Position::start_of(bucket.first()), bucket.through));
        let spans =
            Some(Vec::from_iter(in_hand.into_iter().chain(due))).filter(|it| !it.is_empty())?;
        self.disk.rehearse(move |disk| read_for_collection(disk, &at, &spans, budget))
    }
}

fn read_for_collection(
    disk: &Disk,
    at: &Moment,
    spans: &[(Position, Id)],
    mut budget: usize,
) -> Fallible {
    for (from, through) in spans {
        for row in heads(disk, from, *through) {
            let (HeadRow { id, key, head }, 1..) = (row?, budget) else { return Ok(()) };
            let first = from.is_inside(&key).then_some(from.fingerprint);
            let set = Spilled::of(id, &key, &head)
                .filter(|_| first.is_some() || head.oldest().is_due(at));
            set.map(|set| entries::read_some(disk, &set, first.unwrap_or_default(), &mut budget))
                .transpose()?;
            budget = budget.saturating_sub(1);
        }
    }
    Ok(())
}
