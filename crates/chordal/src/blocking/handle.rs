//! Every operation, blocking.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chordal_core::client::Lifetime;
use serde::de::DeserializeOwned;

use super::worker::Worker;
use super::{Iter, Pending};
use crate::api::batches::{Setting, set_all};
use crate::api::handle::copy;
use crate::api::insert::{lifetime_of, lifetime_until};
use crate::{
    Bytes, Consistency, Entry, Error, Event, IdArc, Insert, KeyEvent, MemberEvent, Peer, Receipt,
    Ring, Route, Secret, Status, TimeToLive,
};

/// The blocking form of [`crate::Handle`], which describes each operation.
#[derive(Clone, Debug)]
pub struct Handle {
    pub(super) handle: crate::Handle,
    lifetime: Option<Lifetime>,
    pub(super) worker: Arc<Worker>,
}

/// The blocking form of [`crate::Lease`]. Dropping it waits until the value is removed.
#[derive(Debug)]
#[must_use = "the value is removed when the lease is dropped"]
pub struct Lease {
    lease: Option<crate::Lease>,
    worker: Arc<Worker>,
}

impl Handle {
    /// See [`crate::Handle::remote`].
    pub fn remote(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Handle, Error> {
        Handle::on_new_thread(|| Ok(crate::Handle::remote(addresses)))
    }

    /// See [`crate::Handle::remote_with_secret`].
    pub fn remote_with_secret(
        addresses: impl IntoIterator<Item = impl AsRef<str>>,
        secret: &Secret,
    ) -> Result<Handle, Error> {
        Handle::on_new_thread(|| crate::Handle::remote_with_secret(addresses, secret))
    }

    /// See [`crate::Handle::with_timeout`].
    pub fn with_timeout(&self, timeout: Duration) -> Handle {
        Handle { handle: self.handle.with_timeout(timeout), ..self.clone() }
    }

    /// See [`crate::Handle::with_consistency`].
    pub fn with_consistency(&self, consistency: Consistency) -> Handle {
        Handle { handle: self.handle.with_consistency(consistency), ..self.clone() }
    }

    /// A handle whose inserts and sets are as with [`Insert::expires_in`]. Its atomic keys are not affected.
    pub fn expiring_in(&self, ttl: Duration) -> Handle {
        Handle { lifetime: Some(lifetime_of(ttl)), ..self.clone() }
    }

    /// A handle whose inserts and sets are as with [`Insert::expires_at`].
    pub fn expiring_at(&self, time: SystemTime) -> Handle {
        Handle { lifetime: Some(lifetime_until(time)), ..self.clone() }
    }

    /// Sets any operation of the async handle going, so that many can be in flight at once.
    /// `operation` must not block.
    ///
    /// ```
    /// # let node = chordal::Node::builder().listen("127.0.0.1:0").start_blocking()?;
    /// # let handle = node.handle();
    /// let begin = |n: u32| handle.begin(move |ring| ring.insert(n.to_string(), "value"));
    /// let inserts: Vec<_> = (0..1000).map(begin).collect();
    /// for insert in inserts {
    ///     insert.wait()?;
    /// }
    /// # Ok::<(), chordal::Error>(())
    /// ```
    pub fn begin<T, F>(
        &self,
        operation: impl FnOnce(crate::Handle) -> F,
    ) -> Pending<Result<T, Error>>
    where
        T: Send + 'static,
        F: IntoFuture<Output = Result<T, Error>, IntoFuture: Send + 'static>,
    {
        let _inside = self.worker.runtime.enter();
        self.worker.begin(operation(self.handle.clone()).into_future())
    }

    /// See [`crate::Handle::insert`].
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Receipt, Error> {
        self.send(self.handle.insert(key, value))
    }

    /// See [`crate::Handle::insert_all`].
    pub fn insert_all(
        &self,
        key: impl AsRef<[u8]>,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Receipt, Error> {
        self.send(self.handle.insert_all(key, values))
    }

    /// See [`crate::Handle::set`].
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Receipt, Error> {
        self.send(self.handle.set(key, value))
    }

    /// See [`crate::Handle::set_many`].
    pub fn set_many(
        &self,
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Vec<Result<Receipt, Error>> {
        let lifetime = self.lifetime;
        let setting = |(key, value)| Setting::with_lifetime(copy(key), copy(value), lifetime);
        let settings = Vec::from_iter(pairs.into_iter().map(setting));
        self.many(settings.len(), |it| async move { set_all(&it, settings).await })
    }

    /// See [`crate::Handle::remove`].
    pub fn remove(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<Receipt, Error> {
        self.remove_all(key, [value])
    }

    /// See [`crate::Handle::remove_all`].
    pub fn remove_all(
        &self,
        key: impl AsRef<[u8]>,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Receipt, Error> {
        let (key, values): (_, Vec<_>) = (copy(key), values.into_iter().map(copy).collect());
        self.begin(|it| async move { it.remove_all(key, values).await }).wait()
    }

    /// See [`crate::Handle::delete`].
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<Receipt, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.delete(key).await }).wait()
    }

    /// See [`crate::Handle::expire`].
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<u64, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.expire(key, ttl).await }).wait()
    }

    /// See [`crate::Handle::persist`].
    pub fn persist(&self, key: impl AsRef<[u8]>) -> Result<u64, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.persist(key).await }).wait()
    }

    /// See [`crate::Handle::time_to_live`].
    pub fn time_to_live(&self, key: impl AsRef<[u8]>) -> Result<TimeToLive, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.time_to_live(key).await }).wait()
    }

    /// See [`crate::Handle::time_to_live_of`].
    pub fn time_to_live_of(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<TimeToLive, Error> {
        let (key, value) = (copy(key), copy(value));
        self.begin(|it| async move { it.time_to_live_of(key, value).await }).wait()
    }

    /// See [`crate::Handle::get`].
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Vec<Bytes>, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.get(key).await }).wait()
    }

    /// See [`crate::Handle::get_many`].
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Vec<Result<Vec<Bytes>, Error>> {
        let keys = Vec::from_iter(keys.into_iter().map(copy));
        self.many(keys.len(), |it| async move { it.get_many(keys).await })
    }

    /// See [`crate::Handle::get_at_most`].
    pub fn get_at_most(&self, key: impl AsRef<[u8]>, limit: usize) -> Result<Vec<Bytes>, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.get_at_most(key, limit).await }).wait()
    }

    /// See [`crate::Handle::get_as`].
    pub fn get_as<T: DeserializeOwned>(&self, key: impl AsRef<[u8]>) -> Result<Vec<T>, Error> {
        self.get(key)?.iter().map(|value| crate::typed::decode(value)).collect()
    }

    /// See [`crate::Handle::contains`].
    pub fn contains(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool, Error> {
        let (key, value) = (copy(key), copy(value));
        self.begin(|it| async move { it.contains(key, value).await }).wait()
    }

    /// See [`crate::Handle::count`].
    pub fn count(&self, key: impl AsRef<[u8]>) -> Result<u64, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.count(key).await }).wait()
    }

    /// See [`crate::Handle::exists`].
    pub fn exists(&self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.exists(key).await }).wait()
    }

    /// See [`crate::Handle::page_of_values`].
    pub fn page_of_values(&self, key: impl AsRef<[u8]>, cursor: u64) -> Result<crate::Page, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.page_of_values(key, cursor).await }).wait()
    }

    /// See [`crate::Handle::values`].
    pub fn values(&self, key: impl AsRef<[u8]>) -> Iter<Result<Entry, Error>> {
        self.worker.iterate(self.handle.values(copy(key)))
    }

    /// See [`crate::Handle::keys`].
    pub fn keys(&self, prefix: impl AsRef<[u8]>) -> Iter<Result<Bytes, Error>> {
        self.worker.iterate(self.handle.keys(copy(prefix)))
    }

    /// See [`crate::Handle::keys_from`].
    pub fn keys_from(
        &self,
        first: crate::Id,
        prefix: impl AsRef<[u8]>,
    ) -> Iter<Result<Bytes, Error>> {
        self.worker.iterate(self.handle.keys_from(first, copy(prefix)))
    }

    /// See [`crate::Handle::entries`].
    pub fn entries(&self) -> Iter<Result<Entry, Error>> {
        self.worker.iterate(self.handle.entries())
    }

    /// See [`crate::Handle::local_entries`].
    pub fn local_entries(&self) -> Iter<Result<Entry, Error>> {
        self.worker.iterate(self.handle.local_entries())
    }

    /// See [`crate::Handle::watch`].
    pub fn watch(&self, key: impl AsRef<[u8]>) -> Iter<Result<Event, Error>> {
        self.worker.iterate(self.handle.watch(key))
    }

    /// See [`crate::Handle::watch_prefix`].
    pub fn watch_prefix(&self, prefix: impl AsRef<[u8]>) -> Iter<Result<KeyEvent, Error>> {
        self.worker.iterate(self.handle.watch_prefix(prefix))
    }

    /// See [`crate::Handle::watch_members`].
    pub fn watch_members(&self) -> Iter<Result<MemberEvent, Error>> {
        self.worker.iterate(self.handle.watch_members())
    }

    /// See [`crate::Handle::ask`].
    pub fn ask(&self, key: impl AsRef<[u8]>, payload: impl AsRef<[u8]>) -> Result<Bytes, Error> {
        let (key, payload) = (copy(key), copy(payload));
        self.begin(|it| async move { it.ask(key, payload).await }).wait()
    }

    /// See [`crate::Handle::broadcast`].
    pub fn broadcast(&self, payload: impl AsRef<[u8]>) -> Result<usize, Error> {
        let payload = copy(payload);
        self.begin(|it| async move { it.broadcast(payload).await }).wait()
    }

    /// See [`crate::Handle::lease`].
    pub fn lease(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<Lease, Error> {
        let (key, value) = (copy(key), copy(value));
        let lease = self.begin(|it| async move { it.lease(key, value, ttl).await }).wait()?;
        Ok(Lease { lease: Some(lease), worker: self.worker.clone() })
    }

    /// See [`crate::Handle::owner`].
    pub fn owner(&self, key: impl AsRef<[u8]>) -> Result<Peer, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.owner(key).await }).wait()
    }

    /// See [`crate::Handle::lookup`].
    pub fn lookup(&self, key: impl AsRef<[u8]>) -> Result<Route, Error> {
        let key = copy(key);
        self.begin(|it| async move { it.lookup(key).await }).wait()
    }

    /// See [`crate::Handle::status`].
    pub fn status(&self) -> Result<Status, Error> {
        self.begin(|it| async move { it.status().await }).wait()
    }

    /// See [`crate::Handle::ring`].
    pub fn ring(&self) -> Result<Ring, Error> {
        self.begin(|it| async move { it.ring().await }).wait()
    }

    /// See [`crate::Handle::survey`].
    pub fn survey(&self) -> Result<Ring, Error> {
        self.begin(|it| async move { it.survey().await }).wait()
    }

    /// See [`crate::Handle::dismiss`].
    pub fn dismiss(&self, id: crate::Id) -> Result<(), Error> {
        self.begin(move |it| async move { it.dismiss(id).await }).wait()
    }

    /// See [`crate::Handle::activity`].
    pub fn activity(&self) -> Result<crate::Activity, Error> {
        self.begin(|it| async move { it.activity().await }).wait()
    }

    /// See [`crate::Handle::wait_until_settled`].
    pub fn wait_until_settled(&self, members: Option<usize>) -> Result<Ring, Error> {
        self.begin(|it| async move { it.wait_until_settled(members).await }).wait()
    }

    /// See [`crate::Handle::fix_fingers`].
    pub fn fix_fingers(&self) -> Result<(), Error> {
        self.begin(|it| async move { it.fix_fingers().await }).wait()
    }

    /// See [`crate::Handle::leave`].
    pub fn leave(&self) -> Result<(), Error> {
        self.begin(|it| async move { it.leave().await }).wait()
    }

    /// See [`crate::Handle::accept_loss`].
    pub fn accept_loss(&self) -> Result<Vec<IdArc>, Error> {
        self.begin(|it| async move { it.accept_loss().await }).wait()
    }

    /// See [`crate::Handle::give_way`].
    pub fn give_way(&self) -> Result<(), Error> {
        self.begin(|it| async move { it.give_way().await }).wait()
    }

    pub(super) fn new(handle: crate::Handle, worker: Arc<Worker>) -> Handle {
        Handle { handle, lifetime: None, worker }
    }

    fn on_new_thread(
        connect: impl FnOnce() -> Result<crate::Handle, Error>,
    ) -> Result<Handle, Error> {
        let worker = Worker::start()?;
        let inside = worker.runtime.enter();
        let handle = connect();
        drop(inside);
        Ok(Handle::new(handle?, worker))
    }

    fn many<T: Clone + Send + 'static, F>(
        &self,
        count: usize,
        call: impl FnOnce(crate::Handle) -> F,
    ) -> Vec<Result<T, Error>>
    where
        F: Future<Output = Vec<Result<T, Error>>> + Send + 'static,
    {
        self.worker.begin(call(self.handle.clone())).wait_for_each(count)
    }

    fn send(&self, insert: Insert) -> Result<Receipt, Error> {
        self.begin(|_| insert.lasting(self.lifetime)).wait()
    }
}

impl Lease {
    /// See [`crate::Lease::is_held`].
    pub fn is_held(&self) -> bool {
        self.lease.as_ref().is_some_and(crate::Lease::is_held)
    }

    /// See [`crate::Lease::release`].
    pub fn release(mut self) -> Result<(), Error> {
        self.end()
    }

    fn end(&mut self) -> Result<(), Error> {
        self.lease.take().map_or(Ok(()), |lease| self.worker.begin(lease.release()).wait())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = self.end();
    }
}
