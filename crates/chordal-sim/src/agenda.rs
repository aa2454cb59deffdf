//! The future: what will happen, in order of time, and in order of planning where times tie.
//!
//! Only the present slice of time is kept sorted. The rest waits in plain lists, one for each
//! slice, because a heap of a million events spends its time on cache misses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use chordal_core::Time;

const SLICE_US: u128 = 2048;

pub(crate) struct Agenda<T> {
    len: usize,
    slice: u64,
    /// The present slice's items in order of planning, and their times with their places there.
    present: Slice<T>,
    order: BinaryHeap<Reverse<(Time, usize)>>,
    later: BTreeMap<u64, Slice<T>>,
}

/// An item that has been taken leaves its place empty.
type Slice<T> = Vec<(Time, Option<T>)>;

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Agenda {
            len: 0,
            slice: 0,
            present: Vec::new(),
            order: BinaryHeap::new(),
            later: BTreeMap::new(),
        }
    }

    /// For few items, which are all kept sorted.
    pub fn short() -> Self {
        Agenda { slice: u64::MAX, ..Agenda::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn plan(&mut self, at: Time, item: T) {
        self.len += 1;
        let slice = if slice_of(at) <= self.slice {
            self.order.push(Reverse((at, self.present.len())));
            &mut self.present
        } else {
            self.later.entry(slice_of(at)).or_default()
        };
        slice.push((at, Some(item)));
    }

    /// The next item, unless it comes after `limit`.
    pub fn next(&mut self, limit: Time) -> Option<(Time, T)> {
        if self.order.is_empty() {
            self.present.clear();
            (self.slice, self.present) =
                self.later.first_entry().filter(|it| *it.key() <= slice_of(limit))?.remove_entry();
            let times = self.present.iter().map(|(at, _)| *at);
            self.order.extend(times.zip(0..).map(Reverse));
        }
        let &Reverse((at, place)) = self.order.peek().filter(|Reverse((at, _))| *at <= limit)?;
        self.order.pop();
        self.len -= 1;
        Some((at, self.present[place].1.take()?))
    }
}

fn slice_of(time: Time) -> u64 {
    ((time - Time::ZERO).as_micros() / SLICE_US) as u64
}
