//! Refuses requests from other sites and other users, and keeps served data from loading or running anything.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

/// The token travels in a header, because a browser would send a cookie to every other port of this machine too.
const TOKEN_HEADER: &str = "x-anvil-token";
/// The Content-Security-Policy of the page and its scripts.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
/// The Content-Security-Policy of API responses, which may contain a jail's files.
const DATA_POLICY: &str = "sandbox; default-src 'none'";

pub struct Guard {
    pub token: String,
    /// The accepted values of the Host header.
    hosts: [String; 2],
}

impl Guard {
    pub fn new(port: u16) -> Self {
        // A browser leaves the default port out of the Host header.
        let port = if port == 80 { String::new() } else { format!(":{port}") };
        let hosts = ["127.0.0.1", "localhost"].map(|host| format!("{host}{port}"));
        Self { token: uuid::Uuid::new_v4().simple().to_string(), hosts }
    }

    fn refusal(&self, request: &Request, needs_token: bool) -> Option<(StatusCode, &'static str)> {
        let value = |name: &str| request.headers().get(name).map(HeaderValue::as_bytes);
        // In DNS rebinding, another site makes its own name resolve to this machine. The Host header reveals that.
        let Some(host) = self.hosts.iter().find(|host| value("host") == Some(host.as_bytes())) else {
            return Some((StatusCode::FORBIDDEN, "the console answers only to 127.0.0.1 and localhost"));
        };
        if value("origin").is_some_and(|origin| origin != format!("http://{host}").as_bytes()) {
            return Some((StatusCode::FORBIDDEN, "the console answers only its own page"));
        }
        let has_token = bool::from(value(TOKEN_HEADER).unwrap_or_default().ct_eq(self.token.as_bytes()));
        (needs_token && !has_token).then_some((StatusCode::UNAUTHORIZED, "open the link that `anvil console` printed"))
    }
}

/// Middleware for every route. Only `/api/` needs the token, since the page itself contains no secrets.
pub async fn check_request(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let is_api = request.uri().path().starts_with("/api/");
    let mut response = match guard.refusal(&request, is_api) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, if is_api { DATA_POLICY } else { PAGE_POLICY }),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
