//! Making do on a disk that has no room for a merge, which needs a second copy of all its tables.
//!
//! One table is written again beside itself, and renamed over the old file. It keeps its id and its
//! place in the tree, so the tree's list of tables does not change, and a crash leaves one or the other.

use std::fs;

use chordal_core::Row;
use lsm_tree::table::Writer;
use lsm_tree::{AbstractTree, AnyTree, InternalValue, Table, TableId, ValueType};

use super::common::{
    COMPRESSION, COUNT_ROW, TABLES_FOLDER, describe, draft_path, former_path, remove_draft,
    remove_former,
};
use super::snapshot::{Snapshot, newest_in};
use super::tree::Tables;
use crate::disk::directory::sync_names;
use crate::disk::errors::{Fallible, of_io};

/// A table is rewritten if at least one part in this many of it is dead.
const WORTHWHILE_SHARE: u64 = 8;

type Entry = lsm_tree::Result<InternalValue>;

impl Tables {
    /// The newest first.
    pub fn ids(&self) -> Vec<TableId> {
        self.published.read().runs.iter().flatten().map(Table::id).collect()
    }

    /// Rewrites a table without its dead rows, if that is worthwhile and the rest fit in `room`.
    /// Returns whether it did.
    pub fn vacuum(&self, id: TableId, room: u64) -> Fallible<bool> {
        let mut tree = self.exclusive();
        let Snapshot { runs, .. } = Snapshot::of(&tree);
        let found = runs.iter().enumerate().find_map(|(index, run)| {
            Some((run.iter().find(|it| it.id() == id)?, &runs[..index], &runs[index + 1..]))
        });
        let Some((table, newer, older)) = found else { return Ok(false) };
        let judge = |entry: Entry| {
            let entry = entry?;
            let key = &entry.key.user_key;
            let is_live = newest_in(newer, key)?.is_none()
                && (!entry.is_tombstone() || newest_in(older, key)?.is_some());
            lsm_tree::Result::Ok((entry, is_live))
        };

        let (mut bytes, mut live_bytes) = (0, 0);
        for judged in table.iter().map(judge) {
            let (entry, is_live) = judged.map_err(describe)?;
            let size = (entry.key.user_key.len() + entry.value.len()) as u64;
            bytes += size;
            live_bytes += if is_live { size } else { 0 };
        }
        let is_stub = table.metadata.item_count == 1 && table.tombstone_count() == 1;
        // Nothing tells how well the live rows compress.
        let needed = live_bytes.min(table.metadata.file_size);
        if is_stub || (bytes - live_bytes) * WORTHWHILE_SHARE < bytes || needed > room {
            return Ok(false);
        }

        let live = table.iter().map(judge).filter_map(|judged| {
            judged.map(|(entry, is_live)| is_live.then_some(entry)).transpose()
        });
        // A table cannot be empty, and a tombstone for a dead row changes nothing.
        let last_key = table.metadata.key_range.max().clone();
        let stub = InternalValue::new_tombstone(last_key, table.global_seqno());
        self.rewrite(&mut tree, table, live.chain((live_bytes == 0).then_some(Ok(stub))))?;
        Ok(true)
    }

    /// Like [`Tables::add`], but into the table of the last checkpoint if that is shorter than
    /// `max_bytes`, so that there are no more tables to merge than before.
    pub fn fold_in<'a>(
        &self,
        last_batch: u64,
        rows: impl Iterator<Item = Row<'a>>,
        max_bytes: u64,
    ) -> Fallible {
        let mut tree = self.exclusive();
        let newest = tree.current_version().l0().iter().next().map(|run| run.to_vec());
        let is_fit = |table: &Table| {
            table.metadata.key_range.contains_key(COUNT_ROW) && table.metadata.file_size < max_bytes
        };
        let table = match newest.as_deref() {
            Some([table]) if is_fit(table) => table,
            _ => {
                drop((tree, newest));
                return self.add(last_batch, rows);
            }
        };
        let entry = |(key, value): Row<'_>| {
            let kind = if value.is_some() { ValueType::Value } else { ValueType::Tombstone };
            let seqno = table.get_highest_seqno();
            InternalValue::from_components(key, value.unwrap_or_default(), seqno, kind)
        };
        let count = entry((COUNT_ROW, Some(&last_batch.to_be_bytes())));
        let new = std::iter::once(count).chain(rows.map(entry));
        self.rewrite(&mut tree, table, overwrite(table.iter(), new))
    }

    fn rewrite(
        &self,
        tree: &mut AnyTree,
        table: &Table,
        entries: impl Iterator<Item = Entry>,
    ) -> Fallible {
        let draft = draft_path(&self.path);
        let write = || {
            let mut writer = Writer::new(draft.clone(), table.id(), 0)?
                .use_data_block_compression(COMPRESSION)
                .use_partitioned_index()
                .use_partitioned_filter();
            for entry in entries {
                let mut entry = entry?;
                // The tree adds that to every entry as it reads it.
                entry.key.seqno = entry.key.seqno.saturating_sub(table.global_seqno());
                writer.write(entry)?;
            }
            writer.finish()
        };
        write().map_err(describe).inspect_err(|_| remove_draft(&self.path))?;
        let former = former_path(&self.path);
        // Where there are no hard links, making room matters more than the way back.
        let kept = fs::hard_link(&*table.path, &former);
        let rename = || fs::rename(&draft, &*table.path).map_err(of_io);
        let undo = || {
            if let Err(why) = kept.and_then(|()| fs::rename(&former, &*table.path)) {
                tracing::error!("{:?} cannot be put back, so restart the node: {why}", table.path);
            }
        };
        let reopened = self.reopen(tree, rename, undo);
        remove_draft(&self.path);
        remove_former(&self.path);
        reopened?;
        sync_names(&self.path.join(TABLES_FOLDER)).map_err(of_io)
    }
}

/// Both in order. Where they have the same key, only the `new`.
fn overwrite(
    old: impl Iterator<Item = Entry>,
    new: impl Iterator<Item = InternalValue>,
) -> impl Iterator<Item = Entry> {
    let (mut old, mut new) = (old.peekable(), new.peekable());
    std::iter::from_fn(move || {
        let first = match old.peek() {
            Some(Ok(entry)) => new.next_if(|it| it.key.user_key <= entry.key.user_key),
            Some(Err(_)) => None,
            None => new.next(),
        };
        let Some(first) = first else { return old.next() };
        old.next_if(|it| it.as_ref().is_ok_and(|it| it.key.user_key == first.key.user_key));
        Some(Ok(first))
    })
}
