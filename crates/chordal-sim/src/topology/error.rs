//! What is wrong with a file, and where.

/// Why a file is not a topology.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TopologyError(pub(super) String);

pub(super) type Parsed<T> = Result<T, TopologyError>;

/// An error at a line and column, both counted from 1.
pub(super) fn error_at(line: usize, column: usize, why: impl std::fmt::Display) -> TopologyError {
    TopologyError(format!("line {line}, column {column}: {why}"))
}

/// The start of a user's text, for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(40)])
}
