//! One lookup in a ring of given ids.

use chordal_core::client::TableKind;
use chordal_core::{Id, Peer, Routing};

use super::bare::Bare;
use super::driver::Driver;
use super::setup::{ExperimentError, Setup};
use super::testbed::Testbed;
use super::workload::AMPLE_TIME;

/// The way of one lookup, and the table that it started from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// The nodes that it passed, from the asker to the owner.
    pub path: Vec<Peer>,
    /// Why each hop was taken.
    pub reasons: Vec<&'static str>,
    /// The asker's distinct fingers, borrowed ones last. With `fast`, all its entries, clockwise.
    pub table: Vec<Peer>,
}

/// Builds a settled ring of the distinct `ids`, and has the node `from` look up `key`.
pub fn trace(setup: &Setup, ids: &[Id], from: Id, key: Id) -> Result<Trace, ExperimentError> {
    let mut testbed = Testbed::new(setup, Bare::new);
    testbed.join_all(ids.iter().copied().collect());
    let asker = *testbed
        .nodes
        .get(&from)
        .ok_or(ExperimentError("the asker is not one of the nodes".into()))?;
    testbed.settle(&|_| {})?;
    let (entries, driver) = (testbed.driver.routing(asker).entries, &mut testbed.driver);
    driver.count_traffic(true);
    driver.look_up(asker, AMPLE_TIME, key);
    driver.run_for(AMPLE_TIME);
    let found = driver.next_ended().and_then(|(_, found)| found);
    let (_, trail) = found.ok_or(ExperimentError("the owner was not found".into()))?;
    let is_shown = |kind| {
        setup.routing == Routing::Fast || matches!(kind, TableKind::Finger | TableKind::Borrowed)
    };
    let table =
        entries.into_iter().filter(|entry| is_shown(entry.kind)).map(|entry| entry.peer).collect();
    let reasons = trail.rules.iter().map(|rule| rule.reason()).collect();
    Ok(Trace { path: trail.path, reasons, table })
}
