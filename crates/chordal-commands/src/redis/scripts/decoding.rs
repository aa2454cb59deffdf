//! Reading JSON and MessagePack straight into Lua's values, where its limit on memory and the meter see them.

use std::fmt;

use mlua::{Lua, Value};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::conversions::MAX_DEPTH;
use super::meter::{self, TOO_LARGE};

#[derive(Clone, Copy)]
pub(super) struct Decoder<'a> {
    lua: &'a Lua,
    /// Whether null is `cjson.null`, and not nil.
    has_null: bool,
    depth: usize,
}

impl Decoder<'_> {
    pub fn new(lua: &Lua, has_null: bool) -> Decoder<'_> {
        Decoder { lua, has_null, depth: 0 }
    }

    fn inner<E: Error>(self) -> Result<Self, E> {
        let inner = Decoder { depth: self.depth + 1, ..self };
        if inner.depth > MAX_DEPTH { Err(E::custom("it is nested too deeply")) } else { Ok(inner) }
    }

    fn done<T, E: Error>(self, result: mlua::Result<T>) -> Result<T, E> {
        meter::check(self.lua).and(result).map_err(|why| match why {
            mlua::Error::MemoryError(_) => E::custom(meter::stop(self.lua, TOO_LARGE)),
            other => E::custom(other),
        })
    }
}

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("something that Lua has")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(if self.has_null { Value::NULL } else { Value::Nil })
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<Value, E> {
        Ok(Value::Boolean(truth))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Number(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.visit_bytes(text.as_bytes())
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Value, E> {
        self.done(self.lua.create_string(bytes).map(Value::String))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (table, mut index) = (self.done(self.lua.create_table())?, 0);
        while let Some(item) = items.next_element_seed(self.inner()?)? {
            index += 1;
            self.done(table.raw_seti(index, item))?;
        }
        Ok(Value::Table(table))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let table = self.done(self.lua.create_table())?;
        while let Some((key, value)) = pairs.next_entry_seed(self.inner()?, self.inner()?)? {
            self.done(table.raw_set(key, value))?;
        }
        Ok(Value::Table(table))
    }
}
