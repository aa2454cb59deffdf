//! The routes about atomic keys. A key's revision is its entity tag.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::header::{ETAG, IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use chordal::atomic::{self, Transaction};
use chordal::serving::{CURSOR_BITS, job_for, run_alone};
use chordal_commands::redis::Replies;
use chordal_commands::redis::reply::leaves;
use chordal_commands::transaction::DATABASE;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::body::send;
use super::failure::Failure;
use super::keys::{Key, Lifetime, Listing, Nothing, Options, Page};
use super::site::{Shared, Site};
use super::write::{Conditional, Payload};
use crate::text::json;

/// A client that has gone is noticed only by answering it, and proxies give up after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

/// One page takes no more steps, however few keys have its prefix.
const MAX_SCANS: usize = 256;

type Answer = Result<Response, Failure>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    /// Answer once the revision is above this one, or else after 50 s.
    after: Option<u64>,
}

/// What a precondition names.
#[derive(PartialEq)]
enum Tag {
    Any,
    Revision(u64),
}

/// An atomic key's value and revision.
#[utoipa::path(get, path = "/v1/atomic/{key}", operation_id = "atomic_get",
    params(("key" = String, Path), Waiting, ("If-None-Match" = Option<String>, Header, description = "An ETag")),
    responses((status = 200, description = "As `chordal atomic get --json`", body = Object),
        (status = 304, description = "It still has that ETag"),
        (status = 404, description = "The same as 200, with a null value", body = Object),
        (status = "default", description = "A failure", body = Failure)))]
pub async fn get(
    State(site): Shared,
    Key(key): Key,
    options: Options<Waiting>,
    headers: HeaderMap,
) -> Answer {
    let (Query(Waiting { after }), atomic) =
        (options.map_err(Failure::bad_request)?, site.ring()?.atomic());
    let mut changed = None;
    if let Some(revision) = after {
        let _place = site.place_for_watcher()?;
        changed = tokio::time::timeout(LONGEST_WAIT, atomic.changed(&key, revision)).await.ok();
    }
    let state = match changed {
        Some(state) => state?,
        None => atomic.get(&key).await?,
    };
    let matches = |tag: Tag| tag == Tag::Any || tag == Tag::Revision(state.revision);
    let status = match state.value {
        None => StatusCode::NOT_FOUND,
        _ if tag_in(&headers, IF_MATCH)?.is_some_and(|tag| !matches(tag)) => {
            StatusCode::PRECONDITION_FAILED
        }
        _ if is_known(&headers, state.revision) => {
            return Ok(tagged(StatusCode::NOT_MODIFIED, state.revision, ()));
        }
        _ => StatusCode::OK,
    };
    Ok(tagged(status, state.revision, send(&site, &json::atomic_key(&key, &state))?))
}

/// A page of the atomic keys. It has about `limit`, or fewer, and may be empty and still have a `next`.
#[utoipa::path(get, path = "/v1/atomic", operation_id = "atomic_list", params(Listing),
    responses((status = 200, description = "A page", body = Page), (status = "default", description = "A failure", body = Failure)))]
pub async fn list(State(site): Shared, options: Options<Listing>) -> Answer {
    let (prefix, mut cursor, limit) = Listing::of(options, CURSOR_BITS)?;
    let mut keys = Vec::new();
    for _ in 0..MAX_SCANS {
        let job =
            job_for(DATABASE, "scan", &[cursor.to_string(), "count".into(), limit.to_string()]);
        let replies = Replies(run_alone(site.ring()?, job).await?).next();
        let reply = replies.and_then(|it| leaves(it).ok());
        let unreadable =
            || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the listing is unreadable");
        let mut found = reply.ok_or_else(unreadable)?.into_iter();
        cursor = found.next().and_then(|it| chordal_commands::number(&it)).unwrap_or(0) as u64;
        keys.extend(found.filter(|key| key.starts_with(prefix.as_bytes())));
        if cursor == 0 || keys.len() >= limit {
            break;
        }
    }
    send(&site, &Page::of(&keys, cursor))
}

/// Gives an atomic key the body as its value.
#[utoipa::path(put, path = "/v1/atomic/{key}", operation_id = "atomic_put",
    params(("key" = String, Path), Lifetime,
        ("If-Match" = Option<String>, Header, description = "An ETag, or * for any value"),
        ("If-None-Match" = Option<String>, Header, description = "* for an absent key")),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "As `chordal atomic put --json`", body = Object),
        (status = 412, description = "The same, not applied", body = Object),
        (status = "default", description = "A failure", body = Failure)))]
pub async fn put(
    State(site): Shared,
    Key(key): Key,
    options: Options<Lifetime>,
    Conditional { payload, headers }: Conditional,
) -> Answer {
    let (conditions, value) = (conditions_of(&key, &headers)?, &payload.0);
    let put = match Lifetime::of(options)? {
        Some(ttl) => conditions.put_expiring(&key, value, ttl),
        None => conditions.put(&key, value),
    };
    write(&site, &key, put, payload, |state| json::written(&key, true, state.revision)).await
}

