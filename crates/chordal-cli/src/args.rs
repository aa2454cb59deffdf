//! The flags of the commands.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use chordal::{CachePolicy, Consistency, Handle, Id, Network, Routing, Secret, SyncPolicy};
use clap::{Args, ValueEnum};

use crate::parsers::{address, duration, size, sync_policy};
use crate::small_files::read_secret;

pub const DEFAULT_NODE: &str = "127.0.0.1:4242";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Up {
    /// How many nodes to run
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub nodes: u16,
    /// The first node's port; the others take the ports after it
    #[arg(long, default_value_t = 4242, value_parser = clap::value_parser!(u16).range(1..))]
    pub port: u16,
    /// Keep each node's data in DIR/PORT
    #[arg(long, value_name = "DIR", default_value = "chordal-data")]
    pub data: PathBuf,
    /// Keep data in memory only
    #[arg(long)]
    pub memory: bool,
    /// How to find owners: classic, extended, improved or fast
    #[arg(long, default_value_t)]
    pub routing: Routing,
    /// Allow a front beyond loopback without a token
    #[arg(long)]
    pub insecure: bool,
    #[command(flatten)]
    pub process: Process,
    #[command(flatten)]
    pub fronts: crate::fronts::Settings,
}

/// The flags of both commands that run nodes.
#[derive(Args)]
pub struct Process {
    /// A TOML file with any of these flags; flags and variables overrule it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Log one JSON object a line
    #[arg(long)]
    pub log_json: bool,
}

#[derive(Args)]
pub struct Node {
    /// Where to listen for peers and clients
    #[arg(long, value_name = "HOST:PORT", value_parser = address, default_value = DEFAULT_NODE)]
    pub listen: String,
    /// Where other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub advertise: Option<String>,
    /// The nodes to join through; without any, a new node founds a ring
    #[arg(long, value_name = "ADDR,ADDR...", value_parser = address, value_delimiter = ',')]
    pub join: Vec<String>,
    /// Where to keep the data [default: chordal-data/PORT]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Keep data in memory only
    #[arg(long)]
    pub memory: bool,
    /// The ring's name; nodes with different names never mix
    #[arg(long, value_name = "NAME", default_value = "chordal")]
    pub ring: String,
    /// The rack, room or data centre that it may fail together with; each key's copies go to different ones
    #[arg(long, value_name = "NAME")]
    pub zone: Option<String>,
    /// A new node's id: one that evens out the load, the SHA-1 of its address, or 40 hex digits
    #[arg(long, value_name = "balanced|hash|HEX", default_value = "balanced", value_parser = id_choice)]
    pub id: IdChoice,
    /// How many nodes keep each key; the same on every node
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=chordal::MAX_COPIES as i64))]
    pub copies: u8,
    /// Refuse a write that fewer nodes than this would have
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=chordal::MAX_COPIES as i64))]
    pub min_copies: u8,
    /// How long a node may be away and come back with its data; the same on every node
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = duration)]
    pub grace: Duration,
    /// Sync each write before it is acknowledged, or within a time such as 1s
    #[arg(long, value_name = "always|DURATION", default_value = "always", value_parser = sync_policy)]
    pub sync: SyncPolicy,
    /// The most memory to keep rows from the disk in
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = size)]
    pub row_cache: usize,
    /// One thread is for the protocol, and any others for connections [default: half the cores, from 1 to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    threads: Option<u8>,
    /// How to find owners: classic, extended, improved or fast
    #[arg(long, default_value_t)]
    pub routing: Routing,
    /// How fit the node is to be a super node in improved routing; the highest is chosen
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub capacity: u32,
    /// What the cache of locations lets go: lru or fifo
    #[arg(long, default_value_t)]
    pub cache: CachePolicy,
    /// Set periods and timeouts for a lan, or for a wan where a round trip may take seconds
    #[arg(long, default_value_t)]
    pub network: Network,
    #[command(flatten)]
    pub secret: SecretFile,
    /// Allow listening beyond loopback without a secret or token, where anyone who reaches the port can read and write
    #[arg(long)]
    pub insecure: bool,
    /// How many copies a read through a front asks
    #[arg(long, value_enum, default_value_t = Copies::Majority)]
    pub consistency: Copies,
    #[command(flatten)]
    pub process: Process,
    #[command(flatten)]
    pub fronts: crate::fronts::Settings,
}

