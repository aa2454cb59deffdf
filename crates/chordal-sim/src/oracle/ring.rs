//! The lists, the fingers and the copies of the sets.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use chordal_core::client::TableKind;
use chordal_core::{Head, Id, List, Neighbourhood, Node, Peer, Routing, Segment, Storage};

use crate::{HostId, Sim};

/// How long a ring gets to come right.
const LIMIT: Duration = Duration::from_secs(300);

/// What a check found wrong, if anything.
pub type Verdict = Result<(), String>;

/// The running nodes in id order.
pub struct Truth(pub(super) Vec<(Peer, HostId)>);

impl Truth {
    /// The ring that the running nodes should form.
    pub fn of(sim: &Sim) -> Truth {
        let running = sim.running().into_iter();
        Truth::among(
            running.filter_map(|host| Some((sim.node(host)?.peer().clone(), host))).collect(),
        )
    }

    pub(crate) fn among(mut nodes: Vec<(Peer, HostId)>) -> Truth {
        nodes.sort();
        Truth(nodes)
    }

    /// Every node once, clockwise from the owner of `id`.
    pub fn from(&self, id: Id) -> impl DoubleEndedIterator<Item = &(Peer, HostId)> {
        let (before, after) = self.0.split_at(self.0.partition_point(|(peer, _)| peer.id < id));
        after.iter().chain(before)
    }

    /// The first node at or after `id`.
    pub fn owner(&self, id: Id) -> Option<&Peer> {
        self.from(id).next().map(|(peer, _)| peer)
    }

    /// The hosts that should keep `id`. Without zones the owner is the first.
    pub fn replicas(&self, id: Id, copies: usize) -> Vec<HostId> {
        let has_zone = self.owner(id).is_some_and(|it| it.zone.is_some());
        match has_zone.then(|| Segment::of(&self.around(id), id, copies)).flatten() {
            Some(segment) => segment.replicas.iter().filter_map(Sim::host_of).collect(),
            None => self.from(id).take(copies).map(|(_, host)| *host).collect(),
        }
    }

    /// The owner of `id`, with lists that have all the others.
    pub(super) fn around(&self, id: Id) -> Neighbourhood {
        let mut peers = self.from(id).map(|(peer, _)| peer.clone());
        let node = peers.next().unwrap_or_default();
        let successors = List { peers: peers.collect(), whole: true };
        let predecessors =
            List { peers: successors.peers.iter().rev().cloned().collect(), whole: true };
        Neighbourhood { node, predecessors, successors }
    }

    /// The distinct fingers of the node `id`, nearest first, without itself.
    pub fn fingers(&self, id: Id, bits: u32) -> Vec<&Peer> {
        let starts = (Id::BITS - bits..Id::BITS).map(|exponent| id + Id::power_of_two(exponent));
        let mut fingers: Vec<&Peer> = starts.filter_map(|start| self.owner(start)).collect();
        fingers.dedup();
        fingers.retain(|finger| finger.id != id);
        fingers
    }
}

/// Every node is a member, and its two lists are right.
pub fn check_lists(sim: &Sim) -> Verdict {
    check_each(sim, |truth, host, node| {
        let around = node.neighbourhood().ok_or("it is not a member")?;
        let id = node.peer().id;
        // A list is made from the next node's, so a node with short lists shortens those before it.
        let list = |others: &mut dyn Iterator<Item = &(Peer, HostId)>| {
            let mut room = sim.config(host).list_length();
            let listed = others.map_while(|(peer, host)| {
                room = room.checked_sub(1)?.min(sim.config(*host).list_length());
                Some(peer.clone())
            });
            listed.collect::<Vec<_>>()
        };
        let others = || truth.from(id).filter(|(peer, _)| peer.id != id);
        compare("successors", &around.successors.peers, list(&mut others()).iter().collect())?;
        compare(
            "predecessors",
            &around.predecessors.peers,
            list(&mut others().rev()).iter().collect(),
        )
    })
}

