//! The clients: they make random requests, many at once, and write down what comes of them.

use std::collections::BTreeMap;
use std::time::Duration;

use chordal_core::client::{FailureKind, Outcome};
use chordal_core::{Position, RequestId};

use super::catalogue::{self, Catalogue};
use super::history::{
    Action, Ending, History, KEYS, Lifetime, Receipt, Request, Standing, VALUES, Values,
};
use crate::{HostId, Sim};

const PIPELINE: usize = 5;

pub(super) struct Clients {
    pub history: History,
    pub catalogue: Catalogue,
    in_flight: BTreeMap<RequestId, Flight>,
}

/// A request that has not ended. It may take many pages.
struct Flight {
    /// Its place in the history.
    index: usize,
    /// That of the node that has it.
    life: u32,
    timeout: Duration,
    /// What its pages so far come to.
    so_far: Option<Ending>,
}

impl Clients {
    pub fn new(catalogue: Catalogue) -> Clients {
        Clients { history: History::default(), catalogue, in_flight: BTreeMap::new() }
    }

    /// Makes a random request. Now and then another client wants the same key at the same moment,
    /// or a client sends several requests at once.
    pub fn ask_anything(&mut self, sim: &mut Sim) {
        let mut key = sim.random().usize(..KEYS);
        for _ in 0..if sim.random().u8(..6) == 0 { 2 } else { 1 } {
            let hosts = sim.running();
            let Some(host) = sim.random().choice(hosts) else { return };
            for _ in 0..if sim.random().u8(..12) == 0 { PIPELINE } else { 1 } {
                let timeout = Duration::from_millis(sim.random().u64(200..10_000));
                let action = any_action(sim);
                self.ask(sim, host, key, action, timeout);
                key = (key + usize::from(sim.random().u8(..4) == 0)) % KEYS;
            }
        }
    }

    pub fn ask(
        &mut self,
        sim: &mut Sim,
        host: HostId,
        key: usize,
        action: Action,
        timeout: Duration,
    ) {
        let (index, start) = (self.history.requests.len(), sim.now());
        self.history.requests.push(Request {
            host,
            key,
            action,
            start,
            deadline: start,
            end: None,
        });
        self.ask_for_page(sim, Flight { index, life: sim.life(host), timeout, so_far: None }, None);
    }

    /// A node can answer nothing while it is paused.
    pub fn allow_for_pause(&mut self, host: HostId, length: Duration) {
        for flight in self.in_flight.values() {
            let request = &mut self.history.requests[flight.index];
            if request.host == host {
                request.deadline = request.deadline + length;
            }
        }
    }

    /// Writes down the answers that have come, and asks for the pages that follow them.
    pub fn listen(&mut self, sim: &mut Sim) {
        for (id, mut flight) in std::mem::take(&mut self.in_flight) {
            let request = &mut self.history.requests[flight.index];
            let is_orphaned = sim.life(request.host) != flight.life;
            let Some((at, outcome)) = sim.take_outcome(id) else {
                if is_orphaned {
                    request.end = Some((sim.now(), Ending::Orphaned));
                } else {
                    self.in_flight.insert(id, flight);
                }
                continue;
            };
            let members = self.catalogue.members(request.key);
            match add_page(flight.so_far.take(), request.action, members, outcome) {
                (so_far, Some(next)) if at <= request.deadline => {
                    self.ask_for_page(sim, Flight { so_far: Some(so_far), ..flight }, Some(next));
                }
                (ending, _) => request.end = Some((at, ending)),
            }
        }
    }

    /// Runs until every request has ended, or should have.
    pub fn wait(&mut self, sim: &mut Sim) {
        self.listen(sim);
        while self
            .in_flight
            .values()
            .any(|it| sim.now() <= self.history.requests[it.index].deadline)
        {
            sim.run_for(Duration::from_millis(50));
            self.listen(sim);
        }
        self.in_flight.clear();
    }

    fn ask_for_page(&mut self, sim: &mut Sim, flight: Flight, from: Option<Position>) {
        let request = &mut self.history.requests[flight.index];
        request.deadline = sim.awake_at(request.host) + flight.timeout;
        let operation = self.catalogue.operation(request.key, request.action, from);
        self.in_flight.insert(sim.submit(request.host, flight.timeout, operation), flight);
    }
}

fn any_action(sim: &mut Sim) -> Action {
    let (now, random) = (sim.now(), sim.random());
    let mut one = || 1 << random.usize(..VALUES.len());
    let (first, second) = (one(), one());
    let values = Values(if random.u8(..4) == 0 { first | second } else { first });
    let ttl = Duration::from_millis(random.u64(500..20_000));
    let lifetime = match random.u8(..12) {
        0 => Lifetime::For(ttl),
        1 => Lifetime::Until(now + ttl),
        _ => Lifetime::Permanent,
    };
    match random.u8(..100) {
        0..27 => Action::Insert(values, lifetime),
        27..36 => Action::Remove(values),
        36..42 => Action::Set(values, lifetime),
        42..45 => Action::Delete,
        45..47 => Action::Renew(Some(ttl)),
        47..49 => Action::Renew(None),
        49..53 => Action::GetOneCopy,
        53..55 => Action::Scan { keys_only: random.bool() },
        55 => {
            [Action::Lookup, Action::Status, Action::Repair, Action::FixFingers][random.usize(..4)]
        }
        _ => Action::Get,
    }
}

/// What a request comes to with one more page, and where the next begins. `members` are all that its set may have.
fn add_page(
    so_far: Option<Ending>,
    action: Action,
    members: &[bytes::Bytes],
    outcome: Outcome,
) -> (Ending, Option<Position>) {
    match (outcome, so_far) {
        (Outcome::Receipt(page), so_far) => {
            let (copies, synced) = (page.copies, page.copies - page.unsynced);
            let receipt = match so_far {
                Some(Ending::Acknowledged(it)) => {
                    Receipt { copies: copies.min(it.copies), synced: synced.min(it.synced), ..it }
                }
                _ => Receipt { copies, synced, stamp: page.stamp },
            };
            (Ending::Acknowledged(receipt), page.next)
        }
        (Outcome::Listing(page), _)
            if action == (Action::Scan { keys_only: true }) && !page.sets.is_empty() =>
        {
            (Ending::Listed, None)
        }
        (Outcome::Listing(page), so_far) => {
            let mut set = match so_far {
                Some(Ending::Read(set)) => set,
                _ => vec![Standing::Absent; members.len()],
            };
            catalogue::enter(&mut set, members, &page);
            (Ending::Read(set), page.next)
        }
        (Outcome::Failure(failure), None | Some(Ending::Read(_)))
            if failure.kind != FailureKind::Unknown =>
        {
            (Ending::Undone(failure.message), None)
        }
        (Outcome::Failure(failure), _) => (Ending::Unknown(failure.message), None),
        _ => (Ending::Answered, None),
    }
}
