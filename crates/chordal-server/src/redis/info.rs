//! INFO. The keyspace is that of the whole ring, and all else is of this node.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use chordal::Status;
use chordal_commands::redis::reply::{Answer, Reply};

use super::notices::Kind;
use super::session::Session;
use crate::front::DATABASES;
use crate::listener::max_connections;

/// Clients choose their commands by it. This is the release whose replies ours are tested against.
pub const REDIS_VERSION: &str = "7.0.0";
const SECTIONS: [&str; 9] = [
    "Server",
    "Clients",
    "Memory",
    "Persistence",
    "Stats",
    "Replication",
    "Cluster",
    "Chordal",
    "Keyspace",
];

type Fields = Vec<(String, String)>;

macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($name).into(), $value.to_string())),*]
    };
}

pub async fn run(session: &Session, names: &[Bytes]) -> Answer {
    let is_named = |name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name.as_bytes()));
    let wants_all = names.is_empty() || ["all", "default", "everything"].into_iter().any(is_named);
    let status = match session.ring() {
        Ok(ring) => Some(ring.status().await?),
        Err(_) => None,
    };
    let mut sections = Vec::new();
    for name in SECTIONS.into_iter().filter(|it| wants_all || is_named(it)) {
        let fields = match (name, &status) {
            ("Keyspace", Some(status)) => keyspace(session, status).await?,
            _ => section(session, name, status.as_ref()),
        };
        let mut text = format!("# {name}\r\n");
        fields.iter().for_each(|(name, value)| _ = write!(text, "{name}:{value}\r\n"));
        sections.push(text);
    }
    Ok(Reply::Text(sections.join("\r\n")))
}

fn section(session: &Session, name: &str, status: Option<&Status>) -> Fields {
    let (port, uptime) = (&session.port, session.port.opened_at.elapsed().as_secs());
    match name {
        "Server" => fields! {
            redis_version: REDIS_VERSION,
            redis_mode: "standalone",
            os: std::env::consts::OS,
            arch_bits: usize::BITS,
            process_id: std::process::id(),
            run_id: port.run_id,
            tcp_port: port.address.port(),
            uptime_in_seconds: uptime,
            uptime_in_days: uptime / 86_400,
        },
        "Clients" => {
            let clients = port.clients.list();
            fields! {
                connected_clients: clients.len(),
                maxclients: max_connections(),
                blocked_clients: clients.iter().filter(|it| it.is_blocked()).count(),
                pubsub_clients: clients.iter().filter(|it| it.is_subscriber()).count(),
            }
        }
        "Memory" => {
            let resident = memory_stats::memory_stats().map_or(0, |it| it.physical_mem);
            let peak = port.peak_memory.fetch_max(resident, Relaxed).max(resident);
            let for_people = |bytes: usize| format!("{:.2}M", bytes as f64 / f64::from(1 << 20));
            fields! {
                used_memory: resident,
                used_memory_human: for_people(resident),
                used_memory_rss: resident,
                used_memory_rss_human: for_people(resident),
                used_memory_peak: peak,
                used_memory_peak_human: for_people(peak),
                number_of_cached_scripts: port.scripts.cached(),
                maxmemory: 0,
                maxmemory_human: "0B",
                maxmemory_policy: "noeviction",
            }
        }
        "Persistence" => fields! {
            loading: u8::from(status.is_none()),
            async_loading: 0,
            rdb_bgsave_in_progress: 0,
            aof_enabled: u8::from(session.front.data.is_some()),
            aof_rewrite_in_progress: 0,
        },
        "Stats" => {
            let [succeeded, failed] = session.front.metrics.requests("redis");
            fields! {
                total_connections_received: port.clients.last_id.load(Relaxed),
                total_commands_processed: succeeded + failed,
                total_error_replies: failed,
                evicted_keys: 0,
                pubsub_channels: port.hub.size(Kind::Channel),
                pubsub_patterns: port.hub.size(Kind::Pattern),
                pubsubshard_channels: port.hub.size(Kind::ShardChannel),
            }
        }
        "Replication" => fields! { role: "master", connected_slaves: 0 },
        "Cluster" => fields! { cluster_enabled: 0 },
        "Chordal" => {
            let mut fields = fields! {
                chordal_version: env!("CARGO_PKG_VERSION"),
                chordal_ready: u8::from(status.is_some_and(|it| it.ready)),
            };
            if let Some(status) = status {
                fields.append(
                    &mut fields! { chordal_id: status.node.id, chordal_keys_held: status.keys },
                );
            }
            fields
        }
        _ => Vec::new(),
    }
}

async fn keyspace(session: &Session, status: &Status) -> Answer<Fields> {
    let databases = if status.atomic.space.is_some() { DATABASES } else { 1 };
    let tallies = session.port.censuses.tallies(session.ring()?, databases).await;
    let line = |index: u8| {
        let [keys, expiring] =
            tallies.get(usize::from(session.front.database(index))).filter(|it| it[0] > 0)?;
        Some((format!("db{index}"), format!("keys={keys},expires={expiring},avg_ttl=0")))
    };
    Ok((0..DATABASES).filter_map(line).collect())
}
