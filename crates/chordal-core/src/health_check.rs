//! Is the ring settled? A health check visits every member as a client would, and judges what they say.
//!
//! Copies are never all equal while writes go on, so it does not compare them. It has each member
//! fetch what the other replicas have. If the ring is the same afterwards, every key that was written
//! before the health check has all its copies.
//!
//! ```text
//! first roll call -> anti-entropy -> second roll call -> settled
//!       `------------------`---------------`-----------> not settled, and why
//! ```

use std::collections::{BTreeMap, BTreeSet};

use chordal_atomic::Census;
use chordal_ring::{IdArc, List, Peer};
use chordal_store::{Segment, zones};

use crate::client::{Member, Members, Status};

/// One health check. Its driver makes each [`Visit`] that [`advance`](Self::advance) asks for.
pub struct HealthCheck {
    start: Peer,
    roll: Roll,
    stage: Stage,
}

enum Stage {
    FirstRoll,
    /// With the first failure.
    Repair(Option<String>),
    /// With the members of the first.
    SecondRoll(Vec<Peer>),
}

/// What a health check needs next.
#[derive(Debug)]
pub enum Visit {
    /// Ask each for its status, and [record](Roll::record) that in the [roll](HealthCheck::roll).
    Status(Vec<Peer>),
    /// Have each run a round of anti-entropy, and report those that [fail](HealthCheck::repair_failed).
    Repair(Vec<Peer>),
    /// Nothing: this is the verdict.
    Over(Box<Members>),
}

/// The nodes that have been visited, each with its status or the reason that there is none.
#[derive(Default)]
pub struct Roll(BTreeMap<Peer, Result<Status, String>>);

impl HealthCheck {
    /// Begins at the node with this status.
    pub fn new(start: Status) -> HealthCheck {
        let peer = start.around.node.clone();
        HealthCheck { start: peer, roll: Roll::new(start), stage: Stage::FirstRoll }
    }

    /// The roll that is being called.
    pub fn roll(&mut self) -> &mut Roll {
        &mut self.roll
    }

    /// `peer` has not finished its round of anti-entropy.
    pub fn repair_failed(&mut self, peer: &Peer, why: &str) {
        if let Stage::Repair(failure) = &mut self.stage {
            failure.get_or_insert_with(|| format!("{peer}: {why}"));
        }
    }

    /// Call it once the last visit is over.
    pub fn advance(&mut self) -> Visit {
        let (unvisited, visited) = (self.roll.unvisited(), self.roll.0.keys().cloned().collect());
        let complaint = match &self.stage {
            _ if !unvisited.is_empty() => return Visit::Status(unvisited),
            Stage::FirstRoll => match self.roll.judge() {
                Ok(()) => {
                    self.stage = Stage::Repair(None);
                    return Visit::Repair(visited);
                }
                Err(why) => Some(why),
            },
            Stage::Repair(None) => {
                (self.stage, self.roll) = (Stage::SecondRoll(visited), Roll::default());
                return Visit::Status(vec![self.start.clone()]);
            }
            Stage::Repair(failure) => failure.clone(),
            Stage::SecondRoll(first) if *first != visited => {
                Some("its members are changing".into())
            }
            Stage::SecondRoll(_) => self.roll.judge().err(),
        };
        Visit::Over(self.roll.members(&self.start, complaint))
    }
}

impl Roll {
    /// Begins at the node with this status.
    pub fn new(start: Status) -> Roll {
        Roll(BTreeMap::from([(start.around.node.clone(), Ok(start))]))
    }

    /// The nodes that are in the lists of those visited, and have not been visited themselves.
    pub fn unvisited(&self) -> Vec<Peer> {
        let named = self.statuses().flat_map(|status| status.around.others());
        let unvisited: BTreeSet<&Peer> = named.filter(|it| !self.0.contains_key(it)).collect();
        unvisited.into_iter().cloned().collect()
    }

    /// What came of asking at `peer`'s address.
    pub fn record(&mut self, peer: Peer, answer: Result<Status, String>) {
        let is_other = answer.as_ref().is_ok_and(|status| status.around.node != peer);
        self.0.insert(
            peer,
            if is_other { Err("another node has its address".into()) } else { answer },
        );
    }

    /// Of those that answered, in id order.
    pub fn statuses(&self) -> impl Iterator<Item = &Status> {
        self.0.values().flatten()
    }