impl Node {
    /// With none, the protocol's thread serves the connections too, which takes the least CPU.
    pub fn connection_threads(&self) -> usize {
        // The other half is for the disk's threads and the kernel.
        let half = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
        self.threads.map_or_else(|| half().clamp(1, 8), usize::from) - 1
    }
}

#[derive(Args, Clone, Default)]
pub struct SecretFile {
    /// The file with the ring's secret, or with two while one replaces the other
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl SecretFile {
    pub fn read(&self) -> anyhow::Result<Option<Secret>> {
        self.secret_file.as_deref().map(read_secret).transpose()
    }
}

#[derive(Args)]
pub struct Console {
    /// A file of commands [default: standard input]
    pub script: Option<PathBuf>,
    /// How to find owners: classic, extended, improved or fast
    #[arg(long, default_value_t = Routing::Classic)]
    pub routing: Routing,
    /// How many nodes keep each key
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=chordal::MAX_COPIES as i64))]
    pub copies: u8,
    /// How many successors the listings show
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=8))]
    pub successors: u8,
}

#[derive(Clone, Copy)]
pub enum IdChoice {
    Balanced,
    Hash,
    Given(Id),
}

/// The flags of every command that uses a ring.
#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Client {
    /// The nodes to try, in order
    #[arg(long, value_name = "ADDR,ADDR...", value_parser = address, value_delimiter = ',', default_value = DEFAULT_NODE)]
    pub node: Vec<String>,
    /// The time for each request, such as 500ms [default: 10s; 60s for wait, leave, accept-loss, backup, restore, and atomic init, force and forget]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    secret: SecretFile,
    /// Report in JSON
    #[arg(long)]
    pub json: bool,
}

impl Client {
    pub fn handle(&self) -> anyhow::Result<Handle> {
        self.handle_of(&self.node, REQUEST_TIMEOUT)
    }

    pub fn patient_handle(&self) -> anyhow::Result<Handle> {
        self.handle_of(&self.node, WAIT_TIMEOUT)
    }

    pub fn handle_for_each_node(&self) -> anyhow::Result<Vec<Handle>> {
        self.node.chunks(1).map(|node| self.handle_of(node, REQUEST_TIMEOUT)).collect()
    }

    fn handle_of(&self, nodes: &[String], usual: Duration) -> anyhow::Result<Handle> {
        let handle = match self.secret.read()? {
            Some(secret) => Handle::remote_with_secret(nodes, &secret)?,
            None => Handle::remote(nodes),
        };
        Ok(handle.with_timeout(self.timeout.unwrap_or(usual)))
    }
}

#[derive(Args)]
pub struct Key {
    /// The key
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    pub client: Client,
}

impl Key {
    pub fn bytes(&self) -> &[u8] {
        self.key.as_encoded_bytes()
    }
}

#[derive(Args)]
pub struct Watch {
    /// The key
    #[arg(allow_negative_numbers = true, required_unless_present = "prefix")]
    pub key: Option<OsString>,
    /// Watch every key that starts with this
    #[arg(long, conflicts_with = "key")]
    pub prefix: Option<OsString>,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Values {
    #[command(flatten)]
    pub key: Key,
    /// The values
    #[arg(value_name = "VALUE", required = true, allow_negative_numbers = true, help_heading = None)]
    values: Vec<OsString>,
}

impl Values {
    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.values.iter().map(|value| value.as_encoded_bytes())
    }
}

