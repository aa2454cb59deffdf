//! The faults. Each is mended, and the ring has settled, before the next begins.

use std::thread::sleep;
use std::time::Duration;

use tokio::runtime::Runtime;

use super::clients::Client;
use super::history::{Action, Episode};
use super::ring::{HOSTS, Ring};

/// For what must happen in the end: settling, a leave, and a write in a split.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// A node that is silent for over 3 s is dropped, which makes a split. This leaves some room.
const LONGEST_HARMLESS_PAUSE: Duration = Duration::from_secs(2);
const FEWEST_NODES: usize = 3;
const FIRST_NODES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    Wipe,
    Pause,
    LongPause,
    Join,
    Leave,
    Split,
    /// All nodes are killed at once, and one may lose its disk.
    Blackout,
}

pub const FAULTS: [Fault; 8] = {
    use Fault::*;
    [Kill, Wipe, Pause, LongPause, Join, Leave, Split, Blackout]
};

pub struct Schedule<'a> {
    pub ring: Ring,
    pub random: fastrand::Rng,
    pub runtime: &'a Runtime,
    /// One for each host.
    pub clients: Vec<Client>,
    pub episodes: Vec<Episode>,
}

impl Schedule<'_> {
    pub fn found_ring(&mut self) -> Result<(), String> {
        (0..FIRST_NODES).for_each(|host| self.ring.start(host));
        self.settle(self.episode(format!("{FIRST_NODES} nodes start")))?;
        let atomic = self.clients[0].handle.with_timeout(PATIENCE).atomic();
        self.runtime.block_on(atomic.init()).map_err(|error| error.to_string())?;
        self.settle(self.episode("they found atomic keys".into()))
    }

    /// Fails if the ring does not come right.
    pub fn inflict(&mut self, fault: Fault) -> Result<(), String> {
        let mut running = self.ring.running();
        self.random.shuffle(&mut running);
        let mut episode = self.episode(format!("{fault:?}"));
        // One failure may come together with a join and a leave.
        let is_single = matches!(fault, Fault::Kill | Fault::Wipe | Fault::Pause);
        let [joins, leaves] = [Fault::Join, Fault::Leave].map(|change| {
            let is_added = self.random.u8(..3) == 0;
            fault == change || (is_single && is_added)
        });
        if let Some(host) = (0..HOSTS).find(|host| joins && !running.contains(host)) {
            episode.what += &format!(", host {host} joins");
            self.ring.start(host);
        }
        let leaver = (leaves && running.len() > FEWEST_NODES).then(|| {
            let handle = self.clients[running[1]].handle.with_timeout(PATIENCE);
            episode.what += &format!(", host {} leaves", running[1]);
            (running[1], self.runtime.spawn(async move { handle.leave().await }))
        });

        let mut result = self.strike(fault, &running, &mut episode);
        if let Some((host, leaving)) = leaver {
            match self.runtime.block_on(leaving).unwrap() {
                Ok(()) => self.ring.see_off(host),
                Err(error) => result = Err(format!("host {host} could not leave: {error}")),
            }
        }
        result.and(self.settle(episode))
    }

    /// Its victims are the first of `running`.
    fn strike(
        &mut self,
        fault: Fault,
        running: &[usize],
        episode: &mut Episode,
    ) -> Result<(), String> {
        let (victim, millis) = (running[0], Duration::from_millis);
        match fault {
            Fault::Join | Fault::Leave => {}
            Fault::Kill | Fault::Wipe => {
                episode.what += &format!(", of host {victim}");
                episode.has_crash = true;
                self.ring.kill(victim);
                if fault == Fault::Wipe {
                    self.ring.wipe(victim);
                }
                sleep(millis(self.random.u64(..2000)));
                self.ring.start(victim);
            }
            Fault::Pause | Fault::LongPause => {
                episode.what += &format!(", of host {victim}");
                let (began, lengths) =
                    (self.now(), if fault == Fault::Pause { 200..1500 } else { 4000..6000 });
                self.ring.signal(victim, "STOP");
                sleep(millis(self.random.u64(lengths)));
                self.ring.signal(victim, "CONT");
                episode.is_split = self.now() - began > LONGEST_HARMLESS_PAUSE;
            }
            Fault::Split => {
                let (right, left) = running.split_at(self.random.usize(1..=running.len() / 2));
                episode.what += &format!(", of hosts {right:?} from {left:?}");
                episode.is_split = true;
                self.ring.plug(right, "right");
                sleep(millis(self.random.u64(5000..9000)));
                let taken =
                    [right[0], left[0]].into_iter().try_for_each(|it| self.write_through(it));
                self.ring.plug(right, "left");
                return taken;
            }
            Fault::Blackout => {
                // A restarted node may find no peer, and go on alone.
                (episode.has_crash, episode.is_split) = (true, true);
                // Frozen first, or the last to die would acknowledge writes with one copy.
                running.iter().for_each(|host| self.ring.signal(*host, "STOP"));
                running.iter().for_each(|host| self.ring.kill(*host));
                if self.random.bool() {
                    episode.what += &format!(", and host {victim} loses its disk");
                    self.ring.wipe(victim);
                }
                running.iter().rev().for_each(|host| self.ring.start(*host));
            }
        }
        Ok(())
    }

    /// Both sides of a split must come to take writes.
    fn write_through(&self, host: usize) -> Result<(), String> {
        let (client, limit) = (&self.clients[host], self.now() + PATIENCE);
        let key = client.recorder.keys() - 1;
        while self.now() < limit {
            let insert = Action::Insert(client.recorder.new_value());
            if self.runtime.block_on(client.request(key, insert, PATIENCE)).is_some() {
                return Ok(());
            }
            sleep(Duration::from_millis(100));
        }
        Err(format!("in a split, host {host} took no write"))
    }

    fn episode(&self, what: String) -> Episode {
        let start = self.now();
        Episode { what, start, mended: start, end: start, is_split: false, has_crash: false }
    }

    fn settle(&mut self, mut episode: Episode) -> Result<(), String> {
        let running = self.ring.running();
        let handle = self.clients[running[0]].handle.with_timeout(PATIENCE);
        episode.mended = self.now();
        let settled = self.runtime.block_on(handle.wait_until_settled(Some(running.len())));
        episode.end = self.now();
        println!("{episode}");
        self.episodes.push(episode);
        settled.map(drop).map_err(|error| error.to_string())
    }

    pub fn now(&self) -> Duration {
        self.clients[0].recorder.now()
    }
}
