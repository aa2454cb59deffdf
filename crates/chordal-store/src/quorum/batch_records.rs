//! The records of a batch of writes, as they travel. Each comes after its length, as a varint. It is a
//! protobuf [`Record`], or a zero byte, its key after that key's length, and its [`Sole`] value.

use bytes::Bytes;
use prost::Message as _;
use prost::encoding::{decode_varint, encode_varint};

use crate::Record;
use crate::limits::check_key;
use crate::rows::sole::Sole;

const SOLE: u8 = 0;

pub(super) enum Sent<'a> {
    Sole(&'a [u8], Sole<'a>),
    Other(Record),
}

impl Sent<'_> {
    pub fn key(&self) -> &[u8] {
        match self {
            Sent::Sole(key, _) => key,
            Sent::Other(record) => &record.key,
        }
    }

    /// `records` is what it was taken from.
    pub fn record(&self, records: &Bytes) -> Record {
        match self {
            Sent::Sole(key, sole) => sole.record(records.slice_ref(key), records),
            Sent::Other(record) => record.clone(),
        }
    }
}

pub(super) fn append(record: &Record, records: &mut Vec<u8>) {
    let Some(sole) = Sole::of(record.cleared, &record.entries) else {
        // A vector has room for anything.
        _ = record.encode_length_delimited(records);
        return;
    };
    let [high, low] = (record.key.len() as u16).to_be_bytes();
    encode_varint((3 + record.key.len() + sole.row_bytes()) as u64, records);
    records.extend_from_slice(&[SOLE, high, low]);
    records.extend_from_slice(&record.key);
    sole.write_to(records);
}

/// Up to the first that is malformed.
pub(super) fn all(records: &Bytes) -> impl Iterator<Item = Sent<'_>> {
    let mut rest = &records[..];
    std::iter::from_fn(move || {
        let length = usize::try_from(decode_varint(&mut rest).ok()?).ok()?;
        match rest.split_off(..length)? {
            [SOLE, high, low, rest @ ..] => {
                let (key, row) = rest.split_at_checked(u16::from_be_bytes([*high, *low]).into())?;
                check_key(key).ok().and(Sole::parse(row)).map(|sole| Sent::Sole(key, sole))
            }
            other => Record::decode(records.slice_ref(other)).ok().map(Sent::Other),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Entry, Stamp};

    #[test]
    fn records_come_back_as_they_were_and_one_that_is_cut_is_left_out() {
        let stamp = Stamp { time: 1, node: 2, epoch: 3 };
        let record = |cleared, value: &'static str, expiry| Record {
            key: "key".into(),
            cleared,
            entries: vec![Entry::present(value.into(), stamp, expiry)],
        };
        let sent = [
            record(Some(stamp), "", None),
            record(None, "b", None),
            record(Some(stamp), "c", Some(9)),
        ];
        let mut bytes = Vec::new();
        sent.iter().for_each(|it| append(it, &mut bytes));
        for end in 0..=bytes.len() {
            let part = Bytes::copy_from_slice(&bytes[..end]);
            let found = Vec::from_iter(all(&part).map(|it| it.record(&part)));
            assert!(sent.starts_with(&found));
            assert_eq!(found.len() == sent.len(), end == bytes.len());
        }
    }
}
