//! What one front broadcasts to all. A notice is [words], of which the first says what it is, and so is an answer.

use bytes::Bytes;
use chordal::Handle;
use chordal::serving::broadcast;
use chordal_commands::redis::reply::Answer;
use chordal_commands::{number, words};

/// What can be subscribed to.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Channel,
    Pattern,
    /// Redis Cluster's, which are channels with names of their own.
    ShardChannel,
}

#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub kind: Kind,
    pub channel: &'a [u8],
    pub text: &'a [u8],
}

pub enum Notice<'a> {
    /// It is answered with how many have got each.
    Publish(Vec<Publication<'a>>),
    /// It is answered with the names that have subscribers, and match this pattern.
    Names(Kind, &'a [u8]),
    /// It is answered with how many subscribers each name has.
    Counts(Kind, Vec<&'a [u8]>),
    ForgetScripts,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Channel, Kind::Pattern, Kind::ShardChannel];

    /// What its commands and its messages have before their names.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }

    pub fn of(prefix: &[u8]) -> Option<Kind> {
        Kind::ALL.into_iter().find(|it| it.prefix().as_bytes() == prefix)
    }
}

impl<'a> Publication<'a> {
    /// That of PUBLISH or SPUBLISH, with its name.
    pub fn of(words: &'a [Bytes]) -> Option<Publication<'a>> {
        let [name, channel, text] = words else { return None };
        let kind =
            if name.eq_ignore_ascii_case(b"spublish") { Kind::ShardChannel } else { Kind::Channel };
        Some(Publication { kind, channel, text })
    }
}

impl<'a> Notice<'a> {
    /// Returns the words of each front's answer.
    pub async fn send(self, ring: &Handle) -> Answer<Vec<Vec<Bytes>>> {
        let prefix = |kind: Kind| kind.prefix().as_bytes();
        let (name, rest) = match self {
            Notice::Publish(all) => (
                "publish",
                all.iter().flat_map(|it| [prefix(it.kind), it.channel, it.text]).collect(),
            ),
            Notice::Names(kind, pattern) => ("names", vec![prefix(kind), pattern]),
            Notice::Counts(kind, names) => ("counts", [vec![prefix(kind)], names].concat()),
            Notice::ForgetScripts => ("forget scripts", Vec::new()),
        };
        let mut payload = Vec::new();
        words::put(&mut payload, [name.as_bytes()].into_iter().chain(rest));
        let decode = |answer: Bytes| {
            let words: Vec<_> = words::take(&mut &answer[..])?;
            Some(words.into_iter().map(|it| answer.slice_ref(it)).collect())
        };
        Ok(broadcast(ring, payload.into()).await?.into_iter().filter_map(decode).collect())
    }

    /// Adds up the answers to a notice that asks for `count` numbers.
    pub async fn sums(self, ring: &Handle, count: usize) -> Answer<Vec<i64>> {
        let mut sums = vec![0i64; count];
        for answer in self.send(ring).await? {
            sums.iter_mut()
                .zip(answer)
                .for_each(|(sum, it)| *sum = sum.saturating_add(number(&it).unwrap_or(0)));
        }
        Ok(sums)
    }

    /// There is none in a broadcast that is for someone else.
    pub fn decode(mut payload: &'a [u8]) -> Option<Notice<'a>> {
        Some(match words::take::<Vec<_>>(&mut payload)?.split_first()? {
            (&b"publish", rest) => {
                let each = rest.as_chunks().0.iter();
                let each = each.map(|&[kind, channel, text]| {
                    Some(Publication { kind: Kind::of(kind)?, channel, text })
                });
                Notice::Publish(each.collect::<Option<_>>()?)
            }
            (&b"names", [kind, pattern]) => Notice::Names(Kind::of(kind)?, pattern),
            (&b"counts", [kind, names @ ..]) => Notice::Counts(Kind::of(kind)?, names.into()),
            (&b"forget scripts", []) => Notice::ForgetScripts,
            _ => return None,
        })
    }
}

pub fn encode_answer(answer: Vec<Bytes>) -> Bytes {
    let mut encoded = Vec::new();
    words::put(&mut encoded, answer);
    encoded.into()
}
