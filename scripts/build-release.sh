#!/usr/bin/env bash
# Builds an earlier release from its commit, and prints the path of its binary.
set -euo pipefail
cd "$(dirname "$0")/.."
declare -A commits=([0.1.0]=ab17c58)
version=${1:?give a version}
source=target/releases/$version

mkdir -p "$source"
git archive "${commits[$version]}" | tar -x -C "$source"
cargo build --release --locked --manifest-path "$source/Cargo.toml" --target-dir "$source/target" >&2
echo "$source/target/release/chordal"
