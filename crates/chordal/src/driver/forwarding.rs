//! Getting a routed request to the member that it is for. The node calls on that as a client would, and
//! so knows whether a request that has failed was begun. Only one that was not is tried again.

use std::sync::Arc;
use std::time::Duration;

use chordal_core::client::{Ask, Operation, Outcome, Routed, Task};
use chordal_core::limits::{self, MAX_WATCHES};
use chordal_core::{Neighbourhood, Node, Peer, Segment};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::handler::Handling;
use crate::base::budget::Budget;
use crate::base::call::{Call, Caller, call, reply_with};
use crate::base::tasks::Tasks;
use crate::net::{self, Transport};
use crate::{Error, ErrorKind, Id};

/// A change of owner passes in a few round trips.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Forwarding {
    handling: Arc<Handling>,
    courier: Arc<Courier>,
    /// It changes with the node's lists, and begins at random.
    generation: watch::Sender<u64>,
    list_changes: u64,
    waiting: Budget,
    tasks: Tasks,
}

struct Courier {
    transport: Transport,
    /// Calls this node.
    own: Caller,
    /// By address.
    others: Mutex<HashMap<Arc<str>, Caller>>,
    max_connections: usize,
}

impl Forwarding {
    pub fn new(
        handling: Arc<Handling>,
        transport: Transport,
        own: Caller,
        max_connections: usize,
        tasks: Tasks,
    ) -> Forwarding {
        let courier =
            Arc::new(Courier { transport, own, others: Mutex::default(), max_connections });
        let (generation, waiting) =
            (watch::Sender::new(fastrand::u64(..)), Budget::new(MAX_WATCHES));
        Forwarding { handling, courier, generation, list_changes: 0, waiting, tasks }
    }

    pub fn follow_lists(&mut self, core: &Node) {
        if std::mem::replace(&mut self.list_changes, core.list_changes()) != self.list_changes {
            self.generation.send_modify(|it| *it = it.wrapping_add(1));
        }
    }

    /// Returns a call that is for the core.
    pub fn take(&self, core: &Node, call: Call) -> Option<Call> {
        let (around, deadline) = (core.neighbourhood(), call.deadline);
        match &call.operation {
            &Operation::AwaitMembers(known) => {
                let mut generation = self.generation.subscribe();
                self.serve(call, async move {
                    _ = timeout_at(deadline, generation.wait_for(|it| *it != known)).await;
                    Ok(Outcome::Generation(*generation.borrow()))
                });
            }
            Operation::Routed(routed) => {
                let is_own = around
                    .and_then(Neighbourhood::owned)
                    .is_some_and(|it| it.contains(routed.target));
                match &routed.task {
                    Some(Task::Ask(ask)) if let Err(why) = check(ask, routed.target) => {
                        _ = call.reply.send(why.to_wire())
                    }
                    // One that finds the handler busy is tried again, as if for another node.
                    Some(Task::Ask(ask))
                        if is_own && (routed.is_passed_on || self.handling.has_room_for(ask)) =>
                    {
                        self.handling.answer(ask.clone(), call.reply)
                    }
                    Some(Task::WatchPrefix(_)) if is_own => return Some(call),
                    None => {
                        _ = call.reply.send(
                            Error::refused("the node does not know this kind of request").to_wire(),
                        )
                    }
                    _ if routed.is_passed_on => {
                        _ = call
                            .reply
                            .send(Error::unavailable("the key's owner is changing").to_wire())
                    }
                    _ => {
                        let listed = around
                            .and_then(|it| Segment::in_a_row(it, routed.target, 1)?.replicas.pop());
                        let routed = Routed { is_passed_on: true, ..Routed::clone(routed) };
                        self.serve(call, self.courier.clone().deliver(routed, listed, deadline));
                    }
                }
            }
            _ => return Some(call),
        }
        None
    }

    fn serve(
        &self,
        Call { reply, .. }: Call,
        work: impl Future<Output = Result<Outcome, Error>> + Send + 'static,
    ) {
        let Some(place) = self.waiting.try_take(1) else {
            return drop(
                reply
                    .send(Error::unavailable("the node has too many requests in flight").to_wire()),
            );
        };
        self.tasks.spawn(reply_with(reply, place, work));
    }
}

fn check(ask: &Ask, target: Id) -> Result<(), Error> {
    limits::check_key(&ask.key).map_err(Error::too_large)?;
    let is_its_id = Id::of(&ask.key) == target;
    is_its_id.then_some(()).ok_or_else(|| Error::refused("the request's id is not that of its key"))
}

impl Courier {
    /// `owner` spares the first lookup.
    async fn deliver(
        self: Arc<Self>,
        routed: Routed,
        mut owner: Option<Peer>,
        deadline: Instant,
    ) -> Result<Outcome, Error> {
        let mut pause = FIRST_PAUSE;
        loop {
            let owner = match owner.take() {
                Some(owner) => owner,
                None => call!(self.own, Operation::Lookup(routed.target), deadline => Route)?.owner,
            };
            match self
                .caller_for(&owner)
                .call(Operation::Routed(Box::new(routed.clone())), deadline)
                .await
            {
                // A try with too little time left would end with its outcome unknown.
                Err(error)
                    if error.kind() == ErrorKind::Unavailable
                        && Instant::now() + pause + LONGEST_PAUSE < deadline =>
                {
                    sleep(pause).await
                }
                result => return result,
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// A connection that is let go stays open for the calls that it has.
    fn caller_for(&self, peer: &Peer) -> Caller {
        let mut others = self.others.lock();
        if others.len() >= self.max_connections && !others.contains_key(&peer.address) {
            others.extract_if(|_, _| true).next();
        }
        let connect = || net::client(self.transport.clone(), [&peer.address]);
        others.entry(peer.address.clone()).or_insert_with(connect).clone()
    }
}
