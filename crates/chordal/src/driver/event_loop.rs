//! The task that owns the core: it feeds it what arrives, and carries out what it asks.

use std::ops::ControlFlow;
use std::pin::pin;
use std::time::Duration;

use chordal_core::client::{Activity, Operation, Outcome};
use chordal_core::{Absence, Batch, Destination, Event, Fault, Node, Now, Output, Time, atomic};
use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::DropGuard;

use super::Life;
use super::address::check_own_seed;
use super::forwarding::Forwarding;
use super::health_check::HealthCheck;
use super::node_state::{NodeConfig, NodeState, blocking};
use super::refill::{self, Refill};
use super::replies::Replies;
use super::seeds::Seeds;
use super::trouble_log::TroubleLog;
use crate::base::batch_call::BatchCall;
use crate::base::call::Call;
use crate::base::clock::Clock;
use crate::base::shared_core::SharedCore;
use crate::base::tasks::Tasks;
use crate::disk::{Disk, News, Prefetched, damaged, thread_ended};
use crate::net::{Arrival, DialError, Links};
use crate::{Error, ErrorKind, IdArc};

/// How much to take from each queue before sending and writing what has come of it.
const INPUTS_PER_TURN: usize = 256;
/// Large values make a turn long, and their replies pile up meanwhile.
const TIME_PER_QUEUE: Duration = Duration::from_millis(4);
const CALLS_PER_READING: usize = 16;
const BYTES_PER_READING: usize = 256 << 10;
/// Between a damaged node's questions to its peers.
const REFILL_PAUSE: Duration = Duration::from_secs(1);
/// How long a node that is told to stop goes on with the writes that it has taken. One that waits for a lock ends within this.
const STOP_TIME: Duration = Duration::from_millis(1500);
const STOP_POLL: Duration = Duration::from_millis(5);

type Turn = ControlFlow<Interruption>;

/// Why the core takes no more turns.
enum Interruption {
    Ended(Result<(), Error>),
    Retired(Batch),
    /// A read has met damage, and the core cannot go on.
    Damaged(Error),
    /// A merge has met damage, and the node's peers have all its keys.
    Refill,
}

enum Input {
    Disk(Option<News>),
    /// Whether the peers of a damaged node can refill it.
    Verdict(bool),
    Arrival(Arrival),
    Call(Call),
    Batch(BatchCall),
    Alarm,
    Stop,
}

pub(super) struct Inputs {
    pub control: mpsc::Receiver<Arrival>,
    pub bulk: mpsc::Receiver<Arrival>,
    pub calls: mpsc::Receiver<Call>,
    pub batches: mpsc::Receiver<BatchCall>,
}

impl Inputs {
    fn is_empty(&self) -> bool {
        self.control.is_empty()
            && self.bulk.is_empty()
            && self.calls.is_empty()
            && self.batches.is_empty()
    }
}

/// What serves the requests that take a call to another node.
pub(super) struct Visitors {
    pub health_check: HealthCheck,
    pub forwarding: Forwarding,
}

pub(super) struct EventLoop {
    clock: Clock,
    core: SharedCore,
    /// When the input in hand was taken.
    now: Now,
    links: Links,
    health_check: HealthCheck,
    forwarding: Forwarding,
    tasks: Tasks,
    life: watch::Sender<Life>,
    owned: watch::Sender<Option<IdArc>>,
    replies: Replies,
    seeds: Seeds,
    refill: Refill,
    trouble: TroubleLog,
    /// Present once the node has been told to stop.
    stop_by: Option<Time>,
    _tasks_alive: DropGuard,
}

impl EventLoop {
    pub fn new(
        node_config: &NodeConfig,
        core: SharedCore,
        links: Links,
        Visitors { health_check, forwarding }: Visitors,
        tasks: Tasks,
        life: watch::Sender<Life>,
        owned: watch::Sender<Option<IdArc>>,
    ) -> EventLoop {
        EventLoop {
            clock: node_config.clock,
            core,
            now: node_config.clock.now(),
            links,
            refill: Refill::new(health_check.clone(), &node_config.config),
            health_check,
            forwarding,
            _tasks_alive: tasks.cancel_on_drop(),
            tasks,
            life,
            owned,
            replies: Replies::default(),
            seeds: Seeds::new(&node_config.config),
            trouble: TroubleLog::default(),
            stop_by: None,
        }
    }

    pub async fn run(mut self, state: NodeState, inputs: Inputs) {
        let ending = self.run_node(state, inputs).await;
        self.tasks.finish().await;
        self.life.send_replace(Life::Over(ending));
    }

