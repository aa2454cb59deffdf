//! What a script is known by.

use sha1::{Digest, Sha1};

/// The name of a script: its SHA-1, in hexadecimal.
pub fn digest(text: &[u8]) -> String {
    hex::encode(Sha1::digest(text))
}
