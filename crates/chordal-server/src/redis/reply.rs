//! Redis replies, in RESP2 and RESP3.

use std::io::Write;

use bytes::Bytes;
use chordal::ErrorKind;

use super::encoded::{Encoded, UNCOPIED_BYTES};
use super::glob::TooCostly;
use super::parser::number;

#[derive(Clone, Debug)]
pub enum Reply {
    Status(&'static str),
    /// Its first word is its code.
    Error(String),
    Integer(i64),
    Bulk(Bytes),
    Text(String),
    Nil,
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    Map(Vec<(&'static str, Reply)>),
}

/// The error is a reply too. It lets a command end early with `?`.
pub type Answer = Result<Reply, Reply>;

pub const OK: Reply = Reply::Status("OK");

pub fn error(text: impl std::fmt::Display) -> Reply {
    Reply::Error(format!("ERR {text}"))
}

pub fn bulk(text: &str) -> Reply {
    Reply::Bulk(Bytes::copy_from_slice(text.as_bytes()))
}

pub fn count(number: impl TryInto<i64>) -> Reply {
    Reply::Integer(number.try_into().unwrap_or(i64::MAX))
}

impl From<chordal::Error> for Reply {
    fn from(cause: chordal::Error) -> Reply {
        match cause.kind() {
            ErrorKind::Unavailable => Reply::Error(format!("UNAVAILABLE {cause}")),
            ErrorKind::OutcomeUnknown => {
                Reply::Error(format!("UNKNOWN {cause}; the write may still take effect"))
            }
            _ => error(cause),
        }
    }
}

impl From<TooCostly> for Reply {
    fn from(_: TooCostly) -> Reply {
        error("the pattern takes too long to match; use a simpler one")
    }
}

impl Reply {
    /// About how much of it [is copied](Encoded) when it is encoded.
    pub fn copied_bytes(&self) -> usize {
        size_of::<Reply>()
            + match self {
                Reply::Bulk(bytes) if bytes.len() < UNCOPIED_BYTES => bytes.len(),
                Reply::Array(items) | Reply::Set(items) => {
                    items.iter().map(Reply::copied_bytes).sum()
                }
                _ => 0,
            }
    }

    pub fn encode(&self, is_resp3: bool, out: &mut Encoded) {
        let head = |out: &mut Encoded, mark: char, length: usize| {
            line(out, mark, itoa::Buffer::new().format(length))
        };
        match self {
            Reply::Status(text) => line(out, '+', text),
            // An error may quote a client, and a line end in it would start another reply.
            Reply::Error(text) => line(out, '-', &text.replace(char::is_control, " ")),
            Reply::Integer(number) => line(out, ':', itoa::Buffer::new().format(*number)),
            Reply::Bulk(bytes) => {
                head(out, '$', bytes.len());
                out.push_value(bytes);
                out.push(b"\r\n");
            }
            Reply::Text(text) if is_resp3 => {
                _ = write!(out.tail, "={}\r\ntxt:{text}\r\n", text.len() + 4)
            }
            Reply::Text(text) => bulk(text).encode(is_resp3, out),
            Reply::Nil => out.push(if is_resp3 { b"_\r\n" } else { b"$-1\r\n" }),
            Reply::Array(items) | Reply::Set(items) => {
                head(
                    out,
                    if is_resp3 && matches!(self, Reply::Set(_)) { '~' } else { '*' },
                    items.len(),
                );
                items.iter().for_each(|item| item.encode(is_resp3, out));
            }
            Reply::Map(pairs) => {
                if is_resp3 {
                    head(out, '%', pairs.len())
                } else {
                    head(out, '*', 2 * pairs.len())
                }
                for (name, value) in pairs {
                    bulk(name).encode(is_resp3, out);
                    value.encode(is_resp3, out);
                }
            }
        }
    }
}

fn line(out: &mut Encoded, mark: char, text: &str) {
    out.tail.push(mark as u8);
    out.push(text.as_bytes());
    out.push(b"\r\n");
}

pub fn integer(digits: &[u8]) -> Result<i64, Reply> {
    number(digits).ok_or_else(|| error("value is not an integer or out of range"))
}

pub fn syntax_error() -> Reply {
    error("syntax error")
}
