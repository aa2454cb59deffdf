//! What a client asks of a node, and what it gets.

use bytes::Bytes;
use chordal_atomic::{Job, JobResult, Order, SpaceId, Standing};
pub use chordal_ring::routing_messages::{Rule, Trail};
use chordal_ring::{Id, IdArc, Neighbourhood, Peer};
pub use chordal_ring::{RoutingStatus, TableEntry, TableKind};
use chordal_store::Page;
use chordal_store::client::Reply;
pub use chordal_store::client::{
    Brief, Change, Changes, Cursor, Failure, FailureKind, Get, Lifetime, Listing, Receipt, Renew,
    Scan, Set, StoreStatus, Value, Watch,
};

/// A request.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// Write a key.
    Change(Change),
    /// Give its values another lifetime.
    Renew(Renew),
    /// Read it.
    Get(Get),
    /// Read or write several. It is answered with [`Outcome::Briefs`], and is for a driver to
    /// [take apart](crate::Node::request_all).
    Batch(Operations),
    /// Read a page of the ring.
    Scan(Scan),
    /// Wait for changes to a key.
    Watch(Watch),
    /// Find the owner of an id. It is answered with [`Outcome::Route`].
    Lookup(Id),
    /// Describe the node.
    Status,
    /// Begin a round of upkeep of the routing table now.
    FixFingers,
    /// Run a round of anti-entropy: fetch whatever the other replicas have and the node lacks.
    Repair,
    /// Hand off all data and stop.
    Leave,
    /// Visit every member. It is answered with [`Outcome::Members`].
    HealthCheck,
    /// The same, but only ask each for its status.
    RollCall,
    /// Stop naming the missing node with this id.
    Dismiss(Id),
    /// What have clients lately asked of all members? It is answered with [`Outcome::Activity`].
    RingActivity,
    /// And of this node?
    OwnActivity,
    /// Have every member reopen its lost arcs. It is answered with [`Outcome::Reopened`].
    AcceptLoss,
    /// Reopen this node's lost arcs. It is answered with [`Outcome::Reopened`].
    Reopen,
    /// Have this side of a split that outlasted the grace period join the other.
    GiveWay,
    /// Run programs on atomic keys, each by itself. It is answered with [`Outcome::JobResults`].
    Jobs(Vec<Job>),
    /// Visit every member about its atomic keys. It is answered with [`Outcome::Standings`].
    Groups(GroupCommand),
    /// Do what such a visit has found to be this node's part.
    Order(Order),
    /// Have every member [hear](crate::Output::Heard) this, at most once. It is answered with [`Outcome::Answers`].
    Broadcast(Bytes),
    /// Have one member do something. Getting it there is a driver's job.
    Routed(Box<Routed>),
    /// Wait until the members may have changed since this [`Outcome::Generation`].
    AwaitMembers(u64),
}

/// Something for one member to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Routed {
    /// It is for the owner of this id.
    pub target: Id,
    /// It comes from another node, and is to go no further.
    pub is_passed_on: bool,
    /// Absent if it is of a kind that a later release has.
    pub task: Option<Task>,
}

/// What a [`Routed`] request is.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// It is answered with [`Outcome::Answers`], which has one.
    Ask(Ask),
    /// Wait for changes to the node's own copies of the keys that start with the watch's.
    WatchPrefix(Watch),
}

/// A request for the handler of a node's program.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    /// The key that it is about.
    pub key: Bytes,
    /// What it says.
    pub payload: Bytes,
}

/// What an operator asks about a ring's atomic keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupCommand {
    /// Only say how they stand.
    List,
    /// Found them, unless there are some.
    Init,
    /// Replace the groups that have no majority. The answer has only those, as they stood.
    Force,
    /// Drop this one of two spaces.
    Forget(SpaceId),
}

/// Requests that are made together. Each succeeds or fails by itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Operations {
    /// Read each of these keys by quorum, from its start.
    Gets(Vec<Bytes>),
    /// Write each.
    Changes(Vec<Change>),
}

impl Operations {
    /// How many there are.
    pub fn count(&self) -> usize {
        match self {
            Self::Gets(keys) => keys.len(),
            Self::Changes(changes) => changes.len(),
        }
    }

    /// About how many bytes they take on the wire.
    pub fn size(&self) -> usize {
        match self {
            Self::Gets(keys) => keys.iter().map(Bytes::len).sum(),
            Self::Changes(changes) => changes.iter().map(size_of_change).sum(),
        }
    }
}

