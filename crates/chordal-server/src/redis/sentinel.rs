//! Sentinel's discovery. Every node that is in its ring names itself as the master. So a client with a
//! list of nodes for its sentinels uses the first that answers, and goes on to another when that dies.

use bytes::Bytes;
use chordal_commands::redis::reply::{Answer, Reply, bulk, error, fields, unknown_subcommand};

use super::session::Session;

/// Any name will do where a client gives one. Some look for theirs in a list, which has these.
const NAMES: [&str; 2] = ["mymaster", "chordal"];

pub async fn run(session: &Session, subcommand: &[u8], args: &[Bytes]) -> Answer {
    let is_up = match session.ring() {
        Ok(ring) => ring.status().await.is_ok_and(|it| it.member),
        Err(_) => false,
    };
    let address = session.client.addresses[1];
    let [ip, port] =
        [address.ip().to_canonical().to_string(), address.port().to_string()].map(bulk);
    let master = |name: &[u8]| {
        fields([
            ("name", bulk(name)),
            ("ip", ip.clone()),
            ("port", port.clone()),
            ("runid", bulk(&session.port.run_id)),
            ("flags", bulk(if is_up { "master" } else { "s_down,o_down,master" })),
            ("role-reported", bulk("master")),
            ("num-slaves", bulk("0")),
            ("num-other-sentinels", bulk("0")),
            ("quorum", bulk("1")),
        ])
    };
    Ok(match (subcommand, args) {
        (b"get-master-addr-by-name", [_]) if is_up => Reply::Array(vec![ip, port]),
        (b"get-master-addr-by-name", [_]) => Reply::NilArray,
        (b"masters", []) => Reply::Array(NAMES.map(|it| master(it.as_bytes())).into()),
        (b"master", [name]) => master(name),
        (b"replicas" | b"slaves" | b"sentinels", [_]) => Reply::Array(Vec::new()),
        (b"myid", []) => bulk(&session.port.run_id),
        (b"failover" | b"monitor" | b"set" | b"remove" | b"reset", _) => {
            error("only Sentinel's discovery is offered, since a ring has no master to fail over")
        }
        _ => unknown_subcommand("sentinel", subcommand),
    })
}
