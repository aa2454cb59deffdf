//! The sizes that Chordal accepts, defined once for every front.

/// The longest key.
pub const MAX_KEY_BYTES: usize = 4 << 10;
/// The longest value, and the most that the values of one write may add up to.
pub const MAX_VALUE_BYTES: usize = 8 << 20;
/// The most values in one write. A set has no limit.
pub const MAX_VALUES_PER_WRITE: usize = 1024;
/// The longest frame: a full page, then the longest value, with room to spare.
pub const MAX_FRAME_BYTES: usize = MAX_VALUE_BYTES + (1 << 20);
/// The most copies that a ring may keep of each key.
pub const MAX_COPIES: usize = 7;
/// The most watches that one node serves.
pub const MAX_WATCHES: usize = 65_536;
/// The most prefixes that are watched at once. Every write is compared with each.
pub const MAX_PREFIXES: usize = 256;
/// The latest expiry that RFC 3339 can write: the end of the year 9999, in milliseconds.
pub const MAX_EXPIRY_MS: u64 = 253_402_300_799_999;

/// Something is over its limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    /// A key of this length.
    #[error("the key is {0} bytes, over the limit of {MAX_KEY_BYTES} (4 KiB)")]
    Key(usize),
    /// A value of this length.
    #[error("the value is {0} bytes, over the limit of {MAX_VALUE_BYTES} (8 MiB)")]
    Value(usize),
    /// The values of one write, taken together.
    #[error("one write takes at most {MAX_VALUES_PER_WRITE} values and 8 MiB")]
    Write,
    /// A lifetime.
    #[error("the value would expire after the year 9999")]
    Lifetime,
}

/// Refuses a key over the limit.
pub fn check_key(key: &[u8]) -> Result<(), TooLarge> {
    if key.len() > MAX_KEY_BYTES { Err(TooLarge::Key(key.len())) } else { Ok(()) }
}

/// Refuses a value over the limit.
pub fn check_value(value: &[u8]) -> Result<(), TooLarge> {
    if value.len() > MAX_VALUE_BYTES { Err(TooLarge::Value(value.len())) } else { Ok(()) }
}

/// Refuses a time of expiry over the limit.
pub(crate) fn check_expiry(at_ms: Option<u64>) -> Result<(), TooLarge> {
    if at_ms > Some(MAX_EXPIRY_MS) { Err(TooLarge::Lifetime) } else { Ok(()) }
}
