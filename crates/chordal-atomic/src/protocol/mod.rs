//! What a step may read and emit: settings, messages and replies.

pub(crate) mod client;
pub(crate) mod config;
pub(crate) mod env;
pub(crate) mod messages;
pub(crate) mod outbox;
pub(crate) mod raft_messages;
