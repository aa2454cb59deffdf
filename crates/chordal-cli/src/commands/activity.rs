//! `chordal hot` and `chordal slow`.

use anyhow::Result;
use chordal::Activity;
use chordal_server::text::json::{self, Line};

use crate::args::Top;
use crate::output::{columns, note, print, printable};

pub async fn hot(args: Top) -> Result<()> {
    let activity = ask(&args).await?;
    let rows = activity.hot_keys.iter().map(|it| {
        [
            format!("{:.1}", it.reads_per_s),
            format!("{:.1}", it.writes_per_s),
            it.database.to_string(),
            printable(&it.key),
        ]
    });
    match args.client.json {
        true => print(Line(json::hot_keys(&activity))),
        false => print(columns([">reads/s", ">writes/s", ">database", "key"], rows)),
    }
}

pub async fn slow(args: Top) -> Result<()> {
    let activity = ask(&args).await?;
    let rows = activity.slow_requests.iter().map(|it| {
        [
            format!("{:.1}", it.took.as_secs_f64() * 1000.0),
            humantime::format_rfc3339_seconds(it.ended_at).to_string(),
            printable(it.node.address.as_bytes()),
            printable(it.operation.as_bytes()) + if it.failed { " (failed)" } else { "" },
            it.database.to_string(),
            printable(&it.key),
        ]
    });
    match args.client.json {
        true => print(Line(json::slow_requests(&activity))),
        false => print(columns([">ms", "ended", "through", "request", ">database", "key"], rows)),
    }
}

async fn ask(args: &Top) -> Result<Activity> {
    let mut activity = args.client.handle()?.activity().await?;
    activity.hot_keys.truncate(args.limit.into());
    activity.slow_requests.truncate(args.limit.into());
    for peer in &activity.silent {
        note(&format!("warning: {peer} has not said, and is left out"));
    }
    Ok(activity)
}
