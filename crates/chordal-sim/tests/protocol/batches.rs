//! Requests that come together travel together, and end as they would have alone.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use chordal_core::Id;
use chordal_core::client::{Change, Get, Operation, Outcome};
use chordal_core::wire::Message;
use chordal_core::wire::peer::message::Layer;
use chordal_core::wire::store::message::Kind;
use chordal_sim::{DiskState, HostId, Sim};
use chordal_store::data_messages::Message as Data;

use crate::support::*;

const KEYS: usize = 60;

/// Three nodes, of which the first knows that the others take batches.
fn acquainted(seed: u64) -> Sim {
    let mut sim = ring(seed, 3);
    (0..KEYS).for_each(|key| _ = sim.client(0).set(&key.to_string(), "old").unwrap());
    settle(&mut sim);
    sim
}

/// The same, once these hosts have restarted with no rows at hand.
fn with_cold_rows(hosts: Range<HostId>) -> Sim {
    let mut sim = acquainted(1);
    sim.read_time = Duration::from_millis(10);
    hosts.for_each(|host| sim.restart(host, |_| {}));
    settle(&mut sim);
    sim
}

fn get(key: &str) -> Operation {
    Operation::Get(Get { key: key.to_owned().into(), ..Get::default() })
}

fn all_at_once(sim: &mut Sim, host: HostId, operation: impl Fn(&str) -> Operation) -> Vec<Outcome> {
    let submit = |key: usize| sim.submit(host, seconds(10), operation(&key.to_string()));
    let requests = Vec::from_iter((0..KEYS).map(submit));
    sim.run_for(seconds(10));
    requests.into_iter().map(|request| sim.take_outcome(request).unwrap().1).collect()
}

/// How many values each write has changed.
fn write_all(sim: &mut Sim, write: impl Fn(&str) -> Operation) -> Vec<u64> {
    let changed = |outcome| match outcome {
        Outcome::Receipt(receipt) => receipt.changed,
        other => panic!("{other:?}"),
    };
    all_at_once(sim, 0, write).into_iter().map(changed).collect()
}

fn read_all(sim: &mut Sim, host: HostId) -> Vec<String> {
    let value = |outcome| match outcome {
        Outcome::Listing(it) => String::from_utf8(it.sets[0].values[0].bytes.to_vec()).unwrap(),
        other => panic!("{other:?}"),
    };
    all_at_once(sim, host, get).into_iter().map(value).collect()
}

fn is_batch(message: &Message) -> bool {
    matches!(data_message(message), Some(Data::Writes(_) | Data::Reads(_)))
}

/// Counts the questions and answers of requests, and loses the messages that `is_lost`.
fn count_messages(
    sim: &mut Sim,
    is_lost: fn(HostId, &Message) -> bool,
) -> impl Fn() -> usize + use<> {
    use Data::*;
    let count = Rc::new(Cell::new(0));
    let counter = count.clone();
    sim.network.block(move |_, to, message| {
        let data = data_message(message);
        let counts =
            matches!(data, Some(Write(_) | Written(_) | Read(_) | ReadAnswer(_) | Answers(_)));
        counter.set(counter.get() + usize::from(counts || is_batch(message)));
        is_lost(to, message)
    });
    move || count.take()
}

#[test]
fn the_keys_of_the_same_replicas_cost_one_question_and_one_answer_for_each_peer() {
    let mut sim = acquainted(1);
    let messages = count_messages(&mut sim, |_, _| false);
    assert_eq!(write_all(&mut sim, |key| set(key, "new")), [2; KEYS]);
    assert_eq!(messages(), 4);
    assert_eq!(read_all(&mut sim, 0), ["new"; KEYS]);
    assert_eq!(messages(), 2);
}

