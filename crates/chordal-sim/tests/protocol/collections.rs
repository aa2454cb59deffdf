//! Redis's collections as rows in groups. Their replies are compared with a real Redis's elsewhere.

use std::collections::BTreeSet;

use chordal_commands::redis::reply::leaves;
use chordal_commands::redis::{Program, Replies};
use chordal_core::Storage;
use chordal_core::atomic::{DATA_ROWS, Job, position_at, position_of};
use chordal_core::client::{Operation, Outcome};
use chordal_sim::Sim;

use crate::atomic::{await_groups, founded};
use crate::support::*;

#[track_caller]
fn run(sim: &mut Sim, database: u8, command: &str) -> Vec<String> {
    let (words, mut program) =
        (Vec::from_iter(command.split(' ')), Program::new(database, false, 0));
    program.push(words[0], &words[1..]);
    let position = match (database, words[0]) {
        (1, "scan") => position_at(words[1].parse().unwrap()),
        _ => position_of(database, words.get(1).unwrap_or(&"").as_bytes()),
    };
    let (host, job) = (sim.running()[0], Job::new(position, program.into_bytes(), true));
    let Ok(Outcome::JobResults(mut results)) = sim.client(host).call(Operation::Jobs(vec![job]))
    else {
        panic!()
    };
    let reply = Replies(results.remove(0).unwrap().unwrap()).next().unwrap();
    leaves(reply).unwrap().iter().map(|it| String::from_utf8(it.to_vec()).unwrap()).collect()
}

/// Gives a collection the items `0..count`. `item` has `#` for each one's number.
fn fill(sim: &mut Sim, command: &str, item: &str, count: usize) {
    for first in (0..count).step_by(5000) {
        let items = (first..count.min(first + 5000)).map(|it| item.replace('#', &it.to_string()));
        run(sim, 2, &[command.into()].into_iter().chain(items).collect::<Vec<String>>().join(" "));
    }
}

fn rows(sim: &Sim, host: usize) -> usize {
    sim.disk(host).scan(DATA_ROWS.0, DATA_ROWS.1).count()
}

#[test]
fn an_operation_on_one_element_writes_a_few_pages_however_large_its_collection() {
    let mut sim = founded(1, 1, |_| {});
    for (command, item) in
        [("rpush l", "#"), ("hset h", "f# v"), ("zadd z", "# m#"), ("sadd s", "m#")]
    {
        fill(&mut sim, command, item, 50_000);
    }
    for (command, due) in [
        ("lindex l 31234", "31234"),
        ("lset l 31234 x", "OK"),
        ("lpop l", "0"),
        ("hset h new v", "1"),
        ("hdel h f77", "1"),
        ("srem s m77", "1"),
        ("zrank z m31234", "31234"),
        ("zadd z 0.5 new", "1"),
        ("zrange z 40001 40001", "m40000"),
        ("rename z other", "OK"),
        ("del other", "1"),
    ] {
        sim.run_for(seconds(5));
        let before = sim.bytes_written(0);
        assert_eq!(run(&mut sim, 2, command), [due]);
        assert!(sim.bytes_written(0) - before < 16 << 10, "{command}");
    }
}

#[test]
fn no_row_is_left_of_a_collection_however_it_goes_even_if_its_leader_dies_meanwhile() {
    let mut sim = founded(2, 3, |_| {});
    let long = "#".to_owned() + &"x".repeat(600);
    let endings = [
        "del k",
        "set k v px 1",
        "pexpire k 50",
        "rename gone k",
        "ltrim k 1 0",
        "rpop k 9999",
        "flushdb",
    ];
    for (round, (ending, count)) in
        endings.into_iter().flat_map(|it| [(it, 5), (it, 1500)]).enumerate()
    {
        fill(&mut sim, "rpush k", &long, count);
        run(&mut sim, 2, "set gone v px 2000");
        run(&mut sim, 2, ending);
        sim.crash(round % 3);
        sim.restart(round % 3, |_| {});
        sim.run_for(seconds(90));
        assert_eq!(run(&mut sim, 2, "dbsize"), ["0"], "{ending}");
        // The one is the database's tally.
        assert_eq!([0, 1, 2].map(|host| rows(&sim, host)), [1; 3], "{ending} of {count}");
    }
    run(&mut sim, 1, &format!("rpush k {long} {long}"));
    run(&mut sim, 1, "set k v");
    sim.run_for(seconds(30));
    assert_eq!(rows(&sim, 0), 2);
}

#[test]
fn a_scan_misses_nothing_that_stays_while_other_things_come_and_go_and_groups_split() {
    let mut sim = founded(3, 2, |_| {});
    let staying =
        BTreeSet::from_iter((0..300).map(|it| format!("{}stays{it}", ["", "{tag}"][it % 2])));
    fill(&mut sim, "hset large", "f# v", 5000);
    for (database, add, remove, scan) in [
        (1, "rpush # v", "del #", "scan"),
        (2, "set # v", "del #", "scan"),
        (1, "sadd s #", "srem s #", "sscan s"),
        (2, "zadd z 1 #", "zrem z #", "zscan z"),
    ] {
        let names = staying.iter().cloned().chain((0..200).map(|it| format!("goes{it}")));
        names.for_each(|name| _ = run(&mut sim, database, &add.replace('#', &name)));
        let (mut cursor, mut seen) = ("0".to_owned(), Vec::new());
        for step in 0.. {
            let mut page = run(&mut sim, database, &format!("{scan} {cursor} count 7"));
            cursor = page.remove(0);
            assert!(page.len() < 40 && cursor.parse::<u64>().unwrap() < 1 << 53);
            seen.extend(page.into_iter().filter(|it| it.contains("stays")));
            run(&mut sim, database, &remove.replace('#', &format!("goes{step}")));
            run(&mut sim, database, &add.replace('#', &format!("comes{step}")));
            if step == 10 {
                sim.join(0, |_| {});
                await_groups(&mut sim);
            } else if cursor == "0" {
                break;
            }
        }
        seen.sort();
        assert_eq!(seen, Vec::from_iter(staying.clone()), "{scan}");
    }
}

#[test]
fn most_of_a_large_sorted_set_goes_in_one_step_and_later_writes_clear_up_after_it() {
    let mut sim = founded(4, 1, |_| {});
    let member = format!("# {}#", "m".repeat(100));
    fill(&mut sim, "zadd z", &member, 100_000);
    assert_eq!(run(&mut sim, 2, "zremrangebyscore z 200 +inf"), ["99800"]);
    let (mut cursor, mut found) = ("0".to_owned(), 0);
    while let [next, page @ ..] = &run(&mut sim, 2, &format!("zscan z {cursor} count 50"))[..] {
        assert!(page.len() < 110);
        (cursor, found) = (next.clone(), found + page.len() / 2);
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(found, 200);
    let usage = |sim: &mut Sim| run(sim, 2, "memory usage z")[0].parse::<u64>().unwrap();
    let before = usage(&mut sim);
    for round in 0..40 {
        fill(&mut sim, "zadd z", &format!("{round} new#"), 1000);
    }
    assert!(usage(&mut sim) < before / 10);
    assert_eq!(run(&mut sim, 2, "zcard z"), ["1200"]);
    assert_eq!(run(&mut sim, 2, "zpopmin z 1199").len(), 2398);
    let last = run(&mut sim, 2, "zrange z 0 0").remove(0);
    assert_eq!(run(&mut sim, 2, &format!("zrem z {last}")), ["1"]);
    sim.run_for(seconds(60));
    assert_eq!(rows(&sim, 0), 1);
}
