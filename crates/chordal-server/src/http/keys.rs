//! The routes about keys and values.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::response::Response;
use chordal::serving::values_from;
use chordal::{Bytes, Consistency, Handle, Insert};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::body::{Share, send, send_within};
use super::failure::Failure;
use super::site::Shared;
use super::write::Payload;
use crate::cursor::{CURSOR_BITS, page_of_keys};
use crate::text::json;

const MAX_ANSWER_BYTES: usize = 256 << 20;

type Answer<T> = Result<Json<T>, Failure>;
pub type Options<T> = Result<Query<T>, QueryRejection>;

/// The last part of the path, percent-decoded. It need not be UTF-8.
pub struct Key(pub Vec<u8>);

impl<S: Sync> FromRequestParts<S> for Key {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Key, Infallible> {
        let encoded = parts.uri.path().rsplit('/').next().unwrap_or_default();
        Ok(Key(percent_encoding::percent_decode_str(encoded).collect()))
    }
}

/// A key or a value is a string, or `{"base64": "..."}` if it is not UTF-8.
#[derive(Serialize, ToSchema)]
pub struct Set {
    key: Value,
    /// Sorted by their bytes.
    values: Vec<Value>,
    /// Of a page: the cursor for the rest, or null if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Option<u64>>,
}

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    key: Value,
    /// How many values were added or taken away.
    changed: u64,
    /// How many nodes had the write when it was acknowledged.
    copies: usize,
    /// How many of those had synced it to a disk.
    synced: usize,
}

#[derive(Serialize, ToSchema)]
pub struct Page {
    keys: Vec<Value>,
    /// The cursor for the rest, or null if there is none.
    next: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    /// `majority`, or `one`, which may miss recent writes.
    consistency: Option<String>,
    /// Give a page of up to this many values, from 1 to 10,000. It may have fewer, and still a `next`.
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Lifetime {
    /// Expire after this long, such as `30s` or `7d`.
    ttl: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// Only keys that start with this.
    prefix: Option<String>,
    /// The `next` of the page before.
    cursor: Option<u64>,
    /// From 1 to 10,000; 1,000 by default.
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// A key's values.
#[utoipa::path(get, path = "/v1/keys/{key}", params(("key" = String, Path), Reading),
    responses((status = 200, description = "The values, if any", body = Set), (status = "default", description = "A failure", body = Failure)))]
pub async fn get(
    State(site): Shared,
    Key(key): Key,
    options: Options<Reading>,
) -> Result<Response, Failure> {
    let (ring, Query(Reading { consistency, limit, cursor })) =
        (site.ring()?, options.map_err(Failure::bad_request)?);
    let ring = match consistency.as_deref() {
        None => ring.clone(),
        Some("majority") => ring.with_consistency(Consistency::Majority),
        Some("one") => ring.with_consistency(Consistency::One),
        Some(_) => return Err(Failure::bad_request("consistency is majority or one")),
    };
    let mut share = Share::new(&site);
    let (mut values, next) = if limit.is_some() || cursor.is_some() {
        let (entries, next) =
            values_from(&ring, &key, cursor.unwrap_or(0), Some(check_limit(limit)? as u32)).await?;
        (entries.into_iter().map(|it| it.value).collect(), Some((next > 0).then_some(next)))
    } else {
        (all_values(&ring, &key, &mut share).await?, None)
    };
    values.sort_unstable();
    let values = values.into_iter().map(|it| json::from_bytes(&it)).collect();
    send_within(share, &Set { key: json::from_bytes(&key), values, next })
}

async fn all_values(ring: &Handle, key: &[u8], share: &mut Share) -> Result<Vec<Bytes>, Failure> {
    let (mut entries, mut values, mut room) =
        (ring.values(key.to_vec()), Vec::new(), MAX_ANSWER_BYTES);
    while let Some(entry) = entries.try_next().await? {
        room = room.checked_sub(entry.value.len() + size_of::<Value>()).ok_or_else(|| {
            Failure::bad_request("the set is over 256 MiB; ask for pages with ?limit=")
        })?;
        share.grow_to(MAX_ANSWER_BYTES - room)?;
        values.push(entry.value);
    }
    Ok(values)
}

/// Adds the body to a key's set.
#[utoipa::path(post, path = "/v1/keys/{key}", params(("key" = String, Path), Lifetime),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "Acknowledged", body = Receipt), (status = "default", description = "A failure", body = Failure)))]
pub async fn insert(
    State(site): Shared,
    Key(key): Key,
    options: Options<Lifetime>,
    Payload(value, client): Payload,
) -> Answer<Receipt> {
    receipt(&key, client.attend(with_lifetime(site.ring()?.insert(&key, &value), options)?).await)
}

