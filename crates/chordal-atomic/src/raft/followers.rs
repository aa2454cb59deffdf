//! A leader's view of its followers: what each has, what to send it next, and when to beat.

use std::cmp::Reverse;
use std::time::Duration;

use chordal_ring::Time;
use smallvec::SmallVec;

use super::log::Log;
use crate::model::entry::Index;
use crate::model::group::majority_of;
use crate::protocol::config::BEATS_OF_PATIENCE;
use crate::protocol::env::Env;
use crate::protocol::raft_messages::{Append, Appended, Call, DiskState};
use crate::{Group, VoterId};

const APPEND_BYTES: usize = 256 << 10;
/// No more than this goes to a follower ahead of its answers, so that heartbeats are not held up.
const WINDOW_BYTES: usize = 4 << 20;
/// A group that has had no work for this many heartbeats falls idle.
const BUSY_BEATS: u32 = 5;

pub(crate) struct Followers {
    /// The other voters, then the learner if there is one.
    each: Vec<Progress>,
    voters: usize,
    round: u64,
    is_round_wanted: bool,
    beat_at: Time,
    busy_until: Time,
    is_idle: bool,
    /// To whom it is handing over, and until when it tries.
    heir: Option<(VoterId, Time)>,
    /// The heir is told once a beat. Each refused dial brings on a turn, so telling it in each would never end.
    has_told_heir: bool,
}

struct Progress {
    id: VoterId,
    /// The next entry to send.
    next: Index,
    /// The last that it has synced.
    matched: Index,
    /// Those after this one are on their way.
    window_from: Index,
    /// The last that it has answered.
    round: u64,
    /// Since this round it gets only heartbeats, until one fits its log.
    probing_since: Option<u64>,
    missed_beats: u32,
    owes_beat: bool,
    /// The last entry with answers to this follower's own requests. It waits to hear that the leader has synced that.
    awaits: Index,
    /// As far as it has been told so.
    told: Index,
    disk_state: DiskState,
}

impl Followers {
    pub(super) fn new(env: &Env, group: &Group, last: Index) -> Followers {
        let others = group.voter_ids().filter(|it| *it != env.me);
        let mut followers = Followers {
            each: others.map(|id| Progress::new(id, last, None)).collect(),
            voters: group.voters.len(),
            round: 0,
            is_round_wanted: false,
            beat_at: env.now,
            busy_until: env.now,
            is_idle: true,
            heir: None,
            has_told_heir: false,
        };
        followers.wake(env);
        followers
    }

    /// The group has work.
    pub fn wake(&mut self, env: &Env) {
        self.busy_until = env.now + env.timing().beat * BUSY_BEATS;
        if std::mem::take(&mut self.is_idle) {
            self.beat_now();
            self.beat_at = next_multiple(env.now, env.timing().beat);
        }
    }

    pub fn beat_now(&mut self) {
        self.each.iter_mut().for_each(|it| it.owes_beat = true);
    }

    /// Names a round that will begin after this call.
    pub fn want_round(&mut self) -> u64 {
        self.is_round_wanted = true;
        self.round + 1
    }

    /// No other leader had been elected when this round began.
    pub fn confirmed_round(&self) -> u64 {
        self.reached_by_majority(u64::MAX, |it| it.round)
    }

    /// A learner gets the log, and counts in no majority.
    pub fn set_learner(&mut self, env: &Env, learner: Option<VoterId>, last: Index) {
        if learner != self.learner() {
            self.each.truncate(self.voters - 1);
            self.each.extend(learner.map(|id| Progress::new(id, last, Some(self.round))));
            self.wake(env);
        }
    }

    pub fn learner(&self) -> Option<VoterId> {
        self.each.get(self.voters - 1).map(|it| it.id)
    }

    /// Has `heir` stand for election once it has the whole log. Nothing may be proposed meanwhile.
    pub fn hand_over(&mut self, env: &Env, heir: VoterId) {
        self.heir = Some((heir, env.now + env.timing().election()));
        self.has_told_heir = false;
        self.wake(env);
    }

    pub fn is_handing_over(&self) -> bool {
        self.heir.is_some()
    }

    /// This entry has answers for `voter`, which will find them in its own log.
    pub fn await_entry(&mut self, voter: VoterId, index: Index) {
        self.each.iter_mut().filter(|it| it.id == voter).for_each(|it| it.awaits = index);
    }

