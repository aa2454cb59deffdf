//! Records on disk.
//!
//! | To see | Read |
//! |---|---|
//! | where a key's parts are | `layout`, `head`, `sole`, `spilled`, `blobs` |
//! | a write | `merging`, `entries`, `latest` |
//! | a read | `key_pages`, `arc_pages`, `listing` |
//! | either, by a short cut | `small_keys` |
//! | the digests that range sync compares | `buckets`, `runs` |
//! | work in the background | `turns`, `collecting`, `disowned` |
//! | what a start reads | `totals_log`, `recount` |

pub(crate) mod arc_pages;
mod blobs;
mod buckets;
mod collecting;
mod disowned;
mod entries;
pub(crate) mod head;
mod heads;
mod key_count;
mod key_pages;
mod latest;
pub(crate) mod layout;
pub(crate) mod listing;
mod merging;
mod recount;
mod runs;
pub(crate) mod small_keys;
pub(crate) mod sole;
mod spilled;
mod totals;
mod totals_log;
pub(crate) mod turns;
mod warm_pages;

use chordal_ring::{Id, IdArc, Time, Tokens};

use self::buckets::Buckets;
use self::disowned::Disowned;
use self::head::Head;
use self::heads::{HeadRow, heads_in};
use self::latest::Latest;
use self::spilled::Spilled;
use self::totals_log::TotalsLog;
use self::warm_pages::WarmPages;
use crate::model::moment::Moment;
use crate::{Disk, Fallible, Position, RehearsalId, Stamp};

/// The most keys that one step looks at, so that no step holds the node up for long.
const KEYS_PER_STEP: usize = 2048;
/// Deleting a key takes some times longer than looking at it.
const ERASED_PER_STEP: usize = 512;
/// Fewer are read in a third of a second.
const MANY_KEYS: u64 = 250_000;

/// The disk, with what is kept in memory about the records on it.
pub(crate) struct Rows {
    pub disk: Disk,
    buckets: Buckets,
    totals_log: TotalsLog,
    disowned: Disowned,
    latest: Latest,
    warm_pages: WarmPages,
    /// For sets that spill out of their heads.
    generations: Tokens,
    /// The highest stamp that has been collected here. Another replica may still have that
    /// tombstone, so a new write must be stamped above it.
    forgotten: Option<Stamp>,
    /// The digest of all keys, as it was last put on the disk.
    saved_total: u64,
}

/// What came of a merge.
#[derive(Default)]
pub(crate) struct Merged {
    /// The key's highest stamp before it.
    pub highest: Option<Stamp>,
    /// How many values the merged record would change if it won.
    pub changed: u64,
    /// Whether anything was written.
    pub is_news: bool,
}

impl Rows {
    /// Takes the digests from their log if that is up to date, and else from every head.
    pub fn open(disk: Disk, generations: Tokens, wall_ms: u64) -> Fallible<Rows> {
        let (disowned, saved_total) =
            (Disowned::load(&disk)?, disk.get(layout::TOTAL)?.unwrap_or(0));
        let (totals_log, logged) = TotalsLog::load(&disk)?;
        let is_current =
            |it: &Buckets| it.total.digest == saved_total && it.visible.is_whole_at(wall_ms);
        let buckets = match logged.filter(is_current) {
            Some(logged) if recount::sample_agrees(&disk, &logged)? => logged,
            _ => recount::all(&disk, wall_ms)?,
        };
        let (latest, warm_pages, forgotten) = Default::default();
        Ok(Rows {
            disk,
            buckets,
            totals_log,
            disowned,
            latest,
            warm_pages,
            generations,
            forgotten,
            saved_total,
        })
    }

    /// Reads every head, for those who trust no log.
    pub fn recount_all(&mut self, wall_ms: u64) -> Fallible {
        recount::all(&self.disk, wall_ms).map(|buckets| self.buckets = buckets)
    }

