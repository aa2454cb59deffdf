//! A replica's part in a watch: who has subscribed to which key, and the prefixes that its own node watches.

use std::collections::BTreeMap;

use bytes::Bytes;
use chordal_ring::{Id, Peer, Time};

use crate::data_messages::{Notice, SUBSCRIPTION_LEASE, SUBSCRIPTION_RENEWAL, Subscribed};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::{Disk, Record};

const MAX_SUBSCRIPTIONS: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct Subscribers {
    by_key: BTreeMap<Bytes, Vec<Subscription>>,
    /// Their one subscriber is this node.
    prefixes: BTreeMap<Bytes, Subscription>,
    count: usize,
    next_sweep: Time,
}

struct Subscription {
    peer: Peer,
    until: Time,
    notices: u64,
}

impl Subscribers {
    /// Begins or renews a subscription, if there is room.
    pub fn subscribe(
        &mut self,
        env: &Env,
        peer: &Peer,
        token: u64,
        key: &[u8],
    ) -> Option<Subscribed> {
        let until = env.now + SUBSCRIPTION_LEASE;
        if let Some(known) =
            self.by_key.get_mut(key).into_iter().flatten().find(|it| it.peer == *peer)
        {
            known.until = until;
            return Some(Subscribed { token, notices: Some(known.notices) });
        }
        if self.count >= MAX_SUBSCRIPTIONS {
            return None;
        }
        self.count += 1;
        let subscription = Subscription { peer: peer.clone(), until, notices: 0 };
        self.by_key.entry(Bytes::copy_from_slice(key)).or_default().push(subscription);
        Some(Subscribed { token, notices: None })
    }

    /// Likewise. The feeds bound their number. Returns whether it is new.
    pub fn subscribe_to_prefix(&mut self, env: &Env, prefix: Bytes) -> bool {
        let notices = self.prefixes.get(&prefix).map(|it| it.notices);
        let (peer, until) = (env.me.clone(), env.now + SUBSCRIPTION_LEASE);
        self.prefixes.insert(prefix, Subscription { peer, until, notices: notices.unwrap_or(0) });
        notices.is_none()
    }

    pub fn has_any(&self, key: &[u8]) -> bool {
        self.by_key.contains_key(key) || self.prefixes.keys().any(|it| key.starts_with(it))
    }

    /// A watcher hears only of what is on disk, so no crash takes back what it was told.
    pub fn changed(&mut self, out: &mut Outbox, disk: &Disk, change: &Record) {
        let to_key = self.by_key.get_mut(&change.key).into_iter().flatten().map(|it| (None, it));
        let to_prefixes = self.prefixes.iter_mut().filter(|(it, _)| change.key.starts_with(it));
        for (prefix, subscription) in
            to_key.chain(to_prefixes.map(|(prefix, it)| (Some(prefix.clone()), it)))
        {
            subscription.notices += 1;
            let notice =
                Notice { record: change.clone(), number: Some(subscription.notices), prefix };
            out.send_after_sync(disk, &subscription.peer, notice);
        }
    }

    /// Has the subscribers to keys that `has_moved` find their replicas again.
    pub fn placement_changed(&self, out: &mut Outbox, has_moved: impl Fn(Id) -> bool) {
        for (key, subscriptions) in self.by_key.iter().filter(|(key, _)| has_moved(Id::of(key))) {
            for subscription in subscriptions {
                out.send(
                    &subscription.peer,
                    Notice { record: Record::empty(key.clone()), number: None, prefix: None },
                );
            }
        }
    }

    pub fn deadline(&self) -> Time {
        if self.count == 0 && self.prefixes.is_empty() { Time::NEVER } else { self.next_sweep }
    }

    pub fn tick(&mut self, env: &Env) {
        if self.deadline() <= env.now {
            self.next_sweep = env.now + SUBSCRIPTION_RENEWAL;
            self.by_key.values_mut().for_each(|all| all.retain(|it| env.now < it.until));
            self.prefixes.retain(|_, it| env.now < it.until);
            self.by_key.retain(|_, all| !all.is_empty());
            self.count = self.by_key.values().map(Vec::len).sum();
        }
    }
}
