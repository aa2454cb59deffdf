//! Requests and their outcomes, to and from `client.proto`.

use chordal_atomic::{JobResult, Order};

use super::convert::{Encodes, numbered, structs, variants};
use super::generated::client as wire;
use super::generated::client::brief::Result as WireResult;
use super::generated::client::job_results::each::Result as WireJobResult;
use super::generated::client::reply::Outcome as WireOutcome;
use super::generated::client::request::Operation as WireOperation;
use crate::client::{self as plain, Brief, GroupCommand, Operation, Operations, Outcome};

structs! {
    wire::Change = plain::Change { key, clear, insert, remove, lifetime, wants_stamp }
    wire::Renew = plain::Renew { key, from, ttl_ms }
    wire::Get = plain::Get { key, from, one_copy, raw, at_most, blank }
    wire::Scan = plain::Scan { from, prefix, keys_only, local }
    wire::Watch = plain::Watch { key, cursor }
    wire::Routed = plain::Routed { target, is_passed_on, task }
    wire::routed::Ask = plain::Ask { key, payload }
    wire::Cursor = plain::Cursor { feed, number }

    wire::Failure = plain::Failure { kind, message }
    wire::Receipt = plain::Receipt { changed, copies, unsynced, stamp, next }
    wire::Listing = plain::Listing { sets, next, wall_ms, unlisted }
    wire::listing::Set = plain::Set { key, values }
    wire::listing::Value = plain::Value { bytes, expires_at_ms }
    wire::Changes = plain::Changes { cursor, records, must_read, wall_ms, has_more }
    wire::Route = plain::Route { owner, replicas, trail, owner_keeps_none }
    wire::Status = plain::Status {
        around, ring, copies, member, routing, store, rival, clock_error_ms, disk_error,
        is_unreachable, lacks_disk, atomic, missing, member_data
    }
    wire::Missing = plain::Missing { peer, since_ms }
    wire::Activity = plain::Activity { hot, slow, silent }
    wire::activity::HotKey = plain::HotKey { database, key, reads_per_s, writes_per_s }
    wire::activity::SlowRequest = plain::SlowRequest {
        node, database, key, operation, took_us, ended_at_ms, has_failed
    }
    wire::RoutingStatus = plain::RoutingStatus {
        routing, entries, super_node, cached, cache_hits, lookups, hops
    }
    wire::TableEntry = plain::TableEntry { peer, kind, round_trip_us, start }
    wire::StoreStatus = plain::StoreStatus {
        keys, covering, handing_over = handing_off, lost, transfers, records_pulled = records_fetched, arcs_behind,
        behind
    }
    wire::Members = plain::Members { members, unsettled, missing, silent, copies, exposed, standings }
    wire::members::Member = plain::Member { peer, keys, ready, trouble, data }
}

variants!(wire::routed::Task = plain::Task { Ask = Ask, WatchPrefix = WatchPrefix });
variants!(wire::change::Lifetime = plain::Lifetime { TtlMs = TtlMs, ExpiresAtMs = ExpiresAtMs });

// The default is `Unknown`, so a later release's kind does not pass for "nothing was done".
numbered!(wire::failure::Kind = plain::FailureKind { Unknown, Refused, Unavailable });
numbered!(wire::table_entry::Kind = plain::TableKind { Finger, Borrowed, Neighbour, Listed, Near });

impl Encodes<Option<Result<Brief, plain::Failure>>> for wire::Brief {
    fn of(plain: Option<Result<Brief, plain::Failure>>) -> Self {
        let values = |values| WireResult::Values(wire::brief::Values { values });
        let result = plain.map(|result| match result {
            Err(failure) => WireResult::Failure(Encodes::of(failure)),
            Ok(Brief::Nothing) => values(Vec::new()),
            Ok(Brief::Value(value)) => values(vec![value]),
            Ok(Brief::Values(several)) => values(several),
            Ok(Brief::Written { changed, copies, unsynced }) => {
                WireResult::Receipt(Encodes::of(plain::Receipt {
                    changed,
                    copies,
                    unsynced,
                    ..Default::default()
                }))
            }
        });
        Self { result }
    }

