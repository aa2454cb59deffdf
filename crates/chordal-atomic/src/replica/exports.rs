//! Serving a copy. It bears the checkpoint of its start, and writes go on between its pages. The receiver
//! replays the log from that checkpoint, which makes all of its rows right.

use std::time::Duration;

use chordal_ring::Time;
use chordal_store::{Disk, Fallible};

use super::state::State;
use crate::VoterId;
use crate::disk::layout;
use crate::disk::scan::Scan;
use crate::model::entry::{Checkpoint, Index, Term, pack_row};
use crate::model::sessions::Receipts;
use crate::protocol::env::Env;
use crate::protocol::messages::{Cursor, Fetch, Kind, Page};
use crate::protocol::outbox::Outbox;

/// A copy that nobody has asked for in this long is over.
const LIFETIME: Duration = Duration::from_secs(20);

/// At most one for each receiver.
#[derive(Default)]
pub(super) struct Exports(Vec<Export>);

struct Export {
    to: VoterId,
    token: u64,
    checkpoint: Checkpoint,
    receipts: Vec<Receipts>,
    /// The page that is asked for, and not yet sent.
    wanted: Option<Option<Cursor>>,
    scan: Scan,
    until: Time,
}

impl Exports {
    /// Returns false if the fetch goes on with a copy that is no longer here.
    pub fn ask(
        &mut self,
        env: &Env,
        state: &State,
        checkpoint: Checkpoint,
        to: VoterId,
        fetch: Fetch,
    ) -> bool {
        let Fetch { token, cursor, .. } = fetch;
        if cursor.is_none() && !self.0.iter().any(|it| it.token == token) {
            self.0.retain(|it| it.to != to);
            let receipts = state.sessions.receipts().cloned().collect();
            self.0.push(Export {
                to,
                token,
                checkpoint,
                receipts,
                wanted: None,
                scan: Scan::default(),
                until: env.now,
            });
        }
        let fits = |it: &&mut Export| {
            it.token == token && cursor.as_ref().is_none_or(|at| at.index == it.checkpoint.index)
        };
        let Some(export) = self.0.iter_mut().find(fits) else { return false };
        (export.wanted, export.until) = (Some(cursor), env.now + LIFETIME);
        true
    }

    /// Sends the pages that have been asked for, and are ready.
    pub fn advance(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        disk: &mut Disk,
        state: &State,
        term: Term,
    ) -> Fallible {
        self.0.retain(|it| it.until > env.now);
        for export in &mut self.0 {
            if let Some(cursor) = export.wanted.take() {
                match export.page(env, disk, state, cursor.clone())? {
                    Some(page) => out.send(export.to, Kind::Page(Box::new(Page { term, ..page }))),
                    None => export.wanted = Some(cursor),
                }
            }
        }
        Ok(())
    }

    pub fn is_scanning(&self) -> bool {
        self.0.iter().any(|it| it.wanted.is_some())
    }

    /// Some receiver will need the entries after this one.
    pub fn earliest(&self) -> Option<Index> {
        self.0.iter().map(|it| it.checkpoint.index).min()
    }
}

impl Export {
    /// The receipts come first, and then the rows.
    fn page(
        &mut self,
        env: &Env,
        disk: &mut Disk,
        state: &State,
        cursor: Option<Cursor>,
    ) -> Fallible<Option<Page>> {
        let mut next =
            cursor.clone().unwrap_or(Cursor { index: self.checkpoint.index, ..Cursor::default() });
        let checkpoint = cursor.is_none().then(|| self.checkpoint.clone());
        let mut page = Page { token: self.token, cursor, checkpoint, ..Page::default() };
        let mut room = env.timing().page_bytes;
        for receipts in self.receipts.iter().skip(next.receipts as usize) {
            room = room.saturating_sub(size_of::<Receipts>() + receipts.answers.len());
            page.receipts.push(receipts.clone());
            next.receipts += 1;
            if room == 0 {
                return Ok(Some(Page { next: Some(next), ..page }));
            }
        }
        let (first, until) = layout::data_of(state.shelf, self.checkpoint.span());
        let from = first.max(layout::data(state.shelf, &next.row).to_vec().into());
        let Some(found) = self.scan.page(disk, &(from, until), room)? else { return Ok(None) };
        let mut rows = Vec::new();
        found
            .rows
            .iter()
            .for_each(|(key, value)| pack_row(&mut rows, &layout::name_in(key), Some(value)));
        let next = found.next.map(|key| Cursor { row: layout::name_in(&key), ..next });
        Ok(Some(Page { rows: rows.into(), next, ..page }))
    }
}
