//! Koorde (Kaashoek and Karger, 2003): Chord's ring, with a de Bruijn graph in place of fingers.
//!
//! Shifting a key's digits into an id, one by one, turns that id into the key. A lookup follows such an
//! *imaginary* id. The node just before it knows the nodes around eight times its own id, which is where
//! the next shift leads. So a table of constant size finds any key in about log8 N shifts.

use chordal::routing::{CustomRouting, RoutingTable, Step, Vicinity};
use chordal::{Id, Peer};

/// The bits in a digit.
const DIGIT: u32 = 3;

pub fn routing() -> CustomRouting {
    CustomRouting::new("koorde", Koorde::default)
}

#[derive(Default)]
struct Koorde {
    /// The last node before eight times this one's id, and those after it.
    de_bruijn: Vec<Peer>,
}

/// How far a lookup has got. It travels in the memo.
struct Walk {
    imaginary: u64,
    /// How many of the key's digits are yet to be shifted in.
    left: u32,
}

impl RoutingTable for Koorde {
    fn wanted(&mut self, here: &Vicinity) -> Vec<Id> {
        vec![Id::from_number(number(here.node) << DIGIT, 64)]
    }

    fn found(&mut self, _: &Vicinity, _: Id, owner: &Vicinity) {
        let before = owner.predecessors.iter().take(1);
        self.de_bruijn = before.chain([owner.node]).chain(owner.successors).cloned().collect();
    }

    fn next_hop(&self, here: &Vicinity, step: &mut Step) -> Option<Peer> {
        let (me, key) = (number(here.node), step.target.to_number(64));
        let gap = number(here.successors.iter().find(|it| step.allows(it))?).wrapping_sub(me);
        let mut walk = Walk::read(step.memo).unwrap_or_else(|| Walk::begin(me, gap, key));
        let left = walk.left;
        while walk.left > 0 && distance(me, walk.imaginary) < gap {
            walk.shift(key);
        }
        walk.write(step.memo);
        // A node that has just joined has no table, but its predecessor's still covers its ids.
        if walk.left < left && self.de_bruijn.is_empty() {
            return here.predecessors.iter().find(|it| step.allows(it)).cloned();
        }

        let known = || self.known(here).filter(|it| *it != here.node && step.allows(it));
        let ahead_by = |peer: &&Peer| number(peer).wrapping_sub(walk.imaginary);
        let behind_by = |peer: &&Peer| distance(number(peer), walk.imaginary);
        let (before, after) = (known().min_by_key(behind_by)?, known().min_by_key(ahead_by)?);
        // A stale table may have no node just before the id. It is then quicker to come from behind it.
        let is_stale =
            ahead_by(&after) < behind_by(&before) / 64 && ahead_by(&after) < ahead_by(&here.node);
        Some(if is_stale { after } else { before }.clone())
    }

    fn forget(&mut self, peer: &Peer) {
        self.de_bruijn.retain(|it| it != peer);
    }

    fn entries(&self, here: &Vicinity) -> Vec<Peer> {
        self.known(here).cloned().collect()
    }
}

impl Koorde {
    fn known<'a>(&'a self, here: &Vicinity<'a>) -> impl Iterator<Item = &'a Peer> + use<'a> {
        self.de_bruijn.iter().chain(here.successors).chain(here.predecessors)
    }
}

impl Walk {
    /// Any id between a node and its successor will do, so it takes one that ends with the key's first digits.
    fn begin(me: u64, gap: u64, key: u64) -> Walk {
        let left = (gap.leading_zeros() + 1).div_ceil(DIGIT).min(63 / DIGIT);
        let (ending, mask) = (key >> (left * DIGIT), u64::MAX >> (left * DIGIT));
        Walk { imaginary: me.wrapping_add(1).wrapping_add(distance(me, ending) & mask), left }
    }

    fn shift(&mut self, key: u64) {
        self.left -= 1;
        self.imaginary =
            self.imaginary << DIGIT | (key >> (self.left * DIGIT)) & ((1 << DIGIT) - 1);
    }

    fn read(memo: &[u8]) -> Option<Walk> {
        let (imaginary, &[left]) = memo.split_first_chunk()? else { return None };
        let walk = Walk { imaginary: u64::from_be_bytes(*imaginary), left: left.into() };
        (walk.left <= 63 / DIGIT).then_some(walk)
    }

    fn write(&self, memo: &mut Vec<u8>) {
        memo.clear();
        memo.extend(self.imaginary.to_be_bytes().into_iter().chain([self.left as u8]));
    }
}

/// The top 64 bits of an id are plenty.
fn number(peer: &Peer) -> u64 {
    peer.id.to_number(64)
}

/// How many ids lie strictly between the two, going clockwise.
fn distance(from: u64, to: u64) -> u64 {
    to.wrapping_sub(from).wrapping_sub(1)
}
