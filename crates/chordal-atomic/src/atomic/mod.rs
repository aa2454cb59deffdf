//! One node's atomic keys: it hands each input to the part that it is for, and each part what it may touch.

mod messages;
mod orders;

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use bytes::Bytes;
use chordal_ring::{Broken, Id, Neighbourhood, Peer, Rng, Time};
use chordal_store::client::{FailureKind, RequestId};
use chordal_store::{Disk, Fallible, Now};
use foldhash::fast::FixedState;

use crate::catch_up::CatchUp;
use crate::coordinator::Coordinator;
use crate::directory::Directory;
use crate::disk::identity::Identity;
use crate::disk::layout;
use crate::founding::Founding;
use crate::herald::Herald;
use crate::leader::window;
use crate::model::group::FIRST_REVISION;
use crate::model::row;
use crate::protocol::env::Env;
use crate::protocol::messages::{Hint, Kind};
use crate::protocol::outbox::Outbox;
use crate::protocol::raft_messages::DiskState;
use crate::replica::Replica;
use crate::replica::replicas::Replicas;
use crate::{
    Config, GroupId, InjectedStep, Job, NOT_FOUNDED, Output, Seeker, SpaceId, Span, Status,
};

/// A node gives up leaving when one of its groups has been unable to let it for this long.
const LEAVING_PATIENCE: Duration = Duration::from_secs(20);

/// One node's atomic keys, as a state machine. Its rows are on the store's [`Disk`].
///
/// Its node repeats these steps:
///
/// 1. [Set the time](Self::set_time), and give it any number of inputs.
/// 2. Call [`tick`](Self::tick) once the deadline has passed, which it has after most inputs. What they
///    have caused then shares entries, messages and a sync.
/// 3. Carry out each [`poll_output`](Self::poll_output).
pub struct Atomic {
    env: Env,
    random: Rng,
    out: Outbox,
    identity: Identity,
    /// Nothing is sent before this batch is durable, since it has the key space that this node has founded.
    mute_until: u64,
    /// The last key space that it has met, other than its own.
    rival: Option<(SpaceId, Time)>,
    directory: Directory,
    replicas: Replicas,
    catch_up: CatchUp,
    coordinator: Coordinator,
    founding: Founding,
    herald: Herald,
    /// When to tell those who wait that there is no key space, unless it has heard of one by then.
    give_up_at: Time,
    /// The keys of the rows that the driver is reading.
    prefetching: HashSet<Bytes, FixedState>,
    has_news: bool,
    /// It has left the ring, and takes on nothing more.
    is_closed: bool,
}

/// Opening, and what every step needs.
impl Atomic {
    /// Opens those of the node `peer`. All of their randomness comes from `seed`.
    pub fn open(
        peer: Peer,
        config: Config,
        disk: &mut Disk,
        seed: u64,
        now: Now,
    ) -> Fallible<Atomic> {
        let mut random = Rng::with_seed(seed);
        let identity = Identity::open(&mut random, disk, config.has_lost_writes)?;
        let (me, wall_ms) = (identity.voter, now.wall_us / 1000);
        let env = Env {
            peer,
            me,
            config,
            now: now.time,
            wall_ms,
            disk_state: DiskState::Plenty,
            is_leaving: false,
        };
        let (replicas, mut directory) =
            (Replicas::open(&env, &mut random, disk)?, Directory::default());
        replicas.iter().for_each(|it| directory.introduce(&it.raft.group));
        Ok(Atomic {
            out: Outbox::default(),
            identity,
            mute_until: 0,
            rival: None,
            directory,
            replicas,
            catch_up: CatchUp::default(),
            coordinator: Coordinator::new(&mut random),
            founding: Founding::new(),
            herald: Herald::default(),
            give_up_at: Time::NEVER,
            prefetching: HashSet::default(),
            has_news: true,
            is_closed: false,
            env,
            random,
        })
    }

    /// Tells it the time of the next inputs. They must have come before it was read.
    pub fn set_time(&mut self, now: Now) {
        (self.env.now, self.env.wall_ms) = (now.time, now.wall_us / 1000);
    }

