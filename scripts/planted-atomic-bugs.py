#!/usr/bin/env python3
"""Plants bugs in a copy of the atomic keys' protocol, and fails unless the fault simulator catches each.

There is at least one for each rule. All go into one build, and a variable says which is awake.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A file of chordal-atomic, some of its text, and what replaces that. BUG is true if this bug is awake,
# and OLD stands for the text.
Edit = tuple[str, str, str]

BUGS: dict[str, list[Edit]] = {
    "vote_by_length": [
        (
            "raft/mod.rs",
            "(request.last_term, request.last_index) >= self.end_of_log()",
            "if BUG { request.last_index >= self.log.last_index() } else { OLD }",
        )
    ],
    "vote_not_saved": [
        (
            "raft/log.rs",
            "&self.hard_state);",
            "&HardState { vote: self.hard_state.vote.filter(|_| !BUG), ..self.hard_state });",
        )
    ],
    "follower_answers_before_sync": [
        ("raft/mod.rs", "follower.matched.min(self.log.synced_index())", "if BUG { follower.matched } else { OLD }")
    ],
    "leader_counts_itself_before_sync": [
        (
            "raft/mod.rs",
            "followers.matched_by_majority(synced)",
            "if BUG { followers.matched_by_majority(self.log.last_index()) } else { OLD }",
        )
    ],
    "leader_tells_of_sync_before_it": [
        (
            "raft/followers.rs",
            "synced: log.synced_index()",
            "synced: if BUG { log.last_index() } else { log.synced_index() }",
        )
    ],
    "wiped_keeps_voter_id": [
        (
            "atomic/mod.rs",
            "Identity::open(&mut random,",
            "Identity::open(&mut if BUG { Rng::with_seed(Id::of(&*peer.address).to_number(64)) } else { random.fork() },",
        )
    ],
    "ignores_pending_entries": [("leader/evaluation.rs", "self.draft.rows.get(name)", "OLD.filter(|_| !BUG)")],
    "replies_before_commit": [("leader/replies.rs", "reply.index > commit", "(OLD && !BUG)")],
    "read_without_round": [("leader/replies.rs", "reply.round > round", "(OLD && !BUG)")],
    "no_stored_result": [("model/sessions.rs", "number > open.highest_answered", "OLD || BUG")],
    "failed_write_not_logged": [
        (
            "leader/service.rs",
            "if verdict != Some(Verdict::Done) {",
            "let mut task = task; task.job.is_write &= !(BUG && self.effects.rows.is_empty()); OLD",
        )
    ],
    "revives_session": [
        (
            "model/sessions.rs",
            "return Recall::Forgotten;",
            "if BUG && !self.0.contains_key(&session) { return Recall::New; } OLD",
        )
    ],
    "serves_after_seal": [("leader/service.rs", "!self.draft.is_sealed", "(OLD || BUG)")],
    "seal_drops_results": [
        (
            "replica/replicas.rs",
            "parent.state.sessions.clone()",
            "if BUG { Sessions::of(&parent.state.sessions.list(), []) } else { OLD }",
        )
    ],
    "revisions_restart": [
        (
            "leader/draft.rs",
            "let (mut rows, mut is_sealed) =",
            (
                "let is_first = !raft.log.after(applied).any(|it| it.1.is_seal())"
                " && raft.log.after(index - 2).any(|it| it.1.is_seal());"
                " let last = GroupState { revision: if BUG && is_first { 1 } else { last.revision }, ..last }; OLD"
            ),
        )
    ],
    "no_generation_floor": [
        ("replica/replicas.rs", "!self.floors.is_past(id)", "(OLD || BUG)"),
        ("catch_up.rs", "replicas.floors.is_past(*group)", "(OLD && !BUG)"),
    ],
    "leaver_drops_at_once": [
        ("replica/replicas.rs", "&& id.span.encloses(group.id.span)", "OLD && (!BUG || group.has(env.me))")
    ],
    "learner_counts": [
        ("raft/followers.rs", ".take(self.voters - 1).map(number)", ".take(self.voters - !BUG as usize).map(number)")
    ],
    "copy_labelled_at_end": [
        ("replica/exports.rs", "let Fetch { token, cursor, .. } = fetch;", "OLD let latest = checkpoint.clone();"),
        ("replica/exports.rs", "at.index == it.checkpoint.index", "OLD || BUG"),
        ("replica/exports.rs", "(export.wanted, export.until) =", "if BUG { export.checkpoint = latest; } OLD"),
        ("replica/exports.rs", "cursor.is_none().then(", "(cursor.is_none() || BUG).then("),
        (
            "catch_up.rs",
            "Some((copy, _)) => copy,",
            "Some((copy, _)) if BUG => Snapshot { checkpoint: page.checkpoint?, ..copy }, OLD",
        ),
    ],
    "copy_forgets_vote_and_log": [
        (
            "replica/replicas.rs",
            "let is_needed = match",
            "let may_start = may_start || (BUG && self.get(group.id).is_some()); OLD",
        )
    ],
    "leader_never_steps_down": [("raft/mod.rs", "followers.have_no_majority()", "OLD && !BUG")],
    "expiry_by_wall_clock": [
        (
            "leader/evaluation.rs",
            "it.deadline_ms < self.now.deadline_ms",
            "OLD || (BUG && self.now.deadline_ms > 0 && it.wall_ms < self.now.wall_ms)",
        )
    ],
    "clock_counts_from_start": [("leader/draft.rs", "raft.log.grown_at", "if BUG { Time::ZERO } else { OLD }")],
    "expiry_not_committed": [
        ("leader/evaluation.rs", "self.effects.expired.insert(Bytes::copy_from_slice(name), ());", "if !BUG { OLD }")
    ],
    "absence_ignores_deletes": [("leader/pending.rs", "self.deletes[bucket] = (index, revision);", "if !BUG { OLD }")],
    "absence_forgets_at_election": [("leader/draft.rs", "(index, last.revision)", "if BUG { (0, 0) } else { OLD }")],
    "founded_by_majority": [
        (
            "founding.rs",
            "self.lacking(env).next().is_none()",
            "(OLD || (BUG && 2 * self.lacking(env).count() < env.config.seeds.len()))",
        )
    ],
    "pledge_not_saved": [
        (
            "founding.rs",
            "Some(proposal.space);\n            self.batch = identity.save(disk);",
            "Some(proposal.space); if !BUG { self.batch = identity.save(disk); }",
        )
    ],
    "node_stops_at_a_page": [
        (
            "atomic/messages.rs",
            "Kind::Page(page) => {",
            'OLD if BUG { return Err(chordal_store::StorageError("planted".into())); }',
        )
    ],
    "pledge_names_no_space": [("founding.rs", "*it == pledge.space", "(OLD || BUG)")],
}

SWITCH = """
fn is_awake(bug: &str) -> bool {
    static AWAKE: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("BUG").unwrap_or_default());
    *AWAKE == bug
}
"""

HUNT = """//! Prints the first seed that fails.
fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let [first, end] = [1, 2].map(|place| std::env::args().nth(place).unwrap().parse().unwrap());
    let mut seeds = first..end;
    let is_founding = std::env::var("BUG").is_ok_and(|it| it.contains("founded") || it.contains("pledge"));
    let found = seeds.find_map(|seed: u64| {
        let seed = if is_founding { seed * 8 + 7 } else { seed };
        match std::panic::catch_unwind(|| chordal_sim::faults::atomic::run(seed)) {
            Ok(run) => run.err().map(|it| format!("seed {seed}: {}", it.what)),
            Err(panic) => Some(format!("seed {seed}: {}", panic.downcast_ref::<String>()?)),
        }
    });
    print!("{}", found.unwrap_or_default());
}
"""


def plant(copy: Path) -> Path:
    """Returns the program that looks for the first seed to fail."""
    for folder in ["crates", "examples", "fuzz"]:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("node_modules"))
    for name in ["Cargo.toml", "Cargo.lock"]:
        shutil.copy(ROOT / name, copy)
    source = copy / "crates/chordal-atomic/src"
    for bug, edits in BUGS.items():
        for file, old, new in edits:
            text = (source / file).read_text()
            if text.count(old) != 1:
                sys.exit(f"{file} no longer has just one: {old}")
            (source / file).write_text(
                text.replace(old, new.replace("BUG", f'crate::is_awake("{bug}")').replace("OLD", old))
            )
    with (source / "lib.rs").open("a") as lib:
        lib.write(SWITCH)
    (copy / "crates/chordal-sim/src/main.rs").write_text(HUNT)
    subprocess.run(["cargo", "build", "--quiet", "--release", "--package", "chordal-sim"], cwd=copy, check=True)
    return Path(os.environ.get("CARGO_TARGET_DIR", copy / "target")) / "release/chordal-sim"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", metavar="BUG", help="only these")
    parser.add_argument("--seeds", type=int, default=10_000, help="how many to try for each")
    args = parser.parse_args()
    if unknown := set(args.bugs) - set(BUGS):
        parser.error(f"there is no {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as copy, ThreadPoolExecutor(os.cpu_count()) as pool:
        program = plant(Path(copy))

        def hunt(bug: str, first: int, end: int) -> str:
            command = [str(program), str(first), str(end)]
            return subprocess.check_output(command, env={**os.environ, "BUG": bug}, text=True).partition("\n")[0]

        def is_caught(bug: str) -> bool:
            found = hunt(bug, 0, args.seeds)
            seed = int(found.partition(":")[0].removeprefix("seed ") or 0)
            if hunt("none", seed, seed + 1):
                sys.exit(f"seed {seed} fails with no bug awake")
            print(f"{bug} -> {found[:170] or 'NOT CAUGHT'}", flush=True)
            return bool(found)

        sys.exit(not all(list(pool.map(is_caught, args.bugs or BUGS))))


if __name__ == "__main__":
    main()
