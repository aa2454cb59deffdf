//! Hosts and disks of the tests' own, in Linux namespaces. `.ci/run` runs these.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::support::*;

pub fn ip(command: &str) {
    success(Command::new("ip").args(command.split(' ')).output().unwrap());
}

/// Hosts on two bridges, which one cable joins. Nothing of it is outside its namespaces.
pub struct Hosts {
    prefix: String,
    count: usize,
}

impl Hosts {
    pub fn new(name: &str, sides: &[&str]) -> Hosts {
        let hosts =
            Hosts { prefix: format!("chordal-{}-{name}", std::process::id()), count: sides.len() };
        let switch = hosts.name("switch");
        ip(&format!("netns add {switch}"));
        ip(&format!("-n {switch} link add cable-left type veth peer name cable-right"));
        for side in ["left", "right"] {
            ip(&format!("-n {switch} link add name bridge-{side} up type bridge"));
            ip(&format!("-n {switch} link set cable-{side} master bridge-{side} up"));
        }
        for (host, side) in sides.iter().enumerate() {
            let name = hosts.name(host);
            ip(&format!("netns add {name}"));
            ip(&format!("-n {switch} link add port{host} type veth peer name eth0 netns {name}"));
            ip(&format!("-n {switch} link set port{host} master bridge-{side} up"));
            ip(&format!("-n {name} address add 10.99.0.{}/24 dev eth0", host + 1));
            ["eth0", "lo"].iter().for_each(|link| ip(&format!("-n {name} link set {link} up")));
        }
        hosts
    }

    pub fn name(&self, host: impl std::fmt::Display) -> String {
        format!("{}-{host}", self.prefix)
    }

    pub fn on(&self, host: usize, command: &Command) -> Command {
        wrapped(&["ip", "netns", "exec", &self.name(host)], command)
    }

    pub fn set_cable(&self, state: &str) {
        ip(&format!("-n {} link set cable-left {state}", self.name("switch")));
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for name in (0..self.count).map(|host| self.name(host)).chain([self.name("switch")]) {
            _ = Command::new("ip").args(["netns", "delete", &name]).output();
        }
    }
}

/// Ends the writers even if the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn every_acknowledged_write_outlasts_a_split_its_healing_and_a_kill() {
    let hosts = Hosts::new("split", &["left", "left", "left", "right", "right"]);
    let directory = tempfile::tempdir().unwrap();
    let secret = directory.path().join("secret");
    success(chordal(&["secret"]).arg(&secret).output().unwrap());
    let mut nodes: Vec<Process> = (0..5)
        .map(|host| {
            let mut node =
                chordal(&["node", "--listen", "0.0.0.0:4242", "--join", "10.99.0.1:4242"]);
            node.arg(format!("--advertise=10.99.0.{}:4242", host + 1))
                .arg("--secret-file")
                .arg(&secret);
            Process(
                hosts
                    .on(host, node.arg("--data").arg(directory.path().join(host.to_string())))
                    .spawn()
                    .unwrap(),
            )
        })
        .collect();
    let attempt = |host, args: &[&str]| {
        hosts.on(host, chordal(args).arg("--secret-file").arg(&secret)).output().unwrap()
    };
    success(attempt(0, &["wait", "--nodes", "5"]));

    let is_done = AtomicBool::new(false);
    let counts = [0, 3].map(|host| (host, AtomicUsize::new(0)));
    let write = |(host, count): &(usize, AtomicUsize)| {
        let keys =
            (0..100_000).take_while(|_| !is_done.load(Relaxed)).map(|n| format!("{host}/{n}"));
        keys.filter(|key| attempt(*host, &["insert", key, "v"]).status.success())
            .inspect(|_| _ = count.fetch_add(1, Relaxed))
            .collect::<Vec<_>>()
    };
    // However slow the machine is, each stage has writes from both sides.
    let let_them_write = || {
        for (_, count) in &counts {
            let goal = count.load(Relaxed) + 4;
            eventually("writes are acknowledged", || (count.load(Relaxed) >= goal).then_some(()));
        }
    };
    let acknowledged = std::thread::scope(|scope| {
        let writers = counts.each_ref().map(|writer| scope.spawn(|| write(writer)));
        let done = SetOnDrop(&is_done);
        let_them_write();
        hosts.set_cable("down");
        for (host, size) in [(0, 3), (3, 2)] {
            let count = |command, field: &str| {
                let output = success(attempt(host, &[command, "--json"]));
                let shown: serde_json::Value = serde_json::from_str(&output).unwrap();
                shown[field].as_array().unwrap().len()
            };
            eventually("each side is a ring", || {
                (count("status", "successors") == size - 1 && count("ring", "nodes") == size)
                    .then_some(())
            });
            success(attempt(host, &["insert", "shared", &host.to_string(), "--timeout", "60s"]));
        }
        let_them_write();
        hosts.set_cable("up");
        success(attempt(0, &["wait", "--nodes", "5"]));
        let_them_write();
        nodes.remove(1);
        let_them_write();
        success(attempt(3, &["wait", "--nodes", "4"]));
        drop(done);
        writers.map(|writer| writer.join().unwrap())
    });
    assert_eq!(success(attempt(4, &["get", "shared"])), "0\n3\n");
    let keys = success(attempt(2, &["keys"]));
    let keys: std::collections::HashSet<&str> = keys.lines().collect();
    let lost =
        Vec::from_iter(acknowledged.iter().flatten().filter(|key| !keys.contains(key.as_str())));
    assert!(lost.is_empty(), "acknowledged, and not listed: {lost:?}");
}

