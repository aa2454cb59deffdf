//! One connection's subscriptions, and the commands of publish and subscribe.

use std::collections::BTreeSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use chordal::Handle;
use chordal_commands::redis::reply::{
    Answer, Reply, Sink, bulk, count, error, optional, unknown_subcommand, values, wrong_arity,
};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::clients::Client;
use super::encoded::Encoded;
use super::hub::{Hub, Letter, Mailbox};
use super::notices::{Kind, Notice, Publication};
use super::outbox::Outbox;

/// What the names of one connection's subscriptions may take, each with its overhead.
const MAX_NAME_BYTES: usize = 32 << 20;
const OVERHEAD_BYTES: usize = 256;
/// Every message is tried on each pattern of the port, on the protocol's thread.
const MAX_PATTERNS: usize = 10_000;
const MAX_PATTERN_BYTES: usize = 1024;
const BYTES_AT_ONCE: usize = 64 << 10;

/// Most connections have none, and pay for none.
#[derive(Default)]
pub struct Subscriptions(Option<Box<Subscriber>>);

struct Subscriber {
    names: [BTreeSet<Bytes>; Kind::ALL.len()],
    name_bytes: usize,
    mailbox: Arc<Mailbox>,
    letters: UnboundedReceiver<Letter>,
}

impl Subscriptions {
    /// Of each kind.
    pub fn counts(&self) -> [usize; Kind::ALL.len()] {
        self.0.as_ref().map(|it| it.names.each_ref().map(BTreeSet::len)).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn subscribe(
        &mut self,
        (hub, client): (&Hub, &Arc<Client>),
        kind: Kind,
        names: &[Bytes],
        is_resp3: bool,
    ) -> Answer {
        let held = self.0.as_ref().map_or(0, |it| it.name_bytes);
        if held + names.iter().map(|it| OVERHEAD_BYTES + it.len()).sum::<usize>() > MAX_NAME_BYTES {
            return Err(error("the subscriptions of one connection may take 32 MiB"));
        }
        if kind == Kind::Pattern {
            if names.iter().any(|it| it.len() > MAX_PATTERN_BYTES) {
                return Err(error("a pattern has at most 1,024 bytes"));
            } else if hub.size(kind) + names.len() > MAX_PATTERNS {
                return Err(error("a node serves at most 10,000 patterns"));
            }
        }
        let (subscriber, mut out) =
            (self.0.get_or_insert_with(|| Subscriber::new(client)), Vec::new());
        for name in names {
            if subscriber.names[kind as usize].insert(name.clone()) {
                subscriber.name_bytes += OVERHEAD_BYTES + name.len();
                hub.add(kind, name.clone(), subscriber.mailbox.clone());
            }
            subscriber.confirmation(kind, "subscribe", Some(name)).encode(is_resp3, &mut out);
        }
        Ok(Reply::Encoded(out.into()))
    }

    /// From all of this kind, if there are no names.
    pub fn unsubscribe(
        &mut self,
        (hub, client): (&Hub, &Arc<Client>),
        kind: Kind,
        names: &[Bytes],
        is_resp3: bool,
    ) -> Reply {
        let (mut subscriber, mut out) =
            (self.0.take().unwrap_or_else(|| Subscriber::new(client)), Vec::new());
        let own = &subscriber.names[kind as usize];
        let names = if names.is_empty() { own.iter().cloned().collect() } else { names.to_vec() };
        names.iter().for_each(|name| hub.remove(kind, name, client.id));
        // No message may follow the word that its subscription has ended.
        for _ in 0..subscriber.letters.len() {
            subscriber
                .letters
                .try_recv()
                .into_iter()
                .for_each(|it| subscriber.open(it, is_resp3, &mut out));
        }
        for name in names.iter().map(Some).chain(names.is_empty().then_some(None)) {
            if let Some(name) = name.and_then(|it| subscriber.names[kind as usize].take(it)) {
                subscriber.name_bytes -= OVERHEAD_BYTES + name.len();
            }
            subscriber.confirmation(kind, "unsubscribe", name).encode(is_resp3, &mut out);
        }
        self.0 = Some(subscriber).filter(|it| it.name_bytes > 0);
        Reply::Encoded(out.into())
    }

    pub fn clear(&mut self, hub: &Hub) {
        let Some(subscriber) = self.0.take() else { return };
        for (kind, names) in Kind::ALL.into_iter().zip(&subscriber.names) {
            names.iter().for_each(|name| hub.remove(kind, name, subscriber.mailbox.client.id));
        }
    }

    /// Sends the connection its messages until `reading` ends.
    pub async fn deliver_during<T>(
        &mut self,
        reading: impl Future<Output = io::Result<T>>,
        is_resp3: bool,
        outbox: &Outbox,
    ) -> io::Result<T> {
        let Some(subscriber) = &mut self.0 else { return reading.await };
        let mut reading = pin!(reading);
        loop {
            let (mut out, mut next) = tokio::select! {
                read = &mut reading => return read,
                first = subscriber.letters.recv() => (Encoded::default(), first),
            };
            while let Some(letter) = next {
                subscriber.open(letter, is_resp3, &mut out);
                next = (out.len() < BYTES_AT_ONCE)
                    .then(|| subscriber.letters.try_recv().ok())
                    .flatten();
            }
            outbox.send_in_own_room(out).await?;
        }
    }
}

impl Subscriber {
    fn new(client: &Arc<Client>) -> Box<Subscriber> {
        let (sender, letters) = mpsc::unbounded_channel();
        let mailbox =
            Arc::new(Mailbox { client: client.clone(), letters: sender, unread_bytes: 0.into() });
        Box::new(Subscriber { names: Default::default(), name_bytes: 0, mailbox, letters })
    }

