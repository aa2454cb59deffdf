#!/usr/bin/env bash
# Builds an earlier release from its commit, and prints the path of its binary.
set -euo pipefail
cd "$(dirname "$0")/.."
version=${1:?give a version}
commit=$(awk -v version="$version" '$1 == version { print $2 }' scripts/releases.txt)
source=target/releases/$version

mkdir -p "$source"
git archive "${commit:?no such release}" | tar -x -C "$source"
cargo build --release --locked --manifest-path "$source/Cargo.toml" --target-dir "$source/target" >&2
echo "$source/target/release/chordal"
