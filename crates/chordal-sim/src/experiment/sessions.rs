//! How long nodes stay.

use std::fmt;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use crate::topology::{TopologyError, lines, quoted};

/// A distribution is kept as this many of its quantiles.
const QUANTILES: usize = 1 << 16;
const MAX_ROWS: usize = 1_000_000;
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A distribution of session times.
#[derive(Clone)]
pub struct Sessions {
    name: String,
    /// In seconds. All are equally likely.
    lengths: Arc<[f64]>,
    /// The sums of those, up to and with each.
    sums: Arc<[f64]>,
}

/// Why there is no such distribution.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SessionsError(String);

impl Sessions {
    /// A node is as likely to go at any age.
    pub fn exponential(mean: Duration) -> Result<Sessions, SessionsError> {
        Sessions::of_quantiles("exponential".into(), mean, |share| -(1.0 - share).ln())
    }

    /// With a shape below 1, the longer a node has stayed, the longer it will.
    pub fn weibull(shape: f64, mean: Duration) -> Result<Sessions, SessionsError> {
        if !(0.1..=100.0).contains(&shape) {
            return Err(SessionsError("Weibull's shape is from 0.1 to 100".into()));
        }
        Sessions::of_quantiles(format!("Weibull {shape}"), mean, |share| {
            (-(1.0 - share).ln()).powf(1.0 / shape)
        })
    }

    /// No session is below some length, and a few are very long.
    pub fn pareto(shape: f64, mean: Duration) -> Result<Sessions, SessionsError> {
        if !(shape > 1.0 && shape <= 100.0) {
            return Err(SessionsError(
                "Pareto's shape is above 1, or it has no mean, and at most 100".into(),
            ));
        }
        Sessions::of_quantiles(format!("Pareto {shape}"), mean, |share| {
            (1.0 - share).powf(-1.0 / shape)
        })
    }

    /// Reads a trace: one session's length a line, in seconds or with its unit, such as `90m`. Lines above
    /// the first are a title or a header, which may not name another unit.
    pub fn read(input: impl Read) -> Result<Sessions, SessionsError> {
        let (mut lengths, mut has_other_unit) = (Vec::new(), false);
        let mut follows_digits = false;
        for line in lines::of(input) {
            let line = line.map_err(|it: TopologyError| SessionsError(it.to_string()))?;
            let fail = |why: &str| {
                Err(SessionsError(format!("line {}: {} {why}", line.number, quoted(&line.text))))
            };
            let cell = line
                .text
                .trim_matches(|it: char| it.is_whitespace() || ",;|\"".contains(it))
                .to_lowercase();
            let seconds = cell.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            match seconds.or_else(|| humantime::parse_duration(&cell).ok()) {
                _ if cell.is_empty() => {}
                _ if lengths.len() == MAX_ROWS => {
                    return fail("is over the limit of 1,000,000 sessions");
                }
                _ if seconds.is_some() && has_other_unit => {
                    return fail("has no unit, and the header does not say seconds");
                }
                Some(_) if follows_digits => {
                    return fail(
                        "follows a line with digits that is no length; mend that, or put a header between them",
                    );
                }
                Some(length) if length <= LONGEST => lengths.push(length.as_secs_f64()),
                None if lengths.is_empty()
                    && cell.parse::<f64>().is_err()
                    && !is_numeric(&cell) =>
                {
                    has_other_unit |= names_a_unit(&cell);
                    follows_digits = cell.contains(char::is_numeric)
                }
                _ => return fail("is not the length of one session, such as 12.5 or 90m"),
            }
        }
        Sessions::of("traced".into(), lengths)
    }

    /// The mean length.
    pub fn mean(&self) -> Duration {
        let millis = self.total() / self.lengths.len() as f64 * 1000.0;
        Duration::from_millis(millis.round() as u64)
    }

    pub(super) fn draw(&self, random: &mut fastrand::Rng) -> Duration {
        Duration::from_secs_f64(self.lengths[random.usize(..self.lengths.len())])
    }

