//! The functions of Lua's `string` that take a pattern, on a matcher that the meter can stop.

use std::ops::Range;

use mlua::{BString, Error, Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value};

use super::matcher::{Capture, Matcher};
use super::meter::{self, ITEM_TOO_LARGE, MAX_ITEM_BYTES};

struct Match {
    range: Range<usize>,
    captures: Vec<Capture>,
}

pub(super) fn add_to(lua: &Lua, native: &Table) -> mlua::Result<()> {
    native.set("find", lua.create_function(find)?)?;
    native.set("match", lua.create_function(first_match)?)?;
    native.set("match_from", lua.create_function(match_from)?)?;
    native.set("gsub", lua.create_function(gsub)?)
}

fn find(
    lua: &Lua,
    (text, pattern, start, is_plain): (LuaString, LuaString, Option<f64>, bool),
) -> mlua::Result<MultiValue> {
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let start = offset(&text, start);
    let found = if is_plain || !pattern.iter().any(|it| b"^$*+?.([%-".contains(it)) {
        let at = memchr::memmem::find(&text[start..], &pattern).map(|it| start + it);
        at.map(|at| Match { range: at..at + pattern.len(), captures: Vec::new() })
    } else {
        search(lua, &text, start, anchored(&pattern))?
    };
    let Some(found) = found else { return Value::Nil.into_lua_multi(lua) };
    let captures = found.captures.iter().map(|it| value_of(lua, &text, it));
    (found.range.start + 1, found.range.end, captures.collect::<mlua::Result<MultiValue>>()?)
        .into_lua_multi(lua)
}

fn first_match(
    lua: &Lua,
    (text, pattern, start): (LuaString, LuaString, Option<f64>),
) -> mlua::Result<MultiValue> {
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    match search(lua, &text, offset(&text, start), anchored(&pattern))? {
        Some(found) => found.values(lua, &text),
        None => Value::Nil.into_lua_multi(lua),
    }
}

/// A step of `gmatch`. Returns the offset for the next, and the captures.
fn match_from(
    lua: &Lua,
    (text, pattern, start): (LuaString, LuaString, usize),
) -> mlua::Result<MultiValue> {
    let text = text.as_bytes();
    match search(lua, &text, start, (&pattern.as_bytes(), false))? {
        Some(found) => (found.next_start(), found.values(lua, &text)?).into_lua_multi(lua),
        None => start.into_lua_multi(lua),
    }
}

fn gsub(
    lua: &Lua,
    (text, pattern, replacement, most): (LuaString, LuaString, Value, Option<f64>),
) -> mlua::Result<(BString, usize)> {
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let pattern = anchored(&pattern);
    let most =
        most.map_or(usize::MAX, |it| it as usize).min(if pattern.1 { 1 } else { usize::MAX });
    let (mut out, mut copied, mut start, mut count) = (Vec::new(), 0, 0, 0);
    while count < most
        && let Some(found) = search(lua, &text, start, pattern)?
    {
        out.extend_from_slice(&text[copied..found.range.start]);
        found.replace(lua, &text, &replacement, &mut out)?;
        (copied, start, count) = (found.range.end, found.next_start(), count + 1);
        meter::check(lua)?;
    }
    out.extend_from_slice(&text[copied..]);
    Ok((out.into(), count))
}

/// A pattern without its `^`, and whether it had one.
fn anchored(pattern: &[u8]) -> (&[u8], bool) {
    pattern.strip_prefix(b"^").map_or((pattern, false), |rest| (rest, true))
}

fn search(
    lua: &Lua,
    text: &[u8],
    start: usize,
    (pattern, is_anchored): (&[u8], bool),
) -> mlua::Result<Option<Match>> {
    let mut matcher = Matcher::new(lua, text);
    for at in (start..=text.len()).take(if is_anchored { 1 } else { usize::MAX }) {
        if let Some(end) = matcher.match_at(at, pattern)? {
            return Ok(Some(Match { range: at..end, captures: matcher.captures }));
        }
    }
    Ok(None)
}

/// Where a search begins that is to start at this position, which counts from 1, or from the end.
fn offset(text: &[u8], position: Option<f64>) -> usize {
    match position.map_or(1, |it| it as i64) {
        position @ 0.. => (position as usize).saturating_sub(1).min(text.len()),
        position => text.len().saturating_sub(position.unsigned_abs() as usize),
    }
}

fn value_of(lua: &Lua, text: &[u8], capture: &Capture) -> mlua::Result<Value> {
    match capture {
        Capture::Open(_) => Err(Error::runtime("unfinished capture")),
        Capture::Text(range) => lua.create_string(&text[range.clone()]).map(Value::String),
        Capture::Position(at) => Ok(Value::Number((at + 1) as f64)),
    }
}

impl Match {
    fn next_start(&self) -> usize {
        self.range.end + usize::from(self.range.is_empty())
    }

    /// Its captures, or the whole of it if there are none.
    fn values(&self, lua: &Lua, text: &[u8]) -> mlua::Result<MultiValue> {
        let whole = [Capture::Text(self.range.clone())];
        let captures = if self.captures.is_empty() { &whole[..] } else { &self.captures };
        captures.iter().map(|it| value_of(lua, text, it)).collect()
    }

    fn replace(&self, lua: &Lua, text: &[u8], with: &Value, out: &mut Vec<u8>) -> mlua::Result<()> {
        let (mut values, whole) = (self.values(lua, text)?, &text[self.range.clone()]);
        let mut add = |bytes: &[u8]| {
            out.extend_from_slice(bytes);
            if out.len() > MAX_ITEM_BYTES { Err(meter::stop(lua, ITEM_TOO_LARGE)) } else { Ok(()) }
        };
        let as_text = |value: Value| {
            let invalid =
                Error::runtime(format!("invalid replacement value (a {})", value.type_name()));
            lua.coerce_string(value)?.ok_or(invalid)
        };
        let chosen: Value = match with {
            Value::Table(table) => table.get(values.pop_front())?,
            Value::Function(function) => Function::call(function, values)?,
            template => {
                let template = as_text(template.clone())?.as_bytes();
                let mut rest = &*template;
                while let Some((before, [_, escaped, after @ ..])) =
                    memchr::memchr(b'%', rest).map(|at| rest.split_at(at))
                {
                    add(before)?;
                    match escaped {
                        b'0' => add(whole)?,
                        b'1'..=b'9' => {
                            let value = values.get(usize::from(escaped - b'1')).cloned();
                            add(&as_text(
                                value.ok_or_else(|| Error::runtime("invalid capture index"))?,
                            )?
                            .as_bytes())?
                        }
                        other => add(&[*other])?,
                    }
                    rest = after;
                    meter::check(lua)?;
                }
                return add(rest);
            }
        };
        match chosen {
            Value::Nil | Value::Boolean(false) => add(whole),
            other => add(&as_text(other)?.as_bytes()),
        }
    }
}
