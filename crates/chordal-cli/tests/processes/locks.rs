//! `chordal lock` and `chordal elect`.

use std::io::{BufRead, BufReader, Read};

use crate::support::*;

fn start(ring: &Cluster, args: &[&str]) -> (Process, impl Iterator<Item = String> + use<>) {
    let mut process = Process(chordal(args).env("CHORDAL_NODE", ring.address(0)).spawn().unwrap());
    let lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    (process, lines)
}

#[test]
fn commands_run_one_at_a_time_with_rising_tokens_and_pass_their_status_on() {
    let ring = Cluster::with_atomic_keys(1);
    let script = r#"mkdir "$0/inside" && echo $CHORDAL_FENCING_TOKEN >>"$0/tokens" && rmdir "$0/inside" && exit 7"#;
    let directory = ring.path("").display().to_string();
    let runs = Vec::from_iter(
        (0..10).map(|_| start(&ring, &["lock", "k", "--", "sh", "-c", script, &directory])),
    );
    assert!(runs.into_iter().all(|(mut run, _)| run.exit_code() == Some(7)));
    let tokens = std::fs::read_to_string(ring.path("tokens")).unwrap();
    let tokens = Vec::from_iter(tokens.lines().map(|it| it.parse::<u64>().unwrap()));
    assert!(tokens.len() == 10 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");

    assert_eq!(
        start(&ring, &["lock", "k", "--ttl=1h", "--", "no such program"]).0.exit_code(),
        Some(1)
    );
    let (mut run, mut lines) =
        start(&ring, &["lock", "k", "--ttl=1h", "--", "sh", "-c", "echo; exec sleep 600"]);
    lines.next().unwrap();
    run.signal("TERM");
    assert_eq!(run.exit_code(), Some(128 + 15));
    assert!(ring.json(0, &["atomic", "get", "k"])["value"].is_null());
}

#[test]
fn a_command_is_ended_with_its_children_when_the_lock_is_lost() {
    let ring = Cluster::with_atomic_keys(1);
    let (mut run, mut lines) = start(
        &ring,
        &["lock", "k", "--ttl=2s", "--", "sh", "-c", "trap '' TERM; echo; sleep 600; true"],
    );
    lines.next().unwrap();
    ring.process(0).signal("STOP");
    // The pipe closes once `sleep` has gone too.
    assert_eq!(lines.next(), None);
    ring.process(0).signal("CONT");
    let mut stderr = String::new();
    run.0.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
    assert!(run.exit_code() == Some(1) && stderr.contains("the lock was lost"), "{stderr}");
}

#[test]
fn an_observer_prints_each_leader_as_one_resigns_and_another_dies() {
    let ring = Cluster::with_atomic_keys(1);
    let (_observer, mut leaders) = start(&ring, &["elect", "boss", "--observe"]);
    let (mut east, mut said) = start(&ring, &["elect", "boss", "east", "--ttl=1h"]);
    assert_eq!([said.next().unwrap(), leaders.next().unwrap()], ["east"; 2]);
    let west = start(&ring, &["elect", "boss", "west", "--ttl=3s"]);
    east.signal("INT");
    assert_eq!((east.exit_code(), leaders.next().unwrap()), (Some(0), "west".into()));
    let _north = start(&ring, &["elect", "boss", "north"]);
    drop(west);
    assert_eq!(leaders.next().unwrap(), "north");
}

#[test]
fn a_hangup_ends_the_command_and_its_children_get_time_to_clean_up() {
    let ring = Cluster::with_atomic_keys(1);
    let inner =
        "trap 'sleep 0.3; echo cleaned; exit' TERM; echo; while sleep 0.05; do :; done; sleep 600";
    let (mut run, mut lines) =
        start(&ring, &["lock", "k", "--", "sh", "-c", r#"sh -c "$0"; true"#, inner]);
    lines.next().unwrap();
    run.signal("HUP");
    assert_eq!((lines.next().unwrap(), run.exit_code()), ("cleaned".into(), Some(128 + 15)));
}
