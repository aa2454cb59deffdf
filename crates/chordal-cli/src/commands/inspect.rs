//! The commands about nodes and the ring.

use anyhow::{Result, bail, ensure};
use chordal::{Missing, Peer, Ring, Status, TableKind};
use serde_json::json;

use crate::args::{self, Client, Key};
use crate::output::{columns, count, hops, print, printable};
use chordal_server::text::health::{state, warnings};
use chordal_server::text::json::{self, Line};

pub async fn lookup(key: Key) -> Result<()> {
    let route = key.client.handle()?.lookup(key.bytes()).await?;
    if key.client.json {
        return print(Line(json::route(&route)));
    }
    let path: Vec<_> = hops(&route).map(|(node, reason)| format!("{node}  {reason}")).collect();
    print(fields([
        ("id", route.id.to_string()),
        ("owner", route.owner.to_string()),
        ("replicas", list(&route.replicas)),
        ("path", path.join("\n")),
        ("hops", route.path.len().saturating_sub(1).to_string()),
        ("timeouts", route.timeouts.to_string()),
    ]))
}

pub async fn status(args::Status { ready, client }: args::Status) -> Result<()> {
    let status = client.handle()?.status().await?;
    ensure!(status.ready || !ready, "the node is {}", state(&status));
    if client.json {
        return print(Line(json::status(&status)));
    }
    let handing_over = if status.handing_over { ", handing over" } else { "" };
    let (transfers, pulled) =
        (count(status.transfers as u64, "transfer"), count(status.records_pulled, "record"));
    print(fields([
        ("id", status.node.id.to_string()),
        ("address", printable(status.node.address.as_bytes())),
        ("zone", zone(&status.node)),
        ("ring", printable(status.ring.as_bytes())),
        ("copies", status.copies.to_string()),
        ("state", state(&status).into()),
        ("warnings", warnings(&status).join("\n")),
        ("missing", Vec::from_iter(status.missing.iter().map(absence)).join("\n")),
        ("keys", status.keys.to_string()),
        ("repair", format!("{transfers} running, {pulled} fetched since the start{handing_over}")),
        ("atomic keys", atomic_keys(&status)),
        ("predecessors", timed(&status, &status.predecessors)),
        ("successors", timed(&status, &status.successors)),
        ("routing", printable(status.routing.as_bytes())),
        ("fingers", entries(&status, TableKind::Finger)),
        ("borrowed", entries(&status, TableKind::Borrowed)),
        ("neighbours", entries(&status, TableKind::Neighbour)),
        ("super node", status.super_node.as_ref().map(Peer::to_string).unwrap_or_default()),
        ("near entries", entries(&status, TableKind::Near)),
        (
            "cache",
            format!(
                "{}, {}",
                count(status.cached as u64, "location"),
                count(status.cache_hits, "hit")
            ),
        ),
    ]))
}

pub async fn ring(client: Client) -> Result<()> {
    let ring = client.handle()?.ring().await?;
    if client.json {
        print(Line(json::ring(&ring)))
    } else {
        let missing = ring.missing.iter().map(|it| format!("missing: {}\n", absence(it)));
        let exposed =
            ring.exposed.iter().map(|arc| format!("would not outlast the loss of a zone: {arc}\n"));
        print(format_args!(
            "{}\n\n{}{}",
            table(&ring),
            String::from_iter(missing.chain(exposed)),
            verdict(&ring)
        ))
    }
}

pub async fn wait(args: args::Wait) -> Result<()> {
    let ring =
        args.client.patient_handle()?.wait_until_settled(args.nodes.map(|n| n as usize)).await?;
    if args.client.json { print(Line(json::ring(&ring))) } else { print(verdict(&ring)) }
}

pub async fn leave(client: Client) -> Result<()> {
    let handle = client.patient_handle()?;
    let node = handle.status().await?.node;
    handle.leave().await?;
    if client.json {
        return print(Line(json!({ "left": json::node(&node) })));
    }
    print(format_args!("{node} has handed over its data and left the ring"))
}

