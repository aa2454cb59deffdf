//! The commands that take a string for a number.

use rustc_apfloat::ieee::X87DoubleExtended as LongDouble;
use rustc_apfloat::{Float, Round, Status};

use super::database::{Args, Database};
use super::reply::{Answer, Reply, bulk, error, integer};

/// Redis writes a sum with this many digits after the point, less any zeros at the end.
const DECIMALS: usize = 17;
const MAX_FLOAT_BYTES: usize = 5 << 10;

pub(super) fn incr(database: &mut Database, args: Args) -> Answer {
    add(database, args[0], 1)
}

pub(super) fn decr(database: &mut Database, args: Args) -> Answer {
    add(database, args[0], -1)
}

pub(super) fn incrby(database: &mut Database, args: Args) -> Answer {
    add(database, args[0], integer(args[1])?)
}

pub(super) fn decrby(database: &mut Database, args: Args) -> Answer {
    let amount =
        integer(args[1])?.checked_neg().ok_or_else(|| error("decrement would overflow"))?;
    add(database, args[0], amount)
}

pub(super) fn incrbyfloat(database: &mut Database, args: Args) -> Answer {
    let stored = database.string(args[0])?;
    let before = stored.as_ref().map_or(Ok(LongDouble::ZERO), |it| float(&it.value))?;
    let sum = float_sum(before, float(args[1])?)?;
    database.update(args[0], stored, sum.as_bytes());
    Ok(bulk(&sum))
}

fn add(database: &mut Database, key: &[u8], amount: i64) -> Answer {
    let stored = database.string(key)?;
    let sum = sum(stored.as_ref().map_or(Ok(0), |it| integer(&it.value))?, amount)?;
    database.update(key, stored, itoa::Buffer::new().format(sum).as_bytes());
    Ok(Reply::Integer(sum))
}

pub(super) fn sum(a: i64, b: i64) -> Answer<i64> {
    a.checked_add(b).ok_or_else(|| error("increment or decrement would overflow"))
}

/// Redis adds in 80 bits, so that 0.1 and 0.2 make 0.3.
pub(super) fn float_sum(a: LongDouble, b: LongDouble) -> Answer<String> {
    let sum = Some((a + b).value).filter(|it| it.is_finite());
    sum.map(decimal).ok_or_else(|| error("increment would produce NaN or Infinity"))
}

pub(super) fn finite_float(word: &[u8]) -> Answer<LongDouble> {
    Some(float(word)?).filter(|it| it.is_finite()).ok_or_else(|| error("value is NaN or Infinity"))
}

pub(super) fn float(word: &[u8]) -> Answer<LongDouble> {
    let parse = || {
        let text = str::from_utf8(word).ok().filter(|it| it.len() < MAX_FLOAT_BYTES)?;
        // The standard library decides what is a number, and which words are infinite.
        let roughly: f64 = text.parse().ok()?;
        if !text.contains(|it: char| it.is_ascii_digit()) {
            return roughly.is_infinite().then_some(LongDouble::INFINITY);
        }
        let parsed = LongDouble::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let is_lost = parsed.status.contains(Status::OVERFLOW)
            || (parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero());
        (!is_lost).then_some(parsed.value)
    };
    parse().ok_or_else(|| error("value is not a valid float"))
}

fn decimal(number: LongDouble) -> String {
    let whole = number.abs().round_to_integral(Round::TowardZero).value;
    // It has 64 significant bits, so in units of 2^-128 it loses only what would not show.
    let fraction = (number.abs() - whole).value.scalbn(128).to_u128(128).value;
    let scale = 10u128.pow(DECIMALS as u32);
    let (high, low) = ((fraction >> 64) * scale, (fraction & u128::from(u64::MAX)) * scale);
    let scaled = high + (low >> 64);
    let (digits, rest) = (scaled >> 64, (scaled as u64, low as u64));
    let half = (1 << 63, 0);
    let digits = digits + u128::from(rest > half || (rest == half && digits % 2 == 1));
    let whole = (whole + LongDouble::from_u128(digits / scale).value).value;
    let text = format!("{whole:5000.5000}.{:0DECIMALS$}", digits % scale);
    let text = text.trim_end_matches('0').trim_end_matches('.');
    if number.is_negative() && text != "0" { format!("-{text}") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_written_as_redis_writes_it() {
        let sum = |a: &str, b: &str| {
            decimal((float(a.as_bytes()).unwrap() + float(b.as_bytes()).unwrap()).value)
        };
        assert_eq!(sum("0.1", "0.2"), "0.3");
        assert_eq!(sum("5.0e3", "2.0e2"), "5200");
        assert_eq!(sum("1000.1", "0"), "1000.09999999999999998");
        assert_eq!(sum("-1e-20", "0"), "0");
        assert_eq!(sum("-0.9999999999999999999", "0"), "-1");
        assert_eq!(sum("1e30", "0"), "1000000000000000000024696061952");
        for word in ["", " 1", "nan", "1e99999", "1e-99999", "1e", "."] {
            assert!(float(word.as_bytes()).is_err(), "{word}");
        }
    }
}
