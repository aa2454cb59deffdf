//! Ending a merge early, so that a node that stops need not wait minutes for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lsm_tree::compaction::filter::{CompactionFilter, Context, Factory, ItemAccessor, Verdict};

/// The tree gives a merge up when its filter fails, and keeps the tables that it had.
#[derive(Clone, Default)]
pub(in crate::disk) struct Interruption(Arc<AtomicBool>);

impl Interruption {
    /// Ends the merge that is under way, and every later one.
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Factory for Interruption {
    fn name(&self) -> &str {
        "interruption"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(self.clone())
    }
}

impl CompactionFilter for Interruption {
    fn filter_item(&mut self, _: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        if self.is_raised() {
            Err(io::Error::other("the node is stopping").into())
        } else {
            Ok(Verdict::Keep)
        }
    }
}
