//! Writing to standard output and standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use chordal::{Peer, Route};
pub use chordal_server::text::printable;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A failure whose causes have been printed already.
#[derive(Debug, thiserror::Error)]
#[error("see above")]
pub struct Reported;

/// The status of another program, which this one is to exit with.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct Exit(pub u8);

/// Buffered standard output. Unlike `println!`, it does not panic on a closed pipe.
pub struct Output {
    stdout: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
}

impl Output {
    pub fn new() -> Output {
        Output {
            is_terminal: io::stdout().is_terminal(),
            stdout: BufWriter::new(io::stdout().lock()),
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn line(&mut self, line: impl Display) -> io::Result<()> {
        writeln!(self.stdout, "{line}")
    }

    /// A key or a value: as it is for a program, and escaped for a terminal.
    pub fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.is_terminal {
            return self.line(printable(bytes));
        }
        self.stdout.write_all(bytes)?;
        self.line("")
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        Ok(self.stdout.flush()?)
    }
}

/// Prints a whole report.
pub fn print(report: impl Display) -> anyhow::Result<()> {
    let mut output = Output::new();
    output.line(report)?;
    output.finish()
}

/// The result of a command that has printed how it went. A failure stays one, even if nobody has read that.
pub fn verdict(printed: anyhow::Result<()>, has_succeeded: bool) -> anyhow::Result<()> {
    match printed {
        Err(error) if has_succeeded || !error.downcast_ref().is_some_and(is_closed_pipe) => {
            Err(error)
        }
        _ if has_succeeded => Ok(()),
        _ => Err(Reported.into()),
    }
}

/// One line on standard error.
pub fn note(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable(text.as_bytes()));
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// "1 row", "2 rows".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A bar on standard error, if that is a terminal. Without a `length` it is a spinner.
pub fn progress(length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{wide_bar} {percent:>3}%  {msg}  {eta} left"),
        None => (ProgressBar::new_spinner(), "{spinner} {msg}  {elapsed}"),
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Each node on the way, with why the lookup came to it.
pub fn hops(route: &Route) -> impl Iterator<Item = (&Peer, &str)> {
    route.path.iter().zip(["asker"].into_iter().chain(route.reasons.iter().map(String::as_str)))
}

/// Rows under their headings, in columns. A heading that begins with `>` has its column set to the right.
/// A column without any text is left out.
pub fn columns<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter(
        [headings.map(|it| it.trim_start_matches('>').into())].into_iter().chain(rows),
    );
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let shown = Vec::from_iter(
        (0..N).filter(|at| rows.len() == 1 || rows[1..].iter().any(|row| !row[*at].is_empty())),
    );
    let line = |row: &[String; N]| {
        let cell = |&at: &usize| match (&row[at], widths[at]) {
            (text, width) if headings[at].starts_with('>') => format!("{text:>width$}"),
            (text, width) => format!("{text:width$}"),
        };
        Vec::from_iter(shown.iter().map(cell)).join("  ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
