//! The gRPC server. It answers pings from the start, so that clients can tell a slow start from a stuck daemon.

use std::sync::Arc;

use anvil_jail::{Step, StepError};
use anvil_policy::MAX_VALUE_BYTES;
use anvil_protocol::{sandbox_server::SandboxServer, sessions_server::SessionsServer};
use hyper::Request;
use tokio::{net::UnixListener, sync::SetOnce, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use tonic::{
    Status,
    body::Body,
    service::{InterceptorLayer, Routes},
    transport,
};
use tower::{ServiceExt, service_fn};

use super::{
    connection::{self, CallerFilter},
    sandbox_service::SandboxService,
    sessions_service::SessionsService,
};

/// The largest message that the daemon takes. Larger files travel in pieces.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const PING: &str = "/anvil.v1.Sandbox/Ping";

pub struct GrpcServer {
    routes: Arc<SetOnce<Routes>>,
    /// Ends once `stop` is cancelled and every connection has closed.
    pub task: JoinHandle<Result<(), transport::Error>>,
}

impl GrpcServer {
    /// Until `open` is called, every call but a ping waits.
    pub fn listen(listener: UnixListener, caller_filter: CallerFilter, stop: CancellationToken) -> Self {
        let routes = Arc::new(SetOnce::<Routes>::new());
        let shared_routes = routes.clone();
        let service = service_fn(move |request: Request<Body>| {
            let routes = shared_routes.clone();
            async move {
                if !routes.initialized() && request.uri().path() == PING {
                    return Ok(Status::unavailable("the daemon is starting").into_http());
                }
                routes.wait().await.clone().oneshot(request).await
            }
        });
        let server = transport::Server::builder().layer(InterceptorLayer::new(caller_filter));
        let serving =
            server.serve_with_incoming_shutdown(service, connection::incoming(listener), stop.cancelled_owned());
        Self { routes, task: tokio::spawn(serving) }
    }

    /// Starts to serve every call, including those that have been waiting.
    pub async fn open(&self, service: SandboxService) -> Result<(), StepError> {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<SandboxServer<SandboxService>>().await;
        health.set_serving::<SessionsServer<SessionsService>>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(anvil_protocol::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let sessions = SessionsServer::new(SessionsService { supervisor: service.supervisor.clone() });
        let routes = Routes::new(SandboxServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(sessions.max_decoding_message_size(MAX_MESSAGE_BYTES + MAX_VALUE_BYTES))
            .add_service(health_service)
            .add_service(reflection().build_v1().step("start reflection")?)
            .add_service(reflection().build_v1alpha().step("start reflection")?);
        self.routes.set(routes.prepare()).step("open the server")
    }
}