/// The finger table of every node that has one is right.
pub fn check_fingers(sim: &Sim) -> Verdict {
    check_each(sim, |truth, host, node| {
        if sim.config(host).routing == Routing::Fast {
            return Ok(());
        }
        let entries = node.routing().entries;
        let fingers = entries.iter().filter(|entry| entry.kind == TableKind::Finger);
        compare(
            "fingers",
            fingers.map(|entry| &entry.peer),
            truth.fingers(node.peer().id, sim.config(host).bits),
        )
    })
}

/// Every key on any running node's disk is on the disks of exactly its replicas, and equal there.
pub fn check_copies(sim: &Sim) -> Verdict {
    let truth = Truth::of(sim);
    let mut copies: BTreeMap<Bytes, Vec<(HostId, Head)>> = BTreeMap::new();
    for host in sim.running() {
        for (key, head) in heads(sim, host) {
            copies.entry(key).or_default().push((host, head));
        }
    }
    for (key, copies) in copies {
        let hosts: Vec<HostId> = copies.iter().map(|(host, _)| *host).collect();
        let mut replicas = truth.replicas(Id::of(&key), sim.config(hosts[0]).copies);
        replicas.sort_unstable();
        if hosts != replicas {
            return Err(format!("{key:?} is on hosts {hosts:?}, not {replicas:?}"));
        }
        let content = |head: &Head| (head.cleared, head.entry_digests);
        if copies.iter().any(|(_, head)| content(head) != content(&copies[0].1)) {
            return Err(format!("the copies of {key:?} differ"));
        }
    }
    Ok(())
}

/// The keys on a host's disk, with their head rows.
pub fn heads(sim: &Sim, host: HostId) -> BTreeMap<Bytes, Head> {
    let rows = sim.disk(host).scan(b"k", b"l").flatten();
    rows.filter_map(|(row, head)| Some((row.slice(21..), Head::from_row(head).ok()?))).collect()
}

/// Runs until `check` passes. After five minutes, returns what it last found.
pub fn eventually(sim: &mut Sim, mut check: impl FnMut(&mut Sim) -> Verdict) -> Verdict {
    let limit = sim.now() + LIMIT;
    loop {
        match check(sim) {
            Err(_) if sim.now() < limit => sim.run_for(Duration::from_millis(100)),
            verdict => return verdict,
        }
    }
}

/// Runs until the nodes themselves say that the ring is settled, as `chordal wait` would, and
/// then checks that it is true.
pub fn settle(sim: &mut Sim) -> Verdict {
    await_settled(sim)?;
    check_copies(sim)
}

/// Like [`settle`], but allows for replicas that collect their tombstones a moment apart.
pub fn settle_with_collection(sim: &mut Sim) -> Verdict {
    await_settled(sim)?;
    eventually(sim, |sim| check_copies(sim))
}

fn await_settled(sim: &mut Sim) -> Verdict {
    eventually(sim, |sim| {
        check_lists(sim)?;
        let Some(origin) = sim.running().first().copied() else { return Ok(()) };
        sim.health_check(origin).map_err(|failed| failed.message)?.unsettled.map_or(Ok(()), Err)?;
        check_lists(sim)
    })
}

fn check_each(sim: &Sim, check: impl Fn(&Truth, HostId, &Node) -> Verdict) -> Verdict {
    let truth = Truth::of(sim);
    sim.running().into_iter().filter_map(|host| Some((host, sim.node(host)?))).try_for_each(
        |(host, node)| check(&truth, host, node).map_err(|why| format!("{}: {why}", node.peer())),
    )
}

fn compare<'a>(
    what: &str,
    found: impl IntoIterator<Item = &'a Peer>,
    expected: Vec<&Peer>,
) -> Verdict {
    let found: Vec<&Peer> = found.into_iter().collect();
    if found == expected {
        Ok(())
    } else {
        Err(format!("its {what} are {found:?}, not {expected:?}"))
    }
}
