//! Loads etcd and libp2p's Kademlia as `chordal bench` loads a ring, and reports in its JSON.

mod etcd;
mod kademlia;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use futures_util::future::try_join_all;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const VALUE_BYTES: usize = 100;
const FILLERS: usize = 256;

#[derive(Parser)]
struct Cli {
    #[arg(long)]
    keys: usize,
    #[arg(long)]
    seconds: f64,
    #[command(subcommand)]
    peer: Peer,
}

#[derive(Subcommand)]
enum Peer {
    /// Be a client of this member
    Etcd { url: String },
    /// Run this many nodes in this process
    Kademlia { nodes: usize },
}

/// Client number `client` uses the store through one of its nodes.
trait Store {
    async fn write(&self, client: usize, key: Vec<u8>, value: Vec<u8>) -> Result<()>;

    /// Fails if the key has no value.
    async fn read(&self, client: usize, key: Vec<u8>) -> Result<()>;

    /// Repeats a compare-and-set of one key until it succeeds, and leaves its new revision.
    async fn swap(&self, _revision: &mut i64) -> Result<()> {
        bail!("it has no compare-and-set")
    }

    /// Takes the one lock and releases it, under this client's lease, which is 0 at first.
    async fn lock(&self, _lease: &mut i64) -> Result<()> {
        bail!("it has no locks")
    }
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    match &cli.peer {
        // One thread leaves the most of the machine to the servers.
        Peer::Etcd { url } => tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(async { serve(&etcd::Cluster::connect(url.clone()).await?, &cli).await }),
        Peer::Kademlia { nodes } => tokio::runtime::Runtime::new()?
            .block_on(async { serve(&kademlia::Network::start(*nodes).await?, &cli).await }),
    }
}

/// Writes every key, says so, and then makes a run for each line of input: such as `write 64`.
async fn serve(store: &impl Store, cli: &Cli) -> Result<()> {
    let fill = async |client: usize| {
        for number in (client..cli.keys).step_by(FILLERS) {
            store.write(client, key(number), value()).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..FILLERS).map(fill)).await?;
    println!("{{}}");
    for line in std::io::stdin().lines() {
        let line = line?;
        let (kind, clients) = line.split_once(' ').unwrap_or_default();
        run(store, cli, kind, clients.parse()?).await?;
    }
    Ok(())
}

async fn run(store: &impl Store, cli: &Cli, kind: &str, clients: usize) -> Result<()> {
    let (started, duration) = (Instant::now(), Duration::from_secs_f64(cli.seconds));
    let ask = async |client: usize| {
        let (mut latencies, mut memory) = (Vec::new(), 0);
        while started.elapsed() < duration {
            let (key, asked) = (key(fastrand::usize(..cli.keys)), Instant::now());
            match kind {
                "read" => store.read(client, key).await?,
                "write" => store.write(client, key, value()).await?,
                "swap" => store.swap(&mut memory).await?,
                _ => store.lock(&mut memory).await?,
            }
            latencies.push(asked.elapsed());
        }
        anyhow::Ok(latencies)
    };
    let mut latencies = try_join_all((0..clients).map(ask)).await?.concat();
    let per_s = latencies.len() as f64 / started.elapsed().as_secs_f64();
    latencies.sort();
    let p50_ms = latencies.get(latencies.len() / 2).map(|it| it.as_secs_f64() * 1000.0);
    println!("{}", serde_json::json!({ "per_s": per_s, "p50_ms": p50_ms }));
    Ok(())
}

fn key(number: usize) -> Vec<u8> {
    format!("key:{number:012}").into()
}

fn value() -> Vec<u8> {
    let mut value = vec![0; VALUE_BYTES];
    fastrand::fill(&mut value);
    value
}
