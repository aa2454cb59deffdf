//! A read, from the coordinator's side: one page of a key, or of the whole ring.

use std::collections::BTreeMap;

use bytes::Bytes;
use chordal_ring::{Id, Peer, Token};

use super::page_budget::HUGE_PAGE_BYTES;
use super::replica_set::ReplicaSet;
use super::replica_side::{self, OwnCopy};
use super::responses::Pages;
use super::writing::Writing;
use crate::client::{Get, Listing, Receipt, Renew, Reply, Scan};
use crate::data_messages::{Read, ReadRepair};
use crate::limits::{self, TooLarge};
use crate::model::page::{Detail, Pager};
use crate::model::placement::SetId;
use crate::protocol::env::Env;
use crate::protocol::outbox::Outbox;
use crate::replica::Replica;
use crate::rows::{layout, listing};
use crate::{Fallible, Omission, Page, Position, Record, RehearsalId, Segment};

pub(super) struct Reading {
    from: Position,
    scope: Scope,
    detail: Detail,
    /// Whether a quorum has differed over what it left out.
    had_digest_mismatch: bool,
    own: Option<OwnCopy>,
    /// Whether it has waited for the rows of the coordinator's own copy.
    has_waited: bool,
    /// The digest of the coordinator's own copy, while that counts as a response.
    known: Option<u64>,
}

enum Scope {
    Key {
        one_copy: bool,
        raw: bool,
    },
    Ring {
        prefix: Option<Bytes>,
    },
    /// The first half of a renewal, which gives what it reads this lifetime.
    Renewal {
        expires_at_ms: Option<u64>,
    },
}

pub(super) enum Conclusion {
    Reply(Reply),
    Write(Writing),
    AskAgain,
}

impl Reading {
    pub fn of_key(get: Get) -> Result<Reading, TooLarge> {
        limits::check_key(&get.key)?;
        let scope = Scope::Key { one_copy: get.one_copy, raw: get.raw };
        let fingerprint = get.from.map(|from| from.fingerprint).unwrap_or_default();
        let from = Position { id: Id::of(&get.key), key: get.key, fingerprint };
        let may_omit = match (get.raw, get.blank) {
            (true, _) => Omission::Nothing,
            (false, false) => Omission::Tombstones,
            (false, true) => Omission::Everything,
        };
        Ok(Reading::new(from, scope, Detail { at_most: get.at_most, blank: get.blank, may_omit }))
    }

    /// That of a [`PlainRead`](super::plain_read::PlainRead).
    pub fn plain(from: Position, own: Option<OwnCopy>) -> Reading {
        let detail = Detail { may_omit: Omission::Tombstones, ..Detail::default() };
        Reading { own, ..Reading::new(from, Scope::Key { one_copy: false, raw: false }, detail) }
    }

    fn new(from: Position, scope: Scope, detail: Detail) -> Reading {
        let (had_digest_mismatch, own, has_waited, known) = Default::default();
        Reading { from, scope, detail, had_digest_mismatch, own, has_waited, known }
    }

    pub fn for_renewal(env: &Env, renew: Renew) -> Result<Reading, TooLarge> {
        let expires_at_ms = renew.ttl_ms.map(|ttl_ms| env.wall_ms().saturating_add(ttl_ms));
        limits::check_expiry(expires_at_ms)?;
        let reading = Reading::of_key(Get { key: renew.key, from: renew.from, ..Get::default() })?;
        Ok(Reading { scope: Scope::Renewal { expires_at_ms }, ..reading })
    }

    pub fn of_ring(scan: Scan) -> Result<Reading, TooLarge> {
        limits::check_key(scan.prefix.as_deref().unwrap_or_default())?;
        let from = scan.from.unwrap_or(Position::start_of(Id::ZERO));
        let detail = Detail { blank: scan.keys_only, ..Detail::default() };
        Ok(Reading::new(from, Scope::Ring { prefix: scan.prefix }, detail))
    }

    /// As far as the coordinator's own head tells.
    pub fn is_huge(&self, replica: &Replica) -> Fallible<bool> {
        Ok(!self.detail.blank && replica.rows.blob_bytes_at_hand(&self.from)? > HUGE_PAGE_BYTES)
    }

    pub fn read_own_copy(&mut self, env: &Env, replica: &Replica) -> Fallible {
        self.own = replica_side::own_copy(env, replica, &self.from, self.detail)?;
        Ok(())
    }

    /// The rehearsal to wait for, once, if the coordinator's own copy lacks no more than that. With
    /// its own copy in hand it can ask the others for a digest, and not for a page.
    pub fn rehearse_own_copy(
        &mut self,
        env: &Env,
        replica: &mut Replica,
    ) -> Fallible<Option<RehearsalId>> {
        let Position { id, key, .. } = &self.from;
        let may_wait = self.own.is_none()
            && replica.covered_in(*id).is_some()
            && replica.disk().is_at_hand(&layout::head(*id, key))
            && !std::mem::replace(&mut self.has_waited, true);
        if may_wait {
            replica.rows.rehearse_page_of_key(env.now, &self.from, self.detail)
        } else {
            Ok(None)
        }
    }

    pub fn bytes(&self) -> usize {
        self.from.key.len() + self.own.as_ref().map_or(0, |own| own.page.bytes())
    }

    /// The reply, if the coordinator's own copy is known to be right.
    pub fn reply_from_own(&mut self, env: &Env) -> Option<Reply> {
        self.own.take().map(|own| self.reply(env, None, own.page))
    }

    /// The coordinator's own response, if it has one as a member of `set`.
    pub fn take_own_page(&mut self, set: SetId) -> Option<Box<Page>> {
        let own = self.own.take().filter(|own| own.set == set);
        self.known = own.as_ref().map(|own| own.digest);
        own.map(|own| Box::new(own.page))
    }

