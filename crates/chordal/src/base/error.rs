//! What can go wrong.

use std::sync::Arc;

use chordal_commands::redis::reply::{self, Reply};
use chordal_core::client::{Failure, FailureKind, Outcome};
use chordal_core::limits::TooLarge;

/// A failed request, or a node that could not run. It displays as one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// What a caller may conclude from an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or the settings are at fault. Nothing was done, and trying again will not help.
    Refused,
    /// The ring could not be reached, or could not serve the request. Nothing was done.
    Unavailable,
    /// A write was not acknowledged. It may still take effect. One to a set is safe to repeat, and
    /// one to an [atomic key](crate::atomic) is not.
    OutcomeUnknown,
    /// A data directory is damaged or cannot be read. A node that was using it has stopped.
    Storage,
    /// A stored value is not of the [type](crate::typed) that was asked for, or is no counter.
    WrongType,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Arc<str>>) -> Error {
        Error { kind, message: message.into() }
    }

    pub(crate) fn refused(message: impl Into<Arc<str>>) -> Error {
        Error::new(ErrorKind::Refused, message)
    }

    pub(crate) fn unavailable(message: impl Into<Arc<str>>) -> Error {
        Error::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn no_randomness(cause: getrandom::Error) -> Error {
        Error::unavailable(format!("the system gives no randomness: {cause}"))
    }

    pub(crate) fn unexpected_answer() -> Error {
        Error::new(ErrorKind::OutcomeUnknown, "the node answered another question")
    }

    pub(crate) fn too_large(cause: TooLarge) -> Error {
        Error::refused(cause.to_string())
    }

    pub(crate) fn from_wire(failure: Failure) -> Error {
        let kind = match failure.kind {
            FailureKind::Refused => ErrorKind::Refused,
            FailureKind::Unavailable => ErrorKind::Unavailable,
            FailureKind::Unknown => ErrorKind::OutcomeUnknown,
        };
        Error::new(kind, failure.message)
    }

    pub(crate) fn to_wire(&self) -> Outcome {
        self.to_failure().into()
    }

    pub(crate) fn to_failure(&self) -> Failure {
        let kind = match self.kind {
            ErrorKind::Refused | ErrorKind::WrongType => FailureKind::Refused,
            ErrorKind::Unavailable => FailureKind::Unavailable,
            ErrorKind::OutcomeUnknown | ErrorKind::Storage => FailureKind::Unknown,
        };
        kind.because(&*self.message)
    }
}

#[doc(hidden)]
impl From<Error> for Reply {
    fn from(cause: Error) -> Reply {
        match cause.kind() {
            ErrorKind::Unavailable => Reply::Error(format!("UNAVAILABLE {cause}")),
            ErrorKind::OutcomeUnknown => {
                Reply::Error(format!("UNKNOWN {cause}; the write may still take effect"))
            }
            _ => reply::error(cause),
        }
    }
}
