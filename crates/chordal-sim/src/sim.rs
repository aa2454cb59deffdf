//! The driver: it runs every node, one event at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use chordal_core::atomic::{self, InjectedStep, Position, Trace};
use chordal_core::client::{Operation, Outcome};
use chordal_core::wire::Message;
use chordal_core::{
    Config, Destination, Event, MemoryStorage, Node, Output, Peer, RehearsalId, RequestId, Storage,
    StorageError, Time,
};
use chordal_ring::invariant;

use crate::agenda::Agenda;
use crate::cold_storage::ColdStorage;
use crate::host::{Host, address_of, host_at};
use crate::network::{Network, happens};
use crate::{DiskState, HostId};

/// How soon a batch that could not be written is tried again.
const DISK_RETRY: Duration = Duration::from_millis(500);

/// A node that wakes has read its pings at once, and the data that has queued up within this time.
const BACKLOG_TIME: Duration = Duration::from_millis(200);

/// No ring has this much to do within one microsecond, unless a node keeps asking for the time it has.
const MAX_TICKS_AT_ONCE: u32 = 1_000_000;

/// With more events than this to come for each host, messages are multiplying.
const MAX_EVENTS_PER_HOST: usize = 100_000;

/// A world of hosts.
pub struct Sim {
    /// The network between them.
    pub network: Network,
    /// The longest that a disk takes to sync a batch.
    pub sync_time: Duration,
    /// The longest that a disk takes to read a row. If it is zero when a node starts, that node
    /// has all its rows at hand.
    pub read_time: Duration,
    /// How many of the rows that it has read a node keeps at hand, if that is not all.
    pub cached_rows: usize,
    /// Whether each node checks its invariants after every step. A run panics if one is broken.
    pub checks_invariants: bool,
    /// By how many millionths the clock of a new host may run fast or slow.
    pub max_drift_ppm: i64,
    /// The chance that a node restarts just after it has synced a term or a vote, which is the worst moment.
    pub fragility: f64,
    seed: u64,
    now: Time,
    /// How many ticks there have been since time last moved.
    ticks_now: u32,
    random: fastrand::Rng,
    hosts: Vec<Host>,
    agenda: Agenda<(HostId, Input)>,
    last_request: RequestId,
    outcomes: BTreeMap<RequestId, (Time, Outcome)>,
    traces: Vec<(Time, Trace)>,
}

enum Input {
    Message {
        from: Peer,
        to: Destination,
        message: Message,
    },
    Request {
        id: RequestId,
        life: u32,
        made_at: Time,
        timeout: Duration,
        operation: Box<Operation>,
    },
    Reached(Peer),
    Unreachable(Peer),
    DiskChanged,
    Restart {
        life: u32,
    },
    Synced {
        life: u32,
    },
    Prefetched {
        life: u32,
        key: Bytes,
        value: Option<Bytes>,
    },
    Rehearsed {
        life: u32,
        id: RehearsalId,
    },
    Alarm {
        at: Time,
    },
}

impl Sim {
    /// An empty world, in which everything random follows from `seed`.
    pub fn new(seed: u64) -> Sim {
        Sim {
            network: Network::new(),
            sync_time: Duration::from_millis(2),
            read_time: Duration::ZERO,
            cached_rows: 2,
            checks_invariants: true,
            max_drift_ppm: 0,
            fragility: 0.0,
            seed,
            now: Time::ZERO,
            ticks_now: 0,
            random: fastrand::Rng::with_seed(seed),
            hosts: Vec::new(),
            agenda: Agenda::new(),
            last_request: 0,
            outcomes: BTreeMap::new(),
            traces: Vec::new(),
        }
    }

    /// The virtual time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The run's randomness, for workloads to draw on.
    pub fn random(&mut self) -> &mut fastrand::Rng {
        &mut self.random
    }

    /// The address of a host, which need not exist yet.
    pub fn address(host: HostId) -> std::sync::Arc<str> {
        address_of(host)
    }

