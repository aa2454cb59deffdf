//! Matching Lua's patterns, as its manual defines them. Lua's own matcher can take exponential time
//! out of the meter's sight, and overflow the stack.

use std::ops::Range;

use mlua::{Error, Lua};

use super::meter;

const MAX_DEPTH: usize = 200;
const MAX_CAPTURES: usize = 32;
const STEPS_PER_CHECK: usize = 1 << 14;

/// Where the match ends, if there is one.
type Matched = mlua::Result<Option<usize>>;

#[derive(Clone)]
pub(super) enum Capture {
    Open(usize),
    Text(Range<usize>),
    Position(usize),
}

pub(super) struct Matcher<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    /// Those of the last match.
    pub captures: Vec<Capture>,
    steps: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(lua: &'a Lua, text: &'a [u8]) -> Matcher<'a> {
        Matcher { lua, text, captures: Vec::new(), steps: 0 }
    }

    pub fn match_at(&mut self, at: usize, pattern: &[u8]) -> Matched {
        self.captures.clear();
        self.rest(at, pattern, 0)
    }

    fn rest(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> Matched {
        if depth > MAX_DEPTH || self.captures.len() > MAX_CAPTURES {
            return Err(Error::runtime("pattern too complex"));
        }
        loop {
            let tail = &self.text[at..];
            self.step(1)?;
            let (length, after) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok(tail.is_empty().then_some(at)),
                [b'(', b')', after @ ..] => {
                    return self.open(Capture::Position(at), at, after, depth);
                }
                [b'(', after @ ..] => return self.open(Capture::Open(at), at, after, depth),
                [b')', after @ ..] => return self.close(at, after, depth),
                [b'%', b'b', open, close, after @ ..] => {
                    (self.balanced(tail, *open, *close)?, after)
                }
                [b'%', b'b', ..] => return Err(Error::runtime("unbalanced pattern")),
                [b'%', b'f', after @ ..] if after.starts_with(b"[") => {
                    let (set, after) = split_class(after)?;
                    let [before, next] = [self.text[..at].last(), tail.first()]
                        .map(|it| is_in(set, *it.unwrap_or(&0)));
                    self.step(set.len())?;
                    ((!before && next).then_some(0), after)
                }
                [b'%', b'f', ..] => {
                    return Err(Error::runtime("missing '[' after '%f' in pattern"));
                }
                [b'%', digit @ b'0'..=b'9', after @ ..] => {
                    let Some(Capture::Text(range)) =
                        self.captures.get(usize::from(*digit).wrapping_sub(49))
                    else {
                        return Err(Error::runtime("invalid capture index"));
                    };
                    let earlier = &self.text[range.clone()];
                    self.step(earlier.len() / 16)?;
                    (tail.starts_with(earlier).then_some(earlier.len()), after)
                }
                _ => match split_class(pattern)? {
                    (class, [count @ (b'?' | b'*' | b'+' | b'-'), after @ ..]) => {
                        return self.repeat(at, class, *count, after, depth);
                    }
                    (class, after) => (self.takes(at, class)?.then_some(1), after),
                },
            };
            let Some(length) = length else { return Ok(None) };
            (at, pattern) = (at + length, after);
        }
    }

    fn repeat(
        &mut self,
        at: usize,
        class: &[u8],
        count: u8,
        after: &[u8],
        depth: usize,
    ) -> Matched {
        let (mut end, longest) = (at, if count == b'?' { at + 1 } else { usize::MAX });
        loop {
            if count == b'-'
                && let found @ Some(_) = self.rest(end, after, depth + 1)?
            {
                return Ok(found);
            } else if end == longest || !self.takes(end, class)? {
                break;
            }
            end += 1;
        }
        for end in (at + usize::from(count == b'+')..=end).rev().filter(|_| count != b'-') {
            if let found @ Some(_) = self.rest(end, after, depth + 1)? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn open(&mut self, capture: Capture, at: usize, after: &[u8], depth: usize) -> Matched {
        self.captures.push(capture);
        self.rest(at, after, depth + 1)
            .inspect(|found| _ = self.captures.pop_if(|_| found.is_none()))
    }

    fn close(&mut self, at: usize, after: &[u8], depth: usize) -> Matched {
        let open = self.captures.iter().enumerate().rev().find_map(|(place, it)| match it {
            Capture::Open(start) => Some((place, *start)),
            _ => None,
        });
        let (place, start) = open.ok_or_else(|| Error::runtime("invalid pattern capture"))?;
        self.captures[place] = Capture::Text(start..at);
        let found = self.rest(at, after, depth + 1)?;
        if found.is_none() {
            self.captures[place] = Capture::Open(start);
        }
        Ok(found)
    }

    /// The length of the start of `tail` that is between matching brackets.
    fn balanced(&mut self, tail: &[u8], open: u8, close: u8) -> Matched {
        let (Some(inner), mut level) = (tail.strip_prefix(&[open]), 1) else { return Ok(None) };
        let end = inner.iter().position(|byte| {
            level += if *byte == close { -1 } else { i32::from(*byte == open) };
            level == 0
        });
        self.step(end.unwrap_or(inner.len())).map(|()| end.map(|it| it + 2))
    }

    fn takes(&mut self, at: usize, class: &[u8]) -> mlua::Result<bool> {
        self.step(class.len()).map(|()| self.text.get(at).is_some_and(|byte| is_in(class, *byte)))
    }

    fn step(&mut self, steps: usize) -> mlua::Result<()> {
        self.steps += steps;
        if self.steps < STEPS_PER_CHECK {
            return Ok(());
        }
        self.steps = 0;
        meter::check(self.lua)
    }
}

/// The part of a pattern that matches one byte, and the rest. It must not be empty.
fn split_class(pattern: &[u8]) -> mlua::Result<(&[u8], &[u8])> {
    let length = match pattern {
        [b'%'] => return Err(Error::runtime("malformed pattern (ends with '%')")),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            let first = 1 + usize::from(rest.starts_with(b"^"));
            let mut end = first;
            loop {
                match pattern.get(end) {
                    None => return Err(Error::runtime("malformed pattern (missing ']')")),
                    Some(b']') if end > first => break end + 1,
                    Some(byte) => end += 1 + usize::from(*byte == b'%'),
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(length))
}

fn is_in(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => is_named(*name, byte),
        [b'[', b'^', set @ .., b']'] => !is_in_set(set, byte),
        [b'[', set @ .., b']'] => is_in_set(set, byte),
        _ => class == [byte],
    }
}

fn is_in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        set = match set {
            [] => return false,
            [b'%', name, rest @ ..] if !is_named(*name, byte) => rest,
            [b'%', _, ..] => return true,
            [low, b'-', high, rest @ ..] if !(*low..=*high).contains(&byte) => rest,
            [_, b'-', _, ..] => return true,
            [literal, rest @ ..] if *literal != byte => rest,
            _ => return true,
        };
    }
}

fn is_named(name: u8, byte: u8) -> bool {
    let is_in = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    is_in != name.is_ascii_uppercase()
}
