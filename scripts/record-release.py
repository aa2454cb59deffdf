#!/usr/bin/env python3
"""Records what this release writes to a disk and sends on the wire, in released/VERSION.

Run it once for each release. Tests hold every later release to all that is recorded there.
"""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHORDAL = str(ROOT / "target/release/chordal")
OPENING = b"CHORDAL / 1\r\n"
RING = "released"
LONGEST_FRAME = 1500
# They run in this order on the recorded directory, and their answers depend on nothing else.
COMMANDS = [
    "get fruit",
    "insert fruit plum quince",
    "remove fruit apple",
    "get fruit --consistency one",
    "set colour teal --ttl 7d",
    "delete colour",
    "keys --prefix fr",
    "export",
    "accept-loss",
]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def run(command: str, node: str, given: str = "") -> str:
    words = [CHORDAL, *command.split(), "--json", "--node", node]
    return subprocess.run(words, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def start(stack: ExitStack, *flags: object) -> subprocess.Popen[bytes]:
    node = subprocess.Popen([CHORDAL, "node", "--ring", RING, *map(str, flags)], stderr=subprocess.DEVNULL)
    stack.callback(node.wait)
    stack.callback(node.kill)
    return node


class Tap:
    """Passes connections on to `target`, and keeps what each side of each has sent."""

    def __init__(self, target: str) -> None:
        self.server = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.server.getsockname()[1]}"
        self.talks: list[tuple[bytearray, bytearray]] = []
        threading.Thread(target=self.accept, args=[int(target.split(":")[1])], daemon=True).start()

    def accept(self, port: int) -> None:
        while True:
            near, _ = self.server.accept()
            try:
                far = socket.create_connection(("127.0.0.1", port))
            except OSError:
                near.close()
                continue
            self.talks.append((bytearray(), bytearray()))
            for way in zip([near, far], [far, near], self.talks[-1], strict=True):
                threading.Thread(target=self.carry, args=way, daemon=True).start()

    @staticmethod
    def carry(source: socket.socket, sink: socket.socket, kept: bytearray) -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                kept += chunk
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


def frames(stream: bytearray) -> Iterator[bytes]:
    rest = bytes(stream).removeprefix(OPENING)
    while len(rest) >= (end := 4 + int.from_bytes(rest[:4], "big")):
        yield rest[4:end]
        rest = rest[end:]


def split_number(data: bytes) -> tuple[int, bytes]:
    end = 1 + next(index for index, byte in enumerate(data) if byte < 0x80)
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[:end])), data[end:]


def first_field(message: bytes) -> tuple[int, bytes]:
    """Of the first that is no plain number: its number, and its bytes with whatever follows them."""
    if not message:
        return 0, b""
    key, rest = split_number(message)
    rest = split_number(rest)[1]
    return (key >> 3, rest) if key & 7 else first_field(rest)


def record_data(data: Path) -> None:
    """The first life's rows end up in the tables, and the second's stay in the log."""
    rows: list[object] = [
        *({"key": "fruit", "value": fruit} for fruit in ["apple", "cherry", "fig"]),
        *({"key": "many", "value": number} for number in range(40)),
        {"key": "large", "value": "0123456789" * 500},
        {"key": "lasting", "value": "größe", "expires_at": "2999-01-31T12:00:00.250Z"},
        {"key": "expired", "value": "x", "expires_at": "2001-01-01T00:00:00Z"},
        {"key": "deleted", "value": "x"},
        {"key": {"base64": "/wA="}, "value": ""},
    ]
    later: list[object] = [{"key": "fruit", "value": "only in the log"}, {"key": "many", "value": 40}]
    for added, commands in [(rows, ["remove many 7"]), (later, ["delete deleted"])]:
        with ExitStack() as stack:
            start(stack, "--listen", node := free_address(), "--data", data)
            run("wait", node)
            run("import -", node, "\n".join(map(json.dumps, added)))
            for command in commands:
                run(command, node)
            (data.parent / "export.jsonl").write_text(run("export", node), encoding="utf-8")


