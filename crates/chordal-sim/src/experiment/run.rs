//! Carrying a setup out.

use super::bare::Bare;
use super::churn::churn;
use super::data::store_through_churn;
use super::driver::Driver;
use super::measures::Measures;
use super::setup::{Experiment, ExperimentError, Progress, Setup};
use super::testbed::Testbed;
use super::workload::{AMPLE_TIME, Workload};

impl Setup {
    /// Builds the ring and runs the experiment, on this thread.
    pub fn run(&self, progress: Progress) -> Result<Measures, ExperimentError> {
        self.check()?;
        match &self.experiment {
            Experiment::Route => self.look_up_in_settled_ring(None, progress),
            Experiment::Fail(fraction) => self.look_up_in_settled_ring(Some(*fraction), progress),
            Experiment::Churn(plan) if plan.keys > 0 => store_through_churn(self, plan, progress),
            Experiment::Churn(plan) => {
                let mut testbed =
                    Testbed::new(self, Bare::new).settled(&|share| progress(share * 0.3))?;
                testbed.driver.end_turns();
                Ok(churn(&mut testbed, plan, &|share| progress(0.2 + 0.8 * share), |_, _| {})?.0)
            }
        }
    }

    fn look_up_in_settled_ring(
        &self,
        failing: Option<f64>,
        progress: Progress,
    ) -> Result<Measures, ExperimentError> {
        let mut testbed = Testbed::new(self, Bare::new).settled(progress)?;
        let (upkeep, entries, mut askers) =
            (testbed.idle_upkeep(), testbed.mean_entries(), testbed.members());
        testbed.driver.end_turns();
        if let Some(fraction) = failing {
            testbed.driver.suspend_upkeep();
            testbed.random.shuffle(&mut askers);
            let dead = ((self.nodes as f64 * fraction).round() as usize).min(askers.len() - 1);
            askers.drain(..dead).for_each(|host| testbed.driver.crash(host));
        }
        let mut workload = Workload::new(&mut testbed, AMPLE_TIME);
        workload.run_rounds(&mut testbed, askers, |share| progress(0.8 + 0.2 * share));
        Ok(workload.into_measures(entries, upkeep))
    }
}
