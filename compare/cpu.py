#!/usr/bin/env python3
"""Measures what one request costs: the CPU time of servers and clients, and the servers' system calls.

The work is that of run.py beside Redis Cluster. Needs Linux, root, a release build, and Debian's
linux-perf, redis-server and redis-tools.
"""

import os
import resource
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from run import RUNNING, Floor, RedisCluster, RedisServers, Ring, are_quiet, wait_until

SECONDS = 3
PROTOCOL_THREAD = "chordal-core"


def microseconds(pids: list[int]) -> Counter[str]:
    """The time so far of these processes in user code, in the kernel and in protocol threads, and that of clients."""
    clients = resource.getrusage(resource.RUSAGE_CHILDREN)
    times = Counter(clients=int((clients.ru_utime + clients.ru_stime) * 1e6))
    for task in (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()):
        with suppress(OSError):
            name, _, rest = (task / "stat").read_text().partition("(")[2].rpartition(")")
            user, kernel = (int(ticks) * 1_000_000 // os.sysconf("SC_CLK_TCK") for ticks in rest.split()[11:13])
            times.update(user=user, kernel=kernel, protocol=user + kernel if name == PROTOCOL_THREAD else 0)
    return times


def system_calls(pids: list[int], work: Callable[[], object]) -> int:
    command = ["perf", "stat", "-x,", "-e", "raw_syscalls:sys_enter", "-p", ",".join(map(str, pids))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as perf:
        work()
        perf.send_signal(signal.SIGINT)
        return int(perf.communicate()[1].partition(",")[0])


def cost(servers: RedisServers, pids: list[int], command: str, pipeline: int) -> str:
    each = int(SECONDS * servers.rate(command, pipeline, 6000 * pipeline) / len(servers.targets))
    requests = each * len(servers.targets)
    wait_until("the servers are quiet", are_quiet)
    before = microseconds(pids)
    servers.rate(command, pipeline, each)
    spent = microseconds(pids) - before
    # Counting slows the calls down, so it has a run of its own.
    calls = system_calls(pids, lambda: servers.rate(command, pipeline, each))
    times = [f"{spent[part] / requests:.1f}" for part in ("user", "kernel", "clients")]
    share = f"{spent['protocol'] / (spent['user'] + spent['kernel']):.0%}" if spent["protocol"] else ""
    return " | ".join([*times, f"{calls / requests:.2f}", share])


def main() -> None:
    print("| Work | Servers | User, µs | Kernel | Clients | System calls | Protocol threads |\n" + "|---" * 7 + "|")
    with ExitStack() as stack:
        starts: dict[str, Callable[[], RedisServers]] = {
            "Redis Cluster": lambda: RedisCluster(stack, "redis-server"),
            "The floor": lambda: Floor(stack),
            "`--threads 1`": lambda: Ring(stack, 3, "--threads=1"),
            "`--threads 2`": lambda: Ring(stack, 3, "--threads=2"),
        }
        systems = []
        for name, start in starts.items():
            earlier = len(RUNNING)
            systems.append((name, start(), [process.pid for process in RUNNING[earlier:]]))
        for command, pipeline in [("SET", 1), ("SET", 16), ("GET", 1), ("GET", 16)]:
            for name, servers, pids in systems:
                work = command + (f", pipelines of {pipeline}" if pipeline > 1 else "")
                print(f"| {work} | {name} | {cost(servers, pids, command, pipeline)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
