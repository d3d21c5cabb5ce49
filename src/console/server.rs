//! The web console: a page on loopback, and the calls that it makes.

mod guard;
mod history;
mod jobs;

use std::{fmt::Display, io, net::Ipv4Addr, path::PathBuf, sync::Arc, time::Duration};

use anvil_client::{Client, ClientError, MAX_HELD_BYTES, on_own_thread};
use anvil_policy::MB;
use anvil_protocol::mirrors::RunSpec;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::Serialize;
use serde_json::json;
use tokio::net::TcpListener;

use crate::agent::{Choice, Endpoint};

macro_rules! page_files {
    ($($name:literal),*) => { [$((concat!("/", $name), include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/console.css");
const SCRIPTS: [(&str, &str); 8] =
    page_files!("api.js", "artifacts.js", "dom.js", "editor.js", "grid.js", "main.js", "review.js", "trace.js");

pub struct Settings {
    pub socket: Option<PathBuf>,
    /// The policy that the user started the console with.
    pub spec: RunSpec,
    pub model: Choice,
    pub reply_timeout: Duration,
}

impl Settings {
    /// For each call, since the daemon exits when it is idle.
    async fn connect(&self) -> Result<Client, ClientError> {
        Client::find_or_start(self.socket.as_deref(), &|_| {}).await
    }
}

/// Why a call could not be carried out. The page shows it.
struct Problem(String);

impl<E: Display> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, self.0).into_response()
    }
}

/// Gives the link to open, and the server. The token is in the link's fragment, which a browser sends nowhere.
pub async fn listen(port: u16, settings: Settings) -> io::Result<(String, impl Future<Output = io::Result<()>>)> {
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
        .layer(DefaultBodyLimit::max((MAX_HELD_BYTES + 8 * MB) as usize))
        .layer(middleware::from_fn_with_state(guard, guard::guard))
        .with_state(Arc::new(settings));
    Ok((link, axum::serve(listener, router).into_future()))
}

async fn answer<T: Serialize>(call: impl AsyncFnOnce() -> Result<T, Problem> + Send + 'static) -> Response {
    on_own_thread(async move || call().await.map(Json).into_response()).await
}

async fn status(State(settings): State<Arc<Settings>>) -> Response {
    answer(async move || {
        let model = Endpoint::find(&settings.model).map(|it| it.to_string()).map_err(|error| error.to_string());
        Ok(json!({
            "daemon": settings.connect().await?.status,
            "model": model.as_ref().ok(),
            "model_problem": model.as_ref().err(),
            "max_upload_bytes": MAX_HELD_BYTES,
        }))
    })
    .await
}
