//! The future: what will happen, in order of time, and in order of planning where times tie.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use chordal_core::Time;

pub(crate) struct Agenda<T> {
    /// Times with sequence numbers and slots. The items stay put while the heap is shuffled.
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
    slots: Vec<Option<T>>,
    free: Vec<usize>,
    planned: u64,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Agenda { order: BinaryHeap::new(), slots: Vec::new(), free: Vec::new(), planned: 0 }
    }

    pub fn plan(&mut self, at: Time, item: T) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(item);
        self.planned += 1;
        self.order.push(Reverse((at, self.planned, slot)));
    }

    /// The next item, unless it comes after `limit`.
    pub fn next(&mut self, limit: Time) -> Option<(Time, T)> {
        let &Reverse((at, _, slot)) = self.order.peek().filter(|Reverse((at, ..))| *at <= limit)?;
        self.order.pop();
        self.free.push(slot);
        Some((at, self.slots[slot].take()?))
    }
}
