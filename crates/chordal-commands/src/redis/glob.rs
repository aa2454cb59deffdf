//! Redis's patterns: `*`, `?`, `[a-c]`, `[^a]` and `\`.

use super::database::Database;
use super::reply::{Reply, error};

/// Matching holds up the node, so a command gets this many steps, and this many for each byte that it tests.
const FIRST_STEPS: usize = 1 << 20;
const STEPS_PER_BYTE: usize = 16;
const CLASS_BYTES_PER_STEP: usize = 4;

/// A pattern, with the steps that it has left.
pub struct Glob<'a> {
    pattern: &'a [u8],
    steps_left: usize,
}

/// The pattern takes too many steps on these texts.
pub struct TooCostly;

impl From<TooCostly> for Reply {
    fn from(_: TooCostly) -> Reply {
        error("the pattern takes too long to match; use a simpler one")
    }
}

impl Glob<'_> {
    /// Any bytes are a pattern.
    pub fn new(pattern: &[u8]) -> Glob<'_> {
        Glob { pattern, steps_left: FIRST_STEPS }
    }

    /// For one of many that are all tried on a text, and so gets few steps to begin with.
    pub fn one_of_many(pattern: &[u8]) -> Glob<'_> {
        Glob { pattern, steps_left: FIRST_STEPS >> 8 }
    }

    /// Whether `text` matches.
    pub fn matches(&mut self, text: &[u8]) -> Result<bool, TooCostly> {
        self.steps_left = self.allowance_for(text);
        self.run(text)
    }

    /// The same, with its steps counted as a program's work, since a program may have many commands.
    pub(super) fn matches_in(
        &mut self,
        database: &mut Database,
        text: &[u8],
    ) -> Result<bool, TooCostly> {
        let allowed = self.allowance_for(text);
        self.steps_left = if database.pager.spend(0) { allowed } else { 0 };
        let is_match = self.run(text);
        database.pager.spend(allowed - self.steps_left);
        is_match
    }

    fn allowance_for(&self, text: &[u8]) -> usize {
        self.steps_left.min(FIRST_STEPS) + STEPS_PER_BYTE * (text.len() + 1)
    }

    /// After a mismatch it goes back to the last star only.
    fn run(&mut self, mut text: &[u8]) -> Result<bool, TooCostly> {
        let (mut pattern, mut last_star) = (self.pattern, None::<(&[u8], &[u8])>);
        loop {
            let (is_match, after) = match_one(pattern, text.first().copied().unwrap_or(0));
            let steps = (pattern.len() - after.len()).div_ceil(CLASS_BYTES_PER_STEP).max(1);
            self.steps_left = self.steps_left.checked_sub(steps).ok_or(TooCostly)?;
            (pattern, text) = match (pattern, text, last_star) {
                ([b'*'], ..) | ([], [], _) => return Ok(true),
                ([b'*', rest @ ..], ..) => *last_star.insert((rest, text)),
                (_, [_, rest @ ..], _) if is_match => (after, rest),
                (.., Some((after_star, [_, shorter @ ..]))) => {
                    *last_star.insert((after_star, shorter))
                }
                _ => return Ok(false),
            };
        }
    }
}

/// What every match starts with.
pub fn prefix(pattern: &[u8]) -> &[u8] {
    pattern.split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
}

/// Whether the pattern's first element matches `byte`, and the rest of the pattern.
fn match_one(pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    match pattern {
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_in, rest) = in_class(class, byte);
            (!is_in, rest)
        }
        [b'[', class @ ..] => in_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
        [] => (false, pattern),
    }
}

fn in_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_in = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (is_in, class),
            [b']', rest @ ..] => return (is_in, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [low, b'-', high, rest @ ..] => (low.min(high), low.max(high), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        (is_in, class) = (is_in || (*low..=*high).contains(&byte), rest);
    }
}
