//! Raft, for voters that never change (Ongaro and Ousterhout, "In Search of an Understandable Consensus
//! Algorithm", 2014, figure 2). This file has all its rules. `log` is its stable storage, and `followers`
//! is how a leader paces what it sends.
//!
//! ```text
//!             silence                 a majority would vote             a majority has
//! Follower ------------> Candidate ------------------------> Candidate ----------------> Leader
//!     ^                 (pre-vote)                          (next term)                     |
//!     '------------ a leader of this term, a higher term, or no majority answers -----------'
//! ```
//!
//! From Ongaro's thesis come the pre-vote, a leader that steps down when no majority answers, handing
//! leadership over, and reads that wait for a round of heartbeats. Ours is the idle group: its leader
//! says that it will beat rarely, and anyone who has a doubt wakes it. And a leader tells how far it has
//! synced, so that in a group of three a follower learns of a commit without a further round trip.
//! There a read needs no heartbeats either, if a follower sends it with its term: the two are a majority.
//!
//! Left out: changing the voters, which a seal does instead, and snapshots, which `catch_up` makes.

mod followers;
pub(crate) mod log;

use std::time::Duration;

use chordal_ring::{Rng, Time};
use chordal_store::Disk;

pub(crate) use self::followers::Followers;
use self::log::{HardState, Log};
use crate::disk::layout::Serial;
use crate::model::entry::{Index, Term};
use crate::model::group::majority_of;
use crate::protocol::config::backoff;
use crate::protocol::env::Env;
use crate::protocol::messages::Kind;
use crate::protocol::outbox::Outbox;
use crate::protocol::raft_messages::{
    Append, Appended, Call, DiskState, RaftMessage, RequestVote, Vote,
};
use crate::{Entry, Group, VoterId};

/// A follower of an idle leader waits for this many of its rare heartbeats.
const IDLE_BEATS_OF_PATIENCE: u32 = 3;
/// How often a pause may be doubled. Slow disks need long elections.
const DOUBLINGS: u32 = 4;

pub(crate) struct Raft {
    pub group: Group,
    pub log: Log,
    commit: Index,
    /// Every follower has the entries up to this.
    stable: Index,
    role: Role,
    /// When a node that does not lead stands for election.
    timeout: Time,
    /// A share of a heartbeat, so that voters do not time out together.
    jitter: f64,
    terms_without_leader: u32,
    /// Whether it has put its own candidacy off for another's, since it last had a leader.
    has_yielded: bool,
}

enum Role {
    Follower(Follower),
    Candidate(Candidate),
    Leader(Followers),
}

#[derive(Default)]
struct Follower {
    leader: Option<VoterId>,
    is_idle: bool,
    /// The last entry that is known to be the leader's too, and the last that it has been told of.
    matched: Index,
    reported: Index,
    /// The last that the leader has synced.
    leader_synced: Index,
    round: u64,
    owes_answer: bool,
    /// It has voted, and says so once that is synced.
    owes_vote: bool,
}

struct Candidate {
    is_pre_vote: bool,
    /// From other voters.
    votes: Vec<VoterId>,
    ask_at: Time,
    times_asked: u32,
}

/// Whether a follower can go on from the leader's log.
#[derive(PartialEq)]
#[must_use]
pub(crate) enum Gap {
    None,
    NeedsCopy,
}

impl Raft {
    /// A follower, which knows that the entries up to `commit` are committed.
    pub fn new(env: &Env, random: &mut Rng, group: Group, log: Log, commit: Index) -> Raft {
        let mut raft = Raft {
            group,
            log,
            commit,
            stable: 0,
            role: Role::Follower(Follower::default()),
            timeout: env.now,
            jitter: random.f64(),
            terms_without_leader: 0,
            has_yielded: false,
        };
        if raft.group.voters.len() > 1 {
            raft.time_out_after(env, env.timing().election());
        }
        raft
    }

