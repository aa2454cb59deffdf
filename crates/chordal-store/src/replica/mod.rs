//! This node as a replica: what it should keep, what it has, and which of that is complete.

mod coverage;
mod subscribers;

use chordal_ring::{Broken, Id, invariant};

use self::coverage::Coverage;
use self::subscribers::Subscribers;
use crate::data_messages::Standing;
use crate::model::placement::{Placement, Segment, SetId};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::rows::{Merged, Rows};
use crate::{Disk, Fallible, Record};

pub(crate) struct Replica {
    /// What it should keep, by the ring's lists.
    pub placement: Placement,
    /// Where to send those who ask it for what it does not keep.
    pub redirect_hints: Vec<Segment>,
    /// What it has.
    pub rows: Rows,
    /// Which of that is complete.
    pub coverage: Coverage,
    /// Who is told of changes.
    pub subscribers: Subscribers,
}

impl Replica {
    pub fn open(mut rows: Rows, has_lost_writes: bool) -> Fallible<Replica> {
        let mut coverage = Coverage::load(&rows.disk, has_lost_writes)?;
        coverage.save_changes(&mut rows.disk);
        Ok(Replica {
            placement: Placement::Unsure,
            redirect_hints: Vec::new(),
            rows,
            coverage,
            subscribers: Subscribers::default(),
        })
    }

    pub fn disk(&self) -> &Disk {
        &self.rows.disk
    }

    /// Merges `record`, whose key has this id, and tells the key's subscribers if it was news.
    /// Every read repair and range sync ends here, and every write that has no short cut.
    pub fn merge(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        id: Id,
        record: &Record,
    ) -> Fallible<Merged> {
        let merged = self.rows.merge(&env.moment, id, record)?;
        if merged.is_news {
            self.subscribers.changed(out, &self.rows.disk, record);
        }
        Ok(merged)
    }

    /// The replica set of `id`, if this node's copy counts for it.
    pub fn covered_in(&self, id: Id) -> Option<SetId> {
        self.placement.set_of(id).filter(|_| self.coverage.standing_at(id) == Standing::Covering)
    }

    pub fn covers_its_segments(&self) -> bool {
        let Placement::Known(segments) = &self.placement else { return false };
        segments.iter().all(|(segment, _)| self.coverage.covers(segment.arc))
    }

    pub fn save_coverage(&mut self) {
        self.coverage.save_changes(&mut self.rows.disk);
    }

    /// Has the next batch sync all writes so far, on a node that otherwise does so only now and then.
    /// That may cost its latest writes, but not old ones which another node erases on its word.
    pub fn demand_sync(&mut self, env: &Env) {
        if env.config.defers_syncs {
            // Only a batch with a row in it is written.
            self.coverage.save(&mut self.rows.disk);
            self.rows.disk.demand_sync();
        }
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        let covers_any = |arc| !self.coverage.parts(arc, |it| it == Standing::Covering).is_empty();
        let overreaches = self.placement.outside().into_iter().any(covers_any);
        invariant("a node covers no arc that it does not keep", !overreaches)?;
        self.coverage.check_invariants()
    }
}
