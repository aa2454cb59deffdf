//! The data directory: a `FORMAT` file, which is also its lock, and the rows under `rows/`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const FORMAT_FILE: &str = "FORMAT";
const FORMAT_NAME: &str = "chordal data format";
const FORMAT_VERSION: &str = "1";

/// A directory that is this node's for as long as the value lives.
pub(super) struct Directory {
    pub rows: PathBuf,
    _lock: File,
}

impl Directory {
    /// Locks the directory, making it if it is missing or empty. Any other is left untouched.
    pub fn claim(path: &Path) -> io::Result<Directory> {
        let refuse = |why: &str| Err(io::Error::other(why));
        if path.is_file() {
            return refuse("it is a file");
        }
        fs::create_dir_all(path)?;
        // The root of a file system always has lost+found.
        let names: Vec<_> =
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
        let is_new = names.iter().all(|name| name == FORMAT_FILE || name == "lost+found");
        if !is_new && !names.iter().any(|name| name == FORMAT_FILE) {
            return refuse("it holds other files, and no Chordal data");
        }

        let mut file =
            File::options().read(true).append(true).create(true).open(path.join(FORMAT_FILE))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return refuse("another node is using it"),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let mut format = Vec::new();
        (&file).take(100).read_to_end(&mut format)?;
        match String::from_utf8_lossy(&format).strip_prefix(FORMAT_NAME).map(str::trim) {
            Some(FORMAT_VERSION) => {}
            Some(version) => {
                return refuse(&format!(
                    "its format is {version:?}, and this version reads {FORMAT_VERSION}"
                ));
            }
            None if is_new && format.is_empty() => {
                file.write_all(format!("{FORMAT_NAME} {FORMAT_VERSION}\n").as_bytes())?;
                file.sync_all()?;
            }
            None => return refuse("its FORMAT file is damaged, or is not Chordal's"),
        }

        let rows = path.join("rows");
        fs::create_dir_all(&rows)?;
        // A new name is durable only once the directory that lists it has been synced.
        #[cfg(unix)]
        if is_new {
            fs::canonicalize(path)?
                .ancestors()
                .take(2)
                .try_for_each(|it| File::open(it)?.sync_all())?;
        }
        Ok(Directory { rows, _lock: file })
    }
}