    pub fn receive(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        from: VoterId,
        message: RaftMessage,
    ) -> Gap {
        self.observe_term(env, message.term);
        match message.call {
            Some(Call::RequestVote(_) | Call::Append(_)) if message.term < self.term() => {
                self.poke(out, from)
            }
            _ if message.term < self.term() => {}
            Some(Call::RequestVote(request)) => self.request_vote(env, out, from, request),
            Some(Call::Vote(vote)) => self.count_vote(env, from, vote),
            Some(Call::Append(append)) => return self.append_entries(env, out, from, append),
            Some(Call::Appended(appended)) => {
                if let Role::Leader(followers) = &mut self.role {
                    followers.answered(from, appended, self.log.last_index());
                    self.advance_commit(env);
                }
            }
            Some(Call::Poke(())) => {
                self.followers_mut().into_iter().for_each(|it| it.poked(env, from))
            }
            Some(Call::TakeOver(())) if self.leader(env) == Some(from) => self.stand(env),
            Some(Call::TakeOver(())) | None => {}
        }
        Gap::None
    }

    pub fn tick(&mut self, env: &Env, random: &mut Rng) {
        // An election waits for this node's disk, so a timeout would only begin it anew.
        let is_voting = self.terms_without_leader > 0 && !self.log.is_vote_synced();
        let may_stand = self.may_stand(env) && !is_voting;
        match &mut self.role {
            Role::Leader(followers) => {
                followers.tick(env, self.log.last_index(), self.commit);
                if followers.have_no_majority() {
                    self.role = Role::Follower(Follower::default());
                    self.time_out_after(env, env.timing().election());
                }
            }
            _ if self.timeout > env.now => {}
            _ if !may_stand => {
                self.forget_leader();
                self.timeout = env.now + env.timing().election();
            }
            _ => {
                (self.timeout, self.jitter) = (Time::NEVER, random.f64());
                self.role = Role::Candidate(Candidate::new(env, true));
                self.check_votes(env);
            }
        }
    }

    /// Counts what has been synced.
    pub fn follow_disk(&mut self, env: &Env, disk: &Disk) {
        self.log.follow(disk);
        self.check_votes(env);
        self.advance_commit(env);
    }

    /// Ends a turn: saves what has changed, and sends what may be sent by now.
    pub fn flush(&mut self, env: &Env, out: &mut Outbox, disk: &mut Disk, serial: Serial) {
        self.log.save(disk, serial);
        self.answer_leader(env, out);
        self.ask_for_votes(env, out);
        self.send_appends(env, out);
    }

    pub fn deadline(&self) -> Time {
        match &self.role {
            Role::Leader(followers) => followers.deadline(),
            Role::Candidate(it) if it.is_pre_vote || self.log.is_vote_synced() => {
                self.timeout.min(it.ask_at)
            }
            _ => self.timeout,
        }
    }

    /// Whoever sees a higher term follows in it.
    pub fn observe_term(&mut self, env: &Env, term: Term) {
        if term > self.term() {
            self.begin_term(env, HardState { term, vote: None });
            self.role = Role::Follower(Follower::default());
        }
    }

    fn begin_term(&mut self, env: &Env, hard_state: HardState) {
        self.log.set_hard_state(hard_state);
        let patience = backoff(env.timing().election(), self.terms_without_leader, DOUBLINGS);
        self.terms_without_leader = self.terms_without_leader.saturating_add(1);
        self.time_out_after(env, patience);
    }

    fn send(&self, out: &mut Outbox, to: VoterId, call: Call) {
        let message = RaftMessage { group: self.group.id, term: self.term(), call: Some(call) };
        out.send(to, Kind::Raft(message));
    }
}

/// Elections.
impl Raft {
    /// Stands for election in the next term, without asking whether anyone would vote.
    pub fn stand(&mut self, env: &Env) {
        if self.may_stand(env) {
            self.begin_term(env, HardState { term: self.term() + 1, vote: Some(env.me) });
            self.role = Role::Candidate(Candidate::new(env, false));
        }
    }

