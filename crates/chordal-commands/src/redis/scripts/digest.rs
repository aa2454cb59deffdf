//! What a script is known by.

use std::fmt::Write;

use sha1::{Digest, Sha1};

/// The name of a script: its SHA-1, in hexadecimal.
pub fn digest(text: &[u8]) -> String {
    Sha1::digest(text).iter().fold(String::new(), |mut digits, byte| {
        _ = write!(digits, "{byte:02x}");
        digits
    })
}
