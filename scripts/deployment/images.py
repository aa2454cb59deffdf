"""Podman, and the images. The Dockerfile's last stage is built as it stands, from a binary that is at
hand. In place of Debian it gets this machine's C library and BusyBox."""

import os
import re
import shutil
from pathlib import Path

from shell import ROOT, run

BASE = "docker.io/library/debian:bookworm-slim"


def set_up_podman(work: Path, tools: Path) -> None:
    runtime = work / "crun"
    runtime.write_text(f'#!/bin/sh\nexec {tools}/bin/crun --cgroup-manager=disabled "$@"\n')
    runtime.chmod(0o755)
    (work / "containers.conf").write_text(f"""
        [containers]
        cgroups = "disabled"
        default_ulimits = []
        log_driver = "k8s-file"
        [engine]
        runtime = "crun"
        cgroup_manager = "cgroupfs"
        events_logger = "file"
        lock_type = "file"
        conmon_path = ["{tools}/bin/conmon"]
        helper_binaries_dir = ["{tools}/lib/podman", "{tools}/bin"]
        runtimes = {{ crun = ["{runtime}"] }}
        [network]
        firewall_driver = "nftables"
        network_config_dir = "{work}/networks"
    """)
    shutil.copytree(tools / "etc/containers", work / "home/.config/containers")
    os.environ["HOME"] = str(work / "home")
    os.environ |= {"CONTAINERS_CONF": str(work / "containers.conf"), "PODMAN_IGNORE_CGROUPSV1_WARNING": "1"}


def import_base(work: Path, tools: Path, binary: Path) -> None:
    root = work / "base"
    for library in re.findall(r"(/\S+) \(0x", run("ldd", binary)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    for directory in ["bin", "etc", "tmp"]:
        (root / directory).mkdir(exist_ok=True)
    busybox = shutil.copy(tools / "debian/bin/busybox", root / "bin")
    for name in set(run(busybox, "--list").split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    run("tar", "-cf", work / "base.tar", "-C", root, ".")
    path = "ENV PATH=/usr/local/bin:/bin"
    run("podman", "import", "--change", path, work / "base.tar", BASE)
    pause = 'ENTRYPOINT ["/bin/sleep", "1000000"]'
    run("podman", "import", "--change", pause, work / "base.tar", "docker.io/library/pause:1")


def build(work: Path, name: str, dockerfile: str, binary: Path) -> None:
    stage = work / "stage"
    (stage / "volume").mkdir(parents=True, exist_ok=True)
    (stage / "source/target/release").mkdir(parents=True, exist_ok=True)
    shutil.copy(binary, stage / "source/target/release/chordal")
    last_stage = dockerfile[dockerfile.rindex("\nFROM ") :]
    tag = f"docker.io/library/{name}"
    run(
        "podman",
        "build",
        "--pull=never",
        f"--build-context=build={stage}",
        "-t",
        tag,
        "-f",
        "-",
        stage,
        stdin=last_stage,
    )


def deployed(file: str, commit: str | None = None) -> str:
    """A file of deploy/, as it is or as it was."""
    return run("git", "-C", ROOT, "show", f"{commit}:deploy/{file}") if commit else (ROOT / "deploy" / file).read_text()
