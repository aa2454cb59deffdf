//! Stored keys while nodes come and go.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use chordal_core::client::{Change, Get, Operation, Outcome};

use super::churn::churn;
use super::driver::{Driver, Storing};
use super::measures::Measures;
use super::setup::{Churn, ExperimentError, Progress, Setup};
use super::testbed::Testbed;
use crate::oracle;

const VALUE_BYTES: usize = 1024;
const READ_TIME: Duration = Duration::from_secs(10);
const WRITE_TIME: Duration = Duration::from_secs(120);
const WRITES_AT_ONCE: usize = 1000;

/// The asker of each lookup also reads a key, by majority. Nothing is written meanwhile.
pub(super) fn store_through_churn(
    setup: &Setup,
    plan: &Churn,
    progress: Progress,
) -> Result<Measures, ExperimentError> {
    let mut testbed = Testbed::new(setup, Storing::new);
    (testbed.config.stores, testbed.config.copies) = (true, plan.copies);
    let mut testbed = testbed.settled(&|share| progress(share * 0.2))?;
    fill(&mut testbed, plan.keys)?;

    let mut reads = BTreeSet::new();
    let read = |testbed: &mut Testbed<Storing>, asker| {
        let get = Get { key: key(testbed.random.usize(..plan.keys)), ..Get::default() };
        reads.insert(testbed.driver.sim.submit(asker, READ_TIME, Operation::Get(get)));
    };
    let (mut measures, population) =
        churn(&mut testbed, plan, &|share| progress(0.2 + 0.8 * share), read)?;
    testbed.driver.run_for(READ_TIME);

    // A read whose own node has gone meanwhile has no outcome, and counts for nothing.
    let outcomes =
        Vec::from_iter(testbed.driver.take_outcomes().filter(|(it, _)| reads.contains(it)));
    let has_value = |outcome: &Outcome| matches!(outcome, Outcome::Listing(it) if it.sets.iter().any(|it| !it.values.is_empty()));
    measures.unavailable = outcomes.iter().filter(|(_, it)| !has_value(it)).count() as f64
        / outcomes.len().max(1) as f64;
    let sim = &testbed.driver.sim;
    let holders = sim.running().into_iter().chain(population.returning());
    let kept = BTreeSet::from_iter(holders.flat_map(|host| oracle::heads(sim, host).into_keys()));
    measures.lost = 1.0 - kept.len() as f64 / plan.keys as f64;
    Ok(measures)
}

fn fill(testbed: &mut Testbed<Storing>, keys: usize) -> Result<(), ExperimentError> {
    let (members, value) = (testbed.members(), Bytes::from(vec![b'v'; VALUE_BYTES]));
    let (driver, loss) = (&mut testbed.driver, testbed.setup.loss);
    driver.network().loss = 0.0;
    for first in (0..keys).step_by(WRITES_AT_ONCE) {
        let mut open = 0;
        for number in first..keys.min(first + WRITES_AT_ONCE) {
            let change =
                Change { key: key(number), insert: vec![value.clone()], ..Change::default() };
            driver.sim.submit(
                members[number % members.len()],
                WRITE_TIME,
                Operation::Change(change),
            );
            open += 1;
        }
        while open > 0 {
            driver.run_for(Duration::from_secs(1));
            for (_, outcome) in driver.take_outcomes() {
                if let Outcome::Failure(failure) = outcome {
                    return Err(ExperimentError(format!(
                        "the keys could not be stored: {}",
                        failure.message
                    )));
                }
                open -= 1;
            }
        }
    }
    // The last copies are still on their way.
    driver.run_for(testbed.timing.patience());
    driver.network().loss = loss;
    Ok(())
}

fn key(number: usize) -> Bytes {
    format!("key-{number}").into()
}
