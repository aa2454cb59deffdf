//! What is stored under this key? Copies on the nodes of a Chord ring, read and written by quorum,
//! and moved as the ring changes. Like the ring it is a state machine, with no sockets, clock or
//! threads of its own.
//!
//! Each module uses only those below it in this table, so it can be read from the bottom up.
//!
//! | Module | Job |
//! |---|---|
//! | `store` | hands each input to the part that it is for: [`Store`] |
//! | `archive` | reading a disk without a node |
//! | `read_ahead` | holding a message back until the rows that it needs have been read elsewhere |
//! | `watch` | feeds of the changes to a key |
//! | `quorum` | a request, at its coordinator and at a replica |
//! | `rebalance` | acquiring the arcs that a node has come to keep, and handing off the rest |
//! | `anti_entropy` | range sync by digests, and the periodic rounds of it |
//! | `gc` | collecting tombstones, and the epochs that say when that is safe |
//! | `wall_clock` | checking this node's clock against its neighbours' |
//! | `replica` | this node's copies, and which of them are complete |
//! | `rows` | records on disk |
//! | `protocol` | what a step may read and emit: settings, messages, replies and events |
//! | `model` | stamps, records and their merge, and which nodes keep a key |
//! | `disk` | rows that are readable at once, and durable a batch later |
//!
//! A function's signature says what it may touch. `&Env` is the node's identity, its settings and
//! the time. `&mut Outbox` sends and replies. `&Rows` reads the disk, and `&mut Rows` writes it.
//! `&mut Replica` also changes what the node keeps and covers, and who watches. `&mut Rng` draws.
//!
//! Left out: finding the owner of an id beyond the node's own lists. The store asks for that with
//! [`Wanted`]. This crate is internal to Chordal, and may change in any release.

mod anti_entropy;
mod archive;
mod disk;
mod gc;
mod model;
mod protocol;
mod quorum;
mod read_ahead;
mod rebalance;
mod replica;
mod rows;
mod store;
mod wall_clock;
mod watch;

pub use archive::Archive;
pub use disk::batch::{Batch, Row};
pub use disk::memory::MemoryStorage;
pub use disk::rehearsal::{Rehearsal, RehearsalId};
pub use disk::storage::{DiskTrouble, Fallible, RowIter, Storage, StorageError, Walk};
pub use disk::{Disk, STALL_TIME, encoded};
pub use model::fingerprint::Fingerprint;

pub use model::page::{Omission, Omitted, Page, Position, Run};
pub use model::placement::Segment;
pub use model::record::{Entry, Record, Stamp};
pub use model::timeline::{Epoch, Timeline, Watermark};
pub use model::{limits, zones};
pub use protocol::config::{Config, Timing};
pub use protocol::env::Now;
pub use protocol::event::{Event, Warning};
pub use protocol::outbox::{Output, Wanted};
pub use protocol::{Message, client, data_messages, time_messages};
pub use rows::head::Head;
pub use store::Store;
pub use watch::mirror::{Difference, Mirror};
