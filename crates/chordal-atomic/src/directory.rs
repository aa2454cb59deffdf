//! Which voter is where, and which nodes could be one. Every message tells of its sender.

use std::collections::BTreeMap;
use std::time::Duration;

use chordal_ring::{Id, Neighbourhood, Peer, Time};
use chordal_store::zones;

use crate::protocol::env::Env;
use crate::protocol::messages::{Kind, Message};
use crate::protocol::outbox::Outbox;
use crate::{Group, Voter, VoterId};

/// A node that has left this many greetings unanswered is down, or of a release without atomic keys.
const GREETINGS: u32 = 5;
/// With more contacts than this, those that have long been silent are dropped.
const MANY_CONTACTS: usize = 4096;
const LONG_SILENCE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Directory {
    contacts: BTreeMap<VoterId, Contact>,
    nodes: BTreeMap<Id, Node>,
    next_pruning: Time,
}

struct Contact {
    peer: Peer,
    heard_at: Option<Time>,
    has_disk: bool,
    is_leaving: bool,
    /// Another disk has spoken from its address since.
    is_displaced: bool,
}

/// A place on the ring.
#[derive(Default)]
struct Node {
    /// The last that was there.
    voter: Option<VoterId>,
    unanswered: u32,
    greet_at: Time,
}

impl Directory {
    /// Returns whether this may change a choice of voters.
    pub fn heard(&mut self, env: &Env, peer: &Peer, message: &Message) -> bool {
        let &Message { from, has_disk, is_leaving, .. } = message;
        let contact = Contact {
            peer: peer.clone(),
            heard_at: Some(env.now),
            has_disk,
            is_leaving,
            is_displaced: false,
        };
        let was_leaving = self.contacts.insert(from, contact).map(|it| it.is_leaving);
        if was_leaving.is_none() {
            let others = self
                .contacts
                .iter_mut()
                .filter(|(voter, it)| **voter != from && it.peer.address == peer.address);
            others.for_each(|(_, it)| it.is_displaced = true);
        }
        let greet_at = env.now + env.timing().idle_beat * 2;
        let node = self.nodes.insert(peer.id, Node { voter: Some(from), unanswered: 0, greet_at });
        was_leaving != Some(is_leaving)
            || node.is_none_or(|it| it.voter != Some(from) || it.unanswered > GREETINGS)
    }

    /// Takes the addresses of the voters that it has no other for.
    pub fn introduce(&mut self, group: &Group) {
        for Voter { id, peer } in &group.voters {
            self.nodes.entry(peer.0.id).or_default().voter.get_or_insert(*id);
            let peer = peer.0.clone();
            let unheard = Contact {
                peer,
                heard_at: None,
                has_disk: true,
                is_leaving: false,
                is_displaced: false,
            };
            self.contacts.entry(*id).or_insert(unheard);
        }
    }

    /// A node that restarts at another address keeps its place on the ring.
    pub fn ring_changed(&mut self, env: &Env, around: &Neighbourhood) {
        let is_silent =
            |it: &&mut Contact| it.heard_at.is_none_or(|at| env.now - at > env.timing().election());
        for peer in around.others() {
            let voter = self.nodes.get(&peer.id).and_then(|node| node.voter);
            if let Some(contact) = voter.and_then(|it| self.contacts.get_mut(&it)).filter(is_silent)
            {
                (contact.peer, contact.is_displaced) = (peer.clone(), false);
            }
        }
    }

    pub fn peer_of<'a>(&'a self, env: &'a Env, voter: VoterId) -> Option<&'a Peer> {
        if voter == env.me { Some(&env.peer) } else { self.contacts.get(&voter).map(|it| &it.peer) }
    }

    pub fn voters_at(&self, peer: &Peer) -> Vec<VoterId> {
        self.contacts.iter().filter(|(_, it)| it.peer == *peer).map(|(id, _)| *id).collect()
    }

    pub fn has_heard_from(&self, env: &Env, peer: &Peer, within: Duration) -> bool {
        let contact = self.nodes.get(&peer.id).and_then(|it| self.contacts.get(&it.voter?));
        contact.and_then(|it| it.heard_at).is_some_and(|at| env.now - at < within)
    }

