//! The thread that does the async work, and the ways to wait for it.

use std::fmt;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use futures_util::stream::{BoxStream, Stream, StreamExt};
use tokio::sync::oneshot;

use crate::Error;

#[derive(Debug)]
pub(super) struct Worker {
    pub runtime: tokio::runtime::Handle,
    /// The thread, and what keeps it running.
    thread: Option<(JoinHandle<()>, oneshot::Sender<()>)>,
}

/// A request that is in flight, from [`Handle::begin`](super::Handle::begin).
#[derive(Debug)]
#[must_use = "it may be cut short if it is not waited for"]
pub struct Pending<T> {
    outcome: mpsc::Receiver<T>,
    done: Option<T>,
    _worker: Arc<Worker>,
}

/// A stream, as an iterator whose every step waits.
#[must_use]
pub struct Iter<T> {
    worker: Arc<Worker>,
    /// Absent while a step has it.
    stream: Option<BoxStream<'static, T>>,
}

impl Worker {
    pub fn start() -> Result<Arc<Worker>, Error> {
        let ((report, started), (running, stopped)) = (mpsc::channel(), oneshot::channel::<()>());
        // A runtime may not be dropped inside another, so it never leaves its thread.
        let thread = std::thread::Builder::new().name("chordal".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    _ = report.send(Ok(runtime.handle().clone()));
                    _ = runtime.block_on(stopped);
                    // A name lookup that hangs cannot be stopped.
                    runtime.shutdown_timeout(Duration::from_secs(1));
                }
                Err(error) => _ = report.send(Err(error)),
            }
        });
        let failed =
            |why: std::io::Error| Error::unavailable(format!("cannot start a thread: {why}"));
        let thread = Some((thread.map_err(failed)?, running));
        let runtime = started.recv().map_err(std::io::Error::other).flatten().map_err(failed)?;
        Ok(Arc::new(Worker { runtime, thread }))
    }

    pub fn begin<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Pending<T> {
        let (report, outcome) = mpsc::channel();
        self.runtime.spawn(async move { _ = report.send(work.await) });
        Pending { outcome, done: None, _worker: self.clone() }
    }

    pub fn iterate<T>(self: &Arc<Self>, stream: impl Stream<Item = T> + Send + 'static) -> Iter<T> {
        Iter { worker: self.clone(), stream: Some(stream.boxed()) }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Some((thread, running)) = self.thread.take() else { return };
        drop(running);
        if thread.thread().id() != std::thread::current().id() {
            _ = thread.join();
        }
    }
}

impl<T> Pending<Result<T, Error>> {
    /// Waits for the outcome.
    pub fn wait(self) -> Result<T, Error> {
        self.finish().unwrap_or_else(|| Err(task_ended()))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&mut self) -> bool {
        match self.outcome.try_recv() {
            Ok(outcome) => {
                self.done = Some(outcome);
                true
            }
            Err(why) => why == mpsc::TryRecvError::Disconnected || self.done.is_some(),
        }
    }
}

impl<T: Clone> Pending<Vec<Result<T, Error>>> {
    /// Waits for the outcomes of `count` requests.
    pub(super) fn wait_for_each(self, count: usize) -> Vec<Result<T, Error>> {
        self.finish().unwrap_or_else(|| vec![Err(task_ended()); count])
    }
}

fn task_ended() -> Error {
    Error::unavailable("the request's task has ended")
}

impl<T> Pending<T> {
    pub(super) fn finish(self) -> Option<T> {
        self.done.or_else(|| self.outcome.recv().ok())
    }
}

impl<T: Send + 'static> Iterator for Iter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let (item, stream) = self.worker.begin(self.stream.take()?.into_future()).finish()?;
        self.stream = item.is_some().then_some(stream);
        item
    }
}

impl<T> fmt::Debug for Iter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
