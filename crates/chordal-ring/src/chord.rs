//! One node of a ring: membership and routing, and what passes between them.

use crate::membership::{Membership, Notice};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::routing::Lookups;
use crate::routing_messages::Found;
use crate::{
    Broken, Config, History, Message, Neighbourhood, Output, Peer, Query, Rng, RoutingStatus, Time,
    Tokens,
};

/// One node of a ring, as a state machine. Each of its lookups has a purpose `P`, which comes back
/// with the answer.
///
/// A driver repeats these steps:
///
/// 1. [Set the time](Self::set_time), and give it an input: [`receive`](Self::receive),
///    [`find_successor`](Self::find_successor), or [`tick`](Self::tick) once the deadline has passed.
/// 2. Call [`advance`](Self::advance) until it has no more news.
/// 3. Carry out each [`poll_output`](Self::poll_output).
/// 4. Sleep until the next input, or [`deadline`](Self::deadline).
///
/// ```
/// use chordal_ring::{Chord, Config, History, Id, Output, Peer, Rng, Routing, Time, Tokens};
///
/// let mut random = Rng::with_seed(1);
/// let mut nodes = ["a", "b", "c"].map(|name| {
///     let seeds = if name == "a" { vec![] } else { vec!["a".into()] };
///     let config = Config { seeds, ..Config::new(Routing::Classic) };
///     let (me, tokens) = (Peer::new(Id::of(name), name), Tokens::new(&mut random));
///     Chord::<()>::new(me, false, History::New, config, tokens, Time::ZERO)
/// });
///
/// // Each joins at its first tick. This network loses nothing, and takes no time.
/// for joiner in 0..3 {
///     nodes[joiner].tick(&mut random);
///     let mut busy = vec![joiner];
///     while let Some(sender) = busy.pop() {
///         while nodes[sender].advance(&mut random).is_some() {}
///         while let Some(output) = nodes[sender].poll_output() {
///             let Output::Send(to, message) = output else { continue };
///             let receiver = nodes.iter().position(|it| it.me().address == *to.address()).unwrap();
///             let from = nodes[sender].me().clone();
///             nodes[receiver].receive(&mut random, from, message);
///             busy.push(receiver);
///         }
///     }
/// }
/// assert!(nodes.iter().all(|it| it.neighbourhood().unwrap().successors.peers.len() == 2));
/// ```
pub struct Chord<P> {
    env: Env,
    out: Outbox,
    membership: Membership,
    lookups: Lookups<Asker<P>>,
}

/// What the layer above the ring needs to hear.
#[derive(Debug)]
pub enum News<P> {
    /// The node has created a new ring, in which nothing has been stored yet.
    Founded,
    /// The lists have changed, or the node has entered or left the ring, or has a new id.
    Changed,
    /// Its successor has been answering for this node's ids, so writes may have passed it by.
    Displaced,
    /// A lookup has ended: with the owner's answer, or without one at its deadline.
    Found(P, Option<Box<Found>>),
}

enum Asker<P> {
    Membership,
    Caller(P),
}

impl<P> Chord<P> {
    /// A node that is about to join through its seeds, or to create a ring. If it `needs_id`, it
    /// keeps that of `me` only if it creates one, and else has the ring allocate another.
    pub fn new(
        me: Peer,
        needs_id: bool,
        history: History,
        config: Config,
        tokens: Tokens,
        now: Time,
    ) -> Self {
        let env = Env { me, config, now, is_upkeep_suspended: false };
        let membership = Membership::new(&env, history, needs_id);
        Chord { membership, lookups: Lookups::new(&env, tokens), out: Outbox::default(), env }
    }

    /// Tells it the time of the next inputs.
    pub fn set_time(&mut self, now: Time) {
        self.env.now = now;
    }

    /// A message has come.
    pub fn receive(&mut self, random: &mut Rng, from: Peer, message: Message) {
        let Chord { env, out, membership, lookups } = self;
        match message {
            Message::Membership(message) => {
                if let Some(id) = membership.receive(env, random, out, from, message) {
                    env.me.id = id;
                }
            }
            Message::Routing(message) => {
                lookups.receive(env, random, out, membership, from, message)
            }
        }
    }

    /// Begins a lookup, which ends in [`News::Found`].
    pub fn find_successor(&mut self, random: &mut Rng, query: Query, purpose: P) {
        let Chord { env, out, membership, lookups } = self;
        lookups.start(env, random, out, membership, query, Asker::Caller(purpose));
    }

    /// Begins a round of `stabilize`, without waiting for its time.
    pub fn stabilize(&mut self) {
        self.membership.stabilize_now(&self.env, &mut self.out);
    }

