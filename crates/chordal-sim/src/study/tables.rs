//! Results as rows. No cell holds a user's text, or needs quotes.

use std::io::{self, BufWriter, Write};

use serde_json::{Map, Value, json};

use super::point::{Point, Results, Variable, copies, if_answered, sessions};
use crate::experiment::{Measures, Setup};

/// A measure, with its names in JSON and over a column, and its decimals there.
type Column = (&'static str, &'static str, usize, fn(&Measures) -> f64);

const COLUMNS: [Column; 9] = [
    ("mean_hops", "hops", 2, |it| if_answered(it, it.mean_hops)),
    ("mean_latency_ms", "latency ms", 1, |it| if_answered(it, it.mean_latency_ms)),
    ("p99_latency_ms", "p99 ms", 0, |it| if_answered(it, it.latency_ms_at(0.99))),
    ("mean_direct_ms", "direct ms", 1, |it| if_answered(it, it.mean_direct_ms)),
    ("stretch", "stretch", 2, |it| if_answered(it, it.stretch())),
    ("mean_entries", "entries", 1, |it| it.mean_entries),
    ("mean_timeouts", "timeouts", 2, |it| if_answered(it, it.mean_timeouts)),
    ("cache_hit_rate", "cache hits", 3, |it| if_answered(it, it.cache_hit_rate)),
    ("upkeep_bytes_per_node_s", "upkeep B/s", 0, |it| it.upkeep_bytes_per_node_s),
];
const OF_KEYS: [Column; 3] = [
    ("unavailable", "unavailable", 4, |it| it.unavailable),
    ("lost", "lost", 4, |it| it.lost),
    ("repair_bytes_per_node_s", "repair B/s", 0, |it| it.repair_bytes_per_node_s),
];

fn columns(results: &Results) -> impl Iterator<Item = Column> {
    COLUMNS.into_iter().chain(OF_KEYS.into_iter().filter(|_| results.stores()))
}

/// What tells a setup from the others. A field is there for all of them, or for none.
fn names(results: &Results, setup: &Setup) -> Map<String, Value> {
    let mut fields = Map::new();
    let mut add = |name: &str, of: fn(&Setup) -> Value| {
        if results.points.iter().any(|it| !of(&it.setup).is_null()) {
            fields.insert(name.into(), of(setup));
        }
    };
    add("nodes", |it| json!(it.nodes));
    add("routing", |it| json!(it.routing_name()));
    add("with", |it| json!(Vec::from_iter(it.with.iter().map(|it| it.name())).join("+")));
    if let (variable, _) = Variable::of(&results.points[0].setup)
        && variable != Variable::Nodes
    {
        add(variable.name(), |it| json!(Variable::of(it).1));
    }
    add("sessions", |it| json!(sessions(it)));
    add("stabilise_s", |it| json!(it.stabilise.map(|it| it.as_secs_f64())));
    add("loss", |it| json!(Some(it.loss).filter(|it| *it > 0.0)));
    add("keys", |it| json!(it.churn().map(|it| it.keys).filter(|it| *it > 0)));
    add("copies", |it| json!(copies(it)));
    fields
}

fn fields(results: &Results, point: &Point) -> Map<String, Value> {
    let mut fields = names(results, &point.setup);
    let mut add = |name: &str, value| _ = fields.insert(name.into(), value);
    add("seed", json!(point.setup.seed));
    if point.runs.len() > 1 {
        add("seeds", json!(point.runs.len()));
    }
    add("lookups", json!(point.sum(|it| it.lookups)));
    add("answered", json!(point.sum(|it| it.answered)));
    add("correct", json!(point.sum(|it| it.correct)));
    for (name, _, decimals, value) in columns(results) {
        let scale = if decimals < 4 { 1e4 } else { 1e8 };
        let rounded = |it: Option<f64>| json!(it.map(|it| (it * scale).round() / scale));
        let (mean, margin) = point.mean(value).unzip();
        add(name, rounded(mean));
        if point.runs.len() > 1 {
            add(&format!("{name}_ci95"), rounded(margin.flatten()));
        }
    }
    fields
}

pub fn json_lines(results: &Results) -> String {
    Vec::from_iter(results.points.iter().map(|it| Value::from(fields(results, it)).to_string()))
        .join("\n")
}

pub fn csv(results: &Results) -> String {
    let rows = results.points.iter().map(|it| csv_row(&fields(results, it)));
    [csv_header(&fields(results, &results.points[0]))]
        .into_iter()
        .chain(rows)
        .map(|it| it + "\n")
        .collect()
}

pub fn write_lookups(results: &Results, output: impl Write) -> io::Result<()> {
    let (mut output, header) =
        (BufWriter::new(output), csv_header(&names(results, &results.points[0].setup)));
    writeln!(
        output,
        "{header},seed,asked_at_s,asker,key,owner,correct,hops,timeouts,latency_ms,direct_ms,cache_hit"
    )?;
    for Point { setup, runs } in &results.points {
        // Spreadsheets would take some bare hex for a number.
        let (names, digits) = (csv_row(&names(results, setup)), setup.bits.div_ceil(4) as usize);
        let hex = |id| format!("0x{id:.digits$}");
        for (seed, row) in runs
            .iter()
            .zip(setup.seed..)
            .flat_map(|(run, seed)| run.rows.iter().map(move |it| (seed, it)))
        {
            let (at, asker, key) = (row.asked_at.as_secs_f64(), hex(row.asker), hex(row.key));
            write!(
                output,
                "{names},{seed},{at:.6},{asker},{key},{},",
                row.owner.map(hex).unwrap_or_default()
            )?;
            let [latency, direct] = [row.latency, row.direct].map(|it| it.as_secs_f64() * 1000.0);
            writeln!(
                output,
                "{},{},{},{latency:.3},{direct:.3},{}",
                row.correct, row.hops, row.timeouts, row.cache_hit
            )?;
        }
    }
    output.flush()
}

fn csv_header(fields: &Map<String, Value>) -> String {
    Vec::from_iter(fields.keys().map(String::as_str)).join(",")
}

fn csv_row(fields: &Map<String, Value>) -> String {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        _ => value.as_str().map_or_else(|| value.to_string(), String::from),
    };
    Vec::from_iter(fields.values().map(cell)).join(",")
}

/// The headings, then a row for each setup.
pub fn cells(results: &Results) -> Vec<Vec<String>> {
    let headings = [results.variable.name(), "routing", "lookups", "correct"]
        .into_iter()
        .chain(columns(results).map(|it| it.1));
    let rows = results.points.iter().map(|point| {
        let counts =
            [point.sum(|it| it.lookups), point.sum(|it| it.correct)].map(|it| it.to_string());
        let values = columns(results).map(|(_, _, decimals, value)| match point.mean(value) {
            Some((mean, Some(margin))) => format!("{mean:.decimals$} ±{margin:.decimals$}"),
            Some((mean, None)) => format!("{mean:.decimals$}"),
            None => "-".into(),
        });
        [results.x(point).to_string(), results.label(point)]
            .into_iter()
            .chain(counts)
            .chain(values)
            .collect()
    });
    [headings.map(String::from).collect()].into_iter().chain(rows).collect()
}

pub fn text(results: &Results) -> String {
    let rows = cells(results);
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows[0].len()).map(width));
    let pad = |(column, cell): (usize, &String)| match (column, widths[column]) {
        (1, width) => format!("{cell:<width$}"),
        (_, width) => format!("{cell:>width$}"),
    };
    Vec::from_iter(
        rows.iter().map(|row| Vec::from_iter(row.iter().enumerate().map(pad)).join("  ")),
    )
    .join("\n")
}
