//! A power cut at every file operation of a real node.
//!
//! strace records a node's life. `file_system` replays that, and after each step gives the files as
//! a cut could leave them. The node's own recovery must then find every acknowledged write, perhaps
//! the one in flight, and nothing else. The disk is small, so that checkpoints and merges come soon.

mod file_system;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::BuildHasher;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use self::file_system::{Cut, FileSystem, Files, write_out};
use self::trace::{STRACE_FLAGS, Step};
use crate::support::*;

/// Two levels deep, since the node makes both.
const DATA: &str = "parent/data";
const DISK_BYTES: usize = 2 << 20;

/// Each with its key.
type Values = BTreeSet<(Vec<u8>, Vec<u8>)>;

/// A `SET`, or without a value a `DEL`.
type Request = (String, Option<String>);

fn requests(count: usize) -> Vec<Request> {
    let mut random = fastrand::Rng::with_seed(1);
    let request = |number: usize| {
        let length = if random.bool() { random.usize(..100) } else { random.usize(..30_000) };
        let value = format!("{number}{}", noise(number, length));
        (format!("key-{}", random.u8(..24)), (random.u8(..6) > 0).then_some(value))
    };
    (0..count).map(request).collect()
}

fn values_after(requests: &[Request]) -> Values {
    let last: BTreeMap<_, _> = requests.iter().map(|(key, value)| (key, value)).collect();
    last.into_iter()
        .filter_map(|(key, it)| Some((key.clone().into(), it.clone()?.into())))
        .collect()
}

/// A node under strace, on a disk of its own.
struct Life {
    ring: Cluster,
    redis: BufReader<std::net::TcpStream>,
    began_with: FileSystem,
    sent: usize,
}

impl Life {
    fn begin(disk: &FileSystem, disk_bytes: usize, strace_flags: &[&str], flags: &[&str]) -> Life {
        let (mut ring, redis) = (Cluster::empty(), format!("127.0.0.1:{}", free_ports()));
        let [root, seed, trace] = ["disk", "seed", "trace"].map(|name| ring.path(name));
        std::fs::create_dir(&root).unwrap();
        write_out(&disk.after(Cut::Kill), &seed);
        let mut node = chordal(&["node", "--listen", &ring.address(0), "--redis", &redis]);
        node.args(flags).arg("--data").arg(root.join(DATA));
        let strace = ["strace", "--daemonize", "--output", trace.to_str().unwrap()];
        let traced = wrapped(&[&strace[..], &STRACE_FLAGS, strace_flags].concat(), &node);
        let script = format!(
            r#"mount -t tmpfs -o size={disk_bytes} small {root:?} && cp -RT {seed:?} {root:?} && exec "$@""#
        );
        ring.spawn(0, wrapped(&["unshare", "--mount", "sh", "-c", &script, "-"], &traced));
        eventually("the front listens", || std::net::TcpStream::connect(&redis).ok());
        Life {
            redis: BufReader::new(connect(&redis, b"")),
            ring,
            began_with: disk.clone(),
            sent: 0,
        }
    }

    /// Repeats each until it is acknowledged.
    fn send(&mut self, requests: &[Request]) {
        self.sent += requests.len();
        for (key, value) in requests {
            let command = match value {
                Some(value) => redis::cmd("SET").arg(key).arg(value).get_packed_command(),
                None => redis::cmd("DEL").arg(key).get_packed_command(),
            };
            eventually("the write is taken", || {
                let mut reply = String::new();
                self.redis.get_mut().write_all(&command).unwrap();
                self.redis.read_line(&mut reply).unwrap();
                reply.starts_with(['+', ':']).then_some(())
            });
        }
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let pid = self.ring.process(0).0.id();
        let root = PathBuf::from(format!("/proc/{pid}/root{}", self.ring.path("disk").display()));
        let read = |path: PathBuf| {
            Some((path.strip_prefix(&root).unwrap().into(), std::fs::read(&path).ok()?))
        };
        files(&root).into_iter().filter_map(read).collect()
    }

