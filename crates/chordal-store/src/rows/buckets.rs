//! Digests for 65,536 equal arcs, kept up to date as writes land. They are the leaves of the hash
//! tree that range sync compares: the digest of a longer arc is the sum of those in it.

use std::ops::RangeInclusive;

use chordal_ring::{Id, IdArc};

use super::head::{Head, Oldest};
use super::key_count::KeyCount;
use super::totals::{Changed, SavedBucket, Totals};
use crate::model::moment::Moment;

const BUCKET_BITS: u32 = 16;
const CHUNK_BUCKETS: usize = 64;

/// What an arc holds, in brief.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    /// The wrapping sum of the keys' digests.
    pub digest: u64,
    /// Keys, empty ones included.
    pub heads: u64,
}

impl Summary {
    pub fn of(key: &[u8], head: &Head) -> Summary {
        Summary { digest: head.digest(key), heads: 1 }
    }

    pub fn add(&mut self, other: Summary) {
        self.digest = self.digest.wrapping_add(other.digest);
        self.heads += other.heads;
    }

    fn subtract(&mut self, other: Summary) {
        self.digest = self.digest.wrapping_sub(other.digest);
        self.heads -= other.heads;
    }
}

/// An array, since every write finds its bucket. It comes in chunks, which are made as they are
/// needed, since a process may run many nodes that hold little.
pub(super) struct Buckets {
    chunks: Vec<Option<Box<[Bucket; CHUNK_BUCKETS]>>>,
    /// The sum of them all.
    pub total: Summary,
    pub visible: KeyCount,
    /// No value that has bytes to shed expires earlier.
    pub first_expiry_ms: u64,
    /// The bucket that was last [taken](Self::take_due), and how old its keys were. It is saved as
    /// that old, since the node may stop before it has visited them all.
    taken: Option<(u16, Oldest)>,
    changed: Changed<u16>,
}

#[derive(Clone, Copy)]
struct Bucket {
    summary: Summary,
    oldest: Oldest,
}

const EMPTY: Bucket = Bucket { summary: Summary { digest: 0, heads: 0 }, oldest: Oldest::NONE };

impl Default for Buckets {
    fn default() -> Buckets {
        let (chunks, total, visible, taken, changed) = Default::default();
        Buckets { chunks, total, visible, first_expiry_ms: u64::MAX, taken, changed }
    }
}

impl Buckets {
    pub fn count_in(&mut self, id: Id, key: &[u8], head: &Head, wall_ms: u64) {
        let bucket = self.bucket_mut(index_of(id));
        let (summary, oldest) = (Summary::of(key, head), head.oldest());
        bucket.summary.add(summary);
        bucket.oldest = bucket.oldest.and(oldest);
        self.first_expiry_ms = self.first_expiry_ms.min(oldest.expiry_ms);
        self.visible.count_in(head.visible_until_ms(), wall_ms);
        self.total.add(summary);
    }

    pub fn count_out(&mut self, id: Id, key: &[u8], head: &Head) {
        let (bucket, summary) = (self.bucket_mut(index_of(id)), Summary::of(key, head));
        if bucket.summary.heads == 0 {
            return;
        }
        bucket.summary.subtract(summary);
        if bucket.summary.heads == 0 {
            *bucket = EMPTY;
        }
        self.visible.count_out(head.visible_until_ms());
        self.total.subtract(summary);
    }

    /// That of the bucket of `id`.
    pub fn digest_around(&self, id: Id) -> u64 {
        self.bucket(index_of(id)).summary.digest
    }

    /// Each bucket that meets `arc`, clockwise: the part in the arc, and its summary if that is
    /// the whole bucket.
    pub fn within(&self, arc: IdArc) -> impl Iterator<Item = (IdArc, Option<Summary>)> {
        arc.unwrapped().flat_map(move |arc| {
            let first = arc.first();
            self.occupied(index_of(first)..=index_of(arc.through)).map(move |(index, bucket)| {
                let whole = arc_of(index);
                let part =
                    IdArc::starting_at(whole.first().max(first), whole.through.min(arc.through));
                (part, (part == whole).then_some(bucket.summary))
            })
        })
    }

    /// The parts in `arc` of the buckets that its ends cut through.
    pub fn cut_by(&self, arc: IdArc) -> impl Iterator<Item = IdArc> {
        let ends = arc.unwrapped().flat_map(|arc| {
            let (first, last) = (arc_of(index_of(arc.first())), arc_of(index_of(arc.through)));
            let start = IdArc::starting_at(arc.first(), first.through.min(arc.through));
            [Some(start), (first != last).then(|| IdArc::starting_at(last.first(), arc.through))]
        });
        let parts = ends.flatten().flat_map(|end| self.within(end));
        parts.filter(|(_, whole)| whole.is_none()).map(|(part, _)| part)
    }

    /// The buckets from `from` on that may have garbage, with their counts of keys.
    pub fn due(&self, from: Id, at: &Moment) -> impl Iterator<Item = (IdArc, u64)> {
        let due = self.occupied(index_of(from)..=u16::MAX).filter(|(_, it)| it.oldest.is_due(at));
        due.map(|(index, bucket)| (arc_of(index), bucket.summary.heads))
    }

