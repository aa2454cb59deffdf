//! What an experiment finds.

use std::time::Duration;

use chordal_core::Id;

/// How finely the distribution of latencies is kept.
const QUANTILES: usize = 1000;

/// The result of one experiment. Means are over the lookups that were answered.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measures {
    /// How many lookups were made.
    pub lookups: u64,
    /// How many were answered in time, rightly or wrongly.
    pub answered: u64,
    /// How many were answered by the true owner.
    pub correct: u64,
    /// Forwards until the owner had the lookup. The answer is not a hop.
    pub mean_hops: f64,
    /// From asking until the owner's answer arrived.
    pub mean_latency_ms: f64,
    /// The round trip between the asker and the owner.
    pub mean_direct_ms: f64,
    /// How many nodes a lookup waited for in vain.
    pub mean_timeouts: f64,
    /// The share of lookups whose owner came from a cache.
    pub cache_hit_rate: f64,
    /// The distinct other nodes that a node's routing may choose from.
    pub mean_entries: f64,
    /// The encoded bytes that a node sends to keep its lists and tables.
    pub upkeep_bytes_per_node_s: f64,
    /// With keys: the share of reads that did not bring the value in time.
    pub unavailable: f64,
    /// With keys: the share that in the end no node has, nor any that will come back.
    pub lost: f64,
    /// With keys: the bytes that a node sends to compare, copy and hand over rows.
    pub repair_bytes_per_node_s: f64,
    /// If the setup [asks for them](super::Setup::keeps_rows), in the order of their ends.
    pub rows: Vec<LookupRow>,
    latency_quantiles_ms: Vec<f64>,
}

impl Measures {
    /// Mean latency over mean direct round trip. It is 1 if no lookup left its asker.
    pub fn stretch(&self) -> f64 {
        if self.mean_direct_ms > 0.0 { self.mean_latency_ms / self.mean_direct_ms } else { 1.0 }
    }

    /// The latency that this share of the lookups stayed within, to the nearest thousandth.
    pub fn latency_ms_at(&self, share: f64) -> f64 {
        let index = (share.clamp(0.0, 1.0) * QUANTILES as f64).round() as usize;
        self.latency_quantiles_ms[index]
    }
}

/// How one lookup fared.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LookupRow {
    /// Since the first was made.
    pub asked_at: Duration,
    /// The node that made it.
    pub asker: Id,
    /// What it was for.
    pub key: Id,
    /// The node that answered, if one did in time.
    pub owner: Option<Id>,
    /// Whether that was the true owner when its answer arrived.
    pub correct: bool,
    /// Until its answer, or its failure.
    pub latency: Duration,
    /// The round trip between the asker and the owner.
    pub direct: Duration,
    /// Forwards until the owner had it.
    pub hops: u32,
    /// How many nodes it waited for in vain.
    pub timeouts: u32,
    /// Whether its owner came from a cache.
    pub cache_hit: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    lookups: u64,
    correct: u64,
    hops: u64,
    timeouts: u64,
    cache_hits: u64,
    direct: Duration,
    latencies_ms: Vec<f64>,
    rows: Option<Vec<LookupRow>>,
}

impl Tally {
    pub fn new(keeps_rows: bool) -> Tally {
        Tally { rows: keeps_rows.then(Vec::new), ..Tally::default() }
    }

    pub fn add(&mut self, row: LookupRow) {
        self.lookups += 1;
        self.correct += u64::from(row.correct);
        self.hops += u64::from(row.hops);
        self.timeouts += u64::from(row.timeouts);
        self.cache_hits += u64::from(row.cache_hit);
        self.direct += row.direct;
        self.latencies_ms.extend(row.owner.map(|_| row.latency.as_secs_f64() * 1000.0));
        if let Some(rows) = &mut self.rows {
            rows.push(row);
        }
    }

    pub fn into_measures(mut self, mean_entries: f64, upkeep_bytes_per_node_s: f64) -> Measures {
        self.latencies_ms.sort_by(f64::total_cmp);
        let answered = self.latencies_ms.len();
        let mean = |sum: f64| if answered == 0 { 0.0 } else { sum / answered as f64 };
        let quantile = |index: usize| {
            self.latencies_ms.get((index * answered).div_ceil(QUANTILES).saturating_sub(1))
        };
        Measures {
            lookups: self.lookups,
            answered: answered as u64,
            correct: self.correct,
            mean_hops: mean(self.hops as f64),
            mean_latency_ms: mean(self.latencies_ms.iter().sum()),
            mean_direct_ms: mean(self.direct.as_secs_f64() * 1000.0),
            mean_timeouts: mean(self.timeouts as f64),
            cache_hit_rate: mean(self.cache_hits as f64),
            mean_entries,
            upkeep_bytes_per_node_s,
            unavailable: 0.0,
            lost: 0.0,
            repair_bytes_per_node_s: 0.0,
            rows: self.rows.take().unwrap_or_default(),
            latency_quantiles_ms: (0..=QUANTILES)
                .map(|index| quantile(index).copied().unwrap_or(0.0))
                .collect(),
        }
    }
}
