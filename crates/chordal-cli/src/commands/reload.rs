//! Reading a running node's secret, token and certificate again.

use std::pin::pin;

use anyhow::Result;
use chordal::Node;
use chordal_server::Server;
use futures_util::{Stream, StreamExt};
use tokio::task::spawn_blocking;

use crate::args::SecretFile;
use crate::output::printable;

/// Reloads at each request, until they end. A bad file does not keep the others from being used.
pub async fn on_request(
    requests: impl Stream<Item = ()>,
    nodes: &[Node],
    secret: &SecretFile,
    fronts: &Server,
) {
    let mut requests = pin!(requests);
    while requests.next().await.is_some() {
        let outcomes = [
            ("secret", reload_secret(nodes, secret.clone(), fronts).await),
            ("token", fronts.reload_token().await.map_err(Into::into)),
            ("certificate", fronts.reload_certificate().await.map_err(Into::into)),
        ];
        if outcomes.iter().all(|(_, outcome)| matches!(outcome, Ok(false))) {
            tracing::info!("there is no secret, token or certificate to reload");
        }
        for (what, outcome) in outcomes {
            match outcome {
                Ok(false) => {}
                Ok(true) => tracing::info!("reloaded the {what}"),
                Err(why) => {
                    let why = printable(format!("{why:#}").as_bytes());
                    tracing::error!("kept the old {what}: {why}");
                }
            }
        }
    }
}

/// Returns whether there is one.
async fn reload_secret(nodes: &[Node], file: SecretFile, fronts: &Server) -> Result<bool> {
    let Some(secret) = spawn_blocking(move || file.read()).await?? else { return Ok(false) };
    nodes.iter().try_for_each(|node| node.set_secret(&secret))?;
    fronts.set_secret(&secret);
    Ok(true)
}
