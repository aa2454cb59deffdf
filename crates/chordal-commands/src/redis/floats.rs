//! Doubles as Redis 7.0 reads and writes them.

/// Any number but NaN, however large or small.
pub(super) fn parse(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|it: &f64| !it.is_nan())
}

/// A number that a double can hold, or infinity by its name.
pub(super) fn exact(word: &[u8]) -> Option<f64> {
    let digits = word.split(|byte| b"eE".contains(byte)).next().unwrap_or_default();
    let is_finite_and_not_zero = digits.iter().any(|byte| matches!(byte, b'1'..=b'9'));
    parse(word).filter(|it| !(is_finite_and_not_zero && (it.is_infinite() || *it == 0.0)))
}

pub(super) fn text(number: f64) -> String {
    general(number, 17)
}

/// As C's `%g` does, with this many digits.
pub(super) fn general(number: f64, digits: usize) -> String {
    if number.fract() == 0.0 && number != 0.0 && number.abs() < 1e14 {
        return itoa::Buffer::new().format(number as i64).into();
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let trim = |it: &str| match it.contains('.') {
        true => it.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => it.to_owned(),
    };
    match exponent.parse().unwrap_or(0) {
        exponent if (-4..digits as i32).contains(&exponent) => {
            trim(&format!("{number:.*}", (digits as i32 - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trim(mantissa)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_double_is_written_as_c_writes_it() {
        let cases = [(1.1, "1.1000000000000001"), (-3.0, "-3"), (0.0, "0"), (1e17, "1e+17")];
        let more = [(1e16, "10000000000000000"), (1.5e-5, "1.5e-05"), (f64::NEG_INFINITY, "-inf")];
        cases.into_iter().chain(more).for_each(|(number, due)| assert_eq!(text(number), due));
    }
}
