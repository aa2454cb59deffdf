//! Replies as they go to the socket. A large value is shared and not copied, since copying it into
//! fresh memory would hold other clients up.

use bytes::Bytes;
use chordal_commands::redis::reply::{Reply, Sink};

/// A lesser value may be a slice of a whole page, which it would keep in memory.
const UNCOPIED_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Encoded {
    /// What comes before `tail`.
    pub parts: Vec<Bytes>,
    pub tail: Vec<u8>,
}

impl Encoded {
    pub fn with_capacity(bytes: usize) -> Encoded {
        Encoded { parts: Vec::new(), tail: Vec::with_capacity(bytes) }
    }

    pub fn of(text: impl Into<Vec<u8>>) -> Encoded {
        Encoded { parts: Vec::new(), tail: text.into() }
    }

    pub fn len(&self) -> usize {
        self.tail.len() + self.parts.iter().map(Bytes::len).sum::<usize>()
    }
}

impl Sink for Encoded {
    fn push(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    fn push_value(&mut self, value: &Bytes) {
        if value.len() < UNCOPIED_BYTES {
            return self.push(value);
        }
        self.parts.extend([Bytes::copy_from_slice(&self.tail), value.clone()]);
        self.tail.clear();
    }
}

/// About how much of a reply is copied when it is encoded.
pub fn copied_bytes(reply: &Reply) -> usize {
    size_of::<Reply>()
        + match reply {
            Reply::Bulk(bytes) if bytes.len() < UNCOPIED_BYTES => bytes.len(),
            Reply::Array(items) | Reply::Set(items) => items.iter().map(copied_bytes).sum(),
            _ => 0,
        }
}
