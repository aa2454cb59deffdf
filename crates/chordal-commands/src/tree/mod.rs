//! Every collection is a counted B+ tree, whose pages are rows. So an entry is found by its key or by
//! its rank in a few point reads, and never by a scan over the tombstones that a queue leaves.
//!
//! The root is in the collection's own row, which is all that a small one takes. A page is split when
//! it is too large, and freed when it is empty. Pages are never merged.

mod page;
mod pager;

use std::ops::Range;

use bytes::Bytes;
use foldhash::HashMap;
use prost::encoding::encode_varint;
use smallvec::SmallVec;

use self::page::{Child, Item, height, items, items_in, take_number};
pub(crate) use self::pager::Pager;
use self::pager::TreeId;

const ROOT: u64 = 0;
/// A longer value is apart, so that a change to its neighbours does not copy it.
const INLINE_BYTES: usize = 512;
/// A tree that has never had more pages than this is deleted on the spot.
const FEW_PAGES: u64 = 64;
/// What a way down the tree, and an entry that is read, count for as work.
const DESCENT_BYTES: usize = 384;
const ENTRY_BYTES: usize = 16;

/// The head of a collection is the first six of these as varints, and the root.
#[derive(Default)]
pub(crate) struct Tree {
    len: u64,
    /// Of its keys and values.
    bytes: u64,
    /// For its collection's own use. It is saved only with a change.
    pub note: u64,
    last_page: u64,
    id: TreeId,
    root: Bytes,
    /// Those that have changed. A command may change one many times, and writes it once.
    changed: HashMap<u64, Bytes>,
    is_changed: bool,
}

pub(crate) struct Entry {
    pub key: Bytes,
    pub value: Bytes,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Key(&'a [u8]),
    Rank(u64),
}

/// The way to an entry, or to where it would be.
pub(crate) struct Path {
    above: SmallVec<[Step; 4]>,
    leaf: Step,
    /// How many entries come before it.
    pub rank: u64,
}

struct Step {
    number: u64,
    page: Bytes,
    /// The items that are meant.
    span: Range<usize>,
}

/// Opening and saving.
impl Tree {
    pub fn open(head: Bytes) -> Tree {
        let mut rest = &head[..];
        let [len, bytes, note, last_page, revision, serial] =
            [(); 6].map(|()| take_number(&mut rest).unwrap_or(0));
        let (id, root) = (TreeId { revision, serial: serial as u32 }, head.slice_ref(rest));
        Tree { len, bytes, note, last_page, id, root, ..Tree::default() }
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Writes the pages that have changed, and returns the head. An empty tree has neither.
    pub fn save(self, pager: &mut Pager) -> Option<Vec<u8>> {
        let Tree { len, bytes, note, last_page, id, root, changed, .. } = self;
        let mut changed = SmallVec::<[_; 8]>::from_iter(changed);
        changed.sort_unstable_by_key(|(number, _)| *number);
        changed.iter().for_each(|(number, page)| pager.write(id, *number, page));
        let mut head = Vec::with_capacity(24 + root.len());
        for number in [len, bytes, note, last_page, id.revision, id.serial.into()] {
            encode_varint(number, &mut head);
        }
        head.extend_from_slice(&root);
        (len > 0).then_some(head)
    }

    /// Returns the head of another tree with the same entries.
    pub fn copy(&self, pager: &mut Pager) -> Option<Vec<u8>> {
        let mut copy = Tree { note: self.note, ..Tree::default() };
        for Entry { key, value } in self.entries(pager, 0..self.len) {
            let end = copy.seek_rank(pager, copy.len)?;
            copy.put_at(pager, end, &key, &value);
        }
        copy.save(pager)
    }

    /// Frees all its pages, in a time that does not depend on their number.
    pub fn discard(self, pager: &mut Pager) {
        match self.last_page {
            ..=FEW_PAGES => (1..=self.last_page).for_each(|it| pager.delete(self.id, it)),
            _ => pager.abandon(self.id),
        }
    }
}

/// Reading.
impl Tree {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// There is none if a page is missed, or the program is over its limits.
    pub fn seek(&self, pager: &mut Pager, key: &[u8]) -> Option<Path> {
        self.descend(pager, Target::Key(key))
    }

    pub fn seek_rank(&self, pager: &mut Pager, rank: u64) -> Option<Path> {
        self.descend(pager, Target::Rank(rank))
    }

    /// The value of the entry that is there.
    pub fn value_at(&self, pager: &mut Pager, path: &Path) -> Option<Bytes> {
        self.value_of(pager, &path.leaf.page, &path.leaf.item()?)
    }

