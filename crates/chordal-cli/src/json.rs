//! The JSON forms of bytes and of nodes.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use chordal::Peer;
use serde_json::{Value, json};

use crate::output::is_steering;

/// A string, or `{"base64": "..."}` if the bytes are not UTF-8.
pub fn from_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes)
        .map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
}

/// The reverse of [`from_bytes`]. A whole number stands for its digits.
pub fn to_bytes(value: &Value) -> Result<Vec<u8>, &'static str> {
    match value {
        Value::String(text) => Ok(text.clone().into_bytes()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string().into_bytes()),
        other => match other.get("base64").and_then(Value::as_str) {
            Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|_| "is not valid base64"),
            None => Err(r#"must be a string, a whole number or {"base64": "..."}"#),
        },
    }
}

pub fn node(peer: &Peer) -> Value {
    json!({ "id": peer.id.to_string(), "address": &*peer.address })
}

pub fn nodes(peers: &[Peer]) -> Value {
    peers.iter().map(node).collect()
}

/// Displays a value on one line, and escapes more than JSON demands, for the sake of terminals.
pub struct Line(pub Value);

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        let mut rest = text.as_str();
        while let Some((index, character)) = rest.char_indices().find(|(_, it)| is_steering(*it)) {
            write!(f, "{}\\u{:04x}", &rest[..index], u32::from(character))?;
            rest = &rest[index + character.len_utf8()..];
        }
        f.write_str(rest)
    }
}
