//! A settled ring on a topology.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use chordal_core::client::TableKind;
use chordal_core::{Config, Id, Routing, Timing};

use super::bare::Bare;
use super::driver::Driver;
use super::setup::{ExperimentError, Progress, Setup};
use crate::oracle::Truth;
use crate::{HostId, Sim};

/// How much of an experiment's time goes into joining, and then into filling the tables.
const JOINED: f64 = 0.1;
const SETTLED: f64 = 0.6;
/// In a ring this small, the lists alone find any id in a few hops.
const FIRST_WAVE: usize = 128;
/// It takes the nodes of one site some rounds to come to choose the same neighbours.
const NEIGHBOUR_ROUNDS: u32 = 4;

pub(super) struct Testbed<'a, D = Bare> {
    pub driver: D,
    pub setup: &'a Setup,
    /// Independent of the driver's, which each routing draws on differently.
    pub random: fastrand::Rng,
    /// All that have ever started.
    pub nodes: BTreeMap<Id, HostId>,
    /// By host.
    pub ids: Vec<Id>,
    pub timing: Timing,
    /// The same for every node.
    pub config: Config,
    /// By host: where it is in the topology.
    places: Rc<RefCell<Vec<u16>>>,
    salt: u64,
}

impl<'a, D: Driver> Testbed<'a, D> {
    /// With no node yet.
    pub fn new(setup: &'a Setup, driver: impl FnOnce(u64) -> D) -> Self {
        let mut random =
            fastrand::Rng::with_seed(setup.seed ^ (setup.nodes as u64).rotate_left(32));
        let (mut driver, places) =
            (driver(random.u64(..)), Rc::new(RefCell::new(Vec::<u16>::new())));
        let (topology, known) = (setup.topology.clone(), places.clone());
        driver.network().delay = Box::new(move |from, to| {
            let places = known.borrow();
            topology.delay(places[from].into(), places[to].into())
        });
        driver.network().jitter = Duration::ZERO;

        let mut config =
            Config { stores: false, knows_atomic_keys: false, copies: 1, ..Config::new("") };
        config.set_network(setup.network);
        let timing = &mut config.timing;
        // An operator would set the timeouts so that no live node is taken for dead.
        timing.retry = timing.retry.max(setup.topology.longest_round_trip() / (timing.tries - 1));
        if let Some(period) = setup.stabilise {
            (timing.stabilize, timing.fix_fingers, timing.probe) = (period, period * 4, period * 8);
        }
        (config.routing, config.custom_routing) = (setup.routing, setup.custom_routing.clone());
        (config.bits, config.successors, config.cache) =
            (setup.bits, setup.successors, setup.cache);
        config.extra_parts = setup.with.clone();
        let (nodes, ids, salt) = (BTreeMap::new(), Vec::new(), random.u64(..));
        Testbed { driver, setup, random, nodes, ids, timing: config.timing, config, places, salt }
    }

    /// The setup's nodes join, and settle. Only then are messages lost.
    pub fn settled(mut self, progress: Progress) -> Result<Self, ExperimentError> {
        self.setup.check_ids(self.setup.nodes)?;
        let mut ids = BTreeSet::new();
        while ids.len() < self.setup.nodes {
            ids.insert(self.random_id());
        }
        // A routing that is not ours may need the tables of a ring to fill those of a joiner.
        let is_gradual = self.setup.custom_routing.is_some();
        let doublings =
            if is_gradual { ids.len().div_ceil(FIRST_WAVE).next_power_of_two().ilog2() } else { 0 };
        for wave in (1..=doublings).rev() {
            self.join_all(ids.iter().copied().step_by(1 << wave).collect());
            self.driver.run_for(self.timing.patience() * 10);
        }
        self.join_all(ids);
        // Taking turns sets a node's clock back a little, which a routing of the user's own may not expect.
        if !is_gradual {
            self.driver.take_turns();
        }
        self.settle(progress)?;
        if self.setup.loss > 0.0 {
            self.driver.end_turns();
            self.driver.network().loss = self.setup.loss;
        }
        Ok(self)
    }

    /// Each joins through its successor, in the order of their ids, while messages take no time.
    /// What it has measured is then cleared.
    pub fn join_all(&mut self, ids: BTreeSet<Id>) {
        let delay =
            std::mem::replace(&mut self.driver.network().delay, Box::new(|_, _| Duration::ZERO));
        let first = self.ids.len();
        let mut ids = ids.into_iter().peekable();
        while let Some(id) = ids.next() {
            if !self.nodes.contains_key(&id) {
                // A new ring's lists are put right in one wave, which the last joiner sets off.
                let host = self.ids.len();
                let is_confined = first == 0 && ids.peek().is_some();
                self.driver.confine(is_confined.then_some([host.saturating_sub(1), host, 0]));
                self.start(id, self.owner(id));
                self.driver.run_for(Duration::ZERO);
            }
        }
        self.driver.network().delay = delay;
        (first..self.ids.len()).for_each(|host| self.driver.clear_table(host));
    }

