//! The API's responses: JSON on success, and a line of text on failure.

use std::fmt::Display;

use anvil_client::run_on_blocking_thread;
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Serialize;

/// Why a call could not be carried out. The page shows the message.
pub struct ApiError(pub String);

impl<E: Display> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, self.0).into_response()
    }
}

/// Runs `call` on a thread of its own, and responds with its result.
pub async fn json_response<T: Serialize>(call: impl AsyncFnOnce() -> Result<T, ApiError> + Send + 'static) -> Response {
    run_on_blocking_thread(async move || call().await.map(Json).into_response()).await
}
