//! The JSON forms of bytes, nodes and reports, which commands and HTTP share.

use std::fmt;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use chordal::atomic::{Group, State};
use chordal::{
    Activity, Event, HotKey, IdArc, Missing, Peer, Ring, Route, SlowRequest, Status, TableEntry,
    TableKind,
};
use serde_json::{Value, json};

use super::escape::is_steering;
use super::health::{state, warnings};

/// A string, or `{"base64": "..."}` if the bytes are not UTF-8.
pub fn from_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes)
        .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
}

/// The reverse of [`from_bytes`]. A whole number stands for its digits.
pub fn to_bytes(value: &Value) -> Result<Vec<u8>, &'static str> {
    match value {
        Value::String(text) => Ok(text.clone().into_bytes()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string().into_bytes()),
        other => match other.get("base64").and_then(Value::as_str) {
            Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|_| "is not valid base64"),
            None => Err(r#"must be a string, a whole number or {"base64": "..."}"#),
        },
    }
}

pub fn node(peer: &Peer) -> Value {
    let mut shown = json!({ "id": peer.id.to_string(), "address": &*peer.address });
    if let Some(zone) = &peer.zone {
        shown["zone"] = (**zone).into();
    }
    shown
}

pub fn nodes(peers: &[Peer]) -> Value {
    peers.iter().map(node).collect()
}

pub fn ring(ring: &Ring) -> Value {
    let members = ring.members.iter().map(|member| {
        let mut shown = node(&member.node);
        shown["zone"] = member.node.zone.as_deref().into();
        shown["keys"] = member.keys.into();
        shown["ready"] = member.ready.into();
        shown["trouble"] = member.trouble.as_deref().into();
        shown["data"] = from_bytes(&member.data);
        shown
    });
    json!({
        "settled": ring.is_settled(),
        "nodes": members.collect::<Value>(),
        "reason": ring.unsettled,
        "missing": missing(&ring.missing),
        "silent": nodes(&ring.silent),
        "fewest_copies": ring.fewest_copies,
        "exposed": arcs(&ring.exposed),
    })
}

fn missing(missing: &[Missing]) -> Value {
    let shown = |it: &Missing| {
        let mut shown = node(&it.node);
        shown["since"] = time(it.since).into();
        shown
    };
    missing.iter().map(shown).collect()
}

/// In RFC 3339. A time after 9999-12-30T22:00Z becomes that, the last that is in the year 9999 in every zone.
pub fn time(time: SystemTime) -> String {
    let last = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(253_402_207_200);
    humantime::format_rfc3339_millis(time.min(last)).to_string()
}

pub fn hot_keys(activity: &Activity) -> Value {
    let rate = |rate: f32| (f64::from(rate) * 100.0).round() / 100.0;
    let shown = |it: &HotKey| {
        json!({
            "database": it.database,
            "key": from_bytes(&it.key),
            "reads_per_s": rate(it.reads_per_s),
            "writes_per_s": rate(it.writes_per_s),
        })
    };
    json!({ "keys": activity.hot_keys.iter().map(shown).collect::<Value>(), "silent": nodes(&activity.silent) })
}

pub fn slow_requests(activity: &Activity) -> Value {
    let shown = |it: &SlowRequest| {
        json!({
            "took_ms": it.took.as_micros() as f64 / 1000.0,
            "ended_at": time(it.ended_at),
            "node": node(&it.node),
            "database": it.database,
            "key": from_bytes(&it.key),
            "operation": it.operation,
            "failed": it.failed,
        })
    };
    json!({ "requests": activity.slow_requests.iter().map(shown).collect::<Value>(), "silent": nodes(&activity.silent) })
}

