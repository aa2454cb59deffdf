//! Fetching a group that this node lacks, or has fallen far behind in. If it has an ancestor of the
//! group, a tail of the log may do. Otherwise a copy fills a free shelf, and one batch switches to it.
//!
//! ```text
//! Asking --a tail--> over: the ancestor has moved on, and the next message says whether that is enough
//!    '--the first page--> Copying --the last page--> over: the copy is installed
//! ```

use std::collections::BTreeMap;

use chordal_ring::{Rng, Time};
use chordal_store::Disk;

use crate::disk::{layout, rows};
use crate::model::sessions::Receipts;
use crate::protocol::config::backoff;
use crate::protocol::env::Env;
use crate::protocol::messages::{Cursor, Fetch, Kind, Page, Tail};
use crate::protocol::outbox::Outbox;
use crate::protocol::raft_messages::DiskState;
use crate::replica::replicas::{Replicas, Snapshot};
use crate::{GroupId, VoterId};

const MAX_FETCHES: usize = 16;
/// How often one page is asked for.
const TRIES: u32 = 6;

#[derive(Default)]
pub(crate) struct CatchUp(BTreeMap<GroupId, Fetching>);

struct Fetching {
    source: VoterId,
    token: u64,
    /// Present from the first page on, with the next to ask for.
    copying: Option<(Snapshot, Cursor)>,
    ask_at: Time,
    tries: u32,
}

impl CatchUp {
    /// `source` has the group, and takes this node for a member of it.
    pub fn want(&mut self, env: &Env, random: &mut Rng, group: GroupId, source: VoterId) {
        let is_stalled =
            |it: &Fetching| it.copying.is_none() && it.tries > 1 && it.source != source;
        if self.0.get(&group).map_or(self.0.len() < MAX_FETCHES, is_stalled) {
            let fetching = Fetching {
                source,
                token: random.u64(..),
                copying: None,
                ask_at: env.now,
                tries: 0,
            };
            self.0.insert(group, fetching);
        }
    }

    pub fn cancel(&mut self, replicas: &mut Replicas, is_over: impl Fn(GroupId, u64) -> bool) {
        for (_, fetching) in self.0.extract_if(.., |group, it| is_over(*group, it.token)) {
            fetching.copying.into_iter().for_each(|(copy, _)| replicas.garbage.give_up(copy.claim));
        }
    }

    /// Returns the replica that has taken it, and the group that was wanted.
    pub fn tail_came(
        &mut self,
        env: &Env,
        replicas: &mut Replicas,
        tail: Tail,
    ) -> Option<(GroupId, GroupId)> {
        let is_it = |it: &Fetching| it.token == tail.token && it.copying.is_none();
        let (wanted, _) = self.0.extract_if(.., |_, it| is_it(it)).next()?;
        let ancestor = replicas.touch(replicas.ancestor_of(wanted)?.id())?;
        // It may have changed since it asked, and the tail is then another group's.
        if ancestor.raft.commit() == tail.before {
            ancestor.raft.observe_term(env, tail.term);
            ancestor.raft.adopt(env, tail.before, tail.entries);
        }
        (ancestor.raft.commit() > tail.before).then_some((ancestor.id(), wanted))
    }

    /// Returns the group, if that was its last page.
    pub fn page_came(
        &mut self,
        env: &Env,
        random: &mut Rng,
        out: &mut Outbox,
        disk: &mut Disk,
        replicas: &mut Replicas,
        page: Page,
    ) -> Option<GroupId> {
        let is_awaited = |it: &Fetching| it.token == page.token && it.cursor() == page.cursor;
        let (&group, fetching) = self.0.iter_mut().find(|(_, it)| is_awaited(it))?;
        let mut copy = match fetching.copying.take() {
            Some((copy, _)) => copy,
            None => {
                let checkpoint = page.checkpoint.filter(|it| it.group.id == group)?;
                let shelf = replicas.free_shelf(group.span)?;
                let claim =
                    replicas.garbage.claim(random, disk, layout::data_of(shelf, group.span));
                Snapshot { checkpoint, receipts: Vec::new(), shelf, claim }
            }
        };
        let detached = |it: Receipts| Receipts { answers: it.answers.to_vec().into(), ..it };
        copy.receipts.extend(page.receipts.into_iter().map(detached));
        rows::write(disk, copy.shelf, &page.rows);
        if let Some(next) = page.next {
            (fetching.copying, fetching.ask_at, fetching.tries) = (Some((copy, next)), env.now, 0);
            return None;
        }
        self.0.remove(&group);
        replicas.install(env, random, out, disk, copy, page.term);
        Some(group)
    }

    pub fn deadline(&self) -> Time {
        self.0.values().map(|it| it.ask_at).min().unwrap_or(Time::NEVER)
    }

    /// Asks for what is due, as fast as the disk takes it.
    pub fn tick(&mut self, env: &Env, out: &mut Outbox, disk: &Disk, replicas: &mut Replicas) {
        let mut given_up = Vec::new();
        for (group, it) in self.0.iter_mut().filter(|(_, it)| it.ask_at <= env.now) {
            if it.tries == TRIES
                || env.disk_state == DiskState::Broken
                || replicas.floors.is_past(*group)
            {
                given_up.push(*group);
            } else if it.copying.is_some()
                && (disk.is_busy() || env.disk_state != DiskState::Plenty)
            {
                it.ask_at = env.now
                    + if env.disk_state == DiskState::Plenty {
                        env.timing().beat / 20
                    } else {
                        env.timing().beat
                    };
            } else {
                (it.ask_at, it.tries) =
                    (env.now + backoff(env.timing().retry, it.tries + 1, 5), it.tries + 1);
                let ancestor = replicas.ancestor_of(*group).filter(|_| it.copying.is_none());
                let has_through =
                    ancestor.filter(|_| replicas.get(*group).is_none()).map(|it| it.raft.commit());
                out.send(
                    it.source,
                    Kind::Fetch(Fetch {
                        group: *group,
                        token: it.token,
                        has_through,
                        cursor: it.cursor(),
                    }),
                );
            }
        }
        if !given_up.is_empty() {
            self.cancel(replicas, |group, _| given_up.contains(&group));
        }
    }
}

impl Fetching {
    fn cursor(&self) -> Option<Cursor> {
        self.copying.as_ref().map(|(_, cursor)| cursor.clone())
    }
}