    fn plain(self) -> Option<Result<Brief, plain::Failure>> {
        self.result.map(|result| match result {
            WireResult::Failure(failure) => Err(failure.plain()),
            WireResult::Receipt(receipt) => Ok(Brief::of_receipt(&receipt.plain())),
            WireResult::Values(it) => Ok(Brief::of_values(it.values.into_iter())),
        })
    }
}

impl Encodes<JobResult> for wire::job_results::Each {
    fn of(plain: JobResult) -> Self {
        let failed = |failure| WireJobResult::Failure(Encodes::of(failure));
        Self { result: plain.transpose().map(|it| it.map_or_else(failed, WireJobResult::Done)) }
    }

    fn plain(self) -> JobResult {
        match self.result {
            Some(WireJobResult::Failure(failure)) => Err(failure.plain()),
            Some(WireJobResult::Done(result)) => Ok(Some(result)),
            None => Ok(None),
        }
    }
}

impl From<Operation> for WireOperation {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Change(it) => Self::Change(Encodes::of(it)),
            Operation::Renew(it) => Self::Renew(Encodes::of(it)),
            Operation::Get(it) => Self::Get(Encodes::of(it)),
            Operation::Batch(Operations::Gets(keys)) => Self::Gets(wire::Gets { keys }),
            Operation::Batch(Operations::Changes(it)) => {
                Self::Changes(wire::ManyChanges { changes: Encodes::of(it) })
            }
            Operation::Scan(it) => Self::Scan(Encodes::of(it)),
            Operation::Watch(it) => Self::Watch(Encodes::of(it)),
            Operation::Lookup(target) => Self::Lookup(wire::Lookup { target: target.into() }),
            Operation::Status => Self::Status(wire::GetStatus {}),
            Operation::FixFingers => Self::FixFingers(wire::FixFingers {}),
            Operation::Repair => Self::Repair(wire::Repair {}),
            Operation::Leave => Self::Leave(wire::Leave {}),
            Operation::HealthCheck => Self::Census(wire::Census { is_quick: None }),
            Operation::RollCall => Self::Census(wire::Census { is_quick: Some(true) }),
            Operation::Dismiss(id) => Self::Dismiss(id.into()),
            Operation::RingActivity => Self::RingActivity(()),
            Operation::OwnActivity => Self::OwnActivity(()),
            Operation::AcceptLoss => Self::AcceptLoss(wire::AcceptLoss {}),
            Operation::Reopen => Self::Reopen(wire::Reopen {}),
            Operation::GiveWay => Self::GiveWay(wire::GiveWay {}),
            Operation::Jobs(jobs) => Self::Jobs(wire::Jobs { jobs }),
            Operation::Groups(GroupCommand::List) => Self::ListGroups(()),
            Operation::Groups(GroupCommand::Init) => Self::Init(()),
            Operation::Groups(GroupCommand::Force) => Self::Force(()),
            Operation::Groups(GroupCommand::Forget(space)) => Self::Forget(wire::Forget { space }),
            Operation::Order(Order::Found) => Self::Found(()),
            Operation::Order(Order::Force(rescue)) => Self::Rescue(rescue),
            Operation::Order(Order::Forget(space)) => Self::DropSpace(space),
            Operation::Broadcast(payload) => Self::Broadcast(payload),
            Operation::Routed(routed) => Self::Routed(Encodes::of(*routed)),
            Operation::AwaitMembers(generation) => Self::AwaitMembers(generation),
        }
    }
}

