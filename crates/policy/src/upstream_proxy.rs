//! The HTTP proxy through which the egress proxy reaches hosts, on a network that demands one.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

/// Written as `http://HOST:PORT`, or `http://USER:PASSWORD@HOST:PORT`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct UpstreamProxy {
    /// `HOST:PORT`.
    pub address: String,
    /// `USER:PASSWORD`.
    pub credentials: Option<Vec<u8>>,
}

impl TryFrom<String> for UpstreamProxy {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // The message does not quote the text, which may hold a password.
        const MALFORMED: &str = "this is not a URL such as http://proxy.example.com:3128";
        let url = Url::parse(&text).ok().filter(|url| url.scheme() == "http").ok_or(MALFORMED)?;
        let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or(MALFORMED)?;
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        Ok(Self {
            address: format!("{host}:{port}"),
            credentials: (credentials != ":").then(|| percent_decode_str(&credentials).collect()),
        })
    }
}

impl fmt::Debug for UpstreamProxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.address)
    }
}
