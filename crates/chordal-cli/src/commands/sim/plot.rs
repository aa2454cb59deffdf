//! Line plots, as SVG.

use anyhow::Result;
use chordal::Routing;
use chordal_sim::experiment::Measures;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::results::{Results, Run, Variable};

/// The names of all plots that there may be.
pub const NAMES: [&str; 5] = ["latency", "hops", "timeouts", "failures", "distribution"];
pub const WIDE: (u32, u32) = (720, 440);
/// For a phone, so that its text need not shrink.
pub const NARROW: (u32, u32) = (360, 400);
pub const PAPER: RGBColor = WHITE;
pub const INK: RGBColor = RGBColor(40, 44, 52);
pub const GRID: RGBColor = RGBColor(226, 229, 234);

pub struct Plot {
    /// Of its file, without the extension.
    pub name: &'static str,
    title: String,
    x_title: &'static str,
    y_title: &'static str,
    /// The x values are logarithms to base 2, and are labelled as their powers.
    is_logarithmic: bool,
    /// Its points are the runs, and have the ticks.
    has_markers: bool,
    series: Vec<Series>,
}

struct Series {
    label: String,
    colour: RGBColor,
    points: Vec<(f64, f64)>,
    /// It is what the others are compared with, and is drawn dashed over them.
    is_baseline: bool,
}

/// The plots that suit these results.
pub fn plots(results: &Results) -> Vec<Plot> {
    let mut latency =
        against_variable(results, "latency", "Mean lookup latency", "Milliseconds", |it| {
            it.mean_latency_ms
        });
    let first_routing =
        results.runs.iter().filter(|run| run.setup.routing == results.runs[0].setup.routing);
    let points =
        first_routing.map(|run| (position(results, run), run.measures.mean_direct_ms)).collect();
    latency.series.push(Series {
        label: "direct round trip".into(),
        colour: INK,
        points,
        is_baseline: true,
    });

    let mut plots = vec![
        latency,
        against_variable(results, "hops", "Mean path length", "Hops", |it| it.mean_hops),
    ];
    if results.variable != Variable::Nodes {
        plots.push(against_variable(
            results,
            "timeouts",
            "Mean timeouts",
            "Timeouts a lookup",
            |it| it.mean_timeouts,
        ));
        plots.push(against_variable(
            results,
            "failures",
            "Wrong or failed lookups",
            "In 10,000",
            |it| (it.lookups - it.correct) as f64 * 1e4 / it.lookups.max(1) as f64,
        ));
    }
    plots.push(distribution(results));
    plots
}

fn against_variable(
    results: &Results,
    name: &'static str,
    title: &str,
    y_title: &'static str,
    value: fn(&Measures) -> f64,
) -> Plot {
    let series = Routing::ALL.iter().filter_map(|routing| {
        let runs = || results.runs.iter().filter(|run| run.setup.routing == *routing);
        Some(series_of(
            runs().next()?,
            runs().map(|run| (position(results, run), value(&run.measures))).collect(),
        ))
    });
    let (x_title, is_logarithmic) =
        (results.variable.axis_title(), results.variable == Variable::Nodes);
    Plot {
        name,
        title: title.into(),
        x_title,
        y_title,
        is_logarithmic,
        has_markers: true,
        series: series.collect(),
    }
}

/// At the last value of the variable, up to the 99th percentile.
fn distribution(results: &Results) -> Plot {
    let last = results.runs.last().map_or(0.0, |run| run.x);
    let curve = |run: &Run| {
        (0..=198)
            .map(|half| f64::from(half) / 2.0)
            .map(|percent| (run.measures.latency_ms_at(percent / 100.0), percent))
            .collect()
    };
    Plot {
        name: "distribution",
        title: format!("Latency distribution ({} = {last})", results.variable.name()),
        x_title: "Milliseconds",
        y_title: "Percent of lookups within",
        is_logarithmic: false,
        has_markers: false,
        series: results
            .runs
            .iter()
            .filter(|run| run.x == last)
            .map(|run| series_of(run, curve(run)))
            .collect(),
    }
}

fn position(results: &Results, run: &Run) -> f64 {
    if results.variable == Variable::Nodes { run.x.log2() } else { run.x }
}

/// A routing has one colour in every plot. They can be told apart with any kind of colour blindness.
fn series_of(run: &Run, points: Vec<(f64, f64)>) -> Series {
    let colour = match run.setup.routing {
        Routing::Classic => RGBColor(213, 94, 0),
        Routing::Extended => RGBColor(230, 159, 0),
        Routing::Improved => RGBColor(0, 158, 115),
        _ => RGBColor(0, 114, 178),
    };
    Series { label: run.label(), colour, points, is_baseline: false }
}