    pub fn target(&self) -> Id {
        self.from.id
    }

    pub fn wants_one_copy(&self) -> bool {
        matches!(self.scope, Scope::Key { one_copy: true, .. })
    }

    pub fn question(&self, token: Token, set: &ReplicaSet) -> Read {
        let prefix = match &self.scope {
            Scope::Key { .. } | Scope::Renewal { .. } => None,
            Scope::Ring { prefix } => prefix.clone(),
        };
        let (from, through, known) = (self.from.clone(), self.through(&set.segment), self.known);
        let Detail { at_most, blank, may_omit } = self.detail;
        Read { token, set: set.id, from, through, prefix, blank, known, at_most, may_omit }
    }

    /// Merges the replicas' pages, sends each what it lacked, and returns what comes of that.
    pub fn conclude(
        &mut self,
        env: &Env,
        out: &mut Outbox,
        segment: &Segment,
        mut pages: Pages<'_>,
    ) -> Conclusion {
        let omitted = pages.first().and_then(|(_, page)| page.omitted);
        if pages.iter().any(|(_, page)| page.omitted != omitted) {
            self.omit_less();
            return Conclusion::AskAgain;
        }
        let page = if pages.windows(2).all(|pair| pair[0].1 == pair[1].1) {
            pages.pop().map(|(_, page)| *page).unwrap_or_default()
        } else {
            let merged = merge(pages.iter().map(|(_, page)| &**page));
            for (replica, theirs) in pages.iter().filter(|_| !self.detail.blank) {
                self.read_repair(out, replica, theirs, &merged);
            }
            Page { omitted, ..merged }
        };
        match self.scope {
            Scope::Renewal { expires_at_ms } => {
                let idle = Receipt { next: page.next.clone(), ..Receipt::default() };
                Writing::renewing(env, page, &self.from, expires_at_ms)
                    .map_or(Conclusion::Reply(Reply::Receipt(idle)), Conclusion::Write)
            }
            _ => Conclusion::Reply(self.reply(env, self.through(segment), page)),
        }
    }

    /// The first mismatch is mostly over a write that is still on its way, so that gets a second try.
    fn omit_less(&mut self) {
        if std::mem::replace(&mut self.had_digest_mismatch, true) {
            self.detail.may_omit = match self.detail.may_omit {
                Omission::Everything => Omission::Tombstones,
                Omission::Tombstones | Omission::Nothing => Omission::Nothing,
            };
        }
    }

    /// What is visible of `page`. A scan goes on beyond `through`.
    fn reply(&self, env: &Env, through: Option<Id>, page: Page) -> Reply {
        if matches!(self.scope, Scope::Key { raw: true, .. }) {
            return Reply::Page(page);
        }
        let listing = listing::of(page.records, env.wall_ms(), self.detail.blank);
        let next = match page.next {
            // One visible value is enough to list a key, and listing it twice would be wrong.
            Some(next)
                if self.keys_only()
                    && listing.sets.last().is_some_and(|set| set.key == next.key) =>
            {
                Some(next.next_key())
            }
            Some(next) => Some(next),
            None => {
                through.filter(|end| *end != Id::MAX).map(|end| Position::start_of(end + Id::ONE))
            }
        };
        Reply::Listing(Listing {
            next,
            unlisted: page.omitted.map_or(0, |it| it.values),
            ..listing
        })
    }

    fn read_repair(&self, out: &mut Outbox, replica: &Peer, theirs: &Page, merged: &Page) {
        let theirs: BTreeMap<&Bytes, &Record> =
            theirs.records.iter().map(|record| (&record.key, record)).collect();
        let nothing = Record::default();
        let news = |record: &Record| {
            let mut news = record.news_for(theirs.get(&record.key).copied().unwrap_or(&nothing))?;
            news.cleared.take_if(|_| !merged.has_all_of(&record.key, &self.from));
            news.highest().is_some().then_some(news)
        };
        let records: Vec<Record> = merged.records.iter().filter_map(news).collect();
        if !records.is_empty() {
            out.send(replica, ReadRepair { records });
        }
    }

    fn keys_only(&self) -> bool {
        matches!(self.scope, Scope::Ring { .. }) && self.detail.blank
    }

    /// A scan's page ends with the segment, or at the highest id.
    fn through(&self, segment: &Segment) -> Option<Id> {
        let end = if segment.arc.through >= self.from.id { segment.arc.through } else { Id::MAX };
        matches!(self.scope, Scope::Ring { .. }).then_some(end)
    }
}

/// One page, as far as all of `pages` reach.
fn merge<'a>(pages: impl Iterator<Item = &'a Page> + Clone) -> Page {
    let end = pages.clone().filter_map(|page| page.next.clone()).min();
    let mut records = BTreeMap::new();
    for record in pages.flat_map(|page| &page.records) {
        let start = Position::of_key(Id::of(&record.key), record.key.clone());
        records.entry(start).or_insert_with(|| Record::empty(record.key.clone())).merge(record);
    }
    let is_reached = |position: &Position| end.as_ref().is_none_or(|end| position < end);
    let mut pager = Pager::default();
    for (start, record) in records.into_iter().take_while(|(start, _)| is_reached(start)) {
        if pager.is_full() {
            return pager.finish(Some(start));
        }
        pager.begin(start.id, record.key, record.cleared);
        for entry in record.entries {
            let fingerprint = entry.fingerprint;
            if !is_reached(&Position { fingerprint, ..start.clone() }) || !pager.admits(fingerprint)
            {
                break;
            }
            pager.push(entry);
        }
    }
    pager.finish(end)
}
