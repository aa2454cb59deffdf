//! Following the ring. The leader compares its group with the one that the ring suggests, and takes one
//! step towards that. In order of urgency:
//!
//! | If | It |
//! |---|---|
//! | a voter is lacking, leaving or wiped | adds a learner, and seals once that has caught up |
//! | a voter is leaving, and there is nobody to take its place | seals without it |
//! | the span is longer than half the gap between nodes | halves it. Both halves keep the voters |
//! | another node has been wanted for a while | swaps it in, as a learner first |
//! | the first of the wanted voters does not lead | hands over to it |

use std::time::Duration;

use chordal_ring::{Neighbourhood, Rng, Time};

use crate::directory::Directory;
use crate::model::entry::Index;
use crate::model::group::majority_of;
use crate::protocol::env::Env;
use crate::raft::{Followers, Raft};
use crate::{Group, Span, Voter, VoterId};

/// Balanced ids put spans right at the limit, which rounding must not tip.
const SPLIT_SLACK: f64 = 1.02;

/// A step that the ring does not call for. The simulator asks for them, so that seals are common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedStep {
    /// Halve the span.
    Split,
    /// Swap a voter for another node of the window.
    Move,
    /// Have every follower stand for election at once.
    Stand,
}

pub(super) struct Mover {
    /// Best first.
    wanted: Vec<VoterId>,
    wanted_since: Time,
    /// A learner that has this entry has caught up.
    recent_commit: Index,
    may_hand_over_at: Time,
    /// An injected split, or the voters that an injected move wants.
    injected: Option<(Time, Option<Vec<VoterId>>)>,
}

pub(super) enum Step {
    Settled,
    /// A voter wants to leave, and cannot.
    Stuck,
    Wait,
    Seal(Vec<Group>),
}

impl Mover {
    pub fn new(env: &Env) -> Mover {
        Mover {
            wanted: Vec::new(),
            wanted_since: env.now,
            recent_commit: Index::MAX,
            may_hand_over_at: env.now + env.timing().settle,
            injected: None,
        }
    }

    pub fn inject(
        &mut self,
        env: &Env,
        random: &mut Rng,
        injected: InjectedStep,
        mut nodes: Vec<VoterId>,
    ) {
        random.shuffle(&mut nodes);
        nodes.truncate(env.config.voters);
        self.injected = Some((
            env.now + env.timing().replace_after,
            (injected == InjectedStep::Move).then_some(nodes),
        ));
    }

    pub fn step(
        &mut self,
        env: &Env,
        directory: &Directory,
        around: Option<&Neighbourhood>,
        raft: &mut Raft,
        mut wanted: Vec<VoterId>,
    ) -> Step {
        self.injected.take_if(|(until, _)| *until <= env.now);
        if let Some((_, Some(others))) = &self.injected {
            wanted.clone_from(others);
        }
        if std::mem::replace(&mut self.wanted, wanted) != self.wanted {
            self.wanted_since = env.now;
        }
        let (group, commit, last) = (raft.group.clone(), raft.commit(), raft.log.last_index());
        let recent_commit = std::mem::replace(&mut self.recent_commit, commit).min(commit);
        let Some(followers) = raft.followers_mut() else { return Step::Wait };
        let plan = Plan { env, directory, group: &group, followers, wanted: &self.wanted };
        let (stood_for, newcomer) = (env.now - self.wanted_since, plan.newcomer());
        let patience = if self.injected.is_some() { Duration::ZERO } else { plan.patience() };
        let is_too_long =
            around.is_some_and(|it| group.id.span.share() > SPLIT_SLACK * mean_gap(env, it) / 2.0);
        let halves = group
            .id
            .span
            .halves()
            .filter(|_| is_too_long || matches!(self.injected, Some((_, None))));
        let is_urgent = patience.is_zero() || followers.learner().is_some();
        let learner = newcomer.filter(|_| stood_for >= patience && (is_urgent || halves.is_none()));

        let seal = |spans: &[Span], voters: Vec<VoterId>| {
            let voters = plan.describe(voters);
            let successor =
                |span: &Span| Group { id: group.id.successor(*span), voters: voters.clone() };
            Step::Seal(spans.iter().map(successor).collect())
        };
        let step = if let Some(learner) = learner {
            let voters = plan.with(learner).filter(|_| followers.is_fit(learner, recent_commit));
            voters.map_or(Step::Wait, |voters| seal(&[group.id.span], voters))
        } else if let Some(voters) = plan.without_leaver(stood_for).filter(|_| newcomer.is_none()) {
            seal(&[group.id.span], voters)
        } else if let Some(halves) = halves {
            seal(&halves, group.voter_ids().collect())
        } else if newcomer.is_some() || self.injected.is_some() {
            Step::Wait
        } else if plan.has_leaver() {
            Step::Stuck
        } else {
            Step::Settled
        };
        let heir = plan.heir(recent_commit);
        followers.set_learner(env, learner, last);
        match (step, heir) {
            (step @ Step::Seal(_), _) | (step, None) => step,
            (Step::Settled, Some(heir)) => self.hand_over(env, followers, heir, recent_commit),
            (_, Some(heir)) if env.disk_state.is_trouble() => {
                self.hand_over(env, followers, heir, recent_commit)
            }
            (step, Some(_)) => step,
        }
    }

    fn hand_over(
        &mut self,
        env: &Env,
        followers: &mut Followers,
        heir: VoterId,
        index: Index,
    ) -> Step {
        if self.may_hand_over_at <= env.now && followers.is_fit(heir, index) {
            // The group serves nobody meanwhile, so one that fails is not soon tried again.
            self.may_hand_over_at = env.now + env.timing().replace_after;
            followers.hand_over(env, heir);
        }
        Step::Wait
    }
}