#[test]
#[ignore = "needs root and iproute2"]
fn beyond_loopback_a_node_needs_a_secret_or_insecure_and_an_address_that_others_can_use() {
    let hosts = Hosts::new("guard", &["left", "left"]);
    let node = |args: &[&str]| hosts.on(0, chordal(&["node", "--memory", "--listen"]).args(args));
    for listen in ["10.99.0.1:4242", "0.0.0.0:4242", "[::]:4242"] {
        assert_fails(
            node(&[listen]).output().unwrap(),
            "--secret-file, or allow that with --insecure",
        );
    }
    for args in [
        &["0.0.0.0:4242", "--insecure"][..],
        &["0.0.0.0:4242", "--insecure", "--advertise", "0.0.0.0:4242"],
    ] {
        assert_fails(node(args).output().unwrap(), "give that address with --advertise");
    }
    for front in ["--redis", "--http"] {
        assert_fails(
            node(&["127.0.0.1:4242", front, "0.0.0.0:80"]).output().unwrap(),
            "--token-file, or allow that with --insecure",
        );
    }
    let _node = Process(node(&["10.99.0.1:4242", "--insecure"]).spawn().unwrap());
    success(hosts.on(1, &chordal(&["wait", "--node", "10.99.0.1:4242"])).output().unwrap());
}

