//! Running the program's handler, off the protocol's thread and within bounds.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use chordal_core::client::{Ask, Outcome};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use crate::base::budget::{Budget, Permit};
use crate::base::listeners::Listener;
use crate::base::request::{BROADCAST_MARK, check_size};
use crate::base::tasks::Tasks;
use crate::{Error, ErrorKind, Request};

const BYTES_AT_ONCE: usize = 64 << 20;
const REQUESTS_AT_ONCE: usize = 1024;

#[derive(Clone)]
pub(crate) struct Handler(pub Arc<dyn Fn(Request) -> BoxFuture<'static, Bytes> + Send + Sync>);

pub(super) struct Handling {
    handler: Option<Handler>,
    budget: Budget,
    tasks: Tasks,
}

impl Handling {
    pub fn new(handler: Option<Handler>, tasks: Tasks) -> Handling {
        Handling { handler, budget: Budget::new(BYTES_AT_ONCE), tasks }
    }

    pub fn has_room_for(&self, ask: &Ask) -> bool {
        self.take_room(&ask.payload).is_some()
    }

    pub fn answer(&self, Ask { key, payload }: Ask, reply: oneshot::Sender<Outcome>) {
        let (handler, permit) = match self.admit(&payload) {
            Ok(admitted) => admitted,
            Err(error) => return drop(reply.send(error.to_wire())),
        };
        self.tasks.spawn(async move {
            let handling = async { handler.0(Request { key: Some(key), payload }).await };
            let (answer, _held) = (AssertUnwindSafe(handling).catch_unwind().await, permit);
            let answer = answer.map_err(|_| "the handler has panicked".into()).and_then(|answer| {
                check_size(&answer).map_err(|why| format!("the handler has replied, but {why}"))?;
                Ok(Outcome::Answers(vec![answer]))
            });
            let failure = |why: String| Error::new(ErrorKind::OutcomeUnknown, why).to_wire();
            _ = reply.send(answer.unwrap_or_else(failure));
        });
    }

    fn take_room(&self, payload: &[u8]) -> Option<Permit> {
        self.budget.try_take(payload.len().max(BYTES_AT_ONCE / REQUESTS_AT_ONCE))
    }

    fn admit(&self, payload: &[u8]) -> Result<(Handler, Permit), Error> {
        check_size(payload)?;
        let handler =
            self.handler.clone().ok_or_else(|| Error::refused("the key's owner has no handler"))?;
        let busy = || Error::unavailable("the handler of the key's owner is too busy");
        Ok((handler, self.take_room(payload).ok_or_else(busy)?))
    }
}

impl Listener for Handling {
    fn hear(&self, marked: &Bytes) -> Option<Bytes> {
        let payload = marked.slice_ref(marked.strip_prefix(BROADCAST_MARK)?);
        let (handler, permit) = self.admit(&payload).ok()?;
        self.tasks
            .spawn(async move { drop((handler.0(Request { key: None, payload }).await, permit)) });
        Some(Bytes::new())
    }
}

impl fmt::Debug for Handler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handler")
    }
}
