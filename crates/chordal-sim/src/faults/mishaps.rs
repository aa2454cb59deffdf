//! What can be done to a ring. Each tells the history what it leaves of the promises.

use std::time::Duration;

use chordal_core::Id;
use chordal_core::client::Operation;

use super::history::{KEYS, Loss, key_name};
use super::world::World;
use crate::oracle::Truth;
use crate::{DiskState, HostId, Sim};

/// How far a node may be out that goes by the readings of its neighbours' clocks.
const READING_ERROR: Duration = Duration::from_millis(50);

impl World {
    pub fn fault(&mut self, what: String) {
        self.tally.faults += 1;
        self.note(what);
    }

    /// From now on the ring may be split, or have several failures at once.
    pub fn end_order(&mut self) {
        let split_at = &mut self.clients.history.split_at;
        *split_at = self.sim.now().min(*split_at);
    }

    pub fn join(&mut self) {
        let host = self.add_host();
        self.fault(format!("host {host} joins"));
    }

    pub fn leave(&mut self, host: HostId) {
        self.fault(format!("host {host} leaves"));
        self.episode.gone.push((host, self.sim.now()));
        self.sim.submit(host, Duration::from_secs(60), Operation::Leave);
    }

    /// For a node without a disk, that is the loss of its data too.
    pub fn crash(&mut self, host: HostId) {
        self.cut_power(host);
        if !self.has_disk(host) {
            self.note_loss(1, false);
        }
    }

    /// Crashes the hosts and empties their disks. Each may be restarted, or never be seen again.
    pub fn lose_disks(&mut self, hosts: &[HostId]) {
        for host in hosts {
            self.cut_power(*host);
            self.wipe(*host);
        }
        self.note_loss(hosts.len() as u32, false);
    }

    /// Every node loses power, and `victim` its disk. The ring must be as it was when it settled.
    pub fn black_out(&mut self, victim: Option<HostId>) {
        let (truth, hosts) = (Truth::of(&self.sim), self.sim.running());
        let lasting: Vec<HostId> =
            hosts.iter().copied().filter(|it| self.has_disk(*it) && Some(*it) != victim).collect();
        let lasts = |key: &[u8]| {
            truth.replicas(Id::of(key), self.settings.copies).iter().any(|it| lasting.contains(it))
        };
        self.ballast.0.retain(|key| lasts(key));
        if hosts.iter().any(|host| !self.has_disk(*host)) {
            let doomed = (0..KEYS).filter(|key| !lasts(key_name(*key).as_bytes()));
            self.episode.doomed_keys = Some(doomed.collect());
        }
        self.end_order();
        hosts.into_iter().for_each(|host| self.cut_power(host));
        victim.into_iter().for_each(|host| self.wipe(host));
        self.note_loss(victim.is_some().into(), true);
    }

    /// Restarts a node that is down, now and then at a new address. Returns where, if there was one.
    pub fn restart_one(&mut self) -> Option<HostId> {
        self.sim.random().shuffle(&mut self.episode.down);
        let old = self.episode.down.pop()?;
        let seeds = if old == self.anchor { Vec::new() } else { vec![Sim::address(self.anchor)] };
        if old != self.anchor && self.one_in(6) {
            let host = self.sim.move_disk(old, |config| config.seeds = seeds);
            self.note(format!("host {old} restarts as host {host}"));
            return Some(host);
        }
        let config = self.sim.config(old);
        let zone = match config.zone.is_none() && config.knows_atomic_keys {
            true => {
                self.pick_zone().inspect(|zone| self.note(format!("host {old} gets zone {zone}")))
            }
            false => config.zone.clone(),
        };
        self.sim.restart(old, |config| (config.seeds, config.zone) = (seeds, zone));
        self.note(format!("host {old} restarts"));
        Some(old)
    }

    /// Restarts a node that is down under a name that does not resolve yet. It may be its own first
    /// seed, which founds a ring if it finds none.
    pub fn restart_under_late_name(&mut self) {
        let Some(host) = self.restart_one() else { return };
        if host != self.anchor && self.one_in(2) {
            let seeds = [host, self.anchor].map(Sim::address).into();
            self.sim.restart(host, |config| config.seeds = seeds);
            self.note(format!("host {host} is its own first seed"));
        }
        self.wall_off(host);
    }

