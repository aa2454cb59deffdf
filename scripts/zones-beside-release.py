#!/usr/bin/env python3
"""Runs a node of release 0.1.0, which knows no zones, in a ring that has them.

    scripts/zones-beside-release.py target/release/chordal "$(scripts/build-release.sh 0.1.0)"

The ring is so large that most keys are beyond the old node's reach, and so are placed by zones.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

NEW, OLD = sys.argv[1:]
NODES, KEYS, FIRST_PORT = 60, 1000, 19000
OLD_NODE = NODES - 1


def address(node: int) -> str:
    return f"127.0.0.1:{FIRST_PORT + node}"


def ask(binary: str, node: int, *words: str, stdin: str = "") -> str:
    command = [binary, *words, "--node", address(node)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def rows(prefix: str) -> list[dict[str, str]]:
    return [{"key": f"{prefix}{n:04}", "value": str(n)} for n in range(KEYS)]


def check_export(binary: str, node: int) -> None:
    found = map(json.loads, ask(binary, node, "export").splitlines())
    assert sorted(found, key=lambda row: row["key"]) == rows("new") + rows("old")


def zones_of(key: str) -> set[str | None]:
    return {peer.get("zone") for peer in json.loads(ask(NEW, 0, "lookup", key, "--json"))["replicas"]}


def main(stack: ExitStack, logs: Path) -> None:
    nodes = []
    for node in range(NODES):
        binary, zone = (OLD, []) if node == OLD_NODE else (NEW, ["--zone", "abc"[node % 3]])
        command = [binary, "node", "--memory", "--listen", address(node), *zone]
        log = stack.enter_context((logs / f"{node}.log").open("w"))
        nodes.append(stack.enter_context(subprocess.Popen(command + ["--join", address(0)] * (node > 0), stderr=log)))
        stack.callback(nodes[-1].kill)
        if node % 10 == 0 or node >= OLD_NODE - 1:
            ask(NEW, 0, "wait", "--nodes", str(node + 1))

    for binary, node, prefix in (NEW, 0, "new"), (OLD, OLD_NODE, "old"):
        ask(binary, node, "import", "-", stdin="\n".join(map(json.dumps, rows(prefix))))
    for row in rows("new"):
        assert ask(OLD, OLD_NODE, "get", row["key"]).split() == [row["value"]]
    for binary in NEW, OLD:
        for node in 0, OLD_NODE:
            check_export(binary, node)
    spread = sum(len(zones_of(row["key"]) - {None}) == 3 for row in rows("old"))
    print(f"both releases read all that both wrote; {spread} of the old node's {KEYS} keys are in three zones")

    # It would hand its keys to the nodes that have them without zones, and so cannot finish a leave.
    nodes[OLD_NODE].terminate()
    ask(NEW, 0, "wait", "--nodes", str(NODES - 1))
    for process in nodes[1:OLD_NODE:3]:
        process.kill()
    ask(NEW, 0, "wait", "--nodes", str(sum(node % 3 != 1 for node in range(OLD_NODE))))
    check_export(OLD, 0)
    print("the old node stopped, a zone was lost, and all is there")


with tempfile.TemporaryDirectory() as directory, ExitStack() as processes:
    main(processes, Path(directory))
