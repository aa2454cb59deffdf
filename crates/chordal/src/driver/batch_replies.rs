//! The callers that wait for the replies to a whole batch.

use chordal_core::client::{Brief, Operations};
use chordal_core::{RequestId, Time};
use foldhash::HashMap;
use tokio::sync::oneshot;

use super::slow_requests::Subject;
use crate::Error;
use crate::base::batch_call::{BATCH_BYTES, Briefs, MAX_BATCH};

/// Those of single calls are below this.
const FIRST_REQUEST: RequestId = 1 << 63;
/// Each batch has this many to itself.
const REQUESTS: u64 = MAX_BATCH as u64;

#[derive(Default)]
pub(super) struct BatchReplies {
    /// By the first of their requests.
    batches: HashMap<RequestId, Batch>,
    batches_taken: u64,
    /// Reads that are still under way, though their batch has been answered.
    unwanted: Vec<RequestId>,
}

struct Batch {
    subject: Subject,
    is_write: bool,
    results: Briefs,
    missing: usize,
    bytes: usize,
    caller: oneshot::Sender<Briefs>,
}

impl BatchReplies {
    /// Names the first request of a batch.
    pub fn expect(
        &mut self,
        made_at: Time,
        operations: &Operations,
        caller: oneshot::Sender<Briefs>,
    ) -> RequestId {
        let first = FIRST_REQUEST + self.batches_taken * REQUESTS;
        self.batches_taken += 1;
        let (count, is_write) = (operations.count(), matches!(operations, Operations::Changes(_)));
        let results = std::iter::repeat_with(|| None).take(count).collect();
        self.batches.insert(
            first,
            Batch {
                subject: Subject::of_batch(made_at, operations),
                is_write,
                results,
                missing: count,
                bytes: 0,
                caller,
            },
        );
        first
    }

    pub fn has_writes(&self) -> bool {
        self.batches.values().any(|it| it.is_write)
    }

    pub fn is_for_a_batch(request: RequestId) -> bool {
        request >= FIRST_REQUEST
    }

    /// If that ends a batch, returns what it was about, and whether any of it has failed.
    pub fn send(
        &mut self,
        request: RequestId,
        result: Option<Result<Brief, Error>>,
    ) -> Option<(Subject, bool)> {
        let (first, index) = (request - request % REQUESTS, (request % REQUESTS) as usize);
        let batch = self.batches.get_mut(&first)?;
        // A read that has no result has found a whole page.
        batch.bytes += if result.is_none() { BATCH_BYTES / 4 } else { 0 };
        batch.bytes += result.iter().flatten().map(Brief::bytes).sum::<usize>();
        batch.results[index] = result;
        batch.missing -= 1;
        (batch.missing == 0 || batch.bytes >= BATCH_BYTES).then(|| self.end(first))?
    }

    /// The requests that nobody waits for. Of batches whose callers have gone, only those that `are_slow`.
    pub fn abandoned(&mut self, are_slow: impl Fn(Time) -> bool) -> Vec<RequestId> {
        let gone = self
            .batches
            .iter()
            .filter(|(_, it)| are_slow(it.subject.made_at) && it.caller.is_closed());
        for first in Vec::from_iter(gone.map(|(first, _)| *first)) {
            self.end(first);
        }
        std::mem::take(&mut self.unwanted)
    }

    fn end(&mut self, first: RequestId) -> Option<(Subject, bool)> {
        let Batch { subject, results, missing, caller, .. } = self.batches.remove(&first)?;
        if missing > 0 {
            let unanswered = (first..).zip(&results).filter(|(_, result)| result.is_none());
            self.unwanted.extend(unanswered.map(|(request, _)| request));
        }
        let has_failed = results.iter().any(|it| matches!(it, Some(Err(_))));
        _ = caller.send(results);
        Some((subject, has_failed))
    }
}
