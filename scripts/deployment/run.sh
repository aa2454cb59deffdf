#!/usr/bin/env bash
# Runs deploy/ for real: a one-node Kubernetes, or Compose on Podman, under reads and writes.
#
#   scripts/deployment/run.sh kubernetes|compose [BINARY [BINARY_OF_0.1.0]]
#
# It needs Debian, root, micromamba and cgroup v1. All runs in namespaces of its own, in which the
# cgroups and the kernel's settings are read-only. No image is pulled: see images.py.
set -euo pipefail
cd "$(dirname "$0")/../.."
platform=${1:?give kubernetes or compose}
work=$PWD/target/deployment tools=$PWD/target/deployment-tools

if [ "$$" != 1 ]; then
  if [ ! -e "$tools/complete" ]; then
    micromamba create -qy -p "$tools" -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd coredns \
      podman crun aardvark-dns docker-compose
    (mkdir -p "$tools/debian" && cd "$tools/debian" &&
      apt-get download -qq containerd containernetworking-plugins busybox-static &&
      for package in *.deb; do dpkg-deb -x "$package" .; done)
    apt-get install -y -qq --no-install-recommends iproute2 nftables openssl python3-venv
    python3 -m venv "$tools/python" && "$tools/python/bin/pip" install --quiet redis
    touch "$tools/complete"
  fi
  new=${2:-$(cargo build --release --locked && echo target/release/chordal)}
  old=${3:-$(scripts/build-release.sh 0.1.0)}
  rm -rf "$work" && mkdir -p "$work"
  exec unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc \
    "$PWD/scripts/deployment/run.sh" "$platform" "$(realpath "$new")" "$(realpath "$old")"
fi

mount --make-rprivate /
# The kubelet would set these for the whole machine, unless it finds them so.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  echo "${setting#*=}" >"$work/${setting//[\/=]/-}"
  mount --bind "$work/${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
done
if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
findmnt --noheadings --list --submounts --output TARGET /sys/fs/cgroup | xargs -n 1 mount -o remount,bind,ro
for directory in /run /var/lib /var/log /opt; do
  mkdir -p "$work/root$directory" && mount --bind "$work/root$directory" "$directory"
done
mount --make-rshared /
hostname node
ip link set lo up
ip link add host type bridge && ip address add 10.240.0.1/24 dev host && ip link set host up
ip route add default dev host

export PATH=$tools/debian/usr/bin:$PATH:$tools/bin
"$tools/python/bin/python" scripts/deployment/drill.py "$platform" "$work" "$tools" "$2" "$3"
