//! Redis replies, in RESP2 and RESP3.

use bytes::Bytes;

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
    /// Replies in order.
    Array(Vec<Reply>),
    /// Replies in no order.
    Set(Vec<Reply>),
    /// Replies by name.
    Map(Vec<(&'static str, Reply)>),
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
pub fn bulk(text: &str) -> Reply {
    Reply::Bulk(Bytes::copy_from_slice(text.as_bytes()))
}

/// A count, or a truth as 0 or 1.
pub fn count(number: impl TryInto<i64>) -> Reply {
    Reply::Integer(number.try_into().unwrap_or(i64::MAX))
}

/// The number that a word is.
pub fn integer(digits: &[u8]) -> Answer<i64> {
    number(digits).ok_or_else(|| error("value is not an integer or out of range"))
}

/// The error for options that make no sense.
pub fn syntax_error() -> Reply {
    error("syntax error")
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
            Reply::Nil => out.push(if is_resp3 { b"_\r\n" } else { b"$-1\r\n" }),
            Reply::Array(items) | Reply::Set(items) => {
                let is_set = is_resp3 && matches!(self, Reply::Set(_));
                head(out, if is_set { b'~' } else { b'*' }, items.len());
                items.iter().for_each(|item| item.encode(is_resp3, out));
            }
            Reply::Map(pairs) => {
                if is_resp3 {
                    head(out, b'%', pairs.len())
                } else {
                    head(out, b'*', 2 * pairs.len())
                }
                for (name, value) in pairs {
                    bulk(name).encode(is_resp3, out);
                    value.encode(is_resp3, out);
                }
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