    /// Its steps. That they make the very files that it has shows that none is missing.
    fn end(self) -> Vec<Step> {
        eventually("the trace accounts for every byte on the disk", || {
            let trace = std::fs::read_to_string(self.ring.path("trace")).unwrap();
            let steps = trace::parse(&trace, &self.ring.path("disk"));
            let replayed = replay(&self.began_with, &steps).after(Cut::Kill).into_iter();
            let replayed = replayed.filter_map(|(path, bytes)| Some((path, bytes?)));
            (acknowledged(&steps) == self.sent && replayed.eq(self.files())).then_some(steps)
        })
    }
}

fn replay(disk: &FileSystem, steps: &[Step]) -> FileSystem {
    let mut disk = disk.clone();
    steps.iter().for_each(|step| disk.apply(step));
    disk
}

fn acknowledged(steps: &[Step]) -> usize {
    steps.iter().filter(|step| matches!(step, Step::Acknowledge)).count()
}

fn recover(files: &Files, scratch: &Path) -> Result<Values, String> {
    if files.keys().all(|path| Path::new(DATA).starts_with(path)) {
        return Ok(Values::new());
    }
    write_out(files, scratch);
    let entries = chordal::read_directory(&scratch.join(DATA)).map_err(|it| it.to_string())?;
    let mut values = Values::new();
    for entry in entries {
        let chordal::Entry { key, value, .. } = entry.map_err(|it| it.to_string())?;
        if !values.insert((key.to_vec(), value.to_vec())) {
            return Err(format!("{key:?} has a value twice"));
        }
    }
    Ok(values)
}

/// The promise that cuts are held to.
#[derive(Clone, Copy)]
struct Promise<'a> {
    requests: &'a [Request],
    /// How many were acknowledged in earlier lives.
    earlier: usize,
    /// What the disk had before any of them.
    inherited: &'a Values,
    /// Whether a power cut may take the last writes.
    defers_syncs: bool,
}

impl<'a> Promise<'a> {
    fn of(requests: &'a [Request]) -> Promise<'a> {
        static NOTHING: Values = Values::new();
        Promise { requests, earlier: 0, inherited: &NOTHING, defers_syncs: false }
    }

    /// Cuts after every step. Returns how many different outcomes it has recovered.
    fn check(self, disk: &FileSystem, steps: &[Step]) -> Result<usize, String> {
        let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
        let states = Vec::from_iter(
            (0..=self.requests.len())
                .map(|count| &values_after(&self.requests[..count]) | self.inherited),
        );
        let (mut disk, mut acknowledged) = (disk.clone(), self.earlier);
        let mut seen = HashSet::new();
        for (index, step) in steps.iter().enumerate() {
            disk.apply(step);
            acknowledged += usize::from(matches!(step, Step::Acknowledge));
            for cut in [Cut::DropAll, Cut::Tear(index as u64), Cut::Kill] {
                let least = if self.defers_syncs && cut != Cut::Kill { 0 } else { acknowledged };
                let files = disk.after(cut);
                if !seen.insert((foldhash::quality::FixedState::default().hash_one(&files), least))
                {
                    continue;
                }
                let allowed = &states[least..states.len().min(acknowledged + 2)];
                let why = match recover(&files, &scratch.path().join("disk")) {
                    Ok(values) if allowed.contains(&values) => continue,
                    Ok(_) => format!("it has not the {acknowledged} acknowledged writes"),
                    Err(why) => why,
                };
                let names = Vec::from_iter(files.keys());
                return Err(format!("{cut:?} after step {index} leaves {names:?}: {why}"));
            }
        }
        Ok(seen.len())
    }

    #[track_caller]
    fn assert_kept(self, disk: &FileSystem, steps: &[Step]) {
        let outcomes = self.check(disk, steps).unwrap();
        println!("{} steps, {outcomes} different outcomes, all recovered", steps.len());
    }
}

fn first_life(requests: &[Request]) -> (FileSystem, Vec<Step>) {
    let empty = FileSystem::with(&Files::new());
    let mut life = Life::begin(&empty, DISK_BYTES, &[], &[]);
    life.send(requests);
    (empty, life.end())
}

fn renames_to<'a>(steps: &'a [Step], folder: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..steps.len()).filter(move |index| {
        matches!(&steps[*index], Step::Rename(_, to) if to.parent().unwrap().ends_with(folder))
    })
}

