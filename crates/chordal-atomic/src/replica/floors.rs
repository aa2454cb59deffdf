//! For each span, the highest generation that this node has held or seen commit. A group that is below
//! that everywhere is over, and a late message must not start it again with no term or vote.

use chordal_store::{Disk, Fallible};

use crate::disk::layout;
use crate::model::span_map::SpanMap;
use crate::{GroupId, Position, Span};

#[derive(Default)]
pub(crate) struct Floors(SpanMap<u64>);

impl Floors {
    pub fn open(disk: &Disk) -> Fallible<Floors> {
        disk.scan(layout::FLOORS.0, layout::FLOORS.1).map(|row| row.map(|(_, it)| it)).collect()
    }

    pub fn raise(&mut self, disk: &mut Disk, group: GroupId) {
        if self.0.within(group.span).any(|(_, floor)| *floor < group.generation) {
            self.lift(group);
            disk.put(&layout::floor(group.span), &group);
        }
    }

    pub fn is_past(&self, group: GroupId) -> bool {
        self.first_not_past(group).is_none()
    }

    /// The first of the group's positions for which no later group is known.
    pub fn first_not_past(&self, group: GroupId) -> Option<Position> {
        let (piece, _) =
            self.0.within(group.span).find(|(_, floor)| **floor <= group.generation)?;
        Some(piece.first().max(group.span.first()))
    }

    pub fn list(&self) -> Vec<GroupId> {
        let pieces = self.0.within(Span::WHOLE).filter(|(_, floor)| **floor > 0);
        pieces.map(|(span, floor)| GroupId { span, generation: *floor }).collect()
    }

    fn lift(&mut self, GroupId { span, generation }: GroupId) {
        self.0.cut_out(span);
        self.0.within_mut(span).for_each(|(_, floor)| *floor = generation.max(*floor));
    }
}

impl FromIterator<GroupId> for Floors {
    fn from_iter<I: IntoIterator<Item = GroupId>>(groups: I) -> Floors {
        let mut floors = Floors::default();
        groups.into_iter().for_each(|group| floors.lift(group));
        floors
    }
}
