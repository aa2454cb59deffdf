//! What belongs to the whole process: signals, the limit on open files, huge pages and the log.

use std::io;

use futures_util::{Stream, stream};
use tracing::Level;
use tracing_subscriber::fmt::MakeWriter;

/// Ends at Ctrl-C or SIGTERM, counted from this call.
#[cfg(unix)]
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

/// Ends at Ctrl-C.
#[cfg(not(unix))]
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// Like [`interruption`], and at SIGHUP or SIGQUIT too.
#[cfg(unix)]
pub fn any_ending() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (interrupted, mut hangup, mut quit) =
        (interruption()?, signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
    Ok(async move {
        tokio::select! { () = interrupted => {}, _ = hangup.recv() => {}, _ = quit.recv() => {} }
    })
}

#[cfg(not(unix))]
pub use interruption as any_ending;

/// An item for each SIGHUP from this call on. It ends at the one that a closing terminal sends.
#[cfg(unix)]
pub fn reload_requests() -> io::Result<impl Stream<Item = ()>> {
    use std::io::IsTerminal;
    use tokio::signal::unix::{SignalKind, signal};
    let (mut hangups, had_terminal) = (signal(SignalKind::hangup())?, io::stderr().is_terminal());
    Ok(stream::poll_fn(move |cx| {
        hangups.poll_recv(cx).map(|it| it.filter(|()| !had_terminal || io::stderr().is_terminal()))
    }))
}

/// There is no signal for it.
#[cfg(not(unix))]
pub fn reload_requests() -> io::Result<impl Stream<Item = ()>> {
    Ok(stream::pending())
}

/// Raises the limit on open files as far as it may, and returns it.
pub fn allow_many_files() -> u64 {
    rlimit::increase_nofile_limit(1 << 20).unwrap_or(u64::MAX)
}

/// Logs at the level in `CHORDAL_LOG`, if there is one.
pub fn start_logging(
    default: Level,
    is_json: bool,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) {
    let level =
        std::env::var("CHORDAL_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(default);
    let logger = tracing_subscriber::fmt()
        .with_writer(writer)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false);
    if is_json { logger.json().flatten_event(true).init() } else { logger.init() }
}

/// Huge pages make a node a tenth faster, but round each of the allocator's pools up to 2 MiB. Beside
/// a small cache that is most of its memory.
pub fn spare_memory_if_small(cache_bytes: usize) {
    if cache_bytes < 128 << 20 {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
}
