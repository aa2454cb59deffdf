//! The visits of a health check, made as the daemon makes them. The core judges.

use std::time::Duration;

use chordal_core::client::{Members, Operation, Outcome};
use chordal_core::wire::Message;
use chordal_core::{HealthCheck, Peer, Visit};

use crate::{Failed, HostId, Sim};

const STATUS_TIME: Duration = Duration::from_secs(2);
const REPAIR_TIME: Duration = Duration::from_secs(10);
const POLL_TIME: Duration = Duration::from_millis(2);

impl Sim {
    /// What `chordal ring` would say through `origin`.
    pub fn health_check(&mut self, origin: HostId) -> Result<Members, Failed> {
        let mut health_check = HealthCheck::new(self.client(origin).status()?);
        loop {
            match health_check.advance() {
                Visit::Status(peers) => {
                    let question = Operation::Status;
                    for (peer, outcome) in self.visit(origin, peers, &question, STATUS_TIME) {
                        let status = match outcome {
                            Ok(Outcome::Status(status)) => Ok(*status),
                            other => Err(format!("{other:?}")),
                        };
                        health_check.roll().record(peer, status);
                    }
                }
                Visit::Repair(peers) => {
                    let question = Operation::Repair;
                    for (peer, outcome) in self.visit(origin, peers, &question, REPAIR_TIME) {
                        outcome.err().inspect(|why| health_check.repair_failed(&peer, why));
                    }
                }
                Visit::Over(members) => return Ok(*members),
            }
        }
    }

    /// Asks all of `peers` at once.
    fn visit(
        &mut self,
        origin: HostId,
        peers: Vec<Peer>,
        question: &Operation,
        timeout: Duration,
    ) -> Vec<(Peer, Result<Outcome, String>)> {
        let mut ask = |peer: Peer| {
            let host = Sim::host_of(&peer).filter(|host| {
                self.node(*host).is_some()
                    && (*host == origin
                        || !self.network.is_blocked(origin, *host, &Message::default()))
            });
            (peer, host.map(|host| self.submit(host, timeout, question.clone())))
        };
        let requests: Vec<_> = peers.into_iter().map(&mut ask).collect();
        let deadline = self.now() + timeout;
        let mut await_outcome = |request| loop {
            match self.take_outcome(request) {
                Some((_, Outcome::Failure(failure))) => return Err(failure.message),
                Some((_, outcome)) => return Ok(outcome),
                None if self.now() > deadline => return Err("no answer".into()),
                None => self.run_for(POLL_TIME),
            }
        };
        let unreached = || Err("no connection".into());
        let outcomes = requests
            .into_iter()
            .map(|(peer, request)| (peer, request.map_or_else(unreached, &mut await_outcome)));
        outcomes.collect()
    }
}
