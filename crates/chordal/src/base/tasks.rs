//! A node's tasks, so that stopping it leaves none behind.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

/// How long last replies get to reach their clients.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Tasks {
    runtime: Handle,
    tracker: TaskTracker,
    // A node stops in these three steps.
    stop_wanted: CancellationToken,
    closing: CancellationToken,
    stop: CancellationToken,
}

impl Tasks {
    /// They run on the current runtime, whichever thread spawns them.
    pub fn here() -> Tasks {
        let (tracker, stop_wanted, closing, stop) = Default::default();
        Tasks { runtime: Handle::current(), tracker, stop_wanted, closing, stop }
    }

    /// Runs `task` until the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn_on(self.stop.clone().run_until_cancelled_owned(task), &self.runtime);
    }

    /// Runs a `task` that winds down by itself when the node stops, and gives it a moment for that.
    pub fn spawn_lingering(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stop = self.stop.clone();
        let task = async move {
            let time_is_up = async {
                stop.cancelled().await;
                tokio::time::sleep(LINGER).await;
            };
            tokio::select! { () = task => {}, () = time_is_up => {} }
        };
        self.tracker.spawn_on(task, &self.runtime);
    }

    pub async fn until_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(work).await
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stop_wanted.clone().drop_guard()
    }

    /// For the task that is to [finish](Self::finish) them, in case it never gets to.
    pub fn cancel_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    pub fn stop_wanted(&self) -> impl Future<Output = ()> + use<> {
        self.stop_wanted.clone().cancelled_owned()
    }

    /// From now on, no more requests are read from connections.
    pub fn turn_clients_away(&self) {
        self.closing.cancel();
    }

    pub async fn closing(&self) {
        self.closing.cancelled().await;
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    /// Stops every task, and waits until they are gone.
    pub async fn finish(&self) {
        self.closing.cancel();
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
