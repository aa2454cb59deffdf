//! The end of an episode. Every group that has its disks must serve again by itself, with the voters that
//! it should have. No replica may be left over, no expired key, and no row that differs from the reference.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use chordal_core::atomic::{DATA_ROWS, Order, Standing};
use chordal_core::client::{FailureKind, Operation};
use chordal_core::{Event, Storage};

use crate::faults::atomic_clients::{Clients, TAGS, keys_of, position, read_of, reset_of};
use crate::faults::world::{Episode, World};
use crate::oracle::{self, Groups, Verdict};
use crate::{HostId, Sim};

const REQUEST_TIME: Duration = Duration::from_secs(20);
const SESSION_RETRIES: usize = 3;
const SETTLING_TIME: Duration = Duration::from_secs(300);

impl World {
    /// Lets the ring form, founds its atomic keys as `init` would, and writes every tag.
    pub(super) fn found(&mut self) -> Verdict {
        oracle::eventually(&mut self.sim, |sim| oracle::check_lists(sim))?;
        self.sim
            .client(self.anchor)
            .call(Operation::Order(Order::Found))
            .map_err(|it| it.message)?;
        self.atomic.references.iter_mut().for_each(|it| it.is_unknown = true);
        self.converge_groups()
    }

    pub(super) fn converge_groups(&mut self) -> Verdict {
        self.sim.fragility = 0.0;
        self.atomic.wait(&mut self.sim, 0);
        self.clients.wait(&mut self.sim);
        let settled = self.settle_groups();
        self.atomic.listen(&mut self.sim);
        check_no_node_failed(&self.sim).and(self.atomic.verdict()).and(settled)?;
        self.accept_loss().map_err(|why| format!("the sets do not settle: {why}"))?;

        let mut hosts = self.sim.running();
        hosts.retain(|host| self.sim.config(*host).knows_atomic_keys);
        // A group that is too small refuses writes, and its forced tags stay unknown.
        let takes_writes = oracle::groups(&self.sim)
            .standings()
            .iter()
            .all(|it| voters_of(it) >= self.settings.min_copies);
        let mut asked = self.ask_each_tag(&hosts, takes_writes);
        // A session as short as some runs have may end while a few lost messages are repeated.
        for _ in 0..SESSION_RETRIES {
            let is_unknown = self
                .atomic
                .last_failure
                .take()
                .is_some_and(|(_, it)| it.kind == FailureKind::Unknown);
            if asked.is_err() && is_unknown && self.settings.atomic_timing.session < REQUEST_TIME {
                asked = self.ask_each_tag(&hosts, takes_writes);
            }
        }
        asked?;
        let checked = oracle::eventually(&mut self.sim, |sim| {
            self.atomic.listen(sim);
            check_rows(sim, &self.atomic)
        });
        self.atomic.verdict().and(checked)?;

        self.note(format!("the groups are settled, on hosts {hosts:?}"));
        hosts.retain(|host| self.has_disk(*host));
        self.anchor = self.sim.random().choice(hosts).unwrap_or(self.anchor);
        self.episode = Episode::default();
        self.atomic.lineage.settled();
        Ok(())
    }

    /// Forces what has no majority, as an operator would, if that is for a good reason.
    fn settle_groups(&mut self) -> Verdict {
        let limit = self.sim.now() + SETTLING_TIME;
        loop {
            self.atomic.listen(&mut self.sim);
            self.atomic.verdict()?;
            let groups = oracle::check_lists(&self.sim).map(|()| oracle::groups(&self.sim));
            let why = match &groups {
                Ok(groups) if groups.standings().iter().any(|it| !it.has_majority) => {
                    self.force(groups)?
                }
                Ok(groups) => match groups.check(&self.sim) {
                    Ok(()) => return Ok(()),
                    Err(why) => why,
                },
                Err(why) => why.clone(),
            };
            if self.sim.now() > limit {
                return Err(format!(
                    "the groups do not converge: {why}\n{}",
                    oracle::groups(&self.sim)
                ));
            }
            self.sim.run_for(Duration::from_millis(250));
        }
    }

