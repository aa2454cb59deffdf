//! What all the members of a ring say of their atomic keys, taken together: which group serves what,
//! whether all is settled, and what `init`, `force` and `forget` have to do.

use std::collections::{BTreeMap, BTreeSet};

use chordal_ring::Peer;
use chordal_store::encoded;

use crate::model::group::{FIRST_REVISION, LEAP_BITS, majority_of};
use crate::replica::floors::Floors;
use crate::{Group, Order, ReplicaStatus, Rescue, SpaceId, Span, Status, VoterId};

/// The members that have atomic keys in their release, in id order.
pub struct Census<'a> {
    members: Vec<(&'a Peer, &'a Status)>,
    voters: BTreeMap<VoterId, (&'a Peer, &'a Status)>,
}

/// How a span stands.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Standing {
    /// The span.
    #[prost(message, required, tag = "1")]
    pub span: Span,
    /// Its latest group, with each voter where it is now. Absent if no member has a replica.
    #[prost(message, optional, tag = "2")]
    pub group: Option<Group>,
    /// Absent if it has none.
    #[prost(message, optional, tag = "3")]
    pub leader: Option<encoded::Peer>,
    /// The voters that are not in the ring, or have lost their replica.
    #[prost(fixed64, repeated, tag = "4")]
    pub missing: Vec<VoterId>,
    /// Whether the others are enough to serve.
    #[prost(bool, required, tag = "5")]
    pub has_majority: bool,
    /// Whether it has a leader, and is where it should be.
    #[prost(bool, required, tag = "6")]
    pub is_settled: bool,
    /// The highest that has been given out.
    #[prost(uint64, required, tag = "7")]
    pub revision: u64,
    /// The key space that it is of.
    #[prost(fixed64, required, tag = "8")]
    pub space: SpaceId,
}

type Held<'a> = (&'a Peer, &'a ReplicaStatus);

impl Standing {
    /// Whether its group has come by force, and not by seals, from that of `earlier`.
    pub fn was_forced_since(&self, earlier: &Standing) -> bool {
        let is_heir =
            |it: &Group| earlier.group.as_ref().is_some_and(|old| it.id.inherits_from(old.id));
        self.group.as_ref().is_some_and(|it| !is_heir(it))
    }
}