fn size_of_change(Change { key, insert, remove, .. }: &Change) -> usize {
    key.len() + insert.iter().chain(remove).map(|value| value.len() + 2).sum::<usize>()
}

/// How a request has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Badly.
    Failure(Failure),
    /// A write is done.
    Receipt(Receipt),
    /// A read is.
    Listing(Listing),
    /// A batch is. A read without a result is to be made alone.
    Briefs(Vec<Option<Result<Brief, Failure>>>),
    /// A raw read is.
    Page(Page),
    /// A watch has news, or has waited long enough.
    Changes(Changes),
    /// A lookup has found the owner.
    Route(Route),
    /// The node's account of itself.
    Status(Box<Status>),
    /// What a health check has found.
    Members(Box<Members>),
    /// The hottest keys, and the slowest requests.
    Activity(Activity),
    /// These arcs are open again, without their lost keys.
    Reopened(Vec<IdArc>),
    /// What has come of each job.
    JobResults(Vec<JobResult>),
    /// How each span of the atomic keys stands.
    Standings(Vec<Standing>),
    /// What those who have heard a broadcast in time have said, in no order.
    Answers(Vec<Bytes>),
    /// A number that changes whenever the members may have.
    Generation(u64),
    /// It is done, and there is no more to say.
    Done,
}

/// Where an id lives.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The first live node at or after it.
    pub owner: Peer,
    /// The true owner, and the nodes that keep it. Empty while the owner's lists are changing.
    pub replicas: Vec<Peer>,
    /// The true owner is not among those that keep it, as may be with zones.
    pub owner_keeps_none: bool,
    /// How the lookup got there.
    pub trail: Trail,
}

/// A node's account of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The node, with its lists if it is a member.
    pub around: Neighbourhood,
    /// The name of its ring.
    pub ring: String,
    /// How many nodes keep each key.
    pub copies: u32,
    /// Whether it is in the ring, and not joining or leaving.
    pub member: bool,
    /// Its routing table.
    pub routing: RoutingStatus,
    /// Its data.
    pub store: StoreStatus,
    /// A node that this one has been split from for longer than the grace period.
    pub rival: Option<Peer>,
    /// How far its clock is ahead of its peers', if they disagree.
    pub clock_error_ms: Option<i64>,
    /// Why it cannot use its disk.
    pub disk_error: Option<String>,
    /// Its peers accept its connections, and nothing comes back.
    pub is_unreachable: bool,
    /// It has no disk, in a ring that has had a member with one.
    pub lacks_disk: bool,
    /// Absent if its release has no atomic keys.
    pub atomic: Option<chordal_atomic::Status>,
    /// All that it knows of in its ring, in id order.
    pub missing: Vec<Missing>,
    /// What its program tells the others of itself.
    pub member_data: Bytes,
}

/// A member that has gone without leaving.
#[derive(Clone, Debug, PartialEq)]
pub struct Missing {
    /// The node.
    pub peer: Peer,
    /// When it was dropped, in milliseconds since 1970.
    pub since_ms: u64,
}

/// What clients have lately asked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    /// Hottest first.
    pub hot: Vec<HotKey>,
    /// Slowest first.
    pub slow: Vec<SlowRequest>,
    /// The members that have not said.
    pub silent: Vec<Peer>,
}

/// A key that is much asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct HotKey {
    /// 0 for the sets.
    pub database: u32,
    /// The key.
    pub key: Bytes,
    /// How often it is read.
    pub reads_per_s: f32,
    /// And written.
    pub writes_per_s: f32,
}

/// A request that took long.
#[derive(Clone, Debug, PartialEq)]
pub struct SlowRequest {
    /// The node that took it.
    pub node: Peer,
    /// 0 for the sets.
    pub database: u32,
    /// Its first key.
    pub key: Bytes,
    /// What it did.
    pub operation: String,
    /// From its arrival to its reply.
    pub took_us: u64,
    /// In milliseconds since 1970.
    pub ended_at_ms: u64,
    /// Whether the ring could not serve it.
    pub has_failed: bool,
}

