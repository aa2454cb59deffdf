//! What the connections of a Redis port share.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use bytes::Bytes;
use chordal::serving::Listener;

use super::census::Censuses;
use super::clients::Clients;
use super::hub::Hub;
use super::lines::Lines;
use super::notices::{self, Notice};
use super::scripts::Scripts;

pub struct Port {
    pub address: SocketAddr,
    pub opened_at: Instant,
    /// Tells this run of the node from any other.
    pub run_id: String,
    /// The most that INFO has seen.
    pub peak_memory: AtomicUsize,
    pub clients: Clients,
    pub hub: Hub,
    pub scripts: Scripts,
    pub lines: Lines,
    pub censuses: Censuses,
}

impl Port {
    pub fn new(address: SocketAddr) -> Port {
        let (peak_memory, clients, hub, scripts, lines, censuses) = Default::default();
        let run_id = std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect();
        Port {
            address,
            opened_at: Instant::now(),
            run_id,
            peak_memory,
            clients,
            hub,
            scripts,
            lines,
            censuses,
        }
    }
}

impl Listener for Port {
    fn hear(&self, payload: &Bytes) -> Option<Bytes> {
        let answer = match Notice::decode(payload)? {
            Notice::Publish(publications) => self.hub.deliver(publications),
            Notice::Names(kind, pattern) => self.hub.names(kind, pattern),
            Notice::Counts(kind, names) => self.hub.counts(kind, names),
            Notice::ForgetScripts => {
                self.scripts.forget();
                Vec::new()
            }
        };
        Some(notices::encode_answer(answer))
    }
}
