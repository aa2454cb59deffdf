//! Short cuts for a key that is all in its head, and whose head is at hand. Where one gives `None`,
//! the general way has to be taken.

use bytes::{Buf, Bytes};
use chordal_ring::Id;
use smallvec::SmallVec;

use super::head::{Digested, Head};
use super::layout::HeadKey;
use super::sole::Sole;
use super::{Merged, Rows};
use crate::client::Brief;
use crate::model::moment::Moment;
use crate::{Fallible, Record};

/// All that a replica has of such a key.
#[derive(Default)]
pub(crate) struct SmallCopy {
    content: Content,
    /// 0 if there is no such key.
    pub digest: u64,
}

#[derive(Default)]
enum Content {
    #[default]
    Nothing,
    Sole(Bytes),
    Inline(Box<Head>),
}

impl SmallCopy {
    pub fn into_record(self, key: Bytes) -> Option<Record> {
        match self.content {
            Content::Nothing => None,
            Content::Sole(row) => Sole::parse(&row).map(|sole| sole.record(key, &row)),
            Content::Inline(head) => {
                Some(Record { key, cleared: head.cleared, entries: head.inline })
            }
        }
    }

    /// Its visible values.
    pub fn into_brief(self, wall_ms: u64) -> Brief {
        match self.content {
            Content::Nothing => Brief::Nothing,
            Content::Sole(mut row) => match Sole::parse(&row).filter(|it| it.is_visible(wall_ms)) {
                Some(Sole { value, .. }) => {
                    row.advance(row.len() - value.len());
                    Brief::Value(row)
                }
                None => Brief::Nothing,
            },
            Content::Inline(head) => Brief::of_values(
                head.inline.iter().filter_map(|it| it.visible_value(wall_ms).cloned()),
            ),
        }
    }
}

impl Rows {
    /// These heads are about to be read.
    pub fn warm<'a>(&self, rows: impl Iterator<Item = &'a HeadKey>) {
        self.disk.warm(&SmallVec::<[&[u8]; 32]>::from_iter(rows.map(|row| &row[..])));
    }

    /// The buckets of these ids are about to be used.
    pub fn warm_buckets(&self, ids: impl Iterator<Item = Id>) {
        ids.for_each(|id| _ = std::hint::black_box(self.bucket_digest(id)));
    }

    /// Two replicas with the same have the key with this id alike, and all the keys around it.
    pub fn bucket_digest(&self, id: Id) -> u64 {
        self.buckets.digest_around(id)
    }

    /// That of the key whose head is in `row`.
    pub fn digest_at_hand(&self, row: &HeadKey, key: &[u8]) -> Fallible<Option<u64>> {
        self.disk.at_hand(row, |head| Digested::digest_in(head, key)).transpose()
    }

    pub fn small_copy(&self, row: &HeadKey, key: &[u8]) -> Fallible<Option<SmallCopy>> {
        let copy = |row: Option<&[u8]>| {
            let Some(row) = row else { return Ok(Some(SmallCopy::default())) };
            if let Some(sole) = Sole::parse(row) {
                let content = Content::Sole(Bytes::copy_from_slice(row));
                return Ok(Some(SmallCopy { content, digest: sole.digested().digest(key) }));
            }
            let head = Some(Head::from_row(Bytes::copy_from_slice(row))?);
            Ok(head.filter(|it| !it.has_other_rows()).map(|head| SmallCopy {
                digest: head.digest(key),
                content: Content::Inline(Box::new(head)),
            }))
        };
        self.disk.at_hand(row, copy).unwrap_or(Ok(None))
    }

    /// Does what [`Self::merge`] would, if the key is new or has an earlier sole value.
    pub fn replace_sole(
        &mut self,
        at: &Moment,
        (id, row): (Id, &HeadKey),
        key: &[u8],
        new: Sole<'_>,
    ) -> Option<Merged> {
        let is_visible = new.is_visible(at.wall_ms());
        if new.stamp.epoch < at.horizon && !is_visible {
            return None;
        }
        let old = self.disk.at_hand(row, |old| match old {
            Some(old) => Sole::parse(old)
                .filter(|old| old.stamp < new.stamp)
                .map(|old| Some((old.totals(), old.value == new.value))),
            None => Some(None),
        })??;
        let was_visible = old.as_ref().is_some_and(|(it, _)| at.wall_ms() < it.visible_until_ms());
        let changed = match old {
            Some((_, true)) if was_visible && is_visible => 0,
            _ => u64::from(was_visible) + u64::from(is_visible),
        };
        let old = old.as_ref().map(|(totals, _)| totals);
        self.recount(at, id, key, old, Some(&new.totals()));
        self.disk.put_with(row, |bytes| new.write_to(bytes));
        let highest = old.map(|it| it.highest).max(self.forgotten);
        Some(Merged { highest, changed, is_news: true })
    }
}
