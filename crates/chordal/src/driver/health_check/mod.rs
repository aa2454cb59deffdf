//! The visits of a health check: the node calls on every member as a client would. The core judges.

mod groups;

use std::sync::Arc;
use std::time::Duration;

use chordal_core::client::{Activity, Members, Operation, Outcome, Status};
use chordal_core::{IdArc, Peer, Roll, Visit};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::slow_requests::slowest;
use crate::Error;
use crate::base::budget::Budget;
use crate::base::call::{Call, Caller, call, reply_with};
use crate::base::hot_keys::hottest;
use crate::base::last_visit::LastVisit;
use crate::base::tasks::Tasks;
use crate::net::{self, Transport};

/// A member that takes longer than this to give its status has not "just answered".
const STATUS_TIME: Duration = Duration::from_secs(2);
/// Each health check has connections of its own, so few run at once, and not many more wait.
const RUNNING_AT_ONCE: usize = 2;
const MAX_WAITING: usize = 256;
const LOSS_POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct HealthCheck {
    transport: Transport,
    /// Calls this node.
    caller: Caller,
    visits_at_once: usize,
    running: Budget,
    waiting: Budget,
    last_survey: Arc<LastVisit<Box<Members>>>,
}

impl HealthCheck {
    pub fn new(transport: Transport, caller: Caller, visits_at_once: usize) -> HealthCheck {
        let (running, waiting) = (Budget::new(RUNNING_AT_ONCE), Budget::new(MAX_WAITING));
        HealthCheck {
            transport,
            caller,
            visits_at_once,
            running,
            waiting,
            last_survey: Arc::default(),
        }
    }

    /// Serves a request that takes a visit to every member.
    pub fn begin(&self, tasks: &Tasks, call: Call) {
        let Call { operation, deadline, reply, .. } = call;
        let Some(place) = self.waiting.try_take(1) else {
            return drop(
                reply.send(Error::unavailable("too many are asking about the ring").to_wire()),
            );
        };
        let (health_check, asked_at) = (self.clone(), Instant::now());
        let work = async move {
            let _running = health_check.running.take(1).await;
            match operation {
                Operation::AcceptLoss => {
                    health_check.accept_loss(deadline).await.map(Outcome::Reopened)
                }
                Operation::Groups(command) => {
                    health_check.groups(command, deadline).await.map(Outcome::Standings)
                }
                Operation::RollCall => {
                    health_check.survey(asked_at, deadline).await.map(Outcome::Members)
                }
                Operation::RingActivity => {
                    health_check.activity(deadline).await.map(Outcome::Activity)
                }
                _ => health_check.members(deadline).await.map(Outcome::Members),
            }
        };
        tasks.spawn(reply_with(reply, place, work));
    }

    /// Those who have waited together share one, since every watch of the members asks after each change.
    async fn survey(&self, asked_at: Instant, deadline: Instant) -> Result<Box<Members>, Error> {
        let visit = async {
            let (me, roll) = self.call_the_roll(deadline).await?;
            Ok(roll.members(&me, roll.judge().err()))
        };
        self.last_survey.no_older_than(asked_at.elapsed(), visit).await
    }

    /// An arc is called lost only after a search for its holders, so this goes on until none can be.
    async fn accept_loss(&self, deadline: Instant) -> Result<Vec<IdArc>, Error> {
        let mut arcs = Vec::new();
        loop {
            let (me, roll) = self.call_the_roll(deadline).await?;
            for status in roll.statuses() {
                let caller = self.caller_for(&me, &status.around.node);
                arcs.extend(call!(caller, Operation::Reopen, deadline => Reopened)?);
            }
            match roll.judge_sets() {
                Ok(()) => break,
                Err(why) if Instant::now() + LOSS_POLL * 4 >= deadline => {
                    return Err(Error::unavailable(format!(
                        "the ring did not settle in time: {why}"
                    )));
                }
                Err(_) => tokio::time::sleep(LOSS_POLL).await,
            }
        }
        arcs.sort_by_key(|arc| (arc.after, arc.through));
        // Replicas of one arc report it cut up in different ways.
        arcs.dedup_by(|next, last| {
            let is_joined = last.contains(next.after) || next.after == last.after;
            if is_joined && !last.contains(next.through) {
                last.through = next.through;
            }
            is_joined
        });
        Ok(arcs)
    }

