//! The commonest head, that of a key which has been set to one small value, in a form that needs no
//! decoding. A coordinator writes it once, and each replica stores those bytes as they come.
//!
//! It is a byte that says whether the value expires, and then big-endian 8-byte numbers: the stamp's
//! time, node and epoch, the entry's digest, and the expiry if there is one. The value follows.

use bytes::Bytes;
use prost::Message as _;

use super::blobs::MAX_PLAIN_BYTES;
use super::head::{self, Digested, Head, MAX_KEPT_BYTES};
use crate::{Entry, Fallible, Record, Stamp};

/// No protobuf message begins with either.
const PERMANENT: u8 = 0;
const EXPIRING: u8 = 1;

/// A value with the stamp of its key's last clearing. Its fingerprint is worked out when it is needed.
#[derive(Clone, Copy)]
pub(crate) struct Sole<'a> {
    pub stamp: Stamp,
    entry_digest: u64,
    pub expires_at_ms: Option<u64>,
    pub value: &'a [u8],
}

impl<'a> Sole<'a> {
    /// Unless these entries are anything else.
    pub fn of(cleared: Option<Stamp>, entries: &'a [Entry]) -> Option<Sole<'a>> {
        let [entry @ Entry { stamp, expires_at_ms, value: Some(value), .. }] = entries else {
            return None;
        };
        let is_whole = !entry.has_blob() && !entry.is_blank() && value.len() <= MAX_PLAIN_BYTES;
        (is_whole && cleared == Some(*stamp)).then(|| Sole {
            stamp: *stamp,
            entry_digest: head::digest(entry),
            expires_at_ms: *expires_at_ms,
            value,
        })
    }

    #[inline]
    pub fn parse(row: &'a [u8]) -> Option<Sole<'a>> {
        let (kind, mut rest) = row.split_first().filter(|(kind, _)| **kind <= EXPIRING)?;
        let mut number = || Some(u64::from_be_bytes(*rest.split_off(..8)?.first_chunk()?));
        let (stamp, entry_digest) =
            (Stamp { time: number()?, node: number()?, epoch: number()? }, number()?);
        let expires_at_ms = if *kind == EXPIRING { Some(number()?) } else { None };
        (rest.len() <= MAX_PLAIN_BYTES).then_some(Sole {
            stamp,
            entry_digest,
            expires_at_ms,
            value: rest,
        })
    }

    pub fn write_to(&self, row: &mut Vec<u8>) {
        let Stamp { time, node, epoch } = self.stamp;
        row.push(if self.expires_at_ms.is_some() { EXPIRING } else { PERMANENT });
        let numbers = [time, node, epoch, self.entry_digest];
        row.extend_from_slice(numbers.map(u64::to_be_bytes).as_flattened());
        self.expires_at_ms.inspect(|it| row.extend_from_slice(&it.to_be_bytes()));
        row.extend_from_slice(self.value);
    }

    pub fn row_bytes(&self) -> usize {
        1 + 8 * (4 + usize::from(self.expires_at_ms.is_some())) + self.value.len()
    }

    pub fn is_visible(&self, wall_ms: u64) -> bool {
        wall_ms < self.expires_at_ms.unwrap_or(u64::MAX)
    }

    pub(super) fn digested(&self) -> Digested {
        Digested { cleared: Some(self.stamp), entry_digests: self.entry_digest }
    }

    /// `source` is what it was parsed from, which the record shares.
    pub fn record(&self, key: Bytes, source: &Bytes) -> Record {
        let entry = Entry::present(source.slice_ref(self.value), self.stamp, self.expires_at_ms);
        Record { key, cleared: Some(self.stamp), entries: vec![entry] }
    }

    fn head(&self, source: &Bytes) -> Head {
        let inline = self.record(Bytes::new(), source).entries;
        Head { inline, first_expiry_ms: None, ..self.totals() }
    }

    /// A head that lacks the entry, and counts in the buckets as if it had it.
    #[inline]
    pub(super) fn totals(&self) -> Head {
        let expiry = self.expires_at_ms.filter(|it| *it != u64::MAX);
        let expiring = u64::from(expiry.is_some());
        Head {
            cleared: Some(self.stamp),
            highest: self.stamp,
            entry_digests: self.entry_digest,
            permanent: 1 - expiring,
            expiring,
            last_expiry_ms: expiry.unwrap_or(0),
            expiring_last: expiring,
            entries: 1,
            mortal_since: expiry.and(Some(self.stamp.epoch)),
            first_expiry_ms: expiry.filter(|_| self.value.len() > MAX_KEPT_BYTES),
            ..Head::default()
        }
    }
}

impl Head {
    /// The head that a row holds, in either form.
    pub fn from_row(row: Bytes) -> Fallible<Head> {
        match Sole::parse(&row) {
            Some(sole) => Ok(sole.head(&row)),
            None => Ok(Head::decode(row)?),
        }
    }

    pub(super) fn write_to(&self, row: &mut Vec<u8>) {
        let is_all = |it: &Sole| it.stamp == self.highest && self.generation.is_none();
        match Sole::of(self.cleared, &self.inline).filter(is_all) {
            Some(sole) => Sole { entry_digest: self.entry_digests, ..sole }.write_to(row),
            None => self.encode_raw(row),
        }
    }
}

impl Digested {
    /// The digest of the key whose head this is, or 0 if it has none.
    pub(super) fn digest_in(row: Option<&[u8]>, key: &[u8]) -> Fallible<u64> {
        let Some(row) = row else { return Ok(0) };
        let sole = Sole::parse(row).map(|it| Ok(it.digested()));
        Ok(sole.unwrap_or_else(|| Digested::decode(row))?.digest(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_row_gives_back_the_head_that_counting_its_entry_in_would_make() {
        let stamp = Stamp { time: 5, node: 6, epoch: 7 };
        for (bytes, expiry) in [0, 3, 200, MAX_PLAIN_BYTES]
            .into_iter()
            .flat_map(|bytes| [None, Some(0), Some(90), Some(u64::MAX)].map(|it| (bytes, it)))
        {
            let entry = Entry::present(vec![1; bytes].into(), stamp, expiry);
            let mut head = Head { cleared: Some(stamp), highest: stamp, ..Head::default() };
            head.count_in(&entry);
            head.inline.push(entry);
            let mut row = Vec::new();
            Sole::of(head.cleared, &head.inline).unwrap().write_to(&mut row);
            assert_eq!(Sole::parse(&row).unwrap().totals().oldest(), head.oldest());
            assert!(Head::from_row(row[..20].to_vec().into()).is_err());
            assert_eq!(Head::from_row(row.into()), Ok(head));
        }
    }

    #[test]
    fn a_value_that_has_shed_its_bytes_keeps_its_fingerprint() {
        let entry = Entry::present("gone".into(), Stamp::default(), Some(1)).blanked();
        assert!(Sole::of(Some(entry.stamp), &[entry]).is_none());
    }
}
