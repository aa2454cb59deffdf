//! The data directory.
//!
//! | Name | Is |
//! |---|---|
//! | `FORMAT` | the format's version, and the lock |
//! | `SYNCED` | see `durable_sequence` |
//! | `rows/` | `tables/`, `log.0`, `log.1` and perhaps `strays/`; `rows.next/` exists only while they are being replaced |
//! | `set-aside/N/` | what a retired or damaged node had, as a data directory of its own |

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::place::Place;

const FORMAT_FILE: &str = "FORMAT";
const FORMAT_NAME: &str = "chordal data format";
const FORMAT_VERSION: &str = "2";
/// Its rows mean the same in the present format, which only has more kinds.
const EARLIER_VERSION: &str = "1";

/// What file systems and file managers put in any directory.
const CLUTTER: [&str; 7] =
    ["lost+found", ".snapshot", ".nfs", "@eaDir", ".DS_Store", "Thumbs.db", "desktop.ini"];

const ROWS: &str = "rows";
const NEXT_ROWS: &str = "rows.next";

pub(super) const HOW_TO_REFILL: &str =
    "if that lasts, move the directory away and start it with --join, to refill it from its peers";

/// A directory that is this node's for as long as the value lives.
pub(super) struct Directory {
    path: PathBuf,
    lock_place: Place,
    /// The file with the format.
    lock: File,
    is_earlier: bool,
}

pub(super) struct RowFiles {
    pub tables: PathBuf,
    pub logs: [PathBuf; 2],
}

impl RowFiles {
    pub fn within(rows: &Path) -> RowFiles {
        RowFiles { tables: rows.join("tables"), logs: ["log.0", "log.1"].map(|it| rows.join(it)) }
    }
}

impl Directory {
    /// Locks the directory, making it if it is missing or empty. Any other is left untouched.
    pub fn claim(path: &Path) -> io::Result<Directory> {
        let refuse = |why: &str| Err(io::Error::other(why));
        if path.is_file() {
            return refuse("it is a file");
        }
        let mut private = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private.recursive(true).create(path)?;
        let names: Vec<_> =
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
        let is_clutter = |name: &str| CLUTTER.iter().any(|start| name.starts_with(start));
        let is_new =
            names.iter().all(|name| name == FORMAT_FILE || name.to_str().is_some_and(is_clutter));
        if !is_new && !names.iter().any(|name| name == FORMAT_FILE) {
            return refuse("it holds other files, and no Chordal data");
        }

        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path.join(FORMAT_FILE))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return refuse("another node is using it"),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let mut format = Vec::new();
        (&file).take(100).read_to_end(&mut format)?;
        let line = format_line();
        // A power cut during the first start may leave any part of the line.
        let is_part_of_line = format.len() <= line.len()
            && format.iter().zip(line.bytes()).all(|(byte, due)| [0, due].contains(byte));
        let is_earlier = match String::from_utf8_lossy(&format)
            .strip_prefix(FORMAT_NAME)
            .map(str::trim)
        {
            _ if is_new && is_part_of_line => {
                file.set_len(0)?;
                write_format(&file)?;
                false
            }
            Some(version @ (FORMAT_VERSION | EARLIER_VERSION)) => version == EARLIER_VERSION,
            Some(version) => {
                return refuse(&format!(
                    "its format is {version:?}, and this version reads {EARLIER_VERSION} and {FORMAT_VERSION}"
                ));
            }
            None => {
                return refuse(&format!(
                    "its FORMAT file is damaged, or is not Chordal's; {HOW_TO_REFILL}"
                ));
            }
        };

        let path = fs::canonicalize(path)?;
        if is_new {
            sync_names(&path)?;
            path.ancestors().skip(1).try_for_each(sync_names_if_ours)?;
        }
        let lock_place = Place::of(&file, &path.join(FORMAT_FILE))?;
        let directory = Directory { path, lock_place, lock: file, is_earlier };
        directory.finish_swap()?;
        fs::create_dir_all(directory.rows())?;
        Ok(directory)
    }

    /// Like [`Self::claim`], but makes nothing new.
    pub fn claim_existing(path: &Path) -> io::Result<Directory> {
        if !path.join(FORMAT_FILE).try_exists()? {
            return Err(io::Error::other("there is no Chordal data there"));
        }
        Directory::claim(path).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                io::Error::other(format!(
                    "{error}; it must be writable even to be read, so use a copy"
                ))
            }
            _ => error,
        })
    }

    /// Call it before anything is written. It changes one byte, so a crash leaves one version or the other.
    pub fn upgrade(&self) -> io::Result<()> {
        if self.is_earlier {
            return write_format(&self.lock);
        }
        // An earlier start may have been killed before its sync. A disk that fails must still be read.
        _ = self.lock.sync_all();
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn rows(&self) -> PathBuf {
        self.path.join(ROWS)
    }

    /// Makes the names of `rows` and its files durable.
    pub fn sync(&self) -> io::Result<()> {
        sync_names(&self.rows()).and_then(|()| sync_names(&self.path))
    }

    /// Whether it is still where the next start will look for it.
    pub fn is_in_place(&self) -> bool {
        self.lock_place.has_its_file() && RowFiles::within(&self.rows()).tables.exists()
    }

    pub fn durable_sequence(&self) -> PathBuf {
        self.path.join("SYNCED")
    }

    /// An empty place for the rows that [`Self::swap_rows`] will put in use.
    pub fn next_rows(&self) -> io::Result<PathBuf> {
        let next = self.path.join(NEXT_ROWS);
        self.finish_swap().and_then(|()| fs::create_dir(&next)).map(|()| next)
    }

    /// A data directory without rows.
    pub fn make_aside(&self) -> io::Result<PathBuf> {
        let mut names =
            (1..u32::MAX).map(|number| self.path.join("set-aside").join(number.to_string()));
        let path = names.find(|path| !path.exists()).ok_or(io::ErrorKind::AlreadyExists)?;
        fs::remove_dir(Directory::claim(&path)?.rows())?;
        Ok(path)
    }

    /// Puts the next rows in use, and moves the old ones `aside`.
    pub fn swap_rows(&self, aside: &Path) -> io::Result<()> {
        [&self.path.join(NEXT_ROWS), &self.path].into_iter().try_for_each(|it| sync_names(it))?;
        fs::rename(self.rows(), aside.join(ROWS))?;
        sync_names(aside)?;
        self.finish_swap()
    }

    /// The next rows count once the old ones are out of the way. A crash may come at any point.
    fn finish_swap(&self) -> io::Result<()> {
        let next = self.path.join(NEXT_ROWS);
        if next.exists() && !self.rows().exists() {
            fs::rename(&next, self.rows())?;
            sync_names(&self.path)?;
        }
        // Whatever cannot be deleted is only in the way of the next swap.
        _ = fs::remove_dir_all(next);
        Ok(())
    }
}

fn format_line() -> String {
    format!("{FORMAT_NAME} {FORMAT_VERSION}\n")
}

fn write_format(mut file: &File) -> io::Result<()> {
    file.rewind()?;
    file.write_all(format_line().as_bytes())?;
    file.sync_all()
}

/// A new name is durable only once the directory that lists it has been synced.
pub(super) fn sync_names(directory: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(directory)?.sync_all() } else { Ok(()) }
}

/// This process has made no name in a directory that it may not open, or that is read-only.
fn sync_names_if_ours(directory: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    sync_names(directory).or_else(|error| match error.kind() {
        PermissionDenied | ReadOnlyFilesystem | InvalidInput => Ok(()),
        _ => Err(error),
    })
}