    async fn run_node(&mut self, mut state: NodeState, mut inputs: Inputs) -> Result<(), Error> {
        let ending = loop {
            let NodeState { core, mut disk, node_config } = state;
            let loan = self.core.borrow(core);
            let turns = self.turns(&mut disk, &node_config, &mut inputs).await;
            let Some(core) = loan.end() else { return Ok(()) };
            state = NodeState { core, disk, node_config };
            self.replies = Replies::default();
            self.announce(None);
            let (rows, kept, cause) = match turns.break_value() {
                Some(Interruption::Retired(rows)) => (
                    rows,
                    Some(atomic::ROWS),
                    "was apart from its ring for longer than the grace period",
                ),
                Some(Interruption::Damaged(error)) => {
                    self.refill.ask(&state.core, Duration::ZERO);
                    match self.refill.verdict().await {
                        true => (state.core.identity(), None, refill::CAUSE),
                        false => break Err(error),
                    }
                }
                Some(Interruption::Refill) => (state.core.identity(), None, refill::CAUSE),
                Some(Interruption::Ended(ending)) => break ending,
                None => break Ok(()),
            };
            self.refill.cancel();
            self.trouble = TroubleLog::default();
            state = blocking(move || state.start_over(rows, kept, cause)).await?;
        };
        drop(inputs);
        // The port closes first, so that peers need not wait for the disk to learn of the end.
        self.tasks.finish().await;
        _ = tokio::task::spawn_blocking(move || drop(state)).await;
        ending
    }

