//! Who is beside me? Joining, leaving, and keeping the successor and predecessor lists right.
//!
//! This file hands each input to the phase that the node is in, and ends each step by dropping the
//! dead and publishing the lists. Beside the paper, read [`joiner`] and [`member`].
//!
//! Left out: finding an id on the ring. This module asks for that with [`Notice::LookUpSelf`].

mod contacts;
mod detector;
mod eviction;
pub(crate) mod id_allocator;
pub(crate) mod joiner;
mod lists;
pub(crate) mod member;
mod merge;
mod notice;
mod reachability;

use std::collections::VecDeque;

use self::contacts::Contacts;
use self::id_allocator::IdAllocator;
use self::joiner::{Background, Joiner, Next};
use self::member::Member;
pub(crate) use self::notice::Notice;
use self::reachability::Reachability;
use crate::membership_messages::{Message, Role};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{Broken, Event, Id, Neighbourhood, Peer, Rng, Time};

/// What a node has had to do with a ring before this start.
#[derive(Debug)]
pub enum History {
    /// Nothing.
    New,
    /// It was a member, and [remembered](Event::Remember) these peers.
    Member(Vec<Peer>),
    /// It has left the ring of these peers.
    Left(Vec<Peer>),
}

pub(crate) struct Membership {
    phase: Phase,
    contacts: Contacts,
    reachability: Reachability,
    /// As of the last tick.
    is_unreachable: bool,
    id_allocator: IdAllocator,
    notices: VecDeque<Notice>,
}

/// ```text
/// Joining --create or join--> Member --leave--> Departed
///    ^-------------------rejoin---------------------'
/// ```
enum Phase {
    Joining(Joiner),
    Member(Box<Member>),
    Departed,
}

impl Membership {
    pub fn new(env: &Env, history: History, needs_id: bool) -> Membership {
        let (background, remembered) = match history {
            History::New => (Background::New, Vec::new()),
            History::Member(peers) => (Background::Returning, peers),
            History::Left(peers) => (Background::Left, peers),
        };
        Membership {
            phase: Phase::Joining(Joiner::new(env, background, needs_id)),
            contacts: Contacts::new(env, remembered),
            reachability: Reachability::default(),
            is_unreachable: false,
            id_allocator: IdAllocator::new(Time::NEVER),
            notices: VecDeque::new(),
        }
    }

    /// The lists, while the node is a member.
    pub fn around(&self) -> Option<&Neighbourhood> {
        match &self.phase {
            Phase::Member(member) => Some(member.around()),
            _ => None,
        }
    }

    pub fn has_departed(&self) -> bool {
        matches!(self.phase, Phase::Departed)
    }

