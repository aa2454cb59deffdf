//! Values as they are written in flags.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use chordal::SyncPolicy;
pub use chordal_server::text::duration;

/// Only its form is checked, since a name may come to exist later.
pub fn address(text: &str) -> Result<String, &'static str> {
    match text.trim().rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
            // A template can then write `[IP]:PORT`, whichever kind the address is of.
            let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
            Ok(format!(
                "{}:{port}",
                bare.filter(|it| it.parse::<Ipv4Addr>().is_ok()).unwrap_or(host)
            ))
        }
        _ => Err("write HOST:PORT, such as 127.0.0.1:4242"),
    }
}

pub fn number_in(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number
            .map(f64::abs)
            .ok_or_else(|| format!("write a number from {} to {}", range.start(), range.end()))
    }
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::parse_size(text).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or("write a number and a unit, such as 64MiB or 2GB")
}

pub fn sync_policy(text: &str) -> Result<SyncPolicy, &'static str> {
    match text {
        "always" => Ok(SyncPolicy::Always),
        period => duration(period)
            .map(SyncPolicy::Every)
            .map_err(|_| "write always, or a time such as 1s"),
    }
}