/// Replaces a key's set with the body.
#[utoipa::path(put, path = "/v1/keys/{key}", params(("key" = String, Path), Lifetime),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "Acknowledged", body = Receipt), (status = "default", description = "A failure", body = Failure)))]
pub async fn set(
    State(site): Shared,
    Key(key): Key,
    options: Options<Lifetime>,
    Payload(value, client): Payload,
) -> Answer<Receipt> {
    receipt(&key, client.attend(with_lifetime(site.ring()?.set(&key, &value), options)?).await)
}

/// Empties a key's set.
#[utoipa::path(delete, path = "/v1/keys/{key}", params(("key" = String, Path)),
    responses((status = 200, description = "Acknowledged", body = Receipt), (status = "default", description = "A failure", body = Failure)))]
pub async fn delete(
    State(site): Shared,
    Key(key): Key,
    uri: axum::http::Uri,
    Payload(value, client): Payload,
) -> Answer<Receipt> {
    if uri.query().is_some() || !value.as_ref().is_empty() {
        return Err(Failure::bad_request(
            "DELETE empties the whole key, and takes no value; to remove one, POST it to /v1/remove/{key}",
        ));
    }
    receipt(&key, client.attend(site.ring()?.delete(&key)).await)
}

/// Takes the body out of a key's set.
#[utoipa::path(post, path = "/v1/remove/{key}", params(("key" = String, Path)),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "Acknowledged", body = Receipt), (status = "default", description = "A failure", body = Failure)))]
pub async fn remove(
    State(site): Shared,
    Key(key): Key,
    options: Options<Nothing>,
    Payload(value, client): Payload,
) -> Answer<Receipt> {
    options.map_err(Failure::bad_request)?;
    receipt(&key, client.attend(site.ring()?.remove(&key, &value)).await)
}

/// A page of the non-empty keys, in the order of their ids.
#[utoipa::path(get, path = "/v1/keys", params(Listing),
    responses((status = 200, description = "A page", body = Page), (status = "default", description = "A failure", body = Failure)))]
pub async fn list(State(site): Shared, options: Options<Listing>) -> Result<Response, Failure> {
    let (prefix, cursor, limit) = Listing::of(options, CURSOR_BITS)?;
    let (keys, next) = page_of_keys(site.ring()?, prefix.as_bytes(), cursor, limit).await?;
    send(&site, &Page::of(&keys, next))
}

impl Listing {
    /// The prefix, the cursor and the limit.
    pub fn of(
        options: Options<Listing>,
        cursor_bits: u32,
    ) -> Result<(String, u64, usize), Failure> {
        let Query(Listing { prefix, cursor, limit }) = options.map_err(Failure::bad_request)?;
        let cursor = Some(cursor.unwrap_or(0)).filter(|it| it >> cursor_bits == 0);
        let cursor =
            cursor.ok_or_else(|| Failure::bad_request("cursor is the next of an earlier page"))?;
        Ok((prefix.unwrap_or_default(), cursor, check_limit(limit)?))
    }
}

impl Page {
    pub fn of(keys: &[Bytes], next: u64) -> Page {
        Page {
            keys: keys.iter().map(|key| json::from_bytes(key)).collect(),
            next: (next > 0).then_some(next),
        }
    }
}

fn check_limit(limit: Option<usize>) -> Result<usize, Failure> {
    let limit = Some(limit.unwrap_or(1000)).filter(|it| (1..=10_000).contains(it));
    limit.ok_or_else(|| Failure::bad_request("limit is from 1 to 10000"))
}

impl Lifetime {
    pub fn of(options: Options<Lifetime>) -> Result<Option<Duration>, Failure> {
        let ttl = options
            .map_err(Failure::bad_request)?
            .0
            .ttl
            .as_deref()
            .map(crate::text::duration)
            .transpose();
        ttl.map_err(|why| Failure::bad_request(format!("ttl: {why}")))
    }
}

fn with_lifetime(insert: Insert, options: Options<Lifetime>) -> Result<Insert, Failure> {
    Ok(Lifetime::of(options)?.into_iter().fold(insert, Insert::expires_in))
}

fn receipt(key: &[u8], result: Result<chordal::Receipt, chordal::Error>) -> Answer<Receipt> {
    let chordal::Receipt { changed, copies, synced, .. } = result?;
    Ok(Json(Receipt { key: json::from_bytes(key), changed, copies, synced }))
}
