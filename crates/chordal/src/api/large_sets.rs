//! Reads that cost the same however large a set is.

use chordal_core::client::{Get, Listing};
use chordal_core::{Fingerprint, Position};

use crate::{Entry, Error, Handle};

/// A cursor is the top of a fingerprint without these bits, and so fits JavaScript's numbers.
const SPARE_BITS: u32 = 16;

/// A part of a set, from [`Handle::page_of_values`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// It may be empty, and yet not be the last.
    pub entries: Vec<Entry>,
    /// The cursor for the rest, if there is any.
    pub next: Option<u64>,
}

impl Handle {
    /// Whether the key's set has this value. It costs the same whatever the set's size.
    pub async fn contains(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<bool, Error> {
        let get = starting_at(Fingerprint::of(value.as_ref()));
        let page = self.page(key.as_ref(), Get { at_most: Some(1), ..get }).await?;
        Ok(page.sets.iter().flat_map(|set| &set.values).any(|it| it.bytes == value.as_ref()))
    }

    /// How many values the key has. It fetches none of them, and unless some have a lifetime it costs
    /// the same whatever the set's size.
    pub async fn count(&self, key: impl AsRef<[u8]>) -> Result<u64, Error> {
        self.count_until(key.as_ref(), u64::MAX).await
    }

    /// Whether the key has any value. It fetches none.
    pub async fn exists(&self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        Ok(self.count_until(key.as_ref(), 1).await? > 0)
    }

    async fn count_until(&self, key: &[u8], enough: u64) -> Result<u64, Error> {
        let (mut count, mut from) = (0u64, None);
        loop {
            let page = self.page(key, Get { from, blank: true, ..Get::default() }).await?;
            let listed = page.sets.iter().map(|set| set.values.len() as u64);
            (count, from) =
                (listed.fold(count.saturating_add(page.unlisted), u64::saturating_add), page.next);
            if from.is_none() || count >= enough {
                return Ok(count);
            }
        }
    }

    /// About 256 KiB of the key's values from `cursor` on. Begin with 0.
    ///
    /// A cursor holds on any node, through any change. A value that is there throughout is
    /// given once, or very rarely twice.
    pub async fn page_of_values(&self, key: impl AsRef<[u8]>, cursor: u64) -> Result<Page, Error> {
        let (entries, next) = values_from(self, key.as_ref(), cursor, None).await?;
        Ok(Page { entries, next: Some(next).filter(|it| *it != 0) })
    }
}

/// Like [`Handle::page_of_values`], but if there is a `limit`, about that many at most. The last cursor is 0.
pub async fn values_from(
    ring: &Handle,
    key: &[u8],
    cursor: u64,
    limit: Option<u32>,
) -> Result<(Vec<Entry>, u64), Error> {
    let top = cursor.checked_mul(1 << SPARE_BITS);
    let top = top.ok_or_else(|| Error::refused("that is no cursor of a set"))?;
    let (mut entries, mut from) = (Vec::new(), Fingerprint::lowest_with_top(top));
    let next = loop {
        let Listing { sets, next, .. } =
            ring.page(key, Get { at_most: limit, ..starting_at(from) }).await?;
        entries.extend(sets.into_iter().flat_map(Entry::all_of));
        let Some(next) = next else { break 0 };
        from = next.fingerprint;
        if from.top() >> SPARE_BITS > cursor {
            break from.top() >> SPARE_BITS;
        }
    };
    let Some(limit) = limit.map(|it| it as usize).filter(|it| entries.len() > *it) else {
        return Ok((entries, next));
    };
    let place = |entry: &Entry| Fingerprint::of(&entry.value).top() >> SPARE_BITS;
    entries.sort_by_cached_key(place);
    let next = place(&entries[limit]).max(cursor + 1);
    entries.retain(|entry| place(entry) < next);
    Ok((entries, next))
}

fn starting_at(fingerprint: Fingerprint) -> Get {
    let from = Position { fingerprint, ..Position::default() };
    Get { from: Some(from), ..Get::default() }
}
