//! What every request that writes must pass.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::http::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_RANGE, IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE,
    TRANSFER_ENCODING,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use chordal::serving::Presence;

use super::body::{self, Held};
use super::failure::Failure;
use super::site::Site;

/// The body of a write that can be done as it is meant, for a client that still waits for it.
pub struct Payload(pub Held, pub Presence);

/// One that may have `If-Match` or `If-None-Match`.
pub struct Conditional {
    pub payload: Payload,
    pub headers: HeaderMap,
}

impl FromRequest<Arc<Site>> for Payload {
    type Rejection = Failure;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Payload, Failure> {
        let Conditional { payload, headers } = Conditional::from_request(request, site).await?;
        match [IF_MATCH, IF_NONE_MATCH].iter().find(|name| headers.contains_key(*name)) {
            Some(name) => {
                let why = format!(
                    "a write with {name} needs atomicity, which the sets do not have, so use /v1/atomic/"
                );
                Err(refusal(StatusCode::PRECONDITION_FAILED, &why))
            }
            None => Ok(payload),
        }
    }
}

impl FromRequest<Arc<Site>> for Conditional {
    type Rejection = Failure;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Conditional, Failure> {
        let (mut head, body) = request.into_parts();
        let value = body::read(site, body).await?;
        check_headers(&head.headers)?;
        let unknown = || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "it has no connection");
        let presence = head.extensions.remove::<Presence>().ok_or_else(unknown)?;
        presence.admit(true).await?;
        Ok(Conditional { payload: Payload(value, presence), headers: head.headers })
    }
}

fn refusal(status: StatusCode, why: &str) -> Failure {
    Failure::new(status, format!("{why}; nothing was done"))
}

/// To ignore any of these would overwrite what the client meant to keep, or store other bytes than
/// it meant. The statuses are those of RFC 9110, 13.1, 14.5 and 8.4, and of RFC 9112, 6.1.
fn check_headers(headers: &HeaderMap) -> Result<(), Failure> {
    let has_other_than = |name: HeaderName, plain: &str| {
        let lists = headers.get_all(name).into_iter();
        let mut codings = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
        codings.any(|coding| {
            let coding = coding.trim_ascii();
            !coding.is_empty() && !coding.eq_ignore_ascii_case(plain.as_bytes())
        })
    };
    if headers.contains_key(IF_UNMODIFIED_SINCE) {
        let why =
            "a write with if-unmodified-since needs atomicity, so use if-match under /v1/atomic/";
        Err(refusal(StatusCode::PRECONDITION_FAILED, why))
    } else if headers.contains_key(CONTENT_RANGE) {
        Err(refusal(StatusCode::BAD_REQUEST, "a value is written whole, without content-range"))
    } else if has_other_than(CONTENT_ENCODING, "identity") {
        let why = "a value is stored as it is sent, so send it without content-encoding";
        Err(refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, why).with(ACCEPT_ENCODING, "identity"))
    } else if has_other_than(TRANSFER_ENCODING, "chunked") {
        Err(refusal(StatusCode::NOT_IMPLEMENTED, "the only transfer-encoding is chunked"))
    } else {
        Ok(())
    }
}
