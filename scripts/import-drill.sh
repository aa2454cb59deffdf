#!/usr/bin/env bash
# Imports Debian's package dependencies into five processes, and checks the export after kills,
# joins and a leave. Prints the import rate and the nodes' peak memory.
# Needs Linux, apt's package lists (apt-get update), and the ports 24301 to 24307.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")/.."
cargo build --release --locked --quiet
chordal=$PWD/target/release/chordal
work=$(mktemp -d)
declare -A pids=()
declare -i peak_kb=0 rows=0 keys=0

address() { echo "127.0.0.1:2430$1"; }
now_ms() { date +%s%3N; }

start() {
  "$chordal" node --listen "$(address "$1")" --data "$work/$1" --sync always "${@:2}" 2>>"$work/log" &
  pids[$1]=$!
}

note_memory() {
  local pid kb
  for pid in "${pids[@]}"; do
    kb=$(awk '/^VmHWM/ { print $2 }' "/proc/$pid/status")
    peak_kb=$((kb > peak_kb ? kb : peak_kb))
  done
}

kill_nodes() {
  local node
  for node in "$@"; do kill -9 "${pids[$node]}"; done
  for node in "$@"; do
    wait "${pids[$node]}" || true
    unset "pids[$node]"
  done
} 2>/dev/null
trap 'kill_nodes "${!pids[@]}"; rm -rf "$work"' EXIT

# check STAGE NODE: waits for the running nodes, then counts the copies and exports through NODE.
check() {
  local -i began copies settled
  began=$(now_ms)
  copies=$("$chordal" wait --node "$(address "$2")" --nodes "${#pids[@]}" --json |
    grep -o '"keys":[0-9]*' | awk -F: '{ sum += $2 } END { print sum }')
  settled=$(($(now_ms) - began))
  ((copies == 3 * keys)) || { echo "$1: $copies copies of $keys keys" >&2 && exit 1; }
  "$chordal" export --node "$(address "$2")" | sort | cmp - "$work/expected"
  note_memory
  echo "$1: settled in $settled ms, 3 copies of each key, export equal"
}

apt-cache dumpavail | awk '
  /^Package:/ { package = $2 }
  /^Depends:/ {
    count = split(substr($0, 10), dependencies, /, /)
    for (i = 1; i <= count; i++) print package "\t" dependencies[i]
  }' | sort -u >"$work/rows"
# Shuffled, so that the rows of one key do not share a write.
{ printf 'package\tdependency\n' && shuf --random-source="$work/rows" "$work/rows"; } >"$work/input.tsv"
awk -F'\t' '{ printf "{\"key\":\"%s\",\"value\":\"%s\"}\n", $1, $2 }' "$work/rows" | sort >"$work/expected"
rows=$(wc -l <"$work/rows")
keys=$(cut -f1 "$work/rows" | uniq | wc -l)
((rows >= 100000)) || { echo "only $rows rows: run apt-get update" >&2 && exit 1; }

start 1
for node in 2 3 4 5; do start "$node" --join "$(address 1)"; done
"$chordal" wait --node "$(address 1)" --nodes 5 >/dev/null
began=$(now_ms)
"$chordal" import "$work/input.tsv" --key package --value dependency --node "$(address 1)" >/dev/null
echo "imported $rows rows of $keys keys at $((rows * 1000 / ($(now_ms) - began))) rows/s"
check "import" 4

kill_nodes 2
check "kill -9 of one" 5
kill_nodes 1 3 4 5
for node in 1 2 3 4 5; do start "$node"; done
check "kill -9 of all" 2
for node in 6 7; do start "$node" --join "$(address 3)"; done
check "two joins" 7
"$chordal" leave --node "$(address 1)" >/dev/null
wait "${pids[1]}"
unset 'pids[1]'
check "a leave" 6
echo "peak memory of any node: $((peak_kb / 1024)) MB"
