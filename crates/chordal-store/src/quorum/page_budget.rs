//! A read keeps its pages until it has a quorum. Reads of large pages take turns at that, since
//! nothing tells their size beforehand, and thousands may come at once.

use std::collections::VecDeque;

use chordal_ring::Token;

/// Pages up to this size are bounded by the number of requests.
pub(super) const SMALL_PAGE_BYTES: usize = 4 << 10;
/// Pages over this size have a lane of their own, so that they hold up no lesser one.
pub(super) const HUGE_PAGE_BYTES: usize = 512 << 10;
/// Each read counts its page once, and may get it from a few replicas.
const LANE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct PageBudget {
    lanes: [Lane; 2],
}

#[derive(Default)]
struct Lane {
    taken_bytes: usize,
    queue: VecDeque<(Token, usize)>,
}

impl PageBudget {
    /// Returns whether it fits. If not, [`Self::admit_next`] will name the read in its turn.
    pub fn take_or_queue(&mut self, token: Token, bytes: usize) -> bool {
        let lane = self.lane_for(bytes);
        let fits = lane.queue.is_empty() && lane.taken_bytes < LANE_BYTES;
        if fits {
            lane.taken_bytes += bytes;
        } else {
            lane.queue.push_back((token, bytes));
        }
        fits
    }

    /// A read that has waited, and the bytes that it has now taken.
    pub fn admit_next(&mut self) -> Option<(Token, usize)> {
        self.lanes.iter_mut().find_map(|lane| {
            let (token, bytes) = lane.queue.pop_front_if(|_| lane.taken_bytes < LANE_BYTES)?;
            lane.taken_bytes += bytes;
            Some((token, bytes))
        })
    }

    pub fn is_untouched(&self) -> bool {
        self.lanes.iter().all(|lane| lane.taken_bytes == 0)
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.lane_for(bytes).taken_bytes -= bytes;
    }

    fn lane_for(&mut self, bytes: usize) -> &mut Lane {
        &mut self.lanes[usize::from(bytes > HUGE_PAGE_BYTES)]
    }
}
