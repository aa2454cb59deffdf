//! The members of the keys, and the translation between histories and the client protocol.

use std::collections::BTreeMap;

use bytes::Bytes;
use chordal_core::client::{self, Change, Get, Listing, Operation, Renew, Scan};
use chordal_core::{Fingerprint, Id, Position, Record};

use super::history::{Action, Lifetime, Set, Standing, VALUES, Values, Version, key_name};
use crate::host::{true_time_of, wall_ms_at};

/// The key that may be a large set.
const LARGE_KEY: usize = 0;

pub(super) struct Catalogue {
    small: Vec<Bytes>,
    large: Vec<Bytes>,
    /// How many entries a read asks for at a time.
    page_entries: Option<u32>,
}

impl Catalogue {
    /// In the large set, each value stands for `count` members of `bytes` each.
    pub fn new(count: usize, bytes: usize, page_entries: Option<u32>) -> Catalogue {
        let members = |count: usize, bytes: usize| {
            (0..count * VALUES.len()).map(|member| format!("{member:<bytes$}").into()).collect()
        };
        Catalogue { small: members(1, 1), large: members(count, bytes), page_entries }
    }

    pub fn size_of(&self, key: usize) -> usize {
        self.members(key).len()
    }

    /// The request for the page of `action` that begins at `from`.
    pub fn operation(&self, key: usize, action: Action, from: Option<Position>) -> Operation {
        let members = |values: Values| {
            let all = self.members(key).iter().enumerate();
            all.filter(|(member, _)| values.have(*member)).map(|(_, it)| it.clone()).collect()
        };
        let key = Bytes::from(key_name(key));
        let change = Change { key: key.clone(), wants_stamp: true, ..Change::default() };
        match action {
            Action::Insert(values, lifetime) | Action::Set(values, lifetime) => {
                let lifetime = match lifetime {
                    Lifetime::Permanent => None,
                    Lifetime::For(ttl) => Some(client::Lifetime::TtlMs(ttl.as_millis() as u64)),
                    Lifetime::Until(time) => Some(client::Lifetime::ExpiresAtMs(wall_ms_at(time))),
                };
                let clear = matches!(action, Action::Set(..));
                Operation::Change(Change { insert: members(values), lifetime, clear, ..change })
            }
            Action::Remove(values) => {
                Operation::Change(Change { remove: members(values), ..change })
            }
            Action::Delete => Operation::Change(Change { clear: true, ..change }),
            Action::Renew(ttl) => {
                Operation::Renew(Renew { key, from, ttl_ms: ttl.map(|it| it.as_millis() as u64) })
            }
            Action::Get | Action::GetOneCopy | Action::FinalGet => {
                let one_copy = action == Action::GetOneCopy;
                Operation::Get(Get {
                    key,
                    from,
                    one_copy,
                    at_most: self.page_entries,
                    ..Get::default()
                })
            }
            Action::Scan { keys_only } => {
                Operation::Scan(Scan { from, prefix: Some(key), keys_only, local: false })
            }
            Action::Lookup => Operation::Lookup(Id::of(&key)),
            Action::Status => Operation::Status,
            Action::Repair => Operation::Repair,
            Action::FixFingers => Operation::FixFingers,
        }
    }

    /// What the raw pages of a key say of each member, stamps and tombstones included.
    pub fn versions(&self, key: usize, pages: &[Record]) -> Vec<Version> {
        let cleared = pages.iter().filter_map(|page| page.cleared).max().unwrap_or_default();
        let entries: BTreeMap<_, _> =
            pages.iter().flat_map(|page| &page.entries).map(|it| (it.fingerprint, it)).collect();
        let version = |member: &Bytes| match entries.get(&Fingerprint::of(member)) {
            Some(entry) => Version {
                standing: entry
                    .value
                    .as_ref()
                    .map_or(Standing::Absent, |_| present(entry.expires_at_ms)),
                stamp: entry.stamp,
            },
            None => Version { standing: Standing::Absent, stamp: cleared },
        };
        self.members(key).iter().map(version).collect()
    }

    pub fn members(&self, key: usize) -> &[Bytes] {
        if key == LARGE_KEY { &self.large } else { &self.small }
    }
}

/// The place of a member in its set.
pub(super) fn place_of(member: &[u8]) -> usize {
    let digits = member.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0'))
}

/// Enters those of a set's `members` that are on one page.
pub(super) fn enter(set: &mut Set, members: &[Bytes], page: &Listing) {
    for value in page.sets.iter().flat_map(|set| &set.values) {
        let place = place_of(&value.bytes);
        assert_eq!(members.get(place), Some(&value.bytes), "a read gave what nobody wrote");
        set[place] = present(value.expires_at_ms);
    }
}

fn present(expires_at_ms: Option<u64>) -> Standing {
    expires_at_ms.map_or(Standing::Permanent, |ms| Standing::ExpiresAt(true_time_of(ms)))
}
