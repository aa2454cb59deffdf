"""What an operator does to a ring, under load. run.sh starts this in namespaces of its own."""

import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import images
import kubernetes
from kubernetes import get, kubectl
from load import ATOMIC, SETS, Load
from shell import ROOT, eventually, run, say, start

RELEASED = dict(map(str.split, (ROOT / "scripts/releases.txt").read_text().splitlines()))["0.1.0"]
TOKEN = os.urandom(16).hex()


def polled(find: Callable[[], list[str]]) -> Callable[[], list[str]]:
    """The addresses that `find` gave up to a second ago, as a load balancer would have them."""
    hosts = [find()]

    def poll() -> None:
        while True:
            time.sleep(1)
            hosts[0] = find()

    threading.Thread(target=poll, daemon=True).start()
    return lambda: hosts[0]


def ready_pods() -> list[str]:
    slices = get("endpointslices", "-l", "kubernetes.io/service-name=chordal-clients")["items"]
    return [it["addresses"][0] for part in slices for it in part["endpoints"] or [] if it["conditions"]["ready"]]


def in_pod(*words: object) -> str:
    return kubectl("exec", "chordal-1", "--", *words)


def settle(size: int) -> Any:
    def is_rolled_out() -> bool:
        whole = get("statefulset", "chordal")
        status = whole["status"]
        counts = [status.get(name) for name in ["replicas", "readyReplicas", "updatedReplicas"]]
        return bool(status.get("observedGeneration") == whole["metadata"]["generation"] and counts == [size] * 3)

    eventually(f"{size} pods are ready", is_rolled_out, 600)
    return json.loads(eventually("the ring settles", lambda: in_pod("chordal", "wait", "--nodes", size, "--json")))


def pod_ids() -> dict[str, str]:
    return {it["metadata"]["name"]: it["metadata"]["uid"] for it in get("pods")["items"]}


def on_kubernetes(work: Path, tools: Path, old: Path) -> None:
    images.build(work, "chordal:0.1.0", images.deployed("Dockerfile", RELEASED), old)
    kubernetes.start_all(work, tools)
    for name in ["chordal:0.1.0", "chordal:next"]:
        kubernetes.load_image(work, name)
    for number in range(9):
        kubernetes.add_volume(work, f"disk-{number}")
    kubectl("create", "secret", "generic", "chordal", f"--from-file={work}/ring-secret", f"--from-file={work}/token")
    released, present = (
        images.deployed("kubernetes.yaml", commit).replace("image: chordal", f"image: chordal:{tag}")
        for commit, tag in [(RELEASED, "0.1.0"), (None, "next")]
    )

    kubectl("apply", "-f", "-", stdin=released)
    settle(3)
    say("0.1.0 runs, with its own manifest")
    load = Load(TOKEN, polled(ready_pods))
    load.start(SETS)
    kubectl("delete", "statefulset", "chordal", "--cascade=orphan")
    kubectl("apply", "-f", "-", stdin=present)
    settle(3)
    in_pod("chordal", "atomic", "init")
    say(f"upgrade from 0.1.0: {load.report()}")
    load.start(ATOMIC)
    for name, step in [
        ("rolling restart", restart_all),
        ("rollout while a pod is down", roll_out_past_a_failure),
        ("replaced disk", replace_disk),
        ("growing to five and back", grow_and_shrink),
    ]:
        step()
        say(f"{name}: {load.report()}")
    say(load.finish())

    kubectl("delete", "statefulset,pvc", "--all", "--wait=false", "--cascade=orphan")
    kubectl("delete", "pods", "--all", "--grace-period=5")
    eventually("all has gone", lambda: not get("pods,pvc")["items"])
    kubectl("apply", "-f", "-", stdin=present)
    settle(3)
    in_pod("chordal", "atomic", "init")
    eventually("atomic keys are founded", lambda: in_pod("chordal", "atomic", "add", "visits", 1))
    say("a new ring runs, with atomic keys")


