//! Applications that were written for Redis, with their default settings, on two nodes of one ring.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::fronted::Fronted;
use crate::support::*;
use crate::{command, run};

#[test]
fn django_redis_py_celery_rate_limiter_flexible_and_socket_io_run_unchanged() {
    let ring = Fronted::settled(3);
    let python =
        ["django_site.py", "locks_and_pipelines.py", "celery_jobs.py"].map(|it| ("python3", it));
    for (database, (program, script)) in
        (2..).zip(python.into_iter().chain([("node", "node_apps.js")]))
    {
        run(program, &[script, &ring.url(0, database), &ring.url(1, database)]);
    }
}

#[test]
fn a_client_whose_sentinels_are_nodes_moves_on_when_its_own_dies() {
    let mut ring = Fronted::settled(3);
    for (program, script) in [("python3", "sentinel_clients.py"), ("node", "sentinel_clients.js")] {
        let (pid, [a, b, c]) =
            (ring.nodes.process(0).0.id().to_string(), [0, 1, 2].map(|it| ring.port(it)));
        run(program, &[script, &pid, &a, &b, &c]);
        ring.nodes.kill(0);
        ring.start(0);
        ring.nodes.wait();
    }
}

#[test]
fn no_job_is_lost_no_limit_exceeded_and_no_lock_held_twice_while_each_node_is_killed_in_turn() {
    let mut ring = Fronted::settled(3);
    let [a, b, c] = [0, 1, 2].map(|it| ring.port(it));
    for plant in ["lost-job", "over-limit", "two-holders"] {
        let mut drill =
            command("python3", &["drill.py", &a, &b, &c, "--jobs", "500", "--plant", plant]);
        let output = drill.stdin(Stdio::null()).output().unwrap();
        assert!(
            !output.status.success()
                && String::from_utf8_lossy(&output.stderr).contains(&format!("{plant}:"))
        );
    }

    let mut drill = command("python3", &["drill.py", &a, &b, &c]);
    let mut drill = Process(drill.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let (mut input, mut killed) = (drill.0.stdin.take().unwrap(), 0);
    for line in BufReader::new(drill.0.stdout.take().unwrap()).lines().map(Result::unwrap) {
        println!("{line}");
        if line == "progress" {
            ring.nodes.kill(killed);
            ring.start(killed);
            ring.nodes.wait();
            killed += 1;
            writeln!(input).unwrap();
        }
    }
    assert_eq!((drill.exit_code(), killed), (Some(0), 3));
}
