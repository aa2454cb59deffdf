//! The HTTP front: the API, the dashboard, metrics and health.

mod atomic;
mod body;
mod dashboard;
mod failure;
mod guard;
mod keys;
mod nodes;
mod site;
mod watch;
mod write;

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::ETAG;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use chordal::serving::{LastVisit, WatchMemory};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Info, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::failure::Failure;
use self::site::{Shared, Site};
use crate::front::Front;
use crate::listener::{Connection, Listener, STALL_TIME, max_connections};

const MAX_HEADER_BYTES: usize = 64 << 10;
/// The routes that answer even when the port is full.
const PROBES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];

/// Marks a request that came on a spare connection.
#[derive(Clone)]
struct Spare;

pub(super) async fn serve(listener: Listener, front: Arc<Front>) {
    let is_loopback = listener.address.ip().to_canonical().is_loopback();
    let router = router(Arc::new(Site {
        front: front.clone(),
        is_loopback,
        bodies: Arc::new(Semaphore::new(body::ROOM_BYTES)),
        watchers: Arc::new(Semaphore::new(max_connections() * 3 / 4)),
        watched_prefixes: WatchMemory::new(watch::PREFIX_BYTES),
        health_check: LastVisit::default(),
        survey: LastVisit::default(),
    }));
    listener.run(&front, move |connection| converse(connection, router.clone())).await;
}

async fn converse(Connection { stream, presence, is_spare }: Connection, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(presence.clone());
        if is_spare {
            request.extensions_mut().insert(Spare);
        }
        router.call(request)
    });
    let mut server = http1::Builder::new();
    server
        .timer(TokioTimer::new())
        .half_close(true)
        .keep_alive(!is_spare)
        .header_read_timeout(STALL_TIME)
        .max_buf_size(MAX_HEADER_BYTES);
    if let Err(error) = server.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("closed an HTTP connection: {error}");
    }
}

fn router(site: Arc<Site>) -> Router {
    let guarded = OpenApiRouter::new()
        .routes(routes!(keys::get, keys::insert, keys::set, keys::delete))
        .routes(routes!(keys::remove))
        .routes(routes!(keys::list))
        .routes(routes!(watch::watch))
        .routes(routes!(watch::watch_prefix))
        .routes(routes!(atomic::get, atomic::put, atomic::delete, atomic::add))
        .routes(routes!(atomic::list))
        .routes(routes!(atomic::groups))
        .routes(routes!(nodes::lookup))
        .routes(routes!(nodes::ring))
        .routes(routes!(nodes::survey))
        .routes(routes!(nodes::hot))
        .routes(routes!(nodes::slow))
        .routes(routes!(nodes::status))
        .routes(routes!(nodes::member))
        .routes(routes!(nodes::metrics))
        .route_layer(from_fn_with_state(site.clone(), guard::demand_token));
    let (router, api) =
        guarded.routes(routes!(nodes::health)).routes(routes!(nodes::readiness)).split_for_parts();
    let api = Json(describe(api));
    let unknown = async || {
        Failure::new(
            StatusCode::NOT_FOUND,
            "there is no such route; /openapi.json lists them, and a / in a key is %2F",
        )
    };
    router
        .route("/openapi.json", get(async move || api))
        .merge(dashboard::routes())
        .fallback(unknown)
        .method_not_allowed_fallback(async || {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(from_fn_with_state(site.clone(), guard::keep_out_other_sites))
        .layer(from_fn(keep_spares_for_probes))
        .layer(from_fn_with_state(site.clone(), measure))
        .layer(from_fn(watch::keep_reconnecting))
        .with_state(site)
}

fn describe(mut api: OpenApi) -> OpenApi {
    api.info = Info::new("Chordal", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    api.security =
        Some(vec![SecurityRequirement::default(), SecurityRequirement::new("token", [""; 0])]);
    api
}

async fn keep_spares_for_probes(request: Request, next: Next) -> Result<Response, Failure> {
    if request.extensions().get::<Spare>().is_some() && !PROBES.contains(&request.uri().path()) {
        return Err(Failure::busy("the node has too many connections"));
    }
    Ok(next.run(request).await)
}

async fn measure(State(site): Shared, request: Request, next: Next) -> Response {
    // A client may make up any method, so only those that we serve become labels.
    let method =
        ["GET", "POST", "PUT", "DELETE"].into_iter().find(|name| request.method() == *name);
    let route = method.zip(request.extensions().get::<MatchedPath>());
    let operation =
        route.map_or("other".into(), |(method, path)| format!("{method} {}", path.as_str()));
    let started = Instant::now();
    let response = next.run(request).await;
    site.front.metrics.meter("http", &operation).record(is_served(&response), started.elapsed());
    response
}

/// A condition that fails, or an atomic key that is absent, is an answer like any other.
fn is_served(response: &Response) -> bool {
    response.status().is_success() || response.headers().contains_key(ETAG)
}
