//! The egress proxy: a jail's only way out. It listens in the jail's network namespace and connects from the daemon's.

#[cfg(any(test, fuzzing))]
pub mod fuzz;

use std::{convert::Infallible, error::Error, net::SocketAddr, sync::Arc, time::Duration};

use anvil_policy::{HostName, Layer, Refusal, Rule, Rules};
use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    ext::ReasonPhrase,
    header::{HOST, PROXY_AUTHORIZATION},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream, lookup_host},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::observations::ObservationLog;

/// Further connections wait in the listen queue.
const MAX_OPEN_CONNECTIONS: usize = 64;
const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const MAX_BUFFER_BYTES: usize = 128 * 1024;

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;
type ProxyError = Box<dyn Error + Send + Sync>;

enum Upstream {
    Connected(TcpStream),
    Refused(Refusal),
}

struct Proxy {
    rules: Arc<Rules>,
    log: Arc<ObservationLog>,
    stop: CancellationToken,
}

/// Serves until the guard is dropped, which also closes every connection.
pub fn start(listener: TcpListener, rules: Arc<Rules>, log: Arc<ObservationLog>) -> DropGuard {
    let proxy = Arc::new(Proxy { rules, log, stop: CancellationToken::new() });
    let (acceptor, permits) = (proxy.clone(), Arc::new(Semaphore::new(MAX_OPEN_CONNECTIONS)));
    proxy.spawn(async move {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => acceptor.spawn(acceptor.clone().serve(stream, Arc::new(permit))),
                // The daemon is most likely out of descriptors. The connection stays in the queue until some are free.
                Err(_) => sleep(ACCEPT_RETRY).await,
            }
        }
    });
    proxy.stop.clone().drop_guard()
}

impl Proxy {
    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, permit: Arc<OwnedSemaphorePermit>) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(async |request| {
            let reply = self.relay(request, permit.clone()).await;
            Ok::<_, Infallible>(
                reply.unwrap_or_else(|error| error_response(StatusCode::BAD_GATEWAY, error.to_string())),
            )
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.preserve_header_case(true).auto_date_header(false).max_buf_size(MAX_BUFFER_BYTES);
        // If the connection breaks, the script sees that for itself.
        let _ = server.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    async fn relay(
        &self,
        mut request: Request<Incoming>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<ProxyResponse, ProxyError> {
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        if !is_tunnel && uri.scheme_str() != Some("http") {
            return Ok(error_response(
                StatusCode::BAD_REQUEST,
                "this is a proxy: send CONNECT, or a whole http URL".into(),
            ));
        }
        let mut upstream = match self.connect(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80)).await? {
            Upstream::Connected(upstream) => upstream,
            Upstream::Refused(refusal) => {
                let message = self.rules.explain(&refusal).message;
                self.log.note_refusal_and_find_line(Layer::Capability, refusal, None);
                return Ok(error_response(StatusCode::FORBIDDEN, message));
            }
        };
        if is_tunnel {
            self.spawn(async move {
                if let Ok(jail) = hyper::upgrade::on(request).await {
                    let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(jail), &mut upstream).await;
                }
                drop(permit);
            });
            return Ok(Response::new(Either::Right(Full::default())));
        }
        // The Host header is overwritten, so that the request cannot name another site at the same address.
        let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        request.headers_mut().insert(HOST, host.parse()?);
        request.headers_mut().remove(PROXY_AUTHORIZATION);
        request.headers_mut().remove("proxy-connection");
        *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = client.preserve_header_case(true).handshake(TokioIo::new(upstream)).await?;
        self.spawn(async move {
            let _permit = permit;
            connection.await
        });
        Ok(sender.send_request(request).await?.map(Either::Left))
    }

    /// Parses the name once, resolves it once, and connects only to the addresses that passed the check.
    async fn connect(&self, host: &str, port: u16) -> Result<Upstream, ProxyError> {
        let hosts = &self.rules.profile.capabilities.hosts;
        let Some(name) = HostName::new(host).filter(|name| hosts.allows_host(name, port)) else {
            return Ok(Upstream::Refused(Refusal::new(Rule::UnlistedHost, format_args!("{host}:{port}"))));
        };
        let target = format!("{name}:{port}");
        // The DNS query alone leaves the machine, so the attempt is logged even if the script hangs up first.
        let mut attempt = LoggedConnection { log: &self.log, target: Some(target.clone()), reached: None };
        let connected = timeout(CONNECT_DEADLINE, async {
            let addresses: Vec<_> =
                lookup_host(&target).await?.filter(|&address| hosts.allows_address(address)).collect();
            if addresses.is_empty() {
                attempt.target = None;
                return Ok(Upstream::Refused(Refusal::new(Rule::PrivateAddress, &target)));
            }
            let upstream = TcpStream::connect(addresses.as_slice()).await?;
            attempt.reached = upstream.peer_addr().ok();
            upstream.set_nodelay(true).map(|()| Upstream::Connected(upstream))
        });
        let connected = connected.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        connected.map_err(|error| format!("cannot reach {target}: {error}").into())
    }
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

/// The message is also the reason phrase, because most clients put only the status line in their exception.
fn error_response(status: StatusCode, message: String) -> ProxyResponse {
    let mut reply = Response::new(Either::Right(Full::from(message.clone())));
    *reply.status_mut() = status;
    if let Ok(reason) = ReasonPhrase::try_from(message) {
        reply.extensions_mut().insert(reason);
    }
    reply
}
