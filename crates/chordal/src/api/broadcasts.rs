//! Telling every member something.

use std::sync::Weak;

use bytes::Bytes;
use chordal_core::client::Operation;

use crate::base::call::call;
use crate::base::listeners::Listener;
use crate::{Error, Handle};

/// Has every member's listeners hear `payload`, at most once. Returns the answers that came in time.
pub async fn broadcast(ring: &Handle, payload: Bytes) -> Result<Vec<Bytes>, Error> {
    call!(ring.caller, Operation::Broadcast(payload), ring.deadline() => Answers)
}

/// Has `listener` hear broadcasts for as long as it lives, if the node is in this process.
pub fn listen(ring: &Handle, listener: Weak<dyn Listener>) {
    ring.caller.listeners().into_iter().for_each(|it| it.add(listener.clone()));
}

/// Whether the node is in this process.
pub fn can_listen(ring: &Handle) -> bool {
    !ring.caller.is_remote()
}
