//! The routes about the ring and its nodes.

use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use chordal::Handle;
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::failure::Failure;
use super::keys::{Key, Options};
use super::site::{Shared, Site};
use crate::metrics::disk_usage;
use crate::text::json;
use crate::token::{Grant, Rights};

const VISIT_TIME: Duration = Duration::from_secs(3);
/// However many watch the dashboard, the members are asked no more often than this.
const SURVEY_AGE: Duration = Duration::from_millis(1500);
/// How old a survey may be, if it is only to give a member's address.
const ADDRESS_AGE: Duration = Duration::from_secs(10);

type Answer = Result<Json<Value>, Failure>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Origin {
    /// The id of the member at which the route is to begin.
    from: Option<String>,
}

/// A key's owner and replicas, and the route there.
#[utoipa::path(get, path = "/v1/lookup/{key}", params(("key" = String, Path), Origin),
    responses((status = 200, description = "As `chordal lookup --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn lookup(State(site): Shared, Key(key): Key, options: Options<Origin>) -> Answer {
    let ring = match &options.map_err(Failure::bad_request)?.from {
        Some(id) => handle_of(&site, id).await?,
        None => site.ring()?.clone(),
    };
    Ok(Json(json::route(&ring.lookup(key).await?)))
}

/// All members in id order, and whether the ring is settled. It visits every one of them.
#[utoipa::path(get, path = "/v1/ring",
    responses((status = 200, description = "As `chordal ring --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn ring(State(site): Shared) -> Answer {
    Ok(Json(json::ring(
        &site.health_check.no_older_than(Duration::ZERO, site.ring()?.ring()).await?,
    )))
}

/// Like `/v1/ring`, with `groups` and the token's `rights`. It only asks each member for its status,
/// and may be 1.5 s old, so it suits polling.
#[utoipa::path(get, path = "/v1/survey",
    responses((status = 200, description = "As `chordal ring --json`, and more", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn survey(State(site): Shared, grant: Option<Extension<Grant>>) -> Answer {
    let ring = site.survey.no_older_than(SURVEY_AGE, site.ring()?.survey()).await?;
    let mut shown = json::ring(&ring);
    shown["groups"] = json::groups(&ring.groups);
    shown["rights"] = grant.map_or(Rights::Full, |it| it.rights).name().into();
    Ok(Json(shown))
}

/// The keys that clients have asked for most in the last minute, through any member.
#[utoipa::path(get, path = "/v1/hot",
    responses((status = 200, description = "As `chordal hot --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn hot(State(site): Shared) -> Answer {
    Ok(Json(json::hot_keys(&site.ring()?.activity().await?)))
}

/// The slowest requests of the last ten minutes, through any member.
#[utoipa::path(get, path = "/v1/slow",
    responses((status = 200, description = "As `chordal slow --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn slow(State(site): Shared) -> Answer {
    Ok(Json(json::slow_requests(&site.ring()?.activity().await?)))
}

/// This node's lists, tables, load and repair.
#[utoipa::path(get, path = "/v1/status",
    responses((status = 200, description = "As `chordal status --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn status(State(site): Shared) -> Answer {
    Ok(Json(json::status(&site.ring()?.status().await?)))
}

/// The status of any member.
#[utoipa::path(get, path = "/v1/nodes/{id}", params(("id" = String, Path, description = "40 hex digits")),
    responses((status = 200, description = "As `chordal status --json`", body = Object), (status = "default", description = "A failure", body = Failure)))]
pub async fn member(State(site): Shared, Key(id): Key) -> Answer {
    Ok(Json(json::status(&handle_of(&site, &String::from_utf8_lossy(&id)).await?.status().await?)))
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "Prometheus's text format", body = String)))]
pub async fn metrics(State(site): Shared) -> Result<impl IntoResponse, Failure> {
    let (status, data) = (site.ring()?.status().await?, site.front.data.clone());
    let disk_bytes =
        tokio::task::spawn_blocking(move || data.map_or(0, |path| disk_usage(&path))).await;
    let text = site.front.metrics.render(&status, disk_bytes.unwrap_or(0));
    let text = text.map_err(|why| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, why))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

/// Whether the node is running. It needs no token.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It answers"), (status = 503, description = "It does not")))]
pub async fn health(State(site): Shared) -> Result<&'static str, Failure> {
    site.ring()?.with_timeout(VISIT_TIME).status().await?;
    Ok("ok\n")
}

/// Whether the node is a member, and has caught up on its keys. It needs no token.
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It is ready"), (status = 503, description = "It is not")))]
pub async fn readiness(State(site): Shared) -> Result<&'static str, Failure> {
    let status = site.ring()?.with_timeout(VISIT_TIME).status().await?;
    if status.ready {
        Ok("ready\n")
    } else {
        Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, crate::text::health::state(&status)))
    }
}

/// The address comes from the ring and never from the client, who could name any host.
async fn handle_of(site: &Site, id: &str) -> Result<Handle, Failure> {
    let id: chordal::Id = id.parse().map_err(Failure::bad_request)?;
    let mut found = None;
    for age in [ADDRESS_AGE, SURVEY_AGE] {
        if found.is_none() {
            let ring = site.survey.no_older_than(age, site.ring()?.survey()).await?;
            found = ring.members.into_iter().find(|it| it.node.id == id);
        }
    }
    let member =
        found.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, "no member has this id"))?;
    let handle = match &*site.front.secret.borrow() {
        Some(secret) => Handle::remote_with_secret([member.node.address], secret)?,
        None => Handle::remote([member.node.address]),
    };
    Ok(handle.with_timeout(VISIT_TIME))
}
