//! Where each message goes, and how a turn's items become messages.

use chordal_ring::{Destination, Peer};
use chordal_store::{Disk, Fallible};

use super::Atomic;
use crate::protocol::messages::{Declined, Hint, Item, Kind, Message, Request, unpack_jobs};
use crate::protocol::outbox::Recipient;
use crate::protocol::raft_messages::{Call, RaftMessage};
use crate::raft::Gap;
use crate::replica::Replica;
use crate::{GroupId, Output, Position, VoterId};

/// A message that has grown to this takes no more items.
const MESSAGE_BYTES: usize = 128 << 10;
/// A sender that is behind is told of no more groups than this at a time.
const MAX_HINTS: usize = 4;

impl Atomic {
    /// A message has come.
    pub fn receive(&mut self, disk: &mut Disk, peer: &Peer, message: Message) -> Fallible {
        self.has_news = true;
        self.note_disk_state(disk);
        let Message { space, from, to, .. } = message;
        if space.is_some_and(|it| self.identity.forgotten.contains(&it)) || from == self.env.me {
            return Ok(());
        }
        match (self.identity.space, space) {
            (None, Some(_)) => {
                self.identity.space = space;
                self.identity.save(disk);
            }
            (Some(own), Some(other)) if own != other => {
                self.rival = Some((other, self.env.now));
                return Ok(());
            }
            _ => {}
        }
        if self.directory.heard(&self.env, peer, &message) {
            self.reconsider();
        }
        // A disk that has replaced another must not speak for it.
        let is_for_me = to.is_none_or(|it| it == self.env.me);
        if !is_for_me {
            self.out.send(from, Kind::Hello(false));
        }
        for kind in message.items.into_iter().filter_map(|it| it.kind).filter(Kind::is_valid) {
            match kind {
                Kind::Request(Request { group, .. }) if !is_for_me => self
                    .out
                    .send(from, Kind::Declined(Declined { group, voter: to.unwrap_or_default() })),
                Kind::Raft(_) if !is_for_me => {}
                kind => self.take(disk, from, kind)?,
            }
        }
        Ok(())
    }

    /// Takes the items that this node has sent to itself.
    pub(super) fn take_own_messages(&mut self, disk: &mut Disk) -> Fallible {
        for (leader, group, receipts) in std::mem::take(&mut self.out.committed) {
            self.coordinator.committed(&self.env, &mut self.out, leader, group, &receipts);
        }
        for me in [Recipient::Voter(self.env.me), Recipient::Node(self.env.peer.clone())] {
            for kind in self.out.unsent.remove(&me).unwrap_or_default() {
                self.take(disk, self.env.me, kind)?;
            }
        }
        Ok(())
    }

    pub(super) fn send_messages(&mut self, disk: &Disk) {
        let (env, is_mute) = (&self.env, !disk.has_synced(self.mute_until));
        for (recipient, kinds) in std::mem::take(&mut self.out.unsent) {
            let (destination, to) = match &recipient {
                Recipient::Voter(voter) => {
                    let peer = self.directory.peer_of(env, *voter).cloned();
                    (peer.map(Destination::Peer), Some(*voter))
                }
                Recipient::Node(peer) => (Some(Destination::Peer(peer.clone())), None),
                Recipient::Seed(address) => (Some(Destination::Address(address.clone())), None),
            };
            if to == Some(env.me) || recipient == Recipient::Node(env.peer.clone()) {
                self.out.unsent.insert(recipient, kinds);
                self.has_news = true;
                continue;
            }
            let Some(destination) = destination.filter(|_| !is_mute) else { continue };
            let mut kinds = kinds.into_iter().peekable();
            while kinds.peek().is_some() {
                let (mut items, mut bytes) = (Vec::with_capacity(kinds.len().min(64)), 0);
                while let Some(kind) = kinds.next_if(|_| bytes < MESSAGE_BYTES) {
                    bytes += kind.bytes();
                    items.push(Item { kind: Some(kind) });
                }
                let (has_disk, is_leaving) = (env.config.has_disk, env.is_leaving);
                let message = Message {
                    space: self.identity.space,
                    from: env.me,
                    to,
                    has_disk,
                    is_leaving,
                    items,
                };
                self.out.outputs.push_back(Output::Send(destination.clone(), message));
            }
        }
    }

