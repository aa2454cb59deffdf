//! Nodes that are Chord and nothing else: no store, no disk and no wire form. In a large ring each
//! event finds its node gone from the processor's cache, so the less there is of a node, the quicker the run.

use std::time::Duration;

use chordal_core::wire::{Body, Message as Frame};
use chordal_core::{Config, RequestId};
use chordal_ring::{
    Chord, Destination, History, Id, Message, Neighbourhood, News, Output, Peer, Query, Rng,
    RoutingStatus, Time, Tokens,
};

use super::driver::{Driver, Ended};
use crate::agenda::Agenda;
use crate::host::{address_of, host_at};
use crate::network::happens;
use crate::{HostId, Network};

pub(super) struct Bare {
    network: Network,
    counts_traffic: bool,
    now: Time,
    random: Rng,
    hosts: Vec<Host>,
    /// By host. A host keeps its id for good.
    peers: Vec<Peer>,
    agenda: Agenda<(u32, Input)>,
    last_request: RequestId,
    ended: Vec<Ended>,
}

struct Host {
    node: Option<Chord<RequestId>>,
    /// The earliest alarm that is planned.
    alarm: Time,
}

enum Input {
    Message { from: u32, message: Message },
    Alarm,
}

impl Bare {
    pub fn new(seed: u64) -> Bare {
        let (hosts, peers, ended) = Default::default();
        let (network, random, agenda) = (Network::new(), Rng::with_seed(seed), Agenda::new());
        Bare {
            network,
            counts_traffic: false,
            now: Time::ZERO,
            random,
            hosts,
            peers,
            agenda,
            last_request: 0,
            ended,
        }
    }

    /// Gives the host's node an input, if it runs, and carries out all that comes of it.
    fn feed(&mut self, host: HostId, input: impl FnOnce(&mut Chord<RequestId>, &mut Rng)) {
        let Some(node) = &mut self.hosts[host].node else { return };
        node.set_time(self.now);
        input(node, &mut self.random);
        while let Some(news) = node.advance(&mut self.random) {
            if let News::Found(request, found) = news {
                self.ended.push((request, found.map(|it| (it.owner.node, it.trail))));
            }
        }
        let deadline = node.deadline().max(self.now);
        if deadline < self.hosts[host].alarm {
            self.hosts[host].alarm = deadline;
            self.agenda.plan(deadline, (host as u32, Input::Alarm));
        }
        while let Some(output) = self.hosts[host].node.as_mut().and_then(Chord::poll_output) {
            match output {
                Output::Send(to, message) => self.send(host, None, &to, message),
                Output::SendIndirectly { via, to, message } => {
                    self.send(host, host_at(&via.address), &Destination::Peer(to), message)
                }
                Output::Event(_) => {}
            }
        }
    }

    fn send(&mut self, from: HostId, via: Option<HostId>, to: &Destination, mut message: Message) {
        let Some(to) = host_at(to.address()) else { return };
        let (mut at, mut place) = (self.now, from);
        for next in via.into_iter().chain([to]).filter(|it| *it != from) {
            if self.counts_traffic {
                let frame = Frame::from(Body::Ring(message));
                self.network.count(&frame);
                let Some(Body::Ring(same)) = frame.into_body() else { return };
                message = same;
            }
            if happens(&mut self.random, self.network.loss)
                || (next != to && self.hosts[next].node.is_none())
            {
                return;
            }
            (at, place) = (at + (self.network.delay)(place, next), next);
        }
        self.agenda.plan(at, (to as u32, Input::Message { from: from as u32, message }));
    }
}

impl Driver for Bare {
    fn now(&self) -> Time {
        self.now
    }

    fn network(&mut self) -> &mut Network {
        &mut self.network
    }

    fn start(&mut self, config: Config) -> HostId {
        let host = self.hosts.len();
        self.peers.push(Peer::new(config.id.unwrap_or_default(), address_of(host)));
        self.hosts.push(Host { node: None, alarm: Time::NEVER });
        self.restart(host, config);
        host
    }

    fn restart(&mut self, host: HostId, config: Config) {
        let (me, tokens) = (self.peers[host].clone(), Tokens::new(&mut self.random));
        self.hosts[host].node =
            Some(Chord::new(me, false, History::New, config.for_ring(), tokens, self.now));
        self.hosts[host].alarm = Time::NEVER;
        self.feed(host, |node, random| node.tick(random));
    }

    fn crash(&mut self, host: HostId) {
        self.hosts[host].node = None;
    }

    fn leave(&mut self, host: HostId, _: Duration) {
        self.feed(host, |node, _| node.leave());
        self.crash(host);
    }

    fn clear_table(&mut self, host: HostId) {
        self.feed(host, Chord::clear_table);
    }

    fn suspend_upkeep(&mut self) {
        self.hosts.iter_mut().filter_map(|it| it.node.as_mut()).for_each(Chord::suspend_upkeep);
    }

    fn count_traffic(&mut self, is_wanted: bool) {
        self.counts_traffic = is_wanted;
    }

    fn neighbourhood(&self, host: HostId) -> Option<&Neighbourhood> {
        self.hosts[host].node.as_ref()?.neighbourhood()
    }

    fn routing(&self, host: HostId) -> RoutingStatus {
        self.hosts[host].node.as_ref().map(Chord::routing).unwrap_or_default()
    }

    fn look_up(&mut self, host: HostId, timeout: Duration, target: Id) -> RequestId {
        self.last_request += 1;
        let (query, request) = (Query::new(target, self.now + timeout), self.last_request);
        // The path tells a user's lookup from one for upkeep, when its bytes are counted.
        let query = if self.counts_traffic { query.traced() } else { query };
        self.feed(host, |node, random| node.find_successor(random, query, request));
        request
    }

    fn next_ended(&mut self) -> Option<Ended> {
        self.ended.pop()
    }

    fn step(&mut self, limit: Time) -> bool {
        let Some((at, (host, input))) = self.agenda.next(limit) else {
            self.now = self.now.max(limit);
            return false;
        };
        let host = host as usize;
        self.now = at;
        match input {
            Input::Message { from, message } => {
                let from = self.peers[from as usize].clone();
                self.feed(host, |node, random| node.receive(random, from, message));
            }
            Input::Alarm if self.hosts[host].alarm == at => {
                self.hosts[host].alarm = Time::NEVER;
                self.feed(host, |node, random| {
                    if node.deadline() <= at {
                        node.tick(random);
                    }
                });
            }
            Input::Alarm => {}
        }
        true
    }
}
