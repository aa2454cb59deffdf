//! Redis replies, in RESP2 and RESP3.

use bytes::Bytes;

use super::floats;
use crate::number;

/// A reply.
#[derive(Clone, Debug)]
pub enum Reply {
    /// A simple string.
    Status(&'static str),
    /// Its first word is its code.
    Error(String),
    /// A number.
    Integer(i64),
    /// A value.
    Bulk(Bytes),
    /// Text for people.
    Text(String),
    /// No value.
    Nil,
    /// No array. Only RESP2 tells it from no value.
    NilArray,
    /// A score. In RESP2 it is a value.
    Double(f64),
    /// Replies in order.
    Array(Vec<Reply>),
    /// Replies in no order.
    Set(Vec<Reply>),
    /// Replies by name.
    Map(Vec<[Reply; 2]>),
    /// Pairs in order. In RESP2 they are one flat array.
    Pairs(Vec<[Reply; 2]>),
    /// What a subscriber is sent. In RESP2 it is an array.
    Push(Vec<Reply>),
    /// A truth. In RESP2 it is 0 or 1.
    Boolean(bool),
    /// One that is in RESP already.
    Encoded(Bytes),
}

/// The error is a reply too. It lets a command end early with `?`.
pub type Answer<T = Reply> = Result<T, Reply>;

/// Where replies are encoded to.
pub trait Sink {
    /// Adds bytes.
    fn push(&mut self, bytes: &[u8]);

    /// Adds bytes that may be many, and can be shared.
    fn push_value(&mut self, value: &Bytes) {
        self.push(value);
    }
}

impl Sink for Vec<u8> {
    fn push(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// The usual sign of success.
pub const OK: Reply = Reply::Status("OK");

/// An error with the code `ERR`.
pub fn error(text: impl std::fmt::Display) -> Reply {
    Reply::Error(format!("ERR {text}"))
}

/// Text as a value.
pub fn bulk(text: impl AsRef<[u8]>) -> Reply {
    Reply::Bulk(Bytes::copy_from_slice(text.as_ref()))
}

/// A value, or none.
pub fn optional(value: Option<Bytes>) -> Reply {
    value.map_or(Reply::Nil, Reply::Bulk)
}

/// An array of values.
pub fn values(values: impl IntoIterator<Item = Bytes>) -> Reply {
    Reply::Array(values.into_iter().map(Reply::Bulk).collect())
}

/// Replies under fixed names.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Reply)>) -> Reply {
    Reply::Map(fields.into_iter().map(|(name, value)| [bulk(name), value]).collect())
}

/// A count, or a truth as 0 or 1.
pub fn count(number: impl TryInto<i64>) -> Reply {
    Reply::Integer(number.try_into().unwrap_or(i64::MAX))
}

/// The number that a word is.
pub fn integer(digits: &[u8]) -> Answer<i64> {
    number(digits).ok_or_else(|| error("value is not an integer or out of range"))
}

/// The number that a word is, if that is at least `lowest`, or else this error.
pub fn at_least(lowest: u64, digits: &[u8], otherwise: &str) -> Answer<u64> {
    let number = number(digits).and_then(|it| u64::try_from(it).ok());
    number.filter(|it| *it >= lowest).ok_or_else(|| error(otherwise))
}

/// The error for a key of another type.
pub fn wrong_type() -> Reply {
    Reply::Error("WRONGTYPE Operation against a key holding the wrong kind of value".into())
}

/// The error for too many words, or too few.
pub fn wrong_arity(name: &str) -> Reply {
    error(format_args!("wrong number of arguments for '{name}' command"))
}

/// The error for a subcommand that there is not.
pub fn unknown_subcommand(command: &str, name: &[u8]) -> Reply {
    let (name, command) = (name[..name.len().min(128)].escape_ascii(), command.to_uppercase());
    error(format_args!("unknown subcommand '{name}'. Try {command} HELP."))
}

/// The error for options that make no sense.
pub fn syntax_error() -> Reply {
    error("syntax error")
}

/// The values, numbers and statuses of a reply in RESP2, without its arrays and its nils.
pub fn leaves(mut encoded: Bytes) -> Answer<Vec<Bytes>> {
    let mut leaves = Vec::new();
    while let Some(end @ 1..) = memchr::memmem::find(&encoded, b"\r\n") {
        let (mark, line) = (encoded[0], encoded.split_to(end + 2).slice(1..end));
        match (mark, number(&line).and_then(|it| usize::try_from(it).ok())) {
            (b'-', _) => return Err(Reply::Error(String::from_utf8_lossy(&line).into())),
            (b'$', Some(length)) if length + 2 <= encoded.len() => {
                leaves.push(encoded.split_to(length + 2).slice(..length))
            }
            (b':' | b'+', _) => leaves.push(line),
            _ => {}
        }
    }
    Ok(leaves)
}

impl Reply {
    /// Whether it tells of a failure.
    pub fn is_error(&self) -> bool {
        match self {
            Reply::Encoded(bytes) => bytes.starts_with(b"-"),
            other => matches!(other, Reply::Error(_)),
        }
    }

