//! What every connection of both fronts shares.

use std::path::PathBuf;

use chordal::{Handle, Secret};
use tokio::sync::{SetOnce, watch};
use tokio_rustls::TlsAcceptor;

use crate::metrics::Metrics;
use crate::token::{Grant, Tokens};

/// How many Redis has. The first is the sets, and the rest are atomic keys.
pub const DATABASES: u8 = 16;
pub const LOADING: &str = "the node is loading its data";

/// What a reload replaces is in a `watch`.
pub struct Front {
    /// Empty while the node is loading.
    pub handle: SetOnce<Handle>,
    pub data: Option<PathBuf>,
    /// For asking other members about themselves.
    pub secret: watch::Sender<Option<Secret>>,
    pub tokens: watch::Sender<Option<Tokens>>,
    pub tls: watch::Sender<Option<TlsAcceptor>>,
    pub metrics: Metrics,
    /// The database that has changed places with 0.
    pub redis_database: u8,
}

impl Front {
    /// Waits until a reload has taken the token away, or some of its rights.
    pub async fn revocation(&self, grant: &Grant) {
        let is_revoked =
            |tokens: &Option<Tokens>| tokens.as_ref().is_some_and(|it| !it.still_allow(grant));
        _ = self.tokens.subscribe().wait_for(is_revoked).await;
    }

    /// The ring's number for the database that Redis clients know by `index`.
    pub fn database(&self, index: u8) -> u8 {
        match index {
            0 => self.redis_database,
            _ if index == self.redis_database => 0,
            _ => index,
        }
    }
}