/// Deletes an atomic key.
#[utoipa::path(delete, path = "/v1/atomic/{key}", operation_id = "atomic_delete",
    params(("key" = String, Path), ("If-Match" = Option<String>, Header, description = "An ETag, or * for any value")),
    responses((status = 200, description = "As `chordal atomic delete --json`", body = Object),
        (status = 412, description = "The same, not applied", body = Object),
        (status = "default", description = "A failure", body = Failure)))]
pub async fn delete(
    State(site): Shared,
    Key(key): Key,
    options: Options<Nothing>,
    Conditional { payload, headers }: Conditional,
) -> Answer {
    options.map_err(Failure::bad_request)?;
    let delete = conditions_of(&key, &headers)?.delete(&key);
    write(&site, &key, delete, payload, |state| json::written(&key, true, state.revision)).await
}

/// Adds the number in the body to a counter, or 1 if the body is empty.
#[utoipa::path(post, path = "/v1/atomic/{key}", operation_id = "atomic_add",
    params(("key" = String, Path), ("If-Match" = Option<String>, Header, description = "An ETag, or * for any value")),
    request_body(content = i64, content_type = "text/plain"),
    responses((status = 200, description = "As `chordal atomic add --json`", body = Object),
        (status = "default", description = "A failure", body = Failure)))]
pub async fn add(
    State(site): Shared,
    Key(key): Key,
    options: Options<Nothing>,
    Conditional { payload, headers }: Conditional,
) -> Answer {
    options.map_err(Failure::bad_request)?;
    let amount = match payload.0.as_ref().trim_ascii() {
        [] => Some(1),
        digits => str::from_utf8(digits).ok().and_then(|it| it.parse().ok()),
    };
    let amount =
        amount.ok_or_else(|| Failure::bad_request("the body must be a whole number of 64 bits"))?;
    let add = conditions_of(&key, &headers)?.add(&key, amount);
    write(&site, &key, add, payload, |state| json::atomic_key(&key, state)).await
}

/// The groups that keep the atomic keys. It visits every member.
#[utoipa::path(get, path = "/v1/atomic-groups",
    responses((status = 200, description = "As `chordal atomic groups --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn groups(State(site): Shared) -> Result<Json<Value>, Failure> {
    Ok(Json(json!({ "groups": json::groups(&site.ring()?.atomic().groups().await?) })))
}

async fn write(
    site: &Site,
    key: &[u8],
    transaction: Transaction,
    Payload(_, client): Payload,
    report: impl Fn(&atomic::State) -> Value,
) -> Answer {
    let outcome =
        client.attend(site.ring()?.atomic().transact(transaction.without_values())).await?;
    let stateless = || Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the write has no outcome");
    let state = outcome.states.last().ok_or_else(stateless)?;
    if outcome.applied {
        return Ok(tagged(StatusCode::OK, state.revision, Json(report(state))));
    }
    let mut body = json::written(key, false, state.revision);
    body["error"] = "the condition does not hold; nothing was done".into();
    Ok(tagged(StatusCode::PRECONDITION_FAILED, state.revision, Json(body)))
}

fn tagged(status: StatusCode, revision: u64, body: impl IntoResponse) -> Response {
    (status, [(ETAG, format!("\"{revision}\""))], body).into_response()
}

fn conditions_of(key: &[u8], headers: &HeaderMap) -> Result<Transaction, Failure> {
    let transaction = match tag_in(headers, IF_MATCH)? {
        None => Transaction::new(),
        Some(Tag::Any) => Transaction::new().if_present(key),
        Some(Tag::Revision(revision)) => Transaction::new().if_revision(key, revision),
    };
    match tag_in(headers, IF_NONE_MATCH)? {
        None => Ok(transaction),
        Some(Tag::Any) => Ok(transaction.if_absent(key)),
        Some(Tag::Revision(_)) => {
            Err(Failure::bad_request("a write takes if-none-match only with *"))
        }
    }
}

/// Whether `If-None-Match` names this revision. A proxy may have made the tag weak.
fn is_known(headers: &HeaderMap, revision: u64) -> bool {
    let lists = headers.get_all(IF_NONE_MATCH).into_iter().filter_map(|list| list.to_str().ok());
    let mut tags = lists
        .flat_map(|list| list.split(','))
        .map(|it| it.trim().trim_start_matches("W/").trim_matches('"'));
    tags.any(|tag| tag == "*" || tag.parse() == Ok(revision))
}

fn tag_in(headers: &HeaderMap, name: HeaderName) -> Result<Option<Tag>, Failure> {
    let tag = match Vec::from_iter(headers.get_all(&name))[..] {
        [] => return Ok(None),
        [only] if only == "*" => Some(Tag::Any),
        [only] => {
            only.to_str().ok().and_then(|it| it.trim_matches('"').parse().ok()).map(Tag::Revision)
        }
        _ => None,
    };
    tag.map(Some)
        .ok_or_else(|| Failure::bad_request(format!("{name} takes * or one ETag, such as \"7\"")))
}