    /// Whether it has synced this entry, and has been told that the leader has too.
    pub fn can_commit(&self, voter: VoterId, index: Index) -> bool {
        self.each.iter().any(|it| it.id == voter && it.matched.min(it.told) >= index)
    }

    pub fn is_silent(&self, voter: VoterId) -> bool {
        self.each.iter().any(|it| it.id == voter && it.is_silent())
    }

    /// Whether it answers, has a sound disk, and has synced the entry with this index.
    pub fn is_fit(&self, voter: VoterId, index: Index) -> bool {
        let is_fit =
            |it: &Progress| it.matched >= index && !it.is_silent() && !it.disk_state.is_trouble();
        self.each.iter().any(|it| it.id == voter && is_fit(it))
    }

    /// False if more values could only be committed by a disk that is full.
    pub fn have_room(&self, env: &Env) -> bool {
        let is_any_full = self
            .each
            .iter()
            .map(|it| it.disk_state)
            .chain([env.disk_state])
            .any(|it| it == DiskState::Reserve);
        let has_room = |it: &Progress| u64::from(!it.disk_state.is_trouble() && !it.is_silent());
        !is_any_full
            || self.reached_by_majority(u64::from(!env.disk_state.is_trouble()), has_room) > 0
    }

    /// Asks again each follower that has told of trouble with its disk, if any. Names the round of the answers.
    pub fn ask_for_room(&mut self) -> Option<u64> {
        self.each.iter_mut().for_each(|it| it.owes_beat |= it.tells_of_trouble());
        self.each.iter().any(Progress::tells_of_trouble).then_some(self.round + 1)
    }

    /// The round of its oldest word of trouble with a disk. With none, it is later than any round.
    pub fn oldest_round_of_trouble(&self) -> u64 {
        let rounds = self.each.iter().filter(|it| it.tells_of_trouble()).map(|it| it.round);
        rounds.min().unwrap_or(u64::MAX)
    }

    pub(super) fn matched_by_majority(&self, own: Index) -> Index {
        self.reached_by_majority(own, |it| it.matched)
    }

    pub(super) fn stable(&self) -> Index {
        self.each.iter().map(|it| it.matched).min().unwrap_or(Index::MAX)
    }

    /// Beats are counted and not seconds, so that a leader that was paused does not blame its followers.
    pub(super) fn have_no_majority(&self) -> bool {
        self.reached_by_majority(1, |it| u64::from(it.missed_beats <= 2 * BEATS_OF_PATIENCE)) == 0
    }

    pub(super) fn deadline(&self) -> Time {
        self.beat_at
    }

    pub(super) fn tick(&mut self, env: &Env, last: Index, commit: Index) {
        if self.beat_at > env.now {
            return;
        }
        self.heir.take_if(|(_, until)| *until <= env.now);
        self.has_told_heir = false;
        let is_done =
            |it: &Progress| it.is_silent() || (it.matched == last && it.missed_beats == 0);
        self.is_idle = self.busy_until <= env.now
            && commit == last
            && self.learner().is_none()
            && self.each.iter().all(is_done)
            && self.reached_by_majority(1, |it| u64::from(!it.is_silent())) > 0;
        let timing = env.timing();
        self.beat_at =
            next_multiple(env.now, if self.is_idle { timing.idle_beat } else { timing.beat });
        self.each.iter_mut().for_each(|it| it.missed_beats = it.missed_beats.saturating_add(1));
        self.beat_now();
    }

    pub(super) fn poked(&mut self, env: &Env, from: VoterId) {
        self.wake(env);
        self.each.iter_mut().filter(|it| it.id == from).for_each(|it| it.owes_beat = true);
    }

    pub(super) fn answered(&mut self, from: VoterId, answer: Appended, last: Index) {
        let Some(it) = self.each.iter_mut().find(|it| it.id == from) else { return };
        let (index, round) = (answer.index.min(last), answer.round.min(self.round));
        (it.missed_beats, it.round, it.disk_state) = (0, it.round.max(round), answer.disk_state());
        // What was sent before the last rewind is refused too, and says nothing new.
        let is_fresh = it.probing_since.is_none_or(|since| round > since);
        if answer.fits {
            it.probing_since.take_if(|_| is_fresh);
            (it.matched, it.window_from) = (it.matched.max(index), it.window_from.max(index));
            it.next = it.next.max(index + 1);
        } else if is_fresh {
            let before = index.min(it.next - 1);
            // One that is fetching a copy refuses for a long time, and is asked only at each beat.
            it.owes_beat |= it.probing_since.is_none() || before < it.window_from;
            (it.next, it.window_from, it.probing_since) = (before + 1, before, Some(self.round));
        }
    }

