//! Connects to a host that the profile lists. Its name is parsed once and resolved once.

use std::{fmt, io, net::SocketAddr, time::Duration};

use anvil_policy::{HostName, Refusal, Rule, Rules, UpstreamProxy};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::{
    Request, Uri,
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpStream, lookup_host},
    time::timeout,
};

use super::{BoxError, Proxy, ProxyError, Transport};
use crate::observations::ObservationLog;

const CONNECT_DEADLINE: Duration = Duration::from_secs(15);

/// A host and port that the profile lists.
#[derive(Clone)]
pub struct Target {
    pub host: HostName,
    pub port: u16,
    /// Whether the proxy itself speaks TLS with it.
    pub is_tls: bool,
}

impl Target {
    pub fn check(uri: &Uri, rules: &Rules) -> Result<Self, Refusal> {
        let (written, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
        let host = HostName::new(written).filter(|host| rules.profile.capabilities.hosts.allows_host(host, port));
        let host = host.ok_or_else(|| Refusal::new(Rule::UnlistedHost, format_args!("{written}:{port}")))?;
        Ok(Self { host, port, is_tls: false })
    }

    /// As in a `Host` header, which leaves out the usual port.
    pub fn authority(&self) -> String {
        if self.port == if self.is_tls { 443 } else { 80 } { self.host.to_string() } else { self.to_string() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// Connects to the target, and only to those of its addresses that pass the check. With an upstream proxy, it checks them
/// all and connects to that proxy.
pub async fn connect(Proxy { rules, log, .. }: &Proxy, target: &Target) -> Result<TcpStream, ProxyError> {
    let (capabilities, name) = (&rules.profile.capabilities, target.to_string());
    let is_allowed = |address: &SocketAddr| capabilities.hosts.allows_address(*address);
    // The DNS query alone leaves the machine, so the attempt is logged even if the script hangs up first.
    let mut attempt = LoggedConnection { log, target: Some(name.clone()), reached: None };
    let connecting = async {
        let resolved = lookup_host(&name).await;
        let stream = match &capabilities.upstream_proxy {
            // On a network that needs a proxy, often only that proxy can resolve public names.
            Some(next) => match resolved.into_iter().flatten().all(|address| is_allowed(&address)) {
                true => TcpStream::connect(&next.address).await,
                false => return Ok(None),
            },
            None => match Vec::from_iter(resolved?.filter(is_allowed)).as_slice() {
                [] => return Ok(None),
                addresses => TcpStream::connect(addresses).await,
            },
        }?;
        stream.set_nodelay(true).map(|()| Some(stream))
    };
    let connected: io::Result<_> = timeout(CONNECT_DEADLINE, connecting).await.unwrap_or_else(|late| Err(late.into()));
    let through = capabilities.upstream_proxy.as_ref().map(|next| format!(" through the proxy {}", next.address));
    match connected.map_err(|error| format!("cannot reach {name}{}: {error}", through.unwrap_or_default()))? {
        Some(stream) => {
            attempt.reached = stream.peer_addr().ok();
            Ok(stream)
        }
        None => {
            attempt.target = None;
            Err(ProxyError::Refused(Refusal::new(Rule::PrivateAddress, name)))
        }
    }
}

/// Returns a connection whose bytes reach the target itself.
pub async fn open_tunnel(proxy: &Proxy, target: &Target) -> Result<Box<dyn Transport>, ProxyError> {
    let stream = connect(proxy, target).await?;
    let Some(next) = &proxy.rules.profile.capabilities.upstream_proxy else { return Ok(Box::new(stream)) };
    let mut request =
        Request::connect(target.to_string()).header(HOST, target.to_string()).body(Empty::<Bytes>::new())?;
    request.headers_mut().extend(credentials(next)?.map(|value| (PROXY_AUTHORIZATION, value)));
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    proxy.spawn(connection.with_upgrades());
    let failed =
        |cause: &dyn fmt::Display| format!("cannot reach {target} through the proxy {}: {cause}", next.address);
    let response = timeout(CONNECT_DEADLINE, sender.send_request(request)).await.map_err(|late| failed(&late))??;
    if !response.status().is_success() {
        return Err(failed(&response.status()).into());
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}

/// The value for `Proxy-Authorization`.
pub fn credentials(proxy: &UpstreamProxy) -> Result<Option<HeaderValue>, BoxError> {
    Ok(proxy
        .credentials
        .as_ref()
        .map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair)).try_into())
        .transpose()?)
}

/// Logs a connection attempt when it is dropped.
struct LoggedConnection<'a> {
    log: &'a ObservationLog,
    /// Cleared if the connection is refused, because it is then logged as a denial.
    target: Option<String>,
    reached: Option<SocketAddr>,
}

impl Drop for LoggedConnection<'_> {
    fn drop(&mut self) {
        if let Some(target) = &self.target {
            self.log.note_connection(target, self.reached.map(|address| address.to_string()));
        }
    }
}
