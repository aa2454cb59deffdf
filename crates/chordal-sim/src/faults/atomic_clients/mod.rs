//! The clients of atomic keys: they take locks, count and read, many at once, and each answer is held to
//! the reference as soon as it comes.

mod lineage;
mod reference;
pub(super) mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use chordal_commands::transaction::{Action, Condition, DATABASE, Outcome, Step, Transaction};
use chordal_core::atomic::{
    Evaluated, GroupId, Job, JobResult, Position, Trace, VoterId, position_of,
};
use chordal_core::client::{self, Failure, FailureKind, Operation};
use chordal_core::{RequestId, Time};
use prost::Message;

use self::lineage::Lineage;
use self::reference::{KEYS, Reference, place_of};
use self::report::Tally;
use crate::oracle::Verdict;
use crate::{HostId, Sim};

/// Most are only ballast, so that copies take several pages.
pub(super) const TAGS: usize = 12;
/// A field that no transaction has. It tells the programs of two calls apart.
const CALL_FIELD: u32 = 99;

/// A run of the sets has these too, and then they do nothing.
#[derive(Default)]
pub(super) struct Clients {
    /// The tags that they use.
    pub(super) hot: Vec<usize>,
    pub(super) references: [Reference; TAGS],
    pub(super) lineage: Lineage,
    /// The voters whose rows have been destroyed.
    pub(super) lost: BTreeSet<VoterId>,
    /// Each host's when it last stopped.
    voters: BTreeMap<HostId, VoterId>,
    calls: Vec<Call>,
    by_program: BTreeMap<Bytes, usize>,
    in_flight: BTreeMap<RequestId, Vec<usize>>,
    /// What leaders have put in entries that may yet be committed, and when.
    evaluated: BTreeMap<(GroupId, u64, u64), Vec<(Time, Evaluated)>>,
    /// The highest revision that any answer has shown for each key, and when it came.
    seen: [[Vec<(Time, u64)>; 2]; TAGS],
    tally: Tally,
    finding: Option<String>,
    pub(super) last_failure: Option<(HostId, Failure)>,
}

struct Call {
    host: HostId,
    life: u32,
    tag: usize,
    transaction: Transaction,
    began: Time,
    deadline: Time,
    /// The version of its tag's reference when it began.
    version: usize,
    /// When it was committed, with its result unless it was refused.
    decided: Option<(Time, Option<Bytes>)>,
    /// Its client has been told that nothing was done.
    is_undone: bool,
    is_answered: bool,
}

impl Clients {
    pub fn are_at_work(&self) -> bool {
        !self.hot.is_empty()
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally + self.lineage.tally
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.finding.clone().map_or(Ok(()), Err)
    }

    /// Makes a few random requests, now and then several as one.
    pub fn ask_anything(&mut self, sim: &mut Sim) {
        self.listen(sim);
        let mut hosts = sim.running();
        hosts.retain(|host| sim.config(*host).knows_atomic_keys);
        for _ in 0..sim.random().u8(1..4) {
            let Some(host) = sim.random().choice(hosts.clone()) else { return };
            let count = if sim.random().u8(..8) == 0 { 4 } else { 1 };
            let timeout = Duration::from_millis([150, 1000, 4000, 9000][sim.random().usize(..4)]);
            let tags =
                Vec::from_iter((0..count).map(|_| self.hot[sim.random().usize(..self.hot.len())]));
            let transactions =
                tags.into_iter().map(|tag| (tag, self.any_transaction(sim, tag))).collect();
            self.ask(sim, host, timeout, transactions);
        }
    }

    pub(super) fn ask(
        &mut self,
        sim: &mut Sim,
        host: HostId,
        timeout: Duration,
        transactions: Vec<(usize, Transaction)>,
    ) {
        let (first, began, mut jobs) = (self.calls.len(), sim.now(), Vec::new());
        for (tag, transaction) in transactions {
            let mut program = transaction.program();
            prost::encoding::uint64::encode(CALL_FIELD, &(self.calls.len() as u64), &mut program);
            let job = Job::new(position(tag), program.into(), transaction.is_write());
            self.by_program.insert(job.program.clone(), self.calls.len());
            let may_block =
                transaction.waits || matches!(transaction.steps[0].action, Some(Action::Await(_)));
            jobs.push(Job {
                wait_ms: if may_block { timeout.as_millis() as u32 / 4 } else { 0 },
                ..job
            });
            self.calls.push(Call {
                host,
                life: sim.life(host),
                tag,
                transaction,
                began,
                deadline: began + timeout.mul_f64(1.01),
                version: self.references[tag].version(),
                decided: None,
                is_undone: false,
                is_answered: false,
            });
        }
        let request = sim.submit(host, timeout, Operation::Jobs(jobs));
        self.in_flight.insert(request, (first..self.calls.len()).collect());
    }

