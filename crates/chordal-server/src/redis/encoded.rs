//! Replies as they go to the socket. A large value is shared and not copied, since copying it into
//! fresh memory would hold other clients up.

use bytes::Bytes;

/// A lesser value may be a slice of a whole page, which it would keep in memory.
pub const UNCOPIED_BYTES: usize = 256 << 10;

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

    pub fn push(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    pub fn push_value(&mut self, value: &Bytes) {
        if value.len() < UNCOPIED_BYTES {
            return self.push(value);
        }
        self.parts.extend([Bytes::copy_from_slice(&self.tail), value.clone()]);
        self.tail.clear();
    }
}