    pub fn is_leaving(&self, env: &Env, voter: VoterId) -> bool {
        let is_leaving = || self.contacts.get(&voter).is_some_and(|it| it.is_leaving);
        if voter == env.me { env.is_leaving } else { is_leaving() }
    }

    /// Whether another disk has taken the voter's place, so that it is no use to wait for it.
    pub fn is_replaced(&self, env: &Env, voter: VoterId) -> bool {
        let Some(Contact { peer, is_displaced, .. }) =
            self.contacts.get(&voter).filter(|_| voter != env.me)
        else {
            return false;
        };
        *is_displaced
            || peer.id == env.peer.id
            || self.nodes.get(&peer.id).is_some_and(|it| it.voter != Some(voter))
    }

    /// The voters that a group should have: the first nodes of its window that can be, those with a
    /// disk before those without, and if it `has_zones`, as few in each as can be. There is no answer
    /// until it has heard from them, or has given up.
    pub fn choose(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        window: &[Peer],
        has_zones: bool,
    ) -> Option<Vec<VoterId>> {
        let (mut lasting, mut fleeting, mut unknown) = (Vec::new(), Vec::new(), 0);
        let (mut rest, mut chosen) = (Vec::from_iter(window), Vec::new());
        while chosen.len() < env.config.voters
            && let Some(peer) = zones::take_next(&mut rest, if has_zones { &chosen } else { &[] })
        {
            match self.candidate(env, out, peer) {
                Candidate::Unknown => unknown += 1,
                Candidate::Unfit => {}
                Candidate::Fit { voter, has_disk: true } => lasting.push(voter),
                Candidate::Fit { voter, .. } => fleeting.push(voter),
            }
            chosen.extend((lasting.len() + unknown > chosen.len()).then_some(peer));
        }
        // A second voter that forgets all at a restart would only be a way to lose the majority.
        if (lasting.len(), fleeting.len(), env.config.min_voters) != (1, 1, 1) {
            lasting.extend(fleeting);
        }
        lasting.truncate(env.config.voters);
        (unknown == 0).then_some(lasting)
    }

    /// Keeps it from growing for as long as the node runs. Descriptors that are still in use must be
    /// [introduced](Self::introduce) again if it returns true.
    pub fn prune(&mut self, env: &Env) -> bool {
        let is_due = self.contacts.len().max(self.nodes.len()) > MANY_CONTACTS
            && self.next_pruning <= env.now;
        if is_due {
            self.next_pruning = env.now + LONG_SILENCE;
            self.contacts.retain(|_, it| it.heard_at.is_some_and(|at| env.now - at < LONG_SILENCE));
            self.nodes.retain(|_, it| it.voter.is_some_and(|it| self.contacts.contains_key(&it)));
        }
        is_due
    }

    fn candidate(&mut self, env: &Env, out: &mut Outbox, peer: &Peer) -> Candidate {
        if peer.id == env.peer.id {
            let me = Candidate::Fit { voter: env.me, has_disk: env.config.has_disk };
            return if env.is_leaving { Candidate::Unfit } else { me };
        }
        let (node, timing) = (self.nodes.entry(peer.id).or_default(), env.timing());
        if node.greet_at <= env.now {
            node.unanswered = node.unanswered.saturating_add(1);
            let is_given_up = node.unanswered > GREETINGS;
            node.greet_at = env.now + if is_given_up { timing.idle_beat } else { timing.retry };
            out.send(peer, Kind::Hello(true));
        }
        let contact = node.voter.and_then(|voter| Some((voter, self.contacts.get(&voter)?)));
        match contact.filter(|(_, it)| it.heard_at.is_some() && it.peer.id == peer.id) {
            _ if node.unanswered > GREETINGS => Candidate::Unfit,
            None => Candidate::Unknown,
            Some((_, contact)) if contact.is_leaving => Candidate::Unfit,
            Some((voter, contact)) => Candidate::Fit { voter, has_disk: contact.has_disk },
        }
    }
}

enum Candidate {
    Unknown,
    Unfit,
    Fit { voter: VoterId, has_disk: bool },
}