    /// Takes in what the nodes have reported and answered.
    pub(super) fn listen(&mut self, sim: &mut Sim) {
        for (at, trace) in sim.take_traces() {
            let checked = self.follow(at, trace);
            self.note(at, checked);
        }
        for (request, calls) in std::mem::take(&mut self.in_flight) {
            let Call { host, life, deadline, began, .. } = self.calls[calls[0]];
            // A node can answer nothing while it is paused.
            let is_late = |at: Time| at > deadline && sim.paused_until(host) < began;
            let overdue = is_late(sim.now());
            match sim.take_outcome(request) {
                Some((at, client::Outcome::JobResults(results))) if at <= deadline || !overdue => {
                    if results.len() != calls.len() {
                        self.note(at, Err(format!("{} jobs got {results:?}", calls.len())));
                    }
                    for (call, result) in calls.into_iter().zip(results) {
                        let checked = self.answered(at, call, result);
                        self.note(at, checked);
                    }
                }
                None if sim.life(host) != life => self.tally.unknown += calls.len() as u64,
                None if !overdue => _ = self.in_flight.insert(request, calls),
                other => self.note(
                    sim.now(),
                    Err(format!("a request on host {host} has outlived its deadline: {other:?}")),
                ),
            }
        }
    }

    /// Runs until every request has ended. Returns whether those since `first` have all been answered.
    pub(super) fn wait(&mut self, sim: &mut Sim, first: usize) -> bool {
        while !self.in_flight.is_empty() {
            sim.run_for(Duration::from_millis(20));
            self.listen(sim);
        }
        self.calls[first..].iter().all(|call| call.is_answered)
    }

    pub(super) fn count(&self) -> usize {
        self.calls.len()
    }

    /// The host is about to stop.
    pub fn note_voter(&mut self, sim: &Sim, host: HostId) {
        self.voters
            .extend(sim.node(host).and_then(|it| it.atomic_status()).map(|it| (host, it.voter)));
    }

    /// The host has stopped, and has lost its rows.
    pub fn note_loss(&mut self, host: HostId) {
        self.lost.extend(self.voters.get(&host));
    }

    fn note(&mut self, at: Time, checked: Verdict) {
        if let (None, Err(what)) = (&self.finding, checked) {
            self.finding = Some(format!("after {:?}, {what}", at - Time::ZERO));
        }
    }

    fn follow(&mut self, at: Time, trace: Trace) -> Verdict {
        match trace {
            Trace::Founded(_) => {}
            Trace::Began(group) => {
                let is_forced = group.id.generation > 1;
                self.tally.forced += u64::from(is_forced);
                for tag in
                    (0..TAGS).filter(|tag| is_forced && group.id.span.contains(position(*tag)))
                {
                    self.references[tag].is_unknown = true;
                }
                self.lineage.began(group);
            }
            Trace::Elected(group, term) => self.lineage.elected(group, term)?,
            Trace::Evaluated(it) => self.evaluated.entry(it.entry).or_default().push((at, it)),
            Trace::Committed(group, index, entry) => {
                let name = (group, index, entry.term());
                if self.lineage.committed(group, index, entry)? {
                    let parts = self.evaluated.remove(&name).unwrap_or_default();
                    parts
                        .into_iter()
                        .try_for_each(|(evaluated_at, it)| self.replay(at, evaluated_at, it))?;
                }
            }
        }
        Ok(())
    }

    fn replay(&mut self, now: Time, evaluated_at: Time, part: Evaluated) -> Verdict {
        for key in &part.expired {
            self.tally.expiries += 1;
            self.references[tag_in(key)].expire(now, evaluated_at, key, part.revision)?;
        }
        let Some((program, result)) = part.write else { return Ok(()) };
        let call = self.by_program.get(&program).ok_or("a write was committed that nobody made")?;
        let call = &mut self.calls[*call];
        if call.decided.replace((now, result.clone())).is_some()
            || (call.is_undone && result.is_some())
        {
            return Err(format!(
                "a write was committed twice, or after it had failed: {:?}",
                call.transaction
            ));
        }
        let Some(outcome) = result.map(decode).transpose()? else { return Ok(()) };
        self.references[call.tag].write(now, call.began, &call.transaction, part.revision, &outcome)
    }

