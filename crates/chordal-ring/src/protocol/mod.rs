//! What a step of the protocol may read, and what it may emit.

pub(crate) mod config;
pub mod custom;
pub(crate) mod env;
pub mod membership_messages;
pub(crate) mod outbox;
pub mod routing_messages;
pub(crate) mod status;
pub(crate) mod timing;

mod message;

pub use self::message::Message;
