//! The console's pages, which are the files in `web`. The server puts no user's text into them: their
//! scripts fetch it from the API.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

/// Nothing inline and nothing from elsewhere. Only the policy in `web/lib/diagram.js` can turn text into markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types diagram";

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

/// Routes to pages. A page is its template inside the frame that all share, and a script of the same name.
macro_rules! pages {
    ($($route:literal => $name:literal),+ $(,)?) => {
        Router::new()$(
            .route($route, serve(HTML, concat!(
                include_str!("../web/frame-top.html"),
                include_str!(concat!("../web/pages/", $name, ".html")),
                include_str!("../web/frame-bottom.html"),
            )))
            .route(
                concat!("/assets/pages/", $name, ".js"),
                serve(SCRIPT, include_str!(concat!("../web/pages/", $name, ".js"))),
            )
        )+
    };
}

macro_rules! assets {
    ($kind:expr, $($path:literal),+ $(,)?) => {
        Router::new()$(.route(concat!("/assets/", $path), serve($kind, include_str!(concat!("../web/", $path)))))+
    };
}

/// The pages from `/` down, and what they load from `/assets`.
pub(crate) fn router() -> Router {
    let pages = pages! {
        "/" => "overview",
        "/sagas" => "sagas",
        "/sagas/{id}" => "saga",
        "/dead-letters" => "dead-letters",
        "/dead-letters/{id}" => "dead-letter",
        "/definitions" => "definitions",
        "/tasks" => "tasks",
    };
    let scripts = assets! {
        SCRIPT,
        "lib/api.js",
        "lib/chart.js",
        "lib/diagram.js",
        "lib/dialog.js",
        "lib/dom.js",
        "lib/format.js",
        "lib/frame.js",
        "lib/list.js",
        "lib/live.js",
        "lib/parts.js",
        "lib/payload.js",
        "lib/theme.js",
        "lib/timeline.js",
    };
    pages
        .merge(scripts)
        .merge(assets!(STYLE, "styles/base.css", "styles/parts.css", "styles/pictures.css"))
        .merge(assets!("image/svg+xml", "icon.svg"))
}

fn serve(kind: &'static str, body: &'static str) -> MethodRouter {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // So that a page never meets a script of the release before.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get((headers, body))
}
