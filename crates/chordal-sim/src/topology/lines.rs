//! A file's lines as they come, whichever way they end, without blank ones, comments and
//! Markdown's fences.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::{Parsed, TopologyError};

const MAX_FILE_BYTES: usize = 512 << 20;
/// Some 200 bytes for each of the most hosts.
const MAX_LINE_BYTES: usize = 1 << 20;
const SPREADSHEET_ERRORS: [&str; 7] =
    ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"];

pub(crate) struct Line {
    /// From 1.
    pub number: usize,
    pub text: String,
}

struct Reader<R> {
    input: R,
    number: usize,
    bytes: usize,
    follows_return: bool,
}

pub(crate) fn of(input: impl Read) -> impl Iterator<Item = Parsed<Line>> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let input = BufReader::with_capacity(64 << 10, text);
    let mut reader = Reader { input, number: 0, bytes: 0, follows_return: false };
    std::iter::from_fn(move || reader.next().transpose())
}

impl<R: BufRead> Reader<R> {
    fn next(&mut self) -> Parsed<Option<Line>> {
        let mut bytes = Vec::new();
        while self.read_line(&mut bytes)? {
            // Only the numbers matter, so names may be in any encoding.
            let text = String::from_utf8_lossy(&bytes);
            self.bytes += text.len() + 1;
            if self.bytes > MAX_FILE_BYTES {
                let limit = MAX_FILE_BYTES >> 20;
                return Err(TopologyError(format!("it is over the limit of {limit} MiB")));
            }
            // Where files were joined, any line may begin with a byte-order mark.
            let text = text.trim_start_matches('\u{feff}');
            let start = text.trim_start();
            let is_comment = start.starts_with('#')
                && !SPREADSHEET_ERRORS.iter().any(|it| start.starts_with(it));
            if !start.is_empty() && !is_comment && !start.starts_with("```") {
                return Ok(Some(Line { number: self.number, text: text.into() }));
            }
        }
        Ok(None)
    }

    /// Returns whether there was one.
    fn read_line(&mut self, line: &mut Vec<u8>) -> Parsed<bool> {
        line.clear();
        self.number += 1;
        loop {
            let buffer = self.input.fill_buf().map_err(|error| TopologyError(error.to_string()))?;
            let Some(&first) = buffer.first() else { return Ok(!line.is_empty()) };
            if std::mem::take(&mut self.follows_return) && first == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let length = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..length]);
            if line.len() > MAX_LINE_BYTES {
                let why = format!("line {} is over the limit of 1 MiB", self.number);
                return Err(TopologyError(why));
            }
            self.follows_return = buffer.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}
