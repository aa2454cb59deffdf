//! The task that owns the core: it feeds it what arrives, and carries out what it asks.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chordal_core::wire::client::reply::Outcome;
use chordal_core::wire::client::request::Operation;
use chordal_core::{Event, Node, Now, Output, RequestId, Time};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use super::census::Census;
use super::disk::Disk;
use super::{Life, Tasks, kind_of};
use crate::call::Call;
use crate::net::{Arrival, DialError, Links};
use crate::{Error, ErrorKind};

/// How much to take from each queue before sending and writing what has come of it.
const INPUTS_PER_TURN: usize = 256;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Breaks with the way that the node ended.
type Turn = ControlFlow<Result<(), Error>>;

#[derive(Clone, Copy)]
pub(super) struct Clock(Instant);

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now())
    }

    pub fn now(self) -> Now {
        let wall = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Now { time: Time::ZERO + self.0.elapsed(), wall_us: wall.as_micros() as u64 }
    }

    fn instant_of(self, time: Time) -> Instant {
        self.0 + (time - Time::ZERO).min(self.0.elapsed() + LONGEST_SLEEP)
    }
}

pub(super) struct Inputs {
    pub control: mpsc::Receiver<Arrival>,
    pub bulk: mpsc::Receiver<Arrival>,
    pub calls: mpsc::Receiver<Call>,
}

pub(super) struct EventLoop {
    core: Node,
    clock: Clock,
    disk: Disk,
    links: Links,
    census: Census,
    tasks: Tasks,
    life: watch::Sender<Life>,
    replies: HashMap<RequestId, oneshot::Sender<Outcome>>,
    last_request: RequestId,
    seeds_reported: HashSet<Arc<str>>,
}

impl EventLoop {
    pub fn new(
        core: Node,
        clock: Clock,
        disk: Disk,
        links: Links,
        census: Census,
        tasks: Tasks,
        life: watch::Sender<Life>,
    ) -> EventLoop {
        let (replies, seeds_reported) = Default::default();
        EventLoop {
            core,
            clock,
            disk,
            links,
            census,
            tasks,
            life,
            replies,
            last_request: 0,
            seeds_reported,
        }
    }

    pub async fn run(mut self, inputs: Inputs) {
        let tasks = self.tasks.clone();
        let ending =
            tasks.until_stopped(self.turns(inputs)).await.and_then(ControlFlow::break_value);
        let EventLoop { core, disk, life, replies, .. } = self;
        drop(replies);
        tasks.finish().await;
        _ = tokio::task::spawn_blocking(move || (drop(core), disk.close())).await;
        life.send_replace(Life::Over(ending.unwrap_or(Ok(()))));
    }

    async fn turns(&mut self, mut inputs: Inputs) -> Turn {
        let mut alarm = pin!(sleep_until(Instant::now()));
        loop {
            // Waking early is harmless, and cheaper than moving the alarm at every turn.
            let wake_at = self.clock.instant_of(self.core.deadline());
            if wake_at < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake_at);
            }
            tokio::select! {
                biased;
                synced = self.disk.synced() => match synced {
                    Ok(()) => self.core.synced(self.clock.now()),
                    Err(error) => return Turn::Break(Err(Error::new(ErrorKind::Storage, error.to_string()))),
                },
                Some(arrival) = inputs.control.recv() => self.arrived(arrival)?,
                Some(arrival) = inputs.bulk.recv() => self.arrived(arrival)?,
                Some(call) = inputs.calls.recv() => self.called(call),
                () = &mut alarm => {}
            }
            // Every queue gets its share of each turn, so none can starve another.
            for queue in [&mut inputs.control, &mut inputs.bulk] {
                drain(queue).try_for_each(|arrival| self.arrived(arrival))?;
            }
            drain(&mut inputs.calls).for_each(|call| self.called(call));
            let now = self.clock.now();
            if self.core.deadline() <= now.time {
                self.core.tick(now);
            }
            self.carry_out()?;
            // Lets the connections send all that, and bring in what is next.
            tokio::task::yield_now().await;
        }
    }

    fn arrived(&mut self, arrival: Arrival) -> Turn {
        match arrival {
            Arrival::Message(from, message) => self.core.receive(self.clock.now(), from, message),
            Arrival::PeerGone(peer) => self.core.unreachable(self.clock.now(), &peer),
            // A member has found its ring, whatever has become of its seeds.
            Arrival::SeedFailed(..) if *self.life.borrow() == Life::Joined => {}
            Arrival::SeedFailed(seed, why @ DialError::Mismatch(_)) => {
                return Turn::Break(Err(Error::refused(format!(
                    "cannot join through {seed}: {why}"
                ))));
            }
            Arrival::SeedFailed(seed, why) => {
                if self.seeds_reported.insert(seed.clone()) {
                    tracing::warn!("cannot reach {seed} to join through it: {why}; still trying");
                }
            }
        }
        Turn::Continue(())
    }

    fn called(&mut self, call: Call) {
        if let Operation::Census(_) = call.operation {
            let census = self.census.clone();
            return self
                .tasks
                .spawn(async move { _ = call.reply.send(census.take(call.deadline).await) });
        }
        self.last_request += 1;
        let timeout = call.time_left();
        self.replies.insert(self.last_request, call.reply);
        self.core.request(self.clock.now(), self.last_request, timeout, call.operation);
    }

    fn carry_out(&mut self) -> Turn {
        while let Some(output) = self.core.poll_output() {
            match output {
                Output::Send(to, message) => self.links.send(to, message),
                Output::Reply(request, outcome) => {
                    if let Some(reply) = self.replies.remove(&request) {
                        _ = reply.send(outcome);
                    }
                }
                Output::Event(event) => self.happened(event)?,
            }
        }
        // After the events, so that nothing is written once the core has failed.
        if let Some(batch) = self.core.poll_batch() {
            self.disk.write(batch);
        }
        Turn::Continue(())
    }

    fn happened(&mut self, event: Event) -> Turn {
        let me = self.core.peer();
        match event {
            Event::Joined => {
                tracing::info!("{me} is in the ring");
                self.life.send_replace(Life::Joined);
            }
            Event::Dropped(peer) => tracing::info!("{me} has dropped its neighbour {peer}"),
            Event::Left => {
                tracing::info!("{me} has handed over its data and left the ring");
                return Turn::Break(Ok(()));
            }
            Event::Failed(fault) => {
                return Turn::Break(Err(Error::new(kind_of(&fault), fault.to_string())));
            }
        }
        Turn::Continue(())
    }
}

fn drain<T>(queue: &mut mpsc::Receiver<T>) -> impl Iterator<Item = T> {
    std::iter::from_fn(|| queue.try_recv().ok()).take(INPUTS_PER_TURN)
}
