//! Which layer serves which request.

use chordal_atomic::MAX_WRITE_BYTES;
use chordal_ring::Query;
use chordal_store::Fallible;
use chordal_store::client::Ticket;

use super::broadcasts::Origin;
use super::layers::{Asker, Layers};
use crate::client::FailureKind::{Refused, Unavailable};
use crate::client::{Operation, Outcome, Status, Task};
use crate::wire::peer::Spread;

impl Layers {
    pub fn serve(&mut self, ticket: Ticket, operation: Operation) -> Fallible {
        let Layers { chord, store, atomic, out, random, .. } = self;
        let (request, around) = (ticket.request, chord.neighbourhood());
        match operation {
            Operation::Change(change) => store.change(ticket, change),
            Operation::Get(get) => store.get(ticket, get),
            Operation::Renew(renew) => store.renew(around, ticket, renew),
            Operation::Scan(scan) => store.scan(around, ticket, scan)?,
            Operation::Watch(watch) => store.watch(ticket, watch),
            Operation::Routed(routed)
                if let Some(Task::WatchPrefix(watch)) = routed.task.clone() =>
            {
                store.watch_prefix(ticket, watch)
            }
            Operation::Repair => store.run_anti_entropy(ticket),
            Operation::Leave => self.departure.request(self.now, out, chord, ticket),
            Operation::Lookup(target) => {
                let query =
                    Query::new(target, ticket.deadline).with_successors(self.identity.copies - 1);
                chord.find_successor(random, query.traced(), Asker::Client(request, target));
            }
            Operation::FixFingers => {
                chord.fix_fingers(random);
                out.reply(request, Outcome::Done);
            }
            Operation::Status => {
                let status = Box::new(self.status());
                self.out.reply(request, Outcome::Status(status));
            }
            Operation::Reopen => {
                out.reply(request, Outcome::Reopened(store.accept_loss(random, around)))
            }
            Operation::GiveWay if store.give_way(around) => out.reply(request, Outcome::Done),
            Operation::GiveWay => {
                let why =
                    "the node has met no other side of a split that outlasted the grace period";
                out.reply(request, Refused.because(why));
            }
            Operation::Jobs(jobs) if let Some(atomic) = atomic => {
                atomic.submit(request, ticket.deadline, jobs)
            }
            Operation::Order(order) if let Some(atomic) = atomic => {
                out.reply(request, Outcome::Done);
                atomic.obey(store.disk_mut(), order)?;
            }
            Operation::Jobs(_) | Operation::Order(_) => {
                out.reply(request, Refused.because("the node does not serve atomic keys"))
            }
            Operation::Broadcast(payload) if payload.len() > MAX_WRITE_BYTES => {
                out.reply(request, Refused.because("a broadcast may take 8 MiB"))
            }
            Operation::Broadcast(_) if around.is_none() => {
                out.reply(request, Unavailable.because("the node is not in a ring"))
            }
            Operation::Broadcast(payload) => {
                self.with_broadcasts(|broadcasts, sender, out, chord| {
                    let spread = Spread {
                        token: 0,
                        payload,
                        until: sender.me.id.into(),
                        patience_ms: u32::MAX,
                    };
                    broadcasts.begin(sender, out, chord, Origin::Client(request), spread)
                })
            }
            Operation::Batch(_) => {
                out.reply(request, Refused.because("taking a batch apart is the driver's job"))
            }
            Operation::Dismiss(id) if self.absences.dismiss(id) => {
                out.reply(request, Outcome::Done)
            }
            Operation::Dismiss(_) => {
                out.reply(request, Refused.because("no missing node has this id"))
            }
            Operation::HealthCheck
            | Operation::Routed(_)
            | Operation::AwaitMembers(_)
            | Operation::RollCall
            | Operation::RingActivity
            | Operation::OwnActivity
            | Operation::AcceptLoss
            | Operation::Groups(_) => {
                out.reply(
                    request,
                    Refused.because("visiting members and timing requests is the driver's job"),
                );
            }
        }
        Ok(())
    }

    fn status(&self) -> Status {
        let Layers { chord, store, identity, .. } = self;
        let mut around = chord.neighbourhood().cloned().unwrap_or_default();
        around.node = chord.me().clone();
        Status {
            missing: self.absences.missing(&around),
            member_data: self.member_data.clone(),
            around,
            ring: identity.ring.clone(),
            copies: identity.copies as u32,
            member: chord.neighbourhood().is_some(),
            routing: chord.routing(),
            store: store.status(),
            rival: store.rival().cloned(),
            clock_error_ms: store.clock_error_ms(),
            disk_error: store.disk_error().map(String::from),
            is_unreachable: chord.is_unreachable(),
            lacks_disk: store.lacks_disk(),
            atomic: self.atomic.as_ref().map(|atomic| atomic.status()),
        }
    }
}