pub fn status(status: &Status) -> Value {
    let entry = |entry: &TableEntry| {
        let mut shown = node(&entry.node);
        shown["round_trip_ms"] =
            entry.round_trip.map(|time| time.as_micros() as f64 / 1000.0).into();
        shown
    };
    let table =
        |kind| status.table.iter().filter(|it| it.kind == kind).map(entry).collect::<Value>();

    json!({
        "id": status.node.id.to_string(),
        "address": &*status.node.address,
        "zone": status.node.zone.as_deref(),
        "ready": status.ready,
        "predecessor": status.predecessors.first().map(node),
        "successors": nodes(&status.successors),
        "keys": status.keys,
        "state": state(status),
        "warnings": warnings(status),
        "ring": status.ring,
        "copies": status.copies,
        "missing": missing(&status.missing),
        "predecessors": nodes(&status.predecessors),
        "routing": status.routing,
        "fingers": table(TableKind::Finger),
        "borrowed": table(TableKind::Borrowed),
        "neighbours": table(TableKind::Neighbour),
        "near": table(TableKind::Near),
        "super_node": status.super_node.as_ref().map(node),
        "cache": { "locations": status.cached, "hits": status.cache_hits },
        "repair": {
            "transfers": status.transfers,
            "records_pulled": status.records_pulled,
            "handing_over": status.handing_over,
            "lost": arcs(&status.lost), },
        "disk_error": status.disk_error,
        "unreachable": status.unreachable,
        "lacks_disk": status.lacks_disk,
        "clock_error_ms": status.clock_error_ms,
        "rival": status.rival.as_ref().map(node),
        "atomic": {
            "space": status.atomic.space.map(|it| it.to_string()),
            "rival_space": status.atomic.rival_space.map(|it| it.to_string()),
            "groups": status.atomic.groups,
            "led": status.atomic.led,
            "leaderless": status.atomic.leaderless,
        },
    })
}

pub fn arcs(arcs: &[IdArc]) -> Value {
    arcs.iter().map(arc).collect()
}

fn arc(arc: &IdArc) -> Value {
    json!({ "after": arc.after.to_string(), "through": arc.through.to_string() })
}

pub fn groups(groups: &[Group]) -> Value {
    let shown = |group: &Group| {
        json!({
            "space": group.space.to_string(),
            "arc": arc(&group.arc),
            "generation": group.generation,
            "voters": nodes(&group.voters),
            "missing": nodes(&group.missing),
            "leader": group.leader.as_ref().map(node),
            "majority": group.majority,
            "settled": group.settled,
            "revision": group.revision,
        })
    };
    groups.iter().map(shown).collect()
}

pub fn atomic_key(key: &[u8], state: &State) -> Value {
    json!({
        "key": from_bytes(key),
        "value": state.value.as_deref().map(from_bytes),
        "revision": state.revision,
        "ttl_ms": state.time_to_live.map(|it| it.as_millis() as u64),
    })
}

pub fn written(key: &[u8], applied: bool, revision: u64) -> Value {
    json!({ "key": from_bytes(key), "applied": applied, "revision": revision })
}

pub fn route(route: &Route) -> Value {
    json!({
        "id": route.id.to_string(),
        "owner": node(&route.owner),
        "replicas": nodes(&route.replicas),
        "path": nodes(&route.path),
        "reasons": route.reasons,
        "timeouts": route.timeouts,
    })
}

pub fn event(event: &Event) -> Value {
    match event {
        Event::Added(value) => json!({ "event": "added", "value": from_bytes(value) }),
        Event::Removed(value) => json!({ "event": "removed", "value": from_bytes(value) }),
        Event::Expired(value) => {
            json!({ "event": "removed", "value": from_bytes(value), "expired": true })
        }
        Event::Ready => json!({ "event": "ready", "value": null }),
        // Whatever else there may come to be, a watcher that does not know it has missed it.
        _ => json!({ "event": "gap", "value": null }),
    }
}

pub fn key_event(event: &chordal::KeyEvent) -> Value {
    let mut shown = self::event(&event.event);
    shown["key"] = event.key.as_deref().map(from_bytes).into();
    shown
}

/// Displays a value on one line, and escapes more than JSON demands, for the sake of terminals.
pub struct Line(pub Value);

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        let mut rest = text.as_str();
        while let Some((index, character)) = rest.char_indices().find(|(_, it)| is_steering(*it)) {
            write!(f, "{}\\u{:04x}", &rest[..index], u32::from(character))?;
            rest = &rest[index + character.len_utf8()..];
        }
        f.write_str(rest)
    }
}
