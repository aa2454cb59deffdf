//! Which of this node's rows are complete, arc by arc.
//!
//! A node *covers* an arc while it has caught up with every former holder and has been a replica
//! ever since. Only then do its answers count towards a quorum, except that a *lost* arc takes
//! writes. It *holds* an arc from first covering it until it drops the rows, and is a source for
//! others all that time, across restarts.

use std::collections::BTreeSet;

use chordal_ring::{Broken, Id, IdArc, Peer, invariant};

use crate::data_messages::Standing;
use crate::model::arc_map::ArcMap;
use crate::rows::layout;
use crate::{Disk, Fallible, encoded};

const MAX_CO_HOLDERS: usize = 32;
const MAX_EXPEDITED: usize = 1 << 16;

pub(crate) struct Coverage {
    claims: ArcMap<Claim>,
    /// Single ids that it has caught up on ahead of their arcs. It covers them, and does not hold them.
    expedited: BTreeSet<Id>,
    /// Tells rings apart that were founded separately under one name.
    pub origin: Option<u64>,
    unsaved: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Claim {
    standing: Standing,
    /// Present if the arc is held: the nodes that may hold it too. They lead a new replica to every
    /// former holder, however far the ring has pushed them.
    co_holders: Option<Vec<Peer>>,
}

/// What is held, as a row.
#[derive(prost::Message)]
struct Saved {
    #[prost(message, repeated, tag = "1")]
    held: Vec<SavedArc>,
    #[prost(fixed64, optional, tag = "2")]
    origin: Option<u64>,
}

#[derive(prost::Message)]
struct SavedArc {
    #[prost(message, required, tag = "1")]
    arc: encoded::IdArc,
    #[prost(message, repeated, tag = "2")]
    co_holders: Vec<encoded::Peer>,
}

impl Coverage {
    /// After a restart a node holds what it held, and covers nothing.
    pub fn load(disk: &Disk, has_lost_writes: bool) -> Fallible<Coverage> {
        let mut claims = ArcMap::new(Claim::default());
        let saved = disk.get(layout::COVERAGE)?.filter(|_| !has_lost_writes);
        let Saved { held, origin } = saved.unwrap_or_default();
        let origin = origin.filter(|_| !held.is_empty());
        for SavedArc { arc, co_holders } in held {
            let co_holders: Vec<Peer> = co_holders.into_iter().map(Into::into).collect();
            claims.update(arc.into(), |claim| claim.co_holders = Some(co_holders.clone()));
        }
        Ok(Coverage { claims, expedited: BTreeSet::new(), origin, unsaved: has_lost_writes })
    }

    pub fn save_changes(&mut self, disk: &mut Disk) {
        if self.unsaved {
            self.save(disk);
        }
    }

    pub fn save(&mut self, disk: &mut Disk) {
        self.unsaved = false;
        let held = self.claims.within(IdArc::WHOLE).filter_map(|(arc, claim)| {
            let co_holders = claim.co_holders.as_ref()?.iter().cloned().map(Into::into).collect();
            Some(SavedArc { arc: arc.into(), co_holders })
        });
        disk.put(layout::COVERAGE, &Saved { held: held.collect(), origin: self.origin });
    }

    pub fn standing_at(&self, id: Id) -> Standing {
        if self.expedited.contains(&id) { Standing::Covering } else { self.claims.get(id).standing }
    }

    pub fn cover_early(&mut self, id: Id) {
        if self.expedited.len() >= MAX_EXPEDITED {
            self.expedited.pop_first();
        }
        self.expedited.insert(id);
    }

    /// Forgets the expedited ids, since the acquisitions that they were part of are over.
    pub fn forget_expedited(&mut self) {
        self.expedited.clear();
    }

    /// The parts of `arc` whose standing passes `test`.
    pub fn parts(&self, arc: IdArc, test: impl Fn(Standing) -> bool) -> Vec<IdArc> {
        self.claims.select(arc, |claim| test(claim.standing))
    }

    pub fn covers(&self, arc: IdArc) -> bool {
        if arc.first() == arc.through {
            return self.standing_at(arc.through) == Standing::Covering;
        }
        self.claims.within(arc).all(|(_, claim)| claim.standing == Standing::Covering)
    }

    pub fn holds(&self, arc: IdArc) -> bool {
        self.claims.within(arc).all(|(_, claim)| claim.co_holders.is_some())
    }

    pub fn held_parts(&self, arc: IdArc) -> Vec<IdArc> {
        self.claims.select(arc, |claim| claim.co_holders.is_some())
    }

    pub fn first_held(&self, arc: IdArc) -> Option<Id> {
        self.claims
            .within(arc)
            .find(|(_, claim)| claim.co_holders.is_some())
            .map(|(part, _)| part.first())
    }

    pub fn co_holders(&self, arc: IdArc) -> Vec<Peer> {
        let lists = self.claims.within(arc).filter_map(|(_, claim)| claim.co_holders.as_ref());
        let mut co_holders: Vec<Peer> = lists.flatten().cloned().collect();
        co_holders.sort();
        co_holders.dedup();
        co_holders
    }

    pub fn cover(&mut self, arc: IdArc, co_holders: &[Peer]) {
        let covered = Claim { standing: Standing::Covering, co_holders: Some(co_holders.to_vec()) };
        self.unsaved |= self.claims.update(arc, |claim| claim.clone_from(&covered));
    }

    /// The node may miss writes to `arc` from now on, or has missed some.
    pub fn fall_behind(&mut self, arc: IdArc) {
        self.claims.update(arc, |claim| claim.standing = Standing::Behind);
    }

    /// Returns whether that is news.
    pub fn call_lost(&mut self, arc: IdArc) -> bool {
        self.claims.update(arc, |claim| claim.standing = Standing::Lost)
    }

    pub fn add_co_holder(&mut self, arc: IdArc, peer: &Peer) {
        self.unsaved |= self.claims.update(arc, |claim| {
            if let Some(co_holders) =
                claim.co_holders.as_mut().filter(|co_holders| !co_holders.contains(peer))
            {
                co_holders.push(peer.clone());
                co_holders.drain(..co_holders.len().saturating_sub(MAX_CO_HOLDERS));
            }
        });
    }

    /// Adds a node that may hold what this one is behind on. A guess never displaces a known holder.
    pub fn guess_co_holder(&mut self, arc: IdArc, peer: &Peer) {
        self.unsaved |= self.claims.update(arc, |claim| {
            if let Some(co_holders) = &mut claim.co_holders
                && claim.standing != Standing::Covering
                && co_holders.len() < MAX_CO_HOLDERS
                && !co_holders.contains(peer)
            {
                co_holders.push(peer.clone());
            }
        });
    }

    /// The rows of `arc` are about to go.
    pub fn release(&mut self, arc: IdArc) {
        self.unsaved |= self.claims.update(arc, |claim| *claim = Claim::default());
    }

    pub fn check_invariants(&self) -> Result<(), Broken> {
        invariant("what is held has been given to the disk", !self.unsaved)?;
        let is_sound = |it: &Claim| it.standing != Standing::Covering || it.co_holders.is_some();
        invariant("a node holds what it covers", self.claims.values().all(is_sound))
    }
}