    /// What to send now.
    pub(super) fn calls(
        &mut self,
        env: &Env,
        log: &Log,
        commit: Index,
        stable: Index,
    ) -> SmallVec<[(VoterId, Call); 4]> {
        self.round += 1;
        if std::mem::take(&mut self.is_round_wanted) {
            self.ask_fewest();
        }
        // A full disk is spared for as long as the others make a majority. After that, only deletes come.
        let (may_use_reserve, mut calls) = (!self.have_room(env), SmallVec::new());
        let (round, is_idle) = (self.round, self.is_idle);
        for it in &mut self.each {
            if it.next <= log.base_index() {
                it.next = log.base_index() + 1;
                it.probing_since.get_or_insert(round - 1);
            }
            let has_room = it.disk_state == DiskState::Plenty
                || (it.disk_state == DiskState::Reserve && may_use_reserve);
            let takes_entries = has_room && it.probing_since.is_none() && !it.is_silent();
            loop {
                let before = it.next - 1;
                let is_open =
                    takes_entries && log.bytes_between(it.window_from, before) < WINDOW_BYTES;
                let entries = log.some_after(before, if is_open { APPEND_BYTES } else { 0 });
                let entries = Vec::from_iter(entries.map(|(_, entry)| entry.clone()));
                let wants_answer = std::mem::take(&mut it.owes_beat);
                let has_news = it.told < it.awaits && it.told < log.synced_index();
                if entries.is_empty() && !wants_answer && !has_news {
                    break;
                }
                it.told = log.synced_index();
                it.next += entries.len() as u64;
                let append = Append {
                    before,
                    before_term: log.term_at(before).unwrap_or_default(),
                    entries,
                    commit,
                    synced: log.synced_index(),
                    stable,
                    round,
                    wants_answer,
                    is_idle,
                    is_earliest: before == log.base_index(),
                };
                calls.push((it.id, Call::Append(append)));
            }
            let is_heir = self.heir.is_some_and(|(heir, _)| heir == it.id);
            if is_heir && !self.has_told_heir && it.matched.min(commit) == log.last_index() {
                self.has_told_heir = true;
                calls.push((it.id, Call::TakeOver(())));
            }
        }
        calls
    }

    /// A read needs only a majority, so it asks those that answered last. If one of them has died, the
    /// next heartbeat reaches the rest.
    fn ask_fewest(&mut self) {
        let mut voters: SmallVec<[_; 8]> = self.each.iter_mut().take(self.voters - 1).collect();
        voters.sort_by_key(|it| Reverse(it.round));
        voters.into_iter().take(majority_of(self.voters) - 1).for_each(|it| it.owes_beat = true);
    }

    /// The highest number that a majority has reached, with `own` for the leader's.
    fn reached_by_majority(&self, own: u64, number: impl Fn(&Progress) -> u64) -> u64 {
        let others = self.each.iter().take(self.voters - 1).map(number);
        let mut numbers: SmallVec<[u64; 8]> = others.chain([own]).collect();
        numbers.sort_unstable_by_key(|it| Reverse(*it));
        numbers.get(majority_of(self.voters) - 1).copied().unwrap_or(0)
    }
}

impl Progress {
    fn new(id: VoterId, last: Index, probing_since: Option<u64>) -> Progress {
        Progress {
            id,
            next: last + 1,
            matched: 0,
            window_from: last,
            round: 0,
            probing_since,
            missed_beats: 0,
            owes_beat: true,
            awaits: 0,
            told: 0,
            disk_state: DiskState::Plenty,
        }
    }

    fn is_silent(&self) -> bool {
        self.missed_beats > BEATS_OF_PATIENCE
    }

    fn tells_of_trouble(&self) -> bool {
        self.disk_state.is_trouble() && !self.is_silent()
    }
}

/// All of a node's groups beat at the same moments, so that their heartbeats share messages.
fn next_multiple(now: Time, period: Duration) -> Time {
    let period_us = (period.as_micros() as u64).max(1);
    now + Duration::from_micros(period_us - now.as_micros() % period_us)
}