    /// Adds it to `out`.
    pub fn encode(&self, is_resp3: bool, out: &mut impl Sink) {
        match self {
            Reply::Status(text) => line(out, b'+', text),
            // An error may quote a client, and a line end in it would start another reply.
            Reply::Error(text) => line(out, b'-', &text.replace(char::is_control, " ")),
            Reply::Integer(number) => line(out, b':', itoa::Buffer::new().format(*number)),
            Reply::Bulk(bytes) => {
                head(out, b'$', bytes.len());
                out.push_value(bytes);
                out.push(b"\r\n");
            }
            Reply::Text(text) if is_resp3 => {
                out.push(format!("={}\r\ntxt:{text}\r\n", text.len() + 4).as_bytes())
            }
            Reply::Text(text) => bulk(text).encode(is_resp3, out),
            Reply::Nil | Reply::NilArray if is_resp3 => out.push(b"_\r\n"),
            Reply::Nil => out.push(b"$-1\r\n"),
            Reply::NilArray => out.push(b"*-1\r\n"),
            Reply::Double(number) if is_resp3 => line(out, b',', &floats::text(*number)),
            Reply::Double(number) => Reply::Bulk(floats::text(*number).into()).encode(false, out),
            Reply::Boolean(truth) if is_resp3 => line(out, b'#', if *truth { "t" } else { "f" }),
            Reply::Boolean(truth) => count(*truth).encode(false, out),
            Reply::Array(items) | Reply::Set(items) | Reply::Push(items) => {
                let mark = match self {
                    Reply::Set(_) if is_resp3 => b'~',
                    Reply::Push(_) if is_resp3 => b'>',
                    _ => b'*',
                };
                head(out, mark, items.len());
                items.iter().for_each(|item| item.encode(is_resp3, out));
            }
            Reply::Pairs(pairs) if is_resp3 => {
                head(out, b'*', pairs.len());
                for pair in pairs {
                    head(out, b'*', 2);
                    pair.iter().for_each(|item| item.encode(is_resp3, out));
                }
            }
            Reply::Map(pairs) | Reply::Pairs(pairs) => {
                let (mark, each) = if is_resp3 { (b'%', 1) } else { (b'*', 2) };
                head(out, mark, each * pairs.len());
                pairs.as_flattened().iter().for_each(|item| item.encode(is_resp3, out));
            }
            Reply::Encoded(bytes) => out.push_value(bytes),
        }
    }
}

fn head(out: &mut impl Sink, mark: u8, length: usize) {
    line(out, mark, itoa::Buffer::new().format(length));
}

fn line(out: &mut impl Sink, mark: u8, text: &str) {
    out.push(&[mark]);
    out.push(text.as_bytes());
    out.push(b"\r\n");
}
