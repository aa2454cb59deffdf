//! A node's health in words, for both plain and JSON reports.

use chordal::Status;

use super::escape::printable;

pub fn state(status: &Status) -> &'static str {
    match (status.ready, status.member, status.lost.is_empty()) {
        (true, ..) => "ready",
        _ if status.unreachable => "not ready: its peers cannot reach it",
        _ if status.disk_error.is_some() => "not ready: it cannot use its disk",
        (_, false, _) => "not ready: it is joining or leaving",
        (_, true, true) => "not ready: it is fetching its keys",
        (_, true, false) => "not ready: it can find no copy of some of its keys",
    }
}

pub fn warnings(status: &Status) -> Vec<String> {
    let Status { disk_error, clock_error_ms, rival, .. } = status;
    let nodes = 1 + status.successors.len();
    let warnings = [
        disk_error
            .as_ref()
            .map(|why| format!("it cannot use its disk: {}", printable(why.as_bytes()))),
        status.unreachable.then(|| {
            let address = printable(status.node.address.as_bytes());
            format!("it reaches its peers, but they cannot reach it at {address}")
        }),
        status.lacks_disk.then(|| {
            "it has no disk, unlike others in its ring, so its keys have fewer copies on disk"
                .into()
        }),
        clock_error_ms.map(|ms| format!("its clock differs from its peers' by {:+} s", ms / 1000)),
        rival
            .as_ref()
            .map(|peer| format!("it has been split from {peer} for longer than the grace period")),
        (status.member && nodes < status.copies && !status.missing.is_empty())
            .then(|| format!("its ring is down to {nodes} of the {} copies of each key", status.copies)),
        status.atomic.rival_space.map(|_| "its ring's atomic keys were founded twice; see `chordal atomic groups`".into()),
        (status.atomic.leaderless > 0).then(|| {
            format!("it knows of no leader in {} of its groups of atomic keys; see `chordal atomic groups`", status.atomic.leaderless)
        }),
    ];
    warnings.into_iter().flatten().collect()
}
