//! Redis requests: an array of bulk strings, or a line of words. Nothing nests, no declared length
//! is believed before its bytes have come, and no byte is looked at twice but those of a short line.

use bytes::{Buf, Bytes, BytesMut};
use chordal_commands::number;

const MAX_LINE_BYTES: usize = 64 << 10;
/// What a word takes beyond its bytes.
const WORD_OVERHEAD: usize = 32;

#[derive(Default)]
pub struct Parser {
    words: Vec<Bytes>,
    /// How many more the array has.
    missing: usize,
    /// Of the word whose length has been read.
    length: Option<usize>,
    bytes: usize,
}

impl Parser {
    /// The room that the unfinished command takes.
    pub fn bytes_held(&self) -> usize {
        self.bytes
    }

    pub fn is_midway(&self) -> bool {
        self.missing > 0
    }

    /// Takes the next command off `input`, if all of it is there. It has at least one word, and
    /// at most `limit` bytes. After an error the rest of the input means nothing.
    pub fn next(
        &mut self,
        input: &mut BytesMut,
        limit: usize,
    ) -> Result<Option<Vec<Bytes>>, &'static str> {
        const TOO_LARGE: &str = "the command is over the size limit";
        loop {
            if let Some(length) = self.length {
                let Some(end) = input.get(length..length + 2) else { return Ok(None) };
                if end != b"\r\n" {
                    return Err("a bulk string does not end where its length says");
                }
                self.words.push(Bytes::copy_from_slice(&input[..length]));
                input.advance(length + 2);
                (self.length, self.missing, self.bytes) =
                    (None, self.missing - 1, self.bytes + length + WORD_OVERHEAD);
                if self.missing == 0 {
                    return Ok(Some(std::mem::take(self).words));
                }
            }
            if self.missing == 0 && input.first() == Some(&0x16) {
                return Err("this Redis port does not speak TLS");
            }
            let Some((line, taken)) = first_line(input)? else { return Ok(None) };
            let mut inline = Vec::new();
            match (line, self.missing) {
                ([b'*', count @ ..], 0) => {
                    let count = number(count).ok_or("invalid multibulk length")?.max(0);
                    self.missing = usize::try_from(count)
                        .ok()
                        .filter(|it| *it <= limit / WORD_OVERHEAD)
                        .ok_or(TOO_LARGE)?;
                }
                (line, 0) => inline = split_words(line)?,
                ([b'$', length @ ..], _) => {
                    let length = number(length)
                        .and_then(|it| usize::try_from(it).ok())
                        .ok_or("invalid bulk length")?;
                    self.length = Some(
                        Some(length)
                            .filter(|it| *it <= limit.saturating_sub(self.bytes))
                            .ok_or(TOO_LARGE)?,
                    );
                }
                _ => return Err("expected '$'"),
            }
            input.advance(taken);
            if !inline.is_empty() {
                return Ok(Some(inline));
            }
        }
    }
}

/// Without its end, and its length with that.
fn first_line(input: &[u8]) -> Result<Option<(&[u8], usize)>, &'static str> {
    let Some(end) = input.iter().take(MAX_LINE_BYTES).position(|byte| *byte == b'\n') else {
        return if input.len() >= MAX_LINE_BYTES {
            Err("too big inline request")
        } else {
            Ok(None)
        };
    };
    let line = &input[..end];
    Ok(Some((line.strip_suffix(b"\r").unwrap_or(line), end + 1)))
}

fn split_words(line: &[u8]) -> Result<Vec<Bytes>, &'static str> {
    const UNBALANCED: &str = "unbalanced quotes in request";
    let (mut words, mut rest) = (Vec::new(), line.trim_ascii_start());
    while !rest.is_empty() {
        let (mut word, mut quote) = (Vec::new(), None);
        loop {
            let (byte, taken) = match (quote, rest) {
                (None, []) => break,
                (None, [byte, ..]) if byte.is_ascii_whitespace() => break,
                (Some(_), []) => return Err(UNBALANCED),
                (None, [mark @ (b'"' | b'\''), ..]) => (quote.replace(*mark), 1),
                (Some(b'"'), [b'\\', escaped @ ..]) if !escaped.is_empty() => unescape(escaped),
                (Some(b'\''), [b'\\', b'\'', ..]) => (Some(b'\''), 2),
                (Some(mark), [byte, after @ ..]) if *byte == mark => {
                    after
                        .first()
                        .is_none_or(u8::is_ascii_whitespace)
                        .then(|| quote = None)
                        .ok_or(UNBALANCED)?;
                    (None, 1)
                }
                (_, [byte, ..]) => (Some(*byte), 1),
            };
            word.extend(byte);
            rest = &rest[taken..];
        }
        words.push(word.into());
        rest = rest.trim_ascii_start();
    }
    Ok(words)
}

/// The byte that follows a backslash stands for, and the length of both.
fn unescape(escaped: &[u8]) -> (Option<u8>, usize) {
    let digit = |index: usize| char::from(*escaped.get(index)?).to_digit(16);
    match (escaped.first(), digit(1).zip(digit(2))) {
        (Some(b'x'), Some((high, low))) => (Some((high * 16 + low) as u8), 4),
        (Some(b'n'), _) => (Some(b'\n'), 2),
        (Some(b'r'), _) => (Some(b'\r'), 2),
        (Some(b't'), _) => (Some(b'\t'), 2),
        (Some(b'a'), _) => (Some(7), 2),
        (Some(b'b'), _) => (Some(8), 2),
        (byte, _) => (byte.copied(), 2),
    }
}
