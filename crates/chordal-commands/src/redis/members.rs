//! What hashes, sets and sorted sets share: an entry for each member, in the order of the members' hashes.
//! So a hash is a cursor that stays good while members come and go, and a random rank is a fair draw.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::collection::Collection;
use super::database::{Args, Database, is};
use super::glob::Glob;
use super::listings::{ScanOptions, cursor, scanned};
use super::reply::{Answer, Reply, error, integer, syntax_error};
use crate::Kind;
use crate::tree::Entry;

/// An entry's key is this, the top 4 bytes of its member's XXH3-64, and the member. The byte leaves
/// room before them for a sorted set's other entries.
const BY_MEMBER: u8 = 1;
const PREFIX_BYTES: usize = 5;
/// The key of one of those is this, the score in 8 bytes, and the member.
const BY_SCORE: u8 = 0;
const SCORE_PREFIX_BYTES: usize = 9;
/// Redis returns a collection as small as this whole, whatever the cursor and the count.
pub(super) const SMALL: u64 = 128;

/// A member, and what it has with it.
pub(super) type Member = (Bytes, Bytes);

/// Puts members in order, and gives what is shown after each.
type Arrange = fn(Vec<Member>) -> Vec<(Bytes, Option<Bytes>)>;
/// The option that adds something to each member, and how that is shown.
type Extra = (&'static str, fn(Bytes) -> Reply);

pub(super) fn key_of(member: &[u8]) -> SmallVec<[u8; 64]> {
    let mut key = SmallVec::from_slice(&[BY_MEMBER]);
    key.extend_from_slice(&xxh3_64(member).to_be_bytes()[..PREFIX_BYTES - 1]);
    key.extend_from_slice(member);
    key
}

/// The key of a member's entry in a sorted set's order. `score` is the value of its other entry.
pub(super) fn key_by_score(score: &[u8], member: &[u8]) -> SmallVec<[u8; 64]> {
    let mut key = SmallVec::from_slice(&[BY_SCORE]);
    key.extend_from_slice(score);
    key.extend_from_slice(member);
    key
}

impl Collection<'_> {
    pub fn get(&self, database: &mut Database, member: &[u8]) -> Option<Bytes> {
        let value = self.tree.get(&mut database.pager, &key_of(member));
        value.filter(|value| !self.is_stale(database, member, value))
    }

    /// For a hash or a set.
    pub fn has(&self, database: &mut Database, member: &[u8]) -> bool {
        self.tree.seek(&mut database.pager, &key_of(member)).is_some_and(|it| it.has_entry())
    }

    pub fn members(&self, database: &mut Database) -> Vec<Member> {
        self.at_ranks(database, 0..self.len())
    }

    /// Those of a sorted set are in its order.
    pub fn at_ranks(&self, database: &mut Database, ranks: Range<u64>) -> Vec<Member> {
        self.tree.entries(&mut database.pager, ranks).into_iter().map(member_of).collect()
    }

    /// Whether a sorted set has this entry by hash, and none in its order.
    pub fn is_stale(&self, database: &mut Database, member: &[u8], value: &[u8]) -> bool {
        let mut ordered = || self.tree.seek(&mut database.pager, &key_by_score(value, member));
        self.stale() > 0 && ordered().is_some_and(|it| !it.has_entry())
    }

    /// Different ones, or if `count` is negative, that many with repeats.
    pub fn sample(&self, database: &mut Database, count: i64) -> Vec<Member> {
        let (len, wanted) = (self.len(), count.unsigned_abs());
        if len == 0 || (count > 0 && wanted >= len) {
            return self.members(database);
        }
        let (mut taken, mut members) = (BTreeSet::new(), Vec::new());
        // Floyd's algorithm, when there are to be no repeats.
        for left in (0..wanted).rev() {
            let highest = if count < 0 { len - 1 } else { len - 1 - left };
            let drawn = database.random.u64(..=highest);
            let rank = if count < 0 || taken.insert(drawn) { drawn } else { highest };
            taken.insert(rank);
            members.extend(self.at_ranks(database, rank..rank + 1));
            if !database.pager.spend(0) {
                break;
            }
        }
        members
    }

    /// About `count` members from `cursor` on, and the cursor of the rest, or 0.
    fn page(&self, database: &mut Database, cursor: u64, count: u64) -> (Vec<Member>, u64) {
        let Ok(hash) = u32::try_from(cursor) else { return (Vec::new(), 0) };
        let (from, len) = ([&[BY_MEMBER][..], &hash.to_be_bytes()].concat(), self.tree.len());
        let mut rank = self.tree.rank_of(&mut database.pager, &from);
        let (mut members, mut last_hash, mut bytes) = (Vec::new(), None, 0);
        while rank < len && database.pager.spend(0) {
            let end = len.min(rank + count.saturating_add(1).min(64));
            for entry in self.tree.entries(&mut database.pager, rank..end) {
                let hash = entry
                    .key
                    .get(1..)
                    .and_then(|it| it.first_chunk())
                    .map(|it| u32::from_be_bytes(*it));
                let is_full = members.len() as u64 >= count || bytes > 1 << 20;
                if std::mem::replace(&mut last_hash, hash) != hash && is_full {
                    return (members, hash.unwrap_or(0).into());
                }
                // Stale entries count too, so that a page among many of them ends.
                bytes += size_of::<Member>() + entry.key.len() + entry.value.len();
                members.extend(
                    Some(member_of(entry))
                        .filter(|(it, value)| !self.is_stale(database, it, value)),
                );
            }
            rank = end;
        }
        (members, 0)
    }
}

