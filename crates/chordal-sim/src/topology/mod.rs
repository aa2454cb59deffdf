//! Hosts and the delays between them: a built-in world, or a user's measurements.

mod cell;
mod cells;
mod error;
mod hosts;
pub(crate) mod lines;
mod matrix;
mod measurements;
mod names;
mod numbers;
mod p2psim;
mod synthetic;
mod triples;
mod unit;

use std::io::Read;

use self::cells::Table;
pub use self::error::TopologyError;
pub(crate) use self::error::quoted;
pub use self::hosts::{Reading, Topology};
use self::numbers::Numbers;
use self::triples::Triples;
pub use self::unit::Unit;

impl Topology {
    /// A made-up Internet of 1,000 hosts: cities on six continents, and an access delay for each host.
    pub fn synthetic() -> Topology {
        synthetic::world()
    }

    /// Reads a square matrix, `i j value` triples, or a p2psim topology.
    ///
    /// `unit` is that of the numbers that have none in their cell. Without one here or in a header
    /// they are milliseconds, and an implausible median is an error.
    pub fn read(input: impl Read, unit: Option<Unit>) -> Result<Reading, TopologyError> {
        let mut lines = lines::of(input).fuse().peekable();
        if lines.peek().is_some_and(|line| line.as_ref().is_ok_and(p2psim::is_header)) {
            return p2psim::parse(lines, unit.unwrap_or(Unit::Milliseconds))?
                .complete(unit.is_some());
        }
        let (table, mut numbers) = (Table::new(&mut lines)?, Numbers::new(unit));
        let measurements = match Triples::find(&table) {
            Some(triples) => triples.parse(&table, lines, &mut numbers)?,
            None => matrix::parse(&table, &mut numbers)?,
        };
        drop(table);
        measurements.complete(numbers.finish()?)
    }
}
