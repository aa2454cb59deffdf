//! `cjson`. Lua's strings need not be UTF-8, so they are written here, and not by the crate that reads them.

use std::io::Write;

use mlua::{BString, Error, Lua, LuaString, Table, Value};
use serde::de::DeserializeSeed;

use super::conversions::MAX_DEPTH;
use super::decoding::Decoder;
use super::meter::{self, ITEM_TOO_LARGE, MAX_ITEM_BYTES};
use crate::redis::floats;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let library = lua.create_table()?;
    library.set("null", Value::NULL)?;
    let encode = |lua: &Lua, value: Value| {
        let mut text = Vec::new();
        write(lua, &value, 0, &mut text).map(|()| BString::from(text))
    };
    library.set("encode", lua.create_function(encode)?)?;
    let decode = |lua: &Lua, text: LuaString| {
        let text = text.as_bytes();
        let mut json = serde_json::Deserializer::from_slice(&text);
        let value =
            Decoder::new(lua, true).deserialize(&mut json).and_then(|it| json.end().map(|()| it));
        value.map_err(|why| Error::runtime(format!("invalid JSON: {why}")))
    };
    library.set("decode", lua.create_function(decode)?)?;
    Ok(library)
}

fn write(lua: &Lua, value: &Value, depth: usize, out: &mut Vec<u8>) -> mlua::Result<()> {
    match value {
        _ if out.len() > MAX_ITEM_BYTES => return Err(meter::stop(lua, ITEM_TOO_LARGE)),
        Value::Nil | Value::LightUserData(_) => out.extend(b"null"),
        Value::Boolean(truth) => write!(out, "{truth}")?,
        Value::Integer(number) => out.extend(floats::general(*number as f64, 14).bytes()),
        Value::Number(number) if number.is_finite() => {
            out.extend(floats::general(*number, 14).bytes())
        }
        Value::Number(_) => return Err(refusal(value, "must not be NaN or Inf")),
        Value::String(text) => quote(&text.as_bytes(), out),
        Value::Table(_) if depth == MAX_DEPTH => return Err(refusal(value, "excessive nesting")),
        Value::Table(table) => write_table(lua, table, depth + 1, out)?,
        _ => return Err(refusal(value, "type not supported")),
    }
    meter::check(lua)
}

fn write_table(lua: &Lua, table: &Table, depth: usize, out: &mut Vec<u8>) -> mlua::Result<()> {
    let brackets = match array_shape(table)? {
        Some((len, items)) if len > 10 && len > 2 * items => {
            return Err(Error::runtime("Cannot serialise table: excessively sparse array"));
        }
        Some((len @ 1.., _)) => {
            for index in 1..=len {
                out.push(if index == 1 { b'[' } else { b',' });
                write(lua, &table.raw_get(index)?, depth, out)?;
            }
            "]"
        }
        Some(_) => "{}",
        None => {
            let mut mark = b'{';
            table.for_each(|key: Value, value: Value| {
                out.push(std::mem::replace(&mut mark, b','));
                let name = lua.coerce_string(key.clone())?;
                quote(
                    &name
                        .ok_or_else(|| refusal(&key, "table key must be a number or string"))?
                        .as_bytes(),
                    out,
                );
                out.push(b':');
                write(lua, &value, depth, out)
            })?;
            "}"
        }
    };
    out.extend(brackets.bytes());
    Ok(())
}

/// If all its keys are whole numbers from 1 on: the highest, and how many there are.
pub(super) fn array_shape(table: &Table) -> mlua::Result<Option<(usize, usize)>> {
    let (mut highest, mut items) = (0, 0);
    for pair in table.pairs::<Value, Value>() {
        let Value::Integer(index @ 1..) = pair?.0 else { return Ok(None) };
        (highest, items) = (highest.max(index as usize), items + 1);
    }
    Ok(Some((highest, items)))
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for byte in text {
        match b"\"\\/\x08\x0c\n\r\t".iter().position(|it| it == byte) {
            Some(place) => out.extend([b'\\', b"\"\\/bfnrt"[place]]),
            None if byte.is_ascii_control() => _ = write!(out, "\\u{byte:04x}"),
            None => out.push(*byte),
        }
    }
    out.push(b'"');
}

fn refusal(value: &Value, why: &str) -> Error {
    Error::runtime(format!("Cannot serialise {}: {why}", value.type_name()))
}
