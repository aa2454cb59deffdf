//! What one program sends to another through the ring.

use bytes::Bytes;

use crate::Error;

/// The longest payload of a [`Request`], and the longest reply.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// Sets a program's broadcasts apart from those of the Redis front.
pub(crate) const BROADCAST_MARK: &[u8] = b"\xffprogram";

/// What a node's [handler](crate::NodeBuilder::handler) is given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The key that it was [asked](crate::Handle::ask) about, and that the node owned when it came.
    /// A [broadcast](crate::Handle::broadcast) has none.
    pub key: Option<Bytes>,
    /// What it says.
    pub payload: Bytes,
}

pub(crate) fn check_size(payload: &[u8]) -> Result<(), Error> {
    match payload.len() {
        ..=MAX_MESSAGE_BYTES => Ok(()),
        bytes => {
            Err(Error::refused(format!("the message is {bytes} bytes, over the limit of 1 MiB")))
        }
    }
}
