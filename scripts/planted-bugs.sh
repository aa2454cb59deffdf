#!/usr/bin/env bash
# Plants one bug after another in a copy of the protocol, and fails unless the fault simulator's
# checkers or the layers' invariants catch each within the seeds that the tests run. A bug that takes
# the simulator tens of thousands of seeds must be caught by the test that replays its schedule.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R Cargo.toml Cargo.lock crates examples fuzz "$work"
cd "$work"
missed=0

# first_failure CRATE TEST NAME...
# The TEST `lib` stands for the crate's unit tests.
first_failure() {
  local target=--test=$2 name
  [[ $2 != lib ]] || target=--lib
  local test=(cargo test --quiet -p "chordal-$1" "$target")
  "${test[@]}" --no-run 2>build.log || { cat build.log >&2; exit 2; }
  for name in "${@:3}"; do
    if ! "${test[@]}" "$name" >test.log 2>&1; then
      if [[ $2 == faults ]]; then
        grep -m1 -oE 'seed [0-9]+: (promise|on host).*' test.log
      else
        grep -m1 -oE "^thread '[^']*" test.log | cut -d"'" -f2
      fi
      return 0
    fi
  done
}

# plant WHAT CRATE/FILE OLD NEW [CRATE TEST NAME]
plant() {
  local file=crates/chordal-${2/\//\/src\/} catcher=("${@:5}") original found
  (($# > 4)) || catcher=(sim faults first_two_hundred next_two_hundred)
  original=$(<"$file")
  if [[ $original != *"$3"* ]]; then
    echo "$2 no longer has: $3" >&2
    exit 2
  fi
  printf '%s\n' "${original/"$3"/"$4"}" >"$file"
  found=$(first_failure "${catcher[@]}")
  echo "$1 -> ${found:-NOT CAUGHT}"
  [[ -n $found ]] || missed=1
  printf '%s\n' "$original" >"$file"
}

plant "1. A replica acknowledges before it has synced" store/quorum/replica_side.rs \
  'out.send_after_sync(disk, to, written)' 'out.send(to, written)'
plant "1. It does so for a batch" store/quorum/batch_answers.rs \
  'self.out.send_after_sync(self.replica.disk(), from' 'self.out.send(from'
plant "1. A copy in memory passes for a synced one" store/quorum/replica_side.rs \
  '!env.config.syncs_writes()' 'false'
plant "1. A ring is called settled while a node is still fetching its keys" core/health_check.rs \
  'Stage::FirstRoll => match self.roll.judge() {' 'Stage::FirstRoll if true => None, Stage::FirstRoll => match Ok(()) {'
plant "2. A write is not stamped again above a higher stamp" store/quorum/writing.rs \
  '|highest| *highest > own' '|_| false'
plant "2. A write in a batch is not" store/quorum/batch.rs \
  'if writing.outranked_by().is_none() =>' '=>'
plant "2. A read in a batch overlooks that a replica has another copy" store/quorum/batch_answers.rs \
  'ReadAnswer { page: None, .. }' '_' \
  sim protocol batches
plant "2. Its short cut does" store/quorum/batch_answers.rs \
  '? == known' '?.is_some()'
plant "2. It overlooks that a replica has another bucket" store/quorum/batch_answers.rs \
  'buckets.get(index) != Some(&self.replica.rows.bucket_digest(*id))' 'buckets.is_empty()'
plant "2. A short cut replaces a value with an earlier one" store/rows/small_keys.rs \
  '|old| old.stamp < new.stamp' '|_| true' \
  store lib short_cuts
plant "2. A read makes do without tombstones that its replicas differ in" store/quorum/reading.rs \
  'page.omitted != omitted' 'false' \
  sim protocol unless_its_replicas_differ
plant "1. One clock that is far ahead sheds a value's bytes" store/gc/sure_time.rs \
  'self.at(now).min(moment.wall_ms())' 'moment.wall_ms()' \
  sim protocol far_ahead_sheds_no_value
plant "2. A survivor does not catch up when the quorum shrinks" store/rebalance/acquisitions.rs \
  'if self.quorum < before {' 'if false {'
plant "2. A renewal of a lifetime takes a new stamp" store/quorum/writing.rs \
  'entry.stamp.just_above(env.moment.epoch)' \
  'Stamp { time: env.moment.wall_us, ..entry.stamp }.max(entry.stamp.just_above(env.moment.epoch))'
plant "2. A restarted node goes on alone before its name resolves" ring/membership/reachability.rs \
  'self.unanswered.iter().any(|it| it.is_fresh(env))' 'false'
plant "2. A watcher is not told again of a change that its read has missed" store/watch/feeds.rs \
  'unskipped.min(DUPLICATE_WINDOW)' 'DUPLICATE_WINDOW' \
  sim protocol only_one_replica_had_when_it_read
plant "2. A read makes do with one copy" store/quorum/operation.rs \
  'if reading.wants_one_copy() {' 'if true {'
plant "2. A prefetched row replaces one that was written meanwhile" store/disk/mod.rs \
  'if self.prefetching.remove(key) {' 'if self.prefetching.remove(key) || true {' \
  sim protocol written_while_it_is_being_read
plant "3. A member never looks for the other side of a split" ring/membership/contacts.rs \
  'for strangers in [missing, others] {' 'for strangers in [missing, others].into_iter().take(0) {'
plant "4. A node that was away too long is let back in" store/model/timeline.rs \
  'else { return Relation::Diverged };' 'else { return Relation::Unrelated };'
plant "4. Tombstones are collected at once" store/model/timeline.rs \
  'self.epochs.first().map_or(0, |it| it.number)' 'self.current()'
plant "5. A node that finds no holder takes the arc to be empty" store/rebalance/acquisition.rs \
  '&& !env.ring_has_disks' '|| env.ring_has_disks'
plant "6. A request without a quorum has no deadline" store/quorum/coordinator/mod.rs \
  'if operation.deadline <= env.now {' \
  'if operation.deadline <= env.now && operation.phase.responses().is_some() { continue; } else if operation.deadline <= env.now {'
plant "Invariant: a node goes on covering an arc that it no longer keeps" store/store/mod.rs \
  'replica.coverage.fall_behind(arc));' '_ = arc);'
plant "Invariant: a list runs on past its own node" ring/ids/neighbourhood.rs \
  'return List { peers, whole: true };' 'peers.push(peer.clone()); return List { peers, whole: true };'
plant "Rare: read repair spreads half of a set" store/quorum/reading.rs \
  '!merged.has_all_of(&record.key, &self.from)' 'false' \
  sim protocol one_page_does_not_spread
plant "Rare: an acquisition that breaks off has applied half of a set" store/anti_entropy/range_sync.rs \
  'entries < DEFERRED_ENTRIES' 'entries > DEFERRED_ENTRIES' \
  sim protocol not_applied_half_of_a_set
plant "Rare: a renewal spreads half of a set" store/quorum/writing.rs \
  'it.is_visible(env.wall_ms()) && !is_renewed' 'Some(it.stamp) == record.cleared && !is_renewed' \
  sim protocol renewal_does_not_spread
plant "Rare: a round starts a large key again for ever" store/anti_entropy/range_sync.rs \
  '&& first.cleared > rows.head(from)?.cleared' '' \
  sim protocol set_again_and_again
plant "Rare: a returning holder asks only the co-holders that it knew" store/rebalance/acquisitions.rs \
  'around.nearest(reach)' 'around.nearest(0 * reach)' \
  sim protocol a_returning_holder_among_joiners
plant "Rare: stale rows travel ahead of the news of their age" store/store/messages.rs \
  'Some(it) == self.tag.extensions' 'it == it' \
  sim protocol stale_rows_do_not_travel_ahead
plant "Rare: leavers that all have to stay have forgotten each other" ring/membership/mod.rs \
  'if !self.has_departed() {' 'if true {' \
  sim protocol leavers_that_all_have_to_stay
plant "Rare: a restarted node takes leavers for its ring, and says nothing" ring/membership/joiner.rs \
  'role == Role::Returning;' 'true;' \
  sim protocol finds_only_leavers
plant "Rare: the only live contact is passed over for minutes" ring/membership/contacts.rs \
  'self.turn.wrapping_add(1)' 'random.usize(..1000)' \
  sim protocol its_one_live_contact
plant "Rare: an extension for one node lets in another that was away too long" store/model/timeline.rs \
  '> parted.number.saturating_sub(SLACK)' '> parted.number' \
  store lib about_to_go
plant "Rare: it lets in one that was far behind when it went" store/model/timeline.rs \
  'it.until >= needed_in' 'it.until >= epoch.max(needed_in)' \
  store lib far_behind_when_it_went
plant "Rare: a merge with a young ring hides how far collection had got" store/model/timeline.rs \
  'horizon.max(other.watermark(it.origin))' 'horizon' \
  store lib merge_with_a_young_ring
plant "Rare: no epoch begins once most of the ring has left a node that was away" store/gc/epochs.rs \
  'gossip.vouches_for_ring' 'false' \
  sim protocol most_of_it_has_left
plant "Rare: a newcomer vouches for a stale node" store/gc/epochs.rs \
  '&& !self.is_newcomer' '' \
  sim protocol a_newcomer_does_not_vouch
plant "Rare: a restarted node gives a stamp again" store/quorum/hybrid_clock.rs \
  'to_bytes(), run)' 'to_bytes(), run & 0)' \
  sim protocol gives_no_stamp_twice
plant "Rare: relayed copies double at each hop" core/node/relays.rs \
  'is_direct_until <= now' 'true' \
  core relays copies_are_ignored
exit "$missed"