    /// The first of those. It forgets how old its keys are, so each must be counted out and in again.
    pub fn take_due(&mut self, from: Id, at: &Moment) -> Option<IdArc> {
        let (arc, _) = self.due(from, at).next()?;
        let index = index_of(arc.through);
        let oldest = std::mem::replace(&mut self.bucket_mut(index).oldest, Oldest::NONE);
        if let Some((finished, _)) = self.taken.replace((index, oldest)) {
            self.changed.note(finished);
        }
        Some(arc)
    }

    pub fn find_first_expiry(&mut self) {
        let expiries = self.occupied(0..=u16::MAX).map(|(_, it)| it.oldest.expiry_ms);
        self.first_expiry_ms = expiries.min().unwrap_or(u64::MAX);
    }

    /// What has changed since the last save.
    pub fn save(&mut self) -> Totals {
        let buckets = match self.changed.take() {
            Some(changed) => changed.into_iter().map(|index| self.saved(index)).collect(),
            None => self.occupied(0..=u16::MAX).map(|(index, _)| self.saved(index)).collect(),
        };
        Totals { buckets, visible: self.visible.save() }
    }

    /// Whether the next save cannot be told as a change to the last.
    pub fn is_all_unsaved(&self) -> bool {
        self.changed.is_everything() || self.visible.changed.is_everything()
    }

    /// The next save is to have everything. Until then no change is noted.
    pub fn forget_saves(&mut self) {
        (self.changed, self.visible.changed) = Default::default();
    }

    /// As they were at the next save, if that makes sense.
    pub fn restored(mut self, totals: Totals) -> Option<Buckets> {
        for SavedBucket { index, digest, heads, aged_since, first_expiry_ms } in totals.buckets {
            let summary = Summary { digest, heads: heads.into() };
            let [epoch, expiry_ms] = [aged_since, first_expiry_ms].map(|it| it.unwrap_or(u64::MAX));
            let bucket = Bucket { summary, oldest: Oldest { epoch, expiry_ms } };
            self.first_expiry_ms = self.first_expiry_ms.min(expiry_ms);
            let old = std::mem::replace(self.bucket_mut(index.try_into().ok()?), bucket);
            self.total.subtract(old.summary);
            self.total.add(summary);
        }
        let visible = self.visible.restored(totals.visible, self.total.heads)?;
        Some(Buckets { visible, changed: Changed::nothing(), ..self })
    }

    fn saved(&self, index: u16) -> SavedBucket {
        let Bucket { summary, oldest } = *self.bucket(index);
        let when_taken = self.taken.filter(|(taken, _)| *taken == index && summary.heads > 0);
        let oldest = when_taken.map_or(oldest, |(_, then)| then.and(oldest));
        SavedBucket {
            index: index.into(),
            digest: summary.digest,
            heads: summary.heads as u32,
            aged_since: Some(oldest.epoch).filter(|it| *it != u64::MAX),
            first_expiry_ms: Some(oldest.expiry_ms).filter(|it| *it != u64::MAX),
        }
    }

    fn occupied(&self, indexes: RangeInclusive<u16>) -> impl Iterator<Item = (u16, &Bucket)> {
        let [first, last] =
            [indexes.start(), indexes.end()].map(|it| usize::from(*it) / CHUNK_BUCKETS);
        let chunks = self.chunks.iter().enumerate().take(last + 1).skip(first);
        let buckets = chunks
            .filter_map(|(number, chunk)| Some((number, chunk.as_ref()?)))
            .flat_map(|(number, chunk)| {
                chunk
                    .iter()
                    .enumerate()
                    .map(move |(place, it)| ((number * CHUNK_BUCKETS + place) as u16, it))
            });
        buckets.filter(move |(index, bucket)| bucket.summary.heads > 0 && indexes.contains(index))
    }

    fn bucket(&self, index: u16) -> &Bucket {
        let (chunk, place) = place_of(index);
        self.chunks.get(chunk).and_then(Option::as_ref).map_or(&EMPTY, |chunk| &chunk[place])
    }

    fn bucket_mut(&mut self, index: u16) -> &mut Bucket {
        let (chunk, place) = place_of(index);
        self.changed.note(index);
        if self.chunks.len() <= chunk {
            self.chunks.resize_with(chunk + 1, || None);
        }
        &mut self.chunks[chunk].get_or_insert_with(|| Box::new([EMPTY; CHUNK_BUCKETS]))[place]
    }
}

fn place_of(index: u16) -> (usize, usize) {
    (usize::from(index) / CHUNK_BUCKETS, usize::from(index) % CHUNK_BUCKETS)
}

fn index_of(id: Id) -> u16 {
    id.to_number(BUCKET_BITS) as u16
}

fn arc_of(index: u16) -> IdArc {
    let first = Id::from_number(index.into(), BUCKET_BITS);
    IdArc::starting_at(first, first.block_end(Id::BITS - BUCKET_BITS))
}
