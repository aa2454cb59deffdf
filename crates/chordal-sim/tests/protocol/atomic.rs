//! Atomic keys: how groups follow the ring, what they cost, and what an operator can do. Their
//! safety under faults is the fault simulator's to check.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use chordal_commands::transaction::{self, Action, DATABASE, Step, Transaction};
use chordal_core::atomic::{Job, NOT_FOUNDED, Order, Standing, position_of};
use chordal_core::client::{FailureKind, Operation, Outcome};
use chordal_core::wire::Body;
use chordal_core::{Config, Id};
use chordal_sim::{HostId, Sim, oracle};
use prost::Message;

use crate::support::*;

type Failure = (FailureKind, String);

fn balanced(config: &mut Config) {
    config.id = None;
}

pub fn founded(seed: u64, size: usize, configure: impl Fn(&mut Config)) -> Sim {
    let mut sim = ring_with(seed, size, configure);
    // The founder of a large ring has thousands of groups for a while, which are slow to check.
    sim.checks_invariants = size <= 100;
    sim.client(0).call(Operation::Order(Order::Found)).unwrap();
    await_groups(&mut sim);
    sim
}

#[track_caller]
pub fn await_groups(sim: &mut Sim) {
    oracle::eventually(sim, |sim| oracle::groups(sim).check(sim)).unwrap();
}

pub fn step(key: &str, action: Action) -> Transaction {
    Transaction { steps: vec![Step::new(key.to_owned().into(), action)], ..Transaction::default() }
}

fn jobs(key: &str, action: Action) -> Operation {
    let (transaction, position) = (step(key, action), position_of(DATABASE, key.as_bytes()));
    Operation::Jobs(vec![Job::new(position, transaction.program().into(), transaction.is_write())])
}

fn state_in(outcome: Outcome) -> Result<(i64, u64), Failure> {
    let Outcome::JobResults(mut results) = outcome else { panic!("{outcome:?}") };
    let result = results.remove(0).map_err(|it| (it.kind, it.message))?.unwrap();
    let state = transaction::Outcome::decode(result).unwrap().states.remove(0);
    Ok((state.value.map_or(0, |it| chordal_commands::number(&it).unwrap()), state.revision))
}

/// Returns the sum and its revision.
pub fn add(sim: &mut Sim, host: HostId, key: &str, amount: i64) -> Result<(i64, u64), Failure> {
    state_in(sim.client(host).call(jobs(key, Action::Add(amount))).unwrap())
}

fn standing_of(sim: &Sim, key: &str) -> Standing {
    let position = position_of(DATABASE, key.as_bytes());
    oracle::groups(sim).standings().into_iter().find(|it| it.span.contains(position)).unwrap()
}

/// The leader first.
fn voters_of(sim: &Sim, key: &str) -> Vec<HostId> {
    let Standing { group, leader, .. } = standing_of(sim, key);
    let mut voters = Vec::from_iter(group.unwrap().voters.into_iter().map(|it| it.peer));
    voters.sort_by_key(|it| Some(it) != leader.as_ref());
    voters.iter().map(|it| Sim::host_of(&it.0).unwrap()).collect()
}

/// What the nodes send about atomic keys in a minute, as messages and bytes for each node and second.
fn idle_traffic(sim: &mut Sim) -> [f64; 2] {
    let sent = Rc::new(RefCell::new([0; 2]));
    let counts = sent.clone();
    sim.network.tap = Some(Box::new(move |_, _, message, _| {
        if matches!(message.clone().into_body(), Some(Body::Atomic(_))) {
            counts
                .replace_with(|[messages, bytes]| [*messages + 1, *bytes + message.encoded_len()]);
        }
    }));
    sim.run_for(seconds(60));
    sent.take().map(|count| count as f64 / 60.0 / sim.running().len() as f64)
}