    /// Starts a node on a new host, with a random id and whatever else `configure` sets.
    pub fn start(&mut self, configure: impl FnOnce(&mut Config)) -> HostId {
        let host = self.hosts.len();
        let id = chordal_core::Id::from_bytes(std::array::from_fn(|_| self.random.u8(..)));
        let mut config = Config { id: Some(id), ..Config::new(address_of(host)) };
        configure(&mut config);
        let most = self.max_drift_ppm;
        let drift_ppm = if most > 0 { self.random.i64(-most..=most) } else { 0 };
        self.hosts.push(Host { drift_ppm, ..Host::new(config) });
        self.restart(host, |_| {});
        host
    }

    /// Starts a node that joins through `seed`.
    pub fn join(&mut self, seed: HostId, configure: impl FnOnce(&mut Config)) -> HostId {
        self.start(|config| {
            config.seeds = vec![address_of(seed)];
            configure(config);
        })
    }

    /// Cuts the power. A batch on its way to the disk may or may not have got there.
    pub fn crash(&mut self, host: HostId) {
        let host = &mut self.hosts[host];
        host.node = None;
        (host.deadline, host.alarm) = (Time::NEVER, Time::NEVER);
        host.life += 1;
        let has_got_there = self.random.bool() && host.disk_state != DiskState::Failing;
        if let Some(batch) = host.syncing.take().filter(|_| has_got_there) {
            host.disk.apply(&batch);
        }
        if !host.config.has_disk {
            host.disk = MemoryStorage::default();
        }
    }

    /// Crashes the host and empties its disk.
    pub fn wipe(&mut self, host: HostId) {
        self.crash(host);
        self.hosts[host].disk = MemoryStorage::default();
    }

    /// Starts the host's node from its disk, crashing it first if it runs.
    pub fn restart(&mut self, id: HostId, configure: impl FnOnce(&mut Config)) {
        self.crash(id);
        configure(&mut self.hosts[id].config);
        self.boot(id);
    }

    fn boot(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let (rows, seed) = (host.disk.clone(), self.random.u64(..));
        let is_cold = host.config.has_disk && !self.read_time.is_zero();
        let disk: Box<dyn Storage> = if is_cold {
            Box::new(ColdStorage::new(rows, self.cached_rows))
        } else {
            Box::new(rows)
        };
        match Node::new(Config::clone(&host.config), disk, seed, host.now(self.now)) {
            Ok(node) => host.node = Some(Box::new(node)),
            Err(fault) => host.events.push((self.now, Event::Failed(fault))),
        }
        if host.disk_state != DiskState::Well {
            self.feed(id, Input::DiskChanged);
        }
        self.carry_out(id);
    }

    /// Crashes the host, and starts its node from the same disk on a new one.
    pub fn move_disk(&mut self, old: HostId, configure: impl FnOnce(&mut Config)) -> HostId {
        self.crash(old);
        let new = self.hosts.len();
        let mut host = Host::new(Config { address: address_of(new), ..self.config(old).clone() });
        host.disk = std::mem::take(&mut self.hosts[old].disk);
        self.hosts.push(host);
        self.restart(new, configure);
        new
    }

    /// Makes the host's disk behave like this from now on.
    pub fn set_disk(&mut self, host: HostId, state: DiskState) {
        if std::mem::replace(&mut self.hosts[host].disk_state, state) != state {
            self.agenda.plan(self.now, (host, Input::DiskChanged));
        }
    }

    /// Freezes the host for this much longer. What reaches it meanwhile waits.
    pub fn pause(&mut self, host: HostId, length: Duration) {
        self.hosts[host].paused_until = self.awake_at(host) + length;
    }

    pub(crate) fn awake_at(&self, host: HostId) -> Time {
        self.now.max(self.hosts[host].paused_until)
    }

    pub(crate) fn paused_until(&self, host: HostId) -> Time {
        self.hosts[host].paused_until
    }

    /// Has the group of this position take a step that the ring does not call for.
    pub fn inject(&mut self, position: Position, injected: InjectedStep) {
        for id in self
            .running()
            .into_iter()
            .filter(|id| self.awake_at(*id) == self.now)
            .collect::<Vec<_>>()
        {
            let now = self.hosts[id].now(self.now);
            self.hosts[id].node.iter_mut().for_each(|node| node.inject(now, position, injected));
            self.carry_out(id);
        }
    }

