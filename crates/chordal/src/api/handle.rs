//! The one handle for an embedded node and for a remote ring.

use std::time::Duration;

use bytes::Bytes;
use chordal_core::client::{self, Change, Get, Listing, Operation, Renew, Scan, Set};
use chordal_core::limits::{self, MAX_VALUE_BYTES, MAX_VALUES_PER_WRITE};
use chordal_core::{Fingerprint, Position};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::base::call::{Caller, call, deadline_in};
use crate::base::clock::Clock;
use crate::net::{self, Transport};
use crate::{
    Activity, Entry, Error, ErrorKind, Id, IdArc, LocalNetwork, Peer, Receipt, Ring, Route, Secret,
    Status, TimeToLive,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SETTLE_POLL: Duration = Duration::from_millis(50);

/// Uses a ring, through a [`Node`](crate::Node) in this program or through a remote one.
///
/// Clones are cheap and share one connection. Many requests may be in flight at once.
#[derive(Clone, Debug)]
pub struct Handle {
    pub(super) caller: Caller,
    timeout: Duration,
    consistency: Consistency,
}

/// How many copies a read of one key asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consistency {
    /// A majority, so it sees every write that was acknowledged before it began.
    #[default]
    Majority,
    /// The nearest. It is faster, and may miss recent writes.
    One,
}

