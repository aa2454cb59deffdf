#!/usr/bin/env python3
"""Measures Chordal beside Redis Cluster, Valkey, Kvrocks, etcd and libp2p's Kademlia, all on loopback.

It takes turns between them, and prints medians and ratios. Needs Linux, Debian's redis-server,
redis-tools and etcd-server, and conda-forge's valkey-server and kvrocks. docs/performance.md has the method.
"""

import argparse
import csv
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHORDAL = os.environ.get("CHORDAL", str(ROOT / "target/release/chordal"))
PEERS = str(ROOT / "target/compare/release/peers")
FLOOR = str(ROOT / "target/compare/release/floor")
BUILD = ["cargo", "build", "--release", "--locked"]
KEYS = 100_000
COLD_KEYS = 3_000_000
COLD_CACHE_MIB = 32
VALUE = "x" * 100
SYNCED_REDIS = ["--appendonly", "yes", "--appendfsync", "always", "--save", "", "--repl-diskless-sync-delay", "0"]
SYNCED_REDIS += ["--auto-aof-rewrite-percentage", "0"]

# Below the ports that the system hands out. Redis Cluster also takes each of its own plus 10,000.
PORTS = iter(range(17_000, 19_000))
RUNNING: list[subprocess.Popen[str]] = []

Report = dict[str, float]


def free_port() -> int:
    for port in PORTS:
        with suppress(OSError), socket.socket() as near, socket.socket() as far:
            near.bind(("127.0.0.1", port))
            far.bind(("127.0.0.1", port + 10_000))
            return port
    sys.exit("no free port")


