//! Atomic keys: a second key space, which is linearizable and grows with the ring. Like the ring and
//! the store it is a state machine, with no sockets, clock or threads of its own.
//!
//! The ring is cut into *spans*. Each has a *group*: a few voters that keep a Raft log. A group's voters
//! never change. It ends with a *seal*, an entry that names its successors. So Raft is only elections
//! and appends. The ring suggests voters and finds groups, and its mistakes cost only time.
//!
//! Each module uses only those below it in this table, so it can be read from the bottom up.
//!
//! | Module | Job |
//! |---|---|
//! | `atomic` | hands each input to the part that it is for: [`Atomic`] |
//! | `census` | judging what all members say of their replicas: [`Census`] |
//! | `founding` | agreeing on one key space for a ring |
//! | `herald` | telling the nodes in no window of it |
//! | `coordinator` | a request at the node that took it: finding its leader, and asking until it is answered |
//! | `catch_up` | fetching a group's entries or rows from another node |
//! | `replica` | this node's replicas: applying entries, and what follows a seal |
//! | `leader` | running programs, expiry, and moving and splitting the group |
//! | `raft` | elections and appends |
//! | `directory` | which voter is where |
//! | `disk` | the layout of rows, and erasing them |
//! | `protocol` | what a step may read and emit: settings, messages and replies |
//! | `model` | spans, groups, entries, rows and sessions |
//!
//! The types that are sent or stored are those of `atomic.proto` in `chordal-core`.
//!
//! Left out: merging groups, transactions across groups, and leader leases. This crate is internal to
//! Chordal, and may change in any release.

mod atomic;
mod catch_up;
mod census;
mod coordinator;
mod directory;
mod disk;
mod founding;
mod herald;
mod leader;
mod model;
mod protocol;
mod raft;
mod replica;

pub use atomic::Atomic;
pub use census::{Census, Standing};
pub use disk::layout::{DATA_ROWS, ROWS, is_hard_state};
pub use leader::mover::InjectedStep;
pub use model::entry::Entry;
pub use model::group::{Group, GroupId, SpaceId, Voter, VoterId};
pub use model::row::{CURSOR_BITS, position_at};
pub use model::span::{Position, Span};
pub use protocol::client::{
    Job, JobResult, MAX_WRITE_BYTES, NOT_FOUNDED, Order, ReplicaStatus, Rescue, Status, position_of,
};
pub use protocol::config::{Config, Timing};
pub use protocol::messages::Message;
pub use protocol::outbox::{Evaluated, Output, Seeker, Trace};
