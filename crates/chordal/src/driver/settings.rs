//! All that a node is started with, and which of that is allowed.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use chordal_core::Config;

use super::handler::Handler;
use crate::net::Transport;
use crate::{Error, MAX_COPIES, disk};

const CACHE_BYTES: RangeInclusive<u64> = 4 << 20..=1 << 40;
const MAX_RING_NAME_BYTES: usize = 255;
const MAX_MEMBER_DATA_BYTES: usize = 256;
/// As for a label in Kubernetes.
const MAX_ZONE_BYTES: usize = 63;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub listen: String,
    pub advertise: Option<String>,
    pub transport: Transport,
    pub insecure: bool,
    pub has_own_thread: bool,
    pub handler: Option<Handler>,
    pub data: Option<PathBuf>,
    pub disk: disk::Settings,
    /// Its address is filled in once the node is listening.
    pub config: Config,
}

impl Settings {
    pub fn check(&self) -> Result<(), Error> {
        if !(1..=MAX_COPIES).contains(&self.config.copies) {
            return Err(Error::refused(format!(
                "a ring keeps from 1 to {MAX_COPIES} copies, not {}",
                self.config.copies
            )));
        }
        let Config { copies, min_copies, .. } = self.config;
        if !(1..=copies).contains(&min_copies) {
            return Err(Error::refused(format!(
                "the fewest copies of a write must be from 1 to the {copies} that the ring keeps, not {min_copies}"
            )));
        }
        if !CACHE_BYTES.contains(&(self.disk.cache_bytes as u64)) {
            return Err(Error::refused("the row cache must be from 4 MiB to 1 TiB"));
        }
        if self.config.ring.len() > MAX_RING_NAME_BYTES {
            return Err(Error::refused(format!(
                "a ring's name is at most {MAX_RING_NAME_BYTES} bytes"
            )));
        }
        if self.config.member_data.len() > MAX_MEMBER_DATA_BYTES {
            return Err(Error::refused(format!(
                "a member's data is at most {MAX_MEMBER_DATA_BYTES} bytes"
            )));
        }
        let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let is_name =
            |zone: &str| (1..=MAX_ZONE_BYTES).contains(&zone.len()) && zone.bytes().all(is_fit);
        if !self.config.zone.as_deref().is_none_or(is_name) {
            return Err(Error::refused(format!(
                "a zone's name is 1 to {MAX_ZONE_BYTES} letters, digits, dots, hyphens and underscores"
            )));
        }
        let seeds = self.config.seeds.iter().map(|seed| &**seed);
        let mut addresses = seeds.chain([self.listen.as_str()]).chain(self.advertise.as_deref());
        addresses.try_for_each(|address| self.transport.check_address(address))
    }
}
