//! The console's routes, and the page's files.

use std::{io, net::Ipv4Addr, sync::Arc};

use anvil_client::MAX_IN_MEMORY_BYTES;
use anvil_policy::MB;
use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::header::CONTENT_TYPE,
    middleware,
    response::Response,
    routing::{get, post},
};
use serde_json::json;
use tokio::net::TcpListener;

use super::{ConsoleSettings, guard, history, jobs, response::json_response};
use crate::agent::Endpoint;

macro_rules! page_files {
    ($($name:literal),*) => { [$((concat!("/", $name), include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/console.css");
const SCRIPTS: [(&str, &str); 8] =
    page_files!("api.js", "artifacts.js", "dom.js", "editor.js", "grid.js", "main.js", "review.js", "trace.js");

/// Binds the port. Returns the link to open, and a future that serves requests.
///
/// The access token is in the link's fragment, which a browser never sends to a server.
pub async fn listen(
    port: u16,
    settings: ConsoleSettings,
) -> io::Result<(String, impl Future<Output = io::Result<()>>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let address = listener.local_addr()?;
    let guard = Arc::new(guard::Guard::new(address.port()));
    let link = format!("http://{address}/#{}", guard.token);
    let file = |media_type: &'static str, content: &'static str| get(([(CONTENT_TYPE, media_type)], content));
    let scripts = SCRIPTS.into_iter().fold(Router::new(), |router, (path, script)| {
        router.route(path, file("text/javascript; charset=utf-8", script))
    });
    let router = scripts
        .route("/", file("text/html; charset=utf-8", PAGE))
        .route("/console.css", file("text/css; charset=utf-8", STYLE))
        .route("/api/status", get(status))
        .route("/api/jobs", post(jobs::start))
        .route("/api/runs", get(history::list))
        .route("/api/runs/{id}", get(history::show))
        .route("/api/runs/{id}/files/{index}", get(history::file))
        .route("/api/runs/{id}/previews/{index}", get(history::preview))
        // The extra 8 MB are for the code and the form's own framing.
        .layer(DefaultBodyLimit::max((MAX_IN_MEMORY_BYTES + 8 * MB) as usize))
        .layer(middleware::from_fn_with_state(guard, guard::check_request))
        .with_state(Arc::new(settings));
    Ok((link, axum::serve(listener, router).into_future()))
}

async fn status(State(settings): State<Arc<ConsoleSettings>>) -> Response {
    json_response(async move || {
        let model =
            Endpoint::find(&settings.model).map(|endpoint| endpoint.to_string()).map_err(|error| error.to_string());
        Ok(json!({
            "daemon": settings.connect().await?.status,
            "model": model.as_ref().ok(),
            "model_problem": model.as_ref().err(),
            "max_upload_bytes": MAX_IN_MEMORY_BYTES,
        }))
    })
    .await
}
