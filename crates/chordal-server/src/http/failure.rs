//! Errors, as HTTP has them.

use axum::Json;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use chordal::ErrorKind;
use serde::Serialize;
use utoipa::ToSchema;

/// 400: the request is at fault. 401, 403: it may not be made. 412: a condition has failed, or is not taken.
/// 409: the key is no counter. 413: the value is too large. 415: it is encoded.
/// 503: the ring could not serve it, and nothing was done. 504: a write may still take effect.
#[derive(Serialize, ToSchema)]
pub struct Failure {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    header: Option<Box<(HeaderName, &'static str)>>,
    /// The cause, for people.
    error: String,
}

impl Failure {
    pub fn new(status: StatusCode, cause: impl ToString) -> Failure {
        Failure { status, header: None, error: cause.to_string() }
    }

    pub fn bad_request(cause: impl ToString) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, cause)
    }

    /// For a state of this node that will pass.
    pub fn busy(cause: &str) -> Failure {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, cause).with(header::RETRY_AFTER, "1")
    }

    pub fn with(self, name: HeaderName, value: &'static str) -> Failure {
        Failure { header: Some(Box::new((name, value))), ..self }
    }
}

impl From<chordal::Error> for Failure {
    fn from(cause: chordal::Error) -> Failure {
        match cause.kind() {
            ErrorKind::Refused => Failure::bad_request(cause),
            ErrorKind::WrongType => Failure::new(StatusCode::CONFLICT, cause),
            ErrorKind::OutcomeUnknown => Failure::new(
                StatusCode::GATEWAY_TIMEOUT,
                format!("{cause}; the write may still take effect"),
            ),
            _ => Failure::new(StatusCode::SERVICE_UNAVAILABLE, cause),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(mut self) -> Response {
        (self.status, AppendHeaders(self.header.take().map(|it| *it)), Json(self)).into_response()
    }
}
