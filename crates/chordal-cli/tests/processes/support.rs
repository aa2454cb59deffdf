//! Running `chordal`, and rings of it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A client's opening and hello: the protocol's name, and versions 1 to 1.
pub const HELLO: &[u8] = b"CHORDAL / 1\r\n\0\0\0\x0d\x0a\x07chordal\x10\x01\x18\x01";
/// Request 7, with 10 s to answer it: the status.
pub const STATUS: &[u8] = b"\0\0\0\x07\x08\x07\x10\x90\x4e\x3a\x00";

pub fn chordal(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_chordal"));
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The first of eight free ports. They lie below those that the system hands out, so a node that
/// is restarted finds its own still free.
pub fn free_ports() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let blocks = (0..1500).map(|_| {
        (std::process::id().wrapping_mul(61) + TAKEN.fetch_add(1, Ordering::Relaxed)) % 1500
    });
    let mut firsts = blocks.map(|block| 20_000 + 8 * block as u16);
    firsts
        .find(|first| {
            (*first..first + 8).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        })
        .unwrap()
}

/// Polls until `condition` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(result) = condition() {
            return result;
        }
        assert!(Instant::now() < limit, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// `command`, run by a shell script that ends with `exec "$@"`, or by a program such as `unshare`.
pub fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    outer.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    outer
}

/// All the files below `directory`.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

pub fn connect(address: &str, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

pub fn read_frame(stream: &mut TcpStream) -> Vec<u8> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).unwrap();
    frame
}

/// JSON Lines for `count` keys, sorted as an export is.
pub fn rows(count: usize) -> Vec<String> {
    let mut rows: Vec<_> =
        (0..count).map(|n| format!(r#"{{"key":"key-{n}","value":"value-{n}"}}"#)).collect();
    rows.sort();
    rows
}

/// Text that takes its full length on a disk, since it does not compress.
pub fn noise(seed: usize, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect()
}

/// Is killed when dropped.
pub struct Process(pub Child);

impl Process {
    /// Sends a signal, such as `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[cfg(target_os = "linux")]
    pub fn peak_memory_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        peak.unwrap().parse().unwrap()
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process exits", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Up to eight nodes on disk, numbered from 0.
pub struct Cluster {
    pub nodes: [Option<Process>; 8],
    pub name: String,
    /// Further flags for every node, and for every client.
    pub node_flags: Vec<String>,
    pub client_flags: Vec<String>,
    first_port: u16,
    directory: TempDir,
}

/// The logs go with the directory, so a test that fails shows how they end.
impl Drop for Cluster {
    fn drop(&mut self) {
        for node in (0..self.nodes.len()).filter(|_| std::thread::panicking()) {
            let log = std::fs::read_to_string(self.path(format!("{node}.log"))).unwrap_or_default();
            let older = log.lines().count().saturating_sub(20);
            log.lines().skip(older).for_each(|line| println!("node {node}: {line}"));
        }
    }
}

impl Cluster {
    pub fn empty() -> Cluster {
        let (first_port, directory) = (free_ports(), tempfile::tempdir().unwrap());
        let name = format!("test-{}-{first_port}", std::process::id());
        let (nodes, node_flags, client_flags) = Default::default();
        Cluster { nodes, name, node_flags, client_flags, first_port, directory }
    }

    pub fn settled(size: usize) -> Cluster {
        Cluster::settled_with(size, &[])
    }

    pub fn with_atomic_keys(size: usize) -> Cluster {
        let cluster = Cluster::settled(size);
        cluster.run(0, &["atomic", "init"]);
        cluster.wait();
        cluster
    }

    pub fn settled_with(size: usize, flags: &[&str]) -> Cluster {
        let mut cluster = Cluster::empty();
        cluster.node_flags = flags.iter().map(|flag| flag.to_string()).collect();
        (0..size).for_each(|node| cluster.start(node));
        cluster.wait();
        cluster
    }

    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.first_port + node as u16)
    }

    pub fn path(&self, name: impl ToString) -> PathBuf {
        self.directory.path().join(name.to_string())
    }

    /// The command for a node, without a seed.
    pub fn node_command(&self, node: usize) -> Command {
        let mut command = chordal(&["node", "--listen", &self.address(node), "--ring", &self.name]);
        command.arg("--data").arg(self.path(node)).args(&self.node_flags);
        command
    }

    /// Starts a node that joins through any that is running.
    pub fn start(&mut self, node: usize) {
        let mut command = self.node_command(node);
        command.args(self.running().first().map(|seed| format!("--join={}", self.address(*seed))));
        self.spawn(node, command);
    }

    pub fn spawn(&mut self, node: usize, mut command: Command) {
        let log = std::fs::File::options()
            .append(true)
            .create(true)
            .open(self.path(format!("{node}.log")));
        self.nodes[node] = Some(Process(command.stderr(log.unwrap()).spawn().unwrap()));
    }

    /// All that the node has logged, in all its lives.
    pub fn log(&self, node: usize) -> String {
        std::fs::read_to_string(self.path(format!("{node}.log"))).unwrap()
    }

    /// Starts a node with both fronts, and returns their addresses: Redis, then HTTP.
    pub fn start_with_fronts(&mut self, node: usize) -> [String; 2] {
        let first = free_ports();
        let fronts = [first, first + 1].map(|port| format!("127.0.0.1:{port}"));
        let count = self.node_flags.len();
        self.node_flags.extend([format!("--redis={}", fronts[0]), format!("--http={}", fronts[1])]);
        self.start(node);
        self.node_flags.truncate(count);
        self.wait();
        fronts
    }

    pub fn process(&self, node: usize) -> &Process {
        self.nodes[node].as_ref().unwrap()
    }

    /// As SIGTERM does.
    pub fn stop(&mut self, node: usize) {
        self.process(node).signal("TERM");
        assert_eq!(self.nodes[node].take().unwrap().exit_code(), Some(0));
    }

    #[track_caller]
    pub fn import(&self, node: usize, rows: &[String]) {
        success(self.attempt(node, &["import", "-"], rows.join("\n").as_bytes()));
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    pub fn running(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].is_some()).collect()
    }

    /// Waits until the running nodes are a settled ring, and returns the sum of their keys.
    #[track_caller]
    pub fn wait(&self) -> u64 {
        let running = self.running();
        let ring = self.json(running[0], &["wait", "--nodes", &running.len().to_string()]);
        ring["nodes"].as_array().unwrap().iter().map(|node| node["keys"].as_u64().unwrap()).sum()
    }

    pub fn attempt(&self, node: usize, args: &[&str], input: &[u8]) -> Output {
        let mut child = chordal(args)
            .args(["--node", &self.address(node)])
            .args(&self.client_flags)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        // A command that refuses its input may stop reading it.
        _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn run(&self, node: usize, args: &[&str]) -> String {
        success(self.attempt(node, args, b""))
    }

    #[track_caller]
    pub fn json(&self, node: usize, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(node, &[args, &["--json"]].concat())).unwrap()
    }

    /// The lines of an export, sorted.
    #[track_caller]
    pub fn export(&self, node: usize) -> Vec<String> {
        let mut lines: Vec<String> =
            self.run(node, &["export"]).lines().map(String::from).collect();
        lines.sort();
        lines
    }
}

#[track_caller]
pub fn success(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts that the command failed with one line of error that says `cause`. Log lines may come first.
#[track_caller]
pub fn assert_fails(output: Output, cause: &str) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    let lines: Vec<_> = stderr.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert!(
        matches!(lines[..], [line] if line.starts_with("error: ") && line.contains(cause)),
        "{stderr}"
    );
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
}
