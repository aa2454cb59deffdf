//! Following a key as it changes.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use chordal_core::Record;
use chordal_core::client::{self, Cursor, Get, Operation};
use chordal_core::{Difference, Mirror, limits};
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::time::Instant;

use super::handle::copy;
use crate::base::call::{call, deadline_in};
use crate::{Error, ErrorKind, Handle};

/// A node that has nothing to tell says so this often.
const POLL_TIME: Duration = Duration::from_secs(5);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// What a [`Watch`] tells. Applying the additions, removals and expiries to an empty set always
/// gives the key's values, gaps or not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The value is there. Inserting it again, as a lease does, is no event.
    Added(Bytes),
    /// The value was removed.
    Removed(Bytes),
    /// The value's lifetime is over.
    Expired(Bytes),
    /// The values that were there at the start have all been told, and changes follow.
    Ready,
    /// Changes may have been missed, because the watcher fell behind or lost touch, or the key's
    /// replicas changed. The events that follow give their net effect, if they had any.
    Gap,
}

/// What is there and then its changes: from [`Handle::watch`], [`Handle::watch_prefix`] or [`Handle::watch_members`].
///
/// It begins when it is first polled, and keeps a copy of what it watches. When the ring
/// cannot be reached for the handle's timeout it yields an error, and goes on trying. It ends only
/// after an error that [cannot pass](ErrorKind::Refused), or once its embedded node has stopped.
#[must_use = "nothing is watched until this is polled"]
pub struct Watch<T = Event>(BoxStream<'static, Result<T, Error>>);

/// What is behind a [`Watch`].
pub(super) trait Follower: Send + 'static {
    type Event: Send;

    /// Whether a poll that has failed is repeated, until the handle's timeout has passed.
    const RETRIES: bool = true;

    /// Waits for news, which may be no event.
    fn poll(
        &mut self,
        events: &mut VecDeque<Self::Event>,
    ) -> impl Future<Output = Result<(), Error>> + Send;
}

struct Watcher {
    ring: Handle,
    key: Bytes,
    mirror: Mirror,
    cursor: Option<Cursor>,
    /// The node's time when the mirror was last up to date. Lifetimes end only by this, or a
    /// watcher that is behind would see a lease expire just before it sees the renewal.
    wall_ms: u64,
}

pub(super) fn follow<F: Follower>(ring: &Handle, follower: F) -> Watch<F::Event> {
    let events = stream::unfold(Some((ring.clone(), follower, VecDeque::new())), |state| async {
        let (ring, mut follower, mut events) = state?;
        let mut give_up_at = deadline_in(ring.timeout());
        let event = loop {
            if let Some(event) = events.pop_front() {
                break Ok(event);
            }
            match follower.poll(&mut events).await {
                Ok(()) => give_up_at = deadline_in(ring.timeout()),
                Err(error) if error.kind() == ErrorKind::Refused || ring.caller.is_closed() => {
                    return Some((Err(error), None));
                }
                Err(error) if !F::RETRIES || give_up_at <= Instant::now() => break Err(error),
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        };
        Some((event, Some((ring, follower, events))))
    });
    Watch(events.fuse().boxed())
}

impl Handle {
    /// The key's values, then [`Ready`](Event::Ready), and then each change. It goes on when
    /// the key's replicas move or die.
    ///
    /// Writes to one value that overlap in time may show as their net effect alone.
    pub fn watch(&self, key: impl AsRef<[u8]>) -> Watch {
        follow(
            self,
            Watcher {
                ring: self.clone(),
                key: copy(key),
                mirror: Mirror::default(),
                cursor: None,
                wall_ms: 0,
            },
        )
    }
}

impl<T> Watch<T> {
    /// The next event. This is [`Stream`]'s, without the need for another crate.
    pub async fn next(&mut self) -> Option<Result<T, Error>> {
        self.0.next().await
    }
}

impl<T> Stream for Watch<T> {
    type Item = Result<T, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Watch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

impl Follower for Watcher {
    type Event = Event;

    async fn poll(&mut self, events: &mut VecDeque<Event>) -> Result<(), Error> {
        limits::check_key(&self.key).map_err(Error::too_large)?;
        let until_expiry = self
            .mirror
            .next_expiry_ms()
            .map(|at| Duration::from_millis(at.saturating_sub(self.wall_ms).saturating_add(2)));
        let wait = POLL_TIME.min(self.ring.timeout()).min(until_expiry.unwrap_or(POLL_TIME));
        let watch = client::Watch { key: self.key.clone(), cursor: self.cursor };
        let changes =
            call!(self.ring.caller, Operation::Watch(watch), deadline_in(wait) => Changes)?;
        for record in changes.records {
            events.extend(self.mirror.merge(record, self.wall_ms).into_iter().map(Event::of));
        }
        if changes.must_read || self.mirror.is_overgrown() {
            let pages = read_records(&self.ring, &self.key).await?;
            // Even with no difference, a value may have come and gone.
            events.extend(self.cursor.is_some().then_some(Event::Gap));
            events.extend(self.mirror.replace(pages, changes.wall_ms).into_iter().map(Event::of));
            events.extend(self.cursor.is_none().then_some(Event::Ready));
        }
        if !changes.has_more {
            self.wall_ms = changes.wall_ms;
            events.extend(self.mirror.expire(self.wall_ms).into_iter().map(Event::of));
        }
        self.cursor = Some(changes.cursor);
        Ok(())
    }
}

/// A key as a majority has it, with its stamps and tombstones.
pub(super) async fn read_records(ring: &Handle, key: &Bytes) -> Result<Vec<Record>, Error> {
    let (mut records, mut from) = (Vec::new(), None);
    loop {
        let get = Get { key: key.clone(), from, raw: true, ..Get::default() };
        let page = call!(ring.caller, Operation::Get(get), ring.deadline() => Page)?;
        records.extend(page.records);
        if page.next.is_none() {
            return Ok(records);
        }
        from = page.next;
    }
}

impl Event {
    pub(super) fn of(difference: Difference) -> Event {
        match difference {
            Difference::Added(value) => Event::Added(value),
            Difference::Removed(value) => Event::Removed(value),
            Difference::Expired(value) => Event::Expired(value),
        }
    }
}
