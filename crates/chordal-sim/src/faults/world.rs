//! One run's ring and clients, as the seed picks them, and the record of what befalls them.

use std::sync::Arc;
use std::time::Duration;

use chordal_core::{Config, Routing, Time};

use super::Tally;
use super::atomic_clients;
use super::ballast::Ballast;
use super::catalogue::Catalogue;
use super::history::{KEYS, describe, key_name, seconds};
use super::watcher::Watcher;
use super::workload::Clients;
use crate::{HostId, Sim};

/// Short enough for tombstones to be collected within a run, and longer than any split in one.
pub(super) const SHORT_GRACE: Duration = Duration::from_secs(90);
const SMALL_SKEW_S: i64 = 2;

pub(super) struct World {
    pub sim: Sim,
    pub clients: Clients,
    /// If these are at work, the others are not.
    pub atomic: atomic_clients::Clients,
    pub watcher: Option<Watcher>,
    pub ballast: Ballast,
    /// The settings that all nodes share.
    pub settings: Config,
    /// A member that keeps its disk and its place throughout the episode, for others to join through.
    pub anchor: HostId,
    /// How many nodes it begins with.
    pub size: usize,
    /// How many more of its nodes may be of a release without atomic keys.
    pub old_nodes_to_come: usize,
    pub episode: Episode,
    pub tally: Tally,
    /// How many of each host's events have been looked at.
    pub events_seen: Vec<usize>,
    usual_network: (Duration, f64),
    request_gap: Duration,
    is_skewed: bool,
    is_balanced: bool,
    /// How many zones the nodes are in, and whether some get theirs only when they restart.
    zones: (usize, bool),
    /// The share of nodes that have no disk.
    memory_share: f64,
    notes: Vec<(Time, String)>,
}

/// What has been done to the ring since it was last settled.
#[derive(Default)]
pub(super) struct Episode {
    /// The nodes that the ring is right to drop, and from when.
    pub gone: Vec<(HostId, Time)>,
    /// The nodes that are to be started again.
    pub down: Vec<HostId>,
    /// When the last health check began that called the ring settled.
    pub settled_at: Time,
    pub has_clock_jumped: bool,
    /// A node that cannot reach the anchor.
    pub cut_off: Option<HostId>,
    /// The keys that have no copy left. `None` unless some arc may have none.
    pub doomed_keys: Option<Vec<usize>>,
}

impl World {
    /// `prepare` may change what the seed has picked, before any node starts.
    pub fn new(seed: u64, prepare: fn(&mut World)) -> World {
        let mut sim = Sim::new(seed);
        let random = sim.random();
        let size = if random.u8(..16) == 0 { random.usize(12..40) } else { random.usize(1..10) };
        let defaults = Config::new("");
        let settings = Config {
            routing: Routing::ALL[random.usize(..Routing::ALL.len())],
            copies: [2, 3, 3, 3, 3, 5][random.usize(..6)],
            min_copies: if random.u8(..8) == 0 { 2 } else { 1 },
            grace: if random.bool() { SHORT_GRACE } else { defaults.grace },
            ..defaults
        };
        // Too large for the key's own row, or for one page, by the size of members or their number.
        let (members, bytes) = match random.u8(..64) {
            0..6 => (3, 600),
            6..8 => (12, 16_000),
            8 => (150, 1000),
            // So many that a read leaves their tombstones out.
            9 => (280, 80),
            _ => (1, 1),
        };
        let page_entries = (random.u8(..3) == 0).then_some(members as u32);
        let mut world = World {
            usual_network: (
                Duration::from_millis(random.u64(1..40)),
                [0.0, 0.0, 0.01, 0.03][random.usize(..4)],
            ),
            request_gap: Duration::from_millis(random.u64(30..300)),
            is_skewed: random.bool(),
            is_balanced: random.bool(),
            memory_share: [0.0, 0.0, 0.0, 0.3, 0.7][random.usize(..5)],
            zones: [(3, false), (3, false), (3, true), (2, false), (4, true)]
                .get(seed as usize % 15)
                .copied()
                .unwrap_or_default(),
            watcher: random.bool().then(|| Watcher::of(random.usize(..KEYS))),
            sim,
            clients: Clients::new(Catalogue::new(members, bytes, page_entries)),
            ballast: Ballast::default(),
            settings,
            atomic: atomic_clients::Clients::default(),
            anchor: 0,
            size,
            old_nodes_to_come: 0,
            episode: Episode::default(),
            tally: Tally::default(),
            events_seen: Vec::new(),
            notes: Vec::new(),
        };
        world.sim.sync_time = world.between(1, 30);
        if world.one_in(2) {
            world.sim.read_time = world.between(1, 30);
        }
        world.sim.network.refuses_connections = world.sim.random().bool();
        world.clients.history.stamp_spread = world.usual_spread();
        prepare(&mut world);
        let size = world.size;
        let (Config { routing, copies, min_copies, grace, .. }, (jitter, loss)) =
            (&world.settings, world.usual_network);
        world.note(format!(
            "{size} nodes, {routing} routing, {copies} copies (at least {min_copies}), grace {grace:?}, jitter {jitter:?}, loss {loss}"
        ));
        (0..size).for_each(|_| _ = world.add_host());
        world.set_usual_network();
        world
    }