    /// Begins a round of `fix_fingers`, or of the table's other upkeep, without waiting for its time.
    pub fn fix_fingers(&mut self, random: &mut Rng) {
        self.lookups.make_upkeep_due(&self.env);
        self.lookups.tick(&self.env, random, &mut self.out, &self.membership);
    }

    /// Steps out of the ring, and tells the neighbours. It can still make lookups.
    pub fn leave(&mut self) {
        self.membership.leave(&mut self.out);
    }

    /// Takes back a departure.
    pub fn rejoin(&mut self) {
        self.membership.rejoin(&self.env);
    }

    /// The deadline has passed.
    pub fn tick(&mut self, random: &mut Rng) {
        self.membership.tick(&self.env, random, &mut self.out);
        self.lookups.tick(&self.env, random, &mut self.out, &self.membership);
    }

    /// When to call [`tick`](Self::tick).
    pub fn deadline(&self) -> Time {
        self.membership.deadline(&self.env).min(self.lookups.deadline(&self.env))
    }

    /// Hands membership and routing what each has for the other, until there is news for the caller.
    pub fn advance(&mut self, random: &mut Rng) -> Option<News<P>> {
        let Chord { env, out, membership, lookups } = self;
        loop {
            match membership.poll_notice() {
                Some(Notice::Founded) => return Some(News::Founded),
                Some(Notice::Displaced) => return Some(News::Displaced),
                Some(Notice::Changed) => {
                    lookups.ring_changed(env, random, membership.around());
                    return Some(News::Changed);
                }
                Some(Notice::LookUpSelf { via }) => {
                    let query =
                        Query::for_upkeep(env.me.id, env.now + env.config.timing.patience());
                    // The ring may still list a joiner from before its restart.
                    let former_self = membership.around().is_none().then_some(env.me.id);
                    let query = query.via(&via).avoiding(former_self);
                    lookups.start(env, random, out, membership, query, Asker::Membership);
                }
                None => match lookups.poll_answer()? {
                    (Asker::Caller(purpose), found) => return Some(News::Found(purpose, found)),
                    (Asker::Membership, Some(found)) => {
                        membership.own_id_found(env, out, found.owner.node);
                    }
                    (Asker::Membership, None) => {}
                },
            }
        }
    }

    /// The next thing to send or report.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.out.pop()
    }

    /// `peer` has accepted a connection to its [address](crate::Destination::Address), so it is up.
    pub fn reached(&mut self, peer: Peer) {
        self.membership.reached(&self.env, peer);
    }

    /// A message of any layer has come from `peer`, so this node can be reached.
    pub fn heard_from(&mut self, peer: &Peer) {
        self.membership.heard_from(&self.env, peer);
    }

    /// Nothing listens at `peer`'s address, or another node does. Drivers that cannot tell need not say.
    pub fn peer_is_gone(&mut self, random: &mut Rng, peer: &Peer) {
        self.membership.gone(&self.env, &mut self.out, peer);
        self.lookups.gone(&self.env, random, &mut self.out, self.membership.around(), peer);
    }

    /// The first seed has turned out to be another name for this node, and for no other.
    pub fn first_seed_is_own(&mut self) {
        self.membership.first_seed_is_own(&self.env);
    }

    /// Starts again with an empty routing table, as on joining.
    pub fn clear_table(&mut self, random: &mut Rng) {
        self.lookups.ring_changed(&self.env, random, None);
        self.lookups.ring_changed(&self.env, random, self.membership.around());
    }

    /// Leaves the lists and tables as they are from now on, to show how lookups fare without upkeep.
    pub fn suspend_upkeep(&mut self) {
        self.env.is_upkeep_suspended = true;
    }

    /// This node.
    pub fn me(&self) -> &Peer {
        &self.env.me
    }

    /// Its successor and predecessor lists, while it is a member.
    pub fn neighbourhood(&self) -> Option<&Neighbourhood> {
        self.membership.around()
    }

    /// Whether it has [left](Self::leave).
    pub fn has_departed(&self) -> bool {
        self.membership.has_departed()
    }

    /// Whether its peers accept its connections, and yet nothing gets to it.
    pub fn is_unreachable(&self) -> bool {
        self.membership.is_unreachable()
    }

    /// The peers through which it would find its ring again.
    pub fn remembered(&self) -> Vec<Peer> {
        self.membership.remembered()
    }

    /// Its routing table and cache.
    pub fn routing(&self) -> RoutingStatus {
        let routing = self.env.config.routing_name().into();
        let status = self.neighbourhood().map(|around| self.lookups.status(&self.env, around));
        status.unwrap_or(RoutingStatus { routing, ..RoutingStatus::default() })
    }

    /// Checks what must hold whenever it has no more news.
    pub fn check_invariants(&self) -> Result<(), Broken> {
        self.membership.check_invariants(&self.env)?;
        self.lookups.check_invariants(&self.env, &self.membership)
    }
}
