//! A page is its height in a byte, with 0 for a leaf, and then items. An item is the length of its key,
//! twice the length of its value, the key and the value. If that second number is odd, the value is
//! *apart*, in a row of its own, and the item has only its length and that row's number. Numbers are varints.
//!
//! Above the leaves, an item stands for a child. Its key is no higher than any in that child, and above
//! all in the one before; that of a page's first item means nothing. Its value is the number of entries
//! under the child, and the child's number.

use std::ops::Range;

use prost::encoding::{decode_varint, encode_varint};

/// Every write copies and logs a page of each level, so they are small.
const PAGE_BYTES: usize = 1 << 10;
/// A command on many members of a large collection writes a leaf for each. So a leaf with keys is
/// also too large if it has over this many bytes and entries, unless it is the root.
const KEYED_LEAF: (usize, usize) = (256, 10);

#[derive(Clone)]
pub(super) struct Item<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    is_apart: bool,
    /// Where it is in its page.
    pub span: Range<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Child {
    pub entries: u64,
    pub number: u64,
}

pub(super) fn height(page: &[u8]) -> u8 {
    page.first().copied().unwrap_or(0)
}

/// As many as are well formed.
pub(super) fn items(page: &[u8]) -> impl Iterator<Item = Item<'_>> {
    items_in(page, 1..page.len())
}

#[inline]
pub(super) fn items_in(page: &[u8], span: Range<usize>) -> impl Iterator<Item = Item<'_>> {
    let mut rest = page.get(span.clone()).unwrap_or_default();
    std::iter::from_fn(move || {
        let start = span.end - rest.len();
        let (key_bytes, marked) = (take_number(&mut rest)?, take_number(&mut rest)?);
        let key = rest.split_off(..key_bytes as usize)?;
        let value = rest.split_off(..(marked / 2) as usize)?;
        Some(Item { key, value, is_apart: marked % 2 == 1, span: start..span.end - rest.len() })
    })
}

pub(super) fn put_item(out: &mut Vec<u8>, key: &[u8], value: &[u8], is_apart: bool) {
    encode_varint(key.len() as u64, out);
    encode_varint(2 * value.len() as u64 + u64::from(is_apart), out);
    out.extend_from_slice(key);
    out.extend_from_slice(value);
}

pub(super) fn put_child(out: &mut Vec<u8>, key: &[u8], child: Child) {
    put_numbers(out, key, [child.entries, child.number], false);
}

pub(super) fn put_apart(out: &mut Vec<u8>, key: &[u8], bytes: usize, number: u64) {
    put_numbers(out, key, [bytes as u64, number], true);
}

fn put_numbers(out: &mut Vec<u8>, key: &[u8], numbers: [u64; 2], is_apart: bool) {
    let mut value = [0; 20];
    let mut room = &mut value[..];
    numbers.into_iter().for_each(|it| encode_varint(it, &mut room));
    let length = 20 - room.len();
    put_item(out, key, &value[..length], is_apart);
}

/// How many entries there are in or under it.
pub(super) fn entries(page: &[u8]) -> u64 {
    items(page).map(|it| if height(page) == 0 { 1 } else { it.child().entries }).sum()
}

/// If it is too large: where its second half begins, and a key that tells the halves apart.
pub(super) fn middle(page: &[u8], is_root: bool) -> Option<(usize, &[u8])> {
    let is_long_leaf = !is_root && height(page) == 0 && page.len() > KEYED_LEAF.0;
    let has_many_keys = || items(page).nth(KEYED_LEAF.1).is_some_and(|it| !it.key.is_empty());
    if page.len() <= PAGE_BYTES && !(is_long_leaf && has_many_keys()) {
        return None;
    }
    // With two children in each half, a tree stays shallow however long its keys are.
    let (items, fewest) = (Vec::from_iter(items(page)), if height(page) == 0 { 1 } else { 2 });
    let last = items.len().checked_sub(fewest).filter(|it| *it >= fewest)?;
    let place = items.partition_point(|it| it.span.start < page.len() / 2).clamp(fewest, last);
    let (before, Item { key, span, .. }) = (items[place - 1].key, &items[place]);
    let shared = before.iter().zip(*key).take_while(|(a, b)| a == b).count();
    Some((span.start, if height(page) == 0 { key.get(..=shared).unwrap_or(key) } else { key }))
}

#[inline]
pub(super) fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    match **bytes {
        [small @ ..128, ..] => bytes.split_off_first().map(|_| small.into()),
        [] => None,
        _ => decode_varint(bytes).ok(),
    }
}

impl Item<'_> {
    #[inline]
    pub fn child(&self) -> Child {
        let [entries, number] = self.numbers();
        Child { entries, number }
    }

    /// The number of the row that has its value, if that is apart.
    pub fn row(&self) -> Option<u64> {
        self.is_apart.then(|| self.numbers()[1])
    }

    pub fn value_bytes(&self) -> u64 {
        if self.is_apart { self.numbers()[0] } else { self.value.len() as u64 }
    }

    #[inline]
    fn numbers(&self) -> [u64; 2] {
        let mut value = self.value;
        [(); 2].map(|()| take_number(&mut value).unwrap_or(0))
    }
}
