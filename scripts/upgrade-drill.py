#!/usr/bin/env python3
"""Rolls a ring of an earlier release to this one, under reads and writes, with a secret and without.

    scripts/upgrade-drill.py target/release/chordal "$(scripts/build-release.sh 0.1.0)"

Clients of both releases ask nodes of both. It fails if a read is stale, or anything acknowledged is lost.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

NEW, OLD = (str(Path(binary).resolve()) for binary in sys.argv[1:])
NODES, CLIENTS, FIRST_PORT = 5, 4, 19100
# How many writes each client must have had acknowledged before the next step.
WRITES_A_STEP = 25
STOCK: list[dict[str, str]] = [
    *({"key": f"stock/{n}", "value": "x" * (n % 700)} for n in range(5000)),
    *({"key": "stock/set", "value": str(n)} for n in range(20_000)),
    *({"key": f"stock/lasting/{n}", "value": "v", "expires_at": "2999-01-31T12:00:00.250Z"} for n in range(500)),
    {"key": "stock/large", "value": "0123456789" * 400_000},
]
# What the old release does not have.
NEW_COMMANDS = ["atomic get k", "atomic init", "atomic groups", "lock k -- true", "hot", "slow", "watch --prefix p"]


class Ring:
    def __init__(self, stack: ExitStack, has_secret: bool) -> None:
        self.stack, self.directory = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        # Those that have been seen ready since their start, and have not been told to stop.
        self.serving: set[int] = set()
        self.secret = ["--secret-file", str(self.directory / "secret")] * has_secret
        subprocess.run([OLD, "secret", self.directory / "secret"], check=True, capture_output=True)

    def command(self, binary: str, node: int) -> list[str]:
        flags = ["--listen", address(node), "--data", str(self.directory / str(node)), *self.secret]
        return [binary, "node", *flags, "--join", f"{address(0)},{address(1)}"]

    def start(self, binary: str, node: int) -> None:
        self.processes[node] = self.stack.enter_context(
            subprocess.Popen(self.command(binary, node), stderr=subprocess.DEVNULL)
        )
        self.stack.callback(self.processes[node].kill)

    def stop(self, node: int, crash: bool = False) -> None:
        self.serving.discard(node)
        (self.processes[node].kill if crash else self.processes[node].terminate)()
        self.processes[node].wait()

    def attempt(self, binary: str, node: int, words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        own, dashes, rest = words.partition(" -- ")
        command = [binary, *own.split(), "--node", address(node), *self.secret, *(dashes + rest).split()]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120, check=False)

    def ask(self, binary: str, node: int, words: str, stdin: str = "") -> str:
        done = self.attempt(binary, node, words, stdin)
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return done.stdout

    def wait(self, node: int) -> None:
        self.ask(NEW, node, f"wait --nodes {len(self.processes)}")
        self.serving.update(self.processes)


class Client:
    """The only writer of a counter, and of a set from which it removes every third number again."""

    def __init__(self, ring: Ring, number: int) -> None:
        self.ring, self.name, self.random = ring, f"client/{number}", random.Random(number)
        self.acknowledged = self.tried = self.writes = self.reads = self.failures = 0
        self.present: set[str] = set()
        self.absent: set[str] = set()

    def attempt(self, words: str) -> str | None:
        binary, node = self.random.choice([NEW, OLD]), self.random.choice(list(self.ring.processes))
        was_serving = node in self.ring.serving
        done = self.ring.attempt(binary, node, words)
        self.failures += done.returncode != 0 and was_serving and node in self.ring.serving
        return done.stdout if done.returncode == 0 else None

    def run(self, is_done: Event) -> None:
        while not is_done.is_set():
            self.tried += 1
            number = str(self.tried)
            if self.attempt(f"set {self.name}/counter {number}") is not None:
                self.acknowledged, self.writes = self.tried, self.writes + 1
            if self.attempt(f"insert {self.name}/set {number}") is not None:
                if self.tried % 3:
                    self.present.add(number)
                elif self.attempt(f"remove {self.name}/set {number}") is not None:
                    self.absent.add(number)
            for key in "counter", "set":
                if (answer := self.attempt(f"get {self.name}/{key} --json")) is not None:
                    self.check(key, json.loads(answer)["values"])

    def check(self, key: str, values: list[str]) -> None:
        self.reads += 1
        if key == "counter":
            assert self.acknowledged <= int(values[0] if len(values) == 1 else 0), f"{self.name}: stale {values}"
        else:
            assert self.present <= set(values), f"{self.name}: lost {self.present - set(values)}"
            assert not self.absent & set(values), f"{self.name}: back again {self.absent & set(values)}"

    def would_notice_a_loss(self) -> bool:
        noticed = 0
        stale, kept = [str(self.acknowledged - 1)], list(self.present)
        for key, values in ("counter", stale), ("set", kept[1:]), ("set", [*kept, *self.absent]):
            try:
                self.check(key, values)
            except AssertionError:
                noticed += 1
        return noticed == 3


def address(node: int) -> str:
    return f"127.0.0.1:{FIRST_PORT + node}"


def let_them_write(clients: list[Client]) -> None:
    goals, deadline = [client.writes + WRITES_A_STEP for client in clients], time.monotonic() + 60
    while any(client.writes < goal for client, goal in zip(clients, goals, strict=True)):
        assert time.monotonic() < deadline, "the clients get nowhere"
        time.sleep(0.05)


@contextmanager
def under_load(ring: Ring) -> Iterator[list[Client]]:
    clients, is_done = [Client(ring, number) for number in range(CLIENTS)], Event()
    with ThreadPoolExecutor(CLIENTS) as pool:
        runs = [pool.submit(client.run, is_done) for client in clients]
        try:
            let_them_write(clients)
            yield clients
        finally:
            is_done.set()
            for run in runs:
                run.result()


def found(ring: Ring, nodes: int) -> None:
    for node in range(nodes):
        ring.start(OLD, node)
        ring.wait(0)
    ring.ask(OLD, 0, "import -", "\n".join(map(json.dumps, STOCK)))


def check_all(ring: Ring, clients: list[Client]) -> None:
    for binary in NEW, OLD:
        rows = [json.loads(line) for line in ring.ask(binary, 0, "export").splitlines()]
        stock = [row for row in rows if row["key"].startswith("stock/")]
        assert sorted(sorted(row.items()) for row in stock) == sorted(sorted(row.items()) for row in STOCK)
        for client in clients:
            for key in "counter", "set":
                client.check(key, [row["value"] for row in rows if row["key"] == f"{client.name}/{key}"])
    assert all(client.would_notice_a_loss() for client in clients)


def open_after_crash(ring: Ring) -> None:
    """With one node, so that no repair hides a loss."""
    found(ring, 1)
    with under_load(ring) as clients:
        ring.stop(0, crash=True)
    ring.start(NEW, 0)
    ring.wait(0)
    check_all(ring, clients)
    print("the directory of a killed node opens whole")


def go_back(ring: Ring, node: int) -> None:
    ring.stop(node)
    refusal = subprocess.run(ring.command(OLD, node), capture_output=True, text=True, timeout=30, check=False)
    assert refusal.returncode == 1 and "format" in refusal.stderr, refusal.stderr
    (ring.directory / str(node)).rename(ring.directory / "upgraded")
    ring.start(OLD, node)
    ring.wait(node)


def roll(ring: Ring) -> None:
    found(ring, NODES)
    for command in [*NEW_COMMANDS, f"backup {ring.directory}/backup"]:
        refusal = ring.attempt(NEW, 0, command)
        names_cause = re.search("older version|release", refusal.stderr)
        assert refusal.returncode == 1 and names_cause, f"{command}: {refusal.stderr}"
    with under_load(ring) as clients:

        def restart(node: int, binary: str, crash: bool = False) -> None:
            ring.stop(node, crash)
            let_them_write(clients)
            ring.start(binary, node)
            ring.wait(node)
            let_them_write(clients)

        restart(0, NEW)
        restart(1, NEW, crash=True)
        restart(4, OLD, crash=True)
        restart(2, NEW)
        restart(0, NEW, crash=True)
        go_back(ring, 2)
        for node in 2, 3, 4:
            restart(node, NEW)
    check_all(ring, clients)
    ring.ask(NEW, 0, "atomic init")
    ring.ask(NEW, 4, "atomic put k v")
    writes, reads, failures = (sum(getattr(it, name) for it in clients) for name in ("writes", "reads", "failures"))
    secret = "with" if ring.secret else "without"
    print(
        f"{secret} a secret: {writes} counts and {reads} reads are right; {failures} requests to running nodes failed"
    )


for drill, has_secret in (open_after_crash, False), (roll, False), (roll, True):
    with ExitStack() as processes:
        drill(Ring(processes, has_secret))