    pub fn get(&self, pager: &mut Pager, key: &[u8]) -> Option<Bytes> {
        self.seek(pager, key).and_then(|path| self.value_at(pager, &path))
    }

    /// How many entries have a lower key.
    pub fn rank_of(&self, pager: &mut Pager, key: &[u8]) -> u64 {
        self.seek(pager, key).map_or(0, |it| it.rank)
    }

    pub fn entries(&self, pager: &mut Pager, ranks: Range<u64>) -> Vec<Entry> {
        let mut found =
            Vec::with_capacity(ranks.end.saturating_sub(ranks.start).min(1024) as usize);
        if !ranks.is_empty() && pager.spend(DESCENT_BYTES) {
            self.gather(pager, &self.root, ranks, &mut found);
        }
        found
    }

    /// It goes on past a page that is missed, so that all which are not at hand are read together.
    fn gather(&self, pager: &mut Pager, page: &Bytes, ranks: Range<u64>, found: &mut Vec<Entry>) {
        if height(page) == 0 {
            let before = found.len();
            for item in items(page).take(ranks.end as usize).skip(ranks.start as usize) {
                let value = self.value_of(pager, page, &item);
                found.extend(value.map(|value| Entry { key: page.slice_ref(item.key), value }));
            }
            pager.spend(ENTRY_BYTES * (found.len() - before));
            return;
        }
        let mut first = 0;
        for Child { entries, number } in items(page).map(|it| it.child()) {
            if first >= ranks.end {
                break;
            }
            if first + entries > ranks.start
                && let Some(child) = self.child_of(pager, page, number)
            {
                self.gather(
                    pager,
                    &child,
                    ranks.start.saturating_sub(first)..ranks.end - first,
                    found,
                );
            }
            first += entries;
        }
    }

    fn descend(&self, pager: &mut Pager, target: Target) -> Option<Path> {
        pager.spend(DESCENT_BYTES).then_some(())?;
        let (mut above, mut rank) = (SmallVec::new(), 0);
        let (mut number, mut page) = (ROOT, self.root.clone());
        while height(&page) > 0 {
            let mut children = items(&page);
            let mut chosen = children.next()?;
            for next in children {
                let passed = rank + chosen.child().entries;
                match target {
                    Target::Key(key) if key < next.key => break,
                    Target::Rank(wanted) if wanted < passed => break,
                    _ => (chosen, rank) = (next, passed),
                }
            }
            let (child, span) = (chosen.child().number, chosen.span);
            let below = self.child_of(pager, &page, child)?;
            above.push(Step { number, page: std::mem::replace(&mut page, below), span });
            number = child;
        }
        if page.is_empty() {
            page = Bytes::from_static(&[0]);
        }
        let mut span = page.len()..page.len();
        for item in items(&page) {
            span = match target {
                Target::Key(key) if key < item.key => item.span.start..item.span.start,
                Target::Key(key) if key == item.key => item.span,
                Target::Rank(wanted) if wanted == rank => item.span,
                _ => {
                    rank += 1;
                    continue;
                }
            };
            break;
        }
        Some(Path { above, leaf: Step { number, page, span }, rank })
    }

    fn child_of(&self, pager: &mut Pager, parent: &[u8], number: u64) -> Option<Bytes> {
        let page = self.changed.get(&number).cloned().or_else(|| pager.read(self.id, number));
        // Heights fall, so that no damage can make a circle.
        page.filter(|it| height(it) < height(parent))
    }

    fn value_of(&self, pager: &mut Pager, page: &Bytes, item: &Item) -> Option<Bytes> {
        match item.row() {
            Some(number) => pager.read(self.id, number),
            None => Some(page.slice_ref(item.value)),
        }
    }
}

/// Writing. A path is good until the next change.
impl Tree {
    /// Writes an entry, in place of the one that is there, if any.
    pub fn put_at(&mut self, pager: &mut Pager, path: Path, key: &[u8], value: &[u8]) {
        let mut item = Vec::with_capacity(24 + key.len() + value.len().min(INLINE_BYTES));
        if value.len() > INLINE_BYTES {
            let number = self.new_page(pager);
            pager.write(self.id, number, value);
            page::put_apart(&mut item, key, value.len(), number);
        } else {
            page::put_item(&mut item, key, value, false);
        }
        self.bytes += (key.len() + value.len()) as u64;
        pager.view.grow();
        self.splice(pager, path, item, 1);
    }

    pub fn put(&mut self, pager: &mut Pager, key: &[u8], value: &[u8]) {
        if let Some(path) = self.seek(pager, key) {
            self.put_at(pager, path, key, value);
        }
    }