    async fn turns(
        &mut self,
        disk: &mut Disk,
        node_config: &NodeConfig,
        inputs: &mut Inputs,
    ) -> Turn {
        let (mut alarm, shared) = (pin!(sleep_until(Instant::now())), self.core.clone());
        let mut stop_wanted = pin!(self.tasks.stop_wanted().fuse());
        loop {
            let first = tokio::select! {
                biased;
                () = &mut stop_wanted => Input::Stop,
                news = disk.news() => Input::Disk(news),
                verdict = self.refill.verdict() => Input::Verdict(verdict),
                Some(arrival) = inputs.control.recv() => Input::Arrival(arrival),
                Some(arrival) = inputs.bulk.recv() => Input::Arrival(arrival),
                Some(call) = inputs.calls.recv() => Input::Call(call),
                Some(call) = inputs.batches.recv() => Input::Batch(call),
                () = &mut alarm => Input::Alarm,
            };
            let deadline = match shared.lock().as_mut() {
                Some(core) => {
                    self.take_from(core, node_config, std::iter::once(first))?;
                    self.finish_turn(core, disk, node_config, inputs)?;
                    self.check_stopping(inputs)?;
                    core.deadline()
                        .min(self.stop_by.map_or(Time::NEVER, |_| self.now.time + STOP_POLL))
                }
                None => return Turn::Break(Interruption::Ended(Ok(()))),
            };
            // Waking early is harmless, and cheaper than moving the alarm at every turn.
            let wake_at = self.clock.alarm_for(deadline, self.now.time);
            if wake_at < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake_at);
            }
            // The connections must get to send all that, even if there is more to do at once.
            if deadline <= self.now.time || !inputs.is_empty() || disk.has_prefetched() {
                tokio::task::yield_now().await;
            }
        }
    }

    fn finish_turn(
        &mut self,
        core: &mut Node,
        disk: &mut Disk,
        node_config: &NodeConfig,
        inputs: &mut Inputs,
    ) -> Turn {
        // Every queue gets its share of each turn, so none can starve another.
        self.take_from(core, node_config, drain(&mut inputs.control).map(Input::Arrival))?;
        self.take_from(core, node_config, disk.prefetched().map(Some).map(Input::Disk))?;
        self.take_from(core, node_config, drain(&mut inputs.bulk).map(Input::Arrival))?;
        self.take_from(core, node_config, drain(&mut inputs.calls).map(Input::Call))?;
        self.take_from(core, node_config, drain(&mut inputs.batches).map(Input::Batch))?;
        if core.deadline() <= self.now.time {
            // A lifetime must not begin before the call that asks for it.
            self.now = self.clock.now();
            core.tick(self.now);
            self.carry_out(core, node_config)?;
        }
        if disk.is_damaged() && !self.refill.is_asking() {
            self.refill.ask(core, REFILL_PAUSE);
        }
        self.links.flush();
        self.announce(core.neighbourhood().and_then(|around| around.owned()));
        self.forwarding.follow_lists(core);
        // After the events, so that nothing is written once the core has failed.
        core.poll_batch().into_iter().for_each(|batch| disk.write(batch));
        disk.prefetch(&core.poll_prefetches(), core.poll_rehearsals());
        Turn::Continue(())
    }

    fn take_from(
        &mut self,
        core: &mut Node,
        node_config: &NodeConfig,
        inputs: impl Iterator<Item = Input>,
    ) -> Turn {
        let (mut taken, mut bytes, until) = (0, 0, self.now.time + TIME_PER_QUEUE);
        for (index, input) in inputs.enumerate() {
            // Reading the clocks costs as much as a small request, so those share a reading.
            if index % CALLS_PER_READING == 0
                || bytes > BYTES_PER_READING
                || !matches!(input, Input::Call(_) | Input::Batch(_))
            {
                self.now = self.clock.now();
                let abandoned = self.replies.abandoned(self.now.time);
                if !abandoned.is_empty() {
                    core.abandon(self.now, &abandoned);
                }
            }
            taken += match &input {
                Input::Arrival(Arrival::Messages { messages, .. }) => messages.len(),
                Input::Batch(call) => {
                    bytes += call.operations.size();
                    call.operations.count()
                }
                _ => 1,
            };
            match input {
                Input::Disk(news) => self.disk_reported(core, news)?,
                Input::Verdict(true) => return Turn::Break(Interruption::Refill),
                Input::Arrival(arrival) => self.arrived(core, node_config, arrival)?,
                Input::Call(call) => self.called(core, call),
                Input::Batch(call) => self.called_in_batch(core, call),
                Input::Stop => {
                    self.tasks.turn_clients_away();
                    self.stop_by = Some(self.now.time + STOP_TIME);
                }
                Input::Verdict(false) | Input::Alarm => {}
            }
            self.carry_out(core, node_config)?;
            if taken >= INPUTS_PER_TURN || self.now.time > until {
                break;
            }
        }
        Turn::Continue(())
    }

    fn check_stopping(&self, inputs: &Inputs) -> Turn {
        let is_done =
            || inputs.calls.is_empty() && inputs.batches.is_empty() && !self.replies.has_writes();
        match self.stop_by {
            Some(time) if time <= self.now.time || is_done() => {
                Turn::Break(Interruption::Ended(Ok(())))
            }
            _ => Turn::Continue(()),
        }
    }

    fn announce(&self, arc: Option<IdArc>) {
        if *self.owned.borrow() != arc {
            self.owned.send_replace(arc);
        }
    }

    fn disk_reported(&mut self, core: &mut Node, news: Option<News>) -> Turn {
        match news {
            None => return failed(Error::new(ErrorKind::Storage, thread_ended().0)),
            Some(News::Trouble(trouble)) => {
                self.trouble.disk_changed(core.peer(), trouble.as_ref());
                core.disk_changed(self.now, trouble);
            }
            Some(News::Prefetched(Prefetched::Row(key, value))) => {
                core.prefetched(self.now, key, value)
            }
            Some(News::Prefetched(Prefetched::Rehearsed(id))) => core.rehearsed(self.now, id),
            Some(News::Synced(result)) => {
                self.trouble.synced(core.peer(), &result);
                match result {
                    Ok(()) => core.synced(self.now),
                    Err(why) => core.sync_failed(self.now, why),
                }
            }
        }
        Turn::Continue(())
    }

    fn arrived(&mut self, core: &mut Node, node_config: &NodeConfig, arrival: Arrival) -> Turn {
        let (to, why) = match arrival {
            Arrival::Messages { from, messages, _budget } => {
                // What comes of a message is sent before the next, since it may be a whole page.
                for message in messages {
                    core.receive(self.now, from.clone(), message);
                    self.carry_out(core, node_config)?;
                }
                return Turn::Continue(());
            }
            Arrival::Reached(seed, peer) => {
                if peer.address != node_config.config.address {
                    core.reached(self.now, peer);
                } else if node_config.config.seeds.first() == Some(&seed)
                    && core.neighbourhood().is_none()
                {
                    self.tasks.spawn(check_own_seed(seed, peer.address, self.links.inbox()));
                }
                return Turn::Continue(());
            }
            Arrival::OwnSeed => {
                core.first_seed_is_own(self.now);
                return Turn::Continue(());
            }
            Arrival::Undialled(to, why) => (to, why),
        };
        // Those two may be this machine's own trouble, such as a lack of file descriptors.
        if let Destination::Peer(peer) = &to
            && !matches!(why, DialError::Silent | DialError::Io(_))
        {
            core.unreachable(self.now, peer);
        }
        let is_joining = *self.life.borrow() == Life::Joining;
        self.seeds.failed(to.address(), &why, is_joining).map_or_else(failed, Turn::Continue)
    }

    fn called(&mut self, core: &mut Node, call: Call) {
        // Its caller has given up, and may have made another write that this must not undo.
        if call.reply.is_closed() {
            return;
        }
        if core.is_closed() {
            self.tasks.turn_clients_away();
        }
        if call.operation.visits_all() {
            return self.health_check.begin(&self.tasks, call);
        } else if matches!(call.operation, Operation::OwnActivity) {
            let hot = self.core.hot_keys().hottest(self.now.time);
            let slow = self.replies.slow.slowest(self.now.time, core.peer());
            return drop(call.reply.send(Outcome::Activity(Activity {
                hot,
                slow,
                silent: Vec::new(),
            })));
        }
        let Some(call) = self.forwarding.take(core, call) else { return };
        self.core.hot_keys().note_request(self.now.time, &call.operation);
        let (waited, timeout) = self.time_gone_and_left(call.made_at, call.deadline);
        let (request, operation) = self.replies.expect(self.clock.time_of(call.made_at), call);
        core.request(self.now, waited, request, timeout, operation);
    }

    fn called_in_batch(&mut self, core: &mut Node, call: BatchCall) {
        let BatchCall { operations, made_at, deadline, reply } = call;
        if !reply.is_closed() {
            let (waited, timeout) = self.time_gone_and_left(made_at, deadline);
            self.core.hot_keys().note_batch(self.now.time, &operations);
            let first =
                self.replies.of_batches.expect(self.clock.time_of(made_at), &operations, reply);
            core.request_all(self.now, waited, first, timeout, operations);
        }
    }

    fn time_gone_and_left(&self, made_at: Instant, deadline: Instant) -> (Duration, Duration) {
        (self.now.time - self.clock.time_of(made_at), self.clock.time_of(deadline) - self.now.time)
    }

    fn carry_out(&mut self, core: &mut Node, node_config: &NodeConfig) -> Turn {
        while let Some(output) = core.poll_output() {
            match output {
                Output::Send(to, message) => self.links.send(to, message),
                Output::Reply(request, outcome) => self.replies.send(self.now, request, outcome),
                Output::Briefs(briefs) => briefs.into_iter().for_each(|(it, brief)| {
                    self.replies.send_for_batch(self.now, it, Some(Ok(brief)))
                }),
                Output::Heard(token, payload) => {
                    core.answer(token, self.core.listeners.tell(&payload))
                }
                Output::Event(event) => self.happened(core, node_config, event)?,
            }
        }
        Turn::Continue(())
    }

    fn happened(&mut self, core: &Node, node_config: &NodeConfig, event: Event) -> Turn {
        let me = core.peer();
        match event {
            Event::IdAllocated => self.links.introduce_as(me),
            Event::Joined => {
                let is_alone = core
                    .neighbourhood()
                    .is_none_or(|it| it.successors.peers.iter().all(|it| it == me));
                let company = if is_alone { ", and is its only node so far" } else { "" };
                tracing::info!("{me} is in the ring{company}");
                self.announce(core.neighbourhood().and_then(|around| around.owned()));
                self.life.send_replace(Life::Joined);
            }
            Event::Dropped(peer) => tracing::info!("{me} has dropped its neighbour {peer}"),
            Event::Absence(peer, news @ Absence::Missing) => tracing::warn!("{me}: {peer} {news}"),
            Event::Absence(peer, news) => tracing::info!("{me}: {peer} {news}"),
            Event::Warning(warning) => tracing::warn!("{me}: {warning}"),
            Event::Trace(_) => {}
            Event::Retired(rows) => return Turn::Break(Interruption::Retired(rows)),
            Event::Left => {
                self.links.flush();
                tracing::info!("{me} has handed over its data and left the ring");
                return Turn::Break(Interruption::Ended(Ok(())));
            }
            Event::Failed(fault) if fault == Fault::Storage(damaged()) => {
                return Turn::Break(Interruption::Damaged(node_config.explain(&fault)));
            }
            Event::Failed(fault) => return failed(node_config.explain(&fault)),
        }
        Turn::Continue(())
    }
}

fn failed(error: Error) -> Turn {
    Turn::Break(Interruption::Ended(Err(error)))
}

fn drain<T>(queue: &mut mpsc::Receiver<T>) -> impl Iterator<Item = T> {
    std::iter::from_fn(|| queue.try_recv().ok())
}