impl Plot {
    pub fn svg(&self, size: (u32, u32)) -> Result<String> {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&PAPER)?;
        let body = area.margin(self.draw_heading(&area)?, 0, 0, 0);
        let points = || self.series.iter().flat_map(|series| &series.points);
        let (left, right) = points()
            .fold((f64::MAX, f64::MIN), |(left, right), (x, _)| (left.min(*x), right.max(*x)));
        let top = points().map(|(_, y)| y * 1.05).fold(0.0, f64::max);
        let margin = if right > left { (right - left) * 0.04 } else { 0.1 };
        let mut chart = ChartBuilder::on(&body)
            .margin_top(10)
            .margin_right(20)
            .x_label_area_size(52)
            .y_label_area_size(64)
            .build_cartesian_2d(
                left - margin..right + margin,
                0.0..if top > 0.0 { top } else { 1.0 },
            )?;
        chart
            .configure_mesh()
            .x_labels(if self.has_markers { 0 } else { size.0 as usize / 80 })
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(font(16))
            .x_label_formatter(&number)
            .y_label_formatter(&number)
            .x_desc(self.x_title)
            .y_desc(self.y_title)
            .draw()?;
        let mut free_from = i32::MIN;
        for x in self.ticks() {
            let (label, (at, bottom)) = (
                number(&if self.is_logarithmic { x.exp2().round() } else { x }),
                chart.backend_coord(&(x, 0.0)),
            );
            chart.draw_series([PathElement::new([(x, 0.0), (x, chart.y_range().end)], GRID)])?;
            let half_width = 4 * label.len() as i32 + 2;
            if at - half_width >= free_from {
                area.draw_text(
                    &label,
                    &font(16).pos(Pos::new(HPos::Center, VPos::Top)),
                    (at, bottom + 10),
                )?;
                free_from = at + half_width;
            }
        }
        // Each is narrower than the one under it, so that equal series are all to be seen.
        let lines = Vec::from_iter(self.series.iter().filter(|it| !it.is_baseline));
        for (index, series) in lines.iter().enumerate() {
            let covered =
                lines[index + 1..].iter().filter(|it| it.runs_along(series, top)).count() as u32;
            let line = LineSeries::new(
                series.points.iter().copied(),
                series.colour.filled().stroke_width(2 + 3 * covered),
            );
            chart.draw_series(line.point_size(if self.has_markers {
                3 + 2 * covered
            } else {
                0
            }))?;
        }
        for Series { colour, points, .. } in self.series.iter().filter(|it| it.is_baseline) {
            chart.draw_series(DashedLineSeries::new(
                points.iter().copied(),
                4,
                4,
                colour.into(),
            ))?;
            chart
                .draw_series(points.iter().map(|point| Circle::new(*point, 1, colour.filled())))?;
        }
        area.present()?;
        drop((chart, body, area));
        Ok(svg)
    }

    /// The legend stands above the plot, where it can hide no line. Returns the height of both.
    fn draw_heading(&self, area: &DrawingArea<SVGBackend, plotters::coord::Shift>) -> Result<i32> {
        let right = area.dim_in_pixel().0 as i32;
        let left = if right < 500 { 8 } else { 64 };
        area.draw_text(&self.title, &font(if right < 500 { 19 } else { 22 }), (left, 14))?;
        let (mut x, mut y) = (left, 48);
        for Series { label, colour, is_baseline, .. } in &self.series {
            let width = 40 + 7 * label.len() as i32;
            if x > left && x + width > right {
                (x, y) = (left, y + 17);
            }
            let (dash, thickness) = if *is_baseline { (4, 1) } else { (20, 3) };
            for start in (x..x + 20).step_by(2 * dash) {
                let ends = [(start, y), (start + dash as i32, y)];
                area.draw(&PathElement::new(ends, colour.stroke_width(thickness)))?;
            }
            area.draw_text(label, &font(16), (x + 26, y - 5))?;
            x += width;
        }
        Ok(y + 12)
    }

    fn ticks(&self) -> Vec<f64> {
        let runs = self.series.iter().flat_map(|it| &it.points).filter(|_| self.has_markers);
        let mut ticks = Vec::from_iter(runs.map(|(x, _)| *x));
        ticks.sort_by(f64::total_cmp);
        ticks.dedup();
        ticks
    }
}

impl Series {
    /// Whether it would hide a good part of `other`, in a plot that is `height` high.
    fn runs_along(&self, other: &Series, height: f64) -> bool {
        let is_near = |(a, b): &(&(f64, f64), &(f64, f64))| {
            (a.1 - b.1).abs() <= height / 150.0 && (a.0 - b.0).abs() <= a.0.abs() / 100.0
        };
        2 * self.points.iter().zip(&other.points).filter(is_near).count() >= self.points.len()
    }
}

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

fn number(value: &f64) -> String {
    ((value * 1e4).round() / 1e4 + 0.0).to_string()
}
