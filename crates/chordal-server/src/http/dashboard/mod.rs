//! The dashboard's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/api.js", SCRIPT, include_str!("api.js")),
    ("/circle.js", SCRIPT, include_str!("circle.js")),
    ("/dom.js", SCRIPT, include_str!("dom.js")),
    ("/entries.js", SCRIPT, include_str!("entries.js")),
    ("/panels.js", SCRIPT, include_str!("panels.js")),
    ("/page.js", SCRIPT, include_str!("page.js")),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