    pub fn random_id(&mut self) -> Id {
        Id::from_bytes(std::array::from_fn(|_| self.random.u8(..))).truncated(self.setup.bits)
    }

    /// No two nodes are ever given the same id.
    pub fn unused_id(&mut self) -> Result<Id, ExperimentError> {
        self.setup.check_ids(self.nodes.len() + 1)?;
        loop {
            let id = self.random_id();
            if !self.nodes.contains_key(&id) {
                return Ok(id);
            }
        }
    }

    /// Starts a node that joins through `seed`, or founds the ring. Its place and its capacity follow from its id.
    pub fn start(&mut self, id: Id, seed: Option<HostId>) -> HostId {
        let mut random = fastrand::Rng::with_seed(self.salt ^ id.to_number(64).reverse_bits());
        let (capacity, place) = (random.u32(1..=1000), random.usize(..self.setup.topology.hosts()));
        let seeds = Vec::from_iter(seed.map(Sim::address));
        let config = Config { id: Some(id), seeds, capacity, ..self.config.clone() };
        if let Some(&host) = self.nodes.get(&id) {
            self.driver.restart(host, config);
            return host;
        }
        self.places.borrow_mut().push(place as u16);
        let host = self.driver.start(config);
        self.ids.push(id);
        self.nodes.insert(id, host);
        host
    }

    /// Runs until the lists and fingers are right, and the other tables have had time to fill.
    pub fn settle(&mut self, progress: Progress) -> Result<(), ExperimentError> {
        for step in 0..10 {
            progress(JOINED + (SETTLED - JOINED) * f64::from(step) / 10.0);
            self.driver.run_for(self.timing.fix_fingers.max(self.timing.patience() * 15) / 10);
        }
        if self.config.for_ring().has_neighbours() {
            self.driver.run_for(self.timing.fix_fingers * NEIGHBOUR_ROUNDS);
        }
        let limit = self.driver.now() + self.timing.patience() * 300 + self.timing.fix_fingers;
        while !self.is_right() {
            if self.driver.now() > limit {
                return Err(ExperimentError("the ring did not settle".into()));
            }
            self.driver.run_for(self.timing.patience());
        }
        progress(SETTLED);
        Ok(())
    }

    /// The bytes a second that each node sends while nobody asks for anything, over one longest
    /// period of upkeep. The ring is young and its rounds still a little frequent, so this errs high.
    pub fn idle_upkeep(&mut self) -> f64 {
        let (before, window) = (self.driver.network().traffic().bytes, self.timing.fix_fingers);
        self.driver.count_traffic(true);
        self.driver.run_for(window);
        self.driver.count_traffic(false);
        (self.driver.network().traffic().bytes - before) as f64
            / window.as_secs_f64()
            / self.nodes.len() as f64
    }

    pub fn is_member(&self, host: HostId) -> bool {
        self.driver.neighbourhood(host).is_some()
    }

    /// The true owner: the first member at or after `id`.
    pub fn owner(&self, id: Id) -> Option<HostId> {
        self.nodes
            .range(id..)
            .chain(&self.nodes)
            .map(|(_, host)| *host)
            .find(|host| self.is_member(*host))
    }

    /// In the order of their ids.
    pub fn members(&self) -> Vec<HostId> {
        self.nodes.values().copied().filter(|host| self.is_member(*host)).collect()
    }

    /// How many distinct other nodes a member's routing may choose from, on average.
    pub fn mean_entries(&self) -> f64 {
        let members = self.members();
        let entries = members.iter().map(|host| {
            BTreeSet::from_iter(self.driver.routing(*host).entries.iter().map(|it| it.peer.id))
                .len()
        });
        entries.sum::<usize>() as f64 / members.len().max(1) as f64
    }

    /// Whether every node is a member, with the lists and the fingers that the sorted ids dictate.
    fn is_right(&self) -> bool {
        let peer = |host: &HostId| Some((self.driver.neighbourhood(*host)?.node.clone(), *host));
        let Some(truth) = self.nodes.values().map(peer).collect::<Option<_>>().map(Truth::among)
        else {
            return false;
        };
        let has_fingers =
            self.setup.routing != Routing::Fast && self.setup.custom_routing.is_none();
        let length = self.config.list_length().min(self.nodes.len() - 1);
        self.nodes.iter().all(|(&id, &host)| {
            let others = || truth.from(id).map(|(peer, _)| peer).filter(|it| it.id != id);
            let has_lists = self.driver.neighbourhood(host).is_some_and(|around| {
                around.successors.peers.iter().eq(others().take(length))
                    && around.predecessors.peers.iter().eq(others().rev().take(length))
            });
            let has_its_fingers = || {
                let entries = self.driver.routing(host).entries;
                let fingers = entries.iter().filter(|it| it.kind == TableKind::Finger);
                fingers.map(|it| &it.peer).eq(truth.fingers(id, self.setup.bits))
            };
            has_lists && (!has_fingers || has_its_fingers())
        })
    }
}
