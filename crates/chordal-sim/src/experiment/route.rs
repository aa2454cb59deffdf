//! Lookups in a settled ring.

use std::time::Duration;

use super::testbed::Testbed;
use super::workload::Workload;
use super::{ExperimentError, Measures, Progress, Setup};

/// Every node makes one lookup in this time, so that caches can learn from one to the next.
const ROUND: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(300);

/// Builds the ring, measures its idle upkeep, and makes lookups from empty caches.
pub fn route(setup: &Setup, progress: Progress) -> Result<Measures, ExperimentError> {
    let mut testbed = Testbed::settled(setup, progress)?;
    let upkeep = testbed.idle_upkeep();
    let entries = testbed.mean_entries();
    let mut workload = Workload::new(&mut testbed, TIMEOUT);
    let askers = testbed.sim.running();
    workload.run_rounds(&mut testbed, askers, ROUND, |share| progress(0.85 + 0.15 * share));
    Ok(workload.tally.into_measures(entries, upkeep))
}
