//! The API's forms and responses: JSON or a file on success, and a line of text on failure.

use std::{fmt::Display, fs::File};

use anvil_client::run_on_blocking_thread;
use axum::{
    Json,
    body::Body,
    extract::Multipart,
    http::{
        StatusCode,
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::io::ReaderStream;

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

/// A jail may have chosen the file's name, so neither that nor a type derived from it goes into a header.
pub fn attachment(file: File) -> Response {
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file), 1 << 18));
    ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], body).into_response()
}

/// A form's first part is JSON, and each further part is one file's content. The files' names are in the JSON, because
/// a browser escapes them in the parts.
pub async fn read_form<T: DeserializeOwned>(mut form: Multipart) -> Result<(T, Vec<Bytes>), ApiError> {
    let head = serde_json::from_slice(&form.next_field().await?.ok_or("the form is empty")?.bytes().await?)?;
    let mut contents = Vec::new();
    while let Some(part) = form.next_field().await? {
        contents.push(part.bytes().await?);
    }
    Ok((head, contents))
}
