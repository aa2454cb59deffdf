//! What a node did to its files, as strace recorded it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// With these, every call that changes a file is shown, with paths and all bytes in hex.
pub const STRACE_FLAGS: [&str; 6] = [
    "--follow-forks",
    "--decode-fds=path",
    "--strings-in-hex=all",
    "--string-limit=10000000",
    "--signal=none",
    "--trace=/^(open(at)?|mkdir(at)?|writev?|send(to|msg)|lseek|ftruncate|rename(at2?)?|(un)?link(at)?|rmdir|f(data)?sync)$",
];

const ACKNOWLEDGEMENTS: [&[u8]; 3] = [b"+OK\r\n", b":0\r\n", b":1\r\n"];

pub type Descriptor = u32;
pub type Thread = u32;

/// Paths are relative to the root of the disk.
#[derive(Clone, Debug)]
pub enum Step {
    Open {
        fd: Descriptor,
        path: PathBuf,
        truncates: bool,
    },
    MakeDirectory(PathBuf),
    Seek(Descriptor, usize),
    Write(Descriptor, Vec<u8>),
    Truncate(Descriptor, usize),
    Rename(PathBuf, PathBuf),
    Link(PathBuf, PathBuf),
    Remove(PathBuf),
    SyncBegins(Thread, Descriptor, PathBuf),
    SyncEnds {
        thread: Thread,
        is_ok: bool,
    },
    /// The Redis front begins to send a reply.
    Acknowledge,
}

/// Each step counts when its call returns, but a sync covers only what came before its call.
pub fn parse(trace: &str, root: &Path) -> Vec<Step> {
    let (mut steps, mut unfinished) = (Vec::new(), HashMap::new());
    for line in trace.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (thread, text) = line.split_once(' ').unwrap();
        let (thread, text) = (thread.parse().unwrap(), text.trim_start());
        let whole = if let Some(start) = text.strip_suffix(" <unfinished ...>") {
            steps.extend(Call::of(start, root).and_then(|call| call.beginning(thread)));
            unfinished.insert(thread, start);
            continue;
        } else if let Some((_, rest)) = text.split_once(" resumed>") {
            format!("{}{rest}", unfinished.remove(&thread).unwrap())
        } else {
            steps.extend(Call::of(text, root).and_then(|call| call.beginning(thread)));
            text.to_owned()
        };
        steps.extend(Call::of(&whole, root).and_then(|call| call.ending(thread)));
    }
    steps
}

struct Call<'a> {
    name: &'a str,
    arguments: &'a str,
    result: &'a str,
    root: &'a Path,
}

impl<'a> Call<'a> {
    fn of(text: &'a str, root: &'a Path) -> Option<Call<'a>> {
        let (name, rest) = text.split_once('(')?;
        let (arguments, result) = rest.rsplit_once(" = ").unwrap_or((rest, ""));
        Some(Call { name, arguments: arguments.trim_end().trim_end_matches(')'), result, root })
    }

    fn beginning(&self, thread: Thread) -> Option<Step> {
        match (self.name, self.file(self.arguments)) {
            ("fsync" | "fdatasync", Some((fd, path))) => Some(Step::SyncBegins(thread, fd, path)),
            ("write" | "writev" | "sendto" | "sendmsg", None) => {
                let bytes = self.strings().concat();
                ACKNOWLEDGEMENTS.contains(&&bytes[..]).then_some(Step::Acknowledge)
            }
            _ => None,
        }
    }

    fn ending(&self, thread: Thread) -> Option<Step> {
        let fd = || Some(self.file(self.arguments)?.0);
        let number = || self.result.parse::<usize>().unwrap();
        Some(match self.name {
            "fsync" | "fdatasync" => {
                fd().map(|_| Step::SyncEnds { thread, is_ok: self.result == "0" })?
            }
            _ if self.result.starts_with(['-', '?']) => return None,
            "open" | "openat" => {
                let (fd, path) = self.file(self.result)?;
                Step::Open { fd, path, truncates: self.arguments.contains("O_TRUNC") }
            }
            "mkdir" | "mkdirat" => Step::MakeDirectory(self.path(0)?),
            "lseek" => Step::Seek(fd()?, number()),
            "write" | "writev" => Step::Write(fd()?, self.strings().concat()[..number()].to_vec()),
            "ftruncate" => {
                Step::Truncate(fd()?, self.arguments.rsplit(' ').next()?.parse().unwrap())
            }
            "rename" | "renameat" | "renameat2" => Step::Rename(self.path(0)?, self.path(1)?),
            "link" | "linkat" => Step::Link(self.path(0)?, self.path(1)?),
            "unlink" | "unlinkat" | "rmdir" => Step::Remove(self.path(0)?),
            _ => return None,
        })
    }

    /// Reads `3<PATH>`, if that is on the disk.
    fn file(&self, text: &str) -> Option<(Descriptor, PathBuf)> {
        let (fd, rest) = text.split_once('<')?;
        Some((fd.parse().ok()?, self.on_disk(unescape(rest.split_once('>')?.0)?)?))
    }

    fn strings(&self) -> Vec<Vec<u8>> {
        self.arguments.split('"').skip(1).step_by(2).map(|text| unescape(text).unwrap()).collect()
    }

    fn path(&self, index: usize) -> Option<PathBuf> {
        self.on_disk(self.strings().swap_remove(index))
    }

    fn on_disk(&self, path: Vec<u8>) -> Option<PathBuf> {
        Some(Path::new(str::from_utf8(&path).ok()?).strip_prefix(self.root).ok()?.into())
    }
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|it| it as u8);
    let byte = |escape: &[u8]| match *escape {
        [b'\\', b'x', high, low] => Some(digit(high)? << 4 | digit(low)?),
        _ => None,
    };
    text.as_bytes().chunks(4).map(byte).collect()
}
