//! The console's routes, and the page's files.

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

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

use super::{
    ConsoleSettings,
    conversations::Conversations,
    grids::{self, Grids},
    guard, history,
    jobs::{self, Jobs},
    response::json_response,
    reviews::{self, Reviews},
};
use crate::agent::Endpoint;

macro_rules! page_files {
    ($($name:literal),*) => { [$((concat!("/", $name), include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &str = include_str!("page/index.html");
const STYLES: &[(&str, &str)] = &page_files!("base.css", "conversation.css", "workbook.css");
const SCRIPTS: &[(&str, &str)] = &page_files!(
    "api.js",
    "blast_radius.js",
    "code.js",
    "composer.js",
    "dom.js",
    "download.js",
    "escapes.js",
    "grid.js",
    "history.js",
    "inputs.js",
    "main.js",
    "outputs.js",
    "review.js",
    "scroller.js",
    "sheet_view.js",
    "summary.js",
    "tabs.js",
    "thread.js",
    "workbook.js"
);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(60);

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
    let mut router = Router::new().route("/", file("text/html; charset=utf-8", PAGE));
    for (media_type, files) in [("text/css; charset=utf-8", STYLES), ("text/javascript; charset=utf-8", SCRIPTS)] {
        router = files.iter().fold(router, |router, (path, content)| router.route(path, file(media_type, content)));
    }
    let router = router
        .merge(api(Arc::new(settings)))
        // The extra 8 MB are for the code and the form's own framing.
        .layer(DefaultBodyLimit::max((MAX_IN_MEMORY_BYTES + 8 * MB) as usize))
        .layer(middleware::from_fn_with_state(guard, guard::check_request));
    Ok((link, axum::serve(listener, router).into_future()))
}

fn api(settings: Arc<ConsoleSettings>) -> Router {
    let reviews = Arc::new(Reviews::new());
    let grids = Arc::new(Grids::new(reviews.clone()));
    let jobs = Arc::new(Jobs { settings: settings.clone(), conversations: Conversations::new() });
    let router = Router::new()
        .route("/api/status", get(status).with_state(settings))
        .route("/api/jobs", post(jobs::start).with_state(jobs.clone()))
        .route("/api/history/{count}", get(history::list))
        .route("/api/runs/{id}", get(history::show))
        .route("/api/runs/{id}/inputs/{index}", get(history::input))
        .route("/api/runs/{id}/files/{index}", get(history::output))
        .route("/api/runs/{id}/downloads", post(history::record_download))
        .route("/api/runs/{id}/review", post(reviews::show).with_state(reviews.clone()))
        .route("/api/runs/{id}/reviewed", post(reviews::download).with_state(reviews.clone()))
        .route("/api/grid", post(grids::query).with_state(grids.clone()))
        .route("/api/grid/upload", post(grids::query_upload).with_state(grids.clone()));
    // A console may stay open for days, and must not hold a large workbook or a session all that time.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(CLEANUP_INTERVAL).await;
            reviews.drop_idle();
            grids.drop_idle();
            jobs.conversations.drop_idle();
        }
    });
    router
}

async fn status(State(settings): State<Arc<ConsoleSettings>>) -> Response {
    json_response(async move || {
        let model =
            Endpoint::find(&settings.model).map(|endpoint| endpoint.to_string()).map_err(|error| error.to_string());
        Ok(json!({
            "daemon": settings.connect().await?.status().await?,
            "model": model.as_ref().ok(),
            "model_problem": model.as_ref().err(),
            "max_upload_bytes": MAX_IN_MEMORY_BYTES,
        }))
    })
    .await
}
