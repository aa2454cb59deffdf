//! Making lookups, and judging each at the moment when its answer reaches the asker.

use std::collections::BTreeMap;
use std::time::Duration;

use chordal_core::{Id, RequestId, Time};

use super::driver::Driver;
use super::measures::{LookupRow, Measures, Tally};
use super::testbed::Testbed;
use crate::{HostId, Sim};

/// Every node makes one lookup in this time, so that caches can learn from one to the next.
const ROUND: Duration = Duration::from_secs(2);
/// A timeout that no lookup reaches, unless it would never end.
pub(super) const AMPLE_TIME: Duration = Duration::from_secs(300);

pub(super) struct Workload {
    /// With Zipf's law: the keys, most popular first, each with the sum of the weights so far.
    popular: Vec<(f64, Id)>,
    timeout: Duration,
    open: BTreeMap<RequestId, Open>,
    tally: Tally,
    began: Time,
}

struct Open {
    asker: HostId,
    target: Id,
    asked_at: Time,
}

impl Workload {
    /// A lookup that takes longer than `timeout` has failed.
    pub fn new(testbed: &mut Testbed<impl Driver>, timeout: Duration) -> Workload {
        let (mut popular, mut sum) = (Vec::new(), 0.0);
        if let Some(exponent) = testbed.setup.zipf {
            for rank in 1..=testbed.setup.nodes {
                sum += (rank as f64).powf(-exponent);
                popular.push((sum, testbed.random_id()));
            }
        }
        let (tally, began) = (Tally::new(testbed.setup.keeps_rows), testbed.driver.now());
        Workload { popular, timeout, open: BTreeMap::new(), tally, began }
    }

    /// Has each of `askers` make the setup's number of lookups, one a round.
    pub fn run_rounds(
        &mut self,
        testbed: &mut Testbed<impl Driver>,
        mut askers: Vec<HostId>,
        progress: impl Fn(f64),
    ) {
        let rounds = testbed.setup.lookups;
        for done in 0..rounds {
            progress(done as f64 / rounds as f64);
            testbed.random.shuffle(&mut askers);
            let began = testbed.driver.now();
            for (index, asker) in askers.iter().enumerate() {
                self.run_until(testbed, began + ROUND.mul_f64(index as f64 / askers.len() as f64));
                self.ask(testbed, *asker);
            }
            self.run_until(testbed, began + ROUND);
        }
        self.finish(testbed);
    }

    pub fn ask(&mut self, testbed: &mut Testbed<impl Driver>, asker: HostId) {
        let target = match self.popular.last() {
            Some((total, _)) => {
                let point = testbed.random.f64() * total;
                self.popular[self.popular.partition_point(|(sum, _)| *sum < point)].1
            }
            None => testbed.random_id(),
        };
        let request = testbed.driver.look_up(asker, self.timeout, target);
        self.open.insert(request, Open { asker, target, asked_at: testbed.driver.now() });
        self.judge_answers(testbed);
    }

    pub fn into_measures(self, mean_entries: f64, upkeep_bytes_per_node_s: f64) -> Measures {
        self.tally.into_measures(mean_entries, upkeep_bytes_per_node_s)
    }

    pub fn is_waiting(&self, host: HostId) -> bool {
        self.open.values().any(|open| open.asker == host)
    }

    pub fn run_until(&mut self, testbed: &mut Testbed<impl Driver>, end: Time) {
        while testbed.driver.step(end) {
            self.judge_answers(testbed);
        }
    }

    /// Runs until every lookup has ended.
    pub fn finish(&mut self, testbed: &mut Testbed<impl Driver>) {
        let end = testbed.driver.now() + self.timeout * 2;
        while !self.open.is_empty() && testbed.driver.step(end) {
            self.judge_answers(testbed);
        }
    }

    fn judge_answers(&mut self, testbed: &mut Testbed<impl Driver>) {
        while let Some((request, found)) = testbed.driver.next_ended() {
            let Some(Open { asker, target, asked_at }) = self.open.remove(&request) else {
                continue;
            };
            let (owner, trail) = found.unzip();
            let (host, trail) = (owner.as_ref().and_then(Sim::host_of), trail.unwrap_or_default());
            let delay = &testbed.driver.network().delay;
            let direct =
                host.filter(|it| *it != asker).map(|it| delay(asker, it) + delay(it, asker));
            self.tally.add(LookupRow {
                asked_at: asked_at - self.began,
                asker: testbed.ids[asker],
                key: target,
                owner: owner.map(|it| it.id),
                correct: host.is_some() && testbed.owner(target) == host,
                latency: testbed.driver.now() - asked_at,
                direct: direct.unwrap_or_default(),
                hops: trail.hops,
                timeouts: trail.timeouts,
                cache_hit: trail.cache_hit,
            });
        }
    }
}