    fn force(&mut self, groups: &Groups) -> Result<String, String> {
        // A node may leave a stopped group that has never had a key.
        let has_leaver =
            (0..self.sim.host_count()).any(|host| self.sim.events(host).contains(&Event::Left));
        let may_be_left =
            |it: &Standing| has_leaver && (0..TAGS).all(|tag| !it.span.contains(position(tag)));
        for lost in groups.standings().iter().filter(|it| !it.has_majority && !may_be_left(it)) {
            self.atomic
                .lineage
                .check_excused(lost.span, &self.atomic.lost)
                .map_err(|why| format!("{why}\n{groups}"))?;
        }
        for (peer, order) in groups.census().rescues() {
            self.note(format!("{peer} is told to {order:?}"));
            let host = Sim::host_of(peer).unwrap_or_default();
            self.sim.client(host).call(Operation::Order(order)).map_err(|it| it.message)?;
        }
        Ok("some have been forced".into())
    }

    /// Reads each, or writes it anew if it has been forced.
    fn ask_each_tag(&mut self, hosts: &[HostId], takes_writes: bool) -> Verdict {
        let first = self.atomic.count();
        for tag in 0..TAGS {
            let host = hosts[self.sim.random().usize(..hosts.len())];
            let transaction = match self.atomic.references[tag].is_unknown {
                true if takes_writes => reset_of(tag),
                true => continue,
                false => read_of(tag),
            };
            self.atomic.ask(&mut self.sim, host, REQUEST_TIME, vec![(tag, transaction)]);
        }
        let are_answered = self.atomic.wait(&mut self.sim, first);
        self.atomic.verdict()?;
        if are_answered {
            Ok(())
        } else {
            let (failure, groups) = (&self.atomic.last_failure, oracle::groups(&self.sim));
            Err(format!("the settled ring fails a request: {failure:?}\n{groups}"))
        }
    }
}

/// Its groups would replace it, and all else would look well.
pub(super) fn check_no_node_failed(sim: &Sim) -> Verdict {
    for host in 0..sim.host_count() {
        if let Some((_, Event::Failed(fault))) =
            sim.dated_events(host).iter().find(|(_, it)| matches!(it, Event::Failed(_)))
        {
            return Err(format!("host {host} stopped: {fault}"));
        }
    }
    Ok(())
}

fn voters_of(standing: &Standing) -> usize {
    standing.group.as_ref().map_or(0, |group| group.voters.len())
}

/// Each voter has the reference's keys on its disk, and no other node has them.
fn check_rows(sim: &Sim, clients: &Clients) -> Verdict {
    let known = || clients.references.iter().enumerate().filter(|(_, it)| !it.is_unknown);
    if known().any(|(_, it)| it.keys()[0].lasts_until.is_some()) {
        return Err("a key does not expire".into());
    }
    for host in sim.running() {
        let Some(status) = sim.node(host).and_then(|node| node.atomic_status()) else { continue };
        let holds = |tag| status.replicas.iter().any(|it| it.group.id.span.contains(position(tag)));
        let mut rows = BTreeMap::<Bytes, Vec<Bytes>>::new();
        for (key, row) in sim.disk(host).scan(DATA_ROWS.0, DATA_ROWS.1).flatten() {
            rows.entry(key.slice(14..)).or_default().push(row.slice(1..));
        }
        for (tag, reference) in known() {
            for (name, key) in keys_of(tag).iter().zip(reference.keys()) {
                let value = key.value.as_ref().filter(|_| holds(tag));
                let due = Vec::from_iter(
                    value.map(|it| Bytes::from([&key.revision.to_be_bytes(), &it[..]].concat())),
                );
                let found = rows.remove(name).unwrap_or_default();
                if found != due {
                    return Err(format!("host {host} has {found:?} for {name:?}, not {due:?}"));
                }
            }
        }
    }
    Ok(())
}
