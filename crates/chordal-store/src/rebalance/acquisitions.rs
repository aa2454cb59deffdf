//! An [`Acquisition`] for each part of this node's segments that it does not cover.

use chordal_ring::{
    Broken, Id, IdArc, Neighbourhood, Peer, Time, Token, Tokens, ZONE_REACH, invariant,
};

use super::acquisition::Acquisition;
use crate::Fallible;
use crate::anti_entropy::range_sync::{Purpose, RangeSyncs, SyncTask};
use crate::data_messages::{Holdings, Standing};
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;

pub(crate) struct Acquisitions {
    tokens: Tokens,
    all: Vec<Acquisition>,
    /// The nodes in this one's lists.
    listed: Vec<Peer>,
    /// The size of a quorum, by the last placement that was known.
    quorum: usize,
    /// The node holds arcs from before a restart or a displacement, and has not caught up since.
    has_been_away: bool,
}

impl Acquisitions {
    pub fn new(tokens: Tokens, replica: &Replica) -> Acquisitions {
        let has_been_away = replica.coverage.first_held(IdArc::WHOLE).is_some();
        Acquisitions { tokens, all: Vec::new(), listed: Vec::new(), quorum: 0, has_been_away }
    }

    /// Call it before the placement follows the lists.
    pub fn ring_changed(
        &mut self,
        env: &Env,
        replica: &mut Replica,
        around: Option<&Neighbourhood>,
    ) {
        self.listed = around.iter().flat_map(|it| it.others()).cloned().collect();
        self.has_been_away &= !(replica.placement.is_known() && replica.covers_its_segments());
        let Some(around) = around.filter(|_| self.has_been_away) else { return };
        // Its co-holders may all have gone, and nodes that it has never heard of taken their places.
        // Joiners push those out of the replica set, but not far.
        let reach = if env.me.zone.is_some() { ZONE_REACH } else { 2 * env.config.copies };
        for held in replica.coverage.held_parts(IdArc::WHOLE) {
            for neighbour in around.nearest(reach) {
                replica.coverage.guess_co_holder(held, neighbour);
                self.add_candidate(env, held, neighbour);
            }
        }
    }

    /// The ring has gone on without this node.
    pub fn displaced(
        &mut self,
        env: &Env,
        replica: &mut Replica,
        syncs: &mut RangeSyncs,
        around: Option<&Neighbourhood>,
    ) {
        self.start_afresh(env, replica, syncs);
        self.has_been_away = true;
        self.ring_changed(env, replica, around);
    }

    pub fn placement_changed(&mut self, env: &Env, replica: &mut Replica, syncs: &mut RangeSyncs) {
        replica.coverage.forget_expedited();
        let before = self.quorum;
        self.quorum = replica.placement.quorum().unwrap_or(before);
        if self.quorum < before {
            // A smaller quorum need not overlap those that took the earlier writes.
            self.start_afresh(env, replica, syncs);
        } else {
            self.plan(env, replica, syncs);
        }
    }

    /// Ends those whose segment has changed, and begins those that are missing.
    fn plan(&mut self, env: &Env, replica: &Replica, syncs: &mut RangeSyncs) {
        let segments = || replica.placement.segments().iter().map(|(segment, _)| segment);
        self.end(syncs, |it| !segments().any(|segment| *segment == it.segment));
        for segment in segments() {
            for arc in replica.coverage.parts(segment.arc, |it| it != Standing::Covering) {
                if !self.all.iter().any(|it| it.arc.overlaps(arc)) {
                    self.all.push(Acquisition::new(env, replica, self.tokens.take(), segment, arc));
                }
            }
        }
    }

    /// Writes may have passed this node by, so it covers nothing until it has acquired it again.
    pub fn start_afresh(&mut self, env: &Env, replica: &mut Replica, syncs: &mut RangeSyncs) {
        replica.coverage.fall_behind(IdArc::WHOLE);
        replica.coverage.forget_expedited();
        self.end(syncs, |_| true);
        self.plan(env, replica, syncs);
    }