    /// What the nodes have reported for the checker of atomic keys since the last call, in order.
    pub fn take_traces(&mut self) -> Vec<(Time, Trace)> {
        std::mem::take(&mut self.traces)
    }

    /// Changes whenever the host's node stops.
    pub(crate) fn life(&self, host: HostId) -> u32 {
        self.hosts[host].life
    }

    /// How many hosts there have been.
    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn clear_table(&mut self, host: HostId) {
        self.hosts[host].node.iter_mut().for_each(|node| node.clear_table());
        self.carry_out(host);
    }

    /// Stops all repair of lists and tables on every running node.
    pub fn suspend_upkeep(&mut self) {
        self.hosts
            .iter_mut()
            .filter_map(|host| host.node.as_mut())
            .for_each(|node| node.suspend_upkeep());
    }

    /// Sets the host's wall clock this far ahead, or behind if negative.
    pub fn set_clock_error(&mut self, host: HostId, seconds: i64) {
        self.hosts[host].clock_error_us = seconds.saturating_mul(1_000_000);
    }

    /// The hosts whose nodes are running.
    pub fn running(&self) -> Vec<HostId> {
        (0..self.hosts.len()).filter(|host| self.hosts[*host].node.is_some()).collect()
    }

    /// The host's node, if it is running.
    pub fn node(&self, host: HostId) -> Option<&Node> {
        self.hosts.get(host)?.node.as_deref()
    }

    /// The host that `peer` runs on.
    pub fn host_of(peer: &Peer) -> Option<HostId> {
        host_at(&peer.address)
    }

    /// The settings of the host's node.
    pub fn config(&self, host: HostId) -> &Config {
        &self.hosts[host].config
    }

    /// What the host has synced.
    pub fn disk(&self, host: HostId) -> &MemoryStorage {
        &self.hosts[host].disk
    }

    /// The same, to damage it. A running node does not notice.
    pub fn disk_mut(&mut self, host: HostId) -> &mut MemoryStorage {
        &mut self.hosts[host].disk
    }

    /// How many bytes the host has synced, in all its lives.
    pub fn bytes_written(&self, host: HostId) -> usize {
        self.hosts[host].bytes_written
    }

    /// All that the host's node has reported, in all its lives.
    pub fn events(&self, host: HostId) -> Vec<Event> {
        self.dated_events(host).iter().map(|(_, event)| event.clone()).collect()
    }

    pub(crate) fn dated_events(&self, host: HostId) -> &[(Time, Event)] {
        &self.hosts[host].events
    }

    /// Hands a node a request, without waiting for its [outcome](Self::take_outcome).
    pub fn submit(&mut self, host: HostId, timeout: Duration, operation: Operation) -> RequestId {
        self.last_request += 1;
        self.agenda.plan(
            self.now,
            (
                host,
                Input::Request {
                    id: self.last_request,
                    life: self.life(host),
                    made_at: self.now,
                    timeout,
                    operation: Box::new(operation),
                },
            ),
        );
        self.last_request
    }

    /// The outcome of a request and when it came, if it has. A node that crashes never answers.
    pub fn take_outcome(&mut self, request: RequestId) -> Option<(Time, Outcome)> {
        self.outcomes.remove(&request)
    }

    /// Any outcome that has not been taken yet.
    pub fn next_outcome(&mut self) -> Option<(RequestId, Time, Outcome)> {
        self.outcomes.pop_first().map(|(request, (at, outcome))| (request, at, outcome))
    }

