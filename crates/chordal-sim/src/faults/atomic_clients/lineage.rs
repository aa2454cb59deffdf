//! What has been committed, by any node's account: one entry for each index, and one line of groups for
//! each position.

use std::collections::{BTreeMap, BTreeSet};

use chordal_core::atomic::{Entry, Group, GroupId, Span, VoterId};

use super::report::Tally;
use crate::oracle::Verdict;

#[derive(Default)]
pub(in crate::faults) struct Lineage {
    entries: BTreeMap<(GroupId, u64), Entry>,
    led_terms: BTreeSet<(GroupId, u64)>,
    /// Those that are not sealed, each with the index and the term of its last entry.
    running: BTreeMap<GroupId, (Group, Option<(u64, u64)>)>,
    /// Those that have been sealed since the ring last settled.
    lately_sealed: Vec<Group>,
    pub tally: Tally,
}

impl Lineage {
    pub fn elected(&mut self, group: GroupId, term: u64) -> Verdict {
        let is_first = self.led_terms.insert((group, term));
        if is_first {
            Ok(())
        } else {
            Err(format!("two leaders were elected in term {term} of {group:?}"))
        }
    }

    /// A group that was founded or forced takes over from whatever was there.
    pub fn began(&mut self, group: Group) {
        self.running.retain(|id, _| !id.span.overlaps(group.id.span));
        self.running.insert(group.id, (group, None));
    }

    /// Returns whether this is the first word of it.
    pub fn committed(&mut self, id: GroupId, index: u64, entry: Entry) -> Result<bool, String> {
        if let Some(known) = self.entries.get(&(id, index)) {
            let differs = || format!("two entries were committed at index {index} of {id:?}");
            return if *known == entry { Ok(false) } else { Err(differs()) };
        }
        let Some((group, last)) = self.running.get_mut(&id) else {
            return Err(format!(
                "{id:?} has committed index {index}, and is sealed or was never named"
            ));
        };
        if last.is_some_and(|(last, _)| index != last + 1) {
            return Err(format!("{id:?} has committed index {index} after {last:?}"));
        }
        self.tally.elections += u64::from(last.is_none_or(|(_, term)| term != entry.term()));
        *last = Some((index, entry.term()));
        if !entry.successors.is_empty() {
            self.lately_sealed.push(group.clone());
            self.running.remove(&id);
            self.running
                .extend(entry.successors.iter().map(|it| (it.id, (it.clone(), Some((index, 0))))));
            *if entry.successors.len() == 1 {
                &mut self.tally.moves
            } else {
                &mut self.tally.splits
            } += 1;
        }
        self.entries.insert((id, index), entry);
        Ok(true)
    }

    /// A span may stop only if its group has lost a majority of its disks, or two have gone while it moved.
    pub fn check_excused(&self, span: Span, lost: &BTreeSet<VoterId>) -> Verdict {
        let all = self.running.values().map(|(group, _)| group).chain(&self.lately_sealed);
        let line = Vec::from_iter(all.filter(|group| group.id.span.overlaps(span)));
        let lost_in = |group: &Group| lost.iter().filter(|it| group.has(**it)).count();
        let lost_in_all = lost.iter().filter(|it| line.iter().any(|group| group.has(**it))).count();
        let is_excused = line.iter().any(|it| 2 * lost_in(it) >= it.voters.len())
            || (line.len() > 1 && lost_in_all > 1);
        if is_excused {
            Ok(())
        } else {
            Err(format!("{} has stopped, though it has the disks: {line:?}", span.arc()))
        }
    }

    pub fn settled(&mut self) {
        self.lately_sealed.clear();
    }
}
