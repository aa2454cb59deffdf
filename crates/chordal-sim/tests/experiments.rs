//! The experiments give what theory and the Chord paper say they should.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use chordal_core::Routing::{self, Classic, Extended, Fast, Improved};
use chordal_sim::experiment::{Churn, Measures, Setup, churn, fail, route};
use chordal_sim::{Part, Topology};

fn setup(nodes: usize, routing: Routing) -> Setup {
    Setup::new(Topology::synthetic().into(), nodes, routing)
}

fn all_correct(measures: Measures) -> Measures {
    assert_eq!(measures.correct, measures.lookups);
    measures
}

#[test]
fn each_routing_is_quicker_than_the_one_before() {
    let [classic, extended, improved, fast] = [Classic, Extended, Improved, Fast]
        .map(|routing| all_correct(route(&setup(512, routing), &|_| {}).unwrap()));
    assert_eq!((classic.lookups, classic.mean_direct_ms), (2048, fast.mean_direct_ms));
    // Half of log2(512), and the last hop.
    assert!((classic.mean_hops - 5.4).abs() < 0.2, "{}", classic.mean_hops);
    assert!(extended.mean_hops < classic.mean_hops - 1.0 && improved.mean_hops < classic.mean_hops);
    assert!(improved.mean_latency_ms < 0.78 * classic.mean_latency_ms);
    assert!(improved.mean_latency_ms < extended.mean_latency_ms);
    assert!(
        fast.stretch() < 1.15 && fast.mean_hops < 3.0 && fast.mean_entries < 60.0,
        "{}",
        fast.stretch()
    );
    assert!((20.0..1000.0).contains(&fast.upkeep_bytes_per_node_s));
}

#[test]
fn popular_keys_come_from_the_cache_and_a_run_repeats_exactly() {
    let setup = Setup { zipf: Some(1.2), lookups: 40, ..setup(200, Fast) };
    let measures = all_correct(route(&setup, &|_| {}).unwrap());
    assert!(measures.cache_hit_rate > 0.3, "{}", measures.cache_hit_rate);
    assert_eq!(route(&setup, &|_| {}).unwrap(), measures);
}

#[test]
fn rings_of_any_width_and_size_work_even_with_every_id_taken() {
    for (bits, nodes) in [(3, 1), (3, 2), (3, 8), (6, 64), (160, 50)] {
        for routing in Routing::ALL {
            all_correct(route(&Setup { bits, ..setup(nodes, *routing) }, &|_| {}).unwrap());
        }
    }
    assert!(route(&Setup { bits: 3, ..setup(9, Fast) }, &|_| {}).is_err());
}

#[test]
fn with_half_the_nodes_dead_all_lookups_are_correct_and_classic_matches_the_paper() {
    let run = |routing| {
        let setup =
            Setup { successors: Some(20), with: vec![Part::Successors], ..setup(1000, routing) };
        all_correct(fail(&setup, 0.5, &|_| {}).unwrap())
    };
    let (classic, fast) = (run(Classic), run(Fast));
    assert!((classic.mean_hops - (5.09 + 1.0)).abs() < 0.3, "{}", classic.mean_hops);
    assert!(fast.mean_timeouts > 1.0 && fast.mean_latency_ms < classic.mean_latency_ms / 2.0);
}

#[test]
fn lookups_are_nearly_all_correct_under_churn_and_the_judge_notices_when_they_are_not() {
    let wrong_in_10_000 = |routing, rate, crash| {
        let setup = Setup { lookups: 50, ..setup(200, routing) };
        let measures =
            churn(&setup, Churn { rate, crash, duration: Duration::from_secs(120) }, &|_| {})
                .unwrap();
        measures.lookups - measures.correct
    };
    for routing in Routing::ALL {
        assert!(
            wrong_in_10_000(*routing, 0.1, false) < 15 && wrong_in_10_000(*routing, 0.1, true) < 15
        );
    }
    assert!(wrong_in_10_000(Classic, 8.0, true) > 15);
}