    fn take(&mut self, disk: &mut Disk, from: VoterId, kind: Kind) -> Fallible {
        let Atomic { env, random, out, replicas, catch_up, coordinator, identity, .. } = self;
        match kind {
            Kind::Raft(message) => self.raft_message_came(disk, from, message),
            Kind::Request(request) => return self.request_came(disk, from, request),
            Kind::Answers(answers) => coordinator.answered(env, out, from, answers),
            Kind::Declined(Declined { group, voter }) => {
                coordinator.lose_leaders(group.span, |it| it == voter)
            }
            Kind::Where(position) => self.say_where(from, position),
            Kind::Hint(hint) => self.hint_came(disk, from, hint),
            Kind::Hello(true) => out.send(from, Kind::Hello(false)),
            Kind::Hello(false) => {}
            Kind::Fetch(fetch) => {
                match replicas.touch(fetch.group).filter(|it| !it.state.is_tainted) {
                    Some(replica) => replica.serve_fetch(env, out, disk, from, fetch),
                    None => {
                        out.send(from, Kind::NoCopy(fetch.token));
                        self.tell_of_successors(from, fetch.group);
                    }
                }
            }
            Kind::Tail(tail) => {
                if let Some((ancestor, wanted)) = catch_up.tail_came(env, replicas, tail) {
                    self.follow_raft(disk, ancestor);
                    self.fetch_if_lacking(from, wanted);
                }
            }
            Kind::Page(page) => {
                if let Some(id) = catch_up.page_came(env, random, out, disk, replicas, *page) {
                    if let Some(Replica { raft, .. }) = replicas.get(id) {
                        self.directory.introduce(&raft.group);
                        raft.poke(out, from);
                    }
                    self.follow_raft(disk, id);
                }
            }
            Kind::NoCopy(refused) => catch_up.cancel(replicas, |_, token| token == refused),
            Kind::Propose(proposal) => {
                let is_pledged = self.founding.proposal_came(env, disk, identity, &proposal);
                out.send(
                    from,
                    if is_pledged { Kind::Pledge(proposal) } else { Kind::Hello(false) },
                );
            }
            Kind::Pledge(pledge) => {
                let space = self.founding.pledge_came(env, identity, pledge);
                space.into_iter().for_each(|space| self.found(disk, space));
            }
        }
        Ok(())
    }

    fn raft_message_came(&mut self, disk: &mut Disk, from: VoterId, message: RaftMessage) {
        let id = message.group;
        let is_call = matches!(message.call, Some(Call::Append(_) | Call::RequestVote(_)));
        match self.replicas.touch(id).filter(|it| !it.state.is_tainted) {
            Some(replica) => {
                if replica.raft.receive(&self.env, &mut self.out, from, message) == Gap::NeedsCopy {
                    self.catch_up.want(&self.env, &mut self.random, id, from);
                }
                self.follow_raft(disk, id);
            }
            None if is_call => {
                self.fetch_if_lacking(from, id);
                self.tell_of_successors(from, id);
            }
            None => {}
        }
    }

    fn request_came(&mut self, disk: &Disk, from: VoterId, request: Request) -> Fallible {
        let Atomic { env, out, .. } = self;
        let group = request.group;
        if let Some(Replica { raft, leader: Some(leader), .. }) = self.replicas.touch(group)
            && leader.is_open(raft)
        {
            return leader.serve(env, out, disk, raft, from, request);
        }
        out.send(from, Kind::Declined(Declined { group, voter: env.me }));
        let first = unpack_jobs(request.jobs).next();
        self.say_where(from, first.map_or(group.span.first(), |(_, job)| job.position));
        Ok(())
    }

    /// Answers with the highest generation that it knows.
    fn say_where(&mut self, to: VoterId, position: Position) {
        let own = self.replicas.newest_at(position).map(Replica::id);
        let heard_of = self
            .coordinator
            .group_at(position)
            .filter(|it| own.is_none_or(|own| it.id.supersedes(own)));
        let hint = match (heard_of, own.and_then(|id| self.replicas.touch(id))) {
            (Some(group), _) => Some(Hint { group: group.clone(), ..Hint::default() }),
            (None, Some(replica)) => {
                replica.raft.wake(&self.env, &mut self.out);
                Some(replica.hint())
            }
            (None, None) => None,
        };
        self.has_news = true;
        self.out.send(to, hint.map_or(Kind::Hello(false), Kind::Hint));
    }

    fn tell_of_successors(&mut self, to: VoterId, id: GroupId) {
        let later = self.replicas.overlapping(id.span).filter(|it| it.id().supersedes(id));
        later.take(MAX_HINTS).for_each(|replica| self.out.send(to, Kind::Hint(replica.hint())));
    }

    fn hint_came(&mut self, disk: &mut Disk, from: VoterId, hint: Hint) {
        let Atomic { env, random, out, replicas, .. } = self;
        let (id, is_voter) = (hint.group.id, hint.group.has(env.me));
        self.directory.introduce(&hint.group);
        self.coordinator.learn(env, out, from, &hint);
        if hint.leads_in.is_some() && !is_voter && hint.learner != Some(env.me) {
            replicas.passed_over(env, random, out, disk, id);
            self.has_news = true;
        } else if hint.holds && is_voter {
            self.fetch_if_lacking(from, id);
        }
    }

    fn fetch_if_lacking(&mut self, source: VoterId, id: GroupId) {
        if self.replicas.may_start(id) && !self.is_closed {
            self.catch_up.want(&self.env, &mut self.random, id, source);
        }
    }

    /// A seal takes effect at once, since the next item may be for a successor.
    fn follow_raft(&mut self, disk: &mut Disk, id: GroupId) {
        let Atomic { env, random, out, .. } = self;
        if self.replicas.touch(id).is_some_and(|it| it.follow_raft(env, random, out)) {
            self.succeed(disk, id);
        }
    }
}