    /// When to call [`tick`](Self::tick).
    pub fn deadline(&self) -> Time {
        if self.has_news || !self.out.outputs.is_empty() {
            return Time::ZERO;
        }
        let Atomic { replicas, catch_up, coordinator, founding, .. } = self;
        let deadlines =
            [replicas.deadline(), catch_up.deadline(), coordinator.deadline(), founding.deadline()];
        deadlines.into_iter().fold(self.give_up_at.min(self.herald.deadline()), Time::min)
    }

    /// Ends a turn, if the deadline has passed. `around` is the node's lists, if it is a member.
    pub fn tick(&mut self, disk: &mut Disk, around: Option<&Neighbourhood>) -> Fallible {
        if self.deadline() > self.env.now {
            return Ok(());
        }
        self.has_news = false;
        self.note_disk_state(disk);
        let Atomic { env, random, out, replicas, .. } = self;
        self.founding.tick(env, random, out, disk, &mut self.identity);
        let space = self.identity.space.filter(|_| disk.has_synced(self.mute_until));
        let successors = around.map_or(&[][..], |it| &it.successors.peers);
        self.herald.tick(env, out, &self.directory, space, successors);
        self.catch_up.tick(env, out, disk, replicas);
        replicas.garbage.tick(env, disk)?;
        let own_term =
            |id| replicas.get(id).filter(|it| it.raft.group.has(env.me)).map(|it| it.raft.term());
        self.coordinator.tick(env, out, own_term);
        self.check_founded(around.is_some());
        self.take_own_messages(disk)?;
        self.flush_replicas(disk, around)?;
        self.take_own_messages(disk)?;
        self.send_messages(disk);
        for key in std::mem::take(&mut self.out.cold_rows) {
            // The driver's other threads may have brought it to hand since its job was parked.
            if disk.is_at_hand(&key) {
                self.row_came(disk, &key)?;
            } else if self.prefetching.insert(key.clone()) {
                disk.prefetch(key);
            }
        }
        Ok(())
    }

    /// The next thing to send or report.
    #[inline]
    pub fn poll_output(&mut self) -> Option<Output> {
        self.out.outputs.pop_front()
    }

    /// Checks what must hold after every input.
    pub fn check_invariants(&self) -> Result<(), Broken> {
        self.replicas.check_invariants()
    }

    fn flush_replicas(&mut self, disk: &mut Disk, around: Option<&Neighbourhood>) -> Fallible {
        let active = self.replicas.take_active(&self.env);
        for id in &active {
            let Atomic { env, random, out, directory, .. } = self;
            let Some(replica) = self.replicas.get_mut(*id) else { continue };
            if replica.flush(env, random, out, disk, directory, around)? {
                self.succeed(disk, *id);
            } else if replica.should_ask_around(env) {
                self.ask_around(*id);
            }
        }
        // Only now is it known whether there will be a sync for their effects to share.
        active.into_iter().for_each(|id| self.replicas.put_back(&self.env, disk, id));
        if self.directory.prune(&self.env) {
            let groups =
                self.replicas.iter().map(|it| &it.raft.group).chain(self.coordinator.groups());
            groups.for_each(|group| self.directory.introduce(group));
        }
        Ok(())
    }

    /// The group's seal is committed.
    fn succeed(&mut self, disk: &mut Disk, id: GroupId) {
        let Atomic { env, random, out, .. } = self;
        for group in self.replicas.succeed(env, random, out, disk, id) {
            self.directory.introduce(&group);
            self.coordinator.learn(env, out, env.me, &Hint { group, ..Hint::default() });
        }
        self.has_news = true;
    }

    /// Its voters may not know that the group has begun, or this node that it has ended.
    fn ask_around(&mut self, id: GroupId) {
        let Atomic { env, out, replicas, .. } = self;
        let (Some(replica), Some(position)) =
            (replicas.get(id), replicas.floors.first_not_past(id))
        else {
            return;
        };
        for voter in replica.raft.group.voter_ids().filter(|it| *it != env.me) {
            out.send(voter, Kind::Hint(replica.hint()));
        }
        self.coordinator.learn(env, out, env.me, &replica.hint());
        self.coordinator.check(env, out, position);
    }

