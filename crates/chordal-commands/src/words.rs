//! A list of byte strings: its count, and each one's length and bytes. Those numbers have 4 big-endian bytes.

use bytes::{Buf, BufMut};

/// Adds a list to `out`.
pub fn put<W: AsRef<[u8]>>(out: &mut Vec<u8>, words: impl IntoIterator<Item = W>) {
    let (start, mut count) = (out.len(), 0u32);
    out.put_u32(0);
    for word in words {
        out.put_u32(word.as_ref().len() as u32);
        out.put_slice(word.as_ref());
        count += 1;
    }
    out[start..][..4].copy_from_slice(&count.to_be_bytes());
}

/// Takes a list off `input`, unless it is malformed.
pub fn take<'a, L: FromIterator<&'a [u8]>>(input: &mut &'a [u8]) -> Option<L> {
    (0..input.try_get_u32().ok()?).map(|_| take_one(input)).collect()
}

pub(crate) fn take_one<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32().ok()?;
    input.split_off(..length as usize)
}
