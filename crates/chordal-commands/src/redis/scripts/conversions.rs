//! Replies as Lua's values, and Lua's values as replies, by Redis's rules.

use mlua::{BString, IntoLua, Lua, LuaString, Table, Value};

use super::meter::{self, TOO_MUCH};
use crate::MAX_VALUE_BYTES;
use crate::redis::floats;
use crate::redis::reply::{Reply, bulk, error};

/// Tables may be nested this deeply, in a reply as in JSON and MessagePack.
pub(super) const MAX_DEPTH: usize = 100;

/// Whether the script has asked for replies in RESP3.
pub(super) struct Resp3(pub bool);

pub(super) fn to_value(lua: &Lua, reply: &Reply, is_resp3: bool) -> mlua::Result<Value> {
    let named = |name: &str, value: Value| lua.create_table_from([(name, value)]).map(Value::Table);
    let convert = |reply: &Reply| to_value(lua, reply, is_resp3);
    let sequence = |items: &[Reply]| {
        let table = lua.create_table_with_capacity(items.len(), 0)?;
        items.iter().try_for_each(|it| table.raw_push(convert(it)?)).map(|()| Value::Table(table))
    };
    let table = || lua.create_table();
    match reply {
        Reply::Status(text) => named("ok", text.into_lua(lua)?),
        Reply::Error(text) => named("err", text.as_str().into_lua(lua)?),
        Reply::Integer(number) => Ok(Value::Number(*number as f64)),
        Reply::Bulk(bytes) | Reply::Encoded(bytes) => lua.create_string(bytes).map(Value::String),
        Reply::Text(text) => text.as_str().into_lua(lua),
        Reply::Nil | Reply::NilArray => {
            Ok(if is_resp3 { Value::Nil } else { Value::Boolean(false) })
        }
        Reply::Boolean(truth) => Ok(Value::Boolean(*truth)),
        Reply::Double(number) if is_resp3 => named("double", Value::Number(*number)),
        Reply::Double(number) => floats::text(*number).into_lua(lua),
        Reply::Set(items) if is_resp3 => {
            let set = table()?;
            items.iter().try_for_each(|it| set.raw_set(convert(it)?, true))?;
            named("set", Value::Table(set))
        }
        Reply::Map(pairs) if is_resp3 => {
            let map = table()?;
            pairs
                .iter()
                .try_for_each(|[key, value]| map.raw_set(convert(key)?, convert(value)?))?;
            named("map", Value::Table(map))
        }
        Reply::Pairs(pairs) if is_resp3 => {
            let list = table()?;
            pairs
                .iter()
                .try_for_each(|pair| list.raw_push(sequence(pair)?))
                .map(|()| Value::Table(list))
        }
        Reply::Array(items) | Reply::Set(items) | Reply::Push(items) => sequence(items),
        Reply::Map(pairs) | Reply::Pairs(pairs) => sequence(pairs.as_flattened()),
    }
}

pub(super) fn to_reply(lua: &Lua, value: Value) -> mlua::Result<Reply> {
    let has_booleans = lua.app_data_ref().is_some_and(|it: mlua::AppDataRef<Resp3>| it.0);
    Replier { lua, has_booleans, bytes: 0 }.reply(value, 0)
}

/// An error's text as `redis.error_reply` leaves it: its first word is its code, unless it has only one.
pub(super) fn with_code(text: &[u8]) -> BString {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    if text.contains(&b' ') { text.into() } else { [b"ERR ", text].concat().into() }
}

struct Replier<'a> {
    lua: &'a Lua,
    has_booleans: bool,
    /// A table may hold another many times over, so a small value can make a huge reply.
    bytes: usize,
}

impl Replier<'_> {
    fn reply(&mut self, value: Value, depth: usize) -> mlua::Result<Reply> {
        self.count(value.as_string().map_or(0, |it| it.as_bytes().len()))?;
        Ok(match value {
            Value::String(text) => bulk(text.as_bytes()),
            Value::Integer(number) => Reply::Integer(number),
            Value::Number(number) => Reply::Integer(number as i64),
            Value::Boolean(truth) if self.has_booleans => Reply::Boolean(truth),
            Value::Boolean(true) => Reply::Integer(1),
            Value::Table(_) if depth == MAX_DEPTH => error("reached lua stack limit"),
            Value::Table(table) => self.of_table(&table, depth + 1)?,
            _ => Reply::Nil,
        })
    }

    fn of_table(&mut self, table: &Table, depth: usize) -> mlua::Result<Reply> {
        let mut items = Vec::new();
        if let Value::String(text) = table.raw_get("err")? {
            return self.line(b'-', &text);
        } else if let Value::String(text) = table.raw_get("ok")? {
            return self.line(b'+', &text);
        } else if let number @ (Value::Number(_) | Value::Integer(_)) = table.raw_get("double")? {
            return self.lua.convert(number).map(Reply::Double);
        } else if let Value::Table(map) = table.raw_get("map")? {
            let pairs = map.pairs().map(|pair| {
                let (key, value) = pair?;
                Ok([self.reply(key, depth)?, self.reply(value, depth)?])
            });
            return pairs.collect::<mlua::Result<_>>().map(Reply::Map);
        } else if let Value::Table(set) = table.raw_get("set")? {
            let members = set.pairs::<_, Value>().map(|pair| self.reply(pair?.0, depth));
            return members.collect::<mlua::Result<_>>().map(Reply::Set);
        }
        while let item = table.raw_get::<Value>(items.len() + 1)?
            && !item.is_nil()
        {
            items.push(self.reply(item, depth)?);
        }
        Ok(Reply::Array(items))
    }

    fn line(&mut self, mark: u8, text: &LuaString) -> mlua::Result<Reply> {
        let text = text.as_bytes();
        self.count(text.len())?;
        let text = text
            .iter()
            .take_while(|byte| **byte != 0)
            .map(|byte| if b"\r\n".contains(byte) { b' ' } else { *byte });
        Ok(Reply::Encoded([mark].into_iter().chain(text).chain(*b"\r\n").collect()))
    }

    fn count(&mut self, bytes: usize) -> mlua::Result<()> {
        self.bytes += 4 + bytes;
        if self.bytes > 2 * MAX_VALUE_BYTES {
            Err(meter::stop(self.lua, TOO_MUCH))
        } else {
            meter::check(self.lua)
        }
    }
}
