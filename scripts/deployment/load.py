"""Clients of both key spaces, which know what each read must at least see."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

SETS, ATOMIC = 0, 1


@dataclass
class Key:
    """A number that one writer raises: by SET in the sets, and by INCR among atomic keys."""

    database: int
    name: str
    acknowledged: int = 0
    tried: int = 0


@dataclass
class Load:
    """`hosts` gives the addresses that a load balancer would send clients to."""

    token: str
    hosts: Callable[[], list[str]]
    keys: list[Key] = field(default_factory=list)
    # Keys that are written once, so that no later write hides a loss.
    kept: list[tuple[int, str]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    is_over: bool = False
    threads: list[threading.Thread] = field(default_factory=list)
    clients: dict[tuple[str, int], redis.Redis] = field(default_factory=dict)

    def start(self, database: int) -> None:
        keys = [Key(database, f"number-{n}") for n in range(16)]
        self.keys += keys
        for step in [self.write, self.read]:
            self.threads.append(threading.Thread(target=self.repeat, args=(step, keys), daemon=True))
            self.threads[-1].start()

    def ask(self, database: int, *words: object) -> Any:
        host = random.choice(self.hosts())
        if (host, database) not in self.clients:
            self.clients[host, database] = redis.Redis(
                host,
                6380,
                database,
                self.token,
                socket_timeout=12,
                socket_connect_timeout=1,
                retry=Retry(NoBackoff(), 0),
            )
        return self.clients[host, database].execute_command(*words)  # type: ignore[no-untyped-call]

    def repeat(self, step: Callable[[Key], None], keys: list[Key]) -> None:
        while not self.is_over:
            try:
                step(random.choice(keys))
                self.counts[f"{step.__name__}s"] += 1
            except (redis.ConnectionError, redis.TimeoutError, IndexError):
                self.counts["unanswered"] += 1
            except redis.RedisError:
                self.counts["refused"] += 1
            time.sleep(0.02)

    def write(self, key: Key) -> None:
        key.tried += 1
        if key.database == SETS:
            self.ask(SETS, "SET", key.name, key.tried)
            key.acknowledged = key.tried
        else:
            self.ask(ATOMIC, "INCR", key.name)
            key.acknowledged += 1
        name = f"{key.name}-{key.tried}"
        self.ask(key.database, "SET", name, 1)
        self.kept.append((key.database, name))

    def read(self, key: Key) -> None:
        least = key.acknowledged
        found = int(self.ask(key.database, "GET", key.name) or 0)
        if not least <= found <= key.tried:
            self.faults.append(f"{key.name} in database {key.database} is {found}, not {least} to {key.tried}")

    def report(self) -> str:
        """What has come of the requests since the last report. It fails at a stale read."""
        counts, self.counts = self.counts, Counter()
        if self.faults or not (counts["reads"] and counts["writes"]):
            raise RuntimeError(f"{counts}: {self.faults[:10]}")
        return ", ".join(f"{counts[name]} {name}" for name in ["reads", "writes", "unanswered", "refused"])

    def finish(self) -> str:
        self.is_over = True
        for thread in self.threads:
            thread.join()
        if faults := self.audit():
            raise RuntimeError(f"writes are lost: {faults[:10]}")
        # The checks must be able to fail.
        self.ask(self.kept[0][0], "DEL", self.kept[0][1])
        self.ask(self.keys[-1].database, "SET", self.keys[-1].name, 0)
        if len(self.audit()) != 2:
            raise RuntimeError("a planted loss or stale value has gone unnoticed")
        return f"no stale read, and all {len(self.kept)} lasting writes are there; both planted faults are caught"

    def audit(self) -> list[str]:
        for key in self.keys:
            self.read(key)
        return self.faults + [name for database, name in self.kept if self.ask(database, "GET", name) is None]
