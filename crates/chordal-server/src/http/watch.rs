//! Watching a key or a prefix, as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use chordal::serving::watch_prefix_within;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::failure::Failure;
use super::keys::{Key, Nothing, Options};
use super::site::{Shared, Site};
use crate::text::json;
use crate::token::Grant;

/// An `EventSource` sends it when it reconnects, if the events had ids.
const LAST_EVENT_ID: &str = "last-event-id";
/// Only a write finds out that a watcher has gone, and frees its place.
const KEEP_ALIVE: Duration = Duration::from_secs(3);
const MAX_FAILURE_BYTES: usize = 4096;
/// What the copies of all watched prefixes may take.
pub const PREFIX_BYTES: usize = 256 << 20;

/// A key's values and then its changes, as server-sent events.
///
/// Each has `{"event", "value"}` as its data, with `added`, `removed`, `ready`, `gap` or `reset`.
/// The stream ends if the ring cannot be reached, and a new one starts from the present values.
/// After a `Last-Event-ID` it starts with `reset`: forget the values of the stream before.
#[utoipa::path(get, path = "/v1/watch/{key}", params(("key" = String, Path)),
    responses((status = 200, description = "The events", content_type = "text/event-stream", body = String), (status = "default", description = "A failure", body = Failure)))]
pub async fn watch(
    State(site): Shared,
    Key(key): Key,
    options: Options<Nothing>,
    headers: HeaderMap,
    grant: Option<Extension<Grant>>,
) -> Result<Sse<impl Stream<Item = Result<Event, chordal::Error>>>, Failure> {
    options.map_err(Failure::bad_request)?;
    let events = site.ring()?.watch(key).map_ok(|event| json::event(&event));
    serve(site, events.boxed(), &headers, grant).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Prefix {
    /// It may be empty, for all keys.
    prefix: String,
}

/// The same for every key that starts with a prefix. Each event has `key` too, which is null unless it has a value.
#[utoipa::path(get, path = "/v1/watch", params(Prefix),
    responses((status = 200, description = "The events", content_type = "text/event-stream", body = String), (status = "default", description = "A failure", body = Failure)))]
pub async fn watch_prefix(
    State(site): Shared,
    options: Options<Prefix>,
    headers: HeaderMap,
    grant: Option<Extension<Grant>>,
) -> Result<Sse<impl Stream<Item = Result<Event, chordal::Error>>>, Failure> {
    let prefix = &options.map_err(Failure::bad_request)?.prefix;
    let events = watch_prefix_within(site.ring()?, prefix.as_bytes(), &site.watched_prefixes);
    serve(site, events.map_ok(|event| json::key_event(&event)).boxed(), &headers, grant).await
}

async fn serve(
    site: Arc<Site>,
    mut events: BoxStream<'static, Result<Value, chordal::Error>>,
    headers: &HeaderMap,
    grant: Option<Extension<Grant>>,
) -> Result<Sse<impl Stream<Item = Result<Event, chordal::Error>> + use<>>, Failure> {
    let place = site.place_for_watcher()?;
    let first = events.next().await.transpose()?;
    // No node knows what the client had, so none can name the values that have gone since.
    let reset =
        headers.contains_key(LAST_EVENT_ID).then(|| json!({ "event": "reset", "value": null }));
    let events = stream::iter(first.map(Ok)).chain(events);
    let events = stream::iter(reset.map(Ok)).chain(events).enumerate().map(move |(index, data)| {
        let _held = &place;
        Ok(Event::default().id((index + 1).to_string()).data(data?.to_string()))
    });
    let revoked = async move {
        match grant {
            Some(grant) => site.front.revocation(&grant).await,
            None => std::future::pending().await,
        }
    };
    Ok(Sse::new(events.take_until(revoked)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)))
}

/// An `EventSource` gives up for good at any status but 200. One that reconnects during a passing
/// trouble gets a stream without events, and so comes again.
pub async fn keep_reconnecting(request: Request, next: Next) -> Response {
    let is_reconnecting = request.headers().contains_key(LAST_EVENT_ID)
        && request.uri().path().starts_with("/v1/watch");
    let response = next.run(request).await;
    if !is_reconnecting || response.status() != StatusCode::SERVICE_UNAVAILABLE {
        return response;
    }
    // JSON has no line ends in it, so it makes one comment.
    let failure = to_bytes(response.into_body(), MAX_FAILURE_BYTES).await.unwrap_or_default();
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-store")];
    (headers, [b": ", &failure[..], b"\n"].concat()).into_response()
}