/// HSCAN, SSCAN or ZSCAN.
pub(super) fn scan(database: &mut Database, kind: Kind, args: Args, arrange: Arrange) -> Answer {
    let cursor = cursor(args[1])?;
    let collection = Collection::open(database, kind, args[0])?;
    if collection.is_empty() {
        return Ok(scanned(0, Vec::new()));
    }
    let options = ScanOptions::parse(&args[2..], false)?;
    let (members, next) = match collection.len() <= SMALL && collection.tree.bytes() < 1 << 20 {
        true => (collection.members(database), 0),
        false => collection.page(database, cursor, options.count),
    };
    let (mut glob, mut found) = (Glob::new(options.pattern), Vec::new());
    for (member, value) in arrange(members) {
        if glob.matches_in(database, &member)? {
            found.extend([member].into_iter().chain(value));
        }
    }
    Ok(scanned(next, found))
}

/// HRANDFIELD, SRANDMEMBER or ZRANDMEMBER.
pub(super) fn random(
    database: &mut Database,
    kind: Kind,
    args: Args,
    extra: Option<Extra>,
) -> Answer {
    if extra.is_none() && args.len() > 2 {
        return Err(syntax_error());
    }
    let count = args.get(1).map(|it| signed_count(it)).transpose()?;
    let show = match (args.get(2..), extra) {
        (None | Some([]), _) => None,
        (Some([word]), Some((option, show))) if is(word, option) => Some(show),
        _ => return Err(syntax_error()),
    };
    let collection = Collection::open(database, kind, args[0])?;
    let mut drawn = collection.sample(database, count.unwrap_or(1)).into_iter();
    Ok(match (count, show) {
        (None, _) => drawn.next().map_or(Reply::Nil, |(member, _)| Reply::Bulk(member)),
        (_, None) => Reply::Array(drawn.map(|(member, _)| Reply::Bulk(member)).collect()),
        (_, Some(show)) => {
            Reply::Pairs(drawn.map(|(it, with)| [Reply::Bulk(it), show(with)]).collect())
        }
    })
}

/// A number that can be negated.
pub(super) fn signed_count(digits: &[u8]) -> Answer<i64> {
    match integer(digits)? {
        i64::MIN => Err(error(format_args!(
            "value is out of range, value must between {} and {}",
            -i64::MAX,
            i64::MAX
        ))),
        number => Ok(number),
    }
}

fn member_of(Entry { key, value }: Entry) -> Member {
    match *key {
        [BY_SCORE, ..] if key.len() >= SCORE_PREFIX_BYTES => {
            (key.slice(SCORE_PREFIX_BYTES..), key.slice(1..SCORE_PREFIX_BYTES))
        }
        _ => (key.slice(PREFIX_BYTES.min(key.len())..), value),
    }
}