    /// Lets time pass.
    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        while self.step(end) {}
    }

    /// Handles the next event and returns true, or finds none before `limit` and moves time there.
    pub fn step(&mut self, limit: Time) -> bool {
        let Some((at, (host, input))) = self.agenda.next(limit) else {
            self.now = self.now.max(limit);
            return false;
        };
        self.ticks_now = if at == self.now { self.ticks_now } else { 0 };
        self.now = at;
        if self.hosts[host].paused_until > at {
            let is_bulk = matches!(&input, Input::Message { message, .. } if message.is_bulk());
            let backlog = BACKLOG_TIME.mul_f64(if is_bulk { self.random.f64() } else { 0.0 });
            self.agenda.plan(self.hosts[host].paused_until + backlog, (host, input));
        } else if let Input::Alarm { at } = input {
            self.ring_alarm(host, at);
        } else {
            self.feed(host, input);
            self.carry_out(host);
        }
        true
    }

    /// Only a bug can break one, and the first step that does is the one to look at.
    fn check_invariants(&self, host: HostId) {
        let node = self.node(host).filter(|_| self.checks_invariants);
        let moves_on = invariant("a node's deadline moves on", self.ticks_now < MAX_TICKS_AT_ONCE);
        let is_calm = self.agenda.len() <= MAX_EVENTS_PER_HOST * self.hosts.len();
        let is_calm = invariant("messages do not multiply", is_calm);
        if let Err(broken) = node.map_or(Ok(()), Node::check_invariants).and(moves_on).and(is_calm)
        {
            panic!(
                "seed {}: on host {host} after {:?}, {broken}",
                self.seed,
                self.now - Time::ZERO
            );
        }
    }

    fn ring_alarm(&mut self, id: HostId, at: Time) {
        let host = &mut self.hosts[id];
        if at != host.alarm {
            return;
        }
        host.alarm = Time::NEVER;
        let now = host.now(self.now);
        if let Some(node) = host.node.as_mut().filter(|_| host.deadline <= self.now) {
            node.tick(now);
            self.ticks_now += 1;
            self.carry_out(id);
        } else if let Some(at) = host.set_alarm() {
            self.agenda.plan(at, (id, Input::Alarm { at }));
        }
    }

    fn feed(&mut self, id: HostId, input: Input) {
        let host = &mut self.hosts[id];
        let now = host.now(self.now);
        match (input, &mut host.node) {
            (Input::Message { from, to, message }, Some(node)) if to.admits(node.peer()) => {
                if let (Destination::Address(_), Some(sender)) = (to, Sim::host_of(&from)) {
                    self.agenda.plan(self.now, (sender, Input::Reached(node.peer().clone())));
                }
                node.receive(now, from, message);
            }
            (Input::Message { from, to: Destination::Peer(to), .. }, _) => {
                if let Some(sender) =
                    Sim::host_of(&from).filter(|_| self.network.refuses_connections)
                {
                    self.agenda.plan(
                        self.now + (self.network.delay)(id, sender),
                        (sender, Input::Unreachable(to)),
                    );
                }
            }
            (Input::Request { id, life, made_at, timeout, operation }, Some(node))
                if life == host.life =>
            {
                node.request(now, self.now - made_at, id, timeout, *operation);
            }
            (Input::Reached(peer), Some(node)) => node.reached(now, peer),
            (Input::Unreachable(peer), Some(node)) => node.unreachable(now, &peer),
            (Input::DiskChanged, Some(node)) => node.disk_changed(now, host.disk_state.trouble()),
            (Input::Restart { life }, Some(_)) if life == host.life => self.restart(id, |_| {}),
            (Input::Synced { life }, Some(_)) if life == host.life => self.end_sync(id),
            (Input::Prefetched { life, key, value }, Some(node)) if life == host.life => {
                node.prefetched(now, key, Ok(value));
            }
            (Input::Rehearsed { life, id }, Some(node)) if life == host.life => {
                node.rehearsed(now, id)
            }
            _ => {}
        }
    }

    fn end_sync(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let now = host.now(self.now);
        let Some(node) = &mut host.node else { return };
        if host.disk_state == DiskState::Failing {
            node.sync_failed(now, StorageError("no space is left".into()));
        }
        if matches!(host.disk_state, DiskState::Failing | DiskState::Stuck) {
            return self
                .agenda
                .plan(self.now + DISK_RETRY, (id, Input::Synced { life: host.life }));
        }
        if let Some(batch) = host.syncing.take() {
            let has_vote =
                || batch.rows().any(|(key, row)| atomic::is_hard_state(key) && row.is_some());
            if self.fragility > 0.0
                && host.config.has_disk
                && has_vote()
                && happens(&mut self.random, self.fragility)
            {
                self.agenda.plan(
                    self.now + Duration::from_micros(10),
                    (id, Input::Restart { life: host.life }),
                );
            }
            host.disk.apply(&batch);
            host.bytes_written +=
                batch.rows().filter_map(|(_, value)| value.map(<[u8]>::len)).sum::<usize>();
        }
        node.synced(now);
    }

    /// Ends every step of a node.
    fn carry_out(&mut self, id: HostId) {
        while let Some(node) = &mut self.hosts[id].node
            && let Some(output) = node.poll_output()
        {
            match output {
                Output::Send(to, message) => {
                    let from = node.peer().clone();
                    self.send(id, from, to, message);
                }
                Output::Reply(request, outcome) => {
                    _ = self.outcomes.insert(request, (self.now, outcome))
                }
                // Only requests that are made together get these.
                Output::Briefs(_) => {}
                Output::Heard(token, _) => {
                    node.answer(token, vec![Sim::address(id).to_string().into()])
                }
                Output::Event(Event::Trace(trace)) => self.traces.push((self.now, *trace)),
                Output::Event(event) => {
                    self.hosts[id].events.push((self.now, event.clone()));
                    match event {
                        Event::Left | Event::Failed(_) => self.crash(id),
                        Event::Retired(mut rows) => {
                            let kept = self.hosts[id].disk.scan(atomic::ROWS.0, atomic::ROWS.1);
                            kept.flatten().for_each(|(key, value)| rows.push((&key, Some(&value))));
                            self.wipe(id);
                            self.hosts[id].disk.apply(&rows);
                            return self.boot(id);
                        }
                        _ => {}
                    }
                }
            }
        }
        let host = &mut self.hosts[id];
        let Some(node) = &mut host.node else { return };
        if let Some(batch) = node.poll_batch() {
            host.syncing = Some(batch);
            let longest = match host.disk_state {
                _ if !host.config.has_disk => Duration::ZERO,
                DiskState::Slow(time) => time,
                _ => self.sync_time,
            };
            let done = self.now + longest.mul_f64(self.random.f64());
            self.agenda.plan(done, (id, Input::Synced { life: host.life }));
        }
        // A row is read now, so a write may overtake it.
        let (life, disk) = (host.life, &host.disk);
        let read =
            |key: Bytes| Input::Prefetched { life, value: disk.get(&key).unwrap_or_default(), key };
        let rows = node.poll_prefetches().into_iter().map(read);
        let rehearsals =
            node.poll_rehearsals().into_iter().map(|it| Input::Rehearsed { life, id: it.id });
        for input in rows.chain(rehearsals) {
            let longest =
                if let DiskState::Slow(time) = host.disk_state { time } else { self.read_time };
            self.agenda.plan(self.now + longest.mul_f64(self.random.f64()), (id, input));
        }
        let deadline = node.deadline();
        host.deadline = host.when_clock_shows(deadline).max(self.now);
        if let Some(at) = host.set_alarm() {
            self.agenda.plan(at, (id, Input::Alarm { at }));
        }
        self.check_invariants(id);
    }

    fn send(&mut self, sender: HostId, from: Peer, to: Destination, mut message: Message) {
        if let Some(receiver) = host_at(to.address()).filter(|host| *host < self.hosts.len())
            && let Some(delay) =
                self.network.carry(&mut self.random, sender, receiver, &mut message)
        {
            if let Some(delay) = self.network.carry_again(&mut self.random, sender, receiver) {
                let again =
                    Input::Message { from: from.clone(), to: to.clone(), message: message.clone() };
                self.agenda.plan(self.now + delay, (receiver, again));
            }
            self.agenda.plan(self.now + delay, (receiver, Input::Message { from, to, message }));
        }
    }
}
