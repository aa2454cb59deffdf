//! p2psim's topologies: `Euclidean`, `E2EGraph` and `E2EAsymGraph`.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::{Measurements, Parsed, TopologyError, error_at, pairs};

const HEADER_WORDS: [&str; 3] = ["failure_model", "loss_rate", "noise"];
/// Stands for a delay of zero, which here is a measurement and not a gap.
const NEXT_TO_NOTHING_MS: f64 = 0.002;

/// The words of a line that has any. A comma parts words too.
struct Line<'a> {
    number: usize,
    words: Vec<&'a str>,
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let lines = (1..).zip(text.lines()).map(|(number, line)| {
        let content = line.split('#').next().unwrap_or_default();
        let words =
            content.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
        Line { number, words: words.collect() }
    });
    lines.filter(|line| !line.words.is_empty())
}

pub(super) fn is_one(text: &str) -> bool {
    lines(text).next().is_some_and(|line| {
        line.starts_with("topology")
            && line.words.get(2).is_none_or(|hosts| hosts.parse::<u64>().is_ok())
    })
}

pub(super) fn parse(text: &str) -> Parsed<Measurements> {
    let mut lines = lines(text);
    let header = lines.next().ok_or(TopologyError("it is empty".into()))?;
    let body = lines.skip_while(|line| HEADER_WORDS.iter().any(|word| line.starts_with(word)));
    let kind = header.words.get(1).copied().unwrap_or_default();
    let declared = || header.value::<usize>(2, "a number of hosts");
    match kind.to_ascii_lowercase().as_str() {
        "euclidean" => euclidean(declared()?, body),
        "e2egraph" => graph(declared()?, body, 2.0),
        "e2easymgraph" => graph(declared()?, body, 1.0),
        _ => Err(error_at(
            header.number,
            2,
            format!(
                "p2psim's {:.40} is not read; Euclidean, E2EGraph and E2EAsymGraph are",
                format!("{kind:?}")
            ),
        )),
    }
}

/// Lines `id x,y`. The distance is the delay one way.
fn euclidean<'a>(declared: usize, body: impl Iterator<Item = Line<'a>>) -> Parsed<Measurements> {
    let mut measurements = Measurements::new(declared)?;
    let mut places = Vec::new();
    for line in body {
        line.value::<u64>(0, "a host's id")?;
        line.ends_after(3)?;
        places.push((line.decimal(1)?, line.decimal(2)?));
    }
    if places.len() != declared {
        return Err(miscounted(declared, places.len()));
    }
    for (from, to) in pairs(declared) {
        let distance = (places[from].0 - places[to].0).hypot(places[from].1 - places[to].1);
        measurements.set(from, to, (2.0 * distance).max(NEXT_TO_NOTHING_MS));
    }
    Ok(measurements)
}

/// Lines `node id` and `i,j value`, where `to_round_trip` times the value is the round trip.
fn graph<'a>(
    declared: usize,
    body: impl Iterator<Item = Line<'a>>,
    to_round_trip: f64,
) -> Parsed<Measurements> {
    let mut measurements = Measurements::new(declared)?;
    let (mut hosts, mut missing) = (BTreeMap::new(), Vec::new());
    let mut host = |line: &Line, index: usize| {
        let next = hosts.len();
        let host = *hosts.entry(line.value::<u64>(index, "a host's id")?).or_insert(next);
        let surplus = || {
            error_at(
                line.number,
                index + 1,
                format!("this is a host beyond the {declared} that the header declares"),
            )
        };
        Some(host).filter(|host| *host < declared).ok_or_else(surplus)
    };
    for line in body {
        if line.starts_with("node") {
            host(&line, 1)?;
        } else {
            line.ends_after(3)?;
            let (from, to, value) = (host(&line, 0)?, host(&line, 1)?, line.decimal(2)?);
            missing.extend((value < 0.0).then_some((from, to)));
            measurements.set(
                from,
                to,
                if value == 0.0 { NEXT_TO_NOTHING_MS } else { value * to_round_trip },
            );
        }
    }
    if hosts.len() != declared {
        return Err(miscounted(declared, hosts.len()));
    }
    measurements.mirror();
    // A value that is given as missing does not take that of the other direction.
    missing.into_iter().for_each(|(from, to)| measurements.set(from, to, 0.0));
    Ok(measurements)
}

fn miscounted(declared: usize, listed: usize) -> TopologyError {
    TopologyError(format!("its header declares {declared} hosts, and it lists {listed}"))
}

impl Line<'_> {
    fn starts_with(&self, word: &str) -> bool {
        self.words[0].eq_ignore_ascii_case(word)
    }

    fn value<T: FromStr>(&self, index: usize, what: &str) -> Parsed<T> {
        let word = self
            .words
            .get(index)
            .ok_or_else(|| error_at(self.number, index + 1, format!("{what} is missing")))?;
        word.parse().map_err(|_| {
            error_at(self.number, index + 1, format!("{:.40} is not {what}", format!("{word:?}")))
        })
    }

    fn decimal(&self, index: usize) -> Parsed<f64> {
        let value: f64 = self.value(index, "a number")?;
        Some(value)
            .filter(|it| it.is_finite())
            .ok_or_else(|| error_at(self.number, index + 1, "the number is not finite"))
    }

    fn ends_after(&self, words: usize) -> Parsed<()> {
        if self.words.len() > words {
            Err(error_at(self.number, words + 1, "the line should have ended"))
        } else {
            Ok(())
        }
    }
}
