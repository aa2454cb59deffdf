//! The end of an episode: the ring must converge, and what the clients saw is put to the checkers.

use std::time::Duration;

use chordal_core::client::{Get, Operation, Outcome};
use chordal_core::{Event, StoreWarning, Time, Warning};

use super::ballast::Ballast;
use super::history::{Action, Ending, History, KEYS, Version, key_name};
use super::promise::{Finding, Promise};
use super::world::{Episode, World};
use super::{deadlines, values};
use crate::{HostId, Sim, oracle};

/// By then no node remembers a clock that was wrong.
const CLOCKS_RECOVER: Duration = Duration::from_secs(60);
const READ_TIME: Duration = Duration::from_secs(30);
const BALLAST_KEYS: usize = 1000;

impl World {
    /// Lets the ring form, and now and then loads it.
    pub fn begin(&mut self) -> Result<(), Finding> {
        let size = |key| self.clients.catalogue.size_of(key);
        self.clients.history.initial =
            std::array::from_fn(|key| vec![Version::default(); size(key)]);
        self.converge()?;
        if self.one_in(64) {
            self.note(format!("{BALLAST_KEYS} other keys are written"));
            self.ballast = Ballast::write(&mut self.sim, self.anchor, BALLAST_KEYS);
            self.converge()?;
        }
        Ok(())
    }

    /// Ends an episode: demands that the ring converge, reads every key, and checks the history.
    pub fn converge(&mut self) -> Result<(), Finding> {
        self.clients.wait(&mut self.sim);
        deadlines::check(&self.clients.history)?;
        if self.episode.has_clock_jumped {
            self.sim.run_for(CLOCKS_RECOVER);
        }
        let settled =
            self.accept_loss().and_then(|()| oracle::settle_with_collection(&mut self.sim));
        self.read_events().map_err(unsettled)?;
        if let Err(why) = settled {
            values::check(&self.clients.history)?;
            return Err(unsettled(format!("the ring does not converge: {why}")));
        }
        self.ballast.check(&self.sim)?;

        let hosts = self.sim.running();
        for key in 0..KEYS {
            let host = hosts[self.sim.random().usize(..hosts.len())];
            self.clients.ask(&mut self.sim, host, key, Action::FinalGet, READ_TIME);
        }
        self.clients.wait(&mut self.sim);
        values::check(&self.clients.history)?;
        self.begin_episode()
    }

    /// Waits, while the clients work, until the nodes themselves say that the ring is settled.
    /// Returns how many members they count.
    pub fn await_word_of_settling(&mut self) -> Option<usize> {
        for _ in 0..100 {
            let began = self.sim.now();
            match self.sim.health_check(self.anchor) {
                Ok(health_check) if health_check.unsettled.is_none() => {
                    self.episode.settled_at = began;
                    self.note("the ring says that it is settled".into());
                    return Some(health_check.members.len());
                }
                _ => self.work(10, 400),
            }
        }
        None
    }

    /// Reopens the arcs whose every copy was in memory or on a lost disk, as an operator would.
    pub fn accept_loss(&mut self) -> oracle::Verdict {
        let Some(keys) = self.episode.doomed_keys.take() else { return Ok(()) };
        self.note("accept-loss is run".into());
        keys.into_iter()
            .for_each(|key| self.clients.history.given_up_at[key] = Some(self.sim.now()));
        let origin = self.anchor;
        oracle::eventually(&mut self.sim, |sim| {
            oracle::check_lists(sim)?;
            for host in sim.running() {
                sim.client(host).call(Operation::Reopen).map_err(|it| it.message)?;
            }
            sim.health_check(origin).map_err(|it| it.message)?.unsettled.map_or(Ok(()), Err)
        })
    }