#[test]
fn a_ring_that_has_none_sends_and_stores_nothing_for_them_and_names_the_command() {
    let mut sim = ring(1, 5);
    assert_eq!(idle_traffic(&mut sim), [0.0; 2]);
    assert_eq!(add(&mut sim, 2, "k", 1), Err((FailureKind::Refused, NOT_FOUNDED.into())));
    let (from, until) = chordal_core::atomic::ROWS;
    assert!(
        (0..5).all(|host| chordal_core::Storage::scan(sim.disk(host), from, until).count() == 0)
    );
}

#[test]
fn load_and_leaders_spread_evenly_over_64_nodes() {
    let sim = founded(1, 64, balanced);
    let (mut held, mut led, standings) = ([0.0; 64], [0.0; 64], oracle::groups(&sim).standings());
    for Standing { span, group, leader, .. } in &standings {
        led[Sim::host_of(&leader.as_ref().unwrap().0).unwrap()] += span.share();
        for voter in &group.as_ref().unwrap().voters {
            held[Sim::host_of(&voter.peer.0).unwrap()] += span.share() / 3.0;
        }
    }
    let range = |shares: [f64; 64]| {
        [f64::min, f64::max].map(|best| 64.0 * shares.into_iter().reduce(best).unwrap())
    };
    let ([least_held, most_held], [least_led, most_led]) = (range(held), range(led));
    println!(
        "{} groups; a node holds {least_held:.2} to {most_held:.2} times the mean, and leads {least_led:.2} to {most_led:.2}",
        standings.len()
    );
    assert!(most_held < 1.5 && most_led <= 1.5 && least_led >= 0.5);
}

#[test]
fn groups_split_though_the_nodes_keep_lists_of_different_lengths() {
    for_seeds(4, |seed| {
        let mut sim = Sim::new(seed);
        for host in 0..24 {
            sim.join(0, |config| config.successors = Some([4, 7, 16][host % 3]));
        }
        sim.run_for(seconds(60));
        sim.client(0).call(Operation::Order(Order::Found)).unwrap();
        let longest = |sim: &Sim| {
            oracle::groups(sim).standings().iter().map(|it| it.span.share()).fold(0.0, f64::max)
        };
        let is_split = |sim: &mut Sim| match longest(sim) {
            ..=0.0625 => Ok(()),
            share => Err(format!("a group has {share} of the ring")),
        };
        oracle::eventually(&mut sim, is_split).unwrap();
    });
}

#[test]
fn nodes_that_crowd_behind_a_window_hear_of_the_keys_too() {
    let mut sim = Sim::new(1);
    for number in 0..20 {
        sim.join(0, |config| {
            config.id = Some(Id::from_number(number + 1, 32));
            config.knows_atomic_keys = number != 17;
        });
    }
    settle(&mut sim);
    sim.client(10).call(Operation::Order(Order::Found)).unwrap();
    sim.run_for(seconds(2));
    let statuses = (0..20).filter_map(|host| sim.node(host).unwrap().atomic_status());
    assert_eq!(statuses.filter(|it| it.space.is_some()).count(), 19);
    await_groups(&mut sim);
    // Its predecessor has gone back to release 0.1.0.
    sim.crash(14);
    sim.wipe(14);
    sim.restart(14, |config| config.knows_atomic_keys = false);
    sim.run_for(seconds(30));
    sim.crash(15);
    sim.wipe(15);
    sim.restart(15, |_| {});
    settle(&mut sim);
    await_groups(&mut sim);
}

