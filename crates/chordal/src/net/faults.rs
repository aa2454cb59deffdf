//! The faults of a network inside the process, and the end of a pipe that suffers them.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::stream::Reader;

const CHUNK_BYTES: usize = 16 << 10;
/// Past this many chunks on their way, the writer waits.
const MAX_CHUNKS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Faults {
    /// The names on one side of each split.
    pub splits: Vec<BTreeSet<String>>,
    pub delay: Duration,
    pub loss: f64,
}

/// The names of a pipe's two nodes. A client has none, and is on every side.
pub(super) type Ends = Option<[String; 2]>;

/// Like TCP, it loses nothing, and stalls for as long as a split lasts.
pub(super) struct FaultyReader {
    pipe: Reader,
    ends: Ends,
    faults: watch::Receiver<Faults>,
    /// Each with when it was sent. An empty one is the pipe's end.
    held: VecDeque<(Instant, Bytes)>,
    arrival: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

impl Faults {
    fn separates(&self, ends: &Ends) -> bool {
        ends.as_ref()
            .is_some_and(|[a, b]| self.splits.iter().any(|it| it.contains(a) != it.contains(b)))
    }
}

/// Waits until no split is between them.
pub(super) async fn passable(mut faults: watch::Receiver<Faults>, ends: Ends) {
    _ = faults.wait_for(|it| !it.separates(&ends)).await;
}

async fn time_or_change(time: Option<Instant>, mut faults: watch::Receiver<Faults>) {
    tokio::select! {
        Ok(()) = faults.changed() => {}
        () = sleep_until(time.unwrap_or_else(Instant::now)), if time.is_some() => {}
        // The network has gone in the middle of a split.
        else => std::future::pending().await,
    }
}

impl FaultyReader {
    pub fn new(pipe: Reader, ends: Ends, faults: watch::Receiver<Faults>) -> FaultyReader {
        FaultyReader { pipe, ends, faults, held: VecDeque::new(), arrival: None }
    }

    fn hold_what_has_come(&mut self, cx: &mut Context) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        while self.held.len() < MAX_CHUNKS && self.held.back().is_none_or(|(_, it)| !it.is_empty())
        {
            let mut chunk = ReadBuf::new(&mut chunk);
            if Pin::new(&mut self.pipe).poll_read(cx, &mut chunk)?.is_pending() {
                break;
            }
            self.held.push_back((Instant::now(), Bytes::copy_from_slice(chunk.filled())));
        }
        Ok(())
    }
}

impl AsyncRead for FaultyReader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let chunk = loop {
            let (delay, is_split) = {
                let faults = this.faults.borrow_and_update();
                (faults.delay, faults.separates(&this.ends))
            };
            if this.held.is_empty() && delay.is_zero() && !is_split {
                return Pin::new(&mut this.pipe).poll_read(cx, buffer);
            }
            this.hold_what_has_come(cx)?;
            let Some((sent_at, chunk)) = this.held.front_mut() else { return Poll::Pending };
            let due = (!is_split).then_some(*sent_at + delay);
            if due.is_some_and(|it| it <= Instant::now()) {
                break chunk;
            }
            ready!(
                this.arrival
                    .get_or_insert_with(|| Box::pin(time_or_change(due, this.faults.clone())))
                    .as_mut()
                    .poll(cx)
            );
            this.arrival = None;
        };
        this.arrival = None;
        let count = chunk.len().min(buffer.remaining());
        buffer.put_slice(&chunk[..count]);
        chunk.advance(count);
        if chunk.is_empty() {
            this.held.pop_front();
        }
        Poll::Ready(Ok(()))
    }
}
