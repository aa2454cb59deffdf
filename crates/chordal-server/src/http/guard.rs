//! Who may ask: those with a token that allows it, and no page of another site.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::failure::Failure;
use super::site::Shared;
use crate::token::Rights;

const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A request that has needed a token gets its [`Grant`](crate::token::Grant) as an extension.
pub async fn demand_token(
    State(site): Shared,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let given = text_of(&request, "authorization").and_then(|it| it.split_once(' '));
    let given = given
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim());
    let grant = site.front.tokens.borrow().as_ref().map(|tokens| tokens.grant(given.as_bytes()));
    let Some(grant) = grant else { return Ok(next.run(request).await) };
    let unknown = || {
        let cause = "send one of the node's tokens as Authorization: Bearer TOKEN";
        Failure::new(StatusCode::UNAUTHORIZED, cause).with(header::WWW_AUTHENTICATE, "Bearer")
    };
    let grant = grant.ok_or_else(unknown)?;
    let needed = match *request.method() {
        Method::GET | Method::HEAD if request.uri().path() == "/metrics" => Rights::Metrics,
        Method::GET | Method::HEAD => Rights::Read,
        _ => Rights::Full,
    };
    if grant.rights < needed {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            format!("this token is {}", grant.rights.name()),
        ));
    }
    request.extensions_mut().insert(grant.clone());
    // A read may wait for a change. A write that has begun must not be said to be refused.
    tokio::select! {
        biased;
        response = next.run(request) => Ok(response),
        () = site.front.revocation(&grant), if needed < Rights::Full => Err(unknown()),
    }
}

/// A browser says where a request comes from, except that a site which has pointed its own name at
/// this machine passes for the same origin. Without a token, only the name gives that away.
pub async fn keep_out_other_sites(
    State(site): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let host = text_of(&request, "host");
    let origin = request
        .headers()
        .get(header::ORIGIN)
        .map(|it| it.to_str().ok()?.split_once("://").map(|(_, host)| host));
    let is_from_elsewhere =
        matches!(text_of(&request, "sec-fetch-site"), Some("cross-site" | "same-site"));
    if origin.is_some_and(|origin| origin.is_none() || origin != host)
        || (is_from_elsewhere && request.uri().path() != "/")
    {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "a page on another site may not use this node",
        ));
    }
    if site.is_loopback && site.front.tokens.borrow().is_none() && !host.is_none_or(is_loopback) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "without --token-file, the Host must be localhost or a loopback address",
        ));
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    Ok(response)
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

fn text_of<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}