    /// What is left of a session that is under way. A long one is the likelier to be.
    pub(super) fn draw_rest(&self, random: &mut fastrand::Rng) -> Duration {
        let moment = random.f64() * self.total();
        let end = self.sums.get(self.sums.partition_point(|sum| *sum < moment));
        Duration::from_secs_f64(end.map_or(0.0, |end| end - moment))
    }

    fn total(&self) -> f64 {
        self.sums.last().copied().unwrap_or(0.0)
    }

    fn of_quantiles(
        name: String,
        mean: Duration,
        quantile: impl Fn(f64) -> f64,
    ) -> Result<Sessions, SessionsError> {
        let lengths =
            Vec::from_iter((0..QUANTILES).map(|at| quantile((at as f64 + 0.5) / QUANTILES as f64)));
        let scale =
            mean.min(LONGEST).as_secs_f64() * QUANTILES as f64 / lengths.iter().sum::<f64>();
        Sessions::of(name, lengths.into_iter().map(|it| it * scale).collect())
    }

    fn of(name: String, lengths: Vec<f64>) -> Result<Sessions, SessionsError> {
        let add = |sum: &mut f64, length: &f64| {
            *sum += length;
            Some(*sum)
        };
        let sessions = Sessions {
            name,
            sums: lengths.iter().scan(0.0, add).collect(),
            lengths: lengths.into(),
        };
        match sessions.mean() {
            _ if sessions.lengths.is_empty() => {
                Err(SessionsError("it has no line with just the length of a session".into()))
            }
            mean if mean < Duration::from_secs(1) => {
                Err(SessionsError("the mean session must be at least 1s".into()))
            }
            _ => Ok(sessions),
        }
    }
}

/// A title may have digits, but has more than those.
fn is_numeric(cell: &str) -> bool {
    !cell.contains(char::is_alphabetic)
}

fn names_a_unit(header: &str) -> bool {
    let units = ["ms", "us", "milliseconds", "min", "mins", "minutes", "h", "hours", "days"];
    header.split(|it: char| !it.is_alphabetic()).any(|word| units.contains(&word))
}

/// Its kind, with any shape.
impl fmt::Display for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}, {:?}", self.mean())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_distribution_has_its_mean_and_its_median_and_a_heavy_tail_leaves_more_to_come() {
        let (hour, random) = (Duration::from_secs(3600), &mut fastrand::Rng::with_seed(1));
        let kinds = [
            Sessions::exponential(hour),
            Sessions::weibull(0.5, hour),
            Sessions::pareto(3.0, hour),
        ];
        for (sessions, (median, rest)) in
            kinds.into_iter().flatten().zip([(0.693, 1.0), (0.240, 3.0), (0.840, 0.667)])
        {
            assert_eq!(sessions.mean(), hour);
            assert!((sessions.lengths[QUANTILES / 2] / 3600.0 - median).abs() < 0.01, "{sessions}");
            let drawn: Duration = (0..50_000).map(|_| sessions.draw_rest(random)).sum();
            assert!(
                (drawn.as_secs_f64() / 50_000.0 / 3600.0 / rest - 1.0).abs() < 0.05,
                "{sessions}"
            );
        }
    }

    #[test]
    fn a_trace_is_read_however_it_is_saved_or_else_refused() {
        let mean = |text: &str| Sessions::read(text.as_bytes()).map(|it| it.mean().as_secs());
        for text in [
            "60\n120",
            "\u{feff}2024 trace;;\r\n\r\nSeconds\r\n\"60\";\r\n;\r\n120.0;\r\n",
            "minutes\r1M\r2 min",
        ] {
            assert_eq!(mean(text), Ok(90), "{text}");
        }
        for text in [
            "",
            "60,5\n7",
            "node,length\na,60",
            "60\nlots",
            "about 60\n7",
            "-5\n60",
            "length (ms)\n60000",
            "60\n1e300",
            "0",
        ] {
            assert!(mean(text).is_err(), "{text}");
        }
    }
}