#[test]
fn a_leader_does_not_flood_a_dead_heir() {
    let mut sim = founded(1, 3, |_| {});
    let heir = voters_of(&sim, "k")[0];
    sim.network.refuses_connections = true;
    sim.crash(heir);
    add(&mut sim, (heir + 1) % 3, "k", 1).unwrap();
    let told = Rc::new(Cell::new(0));
    let count = told.clone();
    sim.network.tap = Some(Box::new(move |_, _, message, _| {
        let body = format!("{:?}", message.clone().into_body());
        count.set(count.get() + usize::from(body.contains("TakeOver")));
    }));
    sim.restart(heir, |_| {});
    let limit = sim.now() + seconds(60);
    while told.get() == 0 {
        assert!(sim.step(limit));
    }
    sim.crash(heir);
    let limit = sim.now() + seconds(1);
    while sim.step(limit) {
        assert!(told.get() < 20);
    }
}

fn assert_idles_as_ten_nodes_do(size: usize) {
    let [few, many] = [10, size].map(|size| {
        let mut sim = founded(2, size, balanced);
        (0..size).for_each(|host| _ = add(&mut sim, host, &host.to_string(), 1).unwrap());
        sim.run_for(seconds(30));
        let [messages, bytes] = idle_traffic(&mut sim);
        println!("among {size} nodes, each sends {messages:.2} messages and {bytes:.0} bytes a second for its groups");
        [messages, bytes]
    });
    assert!(many[0] < 1.5 * few[0] && many[1] < 1.5 * few[1] && few[1] < 1000.0);
}

#[test]
fn an_idle_node_sends_as_little_among_100_as_among_10() {
    assert_idles_as_ten_nodes_do(100);
}

#[test]
#[ignore = "takes minutes"]
fn an_idle_node_sends_as_little_among_1000_as_among_10() {
    assert_idles_as_ten_nodes_do(1000);
}

#[test]
fn writes_resume_soon_after_the_leader_dies_or_freezes_whether_or_not_the_group_was_idle() {
    for_seeds(24, |seed| {
        let mut sim = founded(seed, 5, |_| {});
        let (voters, is_frozen) = (voters_of(&sim, "k"), seed % 2 == 0);
        let client = (0..5).filter(|host| *host != voters[0]).nth(seed as usize / 4 % 4).unwrap();
        add(&mut sim, client, "k", 1).unwrap();
        sim.run_for(seconds(seed & 2));
        sim.network.refuses_connections = true;
        if is_frozen {
            sim.pause(voters[0], seconds(60))
        } else {
            sim.crash(voters[0])
        }
        let began = sim.now();
        assert_eq!(add(&mut sim, client, "k", 1).unwrap().0, 2);
        let (gap, limit) =
            (sim.now() - began, Duration::from_millis(if is_frozen { 1000 } else { 250 }));
        assert!(gap < limit, "{gap:?}");
    });
}

#[test]
fn nodes_leave_one_after_another_and_no_request_fails() {
    for_seeds(4, |seed| {
        let (mut sim, mut sum) = (founded(seed, 6, |_| {}), 0);
        for leaver in 1..6 {
            begin_leaving(&mut sim, leaver);
            while sim.node(leaver).is_some() {
                sum += 1;
                assert_eq!(add(&mut sim, 0, "k", 1).unwrap().0, sum);
            }
        }
        await_groups(&mut sim);
        assert_eq!(voters_of(&sim, "k"), [0]);
    });
}

#[test]
fn an_arc_without_a_majority_says_so_and_force_keeps_what_the_survivor_had() {
    for_seeds(6, |seed| {
        let mut sim = founded(seed, 6, |_| {});
        let (_, revision) = add(&mut sim, 0, "k", 7).unwrap();
        sim.run_for(seconds(1));
        let mut voters = voters_of(&sim, "k");
        let survivor = voters.remove(seed as usize % 3);
        voters.into_iter().for_each(|host| sim.crash(host));
        sim.run_for(seconds(30));
        let (_, why) = add(&mut sim, survivor, "k", 1).unwrap_err();
        assert!(why.contains("majority"), "{why}");
        assert!(complaint(&mut sim, survivor).contains("chordal atomic force"));

        for (peer, order) in oracle::groups(&sim).census().rescues() {
            sim.client(Sim::host_of(peer).unwrap()).call(Operation::Order(order)).unwrap();
        }
        await_groups(&mut sim);
        let (sum, later) = add(&mut sim, survivor, "k", 1).unwrap();
        assert!(sum == 8 && later > revision + (1 << 32), "{sum} at {later}");
    });
}

