#!/usr/bin/env bash
# Runs an earlier release's examples and library tests, unchanged, on the library of the last commit.
set -euo pipefail
cd "$(dirname "$0")/.."
commit=$(awk -v version="${1:?give a version}" '$1 == version { print $2 }' scripts/releases.txt)
tree=target/released-programs

rm -rf "$tree"
mkdir -p "$tree"
git archive HEAD | tar -x -C "$tree"
rm -r "$tree/crates/chordal/tests"
git archive "${commit:?no such release}" crates/chordal/{examples,tests} | tar -x -C "$tree"
cargo test --locked --target-dir "$tree/target" --manifest-path "$tree/Cargo.toml" -p chordal --examples --test '*'
