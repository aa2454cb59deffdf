#!/usr/bin/env bash
# Times `chordal sim route` beside an earlier release's, one after the other.
#
#     compare/simulator.sh target/release/chordal "$(scripts/build-release.sh 0.1.0)" --nodes 16384 --routing fast
set -euo pipefail
new=${1:?give the new binary} old=${2:?give the old binary}

milliseconds() {
  local began
  began=$(date +%s%3N)
  "$1" sim route "${@:2}" >&2
  echo $(($(date +%s%3N) - began))
}

old_ms=$(milliseconds "$old" "${@:3}")
new_ms=$(milliseconds "$new" "${@:3}")
awk -v old="$old_ms" -v new="$new_ms" 'BEGIN { printf "%.1f s before, %.1f s now: %.2f times as fast\n", old / 1000, new / 1000, old / new }'
