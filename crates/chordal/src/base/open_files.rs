//! How a node shares out the process's limit on open files.

/// The most of each kind. Together they leave some over for the program and for name lookups.
#[derive(Clone, Copy)]
pub(crate) struct OpenFiles {
    /// Connections that have not said hello yet.
    pub strangers: usize,
    pub clients: usize,
    /// Connections from peers, and as many again to them.
    pub links: usize,
    /// Connections of one health check.
    pub visits: usize,
    /// Connections that forward requests to other members.
    pub forwards: usize,
    pub tables: usize,
}

impl OpenFiles {
    pub fn share_out() -> OpenFiles {
        OpenFiles::within(open_file_limit())
    }

    /// For connections inside the process, which are not files.
    pub fn unlimited() -> OpenFiles {
        OpenFiles::within(u64::MAX)
    }

    fn within(limit: u64) -> OpenFiles {
        let limit = limit.clamp(128, 1 << 16) as usize;
        OpenFiles {
            strangers: limit / 8,
            clients: limit / 4,
            links: limit / 6,
            visits: (limit / 64).min(32),
            forwards: limit / 64,
            tables: (limit / 12).min(900),
        }
    }
}

/// How many files the process may have open.
#[cfg(unix)]
pub fn open_file_limit() -> u64 {
    rlimit::Resource::NOFILE.get_soft().unwrap_or(0)
}

/// How many files the process may have open.
#[cfg(not(unix))]
pub fn open_file_limit() -> u64 {
    u64::MAX
}