    /// A random time between these many milliseconds.
    pub fn between(&mut self, shortest_ms: u64, longest_ms: u64) -> Duration {
        Duration::from_millis(self.sim.random().u64(shortest_ms..=longest_ms))
    }

    /// True once in this many times.
    pub fn one_in(&mut self, times: u8) -> bool {
        self.sim.random().u8(..times) == 0
    }

    /// Lets the clients work for a random time between these many milliseconds.
    pub fn work(&mut self, shortest_ms: u64, longest_ms: u64) {
        let end = self.sim.now() + self.between(shortest_ms, longest_ms);
        while self.sim.now() < end {
            match self.atomic.are_at_work() {
                true => self.atomic.ask_anything(&mut self.sim),
                false => self.clients.ask_anything(&mut self.sim),
            }
            // Squaring makes bursts, in which requests overlap.
            let gap = self.request_gap.mul_f64(3.0 * self.sim.random().f64().powi(2));
            self.sim.run_for(gap.min(end - self.sim.now()));
            self.clients.listen(&mut self.sim);
            self.watcher.iter_mut().for_each(|watcher| watcher.listen(&mut self.sim));
        }
    }

    pub fn has_disk(&self, host: HostId) -> bool {
        self.sim.config(host).has_disk
    }

    /// The running nodes but the anchor, in a random order.
    pub fn victims(&mut self) -> Vec<HostId> {
        let mut hosts = self.sim.running();
        hosts.retain(|it| *it != self.anchor);
        self.sim.random().shuffle(&mut hosts);
        hosts
    }

    pub fn victim(&mut self) -> Option<HostId> {
        self.victims().pop()
    }

    pub fn victim_with_disk(&mut self) -> Option<HostId> {
        self.victims().into_iter().find(|host| self.has_disk(*host))
    }

    /// Adds a line to the trace.
    pub fn note(&mut self, what: String) {
        self.note_at(self.sim.now(), what);
    }

    pub fn note_at(&mut self, time: Time, what: String) {
        self.notes.push((time, what));
    }

    /// Every fault of the run, with this episode's requests about `key`.
    pub fn trace(&self, key: Option<usize>) -> Vec<String> {
        let history = &self.clients.history;
        let held = |key: usize| {
            let set = describe(history.initial[key].iter().map(|version| version.standing));
            (history.began, format!("{} holds {set}", key_name(key)))
        };
        let requests = history.requests.iter().filter(|request| Some(request.key) == key);
        let mut lines: Vec<_> =
            key.map(held).into_iter().chain(self.notes.iter().cloned()).collect();
        lines.extend(requests.map(|request| (request.start, request.to_string())));
        lines.extend(self.watcher.iter().flat_map(|watcher| watcher.trace(key, history.began)));
        lines.sort_by_key(|(time, _)| *time);
        lines.into_iter().map(|(time, line)| format!("{:8.3}  {line}", seconds(time))).collect()
    }

    pub fn add_host(&mut self) -> HostId {
        let (settings, is_balanced) = (self.settings.clone(), self.is_balanced);
        let has_disk = self.sim.random().f64() >= self.memory_share || self.sim.host_count() == 0;
        let is_old = self.old_nodes_to_come > 0 && self.sim.host_count() > 0 && self.one_in(2);
        self.old_nodes_to_come -= usize::from(is_old);
        let is_late = self.zones.1 && self.one_in(4);
        let zone = self.pick_zone().filter(|_| !is_old && !is_late);
        let host = self.sim.join(self.anchor, |config| {
            let Config { address, id, seeds, .. } = config.clone();
            let id = id.filter(|_| !is_balanced);
            *config = Config {
                address,
                seeds,
                id,
                zone,
                has_disk,
                knows_atomic_keys: !is_old,
                ..settings
            };
        });
        if let Some(zone) = self.sim.config(host).zone.clone() {
            self.note(format!("host {host} is in zone {zone}"));
        }
        if !has_disk {
            self.note(format!("host {host} has no disk"));
        }
        if is_old {
            self.note(format!("host {host} is of release 0.1.0"));
        }
        self.set_usual_clock(host);
        host
    }

    pub fn pick_zone(&mut self) -> Option<Arc<str>> {
        let names = &["a", "b", "c", "d"][..self.zones.0];
        (!names.is_empty()).then(|| names[self.sim.random().usize(..names.len())].into())
    }

    pub fn usual_spread(&self) -> Duration {
        Duration::from_secs(if self.is_skewed { 2 * SMALL_SKEW_S as u64 } else { 0 })
    }

    pub fn set_usual_network(&mut self) {
        self.sim.network.heal();
        (self.sim.network.jitter, self.sim.network.loss) = self.usual_network;
    }

    pub fn set_usual_clock(&mut self, host: HostId) {
        let skew = host as i64 * 3 % (2 * SMALL_SKEW_S + 1) - SMALL_SKEW_S;
        self.sim.set_clock_error(host, if self.is_skewed { skew } else { 0 });
    }
}
