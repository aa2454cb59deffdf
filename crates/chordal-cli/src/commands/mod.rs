//! The commands. Each parses, calls the library's public handle, and prints.

mod activity;
pub mod atomic;
mod backup;
mod bench;
mod data;
mod examples;
mod export;
mod import;
mod inspect;
mod lock;
mod reload;
mod secret;
mod serve;
mod sim;
mod transfer;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{args, console, output};

/// A Chord distributed hash table to keep real data in. A key maps to a set of values.
#[derive(Parser)]
#[command(name = "chordal", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    pub fn with_examples() -> clap::Command {
        examples::add_to(Cli::command())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a whole ring on this machine, with Redis on 127.0.0.1:6380 and HTTP on 127.0.0.1:8042
    Up(args::Up),
    /// Run one node, until interrupted
    Node(Box<args::Node>),
    /// Add values to a key's set
    Insert(args::Insert),
    /// Print a key's values, sorted, one a line
    #[command(visible_alias = "retrieve")]
    Get(args::Get),
    /// Take values out of a key's set
    Remove(args::Values),
    /// Replace a key's set with one value
    Set(args::Set),
    /// Empty a key's set
    Delete(args::Key),
    /// Show a key's owner and replicas, and the route to them
    Lookup(args::Key),
    /// List the keys
    Keys(args::Keys),
    /// Print a key's values, and then each change, until interrupted
    Watch(args::Watch),
    /// Use atomic keys: compare-and-set and counters, beside the sets
    #[command(subcommand)]
    Atomic(atomic::Command),
    /// Run a command while holding a lock, with its fencing token in CHORDAL_FENCING_TOKEN
    Lock(lock::Lock),
    /// Stand in an election and lead until interrupted, or print each leader
    Elect(lock::Elect),
    /// Store the rows of a JSON, CSV, TSV or Markdown file, or the keys of a Redis or an RDB file
    Import(args::Import),
    /// Print the sets, or another database, as JSON Lines
    Export(args::Export),
    /// Write every database to one compressed, checksummed file
    Backup(args::Backup),
    /// Verify such a file, and store it in an empty ring
    Restore(args::Restore),
    /// Show one node's lists, fingers, load and repair
    Status(args::Status),
    /// List the members, and say whether the ring is settled
    Ring(args::Client),
    /// List the keys that are asked for most
    Hot(args::Top),
    /// List the slowest recent requests
    Slow(args::Top),
    /// Wait until the ring is settled, and it is safe to stop a node
    Wait(args::Wait),
    /// Have a node hand over its data and exit, for good
    Leave(args::Client),
    /// Have the ring stop naming nodes that are missing, and will not return
    Dismiss(args::Dismiss),
    /// Give up on keys whose holders are all gone, so that their part of the ring can be read again
    AcceptLoss(args::Client),
    /// End a split that outlasted the grace period: this node's side sets its data aside and joins the other
    GiveWay(args::Client),
    /// Measure a ring's throughput and latency, on keys of its own that it then deletes
    Bench(bench::Bench),
    /// Run Open Chord's console commands, from a terminal, a pipe or a file
    Console(args::Console),
    /// Make a ring secret
    Secret(args::NewSecret),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Measure the routings, and check the promises, in the simulator
    #[command(subcommand)]
    Sim(sim::args::Command),
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Up(args) => serve::up(args).await,
        Command::Node(args) => serve::node(*args).await,
        Command::Insert(args) => data::insert(args).await,
        Command::Get(args) => data::get(args).await,
        Command::Remove(args) => data::remove(args).await,
        Command::Set(args) => data::set(args).await,
        Command::Delete(args) => data::delete(args).await,
        Command::Watch(args) => data::watch(args).await,
        Command::Atomic(command) => atomic::run(command).await,
        Command::Lock(args) => lock::lock(args).await,
        Command::Elect(args) => lock::elect(args).await,
        Command::Console(args) => console::run(args).await,
        Command::Keys(args) => data::keys(args).await,
        Command::Import(args) => import::run(args).await,
        Command::Export(args) => export::run(args).await,
        Command::Lookup(args) => inspect::lookup(args).await,
        Command::Backup(args) => backup::backup(args).await,
        Command::Restore(args) => backup::restore(args).await,
        Command::Hot(args) => activity::hot(args).await,
        Command::Slow(args) => activity::slow(args).await,
        Command::Dismiss(args) => inspect::dismiss(args).await,
        Command::Status(args) => inspect::status(args).await,
        Command::Ring(client) => inspect::ring(client).await,
        Command::Wait(args) => inspect::wait(args).await,
        Command::Leave(client) => inspect::leave(client).await,
        Command::AcceptLoss(client) => inspect::accept_loss(client).await,
        Command::GiveWay(client) => inspect::give_way(client).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Secret(args) => secret::make(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "chordal", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end())
        }
        Command::Sim(command) => sim::run(command),
    }
}
