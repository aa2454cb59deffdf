//! Disks that stall, fail, vanish, rot or fill up under running nodes.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use redis::Commands;

use crate::support::*;

/// A ring whose nodes all have both fronts.
struct Ring {
    nodes: Cluster,
    /// Redis, then HTTP, for each node in turn.
    first_front_ports: [u16; 2],
    /// Each node gets a file system of this size, which ends with it.
    disk_size: Option<&'static str>,
}

impl Ring {
    fn settled(size: usize, flags: &[&str], disk_size: Option<&'static str>) -> Ring {
        let (nodes, first_front_ports) = (Cluster::empty(), [free_ports(), free_ports()]);
        let mut ring = Ring { nodes, first_front_ports, disk_size };
        ring.nodes.node_flags = flags.iter().map(|flag| flag.to_string()).collect();
        (0..size).for_each(|node| ring.start(node));
        ring.nodes.wait();
        ring
    }

    fn fronts(&self, node: usize) -> [String; 2] {
        self.first_front_ports.map(|first| format!("127.0.0.1:{}", first + node as u16))
    }

    fn command(&self, node: usize) -> Command {
        let ([redis, http], mut command) = (self.fronts(node), self.nodes.node_command(node));
        command.args(["--redis", &redis, "--http", &http]);
        let seed = self.nodes.running().first().map(|seed| self.nodes.address(*seed));
        command.args(seed.map(|seed| format!("--join={seed}")));
        command
    }

    fn start(&mut self, node: usize) {
        let (mut command, data) = (self.command(node), self.nodes.path(node));
        if let Some(size) = self.disk_size {
            let script = format!(
                r#"mkdir {data:?} && mount -t tmpfs -o size={size} small {data:?} && exec "$@""#
            );
            command = wrapped(&["unshare", "--mount", "sh", "-c", &script, "-"], &command);
        }
        self.nodes.spawn(node, command);
    }

    fn redis(&self, node: usize) -> redis::Connection {
        let url = format!("redis://{}", self.fronts(node)[0]);
        redis::Client::open(url).unwrap().get_connection().unwrap()
    }

    fn http(&self, node: usize, path: &str) -> String {
        let (request, mut answer) = (format!("GET {path} HTTP/1.0\r\n\r\n"), String::new());
        if std::net::TcpStream::connect(&self.fronts(node)[1]).is_ok() {
            connect(&self.fronts(node)[1], request.as_bytes()).read_to_string(&mut answer).unwrap();
        }
        answer
    }

    /// Waits until `/readyz`, the metrics, `status`, and `ring` through every member all say that
    /// the node is well, or all that it is not, with this `fault` as the cause.
    #[track_caller]
    fn assert_all_agree(&self, node: usize, fault: Option<&str>) {
        let (is_well, address) = (fault.is_none(), self.nodes.address(node));
        let json = |node, command| {
            let output = self.nodes.attempt(node, &[command, "--json"], b"").stdout;
            serde_json::from_slice::<serde_json::Value>(&output).unwrap_or_default()
        };
        let names_fault = |text: &serde_json::Value| {
            fault.is_none_or(|fault| text.as_str().is_some_and(|text| text.contains(fault)))
        };
        let ring_agrees = |through| {
            let ring = json(through, "ring");
            let mut members = ring["nodes"].as_array().into_iter().flatten();
            members.any(|it| it["address"] == address && it["ready"] == is_well)
                && (is_well || ring["settled"] == false)
                && names_fault(&ring["reason"])
        };
        let mut dissenter = None;
        eventually(&format!("all agree that node {node} has the fault {fault:?}"), || {
            let (status, metrics) = (json(node, "status"), self.http(node, "/metrics"));
            let gauge = |name, value| metrics.contains(&format!("\n{name} {}\n", u8::from(value)));
            let readiness = if is_well { "200" } else { "503" };
            let verdicts = [
                ("status", status["ready"] == is_well && names_fault(&status["disk_error"])),
                ("/readyz", self.http(node, "/readyz").get(9..12) == Some(readiness)),
                ("chordal_ready", gauge("chordal_ready", is_well)),
                ("chordal_disk_failing", gauge("chordal_disk_failing", !is_well)),
                ("ring", self.nodes.running().into_iter().all(ring_agrees)),
            ];
            let first = verdicts.into_iter().find(|(_, agrees)| !agrees).map(|(name, _)| name);
            if std::mem::replace(&mut dissenter, first) != first {
                println!("node {node}, {fault:?}: {first:?} disagrees; {}", status["state"]);
            }
            first.is_none().then_some(())
        });
    }

