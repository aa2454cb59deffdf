//! Lines of `i j value`, with hosts counted from 0 or from 1.

use super::cells::{Row, Table};
use super::{MAX_HOSTS, Measurements, Parsed};

/// Three columns are triples, unless they make more sense as a matrix of three hosts.
pub(super) fn are_in(table: &Table) -> bool {
    let rows: Vec<_> =
        (first_row(table)..table.len()).take(100).map(|index| table.row(index)).collect();
    let hosts = |row: &Row| host_in(row, 0).zip(host_in(row, 1));
    let triples =
        rows.iter().filter(|row| row.filled() <= 3 && row.cells.len() >= 3 && hosts(row).is_some());
    let is_among_three =
        |row: &Row| hosts(row).is_some_and(|(from, to)| from != to && from.max(to) <= 3);
    let has_zero_diagonal =
        || (0..3).all(|index| rows[rows.len() - 3 + index].number(index) == Ok(0.0));
    let is_matrix = match rows.len() {
        3 => has_zero_diagonal() || !rows.iter().all(is_among_three),
        4 => has_zero_diagonal(),
        _ => false,
    };
    2 * triples.count() > rows.len() && !is_matrix
}

/// Programs write a host's number as 7, or as 7.0e+00.
fn host_in(row: &Row, index: usize) -> Option<usize> {
    let number = row.cells.get(index)?.parse::<f64>().ok()?;
    (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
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
            let host = host_in(&row, index).filter(|host| *host <= MAX_HOSTS);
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
    let is_data =
        |row: Row| !row.is_word(0) || (row.filled() == 3 && !row.is_word(1) && !row.is_word(2));
    (0..table.len()).find(|index| is_data(table.row(*index))).unwrap_or(table.len())
}
