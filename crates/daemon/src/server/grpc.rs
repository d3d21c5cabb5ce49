//! The gRPC server. It listens from the first moment, so that clients can tell a slow start from a stuck daemon.

pub mod authority;
pub mod connection;
pub mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod reply;
pub mod sandbox_service;
pub mod sessions_service;
pub mod socket;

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

use self::{connection::Doorkeeper, sandbox_service::Service, sessions_service::Sessions};

/// The largest message that the daemon takes. Larger files travel in pieces.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const PING: &str = "/anvil.v1.Sandbox/Ping";

pub struct Server {
    routes: Arc<SetOnce<Routes>>,
    /// Ends once `stop` is cancelled and every connection has closed.
    pub task: JoinHandle<Result<(), transport::Error>>,
}

impl Server {
    /// Until `open` is called, every call but a ping waits.
    pub fn listen(listener: UnixListener, doorkeeper: Doorkeeper, stop: CancellationToken) -> Self {
        let routes = Arc::new(SetOnce::<Routes>::new());
        let awaited = routes.clone();
        let service = service_fn(move |request: Request<Body>| {
            let routes = awaited.clone();
            async move {
                if !routes.initialized() && request.uri().path() == PING {
                    return Ok(Status::unavailable("the daemon is starting").into_http());
                }
                routes.wait().await.clone().oneshot(request).await
            }
        });
        let server = transport::Server::builder().layer(InterceptorLayer::new(doorkeeper));
        let serving =
            server.serve_with_incoming_shutdown(service, connection::incoming(listener), stop.cancelled_owned());
        Self { routes, task: tokio::spawn(serving) }
    }

    pub async fn open(&self, service: Service) -> Result<(), StepError> {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<SandboxServer<Service>>().await;
        health.set_serving::<SessionsServer<Sessions>>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(anvil_protocol::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let sessions = SessionsServer::new(Sessions { supervisor: service.supervisor.clone() });
        let routes = Routes::new(SandboxServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(sessions.max_decoding_message_size(MAX_MESSAGE_BYTES + MAX_VALUE_BYTES))
            .add_service(health_service)
            .add_service(reflection().build_v1().step("start reflection")?)
            .add_service(reflection().build_v1alpha().step("start reflection")?);
        self.routes.set(routes.prepare()).step("open the server")
    }
}