    /// Takes each as far as it can go now.
    pub fn advance(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        syncs: &mut RangeSyncs,
    ) -> Fallible {
        for acquisition in &mut self.all {
            acquisition.query(env, out, replica, &self.listed);
            if let Some(task) = acquisition.next_sync() {
                syncs.start(env, out, &mut replica.rows, task)?;
            }
        }
        let before = self.all.len();
        self.end(syncs, |it| it.conclude(env, out, replica));
        if self.all.is_empty() {
            replica.coverage.forget_expedited();
        }
        // One may have ended with only part of its arc.
        if self.all.len() < before {
            self.plan(env, replica, syncs);
        }
        Ok(())
    }

    /// `holder` says that it holds some of `arc`.
    pub fn add_candidate(&mut self, env: &Env, arc: IdArc, holder: &Peer) {
        let concerned = self.all.iter_mut().filter(|it| it.arc.overlaps(arc));
        concerned.for_each(|it| it.add_candidate(env, holder));
    }

    pub fn query_answered(
        &mut self,
        env: &Env,
        replica: &mut Replica,
        from: &Peer,
        answer: Holdings,
    ) {
        replica.coverage.origin = replica.coverage.origin.or(answer.origin);
        if let Some(acquisition) = self.find(answer.token) {
            acquisition.query_answered(env, from, answer);
        }
    }

    pub fn query_refused(&mut self, token: Token, from: &Peer) {
        self.find(token).into_iter().for_each(|it| it.query_refused(from));
    }

    pub fn peer_is_gone(&mut self, peer: &Peer) {
        self.all.iter_mut().for_each(|it| it.peer_is_gone(peer));
    }

    /// A sync for the acquisition with this token has ended.
    pub fn range_sync_ended(
        &mut self,
        env: &Env,
        replica: &mut Replica,
        token: Token,
        task: SyncTask,
        is_complete: bool,
    ) {
        match (self.find(token), task.purpose) {
            (Some(it), Purpose::Expedite(_)) => it.expedited(replica, &task, is_complete),
            (Some(it), _) => it.range_sync_ended(env, task, is_complete),
            (None, _) => {}
        }
    }

    /// A request is waiting for this node to cover `id`.
    pub fn expedite(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        replica: &mut Replica,
        syncs: &mut RangeSyncs,
        id: Id,
    ) -> Fallible {
        let concerned = self.all.iter_mut().find(|it| it.arc.contains(id));
        concerned.map_or(Ok(()), |it| it.expedite(env, out, replica, syncs, id))
    }

    /// Accepts the loss of every lost arc.
    pub fn give_up_lost(&mut self, env: &Env, out: &mut Outbox, replica: &Replica) {
        for acquisition in &mut self.all {
            for arc in replica.coverage.parts(acquisition.arc, |it| it == Standing::Lost) {
                acquisition.give_up(env, out, arc);
            }
        }
    }

    pub fn arcs(&self) -> impl Iterator<Item = IdArc> {
        self.all.iter().map(|it| it.arc)
    }

    pub fn deadline(&self) -> Time {
        self.all.iter().map(|it| it.due).min().unwrap_or(Time::NEVER)
    }

    pub fn check_invariants(&self, replica: &Replica) -> Result<(), Broken> {
        for (index, it) in self.all.iter().enumerate() {
            let is_kept =
                replica.placement.segments().iter().any(|(segment, _)| *segment == it.segment);
            invariant("a node acquires only what it keeps", is_kept)?;
            let is_apart = self.all[..index].iter().all(|other| !other.arc.overlaps(it.arc));
            invariant("no two acquisitions overlap", is_apart)?;
            it.check_invariants()?;
        }
        let is_done = || replica.placement.segments().is_empty() || replica.covers_its_segments();
        invariant(
            "what a node keeps and does not cover, it is acquiring",
            !self.all.is_empty() || is_done(),
        )
    }

    /// A sync that outlived its acquisition might bring rows of an arc that has since been handed off.
    fn end(&mut self, syncs: &mut RangeSyncs, is_over: impl FnMut(&mut Acquisition) -> bool) {
        for Acquisition { token, .. } in self.all.extract_if(.., is_over) {
            syncs.cancel(|it| it == Purpose::Acquisition(token) || it == Purpose::Expedite(token));
        }
    }

    fn find(&mut self, token: Token) -> Option<&mut Acquisition> {
        self.all.iter_mut().find(|it| it.token == token)
    }
}