#[test]
fn after_a_force_no_node_sends_its_next_write_to_the_old_leader() {
    let mut sim = founded(1, 16, |_| {});
    (0..16).for_each(|host| _ = add(&mut sim, host, "k", 1).unwrap());
    voters_of(&sim, "k")[1..].iter().for_each(|host| sim.crash(*host));
    sim.run_for(seconds(30));
    for (peer, order) in oracle::groups(&sim).census().rescues() {
        sim.client(Sim::host_of(peer).unwrap()).call(Operation::Order(order)).unwrap();
    }
    await_groups(&mut sim);
    for (host, sum) in sim.running().into_iter().zip(17..) {
        assert_eq!(add(&mut sim, host, "k", 1).unwrap().0, sum);
    }
}

#[test]
fn two_spaces_never_mix_and_one_can_be_forgotten() {
    let mut sim = ring(3, 6);
    sim.network.split(&[0, 1, 2]);
    sim.run_for(seconds(20));
    for (host, amount) in [(0, 1), (3, 100)] {
        sim.client(host).call(Operation::Order(Order::Found)).unwrap();
        add(&mut sim, host, "k", amount).unwrap();
    }
    sim.run_for(seconds(20));
    sim.network.heal();
    sim.run_for(seconds(120));
    assert!(complaint(&mut sim, 0).contains("founded twice"));
    assert_eq!([0, 3].map(|host| add(&mut sim, host, "k", 1).unwrap().0), [2, 101]);

    let space = sim.node(3).unwrap().atomic_status().unwrap().space.unwrap();
    (0..6).for_each(|host| {
        _ = sim.client(host).call(Operation::Order(Order::Forget(space))).unwrap()
    });
    await_groups(&mut sim);
    assert_eq!(add(&mut sim, 3, "k", 1).unwrap().0, 3);
}

#[test]
fn a_group_with_fewer_voters_than_min_copies_refuses_writes() {
    let mut sim = founded(1, 1, |config| config.min_copies = 2);
    assert!(add(&mut sim, 0, "k", 1).unwrap_err().1.contains("--min-copies"));
    sim.join(0, |config| config.min_copies = 2);
    settle(&mut sim);
    assert_eq!(add(&mut sim, 0, "k", 1).unwrap().0, 1);
}

#[test]
fn a_node_whose_disk_has_lost_writes_votes_under_a_new_id() {
    let mut sim = founded(1, 3, |_| {});
    add(&mut sim, 0, "k", 1).unwrap();
    let voter = |sim: &Sim| sim.node(1).unwrap().atomic_status().unwrap().voter;
    let before = voter(&sim);
    sim.restart(1, |_| {});
    assert_eq!(voter(&sim), before);
    sim.restart(1, |config| config.has_lost_writes = true);
    assert_ne!(voter(&sim), before);
    await_groups(&mut sim);
    sim.crash(0);
    assert_eq!(add(&mut sim, 1, "k", 1).unwrap().0, 2);
}

#[test]
fn nodes_of_the_first_release_are_passed_over_until_they_are_upgraded() {
    let mut sim = founded(1, 3, |_| {});
    let old = [(); 3].map(|()| sim.join(0, |config| config.knows_atomic_keys = false));
    let rows = fill(&mut sim, 50);
    settle(&mut sim);
    await_groups(&mut sim);
    assert_eq!(add(&mut sim, 1, "k", 1).unwrap().0, 1);
    assert_eq!(sim.client(old[0]).export().unwrap(), rows);
    old.into_iter().for_each(|host| sim.restart(host, |config| config.knows_atomic_keys = true));
    await_groups(&mut sim);
    assert_eq!(add(&mut sim, old[0], "k", 1).unwrap().0, 2);
}

