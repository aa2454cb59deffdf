//! Where a node listens, and what it calls itself.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::Settings;
use crate::Error;
use crate::net::{Arrival, Inbox, Listener};

const LOOKUP_TIME: Duration = Duration::from_secs(2);

/// Opens the port, and fills in the node's address.
pub(super) async fn listen(settings: &mut Settings) -> Result<Listener, Error> {
    let address = &settings.listen;
    let is_guarded = settings.insecure || settings.transport.tls().is_some();
    let listener =
        settings.transport.listen(address).await.map_err(|error| match error.kind() {
            std::io::ErrorKind::AddrInUse => {
                Error::refused(format!("cannot listen on {address}: the port is in use"))
            }
            _ => Error::refused(format!("cannot listen on {address}: {error}")),
        })?;
    if !is_guarded && listener.socket().is_some_and(|it| !it.ip().to_canonical().is_loopback()) {
        return Err(Error::refused(format!(
            "{address} is beyond loopback, where anyone could read and change the data; \
             give the ring a secret with --secret-file, or allow that with --insecure"
        )));
    }
    settings.config.address = advertised(address, settings.advertise.as_deref(), &listener)?.into();
    Ok(listener)
}

/// A probe at the first seed has come back to this node. Says so if that name is its alone.
pub(super) async fn check_own_seed(seed: Arc<str>, own: Arc<str>, inbox: Inbox) {
    if is_alias(&seed, &own).await {
        inbox.report(Arrival::OwnSeed).await;
    }
}

fn advertised(listen: &str, advertise: Option<&str>, listener: &Listener) -> Result<String, Error> {
    let useless = |address| {
        Err(Error::refused(format!(
            "{address} does not tell other nodes where to find this one; give that address with --advertise"
        )))
    };
    let is_useless = |socket: SocketAddr| socket.ip().is_unspecified() || socket.port() == 0;
    match (advertise, listener.socket(), listen.rsplit_once(':')) {
        (Some(address), ..)
            if address.starts_with("*:") || address.parse().is_ok_and(is_useless) =>
        {
            useless(address)
        }
        (Some(address), ..) => Ok(address.into()),
        (None, Some(socket), _) if is_useless(socket) => useless(listen),
        (None, Some(socket), Some((host, _))) => Ok(format!("{host}:{}", socket.port())),
        (None, ..) => Ok(listen.into()),
    }
}

/// Whether `seed` is just another name for `own`. A name for several nodes is not.
async fn is_alias(seed: &str, own: &str) -> bool {
    let resolve = async |address: &str| -> BTreeSet<SocketAddr> {
        let found = tokio::time::timeout(LOOKUP_TIME, tokio::net::lookup_host(address)).await;
        found.into_iter().flatten().flatten().collect()
    };
    let (mut seed, own) = tokio::join!(resolve(seed), resolve(own));
    seed.retain(|socket| own.iter().any(|it| it.is_ipv4() == socket.is_ipv4()));
    !seed.is_empty() && seed.is_subset(&own)
}