    /// Whether its peers accept its connections, and yet nothing gets to it.
    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable
    }

    pub fn remembered(&self) -> Vec<Peer> {
        self.contacts.all_remembered()
    }

    /// Someone who is probably a member, for a departed node to send its lookups through.
    pub fn recent_peer(&self, env: &Env, random: &mut Rng) -> Option<Peer> {
        self.contacts.recent(env, random)
    }

    pub fn poll_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn deadline(&self, env: &Env) -> Time {
        match &self.phase {
            _ if env.is_upkeep_suspended => Time::NEVER,
            Phase::Joining(joiner) => joiner.deadline(),
            Phase::Member(member) => member.deadline().min(self.contacts.deadline()),
            Phase::Departed => Time::NEVER,
        }
    }

    pub fn tick(&mut self, env: &Env, random: &mut Rng, out: &mut Outbox) {
        let is_unreachable = self.reachability.is_unreachable(env) && !self.has_departed();
        if !std::mem::replace(&mut self.is_unreachable, is_unreachable) && is_unreachable {
            out.report(Event::Unreachable);
            // The ring is dropping it.
            self.notices.push_back(Notice::Displaced);
            let neighbours = self.around().iter().flat_map(|it| it.others()).cloned().collect();
            self.reachability.cut_off_from(neighbours);
        }
        match &mut self.phase {
            _ if env.is_upkeep_suspended => {}
            Phase::Joining(joiner) => {
                let awaits_answer = self.reachability.awaits_answer(env);
                if joiner.tick(env, out, &self.contacts, awaits_answer) == Next::Create {
                    self.notices.extend((!joiner.is_returning()).then_some(Notice::Founded));
                    self.enter(env, out, Member::create(env, random));
                }
            }
            Phase::Member(member) => {
                member.tick(env, random, out, is_unreachable);
                self.contacts.tick(env, random, out, member.around());
            }
            Phase::Departed => {}
        }
        self.pass_on_changes(env, out);
    }

    /// Returns the node's new id, if the message has brought it one.
    pub fn receive(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        from: Peer,
        message: Message,
    ) -> Option<Id> {
        let has_my_id = from.id == env.me.id && from != env.me;
        if matches!(message, Message::Neighbours(_) | Message::Unchanged) {
            self.reachability.in_touch_with(&from);
        }
        match (&mut self.phase, message) {
            (_, Message::Probe) => out.send(&from, Message::ProbeReply(self.role())),
            (_, Message::Goodbye { missing }) => {
                self.gone(env, out, &from);
                // Nodes that leave at once may all have to stay, and must then find each other.
                if !self.has_departed() {
                    self.contacts.forget(&from);
                }
                self.contacts.inherit(env, missing);
            }

            (Phase::Joining(_), Message::ProbeReply(_)) if has_my_id => {
                out.report(Event::IdTaken(from));
            }
            (Phase::Joining(joiner), Message::ProbeReply(role)) => {
                self.notices.extend(joiner.probe_answered(env, out, from, role));
            }
            (Phase::Joining(joiner), Message::IdAllocated(id)) if joiner.needs_id() => {
                out.report(Event::IdAllocated(id));
                self.notices.extend([Notice::Changed, joiner.join(env, from)]);
                return Some(id);
            }
            (Phase::Joining(joiner), Message::Neighbours(theirs)) => {
                if let Some(around) = joiner.notify_answered(env, out, &from, &theirs) {
                    self.enter(env, out, Member::new(env, random, around));
                }
            }

            // Of two members with one id, the one that the ring does not list gives way.
            (Phase::Member(member), Message::ProbeReply(Role::Member))
                if has_my_id && !member.is_acknowledged() =>
            {
                out.report(Event::IdTaken(from));
            }
            (Phase::Member(member), Message::ProbeReply(Role::Member))
                if !has_my_id && !member.around().lists(&from) =>
            {
                self.contacts.answered(&from);
                self.notices.push_back(Notice::LookUpSelf { via: from });
            }
            (Phase::Member(member), Message::GetNeighbours { known }) => {
                member.tell_neighbours(out, &from, known);
            }
            (Phase::Member(member), Message::Unchanged) => member.unchanged(&from),
            (Phase::Member(member), Message::Neighbours(theirs)) => {
                self.notices.extend(member.neighbours_came(env, out, &from, &theirs));
            }
            (Phase::Member(member), Message::Notify) => member.notify(env, out, from),
            (Phase::Member(member), Message::Introduce(peer)) => {
                merge::introduce(out, member.around(), peer);
            }
            (Phase::Member(member), Message::AllocateId(request)) => {
                self.id_allocator.requested(env, random, out, member.around(), request);
            }

            (Phase::Departed, Message::GetNeighbours { .. } | Message::Notify) => {
                out.send(&from, Message::Goodbye { missing: Vec::new() });
            }
            _ => {}
        }
        self.pass_on_changes(env, out);
        None
    }

    /// Begins a round even if the last one's question is still open.
    pub fn stabilize_now(&mut self, env: &Env, out: &mut Outbox) {
        if let Phase::Member(member) = &mut self.phase
            && let Some(successor) = member.around().successor().cloned()
        {
            member.heard_from(&successor);
            member.stabilize(env, out);
        }
    }

    /// The answer to [`Notice::LookUpSelf`].
    pub fn own_id_found(&mut self, env: &Env, out: &mut Outbox, owner: Peer) {
        match &mut self.phase {
            Phase::Joining(joiner) => joiner.successor_found(env, out, owner),
            // Any answer but this node comes from a ring that it has been split from.
            Phase::Member(member) => merge::introduce(out, member.around(), owner),
            Phase::Departed => {}
        }
    }

    /// `peer` has accepted the connection for a probe.
    pub fn reached(&mut self, env: &Env, peer: Peer) {
        self.reachability.reached(env, peer);
    }

    /// A message of any layer has come from `peer`.
    pub fn heard_from(&mut self, env: &Env, peer: &Peer) {
        self.reachability.heard_from(env, peer);
    }

    /// `peer` is certainly gone, so there is no need to wait for its silence.
    pub fn gone(&mut self, env: &Env, out: &mut Outbox, peer: &Peer) {
        match &mut self.phase {
            // A node that hears nothing must not drop peers: it would publish stale lists.
            Phase::Member(_) if self.reachability.is_unreachable(env) => {}
            Phase::Member(member) => member.gone(env, peer),
            Phase::Departed => self.contacts.missing(env, peer),
            Phase::Joining(_) => {}
        }
        self.pass_on_changes(env, out);
    }

    /// The first seed has turned out to be another name for this node.
    pub fn first_seed_is_own(&mut self, env: &Env) {
        if let (Phase::Joining(joiner), Some(first)) = (&mut self.phase, env.config.seeds.first())
            && !joiner.is_first_seed()
        {
            self.contacts.forget_seed(first);
            joiner.become_first_seed(env);
        }
    }

    /// Steps out of the ring, and tells the neighbours.
    pub fn leave(&mut self, out: &mut Outbox) {
        if let Phase::Member(member) = std::mem::replace(&mut self.phase, Phase::Departed) {
            for peer in member.around().others() {
                out.send(peer, Message::Goodbye { missing: self.contacts.all_missing() });
            }
            self.contacts.prefer(member.around());
        }
        self.notices.push_back(Notice::Changed);
    }

    /// Takes back a departure.
    pub fn rejoin(&mut self, env: &Env) {
        self.phase = Phase::Joining(Joiner::new(env, Background::Staying, false));
        self.notices.extend([Notice::Displaced, Notice::Changed]);
    }

    pub fn check_invariants(&self, env: &Env) -> Result<(), Broken> {
        match &self.phase {
            Phase::Member(member) => member.check_invariants(env),
            Phase::Joining(_) | Phase::Departed => Ok(()),
        }
    }

    fn role(&self) -> Role {
        match &self.phase {
            Phase::Member(_) => Role::Member,
            Phase::Joining(joiner) => joiner.role(),
            Phase::Departed => Role::Outside,
        }
    }

    fn enter(&mut self, env: &Env, out: &mut Outbox, member: Member) {
        let is_alone = member.around().others().next().is_none();
        self.contacts.entered(env, is_alone);
        self.id_allocator = IdAllocator::new(if is_alone { env.now } else { env.retry_time() });
        self.phase = Phase::Member(Box::new(member));
        out.report(Event::Joined);
    }

    /// Ends every step of a member: the dead go, and whoever needs to know of a change is told.
    fn pass_on_changes(&mut self, env: &Env, out: &mut Outbox) {
        let Phase::Member(member) = &mut self.phase else { return };
        for peer in member.drop_the_dead(env, out) {
            self.contacts.missing(env, &peer);
            // The ring that dropped this node may live on, among nodes that it has never heard of.
            if self.reachability.loses_last_way_back(&peer) {
                out.report(Event::Alone);
            }
            out.report(Event::Dropped(peer));
        }
        if member.publish(out) {
            self.contacts.remember(env, member.around());
            self.notices.push_back(Notice::Changed);
        }
        if let Some(peers) = self.contacts.take_unsaved() {
            out.report(Event::Remember(peers));
        }
    }
}