    /// Nothing listens where `voter` was. If it led, there is no need to wait for its silence.
    pub fn voter_is_gone(&mut self, env: &Env, voter: VoterId) {
        if matches!(&self.role, Role::Follower(it) if it.leader == Some(voter)) {
            self.time_out_after(env, Duration::ZERO);
            self.forget_leader();
        }
    }

    /// Somebody has need of the group, so its leader must show that it is there.
    pub fn wake(&mut self, env: &Env, out: &mut Outbox) {
        match &mut self.role {
            Role::Leader(followers) => followers.wake(env),
            &mut Role::Follower(Follower { leader: Some(leader), ref mut is_idle, .. }) => {
                if std::mem::take(is_idle) {
                    self.time_out_after(env, env.timing().election());
                }
                self.poke(out, leader);
            }
            _ => {}
        }
    }

    /// Has `voter` send a heartbeat now, if it leads.
    pub fn poke(&self, out: &mut Outbox, voter: VoterId) {
        self.send(out, voter, Call::Poke(()));
    }

    fn may_stand(&self, env: &Env) -> bool {
        self.group.has(env.me) && env.disk_state != DiskState::Broken
    }

    fn ask_for_votes(&mut self, env: &Env, out: &mut Outbox) {
        let Role::Candidate(candidate) = &mut self.role else { return };
        let is_pre_vote = candidate.is_pre_vote;
        // A candidate that forgot its term could stand in it again, with votes for a log that it has lost.
        if candidate.ask_at > env.now || !(is_pre_vote || self.log.is_vote_synced()) {
            return;
        }
        candidate.ask_at =
            env.now + backoff(env.timing().beat / 2, candidate.times_asked, DOUBLINGS);
        candidate.times_asked = candidate.times_asked.saturating_add(1);
        let (last_term, last_index) = self.end_of_log();
        for voter in self.group.voter_ids().filter(|it| *it != env.me) {
            self.send(
                out,
                voter,
                Call::RequestVote(RequestVote { is_pre_vote, last_term, last_index }),
            );
        }
    }

    fn request_vote(&mut self, env: &Env, out: &mut Outbox, from: VoterId, request: RequestVote) {
        let is_up_to_date = (request.last_term, request.last_index) >= self.end_of_log();
        let HardState { term, vote } = self.log.hard_state();
        if request.is_pre_vote {
            // A leader that asks has stepped down, or restarted.
            self.voter_is_gone(env, from);
            if self.leader(env).is_some() {
                self.wake(env, out);
            } else if is_up_to_date {
                self.send(out, from, Call::Vote(Vote { is_pre_vote: true }));
                self.yield_to(env, from);
            }
        } else if is_up_to_date && vote.is_none_or(|it| it == from) && self.leader(env).is_none() {
            self.log.set_hard_state(HardState { term, vote: Some(from) });
            self.role = Role::Follower(Follower { owes_vote: true, ..Follower::default() });
            if self.timeout == Time::NEVER {
                self.time_out_after(env, env.timing().election());
            }
        }
    }

    /// Two that stand at once split the vote. It yields only once, since the other may be deaf.
    fn yield_to(&mut self, env: &Env, other: VoterId) {
        let may_yield = match &self.role {
            Role::Candidate(it) => it.is_pre_vote && self.rank_of(other) < self.rank_of(env.me),
            _ => self.timeout < env.now + env.timing().beat,
        };
        if may_yield && !std::mem::replace(&mut self.has_yielded, true) {
            self.role = Role::Follower(Follower::default());
            self.time_out_after(env, env.timing().beat);
        }
    }

    fn count_vote(&mut self, env: &Env, from: VoterId, vote: Vote) {
        if let Role::Candidate(Candidate { is_pre_vote, votes, .. }) = &mut self.role
            && vote.is_pre_vote == *is_pre_vote
            && self.group.has(from)
            && !votes.contains(&from)
        {
            votes.push(from);
            self.check_votes(env);
        }
    }