/// The members of a ring.
#[derive(Clone, Debug, PartialEq)]
pub struct Members {
    /// In id order.
    pub members: Vec<Member>,
    /// Why the ring is not settled. Absent when it is.
    pub unsettled: Option<String>,
    /// Those that have gone without leaving.
    pub missing: Vec<Missing>,
    /// Those that are listed, and have not answered.
    pub silent: Vec<Peer>,
    /// The fewest complete copies of any arc. Release 0.1.0 does not say.
    pub copies: Option<u32>,
    /// In a ring with zones: the arcs whose majority one zone could take with it.
    pub exposed: Vec<IdArc>,
    /// How each span of the atomic keys stands.
    pub standings: Vec<Standing>,
}

/// One of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// The node.
    pub peer: Peer,
    /// How many of its keys have a visible value.
    pub keys: u64,
    /// As [`Status::is_ready`].
    pub ready: bool,
    /// What is wrong with it, and will not pass by itself.
    pub trouble: Option<String>,
    /// As [`Status::member_data`].
    pub data: Bytes,
}

impl Operation {
    /// Whether it asks for a page of values.
    pub fn is_read(&self) -> bool {
        match self {
            Self::Jobs(jobs) => jobs.iter().all(|job| !job.is_write),
            _ => matches!(self, Self::Get(_) | Self::Scan(_) | Self::Batch(Operations::Gets(_))),
        }
    }

    /// Whether it changes some key.
    pub fn is_write(&self) -> bool {
        match self {
            Self::Jobs(_) => !self.is_read(),
            Self::Routed(_) => !self.is_watch(),
            _ => matches!(
                self,
                Self::Change(_) | Self::Renew(_) | Self::Batch(Operations::Changes(_))
            ),
        }
    }

    /// Whether it changes nothing, so that it may be put to another node if one fails.
    pub fn is_question(&self) -> bool {
        self.is_read()
            || matches!(self, Self::Routed(_) | Self::AwaitMembers(_) if self.is_watch())
            || matches!(self, Self::Watch(_) | Self::Lookup(_) | Self::Status | Self::HealthCheck)
            || matches!(
                self,
                Self::RollCall | Self::RingActivity | Self::Groups(GroupCommand::List)
            )
    }

    /// Whether it takes a visit to every member, which is a driver's job.
    pub fn visits_all(&self) -> bool {
        matches!(
            self,
            Self::HealthCheck
                | Self::RollCall
                | Self::RingActivity
                | Self::AcceptLoss
                | Self::Groups(_)
        )
    }

    /// Whether it waits for changes, and so is in flight for long while costing little.
    pub fn is_watch(&self) -> bool {
        match self {
            Self::Jobs(jobs) => matches!(&jobs[..], [job] if job.wait_ms > 0),
            Self::Routed(routed) => matches!(routed.task, Some(Task::WatchPrefix(_))),
            _ => matches!(self, Self::Watch(_) | Self::AwaitMembers(_)),
        }
    }

    /// About how many bytes it takes on the wire.
    pub fn size(&self) -> usize {
        let place =
            |from: &Option<chordal_store::Position>| from.as_ref().map_or(0, |it| it.key.len());
        match self {
            Self::Change(change) => size_of_change(change),
            Self::Get(Get { key, from, .. }) | Self::Renew(Renew { key, from, .. }) => {
                key.len() + place(from)
            }
            Self::Scan(Scan { from, prefix, .. }) => {
                place(from) + prefix.as_ref().map_or(0, |it| it.len())
            }
            Self::Batch(operations) => operations.size(),
            Self::Watch(watch) => watch.key.len(),
            Self::Broadcast(payload) => payload.len(),
            Self::Routed(routed) if let Some(Task::Ask(ask)) = &routed.task => {
                ask.key.len() + ask.payload.len()
            }
            Self::Jobs(jobs) => jobs.iter().map(|job| job.program.len()).sum(),
            _ => 0,
        }
    }
}

impl Status {
    /// Whether the node is well, and counts for all the keys that it keeps. Every readiness check goes by this.
    pub fn is_ready(&self) -> bool {
        self.member && self.store.covering && self.disk_error.is_none() && !self.is_unreachable
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Outcome {
        Outcome::Failure(failure)
    }
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Outcome {
        match reply {
            Reply::Failure(failure) => Outcome::Failure(failure),
            Reply::Receipt(receipt) => Outcome::Receipt(receipt),
            Reply::Listing(listing) => Outcome::Listing(listing),
            Reply::Page(page) => Outcome::Page(page),
            Reply::Changes(changes) => Outcome::Changes(changes),
            Reply::Done => Outcome::Done,
        }
    }
}
