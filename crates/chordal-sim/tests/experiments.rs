//! The experiments give what theory and the Chord paper say they should.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use chordal_core::Routing::{self, Classic, Extended, Fast, Improved};
use chordal_sim::{Churn, Experiment, Measures, Part, Sessions, Setup, Topology, Turnover};

fn setup(nodes: usize, routing: Routing, change: impl FnOnce(&mut Setup)) -> Setup {
    let mut setup = Setup::new(Topology::synthetic().into(), nodes, routing);
    change(&mut setup);
    setup
}

fn run(nodes: usize, routing: Routing, change: impl FnOnce(&mut Setup)) -> Measures {
    setup(nodes, routing, change).run(&|_| {}).unwrap()
}

fn churning(turnover: Turnover, change: impl FnOnce(&mut Churn)) -> Experiment {
    let mut churn = Churn::new(turnover);
    churn.duration = seconds(120);
    change(&mut churn);
    Experiment::Churn(churn)
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn sessions(mean_s: u64) -> Turnover {
    Turnover::Sessions(Sessions::exponential(seconds(mean_s)).unwrap())
}

fn all_correct(measures: Measures) -> Measures {
    assert_eq!(measures.correct, measures.lookups);
    measures
}

#[test]
fn each_routing_is_quicker_than_the_one_before() {
    let [classic, extended, improved, fast] =
        [Classic, Extended, Improved, Fast].map(|routing| all_correct(run(512, routing, |_| {})));
    assert_eq!((classic.lookups, classic.mean_direct_ms), (2048, fast.mean_direct_ms));
    // Half of log2(512), and the last hop.
    assert!((classic.mean_hops - 5.4).abs() < 0.2, "{}", classic.mean_hops);
    assert!(extended.mean_hops < classic.mean_hops - 1.0 && improved.mean_hops < classic.mean_hops);
    assert!(improved.mean_latency_ms < 0.78 * classic.mean_latency_ms);
    assert!(improved.mean_latency_ms < extended.mean_latency_ms);
    // Two lists of 22, and three intervals on each side for each of 3.5 doublings.
    assert!((fast.mean_entries - 66.0).abs() < 2.0, "{}", fast.mean_entries);
    assert!(fast.stretch() < 1.08 && fast.mean_hops < 2.1, "{} {}", fast.stretch(), fast.mean_hops);
    assert!((20.0..1000.0).contains(&fast.upkeep_bytes_per_node_s));
}

#[test]
fn popular_keys_come_from_the_cache_and_a_run_repeats_exactly() {
    let run = || run(200, Fast, |it| (it.zipf, it.lookups) = (Some(1.2), 40));
    let measures = all_correct(run());
    assert!(measures.cache_hit_rate > 0.3, "{}", measures.cache_hit_rate);
    assert_eq!(run(), measures);
}

#[test]
fn rings_of_any_width_and_size_work_even_with_every_id_taken() {
    for (bits, nodes) in [(3, 1), (3, 2), (3, 8), (6, 64), (160, 50)] {
        for routing in Routing::ALL {
            all_correct(run(nodes, *routing, |it| it.bits = bits));
        }
    }
    assert!(setup(9, Fast, |it| it.bits = 3).run(&|_| {}).is_err());
}

#[test]
fn with_half_the_nodes_dead_all_lookups_are_correct_and_classic_matches_the_paper() {
    let [classic, fast] = [Classic, Fast].map(|routing| {
        all_correct(run(1000, routing, |it| {
            (it.experiment, it.successors, it.with) =
                (Experiment::Fail(0.5), Some(20), vec![Part::Successors])
        }))
    });
    assert!((classic.mean_hops - (5.09 + 1.0)).abs() < 0.3, "{}", classic.mean_hops);
    assert!(fast.mean_timeouts > 1.0 && fast.mean_latency_ms < classic.mean_latency_ms / 2.0);
}

#[test]
fn lookups_are_nearly_all_correct_under_churn_and_the_judge_notices_when_they_are_not() {
    let wrong_in_10_000 = |routing, rate, crash| {
        let experiment = churning(Turnover::Rate(rate), |it| it.crash = crash);
        let measures = run(200, routing, |it| (it.lookups, it.experiment) = (50, experiment));
        measures.lookups - measures.correct
    };
    for routing in Routing::ALL {
        assert!(
            wrong_in_10_000(*routing, 0.1, false) < 15 && wrong_in_10_000(*routing, 0.1, true) < 15
        );
    }
    assert!(wrong_in_10_000(Classic, 8.0, true) > 15);
}

#[test]
fn a_cached_owner_that_has_gone_does_not_give_improved_the_longest_tail() {
    let experiment = churning(Turnover::Rate(0.2), |it| it.duration = seconds(400));
    let [classic, improved] = [Classic, Improved].map(|routing| {
        run(400, routing, |it| (it.lookups, it.experiment) = (50, experiment.clone()))
    });
    assert!(improved.cache_hit_rate > 0.2);
    let [classic, improved] = [classic, improved].map(|it| it.latency_ms_at(0.99));
    assert!(improved < classic, "{improved} {classic}");
}

#[test]
fn rarer_upkeep_costs_fewer_bytes_and_more_timeouts_and_so_does_loss() {
    let experiment = churning(sessions(900), |it| (it.crash, it.duration) = (true, seconds(400)));
    let [often, seldom] = [3, 60].map(|period| {
        run(150, Classic, |it| {
            (it.lookups, it.stabilise, it.experiment) =
                (20, Some(seconds(period)), experiment.clone())
        })
    });
    assert!(often.upkeep_bytes_per_node_s > 1.3 * seldom.upkeep_bytes_per_node_s);
    assert!(often.mean_timeouts < seldom.mean_timeouts);
    assert!(run(150, Classic, |it| it.loss = 0.05).mean_timeouts > 0.1);
}

#[test]
fn nodes_come_back_under_their_ids_or_else_new_ones_take_their_places() {
    let [returning, replaced] = [Some(seconds(5)), None].map(|downtime| {
        let experiment =
            churning(sessions(60), |it| (it.downtime, it.duration) = (downtime, seconds(300)));
        let rows = run(40, Classic, |it| {
            (it.lookups, it.keeps_rows, it.experiment) = (100, true, experiment)
        })
        .rows;
        std::collections::BTreeSet::from_iter(rows.iter().map(|it| it.asker)).len()
    });
    assert!(returning == 43 && (180..280).contains(&replaced), "{returning} {replaced}");
}

#[test]
fn crashes_lose_keys_with_one_copy_and_cost_repair_with_three() {
    let store = |copies, crash, downtime| {
        let experiment = churning(sessions(600), |it| {
            (it.keys, it.copies, it.crash, it.downtime, it.duration) =
                (400, copies, crash, downtime, seconds(300))
        });
        run(40, Fast, |it| (it.lookups, it.experiment) = (20, experiment))
    };
    let (one, three) = (store(1, true, None), store(3, true, None));
    // A node outlasts half a mean session with a chance of 0.61.
    assert!(
        (0.15..0.65).contains(&one.lost) && one.unavailable > 0.05,
        "{} {}",
        one.lost,
        one.unavailable
    );
    assert!(
        three.lost == 0.0 && three.unavailable < one.unavailable / 4.0,
        "{} {}",
        three.lost,
        three.unavailable
    );
    assert!(three.repair_bytes_per_node_s > 50.0 + one.repair_bytes_per_node_s);
    assert_eq!([store(1, false, None).lost, store(1, true, Some(seconds(30))).lost], [0.0; 2]);
}
