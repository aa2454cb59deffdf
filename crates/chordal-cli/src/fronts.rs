//! The flags for the Redis and HTTP fronts.

use std::path::PathBuf;

use anyhow::{Result, bail};
use chordal::Secret;
use chordal_server::{Server, ServerBuilder};
use clap::Args;

use crate::parsers::address;
use crate::stderr_log::dropped_lines;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Fronts")]
pub struct Settings {
    /// Serve the Redis protocol here
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub redis: Option<String>,
    /// Swap this database with 0 on the Redis port; 2 suits most applications
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..16))]
    redis_database: u8,
    /// Serve HTTP, the dashboard and metrics here
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub http: Option<String>,
    /// The file with the tokens that both fronts ask for, one a line, each full, read-only or metrics-only
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serve both fronts over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The PEM file with that certificate's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl Settings {
    /// It comes before the node's start, so that a mistake here does not leave a member half made.
    /// `secret` and `data` are the node's.
    pub async fn serve(
        &self,
        insecure: bool,
        secret: Option<Secret>,
        data: Option<PathBuf>,
    ) -> Result<Server> {
        let help = "Log lines dropped while stderr was not read.";
        let builder = Server::builder()
            .redis_database(self.redis_database)
            .insecure(insecure)
            .counter("log_lines_dropped", help, dropped_lines);
        let builder = match (&self.tls_cert, &self.tls_key) {
            (Some(chain), Some(key)) => builder.tls(chain, key),
            (None, None) => builder,
            _ => bail!("give both --tls-cert and --tls-key, or neither"),
        };
        let builder = self.redis.iter().fold(builder, ServerBuilder::redis);
        let builder = self.http.iter().fold(builder, ServerBuilder::http);
        let builder = self.token_file.iter().fold(builder, ServerBuilder::token_file);
        let builder = secret.into_iter().fold(builder, ServerBuilder::secret);
        Ok(data.into_iter().fold(builder, ServerBuilder::data).start().await?)
    }
}
