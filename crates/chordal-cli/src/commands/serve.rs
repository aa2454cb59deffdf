//! The commands that run nodes: `node` and `up`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chordal::Node;
use chordal_server::Server;
use futures_util::future::{join_all, try_join_all};
use tracing::Level;

use super::{inspect, reload};
use crate::args::{self, DEFAULT_NODE, IdChoice, SecretFile};
use crate::output::{count, note, print, printable};
use crate::process::{allow_many_files, interruption, reload_requests, spare_memory_if_small};
use crate::{fronts, stderr_log};

const UP_REDIS: &str = "127.0.0.1:6380";
const UP_HTTP: &str = "127.0.0.1:8042";
const JOIN_REMINDER: Duration = Duration::from_secs(10);

pub async fn node(args: args::Node) -> Result<()> {
    stderr_log::start(Level::INFO, args.process.log_json)?;
    allow_many_files();
    spare_memory_if_small(args.row_cache);
    let (interrupted, reloads) = (interruption()?, reload_requests()?);
    let secret = args.secret.read()?;
    let mut builder = Node::builder()
        .own_thread(args.connection_threads() > 0)
        .listen(&args.listen)
        .join(&args.join)
        .ring(args.ring)
        .copies(args.copies.into())
        .min_copies(args.min_copies.into())
        .grace(args.grace)
        .sync(args.sync)
        .row_cache(args.row_cache)
        .routing(args.routing)
        .capacity(args.capacity)
        .cache(args.cache)
        .network(args.network)
        .insecure(args.insecure);
    if let Some(address) = args.advertise {
        builder = builder.advertise(address);
    }
    if let Some(zone) = args.zone {
        builder = builder.zone(zone);
    }
    if let Some(secret) = secret.clone() {
        builder = builder.secret(secret);
    }
    builder = match args.id {
        IdChoice::Balanced => builder,
        IdChoice::Hash => builder.hashed_id(),
        IdChoice::Given(id) => builder.id(id),
    };
    let port = args.listen.rsplit(':').next().unwrap_or_default();
    let data =
        (!args.memory).then(|| args.data.unwrap_or_else(|| Path::new("chordal-data").join(port)));
    let fronts = args.fronts.serve(args.insecure, secret, data.clone()).await?;
    let node = data.iter().fold(builder, |builder, path| builder.data(path)).start().await?;
    fronts.attach(node.handle().with_consistency(args.consistency.into()));
    ways_in(&fronts).iter().for_each(|line| tracing::info!("{line}"));
    tracing::info!("listening on {}, as {}", args.listen.escape_debug(), node.address());
    let reloading =
        async |nodes: &[Node]| reload::on_request(reloads, nodes, &args.secret, &fronts).await;
    run_until_stopped(vec![node], interrupted, reloading, async |nodes| {
        while tokio::time::timeout(JOIN_REMINDER, try_join_all(nodes.iter().map(Node::joined)))
            .await
            .is_err()
        {
            tracing::warn!(
                "not in a ring yet: it needs a member among --join that can reach its address"
            );
        }
        Ok(())
    })
    .await
}

pub async fn up(args: args::Up) -> Result<()> {
    stderr_log::start(Level::ERROR, args.process.log_json)?;
    let (interrupted, reloads) = (interruption()?, reload_requests()?);
    let last =
        args.port.checked_add(args.nodes - 1).context("the nodes' ports would go past 65535")?;
    let ports = args.port..=last;
    // Both ends of every connection are in this process.
    let needed = u64::from(args.nodes) * (3 * u64::from(args.nodes - 1).min(100) + 24);
    let allowed = allow_many_files();
    ensure!(
        needed <= allowed,
        "{} need about {needed} open files, and the limit is {allowed}: lower --nodes, or raise ulimit -n",
        count(args.nodes.into(), "node")
    );

    let data = (!args.memory).then(|| args.data.join(args.port.to_string()));
    let fronts = fronts_of_up(&args).serve(args.insecure, None, data).await?;
    let ways_in = ways_in(&fronts);
    let addresses: Vec<String> = ports.clone().map(|port| format!("127.0.0.1:{port}")).collect();
    let starts = ports.zip(&addresses).map(|(port, address)| {
        let builder = Node::builder().listen(address).join(&addresses).routing(args.routing);
        if args.memory { builder } else { builder.data(args.data.join(port.to_string())) }.start()
    });
    let nodes = join_all(starts).await.into_iter().collect::<Result<Vec<Node>, _>>()?;
    if let Some(first) = nodes.first() {
        fronts.attach(first.handle());
    }
    let reloading = async |nodes: &[Node]| {
        reload::on_request(reloads, nodes, &SecretFile::default(), &fronts).await
    };
    run_until_stopped(nodes, interrupted, reloading, async |nodes| {
        announce(&args, nodes, &ways_in).await
    })
    .await
}

