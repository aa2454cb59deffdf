//! Line plots, as SVG.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

type Result<T> = std::result::Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub const WIDE: (u32, u32) = (720, 440);
/// For a phone, so that its text need not shrink.
pub const NARROW: (u32, u32) = (360, 400);
pub const PAPER: RGBColor = WHITE;
pub const INK: RGBColor = RGBColor(40, 44, 52);
pub const GRID: RGBColor = RGBColor(226, 229, 234);

pub struct Plot {
    /// Of its file, without the extension.
    pub name: &'static str,
    pub title: String,
    pub x_title: &'static str,
    pub y_title: &'static str,
    /// The x values are logarithms to base 2, and are labelled as their powers.
    pub is_logarithmic: bool,
    /// In order. With none they are regular, and the points are of curves and have no markers.
    pub ticks: Vec<f64>,
    pub series: Vec<Series>,
}

pub struct Series {
    pub label: String,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
    /// Those that are off its line.
    pub strays: Vec<(f64, f64)>,
    /// Points, each with how far its confidence interval reaches up and down.
    pub margins: Vec<(f64, f64, f64)>,
    /// It is what the others are compared with, and is drawn dashed over them.
    pub is_baseline: bool,
}

impl Plot {
    pub fn svg(&self, size: (u32, u32)) -> Result<String> {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&PAPER)?;
        let body = area.margin(self.draw_heading(&area)?, 0, 0, 0);
        let has_markers = !self.ticks.is_empty();
        let points = || self.series.iter().flat_map(|it| it.points.iter().chain(&it.strays));
        let xs = points().map(|(x, _)| x).chain(&self.ticks);
        let (left, right) =
            xs.fold((f64::MAX, f64::MIN), |(left, right), x| (left.min(*x), right.max(*x)));
        // No lookup may have been answered.
        let (left, right) = if left <= right { (left, right) } else { (0.0, 1.0) };
        let upper_ends =
            self.series.iter().flat_map(|it| &it.margins).map(|(_, y, margin)| y + margin);
        let top = points().map(|(_, y)| *y).chain(upper_ends).fold(0.0, f64::max) * 1.05;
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
            .x_labels(if has_markers { 0 } else { size.0 as usize / 80 })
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
        for &x in &self.ticks {
            let (label, (at, bottom)) = (
                number(&if self.is_logarithmic { x.exp2() } else { x }),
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
            chart.draw_series(line.point_size(if has_markers { 3 + 2 * covered } else { 0 }))?;
        }
        for Series { colour, strays, margins, .. } in lines {
            chart.draw_series(strays.iter().map(|point| Circle::new(*point, 3, colour)))?;
            let bar = |&(x, y, margin): &(f64, f64, f64)| {
                ErrorBar::new_vertical(x, (y - margin).max(0.0), y, y + margin, colour, 6)
            };
            chart.draw_series(margins.iter().map(bar))?;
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
}

impl Series {
    pub fn new(label: String, colour: RGBColor) -> Series {
        Series {
            label,
            colour,
            points: Vec::new(),
            strays: Vec::new(),
            margins: Vec::new(),
            is_baseline: false,
        }
    }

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