def record_atomic_keys(out: Path) -> None:
    """A directory with each of Redis's types, in its tables and in its log; its exports; and a backup."""
    many = [f"member {number}" for number in range(600)]
    rows: list[object] = [
        {"type": "string", "key": "lasting", "value": "größe", "expires_at": "2999-01-31T12:00:00.250Z"},
        {"type": "string", "key": "large", "value": "0123456789" * 500},
        {"type": "hash", "key": "hash", "items": [["field", "value"], ["other", ""]]},
        {"type": "list", "key": "list", "items": many},
        {"type": "set", "key": "set", "items": many},
        {"type": "zset", "key": "zset", "items": [[member, str(score / 2)] for score, member in enumerate(many)]},
    ]
    out.mkdir()
    for database in 1, 2:
        with ExitStack() as stack:
            start(stack, "--listen", node := free_address(), "--data", out / "data")
            for command in ["wait", "atomic init", f"atomic add counter {database}", "insert fruit apple"]:
                run(command, node)
            run(f"import - --database {database}", node, "\n".join(map(json.dumps, rows)))
            if database == 2:
                for each in range(3):
                    (out / f"export-{each}.jsonl").write_text(run(f"export --database {each}", node), encoding="utf-8")
                run(f"backup {out / 'backup'}", node)


def record_clients(data: Path) -> str:
    """A JSON line for each command: its frames, the node's, and what it printed."""
    with ExitStack() as stack:
        copy = shutil.copytree(data, Path(stack.enter_context(tempfile.TemporaryDirectory())) / "data")
        start(stack, "--listen", node := free_address(), "--data", copy)
        run("wait", node)
        tap, lines = Tap(node), ""
        for command in COMMANDS:
            printed = [json.loads(line) for line in run(command, tap.address).splitlines()]
            asked, answered = ([frame.hex() for frame in frames(side)] for side in tap.talks[-1])
            lines += json.dumps({"command": command, "asked": asked, "answered": answered, "printed": printed}) + "\n"
        return lines


def one_of_each(sent: Iterable[bytes], kind_of: Callable[[bytes], str]) -> str:
    """A line for each kind, with its longest frame."""
    longest = {kind_of(frame): frame for frame in sorted(sent, key=len) if len(frame) <= LONGEST_FRAME}
    return "".join(f"{kind} {frame.hex()}\n" for kind, frame in sorted(longest.items()))


def layer_and_kind(frame: bytes) -> str:
    layer, message = first_field(frame)
    return f"{layer} {first_field(message)[0]}"


def record_ring(out: Path) -> None:
    """Each kind of frame that a ring and its clients send as it grows and shrinks."""
    with ExitStack() as stack:
        nodes = [free_address() for _ in range(6)]
        taps = [Tap(node) for node in nodes]
        for count, (node, tap) in enumerate(zip(nodes, taps, strict=True), 1):
            flags = ["--memory", "--routing", "fast" if count == 6 else "improved", "--join", taps[0].address]
            start(stack, "--listen", node, "--advertise", tap.address, *flags)
            run(f"wait --nodes {count}", nodes[0])
            watch = [CHORDAL, "watch", f"key-{count}", "--node", tap.address]
            watcher = stack.enter_context(subprocess.Popen(watch, stdout=subprocess.PIPE))
            stack.callback(watcher.kill)
            assert watcher.stdout and watcher.stdout.readline() == b"ready\n"
            for command in ["set {} a --ttl 7d", "insert {} b", "remove {} a", "get {}", "lookup {}", "keys"]:
                run(command.format(f"key-{count}"), tap.address)
            for command in ["atomic init", "atomic put {} a --ttl 7d", "atomic get {}", "atomic groups", "hot"]:
                run(command.format(f"key-{count}"), tap.address)
        run("leave", taps[1].address)
        run("wait --nodes 5", taps[0].address)
        peers: list[bytes] = []
        requests: list[bytes] = []
        replies: list[bytes] = []
        for asked, answered in (talk for tap in taps for talk in tap.talks):
            # Only a peer's hello names the ring.
            is_peer = RING.encode() in next(frames(asked), b"")
            (peers if is_peer else requests).extend(list(frames(asked))[1:])
            replies.extend(list(frames(answered))[1:])
        (out / "peers.txt").write_text(one_of_each(peers, layer_and_kind))
        for name, sent in [("requests.txt", requests), ("replies.txt", replies)]:
            (out / name).write_text(one_of_each(sent, lambda frame: str(first_field(frame)[0])))


def main() -> None:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    out = ROOT / "released" / subprocess.check_output([CHORDAL, "--version"], text=True).split()[1]
    if out.exists():
        sys.exit(f"error: {out} is there already, and a release is recorded only once")
    shutil.copytree(ROOT / "crates/chordal-core/proto", out / "proto")
    record_data(out / "data")
    (out / "clients.jsonl").write_text(record_clients(out / "data"))
    record_atomic_keys(out / "atomic")
    record_ring(out)


if __name__ == "__main__":
    main()