#[test]
#[ignore = "needs root and strace"]
fn no_cut_in_the_first_start_a_write_a_checkpoint_or_a_merge_loses_a_write() {
    let requests = requests(90);
    let (disk, steps) = first_life(&requests);
    let is_merged = |step: &Step| matches!(step, Step::Remove(path) if path.parent().unwrap().ends_with("tables/tables"));
    assert!(steps.iter().any(is_merged));
    Promise::of(&requests).assert_kept(&disk, &steps);
}

#[test]
#[ignore = "needs root and strace"]
fn no_cut_in_the_recovery_from_a_cut_or_a_kill_loses_a_write() {
    let requests = requests(40);
    let (empty, steps) = first_life(&requests[..37]);
    let is_log_sync = |step: &Step| matches!(step, Step::SyncBegins(.., path) if path.file_stem().is_some_and(|it| it == "log"));
    let first_sync = steps.iter().position(|step| matches!(step, Step::SyncBegins(..)));
    let checkpoints = Vec::from_iter(renames_to(&steps, "rows/tables"));
    let (second, last) = (checkpoints[1], checkpoints[checkpoints.len() - 1]);
    let ends = [first_sync.unwrap(), second + 1, last, last + 1];
    for end in ends.into_iter().chain(steps.iter().rposition(is_log_sync)) {
        let (killed, earlier) = (replay(&empty, &steps[..end]), acknowledged(&steps[..end]));
        for disk in [FileSystem::with(&killed.after(Cut::Tear(end as u64))), killed] {
            let mut life = Life::begin(&disk, DISK_BYTES, &[], &[]);
            life.send(&requests[earlier..][..2]);
            Promise { earlier, ..Promise::of(&requests) }.assert_kept(&disk, &life.end());
        }
    }
}

#[test]
#[ignore = "needs root and strace"]
fn no_cut_in_an_upgrade_loses_a_value_or_leaves_new_rows_under_the_old_version() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../released/0.1.0/data");
    let mut found = Files::new();
    for file in files(&released) {
        let path = Path::new(DATA).join(file.strip_prefix(&released).unwrap());
        let folders = path.ancestors().skip(1).filter(|it| *it != Path::new(""));
        found.extend(folders.map(|it| (it.into(), None)));
        found.insert(path, Some(std::fs::read(file).unwrap()));
    }
    let inherited = &recover(&found, &tempfile::tempdir().unwrap().path().join("disk")).unwrap();
    assert!(inherited.len() > 40);

    let (requests, format) = (requests(12), Path::new(DATA).join("FORMAT"));
    let live = |disk: &FileSystem| {
        let mut life = Life::begin(disk, DISK_BYTES, &[], &["--ring=released"]);
        life.send(&requests);
        let steps = life.end();
        Promise { inherited, ..Promise::of(&requests) }.assert_kept(disk, &steps);
        let rows_of =
            |files: Files| files.into_iter().filter(|it| it.0 != format).collect::<Files>();
        let has_new_rows = |end: &usize| {
            rows_of(replay(disk, &steps[..*end]).after(Cut::Kill)) != rows_of(found.clone())
        };
        let then = replay(disk, &steps[..(0..steps.len()).find(has_new_rows).unwrap()]);
        assert_ne!(then.after(Cut::DropAll)[&format], found[&format]);
        steps
    };
    let disk = FileSystem::with(&found);
    let steps = live(&disk);
    let is_its_sync = |step: &Step| matches!(step, Step::SyncBegins(.., path) if *path == format);
    live(&replay(&disk, &steps[..steps.iter().position(is_its_sync).unwrap()]));
}