    fn check_votes(&mut self, env: &Env) {
        let Role::Candidate(candidate) = &self.role else { return };
        if candidate.votes.len() + 1 < majority_of(self.group.voters.len()) {
            return;
        }
        if candidate.is_pre_vote {
            self.time_out_after(env, env.timing().election());
            self.role = Role::Follower(Follower::default());
            self.stand(env);
        } else if self.log.is_vote_synced() {
            self.role = Role::Leader(Followers::new(env, &self.group, self.log.last_index()));
            (self.terms_without_leader, self.has_yielded) = (0, false);
        }
    }

    /// Voters time out in their order, half a heartbeat apart.
    fn time_out_after(&mut self, env: &Env, silence: Duration) {
        let place = self.rank_of(env.me) as f64 + self.jitter / 2.0;
        self.timeout = env.now + silence + env.timing().beat.mul_f64(place / 2.0);
    }

    fn rank_of(&self, voter: VoterId) -> usize {
        let leader = if let Role::Follower(it) = &self.role { it.leader } else { None };
        self.group
            .voter_ids()
            .filter(|it| Some(*it) != leader)
            .take_while(|it| *it != voter)
            .count()
    }

    fn forget_leader(&mut self) {
        if let Role::Follower(follower) = &mut self.role {
            follower.leader = None;
        }
    }

    fn end_of_log(&self) -> (Term, Index) {
        (self.log.last_state().term, self.log.last_index())
    }
}

/// Appends.
impl Raft {
    /// As the leader, adds an entry of this term. Nothing of earlier terms commits before the first.
    pub fn propose(&mut self, env: &Env, entry: Entry) {
        self.log.push(entry, env.now);
        self.followers_mut().into_iter().for_each(|it| it.wake(env));
    }

    /// As the leader, sends each follower what it lacks.
    pub fn send_appends(&mut self, env: &Env, out: &mut Outbox) {
        let Role::Leader(followers) = &mut self.role else { return };
        self.stable = followers.stable().min(self.commit);
        for (to, call) in followers.calls(env, &self.log, self.commit, self.stable) {
            self.send(out, to, call);
        }
    }

    /// Takes entries that another node knows to be committed.
    pub fn adopt(&mut self, env: &Env, before: Index, entries: Vec<Entry>) {
        if before <= self.commit && self.followers().is_none() {
            self.commit = self.store(env, before, entries).max(self.commit);
        }
    }

    /// Another node knows that the entry with this index and term is committed. Returns whether it is here.
    pub fn confirm(&mut self, index: Index, term: Term) -> bool {
        let is_here = index <= self.commit || self.log.term_at(index) == Some(term);
        self.commit = if is_here { self.commit.max(index) } else { self.commit };
        is_here
    }

    fn append_entries(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        from: VoterId,
        append: Append,
    ) -> Gap {
        let Append { before, before_term, mut entries, round, is_idle, .. } = append;
        let mut follower = match &mut self.role {
            Role::Follower(follower) => std::mem::take(follower),
            _ => Follower::default(),
        };
        let fits = before <= self.commit || self.log.term_at(before) == Some(before_term);
        if fits {
            entries.truncate(if env.disk_state.takes_writes() { usize::MAX } else { 0 });
            follower.matched =
                self.store(env, before, entries).max(follower.matched).max(self.commit);
            self.commit = append.commit.min(follower.matched).max(self.commit);
            (self.stable, follower.round) = (append.stable, round.max(follower.round));
            follower.leader_synced = append.synced.max(follower.leader_synced);
            follower.owes_answer |= append.wants_answer;
        } else {
            let last = self.log.last_index();
            let index = if before > last { last } else { self.commit };
            self.send(
                out,
                from,
                Call::Appended(Appended { fits, index, round, disk_state: env.disk_state.into() }),
            );
        }
        self.role = Role::Follower(Follower { leader: Some(from), is_idle, ..follower });
        (self.terms_without_leader, self.has_yielded) = (0, false);
        let timing = env.timing();
        let patience = timing.idle_beat * IDLE_BEATS_OF_PATIENCE;
        self.time_out_after(env, if is_idle { patience } else { timing.election() });
        if !fits && append.is_earliest { Gap::NeedsCopy } else { Gap::None }
    }

