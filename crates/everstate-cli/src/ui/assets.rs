//! The files that the browser runs, built in.

use axum::{
    Router,
    http::header::CONTENT_TYPE,
    response::Html,
    routing::{MethodRouter, get},
};

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("assets", $path)))),*]
    };
}

pub(super) fn page(token: &str) -> MethodRouter {
    get(Html(include_str!("assets/index.html").replace("{token}", token)))
}

pub(super) fn routes() -> Router {
    let files = files![
        "/api.js",
        "/app.js",
        "/chart.js",
        "/dom.js",
        "/format.js",
        "/icon.svg",
        "/json.js",
        "/links.js",
        "/map.css",
        "/map/camera.js",
        "/map/gestures.js",
        "/map/painter.js",
        "/map/panel.js",
        "/map/pointer.js",
        "/map/slider.js",
        "/news.js",
        "/pages.css",
        "/pages/condition.js",
        "/pages/editor.js",
        "/pages/entities.js",
        "/pages/entity.js",
        "/pages/history.js",
        "/pages/layouts.js",
        "/pages/map.js",
        "/pages/past.js",
        "/pages/rewind.js",
        "/pages/space.js",
        "/pages/workers.js",
        "/shell.css",
        "/visits.js",
    ];
    files.into_iter().fold(Router::new(), |router, (path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        router.route(path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
