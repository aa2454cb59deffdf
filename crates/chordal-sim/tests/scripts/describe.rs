//! A message in a few words. Ids are numbers on a ring of 64, and `N8` is the node at 8.

use bytes::Bytes;
use chordal_core::wire::Body;
use chordal_core::{Id, IdArc, Peer, Record};
use chordal_ring::{membership_messages, routing_messages};
use chordal_store::{Page, data_messages};

pub const BITS: u32 = 6;

pub fn node(peer: &Peer) -> String {
    format!("N{}", number(peer.id))
}

pub fn nodes(peers: &[Peer]) -> String {
    list(peers.iter().map(node))
}

pub fn number(id: Id) -> u64 {
    id.to_number(BITS)
}

pub fn text(bytes: &Bytes) -> String {
    String::from_utf8_lossy(bytes).into()
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(" "))
}

/// The name of the message's variant in the code, and what it says.
pub fn message(body: &Body) -> (String, String) {
    let (debug, detail) = match body {
        Body::Ring(chordal_ring::Message::Membership(it)) => (format!("{it:?}"), membership(it)),
        Body::Ring(chordal_ring::Message::Routing(it)) => (format!("{it:?}"), routing(it)),
        Body::Store(chordal_store::Message::Data(it)) => (format!("{it:?}"), data(it)),
        Body::Store(chordal_store::Message::Time(it)) => (format!("{it:?}"), String::new()),
        Body::Atomic(it) => (format!("{it:?}"), String::new()),
        Body::Spread(_) | Body::Echo(_) | Body::Absences(_) => (format!("{body:?}"), String::new()),
    };
    (debug.chars().take_while(char::is_ascii_alphabetic).collect(), detail)
}

fn membership(message: &membership_messages::Message) -> String {
    use membership_messages::Message::*;
    match message {
        ProbeReply(role) => format!("{role:?}"),
        Neighbours(it) => format!(
            "predecessors {} successors {}",
            nodes(&it.predecessors.peers),
            nodes(&it.successors.peers)
        ),
        Introduce(peer) => node(peer),
        _ => String::new(),
    }
}

fn routing(message: &routing_messages::Message) -> String {
    use routing_messages::Message::*;
    match message {
        FindSuccessor(it) => format!("{} ({})", target(it.lookup.target), it.rule.reason()),
        Found(it) => node(&it.owner.node),
        _ => String::new(),
    }
}

fn data(message: &data_messages::Message) -> String {
    use data_messages::Message::*;
    match message {
        Write(it) => record(&it.record),
        Written(it) => format!("{:?}", it.standing),
        Read(it) => text(&it.from.key),
        ReadAnswer(it) => it.page.as_deref().map_or("the same as yours".into(), page),
        ReadRepair(it) => list(it.records.iter().map(record)),
        HoldingsQuery(it) => arc(&it.arc),
        Holdings(it) => format!("holds {}", list(it.held.iter().map(arc))),
        Offer(it) => arc(&it.arc),
        Compare(it) => list(it.parts.iter().map(|part| arc(&part.arc))),
        Differences(it) => list(it.arcs.iter().map(arc)),
        Fetch(it) => arc(&IdArc::starting_at(it.from.id, it.through)),
        Fetched(it) => page(&it.page),
        Refusal(it) => format!("{:?}", it.reason),
        _ => String::new(),
    }
}

/// An id has 160 bits, so it may lie a little beyond the number of its top six.
pub fn target(id: Id) -> String {
    format!("{}{}", number(id), if id == id.truncated(BITS) { "" } else { "+" })
}

fn arc(arc: &IdArc) -> String {
    format!("({},{}]", number(arc.after), number(arc.through))
}

fn page(page: &Page) -> String {
    list(page.records.iter().map(record))
}

fn record(record: &Record) -> String {
    let values = record.entries.iter().map(|it| it.value.as_ref().map_or("tombstone".into(), text));
    format!("{}={}", text(&record.key), Vec::from_iter(values).join(","))
}