    /// What those that answered say of their atomic keys.
    pub fn census(&self) -> Census<'_> {
        Census::of(self.statuses().filter_map(|it| Some((&it.around.node, it.atomic.as_ref()?))))
    }

    /// The ring as `start` and the others have told it.
    pub fn members(&self, start: &Peer, unsettled: Option<String>) -> Box<Members> {
        let members = self.statuses().filter(|it| it.member).map(|status| Member {
            peer: status.around.node.clone(),
            keys: status.store.keys,
            ready: status.is_ready(),
            trouble: trouble(status),
            data: status.member_data.clone(),
        });
        let mut missing = self.status_of(start).map(|it| it.missing.clone()).unwrap_or_default();
        missing.retain(|gone| self.statuses().all(|it| it.around.node.id != gone.peer.id));
        let is_silent = |peer: &&Peer| {
            self.status_of(peer).is_none() && missing.iter().all(|it| it.peer != **peer)
        };
        let segments = self.segments();
        let has_zones = self.statuses().any(|it| it.around.node.zone.is_some());
        let exposed = segments.iter().filter(|it| has_zones && zones::is_exposed(&it.replicas));
        Box::new(Members {
            members: members.collect(),
            unsettled,
            silent: self.0.keys().filter(is_silent).cloned().collect(),
            missing,
            copies: segments.iter().map(|it| self.complete_copies(it)).min(),
            exposed: joined(exposed.map(|it| it.arc)),
            standings: self.census().standings(),
        })
    }

    fn status_of(&self, peer: &Peer) -> Option<&Status> {
        self.0.get(peer)?.as_ref().ok()
    }

    /// Those of each owner, by its own lists, or if it is silent, by those of the next that is not.
    fn segments(&self) -> Vec<Segment> {
        let of_owner = |owner: &Peer| {
            let mut onward =
                self.0.range(owner..).chain(&self.0).filter_map(|(_, it)| it.as_ref().ok());
            let status = onward.find(|it| it.member)?;
            let mut segments = Segment::of_owner(&status.around, owner.id, status.copies as usize)?;
            // The lists may lack a zone, if it has passed through a node of release 0.1.0.
            for peer in segments.iter_mut().flat_map(|it| &mut it.replicas) {
                self.status_of(peer).inspect(|it| peer.clone_from(&it.around.node));
            }
            Some(segments)
        };
        let mut segments = Vec::from_iter(self.0.keys().filter_map(of_owner).flatten());
        segments.dedup();
        segments
    }

    fn complete_copies(&self, segment: &Segment) -> u32 {
        let is_complete = |status: &&Status| {
            let behind = &status.store.behind;
            status.store.covering
                || !(behind.is_empty() || behind.iter().any(|it| it.overlaps(segment.arc)))
        };
        segment.replicas.iter().filter_map(|it| self.status_of(it)).filter(is_complete).count()
            as u32
    }

    /// The first thing that keeps the ring from being settled.
    pub fn judge(&self) -> Result<(), String> {
        self.judge_sets()?;
        let census = self.census();
        census.trouble().or_else(|| census.lag()).map_or(Ok(()), Err)
    }

    /// Whether every node that is listed anywhere has answered.
    pub fn check_answered(&self) -> Result<(), String> {
        let silent = self.0.iter().find_map(|(peer, status)| Some((peer, status.as_ref().err()?)));
        silent.map_or(Ok(()), |(peer, error)| Err(format!("{peer} does not answer ({error})")))
    }

    /// Like [`judge`](Self::judge), leaving the atomic keys aside.
    pub fn judge_sets(&self) -> Result<(), String> {
        self.check_answered()?;
        let order = Vec::from_iter(self.statuses().map(|it| &it.around.node));
        if let Some([one, other]) = order.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(format!("{one} and {other} have the same id"));
        }
        // A node's own trouble makes its neighbours look unsettled too, so it is named first.
        let troubled = self.statuses().find_map(|status| Some((status, trouble(status)?)));
        let lagging = || {
            let mut statuses = self.statuses().enumerate();
            statuses.find_map(|(index, status)| Some((status, lag(status, &order, index)?.into())))
        };
        troubled
            .or_else(lagging)
            .map_or(Ok(()), |(it, why)| Err(format!("{} {why}", it.around.node)))
    }
}

/// Arcs in ring order, with those that touch made one.
fn joined(arcs: impl Iterator<Item = IdArc>) -> Vec<IdArc> {
    let mut arcs = Vec::from_iter(arcs);
    arcs.dedup_by(|next, last| {
        let touches = next.after == last.through;
        last.through = if touches { next.through } else { last.through };
        touches
    });
    arcs
}

/// What will not pass by itself.
fn trouble(status: &Status) -> Option<String> {
    if let Some(rival) = &status.rival {
        return Some(format!(
            "has been split from {rival} for longer than the grace period; run `chordal give-way` on one side"
        ));
    }
    let unreachable = || status.is_unreachable.then(|| "cannot be reached by its peers".into());
    status.disk_error.as_ref().map(|why| format!("cannot use its disk: {why}")).or_else(unreachable)
}

/// What the node at `index` in the true `order` has yet to do.
fn lag(status: &Status, order: &[&Peer], index: usize) -> Option<&'static str> {
    let Status { around, member, store, .. } = status;
    let others = || order[index + 1..].iter().chain(&order[..index]).copied();
    let is_right = |List { peers, whole }: &List, truth: &mut dyn Iterator<Item = &Peer>| {
        let truth = Vec::from_iter(truth.take(peers.len()));
        // A node without a zone may know none, and pass none on.
        let line = [&around.node].into_iter().chain(truth.iter().copied());
        let zoned = line.take_while(|it| it.zone.is_some()).count();
        peers.iter().eq(truth.iter().copied())
            && peers.iter().zip(truth).take(zoned).all(|(it, truth)| it.zone == truth.zone)
            && (*whole || !peers.is_empty())
            && (!whole || peers.len() + 1 == order.len())
    };
    Some(if !member {
        "is joining or leaving"
    } else if !is_right(&around.successors, &mut others())
        || !is_right(&around.predecessors, &mut others().rev())
    {
        "has yet to learn who its neighbours are"
    } else if !store.lost.is_empty() {
        "can find no copy of some of its keys; start a node that had them, or run `chordal accept-loss`"
    } else if !store.covering {
        "is still fetching its keys"
    } else if store.handing_off {
        "is still handing over keys"
    } else {
        return None;
    })
}