    /// Does this to the node's every sync, until the result is dropped.
    fn tamper_with_syncs(&self, node: usize, calls: &str, injection: &str) -> Process {
        let pid = self.nodes.process(node).0.id();
        let mut strace = Command::new("strace");
        strace.args(["--follow-forks", &format!("--attach={pid}"), &format!("--trace={calls}")]);
        strace.arg(format!("--inject={calls}:{injection}")).stderr(Stdio::null());
        let strace = Process(strace.spawn().unwrap());
        eventually("strace has every thread", || {
            let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let mut statuses = threads.flat_map(|it| fs::read_to_string(it.path().join("status")));
            statuses.all(|status| !status.contains("TracerPid:\t0\n")).then_some(())
        });
        strace
    }

    fn tables(&self, node: usize) -> PathBuf {
        self.nodes.path(node).join("rows/tables/tables")
    }

    /// The bytes in the node's directory, as it counts them.
    fn bytes_used(&self, node: usize) -> u64 {
        let metrics = self.http(node, "/metrics");
        let line = metrics.lines().find_map(|it| it.strip_prefix("chordal_disk_used_bytes "));
        line.unwrap().parse().unwrap()
    }

    /// Has another file take all but this share of the node's disk. Its reserve is a tenth.
    fn leave_room(&self, node: usize, share: f64) {
        let (pid, data) = (self.nodes.process(node).0.id(), self.nodes.path(node));
        let data = format!("/proc/{pid}/root{}", data.display());
        let left = (fs4::total_space(&data).unwrap() as f64 * share) as u64;
        let ballast = vec![0; fs4::available_space(&data).unwrap().saturating_sub(left) as usize];
        let mut file =
            fs::File::options().create(true).append(true).open(format!("{data}/ballast")).unwrap();
        file.write_all(&ballast).unwrap();
    }

    /// Writes are refused once a majority is full, so the other nodes may have a little room left.
    fn assert_all_are_full(&self) {
        for node in self.nodes.running() {
            self.leave_room(node, 0.09);
            self.assert_all_agree(node, FULL);
        }
    }
}

const FOR_EVER: &str = "delay_enter=1000s";

#[test]
#[ignore = "needs root and strace"]
fn a_node_whose_sync_never_returns_says_so_and_the_others_take_the_writes() {
    for sync in ["--sync=always", "--sync=1s"] {
        let ring = Ring::settled(3, &[sync], None);
        let stall = ring.tamper_with_syncs(2, "fsync,fdatasync", FOR_EVER);
        ring.nodes.run(0, &["insert", "k", "before"]);
        ring.assert_all_agree(2, Some("a sync has not returned"));
        assert!(ring.nodes.log(2).contains("has not returned for over 5 s"));
        ring.nodes.run(2, &["insert", "k", "during"]);
        drop(stall);
        ring.assert_all_agree(2, None);
        ring.nodes.wait();
        assert_eq!(ring.nodes.run(2, &["get", "k", "--consistency=one"]), "before\nduring\n");
    }
}

#[test]
#[ignore = "needs root and strace"]
fn a_node_answers_while_any_sync_of_a_checkpoint_hangs() {
    let ring = Ring::settled(1, &["--row-cache=4MiB"], None);
    // The third is that of the tree's list of tables, which it makes under its lock.
    let stall = ring.tamper_with_syncs(0, "fsync", &format!("{FOR_EVER}:when=3+"));
    let (mut redis, value) = (ring.redis(0), noise(0, 100_000));
    let taken = (0..100).take_while(|key| redis.set::<_, _, ()>(key, &value).is_ok()).count();
    assert!((10..100).contains(&taken), "{taken}");
    ring.assert_all_agree(0, Some(""));
    assert_eq!(redis.get("absent"), Ok(None::<String>));
    drop(stall);
    ring.assert_all_agree(0, None);
}