    /// For a tree whose entries have no keys.
    pub fn insert(&mut self, pager: &mut Pager, rank: u64, value: &[u8]) {
        if let Some(mut path) = self.seek_rank(pager, rank) {
            path.leaf.span.end = path.leaf.span.start;
            self.put_at(pager, path, &[], value);
        }
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, pager: &mut Pager, key: &[u8]) -> bool {
        let path = self.seek(pager, key).filter(Path::has_entry);
        path.map(|path| self.splice(pager, path, Vec::new(), 0)).is_some()
    }

    pub fn remove_ranks(&mut self, pager: &mut Pager, ranks: Range<u64>) {
        let len_after = self.len.saturating_sub(ranks.end.saturating_sub(ranks.start));
        while self.len > len_after
            && let Some(mut path) = self.seek_rank(pager, ranks.start).filter(Path::has_entry)
        {
            let Step { page, span, .. } = &mut path.leaf;
            let doomed =
                items_in(page, span.start..page.len()).take((self.len - len_after) as usize);
            span.end = doomed.last().map_or(span.end, |it| it.span.end);
            self.splice(pager, path, Vec::new(), 0);
        }
    }

    /// Puts `items`, which are `added` entries, in place of those at the end of `path`.
    fn splice(&mut self, pager: &mut Pager, path: Path, mut items: Vec<u8>, added: u64) {
        let (Path { mut above, leaf: mut step, .. }, mut removed) = (path, 0);
        for old in items_in(&step.page, step.span.clone()) {
            if let Some(number) = old.row() {
                pager.delete(self.id, number);
            }
            self.bytes = self.bytes.saturating_sub(old.key.len() as u64 + old.value_bytes());
            removed += 1;
        }
        (self.len, self.is_changed) = ((self.len + added).saturating_sub(removed), true);
        loop {
            let Step { number, page, span } = step;
            let page = [&page[..span.start], &items, &page[span.end..]].concat();
            let Some(parent) = above.pop() else { return self.set_root(pager, page) };
            let Some(link) = parent.item() else { return };
            let entries = (link.child().entries + added).saturating_sub(removed);
            items.clear();
            self.settle(pager, link.key, Child { entries, number }, page, &mut items);
            if items == parent.page[parent.span.clone()] {
                return;
            }
            step = parent;
        }
    }

    /// Keeps a page, or its parts, or nothing if it is empty. Adds what its parent needs to `links`.
    fn settle(
        &mut self,
        pager: &mut Pager,
        key: &[u8],
        child: Child,
        page: Vec<u8>,
        links: &mut Vec<u8>,
    ) {
        if child.entries == 0 {
            self.free(pager, child.number);
        } else if let Some((middle, between)) = page::middle(&page, false) {
            let (first, second) = (page[..middle].to_vec(), [&page[..1], &page[middle..]].concat());
            for (key, number, half) in
                [(key, child.number, first), (between, self.new_page(pager), second)]
            {
                self.settle(
                    pager,
                    key,
                    Child { entries: page::entries(&half), number },
                    half,
                    links,
                );
            }
        } else {
            page::put_child(links, key, child);
            self.changed.insert(child.number, page.into());
        }
    }

    fn set_root(&mut self, pager: &mut Pager, mut page: Vec<u8>) {
        while page::middle(&page, true).is_some() {
            let mut links = vec![height(&page).saturating_add(1)];
            let child = Child { entries: self.len, number: self.new_page(pager) };
            self.settle(pager, &[], child, page, &mut links);
            page = links;
        }
        self.root = if self.len == 0 { Bytes::new() } else { page.into() };
        while height(&self.root) > 0 && items(&self.root).nth(1).is_none() {
            let number = items(&self.root).next().map_or(ROOT, |it| it.child().number);
            let Some(only_child) = self.child_of(pager, &self.root, number) else { return };
            self.root = only_child;
            self.free(pager, number);
        }
    }

    fn new_page(&mut self, pager: &mut Pager) -> u64 {
        if self.last_page == 0 {
            self.id = pager.new_id();
        }
        self.last_page += 1;
        self.last_page
    }

    fn free(&mut self, pager: &mut Pager, number: u64) {
        self.changed.remove(&number);
        pager.delete(self.id, number);
    }
}

impl Path {
    pub fn has_entry(&self) -> bool {
        !self.leaf.span.is_empty()
    }
}

impl Step {
    fn item(&self) -> Option<Item<'_>> {
        items_in(&self.page, self.span.clone()).next()
    }
}