def output(*command: object, given: str = "") -> str:
    done = subprocess.run([str(word) for word in command], input=given, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise OSError(f"{command[0]} failed: {done.stderr or done.stdout}")
    return done.stdout


def build_helper(package: str) -> None:
    command = [*BUILD, "--quiet", "--package", package, "--target-dir", str(ROOT / "target/compare")]
    subprocess.run(command, cwd=ROOT / "compare", check=True)


def wait_until(what: str, condition: Callable[[], object]) -> None:
    limit = time.monotonic() + 60
    while time.monotonic() < limit:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    sys.exit(f"waited in vain until {what}")


class System:
    """Processes with a directory of their own, which go when `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target")))

    def start(self, *command: object, talks: bool = False) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE if talks else subprocess.DEVNULL
        errors = None if talks else subprocess.DEVNULL
        words = [str(word) for word in command]
        process = subprocess.Popen(words, cwd=self.directory, stdin=pipe, stdout=pipe, stderr=errors, text=True)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        self.stack.callback(RUNNING.remove, process)
        RUNNING.append(process)

        return process


def are_quiet() -> bool:
    """What is left of one run, such as compaction, must not weigh on the next."""

    def ticks() -> int:
        pids = (it.pid for it in RUNNING if it.returncode is None)
        stats = (Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split() for pid in pids)
        return sum(int(stat[11]) + int(stat[12]) for stat in stats)

    before = ticks()
    time.sleep(0.3)
    return ticks() - before <= 3


class RedisServers(System):
    """Ports that speak the Redis protocol, each with the keys that its clients use."""

    targets: list[tuple[int, str, int]]
    clients: tuple[int, ...] = (17, 17, 16)
    database = 0

    def fill(self) -> None:
        for port, prefix, keys in self.targets:
            commands = "".join(f"SET {prefix}{number:012} {VALUE}\r\n" for number in range(keys))
            output("redis-cli", "-p", port, "-n", self.database, "--pipe", given=commands)

    def measure(self, command: str, pipeline: int, seconds: float) -> float:
        # redis-benchmark counts requests and not time, so a short run finds how many are needed.
        requests = seconds * self.rate(command, pipeline, 6000 * pipeline) / len(self.targets)
        return self.rate(command, pipeline, int(requests))

    def rate(self, command: str, pipeline: int, requests: int) -> float:
        """Requests a second, with one redis-benchmark for each port. Any error reply fails it."""

        def seconds_taken(target: tuple[int, str, int], clients: int) -> float:
            port, prefix, keys = target
            words = [command, prefix + "__rand_int__", *([VALUE] if command == "SET" else [])]
            sizes = ["-c", clients, "-P", pipeline, "-n", requests, "-r", keys, "--dbnum", self.database]
            report = output("redis-benchmark", "-p", port, "--csv", *sizes, *words)
            return requests / float(next(csv.DictReader(report.splitlines()))["rps"])

        with ThreadPoolExecutor() as pool:
            return len(self.targets) * requests / max(pool.map(seconds_taken, self.targets, self.clients))


class RedisCluster(RedisServers):
    def __init__(self, stack: ExitStack, program: str) -> None:
        super().__init__(stack)
        ports = [free_port() for _ in range(6)]
        for port in ports:
            (self.directory / str(port)).mkdir()
            self.start(
                *[program, "--bind", "127.0.0.1", "--port", port, "--dir", port, "--cluster-enabled", "yes"],
                *SYNCED_REDIS,
            )

        def all_say(chosen: list[int], text: str, *command: str) -> None:
            wait_until(
                f"Redis says {text}", lambda: all(text in output("redis-cli", "-p", it, *command) for it in chosen)
            )

        all_say(ports, "PONG", "PING")
        addresses = [f"127.0.0.1:{port}" for port in ports]
        output("redis-cli", "--cluster", "create", *addresses, "--cluster-replicas", 1, "--cluster-yes")
        all_say(ports, "cluster_state:ok", "CLUSTER", "INFO")
        all_say(ports[:3], "state=online", "INFO", "replication")
        # These tags hash to the first, second and last third of the slots.
        self.targets = [(port, f"key:{{{tag}}}:", KEYS // 3) for port, tag in zip(ports, "bca", strict=False)]
        self.fill()


class Ring(RedisServers):
    def __init__(self, stack: ExitStack, size: int, *flags: str, keys: int = KEYS, is_atomic: bool = False) -> None:
        super().__init__(stack)
        addresses = [f"127.0.0.1:{free_port()}" for _ in range(size)]
        self.nodes, self.database = ",".join(addresses), int(is_atomic)
        self.targets = [(free_port(), "key:any:", keys) for _ in addresses]
        self.space = ["--prefix", "key:any:", "--keys", keys, *["--atomic"] * is_atomic]
        for address, (port, _, _) in zip(addresses, self.targets, strict=True):
            self.start(
                CHORDAL, "node", "--listen", address, "--join", self.nodes, "--redis", f"127.0.0.1:{port}", *flags
            )
        for command in [["wait", "--nodes", str(size)], ["atomic", "init"], ["wait"]]:
            output(CHORDAL, *command, "--node", self.nodes)
        self.bench(*self.space, "--reads", 1, "--requests", 1)

    def bench(self, *flags: object) -> Report:
        report: Report = json.loads(output(CHORDAL, "bench", "--json", "--node", self.nodes, "--keep", *flags))
        if report["empty_reads"]:
            sys.exit("Chordal has lost a key")
        return report

    def run(self, kind: str, clients: int, seconds: float) -> Report:
        if kind in ("read", "write"):
            work = [*self.space, "--no-fill", "--reads", int(kind == "read")]
        else:
            work = ["--atomic", "--contend", kind, "--prefix", kind]
        return self.bench(*work, "--concurrency", clients, "--duration", f"{seconds}s")


class Floor(RedisServers):
    """Three processes that do only the sending and syncing that three replicas cannot do without."""

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        build_helper("floor")
        self.targets = [(free_port(), "key:{k}:", KEYS) for _ in range(3)]
        addresses = [f"127.0.0.1:{port}" for port, _, _ in self.targets]
        for first in range(3):
            self.start(FLOOR, *addresses[first:], *addresses[:first])
        wait_until("it serves", lambda: all(output("redis-cli", "-p", it[0], "GET", "key") for it in self.targets))
        # A million writes leave hardly a key out.
        self.rate("SET", 16, 4 * KEYS)


class ColdServer(RedisServers):
    """One server with far more keys than its cache holds, whose files are not in the page cache."""

    clients = (64,)

    def serve(self, port: int, *command: object) -> None:
        self.start(*command)
        self.targets = [(port, "key:", COLD_KEYS)]
        wait_until("it serves", lambda: output("redis-cli", "-p", port, "GET", "absent") == "\n")

    def rate(self, command: str, pipeline: int, requests: int) -> float:
        for path in self.directory.rglob("*"):
            with suppress(IsADirectoryError, FileNotFoundError), path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return super().rate(command, pipeline, requests)


class ColdNode(ColdServer):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        port, cache = free_port(), f"{COLD_CACHE_MIB}MiB"
        addresses = ["--listen", f"127.0.0.1:{free_port()}", "--redis", f"127.0.0.1:{port}"]
        self.serve(port, CHORDAL, "node", *addresses, "--row-cache", cache)
        self.fill()


class Kvrocks(ColdServer):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        port = free_port()
        command = ["kvrocks", "--bind", "127.0.0.1", "--port", port, "--dir", "."]
        command += ["--rocksdb.block_cache_size", COLD_CACHE_MIB]
        # It syncs each write of a pipeline by itself, so it is filled without syncs.
        self.serve(port, *command)
        self.fill()
        unsynced = RUNNING[-1]
        unsynced.terminate()
        unsynced.wait()
        self.serve(port, *command, "--rocksdb.write_options.sync", "yes")


class ReplicatedRedis(System):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        self.port = free_port()
        for port, role in (self.port, []), (free_port(), ["--replicaof", "127.0.0.1", self.port]):
            (self.directory / str(port)).mkdir()
            self.start("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", port, *SYNCED_REDIS, *role)
        wait_until("Redis has a replica", lambda: "state=online" in output("redis-cli", "-p", self.port, "INFO"))


class SyncedKvrocks(System):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack)
        self.port = free_port()
        self.start(
            *["kvrocks", "--bind", "127.0.0.1", "--port", self.port, "--dir", "."],
            *["--rocksdb.write_options.sync", "yes"],
        )
        wait_until("Kvrocks serves", lambda: output("redis-cli", "-p", self.port, "PING"))


class Peer(System):
    """Whatever the `peers` program loads."""

    def load(self, seconds: float, *words: object) -> None:
        self.loader = self.start(PEERS, "--keys", KEYS, "--seconds", seconds, *words, talks=True)
        self.next_report()

    def next_report(self) -> Report:
        assert self.loader.stdout
        report: Report = json.loads(self.loader.stdout.readline() or sys.exit("the load on a peer has failed"))
        return report

    def run(self, kind: str, clients: int) -> Report:
        print(kind, clients, file=self.loader.stdin, flush=True)
        return self.next_report()


class Etcd(Peer):
    def __init__(self, stack: ExitStack, seconds: float) -> None:
        super().__init__(stack)
        members = [(f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}") for _ in range(3)]
        cluster = ",".join(f"m{number}={peers}" for number, (_, peers) in enumerate(members))
        for number, (clients, peers) in enumerate(members):
            self.start(
                *["etcd", "--name", f"m{number}", "--initial-cluster", cluster],
                *["--logger", "zap", "--log-level", "error"],
                *["--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers],
                *["--listen-client-urls", clients, "--advertise-client-urls", clients],
            )
        urls = [clients for clients, _ in members]
        wait_until("etcd has a leader", lambda: any(map(self.is_leader, urls)))
        # It is fastest with all its clients at the leader.
        self.load(seconds, "etcd", next(filter(self.is_leader, urls)))

    @staticmethod
    def is_leader(url: str) -> bool:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "/metrics", timeout=5) as page:
            return b"\netcd_server_is_leader 1" in page.read()


@dataclass
class Contest:
    work: str
    peer: str
    ours: Callable[[], float]
    theirs: Callable[[], float]


def beside(name: str, cluster: RedisCluster, seconds: float, works: list[tuple[str, RedisServers]]) -> list[Contest]:
    """Each work, which begins with its command, with and without pipelines."""

    def contest(work: str, servers: RedisServers, pipeline: int) -> Contest:
        ours, theirs = (partial(it.measure, work[:3], pipeline, seconds) for it in (servers, cluster))
        return Contest(work + (f", pipelines of {pipeline}" if pipeline > 1 else ""), f"{name} Cluster", ours, theirs)

    return [contest(work, servers, pipeline) for work, servers in works for pipeline in (1, 16)]


def against_cluster(name: str, stack: ExitStack, seconds: float) -> list[Contest]:
    cluster = RedisCluster(stack, f"{name.lower()}-server")
    majority, one = Ring(stack, 3), Ring(stack, 3, "--consistency", "one")
    works: list[tuple[str, RedisServers]] = [
        ("SET/s", majority),
        ("GET/s, majority", majority),
        ("GET/s, one copy", one),
    ]
    return beside(name, cluster, seconds, works)


def floor_against_redis(stack: ExitStack, seconds: float) -> list[Contest]:
    """The floor takes Chordal's place."""
    cluster, floor = RedisCluster(stack, "redis-server"), Floor(stack)
    contests = beside("Redis", cluster, seconds, [("SET/s of the floor", floor), ("GET/s of the floor", floor)])

    def default_set(port: int) -> float:
        return default_tests(port, "-t", "set", "-n", int(20_000 * seconds))["SET"]

    ours, theirs = (partial(default_set, it) for it in (floor.targets[0][0], ReplicatedRedis(stack).port))
    return [*contests, Contest("The default SET, at one port of the floor", "Redis", ours, theirs)]


def against_kvrocks(stack: ExitStack, seconds: float) -> list[Contest]:
    servers = ColdNode(stack), Kvrocks(stack)

    def contest(command: str) -> Contest:
        ours, theirs = (partial(it.measure, command, 1, seconds) for it in servers)
        return Contest(f"{command}/s beyond the cache", "Kvrocks", ours, theirs)

    return [contest("GET"), contest("SET")]


def against(name: str, peer: Peer, ring: Ring, seconds: float) -> list[Contest]:
    def contest(work: str, kind: str, clients: int, field: str) -> Contest:
        return Contest(
            work, name, lambda: ring.run(kind, clients, seconds)[field], lambda: peer.run(kind, clients)[field]
        )

    contended = [
        contest("Compare-and-sets that succeed/s, 64 on one key", "swap", 64, "per_s"),
        contest("Lock hand-overs/s, 64 on one lock", "lock", 64, "per_s"),
    ]
    return [
        contest("Writes/s, 64 in flight", "write", 64, "per_s"),
        contest("Reads/s, 64 in flight", "read", 64, "per_s"),
        contest("One client's write, median ms", "write", 1, "p50_ms"),
        *contended * ring.database,
    ]


def against_etcd(stack: ExitStack, seconds: float) -> list[Contest]:
    return against("etcd", Etcd(stack, seconds), Ring(stack, 3, is_atomic=True), seconds)


def against_sets(keys: int, stack: ExitStack, seconds: float) -> list[Contest]:
    """Atomic keys, beside a ring that has as many sets."""
    rings, name = (Ring(stack, 3, keys=keys, is_atomic=True), Ring(stack, 3, keys=keys)), f"{keys:,} sets"

    def by_redis(command: str, pipeline: int) -> Contest:
        ours, theirs = (partial(it.measure, command, pipeline, seconds) for it in rings)
        return Contest(f"{command}/s, pipelines of {pipeline}", name, ours, theirs)

    def by_bench(kind: str) -> Contest:
        def rate(ring: Ring) -> float:
            return ring.run(kind, 64, seconds)["per_s"]

        return Contest(f"{kind.title()}s/s, 64 in flight", name, partial(rate, rings[0]), partial(rate, rings[1]))

    redis = [by_redis(command, pipeline) for command in ("SET", "GET") for pipeline in (1, 16)]
    return [*redis, by_bench("write"), by_bench("read")]


def default_tests(port: int, *flags: object) -> Report:
    """Requests a second in each of redis-benchmark's default tests. Any error reply fails it."""
    report = output("redis-benchmark", "-p", port, "--csv", *flags)
    return {row["test"]: float(row["rps"]) for row in csv.DictReader(report.splitlines())}


def by_default_tests(stack: ExitStack, seconds: float) -> list[Contest]:
    """A round takes all tests in their order, since the pops need the pushes. Each round is at the next node."""
    ring = Ring(stack, 3, keys=1)
    peers = {"Redis": ReplicatedRedis(stack).port, "Kvrocks": SyncedKvrocks(stack).port}

    def run(port: int, database: int) -> Report:
        output("redis-cli", "-p", port, "-n", database, "FLUSHDB")
        wait_until("the servers are quiet", are_quiet)
        return default_tests(port, "--dbnum", database, "-n", int(10_000 * seconds))

    @cache
    def round_of(number: int) -> dict[str, Report]:
        places = {"ours": (ring.targets[number % 3][0], 2)} | {name: (port, 0) for name, port in peers.items()}
        turns = reversed(places.items()) if number % 2 else places.items()
        return {name: run(*place) for name, place in turns}

    def contest(test: str) -> Contest:
        faster = max(peers, key=lambda name: round_of(0)[name][test])
        ours, theirs = count(), count()
        return Contest(
            test, faster, lambda: round_of(next(ours))["ours"][test], lambda: round_of(next(theirs))[faster][test]
        )

    return [contest(test) for test in round_of(0)["ours"]]


def against_libp2p(stack: ExitStack, seconds: float) -> list[Contest]:
    kademlia = Peer(stack)
    kademlia.load(seconds, "kademlia", 8)
    return against("libp2p, 8 nodes", kademlia, Ring(stack, 8), seconds)


def hold(contest: Contest, rounds: int) -> str:
    """A row of the table. Each ratio is of two runs that followed each other."""
    ours: list[float] = []
    theirs: list[float] = []
    for number in range(rounds):
        turns = [(contest.ours, ours), (contest.theirs, theirs)]
        for measure, figures in reversed(turns) if number % 2 else turns:
            wait_until("the servers are quiet", are_quiet)
            figures.append(measure())
    ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
    medians = [f"{it:,.0f}" if it >= 100 else f"{it:.2f}" for it in map(statistics.median, (ours, theirs))]
    ratio = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    return f"| {' | '.join([contest.work, contest.peer, *medians, ratio])} |"


def main() -> None:
    peers: dict[str, Callable[[ExitStack, float], list[Contest]]] = {
        "redis": partial(against_cluster, "Redis"),
        "valkey": partial(against_cluster, "Valkey"),
        "floor": floor_against_redis,
        "kvrocks": against_kvrocks,
        "defaults": by_default_tests,
        "etcd": against_etcd,
        "sets": partial(against_sets, KEYS),
        "million": partial(against_sets, 1_000_000),
        "libp2p": against_libp2p,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=peers, default=list(peers))
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", default=5)
    parser.add_argument("--seconds", type=int, choices=range(1, 600), metavar="N", default=3, help="of each run")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    if "CHORDAL" not in os.environ:
        subprocess.run(BUILD, cwd=ROOT, check=True)
    if {"etcd", "libp2p"} & set(args.peers):
        build_helper("peers")
    print("| Work | Peer | Chordal's | The peer's | Ratio: median (range) |\n|---|---|---|---|---|", flush=True)
    for name in args.peers:
        with ExitStack() as stack:
            for contest in peers[name](stack, args.seconds):
                print(hold(contest, args.rounds), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
