//! Reading unions, intersections and differences of the sets. Each is read by itself, so the result
//! need not be that of any one moment.

use std::collections::BTreeSet;

use bytes::Bytes;
use chordal::Handle;
use chordal_commands::redis::parse_sintercard;
use chordal_commands::redis::reply::{Answer, Reply, count};
use futures_util::TryStreamExt;

use super::room::Room;

/// SINTER, SUNION or SDIFF.
pub async fn listed(ring: &Handle, room: &Room, name: &str, keys: &[Bytes]) -> Answer {
    Ok(Reply::Set(combine(ring, room, name, keys).await?.into_iter().map(Reply::Bulk).collect()))
}

pub async fn sintercard(ring: &Handle, room: &Room, args: &[Bytes]) -> Answer {
    let words = Vec::from_iter(args.iter().map(|it| &it[..]));
    let (keys, limit) = parse_sintercard(&words)?;
    let keys = &args[1..][..keys.len()];
    let found = combine(ring, room, "sinter", keys).await?.len() as u64;
    Ok(count(if limit == 0 { found } else { found.min(limit) }))
}

async fn combine(
    ring: &Handle,
    room: &Room,
    name: &str,
    keys: &[Bytes],
) -> Answer<BTreeSet<Bytes>> {
    let mut result = BTreeSet::new();
    for (place, key) in keys.iter().enumerate() {
        let adds = place == 0 || name == "sunion";
        let (mut members, mut common) = (ring.values(key.clone()), BTreeSet::new());
        while (adds || !result.is_empty())
            && let Some(member) = members.try_next().await?
        {
            if !adds {
                common.extend(result.take(&member.value));
            } else if result.insert(member.value.clone()) {
                room.take(&member.value)?;
            }
        }
        if !adds && name == "sinter" {
            result = common;
        }
    }
    Ok(result)
}