    fn confirmation(&self, kind: Kind, what: &str, name: Option<&Bytes>) -> Reply {
        let [channels, patterns, shard_channels] = self.names.each_ref().map(BTreeSet::len);
        let left = if kind == Kind::ShardChannel { shard_channels } else { channels + patterns };
        Reply::Push(vec![
            bulk([kind.prefix(), what].concat()),
            optional(name.cloned()),
            count(left),
        ])
    }

    fn open(&self, letter: Letter, is_resp3: bool, out: &mut impl Sink) {
        self.mailbox.unread_bytes.fetch_sub(letter.bytes(), Relaxed);
        let Letter { kind, pattern, channel, text } = letter;
        let words = pattern.into_iter().chain([channel, text]).map(Reply::Bulk);
        let name = bulk([kind.prefix(), "message"].concat());
        Reply::Push([name].into_iter().chain(words).collect()).encode(is_resp3, out);
    }
}

/// Returns how many subscribers in the whole ring have got each.
pub async fn publish(ring: &Handle, publications: Vec<Publication<'_>>) -> Answer<Vec<i64>> {
    let count = publications.len();
    Notice::Publish(publications).sums(ring, count).await
}

/// PUBSUB, for the whole ring.
pub async fn survey(ring: &Handle, subcommand: &[u8], args: &[Bytes]) -> Answer {
    let kind = if subcommand.starts_with(b"shard") { Kind::ShardChannel } else { Kind::Channel };
    let names = async |kind, pattern| {
        let answers = Notice::Names(kind, pattern).send(ring).await;
        answers.map(|it| BTreeSet::from_iter(it.into_iter().flatten()))
    };
    Ok(match (subcommand, args) {
        (b"channels" | b"shardchannels", [] | [_]) => {
            values(names(kind, args.first().map_or(b"*", |it| it)).await?)
        }
        (b"numpat", []) => count(names(Kind::Pattern, b"*").await?.len()),
        (b"numsub" | b"shardnumsub", _) => {
            let notice = Notice::Counts(kind, args.iter().map(|it| &it[..]).collect());
            let pairs = args.iter().zip(notice.sums(ring, args.len()).await?);
            Reply::Array(pairs.flat_map(|(name, sum)| [bulk(name), count(sum)]).collect())
        }
        (b"channels" | b"shardchannels" | b"numpat", _) => {
            wrong_arity(&format!("pubsub|{}", subcommand.escape_ascii()))
        }
        _ => unknown_subcommand("pubsub", subcommand),
    })
}
