//! The requests that a coordinator has taken in, and has yet to put to any replica.

use std::collections::{BTreeMap, VecDeque};

use super::operation::Request;
use super::plain_read::PlainRead;
use super::prefetch::Wait;

/// The requests that have come, and begin at the next tick. Each kind has its share of a step, since
/// any number of reads may turn out to be large.
#[derive(Default)]
pub(super) struct Gathered {
    pub writes: VecDeque<Request>,
    pub plain_reads: VecDeque<PlainRead>,
    pub other_reads: VecDeque<Request>,
    /// Those whose heads show that each takes a whole step.
    pub huge_reads: VecDeque<Request>,
}

/// Plain reads that wait a moment for this node's own heads.
#[derive(Default)]
pub(super) struct ColdReads {
    pub by_wait: BTreeMap<Wait, Vec<PlainRead>>,
    pub count: usize,
}

impl Gathered {
    pub fn len(&self) -> usize {
        self.writes.len() + self.plain_reads.len() + self.other_reads.len() + self.huge_reads.len()
    }
}