#[test]
fn a_key_that_differs_is_read_apart_and_the_others_stay_together() {
    let mut sim = acquainted(1);
    starve(&mut sim, 0);
    sim.client(1).set("7", "new").unwrap();
    sim.network.heal();
    let messages = count_messages(&mut sim, |_, _| false);
    let values = read_all(&mut sim, 0);
    assert!((0..KEYS).all(|key| values[key] == if key == 7 { "new" } else { "old" }));
    assert!(messages() < 15);
}

#[test]
fn a_write_that_meets_a_higher_stamp_is_stamped_again() {
    let mut sim = acquainted(1);
    sim.set_clock_error(1, 2);
    sim.client(1).set("7", "ahead").unwrap();
    write_all(&mut sim, |key| set(key, "new"));
    assert_eq!(read_all(&mut sim, 2), ["new"; KEYS]);
}

#[test]
fn answers_that_come_after_the_batch_was_given_up_still_count() {
    for_seeds(5, |seed| {
        let mut sim = acquainted(seed);
        (0..3).for_each(|host| sim.set_disk(host, DiskState::Slow(seconds(2))));
        assert_eq!(write_all(&mut sim, |key| insert(key, "more")), [1; KEYS]);
    });
}

#[test]
fn the_requests_of_a_lost_batch_are_asked_again() {
    let mut sim = acquainted(1);
    let messages = count_messages(&mut sim, |_, message| is_batch(message));
    write_all(&mut sim, |key| set(key, "new"));
    assert_eq!(read_all(&mut sim, 0), ["new"; KEYS]);
    assert!(messages() > 4 * KEYS);
}

#[test]
fn a_replica_whose_rows_are_not_at_hand_answers_when_they_are() {
    let mut sim = with_cold_rows(1..3);
    assert_eq!(read_all(&mut sim, 0), ["old"; KEYS]);
    assert_eq!(write_all(&mut sim, |key| insert(key, "more")), [1; KEYS]);
}

#[test]
fn a_replica_confirms_a_key_by_its_bucket_without_reading_it() {
    let mut sim = with_cold_rows(1..3);
    sim.client(0).set("0", "old").unwrap();
    settle(&mut sim);
    sim.read_time = seconds(1_000_000);
    assert_eq!(read_all(&mut sim, 0), ["old"; KEYS]);
    let outcomes = all_at_once(&mut sim, 0, |key| get(&format!("no {key}")));
    assert!(outcomes.iter().all(|it| matches!(it, Outcome::Failure(_))), "absence takes a read");
}

#[test]
fn a_key_is_confirmed_by_itself_where_another_in_its_bucket_differs() {
    let mut sim = acquainted(1);
    let bucket = |key: &str| Id::of(key.as_bytes()).to_number(16);
    let neighbour = (KEYS..).map(|it| it.to_string()).find(|it| bucket(it) == bucket("7")).unwrap();
    starve(&mut sim, 0);
    sim.client(1).set(&neighbour, "new").unwrap();
    sim.network.heal();
    let messages = count_messages(&mut sim, |_, _| false);
    assert_eq!(read_all(&mut sim, 0), ["old"; KEYS]);
    assert_eq!(messages(), 2);
}

#[test]
fn a_batch_waits_for_its_heads_and_stays_a_batch() {
    let mut sim = with_cold_rows(0..3);
    sim.client(0).set("0", "new").unwrap();
    sim.run_for(seconds(1));
    let messages = count_messages(&mut sim, |_, _| false);
    for pair in [[set("1", "new"), set("2", "new")], [get("3"), get("4")]] {
        let requests = pair.map(|operation| sim.submit(0, seconds(10), operation));
        sim.run_for(seconds(1));
        assert!(
            requests
                .iter()
                .all(|it| !matches!(sim.take_outcome(*it).unwrap().1, Outcome::Failure(_)))
        );
        assert!(messages() <= 4);
    }
}

