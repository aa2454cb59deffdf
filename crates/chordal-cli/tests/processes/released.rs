//! Every release's data and clients, as recorded in `released/`, work with this one.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

const OPENING: &[u8] = b"CHORDAL / 1\r\n";

#[derive(serde::Deserialize)]
struct Talk {
    command: String,
    asked: Vec<String>,
    answered: Vec<String>,
    printed: Vec<Value>,
}

fn releases() -> Vec<PathBuf> {
    let found = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../released")).unwrap();
    let releases: Vec<_> = found.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Its node 0 has a copy of the `data` in this directory, and is not started.
fn ring_with_data_of(directory: &Path) -> Cluster {
    let mut ring = Cluster::empty();
    ring.name = "released".into();
    for (name, bytes) in contents(&directory.join("data")) {
        let copy = ring.path(0).join(name);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, bytes).unwrap();
    }
    ring
}

fn for_releases(test: impl Fn(&Path, Cluster)) {
    releases().iter().for_each(|release| test(release, ring_with_data_of(release)));
}

fn contents(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read =
        |file: PathBuf| (file.strip_prefix(directory).unwrap().into(), fs::read(file).unwrap());
    files(directory).into_iter().map(read).collect()
}

fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

fn has_all_of(printed: &Value, recorded: &Value) -> bool {
    match (printed, recorded) {
        (Value::Object(printed), Value::Object(recorded)) => recorded
            .iter()
            .all(|(name, it)| printed.get(name).is_some_and(|found| has_all_of(found, it))),
        (Value::Array(printed), Value::Array(recorded)) => {
            printed.len() == recorded.len()
                && printed.iter().zip(recorded).all(|(a, b)| has_all_of(a, b))
        }
        _ => printed == recorded,
    }
}

/// Checks what the command prints when a node sends these frames. It may have gained fields.
fn assert_prints_as_recorded(talk: &Talk, answers: Vec<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = chordal(&talk.command.split(' ').collect::<Vec<_>>());
    command.args(["--json", "--node", &listener.local_addr().unwrap().to_string()]);
    std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        client.read_exact(&mut [0; OPENING.len()]).unwrap();
        for answer in answers {
            read_frame(&mut client);
            client.write_all(&framed(&answer)).unwrap();
        }
    });
    let printed = success(command.output().unwrap());
    assert_eq!(printed.lines().count(), talk.printed.len(), "{}", talk.command);
    for (line, recorded) in printed.lines().zip(&talk.printed) {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(has_all_of(&line, recorded), "{line} is not {recorded}");
    }
}

#[test]
fn the_data_opens_whole_and_goes_on_to_a_new_node() {
    for_releases(|release, mut ring| {
        let recorded = fs::read_to_string(release.join("export.jsonl")).unwrap();
        let stopped = success(chordal(&["export", "--data"]).arg(ring.path(0)).output().unwrap());
        assert_eq!(stopped, recorded);
        let format = |data: PathBuf| fs::read_to_string(data.join("FORMAT")).unwrap();
        assert_eq!(format(ring.path(0)), format(release.join("data")));
        (0..2).for_each(|node| ring.start(node));
        ring.wait();
        assert_eq!(format(ring.path(0)), format(ring.path(1)));
        assert!(!ring.log(0).contains("lost writes"), "{}", ring.log(0));
        ring.run(0, &["leave"]);
        assert_eq!(ring.run(1, &["export"]), recorded);
    });
}

#[test]
fn its_atomic_keys_open_whole_and_so_does_its_backup() {
    let mut recordings = Vec::from_iter(releases().iter().map(|it| it.join("atomic")));
    recordings.retain(|it| it.exists());
    assert!(!recordings.is_empty());
    for recording in recordings {
        let (mut opened, restored) = (ring_with_data_of(&recording), Cluster::settled(1));
        opened.start(0);
        opened.wait();
        restored.run(0, &["restore", recording.join("backup").to_str().unwrap()]);
        // A lifetime stands still while its nodes are down, and so its end moves.
        let lines = |export: String| {
            let mut lines = Vec::from_iter(export.lines().map(|it| it.parse::<Value>().unwrap()));
            for expiry in lines.iter_mut().filter_map(|it| it.get_mut("expires_at")) {
                *expiry = (expiry.as_str() > Some("2999")).into();
            }
            lines
        };
        for database in ["0", "1", "2"] {
            let recorded = fs::read_to_string(recording.join(format!("export-{database}.jsonl")));
            let exports =
                [&opened, &restored].map(|it| it.run(0, &["export", "--database", database]));
            assert_eq!(exports.map(lines).to_vec(), vec![lines(recorded.unwrap()); 2]);
        }
    }
}

#[test]
fn its_clients_are_understood_and_so_are_its_nodes() {
    for_releases(|release, mut ring| {
        ring.start(0);
        ring.wait();
        for line in fs::read_to_string(release.join("clients.jsonl")).unwrap().lines() {
            let talk: Talk = serde_json::from_str(line).unwrap();
            let mut node = connect(&ring.address(0), OPENING);
            let ask = |frame| {
                node.write_all(&framed(&hex::decode(frame).unwrap())).unwrap();
                read_frame(&mut node)
            };
            assert_prints_as_recorded(&talk, talk.asked.iter().map(ask).collect());
            let recorded = talk.answered.iter().map(|frame| hex::decode(frame).unwrap());
            assert_prints_as_recorded(&talk, recorded.collect());
        }
    });
}

#[test]
fn a_later_format_is_refused_by_name_and_left_untouched() {
    for_releases(|_, ring| {
        fs::write(ring.path("0/FORMAT"), "chordal data format 1000\n").unwrap();
        let before = contents(&ring.path(0));
        let mut export = chordal(&["export", "--data"]);
        export.arg(ring.path(0));
        for mut command in [ring.node_command(0), export] {
            assert_fails(command.output().unwrap(), r#"its format is "1000""#);
        }
        assert!(contents(&ring.path(0)) == before);
    });
}