    fn answered(&mut self, at: Time, call: usize, result: JobResult) -> Verdict {
        let call = &mut self.calls[call];
        if let Err(failure) = &result {
            self.last_failure = Some((call.host, failure.clone()));
        }
        let result = match result {
            Ok(result) => result.ok_or("a small request was refused as too large")?,
            Err(failure) if failure.kind == FailureKind::Unknown => {
                self.tally.unknown += 1;
                return Ok(());
            }
            Err(failure) => {
                (call.is_undone, self.tally.undone) = (true, self.tally.undone + 1);
                let was_done = matches!(call.decided, Some((_, Some(_))));
                return if was_done {
                    Err(format!("a write was done, and failed with {failure:?}"))
                } else {
                    Ok(())
                };
            }
        };
        call.is_answered = true;
        let is_checked = !self.references[call.tag].is_unknown;
        *if is_checked { &mut self.tally.answered } else { &mut self.tally.unknown } += 1;
        let (outcome, transaction) = (decode(result.clone())?, &call.transaction);
        if !transaction.is_write() {
            self.references[call.tag].check_read(call.version, at, transaction, &outcome)?;
        } else if call.decided.as_ref().is_none_or(|(when, it)| *when > at || *it != Some(result)) {
            return Err(format!(
                "{transaction:?} was answered with {outcome:?}, which was not committed"
            ));
        }
        let keys =
            transaction.keys().skip(if outcome.applied { transaction.conditions.len() } else { 0 });
        for (key, state) in keys.zip(&outcome.states) {
            let seen = &mut self.seen[call.tag][place_of(key)];
            if let Some((_, higher)) =
                seen.iter().rfind(|(when, it)| *when < call.began && *it > state.revision)
            {
                return Err(format!(
                    "the revision of {key:?} went back, from {higher} to {}",
                    state.revision
                ));
            }
            if seen.last().is_none_or(|(_, highest)| *highest < state.revision) {
                seen.push((at, state.revision));
            }
        }
        Ok(())
    }

    fn any_transaction(&self, sim: &mut Sim, tag: usize) -> Transaction {
        let (random, [lock, count]) = (sim.random(), keys_of(tag));
        // Mostly the latest revision that any client has seen, and sometimes an older one.
        let mut known = |key: usize| {
            let back = [0, 0, 0, 1, 2][random.usize(..5)];
            self.seen[tag][key].iter().rev().nth(back).map_or(0, |(_, revision)| *revision)
        };
        let (of_lock, of_count) = (known(0), known(1));
        let ttl_ms = [40, 200, 800, 2500][random.usize(..4)];
        let step = |key: &Bytes, action| Step::new(key.clone(), action);
        let take = Step {
            ttl_ms: Some(ttl_ms),
            ..step(&lock, Action::Put(self.calls.len().to_string().into()))
        };
        let add = step(&count, Action::Add(1));
        let (condition, steps) = match random.u8(..16) {
            0..4 => return read_of(tag),
            4 => (None, vec![step(&count, Action::Get(()))]),
            5 => (None, vec![step(&lock, Action::Await(of_lock))]),
            6..9 => (Some((lock.clone(), 0)), vec![take]),
            9 => (Some((lock.clone(), of_lock)), vec![step(&lock, Action::Renew(ttl_ms))]),
            10 => (Some((lock.clone(), of_lock)), vec![step(&lock, Action::Delete(())), add]),
            11 => (Some((lock.clone(), of_lock)), vec![add]),
            12 => (Some((count.clone(), of_count)), vec![add]),
            13 if random.bool() => (None, vec![take]),
            13 => (None, vec![step(&lock, Action::Delete(()))]),
            _ => (None, vec![add]),
        };
        let condition =
            condition.map(|(key, revision)| Condition { key, revision: Some(revision) });
        let waits = condition.is_some() && random.u8(..4) == 0;
        Transaction {
            conditions: condition.into_iter().collect(),
            steps,
            waits,
            omits_values: false,
        }
    }
}

pub(super) fn keys_of(tag: usize) -> [Bytes; 2] {
    KEYS.map(|key| format!("{{{tag}}}{key}").into())
}

pub(super) fn position(tag: usize) -> Position {
    position_of(DATABASE, tag.to_string().as_bytes())
}

pub(super) fn read_of(tag: usize) -> Transaction {
    let steps = keys_of(tag).map(|key| Step::new(key, Action::Get(()))).into();
    Transaction { steps, ..Transaction::default() }
}

/// Its outcome does not depend on what the keys held.
pub(super) fn reset_of(tag: usize) -> Transaction {
    let [lock, count] = keys_of(tag);
    let steps =
        vec![Step::new(lock, Action::Delete(())), Step::new(count, Action::Put("0".into()))];
    Transaction { steps, ..Transaction::default() }
}

fn tag_in(key: &[u8]) -> usize {
    chordal_commands::number(chordal_commands::tag_of(key)).unwrap_or_default() as usize
}

fn decode(result: Bytes) -> Result<Outcome, String> {
    Outcome::decode(result).map_err(|why| format!("a result is malformed: {why}"))
}