#[derive(Args)]
pub struct Lifetime {
    /// Expire after this long, such as 30s or 7d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub ttl: Option<Duration>,
}

#[derive(Args)]
pub struct Insert {
    #[command(flatten)]
    pub lifetime: Lifetime,
    #[command(flatten)]
    pub values: Values,
}

#[derive(Args)]
pub struct Set {
    #[command(flatten)]
    pub lifetime: Lifetime,
    #[command(flatten)]
    pub key: Key,
    /// The value
    #[arg(allow_negative_numbers = true, help_heading = None)]
    pub value: OsString,
}

#[derive(Args)]
pub struct Get {
    /// How many copies to ask
    #[arg(long, value_enum, default_value_t = Copies::Majority)]
    pub consistency: Copies,
    #[command(flatten)]
    pub key: Key,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Copies {
    /// Sees every acknowledged write
    Majority,
    /// Faster, and may miss recent writes
    One,
}

impl From<Copies> for Consistency {
    fn from(copies: Copies) -> Consistency {
        match copies {
            Copies::Majority => Consistency::Majority,
            Copies::One => Consistency::One,
        }
    }
}

#[derive(Args)]
pub struct Keys {
    /// Only the keys that start with this
    #[arg(long, allow_hyphen_values = true)]
    pub prefix: Option<OsString>,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Import {
    /// A file, - for standard input, or a live Redis as redis://[USER:PASSWORD@]HOST:PORT[/DB]
    #[arg(value_name = "SOURCE")]
    pub file: PathBuf,
    /// Store in this Redis database: 0 has the sets, and 1 to 15 atomic keys [default: 0, but a Redis or an RDB file needs it]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..16))]
    pub database: Option<u8>,
    /// The database to take from an RDB file that has several
    #[arg(long, value_name = "N")]
    pub from_database: Option<u32>,
    /// The column or field that holds the key
    #[arg(long, value_name = "NAME", default_value = "key")]
    pub key: String,
    /// The column or field that holds the value
    #[arg(long, value_name = "NAME", default_value = "value")]
    pub value: String,
    /// Ignore columns and fields that give a lifetime
    #[arg(long)]
    pub permanent: bool,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Export {
    /// Read this data directory, which no node may be using, and not a ring
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Read this Redis database: 0 has the sets, and 1 to 15 atomic keys
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "data")]
    #[arg(value_parser = clap::value_parser!(u8).range(..16))]
    pub database: u8,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct NewSecret {
    /// A new file to put it in, which only you can read [default: print it]
    pub file: Option<PathBuf>,
    /// Report in JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Status {
    /// Exit with 1 unless the node is ready, as a health check wants
    #[arg(long)]
    pub ready: bool,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Dismiss {
    /// The address of a missing node, or the start of its id
    #[arg(value_name = "NODE", required = true)]
    pub nodes: Vec<String>,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Top {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=64))]
    pub limit: u8,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Backup {
    /// The file to write; one of that name is replaced once the new one is whole
    pub file: PathBuf,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Restore {
    /// A file that `backup` has written
    pub file: PathBuf,
    /// Delete all that the ring has, in every database
    #[arg(long)]
    pub replace: bool,
    /// Only verify the file; it needs no ring
    #[arg(long, conflicts_with = "replace")]
    pub check: bool,
    #[command(flatten)]
    pub client: Client,
}

#[derive(Args)]
pub struct Wait {
    /// Also wait until there are exactly this many members
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub nodes: Option<u32>,
    #[command(flatten)]
    pub client: Client,
}

fn id_choice(text: &str) -> Result<IdChoice, &'static str> {
    match text {
        "balanced" => Ok(IdChoice::Balanced),
        "hash" => Ok(IdChoice::Hash),
        hex => {
            hex.parse().map(IdChoice::Given).map_err(|_| "write balanced, hash, or 40 hex digits")
        }
    }
}