    /// Whether the keys that were read at the start are those that were written. Storage that has
    /// lost a whole file may not notice.
    pub fn is_intact(&self) -> bool {
        self.buckets.total.digest == self.saved_total
    }

    /// Whether it has too many keys to read them all at a start.
    pub fn is_large(&self) -> bool {
        self.buckets.total.heads >= MANY_KEYS
    }

    /// Adds the digest of all keys to the batch that is about to be written, and perhaps the buckets.
    pub fn seal(&mut self, logs_totals: bool) {
        let total = self.buckets.total.digest;
        if std::mem::replace(&mut self.saved_total, total) != total {
            self.disk.put(layout::TOTAL, &total);
        }
        // A full disk has room for little batches only.
        if logs_totals && self.disk.lack_of_space().is_none() {
            self.totals_log.append(&mut self.disk, &mut self.buckets);
        } else {
            self.buckets.forget_saves();
        }
    }

    /// The first id in `arc` that has a key.
    pub fn first_id(&self, arc: IdArc) -> Fallible<Option<Id>> {
        Ok(self.occupied(arc).next().transpose()?.map(|row| row.id))
    }

    /// Deletes the first keys in `arc`, and says whether that was all of them.
    pub fn erase_some(&mut self, arc: IdArc) -> Fallible<bool> {
        let rows = self.occupied(arc).take(ERASED_PER_STEP).collect::<Fallible<Vec<_>>>()?;
        for HeadRow { id, key, head } in &rows {
            if let Some(set) = Spilled::of(*id, key, head) {
                self.disowned.disown(&mut self.disk, set.rows);
            }
            for entry in head.inline.iter().filter(|it| it.has_blob()) {
                self.disk.delete(&layout::blob(*id, key, entry.fingerprint));
                self.disk.note_garbage(entry.value_bytes());
            }
            self.disk.delete(&layout::head(*id, key));
            self.buckets.count_out(*id, key, head);
        }
        Ok(rows.len() < ERASED_PER_STEP)
    }

    /// Has the reads of [`Self::erase_some`] rehearsed, as far as the highest id.
    pub fn rehearse_erasure(&mut self, arc: IdArc) -> Option<RehearsalId> {
        let part = arc.unwrapped().find(|part| self.may_have_keys(*part))?;
        let spans = self.spans(&Position::start_of(part.first()), part.through);
        self.disk.rehearse(move |disk| {
            spans.heads(disk).take(ERASED_PER_STEP).try_for_each(|it| it.map(drop))
        })
    }

    /// When the rows of deleted sets are next to be erased. `NEVER` if there are none.
    pub fn disowned_deadline(&self) -> Time {
        self.disowned.deadline()
    }

    pub fn erase_disowned(&mut self, now: Time) -> Fallible {
        self.disowned.tick(now, &mut self.disk)
    }

    pub fn is_empty(&self) -> bool {
        !self.may_have_keys(IdArc::WHOLE)
    }

    /// It may be wrong about keys that lie just beside the arc.
    pub fn may_have_keys(&self, arc: IdArc) -> bool {
        self.buckets.within(arc).next().is_some()
    }

    /// How many keys have a visible value.
    pub fn visible_keys(&self, at: &Moment) -> u64 {
        self.buckets.visible.at(at.wall_ms())
    }

    fn recount(&mut self, at: &Moment, id: Id, key: &[u8], old: Option<&Head>, new: Option<&Head>) {
        old.inspect(|head| self.buckets.count_out(id, key, head));
        new.inspect(|head| self.buckets.count_in(id, key, head, at.wall_ms()));
    }

    /// The keys in `arc`. Going by buckets spares the disk a walk over rows that were deleted.
    fn occupied(&self, arc: IdArc) -> impl Iterator<Item = Fallible<HeadRow>> {
        self.buckets.within(arc).flat_map(|(part, _)| heads_in(&self.disk, part))
    }
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_start;
