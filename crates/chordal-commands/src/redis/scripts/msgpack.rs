//! `cmsgpack`.

use mlua::{BString, Error, Lua, LuaString, MultiValue, Table, Value};
use rmp::encode;
use rmpv::ValueRef;

use super::conversions::MAX_DEPTH;
use super::json::{MAX_DECODED_BYTES, array_shape};
use super::meter::{self, TOO_LARGE};
use crate::MAX_VALUE_BYTES;

/// Redis packs a table that is nested more deeply as nil.
const MAX_PACKED_DEPTH: usize = 16;
/// Each takes a place on a stack of Lua's, which holds 8,000.
const MAX_RESULTS: usize = 1000;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let library = lua.create_table()?;
    let pack = |lua: &Lua, values: MultiValue| {
        let mut packed = Vec::new();
        values
            .iter()
            .try_for_each(|it| pack(lua, it, 0, &mut packed))
            .map(|()| BString::from(packed))
    };
    library.set("pack", lua.create_function(pack)?)?;
    library.set("unpack", lua.create_function(unpack)?)?;
    Ok(library)
}

fn pack(lua: &Lua, value: &Value, depth: usize, out: &mut Vec<u8>) -> mlua::Result<()> {
    // Writing to memory cannot fail.
    match value {
        _ if out.len() > 2 * MAX_VALUE_BYTES => return Err(meter::stop(lua, TOO_LARGE)),
        Value::Boolean(truth) => _ = encode::write_bool(out, *truth),
        Value::Integer(number) => _ = encode::write_sint(out, *number),
        Value::Number(number) if f64::from(*number as f32) == *number => {
            _ = encode::write_f32(out, *number as f32)
        }
        Value::Number(number) => _ = encode::write_f64(out, *number),
        Value::String(text) => {
            _ = encode::write_str_len(out, text.as_bytes().len() as u32);
            out.extend_from_slice(&text.as_bytes());
        }
        Value::Table(table) if depth < MAX_PACKED_DEPTH => match array_shape(table)? {
            Some((len, items)) if len == items => {
                _ = encode::write_array_len(out, len as u32);
                (1..=len).try_for_each(|index| pack(lua, &table.raw_get(index)?, depth + 1, out))?
            }
            _ => {
                _ = encode::write_map_len(out, table.pairs::<Value, Value>().count() as u32);
                table.for_each(|key, value| {
                    [key, value].iter().try_for_each(|it| pack(lua, it, depth + 1, out))
                })?
            }
        },
        _ => _ = encode::write_nil(out),
    }
    meter::check(lua)
}

fn unpack(lua: &Lua, packed: LuaString) -> mlua::Result<MultiValue> {
    let (packed, mut values) = (packed.as_bytes(), MultiValue::new());
    let mut rest = Some(&*packed)
        .filter(|it| it.len() <= MAX_DECODED_BYTES)
        .ok_or_else(|| meter::stop(lua, TOO_LARGE))?;
    while !rest.is_empty() {
        let value = rmpv::decode::read_value_ref_with_max_depth(&mut rest, 2 * MAX_DEPTH);
        values
            .push_back(to_lua(lua, value.map_err(|_| Error::runtime("Missing bytes in input."))?)?);
        if values.len() > MAX_RESULTS {
            return Err(Error::runtime("too many results to unpack"));
        }
    }
    Ok(values)
}

fn to_lua(lua: &Lua, value: ValueRef) -> mlua::Result<Value> {
    meter::check(lua)?;
    Ok(match value {
        ValueRef::Nil => Value::Nil,
        ValueRef::Boolean(truth) => Value::Boolean(truth),
        ValueRef::Integer(number) => Value::Number(number.as_f64().unwrap_or_default()),
        ValueRef::F32(number) => Value::Number(number.into()),
        ValueRef::F64(number) => Value::Number(number),
        ValueRef::String(text) => Value::String(lua.create_string(text.as_bytes())?),
        ValueRef::Binary(bytes) => Value::String(lua.create_string(bytes)?),
        ValueRef::Array(items) => {
            let table = lua.create_table()?;
            (1..).zip(items).try_for_each(|(index, it)| table.raw_seti(index, to_lua(lua, it)?))?;
            Value::Table(table)
        }
        ValueRef::Map(pairs) => {
            let table = lua.create_table()?;
            pairs
                .into_iter()
                .try_for_each(|(key, it)| table.raw_set(to_lua(lua, key)?, to_lua(lua, it)?))?;
            Value::Table(table)
        }
        ValueRef::Ext(..) => return Err(Error::runtime("Bad data format in input.")),
    })
}