#[test]
fn a_ring_that_has_never_written_one_settles_and_lets_nodes_leave_without_a_majority() {
    let mut sim = founded(1, 5, |_| {});
    let voters = voters_of(&sim, "k");
    voters[1..].iter().for_each(|host| sim.crash(*host));
    settle(&mut sim);
    assert!(!standing_of(&sim, "k").has_majority);
    sim.client(voters[0]).within(seconds(15)).leave().unwrap();
}

#[test]
fn a_guest_in_memory_does_not_take_the_majority_with_it() {
    let mut sim = founded(1, 1, |_| {});
    let guest = sim.join(0, |config| config.has_disk = false);
    settle(&mut sim);
    sim.crash(guest);
    assert_eq!(add(&mut sim, 0, "k", 1).unwrap().0, 1);
}

#[test]
fn a_wiped_node_is_taken_back_at_once_under_any_id() {
    let mut sim = founded(1, 3, balanced);
    add(&mut sim, 0, "k", 1).unwrap();
    sim.network.refuses_connections = true;
    sim.wipe(1);
    add(&mut sim, 0, "k", 1).unwrap();
    await_lists(&mut sim);
    sim.restart(1, |config| config.id = Some(id(63)));
    sim.run_for(seconds(3));
    assert_eq!((standing_of(&sim, "k").missing.len(), voters_of(&sim, "k").len()), (0, 3));
}

#[test]
fn a_force_that_comes_after_the_group_has_moved_on_changes_nothing() {
    let mut sim = founded(1, 6, |_| {});
    add(&mut sim, 0, "k", 7).unwrap();
    let mut voters = voters_of(&sim, "k");
    let survivor = voters.remove(0);
    voters.iter().for_each(|host| sim.crash(*host));
    sim.run_for(seconds(30));
    let groups = oracle::groups(&sim);
    let census = groups.census();
    let orders = Vec::from_iter(
        census.rescues().into_iter().map(|(peer, order)| (Sim::host_of(peer).unwrap(), order)),
    );
    sim.restart(voters[0], |_| {});
    sim.run_for(seconds(60));
    await_groups(&mut sim);
    for (host, order) in orders {
        sim.client(host).call(Operation::Order(order)).unwrap();
    }
    await_groups(&mut sim);
    assert_eq!(add(&mut sim, survivor, "k", 1).unwrap().0, 8);
}

#[test]
fn a_wait_ends_on_time_though_its_leader_dies_meanwhile() {
    let mut sim = founded(1, 3, |_| {});
    let (_, revision) = add(&mut sim, 0, "k", 7).unwrap();
    let voters = voters_of(&sim, "k");
    let Operation::Jobs(mut jobs) = jobs("k", Action::Await(revision)) else { panic!() };
    jobs[0].wait_ms = 10_000;
    let request = sim.submit(voters[1], seconds(11), Operation::Jobs(jobs));
    sim.run_for(seconds(5));
    sim.crash(voters[0]);
    sim.run_for(seconds(7));
    assert_eq!(state_in(sim.take_outcome(request).unwrap().1), Ok((7, revision)));
}

#[test]
fn writes_are_taken_again_as_soon_as_a_full_follower_has_room() {
    for_seeds(6, |seed| {
        let mut sim = founded(seed, 2, |_| {});
        let voters = voters_of(&sim, "k");
        sim.set_disk(voters[1], chordal_sim::DiskState::Full);
        sim.run_for(seconds(10));
        assert!(add(&mut sim, voters[0], "k", 1).unwrap_err().1.contains("full"));
        sim.run_for(seconds(5 + seed));
        sim.set_disk(voters[1], chordal_sim::DiskState::default());
        assert_eq!(add(&mut sim, voters[0], "k", 1).unwrap().0, 1);
    });
}
