//! Lines of `i j value`, with hosts counted from 0 or from 1.

use super::cells::{Row, Table};
use super::{MAX_HOSTS, Measurements, Parsed};

/// Three columns are triples, unless they could as well be a matrix of three hosts, or of two with names.
pub(super) fn are_in(table: &Table) -> bool {
    let is_triple = |row: &Row| {
        row.filled() <= 3
            && row.cells.len() >= 3
            && row.cells[..2].iter().all(|it| it.parse::<usize>().is_ok())
    };
    let rows =
        (first_row(table)..table.len()).take(100).map(|index| table.row(index)).collect::<Vec<_>>();
    let has_zero_diagonal = || (0..3).all(|index| rows[index].number(index) == Ok(0.0));
    2 * rows.iter().filter(|row| is_triple(row)).count() > rows.len()
        && (rows.len() != 3 || !has_zero_diagonal())
}

pub(super) fn parse(table: &Table) -> Parsed<Measurements> {
    let mut triples = Vec::new();
    for row in (first_row(table)..table.len()).map(|index| table.row(index)) {
        if row.cells.len() < 3 || row.filled() > 3 {
            return Err(row.error(
                row.cells.len().min(3),
                format!("a triple has 3 values, and this row has {}", row.filled()),
            ));
        }
        let host = |index: usize| {
            let host = row.cells[index].parse::<usize>().ok().filter(|host| *host <= MAX_HOSTS);
            host.ok_or_else(|| {
                row.error(
                    index,
                    format!(
                        "{:.40} is not a host's number, from 0 to {MAX_HOSTS}",
                        format!("{:?}", row.cells[index])
                    ),
                )
            })
        };
        triples.push((host(0)?, host(1)?, row.number(2)?));
    }
    let hosts = || triples.iter().flat_map(|(from, to, _)| [*from, *to]);
    let base = hosts().min().unwrap_or(0).min(1);
    let mut measurements = Measurements::new(hosts().max().unwrap_or(0) + 1 - base)?;
    for (from, to, value) in &triples {
        measurements.set(from - base, to - base, *value);
    }
    // A pair that is listed once holds both ways.
    measurements.mirror();
    Ok(measurements)
}

/// After any title and header.
fn first_row(table: &Table) -> usize {
    (0..table.len()).find(|index| !table.row(*index).is_word(0)).unwrap_or(table.len())
}
