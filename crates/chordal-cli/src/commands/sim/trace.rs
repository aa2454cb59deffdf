//! `chordal sim trace`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use chordal::{Id, Peer};
use chordal_sim::Setup;
use serde_json::json;

use super::args::Trace;
use super::load_topology;
use crate::output::{Output, print};
use chordal_server::text::json::Line;

pub fn run(args: &Trace) -> Result<()> {
    let bits = args.bits;
    for number in args.ids.iter().chain([&args.from, &args.key]) {
        ensure!(
            number.checked_shr(bits).unwrap_or(0) == 0,
            "{number} does not fit in {bits} bits; raise --bits"
        );
    }
    let mut seen = BTreeSet::new();
    for number in &args.ids {
        ensure!(seen.insert(number), "--ids has {number} twice");
    }
    ensure!(seen.contains(&args.from), "--from {} is not one of --ids", args.from);

    let id = |number: u64| Id::from_number(number, bits);
    let mut setup = Setup::new(load_topology(&args.place)?.0, args.ids.len(), args.routing);
    (setup.bits, setup.with, setup.seed) = (bits, args.with.clone(), args.place.seed);
    let ids: Vec<Id> = args.ids.iter().copied().map(id).collect();
    let trace = chordal_sim::trace(&setup, &ids, id(args.from), id(args.key))?;

    let numbers =
        |peers: &[Peer]| peers.iter().map(|peer| peer.id.to_number(bits)).collect::<Vec<_>>();
    let (path, table) = (numbers(&trace.path), numbers(&trace.table));
    if args.json || !Output::new().is_terminal() {
        return print(Line(json!({ "path": path, "table": table })));
    }
    let hops = path
        .iter()
        .skip(1)
        .zip(&trace.reasons)
        .map(|(node, reason)| format!("\n  to {node}: {reason}"));
    print(format_args!(
        "The table of {} is {table:?}.\nKey {} goes{}",
        args.from,
        args.key,
        match path.len() {
            1 => " nowhere: it is that node's own.".into(),
            _ => hops.collect::<String>(),
        }
    ))
}