pub async fn dismiss(args::Dismiss { nodes, client }: args::Dismiss) -> Result<()> {
    let handle = client.handle()?;
    let (missing, mut chosen) = (handle.status().await?.missing, Vec::new());
    for name in &nodes {
        let is_it = |peer: &&Peer| {
            *peer.address == *name || peer.id.to_string().starts_with(&name.to_lowercase())
        };
        match Vec::from_iter(missing.iter().map(|it| &it.node).filter(is_it))[..] {
            [peer] if !name.is_empty() => chosen.push(peer.clone()),
            [_, _, ..] => bail!("{name:?} fits several missing nodes; give more of the id"),
            _ => bail!("{name:?} is not missing; `chordal ring` lists the nodes that are"),
        }
    }
    for peer in &chosen {
        handle.dismiss(peer.id).await?;
    }
    if client.json {
        return print(Line(json!({ "dismissed": json::nodes(&chosen) })));
    }
    print(Vec::from_iter(chosen.iter().map(|peer| format!("dismissed {peer}"))).join("\n"))
}

pub async fn accept_loss(client: Client) -> Result<()> {
    let arcs = client.patient_handle()?.accept_loss().await?;
    if client.json {
        return print(Line(json!({ "reopened": json::arcs(&arcs) })));
    }
    let lines = arcs.iter().map(|it| format!("reopened {it}"));
    print(if arcs.is_empty() {
        "nothing is lost".into()
    } else {
        lines.collect::<Vec<_>>().join("\n")
    })
}

pub async fn give_way(client: Client) -> Result<()> {
    let handle = client.handle()?;
    let rival = handle.status().await?.rival;
    handle.give_way().await?;
    if client.json {
        return print(Line(json!({ "joining": rival.as_ref().map(json::node) })));
    }
    print(
        "each node on this side will set its data aside and join the other; `chordal wait --nodes N` tells when",
    )
}

/// The members, one a line, under a heading.
pub fn table(ring: &Ring) -> String {
    let rows = ring.members.iter().map(|it| {
        [
            format!("{:.8}", it.node.id),
            printable(it.node.address.as_bytes()),
            zone(&it.node),
            format!("{:8}", it.keys),
        ]
    });
    columns(["id", "address", "zone", ">keys"], rows)
}

fn zone(peer: &Peer) -> String {
    printable(peer.zone.as_deref().unwrap_or_default().as_bytes())
}

fn absence(Missing { node, since, .. }: &Missing) -> String {
    let place = node.zone.as_ref().map(|_| format!(" in zone {}", zone(node))).unwrap_or_default();
    format!("{node}{place}, since {}", humantime::format_rfc3339_seconds(*since))
}

fn atomic_keys(status: &Status) -> String {
    status.atomic.space.map_or("not founded".into(), |space| {
        let groups = count(status.atomic.groups as u64, "group");
        format!("in {groups}, of which it leads {}, in space {space}", status.atomic.led)
    })
}

fn verdict(ring: &Ring) -> String {
    let nodes = count(ring.members.len() as u64, "node");
    let losses = match (ring.missing.len(), ring.fewest_copies.unwrap_or(0)) {
        (0, _) => String::new(),
        (missing, 1) => format!("; {missing} missing, and 1 copy of each key"),
        (missing, copies) => format!("; {missing} missing, and {copies} copies of each key"),
    };
    match &ring.unsettled {
        None => format!("{nodes}, settled{losses}"),
        Some(why) => format!("{nodes}, not settled: {}", printable(why.as_bytes())),
    }
}

fn entries(status: &Status, kind: TableKind) -> String {
    timed(status, status.table.iter().filter(|entry| entry.kind == kind).map(|entry| &entry.node))
}

/// Nodes, one a line, each with its round trip if the table has that.
fn timed<'a>(status: &Status, peers: impl IntoIterator<Item = &'a Peer>) -> String {
    let line = |peer: &Peer| match status
        .table
        .iter()
        .filter(|it| it.node == *peer)
        .find_map(|it| it.round_trip)
    {
        Some(time) => format!("{peer}  {:.2} ms", time.as_secs_f64() * 1000.0),
        None => peer.to_string(),
    };
    peers.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

fn list(peers: &[Peer]) -> String {
    peers.iter().map(Peer::to_string).collect::<Vec<_>>().join("\n")
}

/// Names in one column and values in another. A value may have several lines; an empty one is left out.
fn fields<const N: usize>(fields: [(&str, String); N]) -> String {
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0) + 2;
    let indent = format!("\n{:width$}", "");
    let shown = fields.iter().filter(|(_, value)| !value.is_empty());
    let lines = shown.map(|(name, value)| format!("{name:width$}{}", value.replace('\n', &indent)));
    lines.collect::<Vec<_>>().join("\n")
}
