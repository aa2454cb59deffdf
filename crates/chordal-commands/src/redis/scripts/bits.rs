//! `bit`: operations on numbers as 32 bits, as in LuaBitOp.

use mlua::{Lua, Table, Variadic};

type Unary = fn(i32) -> i32;
type Binary = fn(i32, i32) -> i32;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let library = lua.create_table()?;
    let unary: [(_, Unary); _] =
        [("tobit", |it| it), ("bnot", |it| !it), ("bswap", i32::swap_bytes)];
    for (name, operation) in unary {
        library.set(name, lua.create_function(move |_, it| Ok(operation(bits(it))))?)?;
    }
    let binary: [(_, Binary); _] = [
        ("band", |a, b| a & b),
        ("bor", |a, b| a | b),
        ("bxor", |a, b| a ^ b),
        ("lshift", |a, b| a.wrapping_shl(b as u32)),
        ("rshift", |a, b| (a as u32).wrapping_shr(b as u32) as i32),
        ("arshift", |a, b| a.wrapping_shr(b as u32)),
        ("rol", |a, b| a.rotate_left(b as u32)),
        ("ror", |a, b| a.rotate_right(b as u32)),
    ];
    for (name, operation) in binary {
        let fold = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(bits).fold(bits(first), operation))
        };
        library.set(name, lua.create_function(fold)?)?;
    }
    let tohex = |_: &Lua, (number, digits): (f64, Option<f64>)| {
        let (all, digits) = (format!("{:08x}", bits(number)), digits.map_or(8, bits));
        let last = &all[8 - digits.unsigned_abs().min(8) as usize..];
        Ok(if digits < 0 { last.to_uppercase() } else { last.into() })
    };
    library.set("tohex", lua.create_function(tohex)?)?;
    Ok(library)
}

fn bits(number: f64) -> i32 {
    number.round_ties_even() as i64 as i32
}
