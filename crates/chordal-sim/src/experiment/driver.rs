//! What an experiment needs of whatever runs its nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use chordal_core::client::{Operation, Outcome, RoutingStatus, Trail};
use chordal_core::{Config, Id, Neighbourhood, Peer, RequestId, Time};

use crate::network::Network;
use crate::{HostId, Sim};

/// A lookup that has ended, with its owner's answer if one came in time.
pub(super) type Ended = (RequestId, Option<(Peer, Trail)>);

pub(super) trait Driver {
    fn now(&self) -> Time;
    fn network(&mut self) -> &mut Network;
    /// Starts a node on the next host.
    fn start(&mut self, config: Config) -> HostId;
    /// Starts a node again where it has stopped, with what its disk has.
    fn restart(&mut self, host: HostId, config: Config);
    fn crash(&mut self, host: HostId);
    fn leave(&mut self, host: HostId, patience: Duration);
    fn clear_table(&mut self, host: HostId);
    fn suspend_upkeep(&mut self);
    /// From now on, messages to any but these hosts may be lost.
    fn confine(&mut self, _hosts: Option<[HostId; 3]>) {}
    /// From now on the nodes may [take turns](super::round_robin). No message may be on its way.
    fn take_turns(&mut self) {}
    /// Events are in order of time again, as they must be for anything but [`run_for`](Self::run_for).
    fn end_turns(&mut self) {}
    /// From now on, the network's traffic is to be counted, or need not be.
    fn count_traffic(&mut self, _is_wanted: bool) {}
    fn neighbourhood(&self, host: HostId) -> Option<&Neighbourhood>;
    fn routing(&self, host: HostId) -> RoutingStatus;
    fn look_up(&mut self, host: HostId, timeout: Duration, target: Id) -> RequestId;
    /// A lookup that has ended in the last step.
    fn next_ended(&mut self) -> Option<Ended>;
    /// Handles the next event and returns true, or finds none before `limit` and moves time there.
    fn step(&mut self, limit: Time) -> bool;

    fn run_for(&mut self, length: Duration) {
        let end = self.now() + length;
        while self.step(end) {}
    }
}

/// Whole nodes, for experiments that store data.
pub(super) struct Storing {
    pub sim: Sim,
    /// The outcomes of all requests but lookups.
    outcomes: Vec<(RequestId, Outcome)>,
    lookups: BTreeSet<RequestId>,
}

impl Storing {
    pub fn new(seed: u64) -> Storing {
        let mut sim = Sim::new(seed);
        // The protocol tests see to that, and here it would only cost time.
        sim.checks_invariants = false;
        Storing { sim, outcomes: Vec::new(), lookups: Default::default() }
    }

    /// Of all requests but lookups, which must have been taken.
    pub fn take_outcomes(&mut self) -> impl Iterator<Item = (RequestId, Outcome)> + use<> {
        while self.next_ended().is_some() {}
        std::mem::take(&mut self.outcomes).into_iter()
    }
}

impl Driver for Storing {
    fn now(&self) -> Time {
        self.sim.now()
    }

    fn network(&mut self) -> &mut Network {
        &mut self.sim.network
    }

    fn start(&mut self, config: Config) -> HostId {
        self.sim.start(|it| *it = Config { address: it.address.clone(), ..config })
    }

    fn restart(&mut self, host: HostId, config: Config) {
        self.sim.restart(host, |it| it.seeds = config.seeds);
    }

    fn crash(&mut self, host: HostId) {
        self.sim.crash(host);
    }

    fn leave(&mut self, host: HostId, patience: Duration) {
        self.sim.submit(host, patience, Operation::Leave);
    }

    fn clear_table(&mut self, host: HostId) {
        self.sim.clear_table(host);
    }

    fn suspend_upkeep(&mut self) {
        self.sim.suspend_upkeep();
    }

    fn neighbourhood(&self, host: HostId) -> Option<&Neighbourhood> {
        self.sim.node(host)?.neighbourhood()
    }

    fn routing(&self, host: HostId) -> RoutingStatus {
        self.sim.node(host).map(|it| it.routing()).unwrap_or_default()
    }

    fn look_up(&mut self, host: HostId, timeout: Duration, target: Id) -> RequestId {
        let request = self.sim.submit(host, timeout, Operation::Lookup(target));
        self.lookups.insert(request);
        request
    }

    fn next_ended(&mut self) -> Option<Ended> {
        loop {
            let (request, _, outcome) = self.sim.next_outcome()?;
            match (self.lookups.remove(&request), outcome) {
                (true, Outcome::Route(route)) => {
                    return Some((request, Some((route.owner, route.trail))));
                }
                (true, _) => return Some((request, None)),
                (false, outcome) => self.outcomes.push((request, outcome)),
            }
        }
    }

    fn step(&mut self, limit: Time) -> bool {
        self.sim.step(limit)
    }
}
