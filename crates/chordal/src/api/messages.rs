//! Reaching the program at another node.

use bytes::Bytes;
use chordal_core::client::{Ask, Operation, Routed, Task};
use chordal_core::limits;

use super::broadcasts::broadcast;
use super::handle::copy;
use crate::base::call::call;
use crate::base::request::{BROADCAST_MARK, check_size};
use crate::{Error, Handle, Id};

impl Handle {
    /// Gives `payload` to the [handler](crate::NodeBuilder::handler) of the key's owner, and returns its reply.
    /// Each is at most [1 MiB](crate::MAX_MESSAGE_BYTES).
    ///
    /// It is handled at most once, by a node that owns the key when it comes. While ownership moves, it
    /// waits and goes to the new owner. A handler that has begun runs on, so for a moment two nodes may
    /// be at work on one key, as may the two sides of a split: ownership is [no lock](crate::Ownership).
    ///
    /// If the owner dies with it, or is too slow, the error is [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    /// After any other, no handler has seen it.
    pub async fn ask(
        &self,
        key: impl AsRef<[u8]>,
        payload: impl AsRef<[u8]>,
    ) -> Result<Bytes, Error> {
        limits::check_key(key.as_ref()).map_err(Error::too_large)?;
        check_size(payload.as_ref())?;
        let (target, task) =
            (Id::of(&key), Task::Ask(Ask { key: copy(key), payload: copy(payload) }));
        let routed = Box::new(Routed { target, is_passed_on: false, task: Some(task) });
        call!(self.caller, Operation::Routed(routed), self.deadline() => Answers)?
            .pop()
            .ok_or_else(Error::unexpected_answer)
    }

    /// Gives `payload` to the [handler](crate::NodeBuilder::handler) of every member, along the routing tables:
    /// one message each, in about log N steps. Returns how many are known to have taken it.
    ///
    /// Each gets it at most once, and in no order with others. A member that is joining may miss it, and so may
    /// those that a node was to tell that has just died. It waits at most 1 s for them, or 2 s with [`Network::Wan`](crate::Network::Wan).
    pub async fn broadcast(&self, payload: impl AsRef<[u8]>) -> Result<usize, Error> {
        check_size(payload.as_ref())?;
        Ok(broadcast(self, [BROADCAST_MARK, payload.as_ref()].concat().into()).await?.len())
    }
}