    /// No node may fail, and one that is dropped while it runs makes a split.
    fn read_events(&mut self) -> Result<(), String> {
        self.note_events();
        let mut split_at = Time::NEVER;
        let is_gone = |host: Option<HostId>, at: Time| {
            self.episode.gone.iter().any(|(it, since)| Some(*it) == host && *since <= at)
        };
        for (host, seen) in self.events_seen.iter_mut().enumerate() {
            let events = self.sim.dated_events(host);
            for (at, event) in &events[std::mem::replace(seen, events.len())..] {
                match event {
                    Event::Dropped(peer) if !is_gone(Sim::host_of(peer), *at) => {
                        split_at = split_at.min(*at);
                    }
                    // A node that can reach the anchor has no excuse.
                    Event::Warning(Warning::Alone)
                        if is_gone(Some(self.anchor), *at)
                            || self.episode.cut_off == Some(host) =>
                    {
                        split_at = split_at.min(*at);
                    }
                    // All copies were on the failed node, as in a ring of one that others are joining.
                    Event::Warning(Warning::Store(StoreWarning::Lost(_)))
                        if is_gone(Some(self.anchor), *at) =>
                    {
                        split_at = split_at.min(*at);
                    }
                    Event::Retired(_) if self.clients.history.may_retire => self.tally.retired += 1,
                    Event::Retired(_) => {
                        return Err(format!("host {host} was retired for no reason"));
                    }
                    Event::Failed(fault) => return Err(format!("host {host} stopped: {fault}")),
                    _ => {}
                }
            }
        }
        if split_at < self.clients.history.split_at && !self.clients.history.requests.is_empty() {
            self.clients.history.split_at = split_at;
            self.tally.unplanned_splits += 1;
            self.note_at(split_at, "a running node is dropped, or goes on alone".into());
        }
        Ok(())
    }

    /// Puts what the nodes have warned of in the trace.
    fn note_events(&mut self) {
        self.events_seen.resize(self.sim.host_count(), 0);
        for host in 0..self.sim.host_count() {
            let events = self.sim.dated_events(host)[self.events_seen[host]..].to_vec();
            for (at, event) in events {
                match event {
                    Event::Warning(warning) => self.note_at(at, format!("host {host}: {warning}")),
                    Event::Retired(_) => self.note_at(at, format!("host {host} is retired")),
                    _ => {}
                }
            }
        }
    }

    /// What the keys hold at the end of one episode is what the next starts from.
    fn begin_episode(&mut self) -> Result<(), Finding> {
        let mut final_reads =
            self.clients.history.requests.iter().filter(|it| it.action == Action::FinalGet);
        if let Some(read) = final_reads.find(|it| !matches!(it.end, Some((_, Ending::Read(_))))) {
            let what = format!("the settled ring fails a read: {read}");
            return Err(Finding { key: Some(read.key), ..unsettled(what) });
        }
        let mut hosts = self.sim.running();
        self.note(format!("the ring is settled, with hosts {hosts:?}"));
        hosts.retain(|host| self.has_disk(*host));
        self.anchor = self.sim.random().choice(hosts).unwrap_or(self.anchor);

        let mut history = History {
            clock_spread: self.usual_spread(),
            stamp_spread: self.clients.history.stamp_spread,
            grace: self.settings.grace,
            ..History::default()
        };
        for (key, versions) in history.initial.iter_mut().enumerate() {
            *versions = self.read_versions(key).map_err(unsettled)?;
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.check(&mut self.sim, &history.initial)?;
        }
        history.began = self.sim.now();
        self.sim.run_for(Duration::from_millis(1));
        self.tally.count(&std::mem::replace(&mut self.clients.history, history));
        self.episode = Episode::default();
        Ok(())
    }

    fn read_versions(&mut self, key: usize) -> Result<Vec<Version>, String> {
        let (mut pages, mut from) = (Vec::new(), None);
        loop {
            let get = Get { key: key_name(key).into(), from, raw: true, ..Get::default() };
            let page =
                match self.sim.client(self.anchor).within(READ_TIME).call(Operation::Get(get)) {
                    Ok(Outcome::Page(page)) => page,
                    other => return Err(format!("the settled ring fails a read: {other:?}")),
                };
            pages.extend(page.records);
            if page.next.is_none() {
                return Ok(self.clients.catalogue.versions(key, &pages));
            }
            from = page.next;
        }
    }
}

fn unsettled(what: String) -> Finding {
    Finding { promise: Promise::Merged, what, key: None }
}
