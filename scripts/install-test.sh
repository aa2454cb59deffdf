#!/usr/bin/env bash
# Installs the last commit outside the checkout, from git and from packages, and runs the README's
# quick start with each. Then builds and runs the README's program against the packaged library.
# Needs the quick start's ports: 4242 to 4246, and 4300.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
ring=
trap '[[ -z $ring ]] || kill "$ring"; rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target}

# quick_start ROOT [COMMAND...]: the command runs last, while the ring is up.
quick_start() {
  local PATH=$1/bin:$PATH
  (cd "$1" && exec chordal up) &
  ring=$!
  chordal wait --nodes 5
  sed -n 's|^target/release/||p' "$checkout/README.md" | bash -ex
  [[ $(chordal get fruit) == $'apple\ncherry' ]]
  "${@:2}"
  kill "$ring"
  wait "$ring"
  ring=
}

cargo package --locked --no-verify --target-dir "$work/packaged" --workspace --exclude chordal-fuzz --exclude koorde
cd "$work"
cargo install --locked --git "file://$checkout" --root from-git chordal-cli
quick_start "$work/from-git"

# The packages stand in for a registry that has them.
mkdir .cargo
echo '[patch.crates-io]' >.cargo/config.toml
for package in packaged/package/*.crate; do
  tar -xzf "$package"
  directory=$(basename "$package" .crate)
  mv "$directory" "${directory%-*}"
done
for name in chordal chordal-{atomic,commands,core,ring,server,sim,store}; do
  echo "$name.path = '$name'" >>.cargo/config.toml
done
cargo install --path chordal-cli --root from-packages

cargo new --quiet --vcs none program
printf '%s\n' 'chordal = "0"' 'tokio = { version = "1", features = ["macros", "rt-multi-thread"] }' >>program/Cargo.toml
awk '/^```/ { inside = /rust/; next } inside' chordal/README.md >program/src/main.rs
quick_start "$work/from-packages" cargo run --release --manifest-path program/Cargo.toml
echo "both installs and the program work"