#[test]
#[ignore = "needs root and strace"]
fn after_a_deferred_sync_has_failed_no_write_is_taken_until_syncs_work_again() {
    let ring = Ring::settled(1, &["--sync=1s"], None);
    let failure = ring.tamper_with_syncs(0, "fdatasync", "error=EIO");
    eventually("a write is refused", || {
        (!ring.nodes.attempt(0, &["insert", "k", "before"], b"").status.success()).then_some(())
    });
    ring.assert_all_agree(0, Some("a sync has failed: Input/output error"));
    assert_fails(ring.nodes.attempt(0, &["insert", "k", "during"], b""), "a sync has failed");
    drop(failure);
    ring.assert_all_agree(0, None);
    ring.nodes.run(0, &["insert", "k", "later"]);
    assert!(!ring.nodes.run(0, &["get", "k"]).contains("during"));
}

#[test]
fn a_node_whose_directory_is_removed_takes_no_write_and_still_serves_what_it_has() {
    let removals: [fn(PathBuf); 3] = [
        |path| fs::remove_dir_all(path).unwrap(),
        |path| fs::remove_dir_all(path.join("rows")).unwrap(),
        |path| {
            let old = path.with_extension("old");
            fs::rename(&path, &old).unwrap();
            success(Command::new("cp").arg("-R").args([old, path]).output().unwrap());
        },
    ];
    for (number, remove) in removals.into_iter().enumerate() {
        let ring = Ring::settled(1, &[], None);
        ring.nodes.run(0, &["insert", "kept", "v"]);
        remove(ring.nodes.path(0));
        // It must notice whether or not a write comes first.
        if number == 0 {
            ring.assert_all_agree(0, Some("directory has been removed"));
        }
        assert!(!ring.nodes.attempt(0, &["insert", "k", "v"], b"").status.success());
        ring.assert_all_agree(0, Some("directory has been removed"));
        assert_eq!(ring.nodes.run(0, &["get", "kept"]), "v\n");
    }
}

fn large_value(key: usize) -> String {
    noise(key, 60_000)
}

/// Stops the node with ten large values in its tables, and flips a bit in the one that `pick` takes
/// of those in order. The first shares a block with the rows that a start reads. Returns its key.
fn flip_a_bit(ring: &mut Ring, node: usize, pick: usize) -> usize {
    (0..10).for_each(|key| ring.redis(0).set(key, large_value(key)).unwrap());
    ring.nodes.wait();
    ring.nodes.stop(node);
    // A start moves what was logged into the tables, before its first write.
    ring.start(node);
    ring.nodes.wait();
    ring.nodes.run(node, &["insert", "k", "v"]);
    ring.nodes.wait();
    ring.nodes.stop(node);
    let tables = files(&ring.tables(node)).into_iter();
    let table = tables.max_by_key(|it| it.metadata().unwrap().len()).unwrap();
    let bytes = fs::read(&table).unwrap();
    let find = |key| {
        let part = &large_value(key).into_bytes()[1000..1030];
        (bytes.windows(30).position(|it| it == part).unwrap(), key)
    };
    let mut places = Vec::from_iter((0..10).map(find));
    places.sort();
    let ((at, key), file) = (places[pick], fs::File::options().write(true).open(table).unwrap());
    file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
    key
}

/// Writes until the node has met damage in a merge.
fn write_until_merged(ring: &Ring, node: usize) {
    let (mut redis, value) = (ring.redis(0), noise(0, 100_000));
    let has_failed = |_: &usize| ring.nodes.log(node).contains("cannot merge");
    let written =
        (100..1000).inspect(|key| _ = redis.set::<_, _, ()>(key, &value)).find(has_failed);
    assert!(written.is_some(), "no merge has failed");
}

#[test]
fn a_node_with_a_flipped_bit_refills_from_its_peers_whatever_finds_it() {
    for finder in ["a start", "a read", "a merge"] {
        let mut ring = Ring::settled(3, &["--row-cache=4MiB"], None);
        let key = flip_a_bit(&mut ring, 2, if finder == "a start" { 0 } else { 5 });
        ring.start(2);
        ring.nodes.wait();
        let get = ["get", &key.to_string(), "--consistency=one"];
        match finder {
            "a read" => _ = ring.nodes.attempt(2, &get, b""),
            "a merge" => write_until_merged(&ring, 2),
            _ => {}
        }
        eventually(finder, || ring.nodes.log(2).contains("has a damaged table").then_some(()));
        ring.assert_all_agree(2, None);
        ring.nodes.wait();
        assert!(!files(&ring.nodes.path("2/set-aside/1/rows/tables/tables")).is_empty());
        ring.nodes.kill(0);
        ring.nodes.kill(1);
        assert!(ring.nodes.run(2, &get).trim() == large_value(key), "{finder}");
    }
}

