//! Prometheus metrics. Every label is a name of ours, never a key or anything else that a client sent.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use chordal::Status;
use prometheus::core::Collector;
use prometheus::proto::Metric;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    Result, TextEncoder,
};

const LATENCY_BUCKETS_S: [f64; 12] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0];

pub struct Metrics {
    requests: IntCounterVec,
    latency: HistogramVec,
    counters: Vec<Counter>,
}

/// A counter that the program keeps.
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub name: &'static str,
    pub help: &'static str,
    pub read: fn() -> u64,
}

/// The figures of one operation.
pub struct Meter {
    ok: IntCounter,
    failed: IntCounter,
    latency: Histogram,
}

impl Meter {
    pub fn record(&self, is_ok: bool, time: Duration) {
        if is_ok {
            self.ok.inc()
        } else {
            self.failed.inc()
        }
        self.latency.observe(time.as_secs_f64());
    }
}

impl Metrics {
    pub fn new(counters: Vec<Counter>) -> Result<Metrics> {
        let requests = Opts::new("chordal_requests_total", "Requests to this node's fronts.");
        let latency =
            HistogramOpts::new("chordal_request_duration_seconds", "How long those requests took.");
        Ok(Metrics {
            counters,
            requests: IntCounterVec::new(requests, &["front", "operation", "outcome"])?,
            latency: HistogramVec::new(
                latency.buckets(LATENCY_BUCKETS_S.into()),
                &["front", "operation"],
            )?,
        })
    }

    pub fn meter(&self, front: &str, operation: &str) -> Meter {
        let count = |outcome| self.requests.with_label_values(&[front, operation, outcome]);
        Meter {
            ok: count("ok"),
            failed: count("error"),
            latency: self.latency.with_label_values(&[front, operation]),
        }
    }

    /// How many requests to this front have succeeded, and how many have failed.
    pub fn requests(&self, front: &str) -> [u64; 2] {
        let families = self.requests.collect();
        ["ok", "error"].map(|outcome| {
            let has =
                |metric: &Metric, value| metric.get_label().iter().any(|it| it.value() == value);
            let all = families.iter().flat_map(|it| it.get_metric());
            all.filter(|it| has(it, front) && has(it, outcome))
                .map(|it| it.get_counter().get_value() as u64)
                .sum()
        })
    }

    pub fn render(&self, status: &Status, disk_bytes: u64) -> Result<String> {
        let registry = Registry::new();
        registry.register(Box::new(self.requests.clone()))?;
        registry.register(Box::new(self.latency.clone()))?;
        let peers = BTreeSet::from_iter(status.successors.iter().chain(&status.predecessors));
        let zones = BTreeSet::from_iter(
            peers.iter().chain([&&status.node]).filter_map(|it| it.zone.clone()),
        );
        #[rustfmt::skip]
        let gauges = [
            ("ready", "Whether the node is a member, has caught up, can write and can be reached.", status.ready.into()),
            ("peers", "Other nodes in its successor and predecessor lists.", peers.len() as u64),
            ("missing_nodes", "Members of its ring that have gone without leaving.", status.missing.len() as u64),
            ("copies_possible", "The copies of each key that its ring has nodes for.", status.copies.min(peers.len() + 1) as u64),
            ("copies_wanted", "The copies of each key that its ring is to keep.", status.copies as u64),
            ("zones", "The zones of the nodes in its lists, and its own.", zones.len() as u64),
            ("keys", "Non-empty keys that it holds, copies included.", status.keys),
            ("repair_backlog_arcs", "Arcs that it has yet to catch up on.", status.arcs_behind as u64),
            ("repair_transfers", "Transfers that are bringing it data.", status.transfers as u64),
            ("handing_over", "Whether it may have keys that belong to other nodes.", status.handing_over.into()),
            ("lost_arcs", "Arcs of which it can find no copy.", status.lost.len() as u64),
            ("disk_used_bytes", "The room that its data directory takes.", disk_bytes),
            ("disk_failing", "Whether it cannot use its disk.", status.disk_error.is_some().into()),
            ("unreachable", "Whether it reaches its peers, and they cannot reach it.", status.unreachable.into()),
            ("clock_astray", "Whether its clock is far from its peers'.", status.clock_error_ms.is_some().into()),
            ("long_split", "Whether it has met the far side of a split older than the grace period.", status.rival.is_some().into()),
            ("atomic_groups", "Groups of atomic keys that it has a copy of.", status.atomic.groups as u64),
            ("atomic_groups_led", "Those that it leads.", status.atomic.led as u64),
            ("atomic_groups_leaderless", "Those in which it knows of no leader.", status.atomic.leaderless as u64),
            ("atomic_founded_twice", "Whether it has met a second space of atomic keys.", status.atomic.rival_space.is_some().into()),
        ];
        for (name, help, value) in gauges {
            let gauge = IntGauge::new(format!("chordal_{name}"), help)?;
            gauge.set(value as i64);
            registry.register(Box::new(gauge))?;
        }
        #[rustfmt::skip]
        let counters = [
            ("lookups", "Lookups that it has made, for keys beyond its lists.", status.lookups),
            ("lookup_hops", "The hops of those lookups.", status.lookup_hops),
            ("repair_records", "Records that transfers have brought it.", status.records_pulled),
        ];
        let of_program = self.counters.iter().map(|it| (it.name, it.help, (it.read)()));
        for (name, help, value) in counters.into_iter().chain(of_program) {
            let counter = IntCounter::new(format!("chordal_{name}_total"), help)?;
            counter.inc_by(value);
            registry.register(Box::new(counter))?;
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}

/// It blocks. Files that go meanwhile count for nothing.
pub fn disk_usage(path: &Path) -> u64 {
    let Ok(metadata) = path.symlink_metadata() else { return 0 };
    if metadata.is_dir() {
        return path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| disk_usage(&entry.path()))
            .sum();
    }
    metadata.len()
}