#[test]
fn peers_that_answer_as_the_first_release_does_are_sent_no_batch() {
    let mut sim = acquainted(1);
    sim.network.garble = Some(Box::new(|message| {
        assert!(!is_batch(message));
        let Some(Layer::Store(store)) = &mut message.layer else { return };
        match &mut store.kind {
            Some(Kind::Written(it)) => it.takes_batches = None,
            Some(Kind::ReadAnswer(it)) => it.takes_batches = None,
            _ => {}
        }
    }));
    sim.client(0).set("0", "the peers have been replaced").unwrap();
    sim.run_for(seconds(1));
    write_all(&mut sim, |key| set(key, "new"));
    assert_eq!(read_all(&mut sim, 0), ["new"; KEYS]);
}

#[test]
fn a_replica_leaves_the_rest_of_a_costly_batch_to_later_steps() {
    let mut sim = acquainted(1);
    (0..KEYS).for_each(|key| change_many(&mut sim, &key.to_string(), 500, false));
    let (messages, delete) = (count_messages(&mut sim, |_, _| false), |key: &str| {
        Operation::Change(Change { key: key.to_owned().into(), clear: true, ..Change::default() })
    });
    assert_eq!(write_all(&mut sim, delete), [501; KEYS]);
    assert!(messages() > KEYS);
}

#[test]
fn a_peer_that_drops_batches_is_soon_sent_none() {
    let mut sim = acquainted(1);
    let messages = count_messages(&mut sim, |to, message| to == 2 && is_batch(message));
    write_all(&mut sim, |key| set(key, "missed"));
    assert!(messages() < KEYS);
    write_all(&mut sim, |key| set(key, "new"));
    assert_eq!(messages(), 4 * KEYS);
}

#[test]
fn large_removals_go_alone_although_they_have_no_values() {
    let mut sim = acquainted(1);
    sim.network.block(|_, _, message| {
        assert!(!is_batch(message));
        false
    });
    let removal = |key: &str| {
        let remove = (0..1000).map(|value: u32| value.to_string().into()).collect();
        Operation::Change(Change { key: key.to_owned().into(), remove, ..Change::default() })
    };
    assert_eq!(write_all(&mut sim, removal), [0; KEYS]);
}

#[test]
fn a_write_does_not_queue_behind_large_reads() {
    let mut sim = acquainted(1);
    sim.client(0).set("large", &"v".repeat(300_000)).unwrap();
    settle(&mut sim);
    let (reads, reads_before_write) = (Cell::new(0), Rc::new(Cell::new(usize::MAX)));
    let result = reads_before_write.clone();
    sim.network.block(move |_, _, message| {
        match data_message(message) {
            Some(Data::Read(_)) => reads.set(reads.get() + 1),
            Some(Data::Write(_) | Data::Writes(_)) => result.set(result.get().min(reads.get())),
            _ => {}
        }
        false
    });
    (0..50).for_each(|_| _ = sim.submit(0, seconds(10), get("large")));
    sim.submit(0, seconds(10), set("small", "v"));
    sim.run_for(seconds(1));
    assert!(reads_before_write.get() <= 2, "{reads_before_write:?}");
}

#[test]
fn a_read_does_not_queue_behind_huge_ones() {
    let mut sim = acquainted(1);
    sim.client(0).set("huge", &"v".repeat(600_000)).unwrap();
    sim.client(0).set("blob", &"v".repeat(10_000)).unwrap();
    settle(&mut sim);
    let asked = Rc::new(RefCell::new(Vec::new()));
    let keys = asked.clone();
    sim.network.block(move |_, _, message| {
        if let Some(Data::Read(read)) = data_message(message) {
            keys.borrow_mut().push(read.from.key);
        }
        false
    });
    let huge = [(); 50].map(|()| sim.submit(0, seconds(10), get("huge")));
    sim.submit(0, seconds(10), get("blob"));
    sim.run_for(seconds(10));
    assert!(asked.borrow()[..4].iter().any(|key| key == "blob"));
    assert!(huge.iter().all(|it| matches!(sim.take_outcome(*it).unwrap().1, Outcome::Listing(_))));
}