impl Handle {
    /// A client of the first of these `HOST:PORT` addresses that answers. It connects at the first
    /// request, and moves to the next address when its node dies or is silent for 3 s. Reads and
    /// watches follow it there. A write that was in flight fails with [`ErrorKind::OutcomeUnknown`],
    /// unless the node was stopped or has left: then that follows too.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn remote(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> Handle {
        Handle::new(net::client(Transport::Tcp, addresses))
    }

    /// Like [`remote`](Self::remote), for a ring that has a secret.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn remote_with_secret(
        addresses: impl IntoIterator<Item = impl AsRef<str>>,
        secret: &Secret,
    ) -> Result<Handle, Error> {
        Ok(Handle::new(net::client(Transport::secured(secret)?, addresses)))
    }

    pub(crate) fn new(caller: Caller) -> Handle {
        Handle { caller, timeout: DEFAULT_TIMEOUT, consistency: Consistency::default() }
    }

    /// A handle whose requests each get this long, in place of 10 s. A page of a stream is one request.
    pub fn with_timeout(&self, timeout: Duration) -> Handle {
        Handle { timeout, ..self.clone() }
    }

    /// A handle that reads keys with this consistency.
    pub fn with_consistency(&self, consistency: Consistency) -> Handle {
        Handle { consistency, ..self.clone() }
    }

    /// Takes a value out of the key's set. It is no error if the value is not there.
    pub async fn remove(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<Receipt, Error> {
        self.remove_all(key, [value]).await
    }

    /// Takes values out of the key's set. Past 1,024 values or 8 MiB, they go in several writes.
    pub async fn remove_all(
        &self,
        key: impl AsRef<[u8]>,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Receipt, Error> {
        let remove = values.into_iter().map(copy).collect();
        self.write(Change { key: copy(key), remove, ..Change::default() }).await
    }

    /// Empties the key's set.
    pub async fn delete(&self, key: impl AsRef<[u8]>) -> Result<Receipt, Error> {
        self.write(Change { key: copy(key), clear: true, ..Change::default() }).await
    }

    /// Has the key's values expire after `ttl`, and returns how many there were. It adds none: any
    /// insert, removal or clearing that races with it wins.
    pub async fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<u64, Error> {
        self.renew(copy(key), Some(millis(ttl))).await
    }

    /// Like [`expire`](Self::expire), but makes them permanent. It counts those that had a lifetime.
    pub async fn persist(&self, key: impl AsRef<[u8]>) -> Result<u64, Error> {
        self.renew(copy(key), None).await
    }

    /// How long the key has left by the ring's time, whatever this machine's clock says.
    pub async fn time_to_live(&self, key: impl AsRef<[u8]>) -> Result<TimeToLive, Error> {
        let (mut longest, mut from) = (None, None);
        loop {
            let page = self.page(key.as_ref(), Get { from, blank: true, ..Get::default() }).await?;
            if page.unlisted > 0 {
                return Ok(TimeToLive::Permanent);
            }
            let now_ms = time_of(&page);
            for value in page.sets.iter().flat_map(|set| &set.values) {
                let Some(at_ms) = value.expires_at_ms else { return Ok(TimeToLive::Permanent) };
                longest = longest.max(Some(Duration::from_millis(at_ms.saturating_sub(now_ms))));
            }
            from = page.next;
            if from.is_none() {
                return Ok(longest.map_or(TimeToLive::Absent, TimeToLive::Limited));
            }
        }
    }

    /// The same for one of the key's values, however large its set is.
    pub async fn time_to_live_of(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<TimeToLive, Error> {
        let from = Position {
            id: Id::of(&key),
            key: copy(&key),
            fingerprint: Fingerprint::of(value.as_ref()),
        };
        let page = self
            .page(key.as_ref(), Get { from: Some(from), at_most: Some(1), ..Get::default() })
            .await?;
        let found =
            page.sets.iter().flat_map(|set| &set.values).find(|it| it.bytes == value.as_ref());
        let left = |at_ms: u64| {
            TimeToLive::Limited(Duration::from_millis(at_ms.saturating_sub(time_of(&page))))
        };
        Ok(found
            .map_or(TimeToLive::Absent, |it| it.expires_at_ms.map_or(TimeToLive::Permanent, left)))
    }

    /// The key's values, sorted by their bytes. For a set too large to hold, see [`values`](Self::values).
    pub async fn get(&self, key: impl AsRef<[u8]>) -> Result<Vec<Bytes>, Error> {
        self.get_at_most(key, usize::MAX).await
    }

    /// Up to `limit` of the key's values, sorted by their bytes. Which ones is not promised. It
    /// reads no more of a large set than it needs.
    pub async fn get_at_most(
        &self,
        key: impl AsRef<[u8]>,
        limit: usize,
    ) -> Result<Vec<Bytes>, Error> {
        let (mut values, mut from) = (Vec::new(), None);
        loop {
            let page = self.page(key.as_ref(), Get { from, ..Get::default() }).await?;
            values.extend(page.sets.into_iter().flat_map(|set| set.values).map(|it| it.bytes));
            from = page.next;
            if from.is_none() || values.len() >= limit {
                values.truncate(limit);
                values.sort_unstable();
                return Ok(values);
            }
        }
    }

    /// The key's values as [`typed`](crate::typed) ones, in the order of their encodings. It fails
    /// if any is not a `T`.
    pub async fn get_as<T: DeserializeOwned>(
        &self,
        key: impl AsRef<[u8]>,
    ) -> Result<Vec<T>, Error> {
        self.get(key).await?.iter().map(|value| crate::typed::decode(value)).collect()
    }

    /// The key's values with their lifetimes, fetched a page at a time, in no useful order.
    pub fn values<K: AsRef<[u8]>>(
        &self,
        key: K,
    ) -> impl Stream<Item = Result<Entry, Error>> + Send + Unpin + use<K> {
        let (key, one_copy) = (copy(key), self.one_copy());
        entries(self.sets(key, move |key, from| {
            Operation::Get(Get { key, from, one_copy, ..Get::default() })
        }))
    }

    /// Every non-empty key that starts with `prefix`, in the order of their ids. A key that is
    /// there throughout is listed exactly once.
    pub fn keys<P: AsRef<[u8]>>(
        &self,
        prefix: P,
    ) -> impl Stream<Item = Result<Bytes, Error>> + Send + Unpin + use<P> {
        self.keys_from(Id::ZERO, prefix)
    }

    /// Like [`keys`](Self::keys), but only those whose id is `first` or higher, so that a listing
    /// can be taken up again.
    pub fn keys_from<P: AsRef<[u8]>>(
        &self,
        first: Id,
        prefix: P,
    ) -> impl Stream<Item = Result<Bytes, Error>> + Send + Unpin + use<P> {
        let scan = move |prefix, from: Option<Position>| {
            let from = from.or(Some(Position { id: first, ..Position::default() }));
            Operation::Scan(Scan { from, prefix: Some(prefix), keys_only: true, local: false })
        };
        self.sets(copy(prefix), scan).map_ok(|set| set.key)
    }

    /// Every value of every key, a key at a time. It is no snapshot: writes made meanwhile may or
    /// may not show.
    pub fn entries(&self) -> impl Stream<Item = Result<Entry, Error>> + Send + Unpin + use<> {
        entries(
            self.sets(Bytes::new(), |_, from| Operation::Scan(Scan { from, ..Scan::default() })),
        )
    }

    /// Like [`entries`](Self::entries), but only what the node that this handle talks to has itself:
    /// its own keys, and its copies of others'.
    pub fn local_entries(&self) -> impl Stream<Item = Result<Entry, Error>> + Send + Unpin + use<> {
        let scan = |_, from| Operation::Scan(Scan { from, local: true, ..Scan::default() });
        entries(self.sets(Bytes::new(), scan))
    }

    /// The node that [owns](crate::Ownership) the key.
    pub async fn owner(&self, key: impl AsRef<[u8]>) -> Result<Peer, Error> {
        let route = self.route(key.as_ref()).await?;
        Ok(route.replicas.into_iter().next().unwrap_or(route.owner))
    }

    /// Finds the key's owner and replicas, and the route there.
    pub async fn lookup(&self, key: impl AsRef<[u8]>) -> Result<Route, Error> {
        let (route, id) = (self.route(key.as_ref()).await?, Id::of(key));
        let reasons = route.trail.rules.iter().map(|rule| rule.reason().into()).collect();
        Ok(Route {
            id,
            owner: route.owner,
            replicas: route.replicas.into_iter().skip(route.owner_keeps_none.into()).collect(),
            timeouts: route.trail.timeouts,
            path: route.trail.path,
            reasons,
        })
    }

    /// The state of the node that this handle talks to.
    pub async fn status(&self) -> Result<Status, Error> {
        call!(self.caller, Operation::Status, self.deadline() => Status)
            .map(|status| Status::from_wire(*status))
    }

    /// Visits every member, has each mend its copies, and tells whether the ring is settled.
    pub async fn ring(&self) -> Result<Ring, Error> {
        self.health_check(self.deadline()).await
    }

    /// Like [`ring`](Self::ring), but only asks each member for its status, which costs next to nothing.
    /// So a ring that it calls settled may have copies that lack a recent write.
    pub async fn survey(&self) -> Result<Ring, Error> {
        call!(self.caller, Operation::RollCall, self.deadline() => Members)
            .map(|it| Ring::from_wire(*it))
    }

    /// Has the ring stop naming the [missing](Ring::missing) node with this id. That node may still return.
    pub async fn dismiss(&self, id: Id) -> Result<(), Error> {
        call!(self.caller, Operation::Dismiss(id), self.deadline() => Done)
    }

    /// The hottest keys and the slowest requests, of all members together.
    pub async fn activity(&self) -> Result<Activity, Error> {
        call!(self.caller, Operation::RingActivity, self.deadline() => Activity)
            .map(Activity::from_wire)
    }

    /// Waits, for the handle's timeout, until the ring is [settled](Ring::is_settled), and has
    /// exactly `members` members if that is given. It keeps trying while no node can be reached.
    pub async fn wait_until_settled(&self, members: Option<usize>) -> Result<Ring, Error> {
        let deadline = self.deadline();
        loop {
            let obstacle = match self.health_check(deadline).await {
                Ok(Ring { unsettled: Some(why), .. }) => why,
                Ok(ring) => match members.filter(|wanted| *wanted != ring.members.len()) {
                    Some(wanted) => format!("its size is {}, not {wanted}", ring.members.len()),
                    None => return Ok(ring),
                },
                Err(error) if error.kind() == ErrorKind::Refused => return Err(error),
                Err(error) => error.to_string(),
            };
            // A last try with too little time would only report that it ran out.
            if Instant::now() + SETTLE_POLL * 4 >= deadline {
                return Err(Error::unavailable(format!(
                    "the ring did not settle in time: {obstacle}"
                )));
            }
            tokio::time::sleep(SETTLE_POLL).await;
        }
    }

    /// Has the node that this handle talks to begin checking its routing table now, as it does by
    /// itself within 30 s. Lookups are right either way, and only their length depends on it.
    pub async fn fix_fingers(&self) -> Result<(), Error> {
        call!(self.caller, Operation::FixFingers, self.deadline() => Done)
    }

    /// Has the node that this handle talks to hand over its data and stop, for good. If this times
    /// out, the node carries on handing over. The last node of a ring refuses.
    pub async fn leave(&self) -> Result<(), Error> {
        call!(self.caller, Operation::Leave, self.deadline() => Done)
    }

    /// Gives up on the keys whose holders are all gone, so that their arcs can be read again, and
    /// returns those arcs once the ring has settled. A holder that returns after all is merged in.
    pub async fn accept_loss(&self) -> Result<Vec<IdArc>, Error> {
        call!(self.caller, Operation::AcceptLoss, self.deadline() => Reopened)
    }

    /// Ends a split that has outlasted the grace period. Every node on the side that this handle
    /// talks to sets its data aside, for [`read_directory`](crate::read_directory), and joins the
    /// other side. It is refused unless the node has met such a [rival](Status::rival).
    pub async fn give_way(&self) -> Result<(), Error> {
        call!(self.caller, Operation::GiveWay, self.deadline() => Done)
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Reads a page of a key, with this handle's consistency.
    pub(super) async fn page(&self, key: &[u8], get: Get) -> Result<Listing, Error> {
        limits::check_key(key).map_err(Error::too_large)?;
        let get = Get { key: copy(key), one_copy: self.one_copy(), ..get };
        call!(self.caller, Operation::Get(get), self.deadline() => Listing)
    }

    /// Checks all sizes, and then sends `change` in as many writes as it needs.
    pub(crate) async fn write(&self, mut change: Change) -> Result<Receipt, Error> {
        limits::check_key(&change.key).map_err(Error::too_large)?;
        let mut values = change.insert.iter().chain(&change.remove);
        values.try_for_each(|value| limits::check_value(value)).map_err(Error::too_large)?;

        let mut total = Receipt::NONE;
        loop {
            let (insert, remove) =
                (take_one_write(&mut change.insert), take_one_write(&mut change.remove));
            let part = Change { key: change.key.clone(), insert, remove, ..change };
            total.add(&call!(self.caller, Operation::Change(part), self.deadline() => Receipt)?);
            if change.insert.is_empty() && change.remove.is_empty() {
                return Ok(total);
            }
        }
    }

    async fn renew(&self, key: Bytes, ttl_ms: Option<u64>) -> Result<u64, Error> {
        limits::check_key(&key).map_err(Error::too_large)?;
        let (mut renewed, mut from) = (0u64, None);
        loop {
            let renew = Renew { key: key.clone(), from, ttl_ms };
            let receipt = call!(self.caller, Operation::Renew(renew), self.deadline() => Receipt)?;
            (renewed, from) = (renewed.saturating_add(receipt.changed), receipt.next);
            if from.is_none() {
                return Ok(renewed);
            }
        }
    }

    async fn route(&self, key: &[u8]) -> Result<client::Route, Error> {
        limits::check_key(key).map_err(Error::too_large)?;
        call!(self.caller, Operation::Lookup(Id::of(key)), self.deadline() => Route)
    }

    async fn health_check(&self, deadline: Instant) -> Result<Ring, Error> {
        call!(self.caller, Operation::HealthCheck, deadline => Members)
            .map(|it| Ring::from_wire(*it))
    }

    /// Asks for page after page about `key`, which may be a prefix.
    fn sets<F>(&self, key: Bytes, page: F) -> stream::BoxStream<'static, Result<Set, Error>>
    where
        F: Fn(Bytes, Option<Position>) -> Operation + Send + 'static,
    {
        if let Err(too_large) = limits::check_key(&key) {
            return stream::iter([Err(Error::too_large(too_large))]).boxed();
        }
        let first = page(key.clone(), None);
        let pages = stream::try_unfold(
            (self.clone(), key, page, Some(first)),
            |(handle, key, page, question)| async move {
                let Some(question) = question else { return Ok::<_, Error>(None) };
                let Listing { sets, next, .. } =
                    call!(handle.caller, question, handle.deadline() => Listing)?;
                let question = next.map(|next| page(key.clone(), Some(next)));
                Ok(Some((stream::iter(sets).map(Ok), (handle, key, page, question))))
            },
        );
        pages.try_flatten().boxed()
    }

    pub(super) fn one_copy(&self) -> bool {
        self.consistency == Consistency::One
    }

    pub(super) fn deadline(&self) -> Instant {
        deadline_in(self.timeout)
    }
}

impl LocalNetwork {
    /// Like [`Handle::remote`], for the nodes with these names on this network.
    pub fn client(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Handle {
        Handle::new(net::client(Transport::Local(self.clone()), names))
    }
}

fn entries(
    sets: impl Stream<Item = Result<Set, Error>>,
) -> impl Stream<Item = Result<Entry, Error>> {
    sets.map_ok(|set| stream::iter(Entry::all_of(set).map(Ok))).try_flatten()
}

/// Only a node of release 0.1.0 does not tell it.
fn time_of(page: &Listing) -> u64 {
    page.wall_ms.unwrap_or_else(|| Clock::start().now().wall_us / 1000)
}

/// Takes as many of `values` as one write may carry.
fn take_one_write(values: &mut Vec<Bytes>) -> Vec<Bytes> {
    let mut bytes = 0;
    let fitting = values.iter().rev().take(MAX_VALUES_PER_WRITE).take_while(|value| {
        bytes += value.len();
        bytes <= MAX_VALUE_BYTES
    });
    match values.len() - fitting.count() {
        0 => std::mem::take(values),
        left => values.split_off(left),
    }
}

pub(crate) fn copy(bytes: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(bytes.as_ref())
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
