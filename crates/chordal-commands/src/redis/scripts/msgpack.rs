//! `cmsgpack`.

use mlua::{BString, Error, Lua, LuaString, MultiValue, Table, Value};
use rmp::encode;
use serde::de::DeserializeSeed;

use super::decoding::Decoder;
use super::json::array_shape;
use super::meter::{self, ITEM_TOO_LARGE, MAX_ITEM_BYTES};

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
        _ if out.len() > MAX_ITEM_BYTES => return Err(meter::stop(lua, ITEM_TOO_LARGE)),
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
    let mut input = rmp_serde::Deserializer::new(&packed[..]);
    while !input.get_ref().is_empty() {
        let value = Decoder::new(lua, false).deserialize(&mut input);
        values
            .push_back(value.map_err(|why| Error::runtime(format!("invalid MessagePack: {why}")))?);
        if values.len() > MAX_RESULTS {
            return Err(Error::runtime("too many results to unpack"));
        }
    }
    Ok(values)
}