impl<'a> Census<'a> {
    /// Of these members.
    pub fn of(members: impl Iterator<Item = (&'a Peer, &'a Status)>) -> Census<'a> {
        let members = Vec::from_iter(members);
        Census { voters: members.iter().map(|it| (it.1.voter, *it)).collect(), members }
    }

    /// The key spaces that they know. There should be no more than one.
    pub fn spaces(&self) -> BTreeSet<SpaceId> {
        self.members.iter().filter_map(|(_, status)| status.space).collect()
    }

    /// For each space, every span of the ring in order.
    pub fn standings(&self) -> Vec<Standing> {
        let of_space = |space| self.survey(space).into_iter().map(|(standing, _)| standing);
        self.spaces().into_iter().flat_map(of_space).collect()
    }

    /// What will not pass by itself.
    pub fn trouble(&self) -> Option<String> {
        if let [one, other, ..] = Vec::from_iter(self.spaces())[..] {
            let (a, b) = (self.members_of(one).next()?.0, self.members_of(other).next()?.0);
            return Some(format!(
                "its atomic keys were founded twice: {a} has space {one:016x}, and {b} has {other:016x}; run `chordal atomic forget` with the one to drop"
            ));
        }
        let lost = self.standings().into_iter().find(|it| !it.has_majority && !self.is_moot(it))?;
        Some(format!(
            "the atomic keys of {} have no majority of their voters; start those nodes, or run `chordal atomic force`",
            lost.span.arc()
        ))
    }

    /// What has yet to happen.
    pub fn lag(&self) -> Option<String> {
        let space = self.spaces().pop_first()?;
        if let Some((peer, _)) = self.members.iter().find(|(_, status)| status.space.is_none()) {
            return Some(format!("{peer} has yet to hear of the atomic keys"));
        }
        let survey = self.survey(space);
        let unsettled = survey.iter().find_map(|(standing, holders)| {
            let group = standing.group.as_ref().filter(|_| !self.is_moot(standing))?;
            let what = if standing.leader.is_none() {
                "has no leader"
            } else if !standing.is_settled {
                "is still moving"
            } else if holders.len() + standing.missing.len() != group.voters.len() {
                "is still being copied or handed over"
            } else {
                return None;
            };
            Some(format!("the group for {} {what}", standing.span.arc()))
        });
        let current: usize = survey.iter().map(|(_, holders)| holders.len()).sum();
        let all: usize = self.members.iter().map(|(_, status)| status.replicas.len()).sum();
        unsettled.or_else(|| {
            (all > current && survey.iter().all(|(it, _)| it.has_majority))
                .then(|| "a node has yet to drop a group that has ended".into())
        })
    }

    /// Who is to found the atomic keys, unless there are some. Any two who ask choose the same node.
    pub fn founder(&self) -> Option<&'a Peer> {
        let first =
            self.members.iter().find(|(_, status)| status.is_founding).or(self.members.first());
        first.filter(|_| self.spaces().is_empty()).map(|(peer, _)| *peer)
    }

    /// What replaces the groups that have no majority. The survivor with the latest log takes over.
    /// Before that every member gets an order with no spans, for which it forgets who leads.
    pub fn rescues(&self) -> Vec<(&'a Peer, Order)> {
        let reached = |status: &Status| {
            let of_replicas = status.replicas.iter().map(|it| it.last_index.max(it.revision));
            let floors = status.floors.iter().map(|it| it.generation);
            of_replicas.chain(floors).fold(status.highest_generation, u64::max)
        };
        let highest = self.members.iter().map(|(_, status)| reached(status)).max().unwrap_or(0);
        let leap = ((highest >> LEAP_BITS) + 2) << LEAP_BITS;
        let mut rescues: BTreeMap<_, Vec<Span>> = BTreeMap::new();
        for space in self.spaces() {
            for (standing, holders) in
                self.survey(space).into_iter().filter(|(it, _)| !it.has_majority)
            {
                let best = holders
                    .into_iter()
                    .max_by_key(|(_, it)| (!it.is_tainted, it.last_term, it.last_index));
                let anyone = self.members_of(space).next().map(|(peer, _)| (*peer, None));
                if let Some(rescuer) = best.map(|(peer, it)| (peer, Some(it.group.id))).or(anyone) {
                    rescues.entry(rescuer).or_default().push(standing.span);
                }
            }
        }
        let order =
            |((peer, survivor), spans)| (peer, Order::Force(Rescue { survivor, spans, leap }));
        let members = self.members.iter().filter(|_| !rescues.is_empty());
        let notices = Vec::from_iter(members.map(|(peer, _)| ((*peer, None), Vec::new())));
        notices.into_iter().chain(rescues).map(order).collect()
    }

    /// A ring that uses only the sets need not wait for a group that has stopped.
    fn is_moot(&self, standing: &Standing) -> bool {
        let mut replicas = self.members.iter().flat_map(|(_, status)| &status.replicas);
        !standing.has_majority
            && standing.group.is_some()
            && replicas.all(|it| it.revision <= FIRST_REVISION)
    }

    fn members_of(&self, space: SpaceId) -> impl Iterator<Item = &(&'a Peer, &'a Status)> {
        self.members.iter().filter(move |(_, status)| status.space == Some(space))
    }

    /// Each span, with the replicas of its latest group.
    fn survey(&self, space: SpaceId) -> Vec<(Standing, Vec<Held<'a>>)> {
        let held = self
            .members_of(space)
            .flat_map(|(peer, it)| it.replicas.iter().map(move |it| (*peer, it)));
        let (mut left, mut found) = (vec![(Span::WHOLE, Vec::from_iter(held))], Vec::new());
        while let Some((span, mut held)) = left.pop() {
            let latest = held.iter().map(|(_, it)| it.group.id).max_by_key(|id| id.generation);
            match span.halves().filter(|_| latest.is_some_and(|it| !it.span.encloses(span))) {
                Some(halves) => left.extend(halves.into_iter().rev().map(|half| {
                    (
                        half,
                        held.iter()
                            .copied()
                            .filter(|(_, it)| it.group.id.span.overlaps(half))
                            .collect(),
                    )
                })),
                None => {
                    held.retain(|(_, it)| Some(it.group.id) == latest);
                    found.push((self.standing(space, span, &held), held));
                }
            }
        }
        found
    }

    fn standing(&self, space: SpaceId, span: Span, held: &[Held]) -> Standing {
        let Some(mut group) = held.first().map(|(_, it)| it.group.clone()) else {
            return Standing { span, space, ..Standing::default() };
        };
        let mut missing = Vec::new();
        for voter in &mut group.voters {
            // One that has dropped the group will never start it again.
            let has_dropped = |status: &Status| {
                status.replicas.iter().all(|it| it.group.id != group.id)
                    && Floors::from_iter(status.floors.iter().copied()).is_past(group.id)
            };
            match self.voters.get(&voter.id).filter(|(_, status)| !has_dropped(status)) {
                Some((peer, _)) => voter.peer = (*peer).clone().into(),
                None => missing.push(voter.id),
            }
        }
        let has_majority = group.voters.len() - missing.len() >= majority_of(group.voters.len())
            && held.iter().any(|(_, it)| !it.is_tainted);
        let leader = held
            .iter()
            .filter(|(_, it)| it.is_leader && has_majority)
            .max_by_key(|(_, it)| it.term);
        Standing {
            span,
            leader: leader.map(|(peer, _)| (*peer).clone().into()),
            is_settled: leader.is_some_and(|(_, it)| it.is_settled) && group.id.span == span,
            group: Some(group),
            missing,
            has_majority,
            revision: held.iter().map(|(_, it)| it.revision).max().unwrap_or_default(),
            space,
        }
    }
}
