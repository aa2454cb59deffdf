//! CSV and TSV: finding the header, and splitting rows into cells.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use csv_core::{ReadRecordResult, ReaderBuilder};

use super::lines::{Lines, MAX_ROW_BYTES};
use super::rows::{Cells, Columns, EXPIRY, is_named};

const SEPARATORS: [u8; 4] = *b",;\t|";

/// The layout that a header gives.
pub struct Table {
    splitter: Box<Splitter>,
    width: usize,
    key: usize,
    value: usize,
    expiry: Option<usize>,
    /// The header has spaces round its names, so spaces round cells are layout too.
    is_padded: bool,
}

impl Table {
    /// Fails if the line is a header but names a column twice.
    pub fn from_header(line: &str, columns: &Columns) -> Result<Option<Table>> {
        for separator in SEPARATORS {
            let mut splitter = Box::new(Splitter::new(separator));
            let Some(names) = splitter.feed(line) else { continue };
            let places = |wanted: &str| {
                (0..names.len())
                    .filter(|index| is_named(&names[*index], wanted))
                    .collect::<Vec<_>>()
            };
            match (&places(&columns.key)[..], &places(&columns.value)[..]) {
                ([], _) | (_, []) => {}
                (&[key], &[value]) => {
                    let is_padded =
                        [key, value].iter().any(|index| names[*index].trim() != names[*index]);
                    let expiry = places(EXPIRY).first().copied();
                    return Ok(Some(Table {
                        splitter,
                        width: names.len(),
                        key,
                        value,
                        expiry,
                        is_padded,
                    }));
                }
                _ => bail!("the header names {:?} or {:?} twice", columns.key, columns.value),
            }
        }
        Ok(None)
    }

    /// The row that starts with `line`. It takes further lines while a quote is open.
    /// `None` if all its cells are empty.
    pub fn row(&mut self, mut line: String, lines: &mut Lines<impl Read>) -> Result<Option<Cells>> {
        let mut cells = loop {
            if let Some(cells) = self.splitter.feed(&line) {
                break cells;
            }
            match lines.next()?.filter(|_| self.splitter.length <= MAX_ROW_BYTES) {
                Some(next) => line = next,
                None => bail!("a quote is opened and never closed"),
            }
        };
        let Some(last_filled) = cells.iter().rposition(|cell| !cell.trim().is_empty()) else {
            return Ok(None);
        };
        let (found, width) = (cells.len(), self.width);
        ensure!(
            last_filled < width,
            "it has {found} cells and the header {width}; quote a cell that holds the separator"
        );
        ensure!(
            self.key.max(self.value) < found,
            "it has only {found} of the header's {width} cells"
        );
        if self.is_padded {
            cells.iter_mut().for_each(|cell| *cell = cell.trim().into());
        }
        ensure!(!cells[self.key].is_empty(), "its key is empty");
        let expiry = self.expiry.and_then(|index| cells.get(index).cloned());
        Ok(Some(Cells {
            key: cells[self.key].clone().into(),
            value: std::mem::take(&mut cells[self.value]).into(),
            expiry,
        }))
    }
}

/// Takes a line at a time, so that rows have exact line numbers and an open quote is noticed.
struct Splitter {
    reader: csv_core::Reader,
    /// The cells so far, end to end, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    length: usize,
    cells: usize,
}

impl Splitter {
    fn new(separator: u8) -> Splitter {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Splitter { reader, text: vec![0; 256], ends: vec![0; 16], length: 0, cells: 0 }
    }

    /// The cells of the row, if this line ends it.
    fn feed(&mut self, line: &str) -> Option<Vec<String>> {
        // The last line of a file may lack an end of its own.
        for mut input in [line.as_bytes(), if line.ends_with(['\r', '\n']) { b"" } else { b"\n" }] {
            while !input.is_empty() {
                let (result, read, written, ended) = self.reader.read_record(
                    input,
                    &mut self.text[self.length..],
                    &mut self.ends[self.cells..],
                );
                input = &input[read..];
                self.length += written;
                self.cells += ended;
                match result {
                    ReadRecordResult::OutputFull => self.text.resize(self.text.len() * 2, 0),
                    ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                    ReadRecordResult::Record => return Some(self.take_cells()),
                    ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
                }
            }
        }
        None
    }

    fn take_cells(&mut self) -> Vec<String> {
        let ends = &self.ends[..std::mem::take(&mut self.cells)];
        self.length = 0;
        let starts = [&0].into_iter().chain(ends);
        starts
            .zip(ends)
            .map(|(start, end)| String::from_utf8_lossy(&self.text[*start..*end]).into())
            .collect()
    }
}
