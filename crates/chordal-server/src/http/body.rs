//! Bodies on their way in and out, within the room that all share.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chordal::MAX_VALUE_BYTES;
use futures_util::TryStreamExt;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::failure::Failure;
use super::site::Site;
use crate::listener::STALL_TIME;

/// What large bodies may take together, on their way in or out.
pub const ROOM_BYTES: usize = 320 << 20;
/// A body up to this size needs no share of the room.
const SMALL_BYTES: usize = 64 << 10;
/// Many clients read nothing until they have sent all, so a body up to this size is heard out.
const MAX_REFUSED_BYTES: usize = 4 * MAX_VALUE_BYTES;

/// A share of the room for bodies, which is given back when it is dropped.
pub struct Share {
    room: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

/// Bytes that keep their share of the room for as long as they live.
pub struct Held(Vec<u8>, Share);

impl Share {
    pub fn new(site: &Site) -> Share {
        Share { room: site.bodies.clone(), permit: None }
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Failure> {
        if bytes > ROOM_BYTES {
            return Err(Failure::bad_request(
                "the answer is over 320 MiB; ask for smaller pages with ?limit=",
            ));
        }
        let had = self.permit.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        if bytes > had.max(SMALL_BYTES) {
            let more = bytes.next_multiple_of(SMALL_BYTES) - had;
            let full = |_| Failure::busy("the node has no room for another large body just now");
            let more = self.room.clone().try_acquire_many_owned(more as u32).map_err(full)?;
            match &mut self.permit {
                Some(permit) => permit.merge(more),
                None => self.permit = Some(more),
            }
        }
        Ok(())
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Held {
    fn extend(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.1.grow_to(self.0.len() + bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// JSON may be six times as long as its text, so an answer pays as it is written.
struct Writer {
    held: Held,
    failure: Option<Failure>,
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.failure = self.held.extend(bytes).err();
        if self.failure.is_some() {
            Err(io::ErrorKind::OutOfMemory.into())
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Room is taken as the bytes come, so a promise of many keeps nobody out.
pub async fn read(site: &Site, body: Body) -> Result<Held, Failure> {
    let reading = async {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let (mut chunks, mut length) = (body.into_data_stream(), 0);
        let mut value = Held(Vec::new(), Share::new(site));
        while declared.max(length) <= MAX_REFUSED_BYTES
            && let Some(chunk) = chunks.try_next().await.map_err(Failure::bad_request)?
        {
            length += chunk.len();
            if declared.max(length) <= MAX_VALUE_BYTES {
                value.extend(&chunk)?;
            }
        }
        let too_large = || {
            Failure::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the value is over the limit of {MAX_VALUE_BYTES} bytes (8 MiB)"),
            )
        };
        (declared.max(length) <= MAX_VALUE_BYTES).then_some(value).ok_or_else(too_large)
    };
    timeout(STALL_TIME, reading)
        .await
        .map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body did not come in time"))?
}

pub fn send(site: &Site, answer: &impl Serialize) -> Result<Response, Failure> {
    send_within(Share::new(site), answer)
}

/// The same, with the share that was taken while the answer was gathered.
pub fn send_within(share: Share, answer: &impl Serialize) -> Result<Response, Failure> {
    let mut writer = Writer { held: Held(Vec::new(), share), failure: None };
    if let Err(why) = serde_json::to_writer(&mut writer, answer) {
        let other = || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, why);
        return Err(writer.failure.unwrap_or_else(other));
    }
    Ok(([("content-type", "application/json")], Bytes::from_owner(writer.held)).into_response())
}
