//! Which plots suit some results.

use chordal_core::Routing;
use plotters::style::RGBColor;

use super::plot::{INK, Plot, Series};
use super::point::{Point, Results, Variable, if_answered};
use crate::experiment::Measures;

/// The names of all plots that there may be.
pub const NAMES: [&str; 9] = [
    "frontier",
    "unavailable",
    "lost",
    "repair",
    "latency",
    "hops",
    "timeouts",
    "failures",
    "distribution",
];
/// They can be told apart with any kind of colour blindness. The first four are those of our routings.
const COLOURS: [RGBColor; 7] = [
    RGBColor(213, 94, 0),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(130, 130, 130),
];
/// What a frontier charges for a lookup that was wrong or failed.
const PENALTY_MS: f64 = 10_000.0;

pub fn plots(results: &Results) -> Vec<Plot> {
    let against = |name, title: &str, y_title, value: fn(&Measures) -> f64| {
        let groups = grouped(results.points.iter(), |it| results.label(it));
        let series = groups
            .into_iter()
            .map(|(series, points)| along_variable(results, series, &points, value));
        let series = Vec::from_iter(series);
        let mut ticks = Vec::from_iter(results.points.iter().map(|it| position(results, it)));
        ticks.dedup();
        let (x_title, is_logarithmic) =
            (results.variable.axis_title(), results.variable.is_logarithmic());
        Plot { name, title: title.into(), x_title, y_title, is_logarithmic, ticks, series }
    };
    let mut latency = against("latency", "Mean lookup latency", "Milliseconds", |it| {
        if_answered(it, it.mean_latency_ms)
    });
    let first = Vec::from_iter(
        results.points.iter().filter(|it| results.label(it) == latency.series[0].label),
    );
    let direct = Series { is_baseline: true, ..Series::new("direct round trip".into(), INK) };
    latency
        .series
        .push(along_variable(results, direct, &first, |it| if_answered(it, it.mean_direct_ms)));

    let mut plots = vec![
        latency,
        against("hops", "Mean path length", "Hops", |it| if_answered(it, it.mean_hops)),
        distribution(results),
    ];
    if results.variable != Variable::Nodes || results.points[0].setup.loss > 0.0 {
        plots.push(against("timeouts", "Mean timeouts", "Timeouts a lookup", |it| {
            if_answered(it, it.mean_timeouts)
        }));
        plots.push(against("failures", "Wrong or failed lookups", "In 10,000", |it| {
            failed(it) * 1e4
        }));
    }
    if results.stores() {
        plots.push(against("unavailable", "Reads without their value", "Percent", |it| {
            it.unavailable * 100.0
        }));
        plots.push(against("lost", "Keys lost by the end", "Percent", |it| it.lost * 100.0));
        plots.push(against("repair", "Repair traffic", "Bytes a second for each node", |it| {
            it.repair_bytes_per_node_s
        }));
    }
    plots.extend(results.sweeps_periods.then(|| frontier(results)));
    plots
}

fn failed(measures: &Measures) -> f64 {
    (measures.lookups - measures.correct) as f64 / measures.lookups.max(1) as f64
}

fn along_variable(
    results: &Results,
    mut series: Series,
    points: &[&Point],
    value: fn(&Measures) -> f64,
) -> Series {
    for point in points {
        let Some((mean, margin)) = point.mean(value) else { continue };
        let x = position(results, point);
        series.points.push((x, mean));
        series.margins.extend(margin.map(|it| (x, mean, it)));
    }
    series
}

fn position(results: &Results, point: &Point) -> f64 {
    if results.variable.is_logarithmic() { results.x(point).log2() } else { results.x(point) }
}

/// At the last value of the variable, up to the 99th percentile.
fn distribution(results: &Results) -> Plot {
    let last = results.points.last().map_or(0.0, |it| results.x(it));
    let groups =
        grouped(results.points.iter().filter(|it| results.x(it) == last), |it| results.label(it));
    let curve = |(series, points): (Series, Vec<&Point>)| {
        let percents = (0..=198).map(|half| f64::from(half) / 2.0);
        let at = |percent: f64| {
            Some((
                points[0].mean(|it| if_answered(it, it.latency_ms_at(percent / 100.0)))?.0,
                percent,
            ))
        };
        Series { points: percents.filter_map(at).collect(), ..series }
    };
    Plot {
        name: "distribution",
        title: format!("Latency distribution ({} = {last})", results.variable.name()),
        x_title: "Milliseconds",
        y_title: "Percent of lookups within",
        is_logarithmic: false,
        ticks: Vec::new(),
        series: groups.into_iter().map(curve).collect(),
    }
}

/// What each routing can have for its upkeep, as Li et al. plot it ("A performance vs. cost framework
/// for evaluating DHT design tradeoffs under churn", 2005). A run that costs more and gains nothing is off the line.
fn frontier(results: &Results) -> Plot {
    let last = results.points.last().map(|it| Variable::of(&it.setup));
    let points = results.points.iter().filter(|it| Some(Variable::of(&it.setup)) == last);
    let line = |(mut series, points): (Series, Vec<&Point>)| {
        let cost =
            |it: &Measures| it.mean_latency_ms * (1.0 - failed(it)) + PENALTY_MS * failed(it);
        let place = |it: &&Point| {
            Some((it.mean(|it| it.upkeep_bytes_per_node_s)?.0.max(1.0).log2(), it.mean(cost)?))
        };
        let mut places = Vec::from_iter(points.iter().filter_map(place));
        places.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (x, (y, margin)) in places {
            series.margins.extend(margin.map(|it| (x, y, it)));
            let gains = series.points.last().is_none_or(|(_, best)| y < *best);
            if gains { &mut series.points } else { &mut series.strays }.push((x, y));
        }
        series
    };
    let series = Vec::from_iter(
        grouped(points, |it| results.label_for_all_periods(it)).into_iter().map(line),
    );
    let xs = || series.iter().flat_map(|it| it.points.iter().chain(&it.strays)).map(|(x, _)| *x);
    let (first, last) = (xs().fold(f64::MAX, f64::min).floor(), xs().fold(0.0, f64::max).ceil());
    Plot {
        name: "frontier",
        title: "Latency against upkeep".into(),
        x_title: "Upkeep, in bytes a second for each node",
        y_title: "Milliseconds, with 10 s for a failure",
        is_logarithmic: true,
        ticks: (first as i32..=last as i32).map(f64::from).collect(),
        series,
    }
}

/// An empty series for each label, with its points. A routing has one colour in every plot, unless it has several series.
fn grouped<'a>(
    points: impl Iterator<Item = &'a Point>,
    label: impl Fn(&Point) -> String,
) -> Vec<(Series, Vec<&'a Point>)> {
    let mut groups: Vec<(Series, Vec<&Point>)> = Vec::new();
    for point in points {
        let (label, setup) = (label(point), &point.setup);
        if let Some((_, points)) = groups.iter_mut().find(|(series, _)| series.label == label) {
            points.push(point);
            continue;
        }
        let own = Routing::ALL
            .iter()
            .position(|it| it.name() == setup.routing_name())
            .unwrap_or(Routing::ALL.len());
        let mut colours = COLOURS.into_iter().cycle().skip(own).take(COLOURS.len());
        let free = colours.find(|it| groups.iter().all(|(series, _)| series.colour != *it));
        groups.push((
            Series::new(label, free.unwrap_or(COLOURS[groups.len() % COLOURS.len()])),
            vec![point],
        ));
    }
    groups
}