    fn note_disk_state(&mut self, disk: &Disk) {
        self.env.disk_state = if disk.failure().or(disk.stall()).is_some() {
            DiskState::Broken
        } else if disk.is_overloaded() {
            DiskState::Later
        } else if disk.lack_of_space().is_some() || !disk.has_room_for(1) {
            DiskState::Reserve
        } else {
            DiskState::Plenty
        };
    }

    /// Any member that knows of a key space says so when it is asked where a key is.
    fn check_founded(&mut self, is_member: bool) {
        let (env, timing) = (&self.env, self.env.timing());
        if self.identity.space.is_some() || self.coordinator.is_idle() {
            self.give_up_at = Time::NEVER;
        } else if self.give_up_at == Time::NEVER || !is_member {
            self.give_up_at = env.now
                + if Founding::is_automatic(env) { timing.idle_beat } else { timing.election() };
        } else if self.give_up_at <= env.now {
            self.give_up_at = Time::NEVER;
            self.coordinator.fail_all(&mut self.out, FailureKind::Refused, NOT_FOUNDED);
        }
    }
}

/// Requests.
impl Atomic {
    /// Runs each job by itself. One [`Output::Reply`] follows, by the deadline.
    pub fn submit(&mut self, request: RequestId, deadline: Time, jobs: Vec<Job>) {
        if self.is_closed {
            let refusal = Err(FailureKind::Unavailable.because("the node has left its ring"));
            return self.out.outputs.push_back(Output::Reply(request, vec![refusal; jobs.len()]));
        }
        self.coordinator.submit(&mut self.out, request, deadline, jobs);
    }

    /// Fails these requests now, since their clients have gone.
    pub fn abandon(&mut self, requests: &BTreeSet<RequestId>) {
        self.coordinator.abandon(&mut self.out, requests);
    }

    /// How it is doing.
    pub fn status(&self) -> Status {
        let is_recent =
            |(_, at): &(SpaceId, Time)| self.env.now - *at < self.env.timing().announce * 2;
        Status {
            space: self.identity.space,
            voter: self.env.me,
            is_founding: self.founding.is_under_way(&self.identity),
            replicas: self.replicas.iter().map(|it| it.status(&self.env)).collect(),
            floors: self.replicas.floors.list(),
            highest_generation: self
                .coordinator
                .groups()
                .map(|it| it.id.generation)
                .max()
                .unwrap_or(0),
            rival_space: self.rival.filter(is_recent).map(|(space, _)| space),
        }
    }

    /// Has the group of this position take a step that the ring does not call for.
    pub fn inject(&mut self, position: u64, injected: InjectedStep) {
        let id = self.replicas.newest_at(position).map(Replica::id);
        match (id.and_then(|id| self.replicas.touch(id)), injected) {
            (
                Some(Replica { leader: Some(leader), .. }),
                InjectedStep::Split | InjectedStep::Move,
            ) => leader.inject(
                &self.env,
                &mut self.random,
                &mut self.out,
                &mut self.directory,
                injected,
            ),
            (Some(Replica { leader: None, raft, state, .. }), InjectedStep::Stand)
                if !state.is_tainted =>
            {
                raft.stand(&self.env)
            }
            _ => {}
        }
        self.has_news = true;
    }
}

/// News of the ring.
impl Atomic {
    /// The node has been allocated this id.
    pub fn set_id(&mut self, id: Id) {
        self.env.peer.id = id;
    }

    /// The lists have changed, or the node has entered or left the ring.
    pub fn ring_changed(&mut self, around: Option<&Neighbourhood>, has_left: bool) {
        let Atomic { env, out, .. } = self;
        if std::mem::replace(&mut env.is_leaving, has_left) != has_left {
            // Each message says whether its sender is leaving.
            let voters: BTreeSet<_> =
                self.replicas.iter().flat_map(|it| it.raft.group.voter_ids()).collect();
            voters.into_iter().for_each(|voter| out.send(voter, Kind::Hello(false)));
        }
        if let Some(around) = around {
            self.directory.ring_changed(env, around);
            self.founding.ring_changed(env, &self.identity);
            self.has_news |= self.identity.space.is_some();
        }
        self.reconsider();
    }

