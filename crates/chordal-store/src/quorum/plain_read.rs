//! A read of a whole key by quorum, before it is known to need more than a batch can do for it.

use bytes::Bytes;
use chordal_ring::Id;

use super::operation::{Request, Task};
use super::reading::Reading;
use super::replica_side::OwnCopy;
use crate::client::{Get, Reply, Ticket};
use crate::limits::MAX_KEY_BYTES;
use crate::model::placement::SetId;
use crate::protocol::env::Env;
use crate::rows::listing;
use crate::rows::small_keys::SmallCopy;
use crate::{Page, Position};

pub(super) struct PlainRead {
    pub ticket: Ticket,
    pub id: Id,
    pub key: Bytes,
    /// Whether it has waited for the coordinator's own head.
    pub has_waited: bool,
}

impl PlainRead {
    /// Whether `get` is one.
    pub fn covers(get: &Get) -> bool {
        matches!(get, Get { from: None, one_copy: false, raw: false, at_most: None, blank: false, key } if key.len() <= MAX_KEY_BYTES)
    }

    /// As any other read, with the coordinator's own copy if that has been read.
    pub fn into_request(self, own: Option<(SetId, SmallCopy)>) -> Request {
        let PlainRead { ticket, id, key, .. } = self;
        let own = own.map(|(set, copy)| OwnCopy {
            set,
            digest: copy.digest,
            page: page_of(key.clone(), copy),
        });
        let task = Task::read(Reading::plain(Position::of_key(id, key), own));
        // That matters only to what may go on to write.
        Request { ticket, target: id, task, is_stale: false }
    }

    /// The reply, once a quorum is known to have the key as in `copy`.
    pub fn reply(&self, env: &Env, copy: SmallCopy) -> Reply {
        Reply::Listing(listing::of(page_of(self.key.clone(), copy).records, env.wall_ms(), false))
    }
}

fn page_of(key: Bytes, copy: SmallCopy) -> Page {
    Page { records: Vec::from_iter(copy.into_record(key)), ..Page::default() }
}