impl From<WireOperation> for Operation {
    fn from(operation: WireOperation) -> Self {
        match operation {
            WireOperation::Change(it) => Self::Change(it.plain()),
            WireOperation::Renew(it) => Self::Renew(it.plain()),
            WireOperation::Get(it) => Self::Get(it.plain()),
            WireOperation::Gets(it) => Self::Batch(Operations::Gets(it.keys)),
            WireOperation::Changes(it) => Self::Batch(Operations::Changes(it.changes.plain())),
            WireOperation::Scan(it) => Self::Scan(it.plain()),
            WireOperation::Watch(it) => Self::Watch(it.plain()),
            WireOperation::Lookup(it) => Self::Lookup(it.target.plain()),
            WireOperation::Status(_) => Self::Status,
            WireOperation::FixFingers(_) => Self::FixFingers,
            WireOperation::Repair(_) => Self::Repair,
            WireOperation::Leave(_) => Self::Leave,
            WireOperation::Census(it) if it.is_quick() => Self::RollCall,
            WireOperation::Census(_) => Self::HealthCheck,
            WireOperation::Dismiss(id) => Self::Dismiss(id.into()),
            WireOperation::RingActivity(()) => Self::RingActivity,
            WireOperation::OwnActivity(()) => Self::OwnActivity,
            WireOperation::AcceptLoss(_) => Self::AcceptLoss,
            WireOperation::Reopen(_) => Self::Reopen,
            WireOperation::GiveWay(_) => Self::GiveWay,
            WireOperation::Jobs(it) => Self::Jobs(it.jobs),
            WireOperation::ListGroups(()) => Self::Groups(GroupCommand::List),
            WireOperation::Init(()) => Self::Groups(GroupCommand::Init),
            WireOperation::Force(()) => Self::Groups(GroupCommand::Force),
            WireOperation::Forget(it) => Self::Groups(GroupCommand::Forget(it.space)),
            WireOperation::Found(()) => Self::Order(Order::Found),
            WireOperation::Rescue(rescue) => Self::Order(Order::Force(rescue)),
            WireOperation::DropSpace(space) => Self::Order(Order::Forget(space)),
            WireOperation::Broadcast(payload) => Self::Broadcast(payload),
            WireOperation::Routed(routed) => Self::Routed(Box::new(routed.plain())),
            WireOperation::AwaitMembers(generation) => Self::AwaitMembers(generation),
        }
    }
}

impl From<Outcome> for WireOutcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Failure(it) => Self::Failure(Encodes::of(it)),
            Outcome::Receipt(it) => Self::Receipt(Encodes::of(it)),
            Outcome::Listing(it) => Self::Listing(Encodes::of(it)),
            Outcome::Briefs(it) => Self::Briefs(wire::Briefs { each: Encodes::of(it) }),
            Outcome::Page(it) => Self::Page(Encodes::of(it)),
            Outcome::Changes(it) => Self::Changes(Encodes::of(it)),
            Outcome::Route(it) => Self::Route(Encodes::of(it)),
            Outcome::Status(it) => Self::Status(Encodes::of(it)),
            Outcome::Members(it) => Self::Members(Encodes::of(it)),
            Outcome::Reopened(arcs) => Self::Reopened(wire::Reopened { arcs: Encodes::of(arcs) }),
            Outcome::JobResults(it) => Self::JobResults(wire::JobResults { each: Encodes::of(it) }),
            Outcome::Standings(standings) => Self::Standings(wire::Standings { standings }),
            Outcome::Answers(each) => Self::Answers(wire::Answers { each }),
            Outcome::Activity(it) => Self::Activity(Encodes::of(it)),
            Outcome::Generation(it) => Self::Generation(it),
            Outcome::Done => Self::Done(wire::Done {}),
        }
    }
}

impl From<WireOutcome> for Outcome {
    fn from(outcome: WireOutcome) -> Self {
        match outcome {
            WireOutcome::Failure(it) => Self::Failure(it.plain()),
            WireOutcome::Receipt(it) => Self::Receipt(it.plain()),
            WireOutcome::Listing(it) => Self::Listing(it.plain()),
            WireOutcome::Briefs(it) => Self::Briefs(it.each.plain()),
            WireOutcome::Page(it) => Self::Page(it.plain()),
            WireOutcome::Changes(it) => Self::Changes(it.plain()),
            WireOutcome::Route(it) => Self::Route(it.plain()),
            WireOutcome::Status(mut it) => {
                // A later release may have kinds of entry that this one cannot name.
                it.routing.entries.retain(|entry| wire::table_entry::Kind::is_valid(entry.kind));
                Self::Status(it.plain())
            }
            WireOutcome::Members(it) => Self::Members(it.plain()),
            WireOutcome::Reopened(it) => Self::Reopened(it.arcs.plain()),
            WireOutcome::JobResults(it) => Self::JobResults(it.each.plain()),
            WireOutcome::Standings(it) => Self::Standings(it.standings),
            WireOutcome::Answers(it) => Self::Answers(it.each),
            WireOutcome::Activity(it) => Self::Activity(it.plain()),
            WireOutcome::Generation(it) => Self::Generation(it),
            WireOutcome::Done(_) => Self::Done,
        }
    }
}
