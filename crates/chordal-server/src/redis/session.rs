//! What a connection's commands have left set, and which it may send now.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use chordal::Handle;
use chordal::serving::Presence;
use chordal_commands::redis::Command;
use chordal_commands::redis::reply::{Answer, Reply, error, wrong_arity};
use parking_lot::Mutex;

use super::block::{Block, Watch};
use super::clients::{Activity, Client};
use super::port::Port;
use super::rights;
use super::subscriptions::Subscriptions;
use super::table::{self, Admitted};
use crate::front::{Front, LOADING};
use crate::metrics::Meter;
use crate::token::Rights;

const NO_MULTI: &str = "a MULTI block needs atomicity, which the sets do not have; nothing in this block is applied, so use database 2, or a plain pipeline (in redis-py, transaction=False)";

pub struct Session {
    pub front: Arc<Front>,
    pub port: Arc<Port>,
    pub client: Arc<Client>,
    pub presence: Presence,
    /// The front's handle with another consistency, if the client has chosen one.
    pub own_ring: Option<Handle>,
    pub is_resp3: bool,
    /// Absent until it has shown a token, if the front has any.
    pub rights: Option<Rights>,
    pub has_quit: bool,
    /// The ring's number for it, whatever this port calls it. 0 has the sets.
    pub database: u8,
    /// Present between MULTI and EXEC.
    pub block: Option<Block>,
    pub watches: Vec<Watch>,
    pub subscriptions: Subscriptions,
    /// The name of its last write to atomic keys, if that came alone and changed nothing.
    pub idle_write: Mutex<Option<&'static str>>,
    /// Of the commands that it has used.
    meters: Vec<(&'static str, Meter)>,
}

impl Session {
    pub fn new(front: Arc<Front>, port: Arc<Port>, presence: Presence) -> Session {
        let rights = front.tokens.borrow().is_none().then_some(Rights::Full);
        let nowhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        Session {
            database: front.database(0),
            client: port.clients.add(presence.addresses().unwrap_or([nowhere; 2])),
            front,
            port,
            presence,
            own_ring: None,
            is_resp3: false,
            rights,
            has_quit: false,
            block: None,
            watches: Vec::new(),
            subscriptions: Subscriptions::default(),
            idle_write: Mutex::default(),
            meters: Vec::new(),
        }
    }

    pub fn ring(&self) -> Result<&Handle, Reply> {
        let ring = self.own_ring.as_ref().or_else(|| self.front.handle.get());
        ring.ok_or_else(|| Reply::Error(format!("LOADING {LOADING}")))
    }

    /// The command that `words` are, if it may run now.
    pub fn admit(&self, words: &[Bytes]) -> Answer<Admitted> {
        let admitted =
            match words.first().filter(|_| self.database > 0).and_then(|it| Command::named(it)) {
                Some(command) if command.takes(words.len()) => Admitted::Atomic(command),
                Some(command) => return Err(wrong_arity(command.name)),
                None => Admitted::Other(table::find(words, self.database)?),
            };
        let admitted = rights::check(self.rights, admitted, words)?;
        let name = admitted.name();
        if self.is_only_subscriber()
            && !(name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset"))
        {
            return Err(error(format_args!(
                "Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
            )));
        }
        if self.block.is_some()
            && self.database == 0
            && !matches!(name, "exec" | "discard" | "quit" | "reset")
        {
            return Err(error(NO_MULTI));
        }
        if let ("publish" | "spublish", [_, channel, ..]) = (name, words) {
            chordal_commands::redis::check_channel(channel)?;
        }
        // As in Redis, a client can set its connection up meanwhile, and PING tells when it is over.
        if name == "ping" {
            self.ring()?;
        }
        Ok(admitted)
    }

    /// In RESP2, a reply could not be told from a message.
    pub fn is_only_subscriber(&self) -> bool {
        !self.is_resp3 && !self.subscriptions.is_empty()
    }

    pub fn may_write(&self) -> bool {
        self.rights == Some(Rights::Full)
    }

    /// Whether any well-formed read of keys would run at once.
    pub fn takes_data_commands(&self) -> bool {
        self.rights >= Some(Rights::Read) && self.block.is_none() && !self.is_only_subscriber()
    }

    pub fn meter(&mut self, name: &'static str) -> &Meter {
        let index = self.meters.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            self.meters.push((name, self.front.metrics.meter("redis", name)));
            self.meters.len() - 1
        });
        &self.meters[index].1
    }

    /// Shows CLIENT LIST how it stands.
    pub fn note(&self, command: &'static str, at: Instant) {
        self.client.state.lock().activity = Some(Activity {
            at,
            command,
            database: self.front.database(self.database),
            is_resp3: self.is_resp3,
            subscriptions: self.subscriptions.counts(),
            queued: self.block.as_ref().map(Block::len),
        });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.subscriptions.clear(&self.port.hub);
        self.port.clients.remove(self.client.id);
    }
}
