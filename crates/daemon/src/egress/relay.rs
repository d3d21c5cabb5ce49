//! Answers the requests on one connection from the jail.
//!
//! CONNECT gets a tunnel, whose bytes are passed on unread. If its host has a secret, the proxy serves the tunnel itself.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    ext::ReasonPhrase,
    header::{CONNECTION, CONTENT_LENGTH, HOST, HeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use super::{
    BoxError, Proxy, ProxyError, Transport,
    upstream::{self, Target},
};

const MAX_BUFFER_BYTES: usize = 128 * 1024;
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;
/// The headers that concern one connection, besides those that `Connection` names.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub type ProxyResponse = Response<UnsyncBoxBody<Bytes, BoxError>>;

#[derive(Clone)]
struct Relay {
    proxy: Arc<Proxy>,
    /// The connection counts as open for as long as any task that serves it runs.
    permit: Arc<OwnedSemaphorePermit>,
    /// Set within a tunnel that the proxy serves. Every request then goes to this target, whichever it names.
    tunnel: Option<Target>,
}

pub async fn serve(proxy: Arc<Proxy>, stream: TcpStream, permit: OwnedSemaphorePermit) {
    Relay { proxy, permit: permit.into(), tunnel: None }.serve(Box::new(stream)).await;
}

impl Relay {
    /// The future is boxed, because serving a tunnel calls this again.
    fn serve(self, jail: Box<dyn Transport>) -> BoxFuture<'static, ()> {
        let service = service_fn(move |request| self.clone().answer(request).map(Ok::<_, Infallible>));
        let mut server = hyper::server::conn::http1::Builder::new();
        server.preserve_header_case(true).auto_date_header(false).max_buf_size(MAX_BUFFER_BYTES);
        // If the connection breaks, the script sees that for itself.
        server.serve_connection(TokioIo::new(jail), service).with_upgrades().map(drop).boxed()
    }

    async fn answer(self, request: Request<Incoming>) -> ProxyResponse {
        let Proxy { rules, log, was_used, is_closed, .. } = &*self.proxy;
        was_used.store(true, Relaxed);
        let uri = request.uri();
        let answered = match (&self.tunnel, request.method() == Method::CONNECT) {
            _ if is_closed.load(Relaxed) => Err("a step that is run again cannot use the network".into()),
            (Some(target), false) => self.forward(request, target).await,
            (None, is_tunnel) if is_tunnel || uri.scheme_str() == Some("http") => match Target::check(uri, rules) {
                Ok(target) if is_tunnel => self.open_tunnel(request, target).await,
                Ok(target) => self.forward(request, &target).await,
                Err(refusal) => Err(ProxyError::Refused(refusal)),
            },
            _ => {
                return text_response(
                    StatusCode::BAD_REQUEST,
                    "this is a proxy: send CONNECT, or a whole http URL".into(),
                );
            }
        };
        answered.unwrap_or_else(|error| match error {
            ProxyError::Failed(error) => text_response(StatusCode::BAD_GATEWAY, error.to_string()),
            ProxyError::Refused(refusal) => {
                let message = rules.explain(&refusal).message;
                log.note_proxy_refusal(refusal);
                text_response(StatusCode::FORBIDDEN, message)
            }
        })
    }

    async fn open_tunnel(&self, request: Request<Incoming>, target: Target) -> Result<ProxyResponse, ProxyError> {
        let relay = self.clone();
        if self.proxy.secrets.has_any_for(&target) {
            self.proxy.spawn(relay.serve_tunnel(request, target));
        } else {
            let mut host = upstream::open_tunnel(&self.proxy, &target).await?;
            self.proxy.spawn(async move {
                if let Ok(jail) = hyper::upgrade::on(request).await {
                    let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(jail), &mut host).await;
                }
                drop(relay);
            });
        }
        Ok(Response::default())
    }

    async fn serve_tunnel(self, request: Request<Incoming>, target: Target) -> Result<(), BoxError> {
        let mut jail = BufReader::new(TokioIo::new(hyper::upgrade::on(request).await?));
        // Some clients use a tunnel for plain HTTP too.
        let is_tls = jail.fill_buf().await?.first() == Some(&TLS_HANDSHAKE);
        let jail = match self.proxy.tls.filter(|_| is_tls) {
            Some(tls) => tls.accept(Box::new(jail), &target.host).await?,
            None => Box::new(jail),
        };
        Self { tunnel: Some(Target { is_tls, ..target }), ..self }.serve(jail).await;
        Ok(())
    }

    async fn forward(&self, mut request: Request<Incoming>, target: &Target) -> Result<ProxyResponse, ProxyError> {
        let proxy = &self.proxy;
        let is_chunked = request.headers().contains_key(TRANSFER_ENCODING);
        remove_hop_by_hop(request.headers_mut());
        // Without this, hyper would drop the body of a GET.
        if is_chunked {
            request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        proxy.secrets.insert(request.headers_mut(), target)?;
        // The Host header is overwritten, so that the request cannot name another site at the same address.
        request.headers_mut().insert(HOST, target.authority().parse()?);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let (host, uri): (Box<dyn Transport>, _) = match (proxy.tls, &proxy.rules.profile.capabilities.upstream_proxy) {
            (Some(tls), _) if target.is_tls => {
                let connected = tls.connect(upstream::open_tunnel(proxy, target).await?, &target.host).await;
                (connected.map_err(|error| format!("cannot set up TLS with {target}: {error}"))?, path)
            }
            // Many proxies open tunnels only to port 443.
            (_, Some(next_proxy)) => {
                request.headers_mut().extend(upstream::credentials(next_proxy)?.map(|it| (PROXY_AUTHORIZATION, it)));
                (Box::new(upstream::connect(proxy, target).await?), format!("http://{}{path}", target.authority()))
            }
            _ => (Box::new(upstream::connect(proxy, target).await?), path),
        };
        *request.uri_mut() = Uri::try_from(uri)?;
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) = client.preserve_header_case(true).handshake(TokioIo::new(host)).await?;
        let permit = self.permit.clone();
        proxy.spawn(connection.map(move |_| drop(permit)));
        let mut response = sender.send_request(request).await?;
        // hyper undoes chunking and nothing else. Once the header is gone, nobody could undo another coding.
        if response
            .headers()
            .get_all(TRANSFER_ENCODING)
            .iter()
            .any(|it| !it.as_bytes().eq_ignore_ascii_case(b"chunked"))
        {
            return Err(format!("{target} answered in a transfer coding other than chunked").into());
        }
        remove_hop_by_hop(response.headers_mut());
        proxy.secrets.redact(response, target)
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // A length does not count beside a transfer coding, and must not begin to.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let lists = Vec::from_iter(headers.get_all(CONNECTION).iter().map(|it| String::from_utf8_lossy(it.as_bytes())));
    let named = lists.join(",");
    for name in named.split(',').map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// The message is also the reason phrase, because most clients put only the status line in their exception.
fn text_response(status: StatusCode, message: String) -> ProxyResponse {
    let mut reply = Response::new(Full::from(message.clone()).map_err(BoxError::from).boxed_unsync());
    *reply.status_mut() = status;
    if let Ok(reason) = ReasonPhrase::try_from(message) {
        reply.extensions_mut().insert(reason);
    }
    reply
}
