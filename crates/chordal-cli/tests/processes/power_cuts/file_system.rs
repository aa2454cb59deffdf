//! A file system that promises only what POSIX does. A file's bytes last once it has been synced,
//! and a name once its directory has. Until then each change may last or not, whatever the others do.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::trace::{Descriptor, Step, Thread};

/// Each file with its bytes, and each directory with `None`.
pub type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

type InodeNumber = usize;

/// What becomes of the changes that have not been synced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Only the process ends.
    Kill,
    DropAll,
    /// Each is kept, dropped or torn, as this seed has it.
    Tear(u64),
}

#[derive(Clone)]
pub struct FileSystem {
    /// The first is the root.
    inodes: Vec<Inode>,
    /// With the position in the file.
    open: HashMap<Descriptor, (InodeNumber, usize)>,
    /// With how many changes it covers.
    syncing: HashMap<Thread, (InodeNumber, usize)>,
}

#[derive(Clone, Default)]
struct Inode {
    is_directory: bool,
    changes: Vec<Change>,
    synced: usize,
}

#[derive(Clone)]
enum Change {
    /// After a failed sync, the system's cache has the bytes and no later sync writes them.
    Write {
        at: usize,
        bytes: Vec<u8>,
        is_forgotten: bool,
    },
    Truncate(usize),
    /// All at once, as a rename is.
    Names(Vec<(OsString, Option<InodeNumber>)>),
}

impl FileSystem {
    /// One on which all of `files` are durable.
    pub fn with(files: &Files) -> FileSystem {
        let inodes = vec![Inode { is_directory: true, ..Inode::default() }];
        let mut disk = FileSystem { inodes, open: HashMap::new(), syncing: HashMap::new() };
        for (path, bytes) in files {
            let inode = disk.create(path, bytes.is_none());
            let write = |bytes| Change::Write { at: 0, bytes, is_forgotten: false };
            disk.inodes[inode].changes.extend(bytes.clone().map(write));
        }
        disk.inodes.iter_mut().for_each(|inode| inode.synced = inode.changes.len());
        disk
    }

    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Open { fd, path, truncates } => {
                let inode = self.find(path).unwrap_or_else(|| self.create(path, false));
                self.inodes[inode].changes.extend(truncates.then_some(Change::Truncate(0)));
                self.open.insert(*fd, (inode, 0));
            }
            Step::MakeDirectory(path) => _ = self.create(path, true),
            Step::Seek(fd, to) => self.open.get_mut(fd).unwrap().1 = *to,
            Step::Write(fd, bytes) => {
                let (inode, at) = self.open.get_mut(fd).unwrap();
                let write = Change::Write { at: *at, bytes: bytes.clone(), is_forgotten: false };
                self.inodes[*inode].changes.push(write);
                *at += bytes.len();
            }
            Step::Truncate(fd, length) => {
                self.inodes[self.open[fd].0].changes.push(Change::Truncate(*length))
            }
            Step::Rename(from, to) => self.name(&[(from, None), (to, self.find(from))]),
            Step::Link(from, to) => self.name(&[(to, self.find(from))]),
            Step::Remove(path) => self.name(&[(path, None)]),
            Step::SyncBegins(thread, fd, _) => {
                let inode = self.open[fd].0;
                self.syncing.insert(*thread, (inode, self.inodes[inode].changes.len()));
            }
            Step::SyncEnds { thread, is_ok } => {
                let Some((inode, covered)) = self.syncing.remove(thread) else { return };
                let Inode { changes, synced, .. } = &mut self.inodes[inode];
                if *is_ok {
                    *synced = covered.max(*synced);
                }
                for change in changes.iter_mut().take(covered).skip(*synced) {
                    if let Change::Write { is_forgotten, .. } = change {
                        *is_forgotten = true;
                    }
                }
            }
            Step::Acknowledge => {}
        }
    }

    /// What the next start finds.
    pub fn after(&self, cut: Cut) -> Files {
        let mut random = fastrand::Rng::with_seed(if let Cut::Tear(seed) = cut { seed } else { 0 });
        let (mut files, mut directories) = (Files::new(), vec![(PathBuf::new(), 0)]);
        while let Some((directory, inode)) = directories.pop() {
            for (name, inode) in self.inodes[inode].names(cut, &mut random) {
                let (path, is_directory) = (directory.join(name), self.inodes[inode].is_directory);
                let bytes = (!is_directory).then(|| self.inodes[inode].bytes(cut, &mut random));
                directories.extend(is_directory.then(|| (path.clone(), inode)));
                files.insert(path, bytes);
            }
        }
        files
    }

    fn find(&self, path: &Path) -> Option<InodeNumber> {
        path.iter().try_fold(0, |inode, name| {
            self.inodes[inode].names(Cut::Kill, &mut fastrand::Rng::with_seed(0)).remove(name)
        })
    }

    fn create(&mut self, path: &Path, is_directory: bool) -> InodeNumber {
        let inode = self.inodes.len();
        self.inodes.push(Inode { is_directory, ..Inode::default() });
        self.name(&[(path, Some(inode))]);
        inode
    }

    fn name(&mut self, names: &[(&Path, Option<InodeNumber>)]) {
        let parent = names[0].0.parent().unwrap();
        assert!(names.iter().all(|(path, _)| path.parent() == Some(parent)), "not modelled");
        let names = names.iter().map(|(path, inode)| (path.file_name().unwrap().into(), *inode));
        let directory = self.find(parent).unwrap();
        self.inodes[directory].changes.push(Change::Names(names.collect()));
    }
}

