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
use super::round_robin::{Due, RoundRobin};
use crate::HostId;
use crate::agenda::Agenda;
use crate::host::{address_of, host_at};
use crate::network::{Network, happens};

pub(super) struct Bare {
    network: Network,
    counts_traffic: bool,
    now: Time,
    random: Rng,
    // These three are by host. A host keeps its id for good.
    nodes: Vec<Option<Chord<RequestId>>>,
    peers: Vec<Peer>,
    alarms: Vec<Alarm>,
    agenda: Agenda<Event>,
    /// While the nodes take turns, they stand in for the agenda.
    turns: Option<RoundRobin<Letter>>,
    /// If only these hosts are to get messages.
    confined_to: Option<[HostId; 3]>,
    last_request: RequestId,
    ended: Vec<Ended>,
}

#[derive(Clone, Copy)]
struct Alarm {
    /// The earliest that is in the agenda.
    planned: Time,
    /// The node's deadline, which has often been put off by then.
    due: Time,
}

const NO_ALARM: Alarm = Alarm { planned: Time::NEVER, due: Time::NEVER };

enum Event {
    Letter(Letter),
    Alarm(u32),
}

struct Letter {
    from: u32,
    to: u32,
    message: Message,
}

impl Bare {
    pub fn new(seed: u64) -> Bare {
        let (nodes, peers, alarms, ended) = Default::default();
        let (network, random, agenda) = (Network::new(), Rng::with_seed(seed), Agenda::new());
        Bare {
            network,
            counts_traffic: false,
            now: Time::ZERO,
            random,
            nodes,
            peers,
            alarms,
            agenda,
            turns: None,
            confined_to: None,
            last_request: 0,
            ended,
        }
    }

    /// Gives the host's node an input, if it runs, and carries out all that comes of it.
    fn feed(&mut self, host: HostId, input: impl FnOnce(&mut Chord<RequestId>, &mut Rng)) {
        let Some(node) = &mut self.nodes[host] else { return };
        node.set_time(self.now);
        input(node, &mut self.random);
        while let Some(news) = node.advance(&mut self.random) {
            if let News::Found(request, found) = news {
                self.ended.push((request, found.map(|it| (it.owner.node, it.trail))));
            }
        }
        match &mut self.turns {
            // Its deadline is asked for once, at its turn.
            Some(turns) => turns.alarms[host] = Time::ZERO,
            None => self.set_alarm(host, self.deadline(host)),
        }
        while let Some(output) = self.nodes[host].as_mut().and_then(Chord::poll_output) {
            match output {
                Output::Send(to, message) => self.send(host, None, &to, message),
                Output::SendIndirectly { via, to, message } => {
                    self.send(host, host_at(&via.address), &Destination::Peer(to), message)
                }
                Output::Event(_) => {}
            }
        }
    }

    fn deadline(&self, host: HostId) -> Time {
        self.nodes[host].as_ref().map_or(Time::NEVER, Chord::deadline)
    }

    fn set_alarm(&mut self, host: HostId, due: Time) {
        let alarm = &mut self.alarms[host];
        alarm.due = due.max(self.now);
        if alarm.due < alarm.planned {
            alarm.planned = alarm.due;
            self.agenda.plan(alarm.due, Event::Alarm(host as u32));
        }
    }

    fn sound_alarm(&mut self, host: HostId) {
        let Alarm { planned, due } = self.alarms[host];
        if planned == self.now {
            self.alarms[host] = NO_ALARM;
            if due <= self.now {
                self.feed(host, Chord::tick);
            } else {
                self.set_alarm(host, due);
            }
        }
    }

    fn deliver(&mut self, Letter { from, to, message }: Letter) {
        let from = self.peers[from as usize].clone();
        self.feed(to as usize, |node, random| node.receive(random, from, message));
    }

    /// The next event of the host's turn.
    fn next_in_turn(&mut self, host: HostId) -> Option<(Time, Due<Letter>)> {
        if self.turns.as_ref()?.alarms[host] == Time::ZERO {
            self.turns.as_mut()?.alarms[host] = self.deadline(host);
        }
        self.turns.as_mut()?.next(host)
    }