#[test]
fn a_node_with_a_flipped_bit_in_the_only_copy_keeps_its_data_and_says_what_is_wrong() {
    let mut ring = Ring::settled(1, &["--row-cache=4MiB"], None);
    let key = flip_a_bit(&mut ring, 0, 5);
    ring.start(0);
    ring.nodes.wait();
    write_until_merged(&ring, 0);
    ring.assert_all_agree(0, Some("it is damaged"));
    assert_fails(ring.nodes.attempt(0, &["insert", "k", "w"], b""), "fails its checksum");
    assert_eq!(ring.nodes.run(0, &["get", "k"]), "v\n");

    assert!(!ring.nodes.attempt(0, &["get", &key.to_string()], b"").status.success());
    assert_eq!(ring.nodes.nodes[0].take().unwrap().exit_code(), Some(1));
    assert!(ring.nodes.log(0).contains("it is damaged or unreadable"));
    assert!(!ring.nodes.path("0/set-aside").exists());
}

#[test]
fn a_damaged_node_waits_with_its_refill_until_its_peers_are_well() {
    let mut ring = Ring::settled(3, &["--row-cache=4MiB", "--threads=2"], None);
    flip_a_bit(&mut ring, 2, 5);
    ring.start(2);
    ring.nodes.wait();
    fs::rename(ring.nodes.path(1), ring.nodes.path("away")).unwrap();
    ring.assert_all_agree(1, Some("directory has been removed"));
    write_until_merged(&ring, 2);
    ring.assert_all_agree(2, Some(""));
    assert!(!ring.nodes.path("2/set-aside").exists());

    fs::rename(ring.nodes.path("away"), ring.nodes.path(1)).unwrap();
    ring.assert_all_agree(2, None);
    assert!(ring.nodes.path("2/set-aside/1").exists());
}

#[test]
fn files_that_other_programs_leave_do_not_keep_a_node_from_starting() {
    let litter = |directory: PathBuf| {
        fs::create_dir_all(directory.join("@eaDir/thumbnails")).unwrap();
        for name in [".nfs0001", "Thumbs.db", ".DS_Store"] {
            fs::write(directory.join(name), "not ours").unwrap();
        }
    };
    let mut ring = Ring::settled(1, &[], None);
    ring.nodes.import(0, &rows(100));
    for _ in 0..2 {
        ring.nodes.stop(0);
        ["0", "0/rows", "0/rows/tables"].into_iter().for_each(|it| litter(ring.nodes.path(it)));
        litter(ring.tables(0));
        fs::write(ring.tables(0).join("01"), "a copy").unwrap();
        ring.start(0);
        ring.assert_all_agree(0, None);
        assert_eq!(ring.nodes.export(0), rows(100));
    }
    assert_eq!(files(&ring.nodes.path("0/rows/strays")).len(), 8);

    litter(ring.nodes.path(1));
    ring.start(1);
    ring.assert_all_agree(1, None);
}

#[test]
#[ignore = "needs root and setpriv"]
fn a_node_starts_in_a_directory_whose_parent_it_may_not_list() {
    let mut ring = Ring::settled(1, &[], None);
    let data = ring.nodes.path(1);
    fs::create_dir(&data).unwrap();
    std::os::unix::fs::chown(data.parent().unwrap(), Some(65534), None).unwrap();
    fs::set_permissions(data.parent().unwrap(), fs::Permissions::from_mode(0o711)).unwrap();
    let unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"];
    ring.nodes.spawn(1, wrapped(&unprivileged, &ring.command(1)));
    ring.assert_all_agree(1, None);
}

const FULL: Option<&str> = Some("it is full");
const VALUE_BYTES: usize = 20_000;