    async fn members(&self, deadline: Instant) -> Result<Box<Members>, Error> {
        let own = status(&self.caller, deadline).await?;
        let (me, mut health_check) = (own.around.node.clone(), chordal_core::HealthCheck::new(own));
        loop {
            match health_check.advance() {
                Visit::Status(peers) => self.visit(&me, peers, health_check.roll(), deadline).await,
                Visit::Repair(peers) => {
                    if let Err((peer, error)) = self.repair(&me, peers, deadline).await {
                        health_check.repair_failed(&peer, &error.to_string());
                    }
                }
                Visit::Over(members) => return Ok(members),
            }
        }
    }

    async fn activity(&self, deadline: Instant) -> Result<Activity, Error> {
        let (me, roll) = self.call_the_roll(deadline).await?;
        let members = roll.members(&me, None);
        let mut all = Activity { silent: members.silent, ..Activity::default() };
        let peers = Vec::from_iter(members.members.into_iter().map(|it| it.peer));
        let (me, deadline) = (&me, deadline.min(Instant::now() + STATUS_TIME));
        let visits = stream::iter(peers).map(|peer| async move {
            (call!(self.caller_for(me, &peer), Operation::OwnActivity, deadline => Activity), peer)
        });
        let mut visits = visits.buffered(self.visits_at_once);
        while let Some((answer, peer)) = visits.next().await {
            match answer {
                Ok(Activity { hot, slow, .. }) => _ = (all.hot.extend(hot), all.slow.extend(slow)),
                Err(_) => all.silent.push(peer),
            }
        }
        Ok(Activity { hot: hottest(all.hot), slow: slowest(all.slow), ..all })
    }

    /// Follows the lists outward from this node.
    async fn call_the_roll(&self, deadline: Instant) -> Result<(Peer, Roll), Error> {
        let own = status(&self.caller, deadline).await?;
        let (me, mut roll) = (own.around.node.clone(), Roll::new(own));
        while let Some(peers) = Some(roll.unvisited()).filter(|peers| !peers.is_empty()) {
            self.visit(&me, peers, &mut roll, deadline).await;
        }
        Ok((me, roll))
    }

    async fn visit(&self, me: &Peer, peers: Vec<Peer>, roll: &mut Roll, deadline: Instant) {
        let visits = stream::iter(peers)
            .map(|peer| async move { (status(&self.caller_for(me, &peer), deadline).await, peer) });
        let mut visits = visits.buffer_unordered(self.visits_at_once);
        while let Some((answer, peer)) = visits.next().await {
            roll.record(peer, answer.map_err(|error| error.to_string()));
        }
    }

    async fn repair(
        &self,
        me: &Peer,
        peers: Vec<Peer>,
        deadline: Instant,
    ) -> Result<(), (Peer, Error)> {
        let repairs = stream::iter(peers).map(Ok).try_for_each_concurrent(
            self.visits_at_once,
            |peer| async move {
                let repaired =
                    call!(self.caller_for(me, &peer), Operation::Repair, deadline => Done);
                repaired.map(drop).map_err(|error| (peer, error))
            },
        );
        repairs.await
    }

    /// The status of another node.
    pub async fn status_at(&self, address: &str) -> Result<Status, Error> {
        status(&net::client(self.transport.clone(), [address]), Instant::now() + STATUS_TIME).await
    }

    fn caller_for(&self, me: &Peer, peer: &Peer) -> Caller {
        if peer == me {
            self.caller.clone()
        } else {
            net::client(self.transport.clone(), [&peer.address])
        }
    }
}

async fn status(caller: &Caller, deadline: Instant) -> Result<Status, Error> {
    call!(caller, Operation::Status, deadline.min(Instant::now() + STATUS_TIME) => Status)
        .map(|status| *status)
}