    pub fn wall_off(&mut self, host: HostId) {
        self.fault(format!("nobody can connect to host {host}"));
        self.episode.gone.push((host, self.sim.now()));
        self.sim.network.wall_off(host);
    }

    pub fn pause(&mut self, host: HostId, length: Duration) {
        self.fault(format!("host {host} pauses for {length:?}"));
        self.clients.allow_for_pause(host, length);
        self.sim.pause(host, length);
    }

    /// For some seconds, the host gets to run only for a moment now and then.
    pub fn starve(&mut self, host: HostId) {
        let (length, rounds) = (self.between(20, 600), self.sim.random().u8(3..15));
        self.fault(format!("host {host} is slow: it stands still for {length:?}, {rounds} times"));
        for _ in 0..rounds {
            self.clients.allow_for_pause(host, length);
            self.sim.pause(host, length);
            self.work(length.as_millis() as u64, length.as_millis() as u64 + 10);
        }
    }

    pub fn trouble_disk(&mut self, host: HostId) {
        let slow = DiskState::Slow(self.between(300, 7000));
        let states = [slow, DiskState::Full, DiskState::Failing, DiskState::Stuck];
        let state = states[self.sim.random().usize(..states.len())];
        if self.has_disk(host) {
            self.fault(format!("the disk of host {host} is {state:?}"));
            self.sim.set_disk(host, state);
        }
    }

    pub fn block_link(&mut self, from: HostId, to: HostId) {
        self.fault(format!("nothing gets from host {from} to host {to}"));
        self.episode.cut_off = self.episode.cut_off.or((to == self.anchor).then_some(from));
        self.sim.network.block(move |sender, receiver, _| (sender, receiver) == (from, to));
    }

    /// Its pings get through, and its data is stuck behind a backlog.
    pub fn hold_back_data(&mut self, host: HostId) {
        self.fault(format!("no data gets to host {host}"));
        self.sim.network.block(move |_, receiver, message| receiver == host && message.is_bulk());
    }

    /// A clock that `is_outvoted` by its neighbours' is promised to make no difference.
    pub fn jump_clock(&mut self, host: HostId, is_outvoted: bool) {
        let seconds = [3600, -3600, 365 * 86_400, -365 * 86_400][self.sim.random().usize(..4)];
        self.fault(format!("the clock of host {host} jumps by {seconds} s"));
        self.sim.set_clock_error(host, seconds);
        self.episode.has_clock_jumped = true;
        let spread = if is_outvoted { self.usual_spread() + READING_ERROR } else { Duration::MAX };
        let history = &mut self.clients.history;
        (history.clock_spread, history.stamp_spread) = (spread, spread.max(history.stamp_spread));
    }

    /// Ends every fault.
    pub fn mend(&mut self) {
        self.note("the faults end".into());
        self.set_usual_network();
        while self.restart_one().is_some() {}
        for host in 0..self.sim.host_count() {
            self.sim.set_disk(host, DiskState::Well);
            self.set_usual_clock(host);
        }
    }

    fn cut_power(&mut self, host: HostId) {
        self.fault(format!("host {host} crashes"));
        self.atomic.note_voter(&self.sim, host);
        if !self.has_disk(host) {
            self.atomic.note_loss(host);
        }
        self.sim.crash(host);
        self.episode.gone.push((host, self.sim.now()));
        self.episode.down.push(host);
    }

    fn wipe(&mut self, host: HostId) {
        self.fault(format!("host {host} loses its disk"));
        self.atomic.note_loss(host);
        self.sim.wipe(host);
        let is_replaced = self.one_in(2);
        self.episode.down.retain(|it| *it != host || is_replaced);
    }

    fn note_loss(&mut self, disks: u32, is_blackout: bool) {
        let (at, settled_at) = (self.sim.now(), self.episode.settled_at);
        self.clients.history.losses.push(Loss { at, disks, is_blackout, settled_at });
    }
}
