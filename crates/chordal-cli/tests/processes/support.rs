//! Running `chordal`, and rings of it.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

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

/// Is killed when dropped.
pub struct Process(pub Child);

impl Process {
    pub fn terminate(&self) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -TERM {}", self.0.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        let limit = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(status) = self.0.try_wait().unwrap() {
                return status.code();
            }
            assert!(Instant::now() < limit, "the process did not exit");
            std::thread::sleep(Duration::from_millis(10));
        }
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
    first_port: u16,
    directory: TempDir,
}

impl Cluster {
    pub fn settled(size: usize) -> Cluster {
        let (first_port, directory) = (free_ports(), tempfile::tempdir().unwrap());
        let name = format!("test-{}-{first_port}", std::process::id());
        let mut cluster = Cluster { nodes: Default::default(), name, first_port, directory };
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
        command.arg("--data").arg(self.path(node));
        command
    }

    /// Starts a node that joins through any that is running.
    pub fn start(&mut self, node: usize) {
        let mut command = self.node_command(node);
        command.args(self.running().first().map(|seed| format!("--join={}", self.address(*seed))));
        self.nodes[node] = Some(Process(command.stderr(Stdio::null()).spawn().unwrap()));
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