def restart_all() -> None:
    before = pod_ids()
    in_pod("chmod", "-R", "go=", "/var/lib/chordal/data")
    kubectl("rollout", "restart", "statefulset/chordal")
    ring = settle(3)
    assert not set(before.values()) & set(pod_ids().values())
    assert ring["missing"] == [] and {it["zone"] for it in ring["nodes"]} == {"only"}, ring
    assert in_pod("stat", "-c", "%A", "/var/lib/chordal/data").startswith("drwx--")


def roll_out_past_a_failure() -> None:
    """With the node cordoned, a deleted pod stays down. The rollout must leave the other two alone."""
    kubectl("cordon", "node")
    kubectl("delete", "pod", "chordal-0")
    before = pod_ids()
    kubectl("rollout", "restart", "statefulset/chordal")
    time.sleep(20)
    assert all(pod_ids()[name] == before[name] for name in ["chordal-1", "chordal-2"])
    kubectl("uncordon", "node")
    settle(3)


def replace_disk() -> None:
    """That of the first seed, which might found a ring of its own."""
    kubectl("delete", "pvc", "data-chordal-0", "--wait=false")
    kubectl("delete", "pod", "chordal-0")
    eventually("the pod is back", lambda: "chordal-0" in pod_ids())
    settle(3)
    eventually("it counts as replaced", lambda: settle(3)["missing"] == [])


def grow_and_shrink() -> None:
    kubectl("scale", "statefulset", "chordal", "--replicas=5")
    settle(5)
    kubectl("scale", "statefulset", "chordal", "--replicas=3")
    missing = [it["id"] for it in settle(3)["missing"]]
    assert len(missing) == 2, missing
    in_pod("chordal", "dismiss", *missing)
    kubectl("delete", "pvc", "data-chordal-3", "data-chordal-4")
    assert settle(3)["missing"] == []


def on_compose(work: Path) -> None:
    (work / "compose.yaml").write_text(images.deployed("compose.yaml"))
    run("podman", "tag", "docker.io/library/chordal:next", "docker.io/library/chordal:latest")
    os.environ["DOCKER_HOST"] = "unix:///run/podman.sock"
    start(work, "podman", "system", "service", "--time=0", os.environ["DOCKER_HOST"])
    eventually("Podman listens", Path("/run/podman.sock").exists)

    def compose(*words: object) -> str:
        return run("docker-compose", "--project-name", "ring", "-f", work / "compose.yaml", *words)

    def is_healthy(container: str) -> bool:
        # Without systemd, Podman runs a health check only when it is asked to.
        try:
            return run("podman", "healthcheck", "run", container) == ""
        except RuntimeError:
            return False

    def healthy_hosts() -> list[str]:
        address = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
        names = filter(is_healthy, [f"ring-chordal-{n}-1" for n in [1, 2, 3]])
        return [host for name in names if (host := run("podman", "inspect", "-f", address, name).strip())]

    def settle_all() -> None:
        eventually("the ring settles", lambda: compose("exec", "-T", "chordal-2", "chordal", "wait", "--nodes", 3))
        eventually("all are healthy", lambda: len(healthy_hosts()) == 3)

    compose("up", "--detach", "--no-build")
    settle_all()
    say("three nodes run, with secrets of mode 0600")
    load = Load(TOKEN, polled(healthy_hosts))
    load.start(SETS)
    load.start(ATOMIC)
    for number in [1, 2, 3]:
        compose("up", "--detach", "--no-build", "--no-deps", "--force-recreate", f"chordal-{number}")
        settle_all()
    say(f"rolling restart: {load.report()}")
    compose("rm", "--stop", "--force", "chordal-1")
    run("podman", "volume", "rm", "ring_data-1")
    compose("up", "--detach", "--no-build", "--no-deps", "chordal-1")
    settle_all()
    say(f"replaced disk: {load.report()}")
    say(load.finish())
    compose("down")


def main(platform: str, work: Path, tools: Path, new: Path, old: Path) -> None:
    images.set_up_podman(work, tools)
    images.import_base(work, tools, new)
    images.build(work, "chordal:next", images.deployed("Dockerfile"), new)
    run(new, "secret", work / "ring-secret")
    (work / "token").write_text(TOKEN)
    shutil.copymode(work / "ring-secret", work / "token")
    if platform == "compose":
        on_compose(work)
    else:
        on_kubernetes(work, tools, old)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:6]))
