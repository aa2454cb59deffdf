//! Chord: who owns this id? This crate has the ring and its lookups, and nothing else: no storage,
//! no encoding, no sockets, no clock and no global randomness.
//!
//! Each procedure of the paper (Stoica and others, "Chord: A Scalable Peer-to-peer Lookup Protocol
//! for Internet Applications", 2003, figures 5 and 6) is a function of the same name:
//!
//! | The paper's | Does | In | Goes on in |
//! |---|---|---|---|
//! | [`create`](membership::member::Member::create) | makes a ring of one | `membership/member.rs` | |
//! | [`join`](membership::joiner::Joiner::join) | finds its successor through any member | `membership/joiner.rs` | `successor_found`, `notify_answered` |
//! | [`stabilize`](membership::member::Member::stabilize) | asks the successor who comes before it, and adopts a closer one | `membership/member.rs` | `neighbours_came`, `finish_stabilize` |
//! | [`notify`](membership::member::Member::notify) | adopts a closer predecessor | `membership/member.rs` | |
//! | [`check_predecessor`](membership::member::Member::check_predecessor) | notices that the predecessor has failed | `membership/member.rs` | `drop_the_dead` |
//! | [`find_successor`](routing::lookups::Lookups::find_successor) | answers a lookup, or passes it on | `routing/lookups.rs` | |
//! | [`closest_preceding_node`](routing::tables::chord::ChordTable::closest_preceding_node) | chooses the finger to pass it to | `routing/tables/chord/mod.rs` | |
//! | [`fix_fingers`](routing::tables::chord::fingers::Fingers::fix_fingers) | looks each finger up again | `routing/tables/chord/fingers.rs` | `found` |
//!
//! The paper calls other nodes and waits for the result. Here a call is a [`Message`] and its result
//! is another, so a procedure that calls out goes on in a second function, when the answer comes.
//!
//! What we add to the paper stands beside those functions:
//!
//! | Addition | In |
//! |---|---|
//! | successor and predecessor lists, kept as in Zave's correction of Chord | `membership/lists.rs` |
//! | a failure detector, and dropping the dead | `membership/detector.rs`, `membership/eviction.rs` |
//! | merging rings after a split | `membership/contacts.rs`, `membership/merge.rs` |
//! | balanced ids | `membership/id_allocator.rs` |
//! | noticing that nobody can reach this node | `membership/reachability.rs` |
//! | the `extended`, `improved` and `fast` routings | `routing/tables/` |
//!
//! A function's signature says what it may touch: it reads an [`Env`](protocol::env::Env), emits
//! into an [`Outbox`](protocol::outbox::Outbox), and draws from an [`Rng`] only if it is handed one.
//! Each module uses only those after it: `chord`, `routing`, `membership`, `protocol`, `ids`, `base`.
//!
//! [`Chord`] is one node, and shows how to drive it. This crate is internal to Chordal, and may
//! change in any release.
#![allow(rustdoc::private_intra_doc_links)]

mod base;
mod chord;
mod ids;
mod membership;
mod protocol;
mod routing;

pub use base::invariant::{Broken, invariant};
pub use base::named::UnknownName;
pub use base::pending::{Pending, Token, Tokens};
pub use base::time::Time;
pub use chord::{Chord, News};
pub use fastrand::Rng;
pub use ids::arc::IdArc;
pub use ids::id::{Id, ParseIdError};
pub use ids::neighbourhood::{List, Neighbourhood, ZONE_REACH};
pub use ids::peer::Peer;
pub use membership::History;
pub use membership::id_allocator::founder_id;
pub use protocol::config::{CachePolicy, Config, Part, Routing};
pub use protocol::outbox::{Destination, Event, Output};
pub use protocol::status::{RoutingStatus, TableEntry, TableKind};
pub use protocol::timing::{Network, Timing};
pub use protocol::{Message, custom, membership_messages, routing_messages};
pub use routing::Query;
