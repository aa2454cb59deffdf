//! Lookups while nodes come and go.

use std::collections::BTreeMap;
use std::time::Duration;

use chordal_core::Time;

use super::driver::Driver;
use super::measures::Measures;
use super::setup::{Churn, ExperimentError, Progress, Turnover};
use super::testbed::Testbed;
use super::workload::Workload;
use crate::HostId;

/// A node that may not go yet tries again after this long.
const REPRIEVE: Duration = Duration::from_secs(1);

/// Who is there, and who is to come and go.
pub(super) struct Population<'a> {
    churn: &'a Churn,
    present: Vec<HostId>,
    /// By time, and then in the order of planning.
    plans: BTreeMap<(Time, u64), Move>,
    planned: u64,
}

enum Move {
    /// This node comes back, or else a new one comes.
    Come(Option<HostId>),
    /// This node goes, or else any.
    Go(Option<HostId>),
}

/// Upkeep is the traffic of the ring and its tables in that time. `also` is called with each lookup's asker.
pub(super) fn churn<'a, D: Driver>(
    testbed: &mut Testbed<D>,
    churn: &'a Churn,
    progress: Progress,
    mut also: impl FnMut(&mut Testbed<D>, HostId),
) -> Result<(Measures, Population<'a>), ExperimentError> {
    // A client's usual 10 s, or more on a topology so slow that the nodes' own timeouts were raised.
    let timeout = testbed.timing.patience().mul_f64(2.5).max(Duration::from_secs(10));
    let (mut workload, mut population) =
        (Workload::new(testbed, timeout), Population::new(testbed, churn));
    testbed.driver.count_traffic(true);
    let (began, before) = (testbed.driver.now(), testbed.driver.network().traffic());
    let lookups = testbed.setup.nodes * testbed.setup.lookups;
    for made in 0..lookups {
        let share = made as f64 / lookups as f64;
        population.run_until(testbed, &mut workload, began + churn.duration.mul_f64(share))?;
        if let Some(asker) = population.pick_member(testbed) {
            workload.ask(testbed, asker);
            also(testbed, asker);
        }
        if made % 256 == 0 {
            progress(share);
        }
    }
    population.run_until(testbed, &mut workload, began + churn.duration)?;
    let after = testbed.driver.network().traffic();
    workload.finish(testbed);
    let rate =
        |bytes: u64| bytes as f64 / churn.duration.as_secs_f64() / testbed.setup.nodes as f64;
    let upkeep = rate(after.upkeep_bytes().saturating_sub(before.upkeep_bytes()));
    let mut measures = workload.into_measures(testbed.mean_entries(), upkeep);
    measures.repair_bytes_per_node_s = rate(after.repair_bytes - before.repair_bytes);
    Ok((measures, population))
}

impl<'a> Population<'a> {
    /// As if the churn had always been going on.
    fn new<D: Driver>(testbed: &mut Testbed<D>, churn: &'a Churn) -> Population<'a> {
        let mut all =
            Population { churn, present: testbed.members(), plans: BTreeMap::new(), planned: 0 };
        let (now, random) = (testbed.driver.now(), &mut testbed.random);
        match &churn.turnover {
            Turnover::Rate(rate) => {
                all.plan(now + wait(random, *rate), Move::Come(None));
                all.plan(now + wait(random, *rate), Move::Go(None));
            }
            Turnover::Sessions(sessions) => {
                for host in all.present.clone() {
                    all.plan(now + sessions.draw_rest(random), Move::Go(Some(host)));
                }
                // So many are away at any time.
                let away = churn.downtime.unwrap_or_default().div_duration_f64(sessions.mean());
                for _ in 0..(away * all.present.len() as f64).round() as usize {
                    all.plan(now + all.downtime(random), Move::Come(None));
                }
            }
        }
        all
    }

    /// The nodes that are away, and will come back.
    pub fn returning(&self) -> impl Iterator<Item = HostId> {
        self.plans.values().filter_map(|it| if let Move::Come(host) = it { *host } else { None })
    }

    fn run_until<D: Driver>(
        &mut self,
        testbed: &mut Testbed<D>,
        workload: &mut Workload,
        end: Time,
    ) -> Result<(), ExperimentError> {
        while let Some(next) = self.plans.first_entry().filter(|it| it.key().0 <= end) {
            let ((time, _), step) = next.remove_entry();
            workload.run_until(testbed, time);
            match step {
                Move::Come(host) => self.come(testbed, host)?,
                Move::Go(host) => self.go(testbed, workload, host),
            }
        }
        workload.run_until(testbed, end);
        Ok(())
    }

    fn come<D: Driver>(
        &mut self,
        testbed: &mut Testbed<D>,
        host: Option<HostId>,
    ) -> Result<(), ExperimentError> {
        let id = match host {
            Some(host) => testbed.ids[host],
            None => testbed.unused_id()?,
        };
        let seed = self.pick_member(testbed);
        let (host, now) = (testbed.start(id, seed), testbed.driver.now());
        self.present.push(host);
        match &self.churn.turnover {
            Turnover::Rate(rate) => {
                self.plan(now + wait(&mut testbed.random, *rate), Move::Come(None))
            }
            Turnover::Sessions(it) => {
                self.plan(now + it.draw(&mut testbed.random), Move::Go(Some(host)))
            }
        }
        Ok(())
    }

    /// A node that is waiting for a lookup is spared, since nobody would be left to judge the answer.
    /// So are the last two members.
    fn go<D: Driver>(
        &mut self,
        testbed: &mut Testbed<D>,
        workload: &Workload,
        chosen: Option<HostId>,
    ) {
        let has_enough =
            self.present.iter().filter(|host| testbed.is_member(**host)).nth(2).is_some();
        let mut candidates =
            std::iter::repeat_with(|| chosen.or_else(|| self.pick_member(testbed)))
                .take(8)
                .flatten();
        let (gone, now) = (
            candidates.find(|host| has_enough && !workload.is_waiting(*host)),
            testbed.driver.now(),
        );
        if let Some(host) = gone {
            self.present.retain(|it| *it != host);
            match self.churn.crash || !testbed.is_member(host) {
                true => testbed.driver.crash(host),
                false => testbed.driver.leave(host, testbed.timing.patience()),
            }
        }
        let random = &mut testbed.random;
        match (&self.churn.turnover, gone) {
            (Turnover::Rate(rate), _) => self.plan(now + wait(random, *rate), Move::Go(None)),
            (_, None) => self.plan(now + REPRIEVE, Move::Go(chosen)),
            (_, gone) => {
                self.plan(now + self.downtime(random), Move::Come(self.churn.downtime.and(gone)))
            }
        }
    }

    fn pick_member<D: Driver>(&self, testbed: &mut Testbed<D>) -> Option<HostId> {
        let (before, after) =
            self.present.split_at(testbed.random.usize(..self.present.len().max(1)));
        after.iter().chain(before).copied().find(|host| testbed.is_member(*host))
    }

    fn downtime(&self, random: &mut fastrand::Rng) -> Duration {
        self.churn.downtime.map_or(Duration::ZERO, |mean| wait(random, mean.as_secs_f64().recip()))
    }

    fn plan(&mut self, time: Time, step: Move) {
        self.planned += 1;
        self.plans.insert((time, self.planned), step);
    }
}

/// Until the next of some events that come at random, at this rate a second.
fn wait(random: &mut fastrand::Rng, rate: f64) -> Duration {
    Duration::try_from_secs_f64(-(1.0 - random.f64()).ln() / rate).unwrap_or(Duration::MAX)
}