impl Inode {
    /// The changes that last, each with whether it may be torn.
    fn lasting(&self, cut: Cut, random: &mut fastrand::Rng) -> Vec<(&Change, bool)> {
        let fate = |(index, change)| match (cut, change) {
            (Cut::Kill, _) => Some((change, false)),
            (_, &Change::Write { is_forgotten: true, .. }) => None,
            _ if index < self.synced => Some((change, false)),
            (Cut::DropAll, _) => None,
            (Cut::Tear(_), _) => (random.u8(..3) > 0).then(|| (change, random.bool())),
        };
        self.changes.iter().enumerate().filter_map(fate).collect()
    }

    fn names(&self, cut: Cut, random: &mut fastrand::Rng) -> BTreeMap<OsString, InodeNumber> {
        let mut names = BTreeMap::new();
        for (change, _) in self.lasting(cut, random) {
            if let Change::Names(changed) = change {
                names.extend(changed.iter().cloned());
            }
        }
        names.into_iter().filter_map(|(name, inode)| Some((name, inode?))).collect()
    }

    fn bytes(&self, cut: Cut, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut file = Vec::new();
        for (change, is_torn) in self.lasting(cut, random) {
            match change {
                Change::Write { at, bytes, .. } => {
                    let (all, tear) = (bytes.len(), random.usize(..=bytes.len()));
                    // The file may have grown by more than reached it.
                    let (part, growth) = match is_torn.then(|| random.u8(..3)) {
                        None => (0..all, all),
                        Some(0) => (0..tear, tear),
                        Some(1) => (0..tear, all),
                        Some(_) => (tear..all, all),
                    };
                    file.resize(file.len().max(at + growth), 0);
                    file[*at..][part.clone()].copy_from_slice(&bytes[part]);
                }
                Change::Truncate(length) => file.resize(*length, 0),
                Change::Names(_) => unreachable!(),
            }
        }
        file
    }
}

/// Makes `root` hold just these.
pub fn write_out(files: &Files, root: &Path) {
    _ = fs::remove_dir_all(root);
    fs::create_dir(root).unwrap();
    for (path, bytes) in files {
        match bytes {
            Some(bytes) => fs::write(root.join(path), bytes).unwrap(),
            None => fs::create_dir(root.join(path)).unwrap(),
        }
    }
}