    fn run_in_turns(&mut self, end: Time) {
        while self.turns.as_mut().is_some_and(|turns| turns.next_window(end)) {
            for host in (0..self.nodes.len()).rev() {
                self.turns.iter_mut().for_each(|turns| turns.begin_turn(host));
                while let Some((at, due)) = self.next_in_turn(host) {
                    self.now = at;
                    match due {
                        Due::Alarm => self.feed(host, Chord::tick),
                        Due::Message(letter) => self.deliver(letter),
                    }
                }
            }
        }
        self.now = end;
    }

    fn send(&mut self, from: HostId, via: Option<HostId>, to: &Destination, mut message: Message) {
        let Some(to) = host_at(to.address()) else { return };
        if self.confined_to.is_some_and(|hosts| !hosts.contains(&to)) {
            return;
        }
        let (mut at, mut place) = (self.now, from);
        for next in via.into_iter().chain([to]).filter(|it| *it != from) {
            if self.counts_traffic {
                let frame = Frame::from(Body::Ring(message));
                self.network.count(&frame);
                let Some(Body::Ring(same)) = frame.into_body() else { return };
                message = same;
            }
            if happens(&mut self.random, self.network.loss)
                || (next != to && self.nodes[next].is_none())
            {
                return;
            }
            (at, place) = (at + (self.network.delay)(place, next), next);
        }
        let letter = Letter { from: from as u32, to: to as u32, message };
        match &mut self.turns {
            Some(turns) => turns.agenda.plan(at, letter),
            None => self.agenda.plan(at, Event::Letter(letter)),
        }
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
        let host = self.nodes.len();
        self.peers.push(Peer::new(config.id.unwrap_or_default(), address_of(host)));
        self.nodes.push(None);
        self.alarms.push(NO_ALARM);
        self.restart(host, config);
        host
    }

    fn restart(&mut self, host: HostId, config: Config) {
        let (me, tokens) = (self.peers[host].clone(), Tokens::new(&mut self.random));
        self.nodes[host] =
            Some(Chord::new(me, false, History::New, config.for_ring(), tokens, self.now));
        self.alarms[host] = NO_ALARM;
        self.feed(host, Chord::tick);
    }

    fn crash(&mut self, host: HostId) {
        self.nodes[host] = None;
    }

    fn leave(&mut self, host: HostId, _: Duration) {
        self.feed(host, |node, _| node.leave());
        self.crash(host);
    }

    fn clear_table(&mut self, host: HostId) {
        self.feed(host, Chord::clear_table);
    }

    fn suspend_upkeep(&mut self) {
        self.nodes.iter_mut().flatten().for_each(Chord::suspend_upkeep);
    }

    fn confine(&mut self, hosts: Option<[HostId; 3]>) {
        self.confined_to = hosts;
    }

    fn take_turns(&mut self) {
        self.agenda = Agenda::new();
        self.turns = Some(RoundRobin::new(self.nodes.len(), self.now));
    }

    fn end_turns(&mut self) {
        let Some(turns) = self.turns.take() else { return };
        turns.finish().for_each(|(at, letter)| self.agenda.plan(at, Event::Letter(letter)));
        for host in 0..self.nodes.len() {
            self.alarms[host] = NO_ALARM;
            self.set_alarm(host, self.deadline(host));
        }
    }

    fn count_traffic(&mut self, is_wanted: bool) {
        self.counts_traffic = is_wanted;
    }

    fn neighbourhood(&self, host: HostId) -> Option<&Neighbourhood> {
        self.nodes[host].as_ref()?.neighbourhood()
    }

    fn routing(&self, host: HostId) -> RoutingStatus {
        self.nodes[host].as_ref().map(Chord::routing).unwrap_or_default()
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
        let Some((at, event)) = self.agenda.next(limit) else {
            self.now = self.now.max(limit);
            return false;
        };
        self.now = at;
        match event {
            Event::Letter(letter) => self.deliver(letter),
            Event::Alarm(host) => self.sound_alarm(host as usize),
        }
        true
    }

    fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        if self.turns.is_some() {
            return self.run_in_turns(end);
        }
        while self.step(end) {}
    }
}
