//! What the running nodes hold of the atomic keys, and whether that is as the ring dictates.

use std::fmt;

use chordal_core::atomic::{Census, Standing, Status};
use chordal_core::zones::Zoning;
use chordal_core::{Id, Peer};

use super::ring::{Truth, Verdict};
use crate::{HostId, Sim};

/// The status of every running node that has atomic keys in its release.
pub struct Groups(Vec<(Peer, Status)>);

/// Looks into every node, without a message.
pub fn groups(sim: &Sim) -> Groups {
    let nodes = Truth::of(sim).0.into_iter();
    Groups(
        nodes.filter_map(|(peer, host)| Some((peer, sim.node(host)?.atomic_status()?))).collect(),
    )
}

impl Groups {
    /// What a health check would make of them.
    pub fn census(&self) -> Census<'_> {
        Census::of(self.0.iter().map(|(peer, status)| (peer, status)))
    }

    /// Every span, in order.
    pub fn standings(&self) -> Vec<Standing> {
        self.census().standings()
    }

    /// The nodes say that all is settled, and each group has the voters and the leader that it should.
    pub fn check(&self, sim: &Sim) -> Verdict {
        let (census, truth) = (self.census(), Truth::of(sim));
        census.trouble().or_else(|| census.lag()).map_or(Ok(()), Err)?;
        let standings = census.standings();
        if standings.is_empty() {
            return Err("there are no atomic keys".into());
        }
        standings.iter().try_for_each(|standing| {
            let end = standing.span.arc().through;
            if let Zoning::Zoned(window) = Zoning::of(&truth.around(end), end) {
                return check_spread(sim, standing, &window.rankings().remove(0).1);
            }
            let window = truth.from(standing.span.arc().through).take(8);
            let mut wanted =
                Vec::from_iter(window.filter(|(_, host)| sim.config(*host).knows_atomic_keys));
            wanted.sort_by_key(|(_, host)| !sim.config(*host).has_disk);
            wanted.truncate(sim.config(wanted.first().map_or(0, |(_, host)| *host)).copies.max(3));
            if let [(_, first), (_, second)] = wanted[..]
                && (sim.config(*first).has_disk
                    && !sim.config(*second).has_disk
                    && sim.config(*first).min_copies == 1)
            {
                wanted.pop();
            }
            let voters = Vec::from_iter(
                standing.group.iter().flat_map(|it| &it.voters).map(|it| &it.peer.0),
            );
            let leader = standing.leader.as_ref().map(|it| &it.0);
            let place = place_of_leader(&truth, standing.span.arc().through);
            let nearest = truth.from(standing.span.arc().through).nth(place);
            let is_right = wanted.iter().all(|(peer, _)| voters.contains(&peer))
                && leader
                    == wanted
                        .get(place)
                        .filter(|it| Some(*it) == nearest.as_ref())
                        .or(wanted.first())
                        .map(|it| &it.0);
            let arc = standing.span.arc();
            if is_right {
                Ok(())
            } else {
                Err(format!("{arc} has {voters:?} under {leader:?}, not {wanted:?}"))
            }
        })
    }
}

/// Of the nodes with a disk, no zone has two voters more than another that has such a node to spare.
fn check_spread(sim: &Sim, standing: &Standing, window: &[&Peer]) -> Verdict {
    let voters =
        Vec::from_iter(standing.group.iter().flat_map(|it| &it.voters).map(|it| &it.peer.0));
    let has_disk = |peer: &&&Peer| Sim::host_of(peer).is_some_and(|it| sim.config(it).has_disk);
    let (chosen, spare): (Vec<&Peer>, Vec<&Peer>) =
        window.iter().filter(has_disk).partition(|it| voters.contains(it));
    let crowd = |peer: &&Peer| chosen.iter().filter(|it| it.zone == peer.zone).count();
    match chosen.iter().map(crowd).max().zip(spare.iter().map(crowd).min()) {
        Some((most, fewest)) if most > fewest + 1 || chosen.len() < 3 => {
            Err(format!("{} has {voters:?}, which could be in more zones", standing.span.arc()))
        }
        _ => Ok(()),
    }
}

/// Counting from the owner of `end`: the first node for which the mean of its id and its two predecessors' is past that.
fn place_of_leader(truth: &Truth, end: Id) -> usize {
    let ahead = |(peer, _): &(Peer, HostId)| i128::from((peer.id - end).to_number(64));
    let before = truth.from(end).rev().take(2).map(|it| ahead(it) - (1 << 64));
    let mut ids = Vec::from_iter(before.chain(truth.from(end).take(3).map(ahead)));
    ids.sort_unstable();
    ids.windows(3)
        .position(|three| three.iter().sum::<i128>() >= 0)
        .filter(|_| ids.len() == 5)
        .unwrap_or(0)
}

/// A line for each replica.
impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (peer, status) in &self.0 {
            writeln!(f, "  {peer} is voter {:04x}", status.voter >> 48)?;
            for it in &status.replicas {
                let (id, voters) =
                    (it.group.id, Vec::from_iter(it.group.voters.iter().map(|it| it.id >> 48)));
                let role = ["follows", "leads", "leads, settled"]
                    [usize::from(it.is_leader) + usize::from(it.is_settled)];
                let (arc, generation) = (id.span.arc(), id.generation);
                writeln!(
                    f,
                    "    {arc}, generation {generation}, {voters:04x?}: term {}, index {}, {role}",
                    it.term, it.last_index
                )?;
            }
        }
        Ok(())
    }
}