/// Questions about the next step.
struct Plan<'a> {
    env: &'a Env,
    directory: &'a Directory,
    group: &'a Group,
    followers: &'a Followers,
    wanted: &'a [VoterId],
}

impl Plan<'_> {
    /// Of several, one in the zone of the voter that is to go, so that no step leaves two in a zone.
    fn newcomer(&self) -> Option<VoterId> {
        let lacking = self.wanted.iter().copied().filter(|it| !self.group.has(*it));
        let worst = self.unwanted().max_by_key(|it| self.urgency(*it));
        let learner = self.followers.learner().filter(|it| self.wanted.contains(it));
        learner.or_else(|| lacking.min_by_key(|it| !self.share_a_zone(*it, worst)))
    }

    /// The voter that a newcomer would replace, unless there is room for both.
    fn departing(&self) -> Option<VoterId> {
        let newcomer = self.newcomer();
        let worst =
            self.unwanted().max_by_key(|it| (self.urgency(*it), self.share_a_zone(*it, newcomer)));
        worst.filter(|_| self.group.voters.len() >= self.env.config.voters)
    }

    fn unwanted(&self) -> impl Iterator<Item = VoterId> {
        self.group.voter_ids().filter(|it| !self.wanted.contains(it))
    }

    fn urgency(&self, voter: VoterId) -> (bool, bool) {
        (self.followers.is_silent(voter), self.is_going(voter))
    }

    fn share_a_zone(&self, voter: VoterId, other: Option<VoterId>) -> bool {
        let zone = |voter| self.directory.peer_of(self.env, voter)?.zone.as_ref();
        zone(voter).is_some() && zone(voter) == other.and_then(zone)
    }

    /// How long the choice must have stood, before a newcomer is worth a copy.
    fn patience(&self) -> Duration {
        let is_any_going = self.group.voter_ids().any(|it| self.is_going(it));
        match self.departing().filter(|_| !is_any_going) {
            None => Duration::ZERO,
            Some(voter) if self.followers.is_silent(voter) => self.env.timing().replace_after,
            Some(_) => self.env.timing().settle,
        }
    }

    fn with(&self, learner: VoterId) -> Option<Vec<VoterId>> {
        let departing = self.departing();
        self.if_viable(self.group.voter_ids().filter(|it| Some(*it) != departing).chain([learner]))
    }

    /// Only a voter that leaves shrinks a group. Those that have long been gone go with it, if they would
    /// keep the rest from a majority.
    fn without_leaver(&self, stood_for: Duration) -> Option<Vec<VoterId>> {
        let leaver = self.group.voter_ids().find(|it| self.directory.is_leaving(self.env, *it))?;
        let rest = self.group.voter_ids().filter(move |it| *it != leaver);
        let is_given_up = |voter: VoterId| {
            self.followers.is_silent(voter)
                && !self.wanted.contains(&voter)
                && stood_for >= self.env.timing().replace_after
        };
        let viable = self.if_viable(rest.clone());
        viable.or_else(|| self.if_viable(rest.filter(|it| !is_given_up(*it))))
    }

    fn has_leaver(&self) -> bool {
        self.group.voter_ids().any(|it| self.directory.is_leaving(self.env, it))
    }

    /// Who should lead, if that is another.
    fn heir(&self, index: Index) -> Option<VoterId> {
        let (me, is_troubled) = (self.env.me, self.env.disk_state.is_trouble());
        let mut voters = self.wanted.iter().copied().filter(|it| self.group.has(*it));
        let best = voters.find(|it| match *it == me {
            true => !is_troubled,
            false => self.followers.is_fit(*it, if is_troubled { index } else { 0 }),
        });
        best.filter(|it| *it != me)
    }

    fn is_going(&self, voter: VoterId) -> bool {
        self.directory.is_leaving(self.env, voter) || self.directory.is_replaced(self.env, voter)
    }

    /// These voters, if a majority of them answers.
    fn if_viable(&self, voters: impl Iterator<Item = VoterId>) -> Option<Vec<VoterId>> {
        let voters = Vec::from_iter(voters);
        let answering = voters.iter().filter(|it| !self.followers.is_silent(**it)).count();
        (answering >= majority_of(voters.len())).then_some(voters)
    }

    /// For a descriptor, with the one that should lead first.
    fn describe(&self, mut voters: Vec<VoterId>) -> Vec<Voter> {
        let place =
            |voter: &VoterId| self.wanted.iter().position(|it| it == voter).unwrap_or(usize::MAX);
        voters.sort_by_key(|it| (self.followers.is_silent(*it), place(it)));
        let peer_of = |voter| self.directory.peer_of(self.env, voter).cloned().unwrap_or_default();
        voters.into_iter().map(|voter| Voter::new(voter, peer_of(voter))).collect()
    }
}

/// Between the nodes of these lists, as a share of the ring.
fn mean_gap(env: &Env, around: &Neighbourhood) -> f64 {
    let (before, after) = (&around.predecessors.peers, &around.successors.peers);
    if around.successors.whole {
        return 1.0 / (after.len() + 1) as f64;
    }
    let (me, share) =
        (&around.node, |ids: chordal_ring::Id| ids.to_number(64) as f64 / u64::MAX as f64);
    let reach = share(me.id - before.last().unwrap_or(me).id)
        + share(after.last().unwrap_or(me).id - me.id);
    // Lists that are still being filled say too little, and a split cannot be taken back. But they
    // differ for good where a neighbour keeps shorter ones, as one without a zone does.
    let shorter = before.len().min(after.len());
    let are_filled = shorter >= env.config.voters || (shorter > 0 && before.len() == after.len());
    if are_filled { reach / (before.len() + after.len()) as f64 } else { 1.0 }
}
