//! Who has subscribed to what on this port. No other node knows: every message is broadcast. So a
//! subscription holds from the moment that it is confirmed, and no change of the ring can disturb it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use chordal_commands::redis::glob::{Glob, TooCostly};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use super::clients::Client;
use super::notices::{Kind, Publication};

/// A subscriber that is this far behind is cut off.
const MAX_UNREAD_BYTES: usize = 32 << 20;

type Subscribers = HashMap<u64, Arc<Mailbox>>;

#[derive(Default)]
pub struct Hub(Mutex<[HashMap<Bytes, Subscribers>; Kind::ALL.len()]>);

pub struct Mailbox {
    pub client: Arc<Client>,
    pub letters: UnboundedSender<Letter>,
    pub unread_bytes: AtomicUsize,
}

/// A message on its way to a subscriber.
#[derive(Clone)]
pub struct Letter {
    pub kind: Kind,
    pub pattern: Option<Bytes>,
    pub channel: Bytes,
    pub text: Bytes,
}

impl Hub {
    pub fn add(&self, kind: Kind, name: Bytes, mailbox: Arc<Mailbox>) {
        self.0.lock()[kind as usize].entry(name).or_default().insert(mailbox.client.id, mailbox);
    }

    pub fn remove(&self, kind: Kind, name: &[u8], client: u64) {
        let all = &mut self.0.lock()[kind as usize];
        if all.get_mut(name).is_some_and(|it| it.remove(&client).is_some() && it.is_empty()) {
            all.remove(name);
        }
    }

    /// Returns how many have got each.
    pub fn deliver(&self, publications: Vec<Publication>) -> Vec<Bytes> {
        let all = self.0.lock();
        let deliver = |Publication { kind, channel, text }| {
            let direct = all[kind as usize].get(channel).map(|it| (None, it));
            let patterns = all[Kind::Pattern as usize].iter().filter(|(pattern, subscribers)| {
                kind == Kind::Channel
                    && Glob::one_of_many(pattern).matches(channel).unwrap_or_else(|TooCostly| {
                        subscribers.values().for_each(|it| it.cut_off());
                        false
                    })
            });
            let (mut copies, mut receivers) = (None, 0);
            for (pattern, subscribers) in
                direct.into_iter().chain(patterns.map(|(it, of)| (Some(it.clone()), of)))
            {
                let [channel, text] = copies
                    .get_or_insert_with(|| [channel, text].map(Bytes::copy_from_slice))
                    .clone();
                let letter = Letter {
                    kind: if pattern.is_some() { Kind::Pattern } else { kind },
                    pattern,
                    channel,
                    text,
                };
                subscribers.values().for_each(|it| it.post(letter.clone()));
                receivers += subscribers.len();
            }
            receivers.to_string().into()
        };
        publications.into_iter().map(deliver).collect()
    }

    pub fn names(&self, kind: Kind, pattern: &[u8]) -> Vec<Bytes> {
        let (all, mut glob) = (self.0.lock(), Glob::new(pattern));
        all[kind as usize].keys().filter(|it| glob.matches(it).unwrap_or(false)).cloned().collect()
    }

    pub fn counts(&self, kind: Kind, names: Vec<&[u8]>) -> Vec<Bytes> {
        let all = &self.0.lock()[kind as usize];
        names
            .into_iter()
            .map(|it| all.get(it).map_or(0, |it| it.len()).to_string().into())
            .collect()
    }

    /// How many names of this kind have subscribers.
    pub fn size(&self, kind: Kind) -> usize {
        self.0.lock()[kind as usize].len()
    }
}

impl Mailbox {
    fn post(&self, letter: Letter) {
        match self.unread_bytes.fetch_add(letter.bytes(), Relaxed) {
            ..MAX_UNREAD_BYTES => _ = self.letters.send(letter),
            _ => self.cut_off(),
        }
    }

    /// It has missed a message, which no later one may pass.
    fn cut_off(&self) {
        self.unread_bytes.store(usize::MAX / 2, Relaxed);
        self.client.killed.notify_one()
    }
}

impl Letter {
    pub fn bytes(&self) -> usize {
        size_of::<Letter>() + self.channel.len() + self.text.len()
    }
}