/// A second ring on one machine does without the fronts whose usual ports the first has.
fn fronts_of_up(args: &args::Up) -> fronts::Settings {
    let mut settings = args.fronts.clone();
    for (flag, address, usual) in
        [("--redis", &mut settings.redis, UP_REDIS), ("--http", &mut settings.http, UP_HTTP)]
    {
        match address {
            Some(_) => {}
            None if std::net::TcpListener::bind(usual).is_ok() => *address = Some(usual.into()),
            None => {
                note(&format!("{usual} is in use; give {flag} another address to have that front"))
            }
        }
    }
    settings
}

/// A line for each front.
fn ways_in(fronts: &Server) -> Vec<String> {
    let http = fronts.http_url().map(|url| format!("The dashboard and the HTTP API are at {url}"));
    http.into_iter()
        .chain(fronts.redis_address().map(|address| format!("Redis clients connect to {address}")))
        .collect()
}

/// Says what is running, once it has settled, and what to try next.
async fn announce(args: &args::Up, nodes: &[Node], ways_in: &[String]) -> Result<()> {
    let Some(first) = nodes.first() else { return Ok(()) };
    let mut has_atomic_keys = false;
    let ring = loop {
        match first.handle().wait_until_settled(None).await {
            Ok(ring) if ring.members.len() >= nodes.len() && has_atomic_keys => break ring,
            Ok(ring) if ring.members.len() >= nodes.len() => {
                let founding = first.handle().atomic().init().await;
                has_atomic_keys =
                    founding.inspect_err(|error| tracing::error!("{error}; still waiting")).is_ok();
            }
            Ok(_) => _ = try_join_all(nodes.iter().map(Node::joined)).await?,
            Err(error) => tracing::error!("{error}; still waiting"),
        }
    };
    let size = count(ring.members.len() as u64, "node");
    let data = if args.memory {
        "memory".into()
    } else {
        printable(args.data.as_os_str().as_encoded_bytes())
    };
    let program = printable(std::env::args_os().next().unwrap_or_default().as_encoded_bytes());
    let node = if first.address() == DEFAULT_NODE {
        String::new()
    } else {
        format!(" --node {}", first.address())
    };
    let ways_in: String = ways_in.iter().map(|line| format!("{line}\n")).collect();
    let examples =
        ["insert fruit apple cherry", "get fruit", "lookup fruit", "atomic add visits 1", "ring"];
    let examples = examples.map(|example| format!("  {program} {example}{node}\n")).concat();
    print(format_args!(
        "A ring of {size} is running and settled, with its data in {data}.\n\n{}\n\n\
         {ways_in}Try these in another terminal:\n\n{examples}\nPress Ctrl-C to stop.",
        inspect::table(&ring)
    ))
}

/// Runs until a signal comes, a node fails, or all have left. Then stops every node cleanly.
async fn run_until_stopped(
    nodes: Vec<Node>,
    interrupted: impl Future<Output = ()>,
    reloading: impl AsyncFnOnce(&[Node]),
    meanwhile: impl AsyncFnOnce(&[Node]) -> Result<()>,
) -> Result<()> {
    let result = tokio::select! {
        () = interrupted => Ok(()),
        () = reloading(&nodes) => Ok(()),
        ended = try_join_all(nodes.iter().map(Node::stopped)) => ended.map(drop).map_err(Into::into),
        Err(error) = meanwhile(&nodes) => Err(error),
    };
    let stops = join_all(nodes.into_iter().map(Node::stop)).await;
    result.and(stops.into_iter().try_for_each(|stop| Ok(stop?)))
}
