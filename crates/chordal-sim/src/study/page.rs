//! The files of a report: CSV, plots, and one page with them all.

use std::path::{Path, PathBuf};
use std::{fs, io};

use html_escape::encode_text;
use plotters::style::RGBColor;

use super::figures::{NAMES, plots};
use super::plot::{GRID, INK, NARROW, PAPER, WIDE};
use super::point::Results;
use super::tables;

const STYLE: &str = "
:root { color-scheme: light dark; --ink: #282c34; --paper: #fff; --grid: #e2e5ea }
@media (prefers-color-scheme: dark) { :root { --ink: #e6ebf2; --paper: #0e131b; --grid: #293341 } }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 92rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: clamp(1.3rem, 4vw, 2rem) }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 38rem), 1fr)); gap: 1rem }
svg { width: 100%; height: auto }
.narrow { display: none }
@media (max-width: 620px) { .narrow { display: block } .wide { display: none } }
section { overflow-x: auto }
table { border-spacing: 0; font-variant-numeric: tabular-nums; margin-top: 1.5rem }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid var(--grid); white-space: nowrap }
tr > :first-child { position: sticky; left: 0; text-align: left; background: var(--paper) }
";

/// Returns the page's path.
pub fn write_all(
    directory: &Path,
    title: &str,
    method: &str,
    results: &Results,
) -> io::Result<PathBuf> {
    fs::create_dir_all(directory)?;
    fs::write(directory.join("results.csv"), tables::csv(results))?;
    let (plots, mut figures) = (plots(results), String::new());
    for name in NAMES {
        let path = directory.join(name).with_extension("svg");
        if let Some(plot) = plots.iter().find(|it| it.name == name) {
            let wide = plot.svg(WIDE).map_err(io::Error::other)?;
            figures += &format!(
                "<div class=\"wide\">{wide}</div><div class=\"narrow\">{}</div>\n",
                plot.svg(NARROW).map_err(io::Error::other)?
            );
            fs::write(path, wide)?;
        } else if path.is_file() {
            // It is of an earlier run, and would pass for one of this.
            fs::remove_file(path)?;
        }
    }
    for (RGBColor(red, green, blue), name) in [(INK, "ink"), (PAPER, "paper"), (GRID, "grid")] {
        figures = figures.replace(
            &format!("\"#{red:02X}{green:02X}{blue:02X}\""),
            &format!("\"var(--{name})\""),
        );
    }
    let row = |(index, mut cells): (usize, Vec<String>)| {
        // The first two name the row, and stay in view as one.
        let name = Vec::from_iter(cells.drain(..2)).join(", ");
        cells.insert(0, name);
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>\n",
            cells.iter().map(|cell| format!("<{tag}>{cell}</{tag}>")).collect::<String>()
        )
    };
    let table: String = tables::cells(results).into_iter().enumerate().map(row).collect();
    let (title, method) = (encode_text(title), encode_text(method));
    let page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n<p>{method}</p>\n\
         <main>\n{figures}</main>\n<section><table>\n{table}</table></section>\n\
         <p>Stretch is the mean latency of a lookup over the mean round trip to the owner, so 1 is ideal.</p>\n</html>\n"
    );
    let path = directory.join("index.html");
    fs::write(&path, page)?;
    Ok(path)
}