/// A life that deletes small values, and then large ones.
fn free_full_disk(
    disk: &FileSystem,
    bytes: usize,
    small: &[Request],
    large: &[Request],
) -> Vec<Step> {
    let mut life = Life::begin(disk, bytes, &[], &[]);
    let table_bytes = |life: &Life| -> usize {
        let files = life.files().into_iter();
        files.filter(|it| it.0.iter().any(|it| it == "tables")).map(|it| it.1.len()).sum()
    };
    // These free too little, so checkpoints pile up and are folded together.
    for request in small.chunks(1) {
        let before = table_bytes(&life);
        life.send(request);
        eventually("it is saved", || (table_bytes(&life) != before).then_some(()));
    }
    life.send(large);
    // The node rewrites tables only until a fifth of the disk is free.
    eventually("room is freed", || {
        let taken: usize = life.files().values().map(|it| it.len().next_multiple_of(4096)).sum();
        (taken <= bytes.next_multiple_of(4096) * 4 / 5).then_some(())
    });
    life.end()
}

#[test]
#[ignore = "needs root and strace"]
fn no_cut_while_a_full_disk_is_freed_loses_a_write() {
    let set = |key| (format!("key-{key}"), Some(noise(key, if key < 5 { 2500 } else { 20_000 })));
    let mut requests = Vec::from_iter((0..30).map(set));
    let (empty, steps) = first_life(&requests[..29]);
    // A restart empties the logs, and what is left sets the size of the disk.
    let disk = replay(&empty, &steps);
    let (disk, used) = eventually("a life ends with no merge's second copy on the disk", || {
        let mut life = Life::begin(&disk, DISK_BYTES, &[], &[]);
        life.send(&requests[29..30]);
        let disk = replay(&disk, &life.end());
        let used: usize = disk.after(Cut::Kill).values().flatten().map(|it| it.len() + 2048).sum();
        (used < 600_000).then_some((disk, used))
    });

    requests.extend((0..5).chain((5..30).step_by(3)).map(|key| (format!("key-{key}"), None)));
    let steps = eventually("a life has had to rewrite two tables", || {
        let steps = free_full_disk(&disk, used + 110_000, &requests[30..35], &requests[35..]);
        (renames_to(&steps, "tables/tables").count() >= 2).then_some(steps)
    });
    Promise { earlier: 30, ..Promise::of(&requests) }.assert_kept(&disk, &steps);
}

#[test]
#[ignore = "needs root and strace"]
fn with_deferred_syncs_no_sync_vouches_for_the_writes_of_one_that_failed() {
    let set = |number: usize| (format!("key-{number}"), Some("v".into()));
    let (requests, disk) = (Vec::from_iter((0..20).map(set)), FileSystem::with(&Files::new()));
    let failure = ["--inject=fdatasync:error=EIO:when=4"];
    let mut life = Life::begin(&disk, DISK_BYTES, &failure, &["--sync=1ms"]);
    for request in requests.chunks(1) {
        let synced = |life: &Life| life.files().remove(&Path::new(DATA).join("SYNCED"));
        let before = synced(&life);
        life.send(request);
        eventually("it is synced", || (synced(&life) != before).then_some(()));
    }
    let steps = life.end();
    assert!(steps.iter().any(|step| matches!(step, Step::SyncEnds { is_ok: false, .. })));
    Promise { defers_syncs: true, ..Promise::of(&requests) }.assert_kept(&disk, &steps);
}

#[test]
#[ignore = "needs root and strace"]
fn the_check_fails_without_the_syncs_of_any_one_kind_of_file() {
    let requests = requests(24);
    let (disk, steps) = first_life(&requests);
    let kinds: [fn(&Path) -> bool; 6] = [
        |path| path.file_stem().is_some_and(|it| it == "log"),
        |path| path.parent().is_some_and(|it| it.ends_with("tables/tables")),
        |path| path.ends_with("tables/tables"),
        |path| path.ends_with("rows/tables"),
        |path| path.ends_with("FORMAT"),
        |path| path.ends_with("parent"),
    ];
    for (number, is_dropped) in kinds.into_iter().enumerate() {
        let mut steps = steps.clone();
        steps.retain(|step| !matches!(step, Step::SyncBegins(.., path) if is_dropped(path)));
        assert!(Promise::of(&requests).check(&disk, &steps).is_err(), "kind {number}");
    }
    let mut others = requests.clone();
    others[0] = ("key-0".into(), Some("never written".into()));
    assert!(Promise::of(&others).check(&disk, &steps).is_err());
}