#[test]
#[ignore = "needs root"]
fn when_the_disk_fills_writes_fail_clearly_and_reads_go_on_and_freeing_space_is_enough() {
    let mut ring = Cluster::empty();
    let data = ring.path(0);
    std::fs::create_dir(&data).unwrap();
    let script = format!(r#"mount -t tmpfs -o size=48m small {data:?} && exec "$@""#);
    let mut node = chordal(&["node", "--listen", &ring.address(0), "--ring", &ring.name, "--data"]);
    ring.spawn(
        0,
        wrapped(&["unshare", "--mount", "sh", "-c", &script, "-"], node.arg(data.join("node"))),
    );
    ring.wait();
    ring.import(0, &rows(1000));
    let filler = format!("/proc/{}/root{}/filler", ring.process(0).0.id(), data.display());
    std::fs::write(&filler, vec![0; 48 << 20]).unwrap_err();

    assert_fails(
        ring.attempt(0, &["insert", "key-1", "value-1"], b""),
        "cannot write to its disk: it is full",
    );
    assert_eq!(ring.export(0), rows(1000));
    assert!(ring.json(0, &["status"])["disk_error"].is_string());
    std::fs::remove_file(filler).unwrap();
    ring.wait();
    ring.run(0, &["insert", "k", "v"]);
}

/// The `CHORDAL_*` variables that a file in `deploy/` sets, in order, however that file writes them.
fn deployed_variables(file: &str) -> Vec<(String, String)> {
    let text =
        std::fs::read_to_string(format!("{}/../../deploy/{file}", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    let setting = |line: &str| {
        let line =
            &line[line.find("CHORDAL_").filter(|_| !line.trim_start().starts_with('#'))?..];
        let (name, value) = line.split_once([':', '=', ','])?;
        Some((
            name.into(),
            value.trim_start_matches(" value:").trim_matches([' ', '"', '}']).into(),
        ))
    };
    text.lines().filter_map(setting).collect()
}

#[test]
#[ignore = "needs root and iproute2"]
fn the_settings_in_deploy_each_make_a_ring_that_is_ready_and_guarded() {
    for (file, names) in [
        ("compose.yaml", ["chordal-1", "chordal-2", "chordal-3"]),
        ("kubernetes.yaml", ["chordal-0.chordal", "chordal-1.chordal", "chordal-2.chordal"]),
        ("chordal.service", ["db1", "db2", "db3"]),
    ] {
        let (hosts, directory) = (Hosts::new("deploy", &["left"; 3]), tempfile::tempdir().unwrap());
        let root = directory.path().to_str().unwrap();
        std::fs::write(
            format!("{root}/hosts"),
            format!("10.99.0.1 {}\n10.99.0.2 {}\n10.99.0.3 {}\n", names[0], names[1], names[2]),
        )
        .unwrap();
        success(chordal(&["secret", &format!("{root}/ring-secret")]).output().unwrap());
        std::fs::write(format!("{root}/token"), "sesame").unwrap();
        // Each process gets what its platform would give it: names, secrets, a volume and settings.
        let script = format!(
            r#"mount --bind {root}/hosts /etc/hosts && mount -t tmpfs lib /var/lib && mount -t tmpfs run /run && cp -R {root} /run/secrets && exec "$@""#
        );
        let command = |host: usize, args: &[&str]| {
            let mut command = hosts.on(
                host,
                &wrapped(&["unshare", "--mount", "sh", "-c", &script, "-"], &chordal(args)),
            );
            let image =
                deployed_variables("Dockerfile").into_iter().filter(|_| file.ends_with("yaml"));
            for (name, value) in image.chain(deployed_variables(file)) {
                let value = value
                    .replace("$(POD_IP)", &format!("10.99.0.{}", host + 1))
                    .replace("%d", "/run/secrets");
                let value = value.replace("%S", "/var/lib").replace(
                    "/etc/chordal",
                    &format!("{}/../../deploy", env!("CARGO_MANIFEST_DIR")),
                );
                // Compose gives each service its own.
                if name != "CHORDAL_ADVERTISE"
                    || file != "compose.yaml"
                    || value.starts_with(names[host])
                {
                    command.env(name, value);
                }
            }
            // The other hosts have edited their chordal.toml.
            if file == "chordal.service" && host > 0 {
                command.env("CHORDAL_ADVERTISE", format!("{}:4242", names[host]));
            }
            command
        };
        let _nodes = [0, 1, 2].map(|host| Process(command(host, &["node"]).spawn().unwrap()));
        success(command(2, &["wait", "--nodes", "3"]).output().unwrap());
        let status = |path: &str| {
            let ask = format!(
                r"exec 3<>/dev/tcp/10.99.0.2/8042; printf 'GET {path} HTTP/1.0\r\n\r\n' >&3; head -1 <&3"
            );
            success(hosts.on(0, Command::new("bash").args(["-c", &ask])).output().unwrap())[9..12]
                .to_owned()
        };
        assert_eq!(["/readyz", "/v1/ring"].map(status), ["200", "401"], "{file}");
    }
}