    /// The answer to a lookup: the owner, with its successors.
    pub fn located(&mut self, seeker: Seeker, owner: &Neighbourhood) {
        let Atomic { env, out, .. } = self;
        match seeker {
            Seeker::Coordinator(position) => window::nodes_from(env, owner)
                .for_each(|peer| out.send(peer, Kind::Where(position))),
            Seeker::Leader(id) => {
                let leader = self.replicas.touch(id).and_then(|it| it.leader.as_mut());
                leader.into_iter().for_each(|leader| leader.located(env, owner, id.span));
            }
        }
        self.has_news = true;
    }

    /// Nothing listens at `peer`'s address.
    pub fn peer_is_gone(&mut self, peer: &Peer) {
        for voter in self.directory.voters_at(peer) {
            self.replicas.touch_all().for_each(|it| it.raft.voter_is_gone(&self.env, voter));
            self.coordinator.lose_leaders(Span::WHOLE, |it| it == voter);
            self.has_news = true;
        }
    }

    /// Whether a node that is leaving has no replica left, but of stopped groups that were never written to.
    pub fn has_handed_off(&self) -> bool {
        let has_stopped = |it: &Replica| {
            it.stuck_since().is_some_and(|at| self.env.now - at > self.env.timing().idle_beat)
        };
        self.replicas
            .iter()
            .all(|it| has_stopped(it) && it.raft.log.last_state().revision <= FIRST_REVISION)
    }

    /// Why not, if it has tried for a long time.
    pub fn handoff_obstacle(&self, since: Time) -> Option<&'static str> {
        let is_stuck = |it: &Replica| {
            it.stuck_since().is_some_and(|at| self.env.now - at.max(since) > LEAVING_PATIENCE)
        };
        let why = "a group of atomic keys has no majority without it, or no node to take its place";
        self.replicas.iter().any(is_stuck).then_some(why)
    }

    /// The node has handed everything off, and takes on no more.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.catch_up.cancel(&mut self.replicas, |_, _| true);
    }

    /// Whether it has [closed](Self::close).
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether a client still waits to learn what has come of a write.
    pub fn has_open_writes(&self) -> bool {
        self.coordinator.has_writes()
    }

    fn reconsider(&mut self) {
        let leaders = self.replicas.touch_all().filter_map(|it| it.leader.as_mut());
        leaders.for_each(|leader| leader.reconsider(&self.env));
        self.has_news |= self.replicas.has_active();
    }
}

/// The disk.
impl Atomic {
    /// A batch is durable or has failed, a rehearsal has ended, or the disk's health has changed.
    pub fn disk_changed(&mut self) {
        self.has_news |= self.replicas.has_active() || self.replicas.garbage.is_scanning();
    }

    /// Whether this is the key of one of its rows.
    pub fn has_row(key: &[u8]) -> bool {
        (layout::ROWS.0..layout::ROWS.1).contains(&key)
    }

    /// A row that it has asked for has been read.
    pub fn prefetched(&mut self, disk: &mut Disk, key: &Bytes, value: Option<Bytes>) -> Fallible {
        disk.prefetched(key, value);
        self.prefetching.remove(key);
        self.row_came(disk, key)
    }

    fn row_came(&mut self, disk: &Disk, key: &Bytes) -> Fallible {
        let name = layout::name_in(key);
        let id = self.replicas.newest_at(row::position_in(&name)).map(Replica::id);
        let Some(Replica { raft, leader: Some(leader), .. }) =
            id.and_then(|id| self.replicas.touch(id))
        else {
            return Ok(());
        };
        self.has_news = true;
        leader.row_came(&self.env, &mut self.out, disk, raft, &name)
    }
}
