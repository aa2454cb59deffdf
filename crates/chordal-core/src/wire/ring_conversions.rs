//! The ring's messages, to and from `ring.proto` and `routing.proto`.

use chordal_ring::{
    List, Neighbourhood, membership_messages as membership, routing_messages as plain,
};

use super::convert::{Encodes, numbered, structs};
use super::generated::{ring, routing};

structs! {
    ring::List = List { peers, whole }
    ring::Neighbourhood = Neighbourhood { node, predecessors, successors }
    ring::Neighbours = membership::Neighbours { version, predecessors, successors }
    ring::Seek = membership::IdRequest { joiner, ids, in_zone, start, is_complete, hops }

    routing::Forward = plain::FindSuccessor { hop, lookup, rule }
    routing::Lookup = plain::Lookup {
        token, asker, target, avoid, successors, trace, trail, upkeep, misled, clockwise, memo
    }
    routing::Found = plain::Found { token, owner, trail }
    routing::Ping = plain::Ping { sent_at_us, wish = nearby }
    routing::Wish = plain::NearbyQuery { arc, round_trip_us, to_beat_us }
    routing::Pong = plain::Pong {
        sent_at_us, predecessor, reach_back, reach_forward, capacity, super_node, suggestions
    }
    routing::Finger = plain::Finger { start, node }
    routing::Location = plain::Location { predecessor, owner }
}

numbered!(ring::welcome::Phase = membership::Role { Outside, Returning, Member, Staying });
numbered!(
    routing::Rule = plain::Rule {
        Finger,
        List,
        Neighbour,
        SuperNode,
        NearEntry,
        Contact,
        OwnerByList,
        OwnerByTable,
        OwnerByCache
    }
);

impl Encodes<plain::Trail> for routing::Trail {
    fn of(plain::Trail { hops, timeouts, path, rules, cache_hit }: plain::Trail) -> Self {
        let (timeouts, cache_hit) = (Encodes::of(timeouts), Encodes::of(cache_hit));
        Self { hops, timeouts, path: Encodes::of(path), rules: Encodes::of(rules), cache_hit }
    }

    /// A rule from a later release is left out, and not shown as another.
    fn plain(mut self) -> plain::Trail {
        self.rules.retain(|rule| routing::Rule::is_valid(*rule));
        let Self { hops, timeouts, path, rules, cache_hit } = self;
        let (timeouts, cache_hit) = (timeouts.plain(), cache_hit.plain());
        plain::Trail { hops, timeouts, path: path.plain(), rules: rules.plain(), cache_hit }
    }
}

impl Encodes<membership::Message> for ring::message::Kind {
    fn of(plain: membership::Message) -> Self {
        use membership::Message::*;
        match plain {
            Probe => Self::Knock(ring::Knock {}),
            ProbeReply(role) => Self::Welcome(ring::Welcome { phase: Encodes::of(role) }),
            AllocateId(request) => Self::Seek(Encodes::of(request)),
            IdAllocated(id) => Self::Place(ring::Place { id: id.into() }),
            GetNeighbours { known } => Self::Ask(ring::Ask { known }),
            Neighbours(lists) => Self::Neighbours(Encodes::of(lists)),
            Unchanged => Self::Unchanged(ring::Unchanged {}),
            Notify => Self::Notify(ring::Notify {}),
            Introduce(peer) => Self::Introduce(ring::Introduce { peer: peer.into() }),
            Goodbye { missing } => Self::Goodbye(ring::Goodbye { missing: Encodes::of(missing) }),
        }
    }

    fn plain(self) -> membership::Message {
        use membership::Message::*;
        match self {
            Self::Knock(_) => Probe,
            Self::Welcome(it) => ProbeReply(it.phase.plain()),
            Self::Seek(it) => AllocateId(it.plain()),
            Self::Place(it) => IdAllocated(it.id.plain()),
            Self::Ask(it) => GetNeighbours { known: it.known },
            Self::Neighbours(it) => Neighbours(it.plain()),
            Self::Unchanged(_) => Unchanged,
            Self::Notify(_) => Notify,
            Self::Introduce(it) => Introduce(it.peer.plain()),
            Self::Goodbye(it) => Goodbye { missing: it.missing.plain() },
        }
    }
}

impl Encodes<plain::Message> for routing::message::Kind {
    fn of(plain: plain::Message) -> Self {
        use plain::Message::*;
        match plain {
            FindSuccessor(it) => Self::Forward(Encodes::of(it)),
            Ack(hop) => Self::Ack(routing::Ack { hop }),
            Found(it) => Self::Found(Encodes::of(it)),
            Ping(it) => Self::Ping(Encodes::of(it)),
            Pong(it) => Self::Pong(Encodes::of(it)),
            GetFingers(count) => Self::AskFingers(routing::AskFingers { count }),
            Fingers(it) => Self::FingerTable(routing::FingerTable { fingers: Encodes::of(it) }),
            Enrol(cluster) => Self::Enrol(routing::Enrol { cluster: cluster.into() }),
            Cluster(it) => Self::Cluster(routing::Cluster { members: Encodes::of(it) }),
            Location(it) => Self::Location(Encodes::of(it)),
        }
    }

    fn plain(self) -> plain::Message {
        use plain::Message::*;
        match self {
            Self::Forward(it) => FindSuccessor(it.plain()),
            Self::Ack(it) => Ack(it.hop),
            Self::Found(it) => Found(it.plain()),
            Self::Ping(it) => Ping(it.plain()),
            Self::Pong(it) => Pong(it.plain()),
            Self::AskFingers(it) => GetFingers(it.count),
            Self::FingerTable(it) => Fingers(it.fingers.plain()),
            Self::Enrol(it) => Enrol(it.cluster.plain()),
            Self::Cluster(it) => Cluster(it.members.plain()),
            Self::Location(it) => Location(it.plain()),
        }
    }
}
