//! A leader's answer to one job. Answers are packed in a row, alike in a message and in the log: the
//! job's number in 8 big-endian bytes, the verdict in 1, the length of the result in 4, and the result.

use bytes::{Buf, BufMut, Bytes};

/// What a coordinator calls a job. Its later jobs have higher ones.
pub(crate) type Number = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// The program has run, and this is its result.
    Done,
    /// The result is a new session's id, in 8 big-endian bytes.
    Opened,
    /// The session or the number is closed, so nobody knows whether the job has run.
    Forgotten,
    // After any of the rest, nothing was done.
    TooLarge,
    TooFewVoters,
    Full,
    Unreadable,
}

pub(crate) struct Answer {
    pub number: Number,
    pub verdict: Verdict,
    pub result: Bytes,
}

pub(crate) fn pack(packed: &mut Vec<u8>, number: Number, verdict: Verdict, result: &[u8]) {
    packed.reserve(13 + result.len());
    packed.put_u64(number);
    packed.put_u8(verdict as u8);
    packed.put_u32(result.len() as u32);
    packed.put_slice(result);
}

/// As many as are well formed.
pub(crate) fn unpack(mut packed: Bytes) -> impl Iterator<Item = Answer> {
    use Verdict::*;
    std::iter::from_fn(move || {
        let (number, verdict) = (packed.try_get_u64().ok()?, packed.try_get_u8().ok()?);
        let length = Some(packed.try_get_u32().ok()? as usize).filter(|it| *it <= packed.len())?;
        // One from a later release must not pass for "nothing was done".
        let known = [Done, Opened, Forgotten, TooLarge, TooFewVoters, Full, Unreadable];
        let verdict = known.get(usize::from(verdict)).copied().unwrap_or(Forgotten);
        Some(Answer { number, verdict, result: packed.split_to(length) })
    })
}