    /// Puts `entries` after `before`, in place of any that differ. Returns the index of the last.
    fn store(&mut self, env: &Env, before: Index, entries: Vec<Entry>) -> Index {
        let last = before + entries.len() as u64;
        for (index, entry) in (before + 1..).zip(entries) {
            if index > self.commit && self.log.term_at(index) != Some(entry.group_state.term) {
                self.log.truncate(index - 1);
                self.log.push(entry.detached(), env.now);
            }
        }
        last
    }

    /// A vote and an entry are acknowledged only once they are synced.
    fn answer_leader(&mut self, env: &Env, out: &mut Outbox) {
        let Role::Follower(follower) = &mut self.role else { return };
        let owes_vote = self.log.is_vote_synced() && std::mem::take(&mut follower.owes_vote);
        let index = follower.matched.min(self.log.synced_index());
        let has_news = std::mem::replace(&mut follower.reported, index) < index;
        let owes_answer = std::mem::take(&mut follower.owes_answer) || has_news;
        let appended = Appended {
            fits: true,
            index,
            round: follower.round,
            disk_state: env.disk_state.into(),
        };
        if let Some(leader) = follower.leader.filter(|_| owes_answer) {
            self.send(out, leader, Call::Appended(appended));
        }
        if let Some(candidate) = self.log.hard_state().vote.filter(|_| owes_vote) {
            self.send(out, candidate, Call::Vote(Vote { is_pre_vote: false }));
        }
    }

    /// An entry of this term is committed once a majority has synced it, and with it all before it.
    /// A follower that makes a majority with its leader can see that for itself.
    fn advance_commit(&mut self, env: &Env) {
        let (synced, is_pair) =
            (self.log.synced_index(), majority_of(self.group.voters.len()) == 2);
        let index = match &self.role {
            Role::Leader(followers) => followers.matched_by_majority(synced),
            Role::Follower(it) if is_pair && self.group.has(env.me) => {
                it.leader_synced.min(it.matched).min(synced)
            }
            _ => return,
        };
        if index > self.commit && self.log.term_at(index) == Some(self.term()) {
            self.commit = index;
        }
    }
}

/// Questions.
impl Raft {
    pub fn term(&self) -> Term {
        self.log.hard_state().term
    }

    pub fn commit(&self) -> Index {
        self.commit
    }

    pub fn stable(&self) -> Index {
        self.stable
    }

    pub fn leader(&self, env: &Env) -> Option<VoterId> {
        match &self.role {
            Role::Follower(follower) => follower.leader,
            Role::Candidate(_) => None,
            Role::Leader(_) => Some(env.me),
        }
    }

    /// Present if it leads.
    pub fn followers(&self) -> Option<&Followers> {
        if let Role::Leader(followers) = &self.role { Some(followers) } else { None }
    }

    pub fn followers_mut(&mut self) -> Option<&mut Followers> {
        if let Role::Leader(followers) = &mut self.role { Some(followers) } else { None }
    }

    /// Whether it leads, and has committed an entry of its own.
    pub fn is_established(&self) -> bool {
        self.followers().is_some() && self.log.term_at(self.commit) == Some(self.term())
    }
}

impl Candidate {
    fn new(env: &Env, is_pre_vote: bool) -> Candidate {
        Candidate { is_pre_vote, votes: Vec::new(), ask_at: env.now, times_asked: 0 }
    }
}
