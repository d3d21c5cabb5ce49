//! The daemon: its socket, its callers, and the gRPC service over the supervisor.

mod authority;
mod config;
mod connection;
mod events;
mod reply;
mod service;
mod sessions;
mod socket;
mod trust;

use std::{path::PathBuf, sync::Arc, time::Duration};

use nix::unistd::Uid;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::{service::InterceptorLayer, transport::Server};

pub use self::config::{Config, ConfigError};
use self::{connection::Doorkeeper, service::Service, sessions::Sessions, socket::Socket};
use crate::{
    api::{
        self,
        v1::{sandbox_server::SandboxServer, sessions_server::SessionsServer},
    },
    inspector::Inspectors,
    jail::{self, Cgroups, JailUser, Step, StepError},
    policy::{MAX_VALUE_BYTES, ProfileError, load_profiles},
    runtime::Interpreter,
    supervisor::{Host, Supervisor},
};

/// The largest message that the daemon takes. Larger files travel in pieces.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// How long clients get to take their last replies, once every run has ended.
const FAREWELL: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Profile(#[from] ProfileError),
    #[error(transparent)]
    Socket(#[from] socket::SocketError),
    #[error(transparent)]
    Untrusted(#[from] trust::Untrusted),
    #[error("cannot give the '{}' isolation: {}", jail::RUNG, .0)]
    Isolation(StepError),
    #[error(transparent)]
    Step(#[from] StepError),
}

/// Serves until it is asked to stop, or has been idle for `idle_exit`.
pub async fn serve(
    path: PathBuf,
    python: PathBuf,
    config: Config,
    idle_exit: Option<Duration>,
) -> Result<(), ServeError> {
    let stop = CancellationToken::new();
    watch_signals(stop.clone())?;
    let profiles = load_profiles(config.profiles.as_deref())?;
    // Bound first, so that a second daemon gives up at once, and early callers wait for the probe.
    let (socket, listener) = Socket::bind(path, config.is_shared())?;
    jail::become_supervisor()?;
    let (user, cgroups) = (JailUser::choose(config.jail_user.as_deref())?, Cgroups::find());
    let interpreter = Interpreter::locate(&python, user).await?;
    if config.is_system() {
        trust::check(&python, &interpreter, &config, &profiles)?;
    }
    let host = Host { user, interpreter, cgroups, inspectors: Inspectors::new(user), cleanup: Default::default() };
    let supervisor = Arc::new(Supervisor::new(host, profiles, &config.settings()));
    if let Some(Err(error)) = stop.run_until_cancelled(supervisor.probe(Uid::effective().as_raw())).await {
        supervisor.drain().await;
        return Err(ServeError::Isolation(error));
    }

    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<SandboxServer<Service>>().await;
    health.set_serving::<SessionsServer<Sessions>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let service = Service { supervisor: supervisor.clone(), stop: stop.clone() };
    let sessions = SessionsServer::new(Sessions { supervisor: supervisor.clone() });
    let server = Server::builder()
        .layer(InterceptorLayer::new(Doorkeeper::new(config.allow)))
        .add_service(SandboxServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(sessions.max_decoding_message_size(MAX_MESSAGE_BYTES + MAX_VALUE_BYTES))
        .add_service(health_service)
        .add_service(reflection().build_v1().step("start reflection")?)
        .add_service(reflection().build_v1alpha().step("start reflection")?)
        .serve_with_incoming_shutdown(connection::incoming(listener), stop.clone().cancelled_owned());
    let server = tokio::spawn(server);
    tracing::info!(socket = %socket.path.display(), isolation = jail::RUNG, "listening");

    stop.run_until_cancelled(supervisor.idle_for(idle_exit.unwrap_or(Duration::MAX))).await;
    tracing::info!("stopping once the runs in progress have ended");
    drop(socket);
    stop.cancel();
    supervisor.drain().await;
    // A client that keeps an idle connection may never answer the goodbye.
    let _ = tokio::time::timeout(FAREWELL, server).await;
    Ok(())
}

/// The first SIGTERM or SIGINT drains. A second exits at once, which also ends every jail.
fn watch_signals(stop: CancellationToken) -> Result<(), StepError> {
    let mut terminate = signal(SignalKind::terminate()).step("handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).step("handle SIGINT")?;
    tokio::spawn(async move {
        for _ in 0..2 {
            tokio::select! {
                _ = terminate.recv() => stop.cancel(),
                _ = interrupt.recv() => stop.cancel(),
            }
        }
        std::process::exit(130);
    });
    Ok(())
}