/// Writes until the ring is full, and stays so. Returns the keys that were taken.
fn fill(ring: &Ring, first_key: usize) -> Vec<usize> {
    let (mut redis, value, mut taken) = (ring.redis(0), noise(0, VALUE_BYTES), Vec::new());
    let (mut keys, mut refusals) = (first_key..100_000, 0);
    // A node that has just filled up frees its logs, and so may take a little more.
    while refusals < 30 {
        let key = keys.next().unwrap();
        if redis.set::<_, _, ()>(key, &value).is_ok() {
            taken.push(key);
            refusals = 0;
        } else {
            refusals += 1;
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }
    taken
}

#[test]
#[ignore = "needs root"]
fn when_every_disk_is_full_deletes_are_taken_and_free_room() {
    let ring = Ring::settled(3, &[], Some("16m"));
    let mut keys = fill(&ring, 0);
    assert!(keys.len() * VALUE_BYTES > 12 << 20, "{}", keys.len());
    ring.assert_all_are_full();

    let mut redis = ring.redis(0);
    for key in keys.extract_if(.., |key| *key % 3 == 0) {
        assert_eq!(redis.del(key), Ok(1));
    }
    for node in ring.nodes.running() {
        eventually("room is freed", || (ring.bytes_used(node) < 12 << 20).then_some(()));
        ring.assert_all_agree(node, None);
    }
    ring.nodes.wait();
    ring.nodes.run(0, &["insert", "k", "v"]);
    assert!(keys.iter().all(|key| redis.get::<_, String>(key).unwrap().len() == VALUE_BYTES));
}

#[test]
#[ignore = "needs root"]
fn a_node_that_fills_up_as_it_catches_up_takes_deletes_and_then_catches_up() {
    let mut ring = Ring::settled(2, &[], Some("64m"));
    let (mut redis, value) = (ring.redis(0), noise(0, VALUE_BYTES));
    (0..800).for_each(|key| redis.set(key, &value).unwrap());
    for size in ["15m", "16m"] {
        ring.disk_size = Some(size);
        ring.start(2);
        ring.assert_all_agree(2, Some("it is full but for its reserve"));
        (0..800).step_by(2).for_each(|key| assert_eq!(redis.del(key), Ok(1)));
        ring.assert_all_agree(2, None);
        ring.nodes.wait();
        ring.nodes.run(2, &["leave"]);
        assert_eq!(ring.nodes.nodes[2].take().unwrap().exit_code(), Some(0));
        fs::remove_dir(ring.nodes.path(2)).unwrap();
        (0..800).step_by(2).for_each(|key| redis.set(key, &value).unwrap());
    }
}

#[test]
fn the_room_of_a_few_large_values_comes_back_although_they_are_few_of_the_rows() {
    let mut ring = Ring::settled(1, &[], None);
    ring.nodes.import(0, &rows(1000));
    (0..4).for_each(|key| ring.redis(0).set(key, noise(key, 2 << 20)).unwrap());
    // A start moves what was logged into the tables.
    ring.nodes.stop(0);
    ring.start(0);
    ring.nodes.wait();
    assert_eq!(ring.redis(0).del(&[0, 1, 2]), Ok(3));
    eventually("room is freed", || (ring.bytes_used(0) < 3 << 20).then_some(()));
}

#[test]
#[ignore = "needs root"]
fn a_value_that_the_disk_has_no_room_for_is_refused_and_keeps_no_other_out() {
    let ring = Ring::settled(1, &[], Some("16m"));
    let mut redis = ring.redis(0);
    let refusal = redis.set::<_, _, ()>("large", vec![b'v'; 8 << 20]).unwrap_err();
    assert!(refusal.to_string().contains("no room for a value of this size"), "{refusal}");
    redis.set::<_, _, ()>("small", "v").unwrap();
    ring.assert_all_agree(0, None);
}

#[test]
#[ignore = "needs root"]
fn when_every_disk_is_full_new_nodes_help_and_a_leave_ends_well_or_says_why() {
    let mut ring = Ring::settled(3, &[], Some("16m"));
    ring.nodes.import(0, &rows(10));
    ring.nodes.wait();
    // Of disks that filled together, each would have some keys that the others had no room for.
    ring.leave_room(2, 0.05);
    ring.assert_all_agree(2, FULL);
    let keys = fill(&ring, 0);
    ring.assert_all_are_full();
    // The other two have all its keys already.
    ring.nodes.run(2, &["leave"]);
    assert_eq!(ring.nodes.nodes[2].take().unwrap().exit_code(), Some(0));

    ring.start(3);
    ring.start(4);
    ring.nodes.running().into_iter().for_each(|node| ring.assert_all_agree(node, None));
    assert!(ring.nodes.wait() >= 3 * keys.len() as u64);

    assert!(!fill(&ring, 50_000).is_empty());
    assert_fails(ring.nodes.attempt(4, &["leave"], b""), "so it stays");
    let mut redis = ring.redis(0);
    assert!(keys.iter().all(|key| redis.get::<_, String>(key).unwrap().len() == VALUE_BYTES));
}
