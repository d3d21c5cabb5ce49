//! The daemon: its socket, its callers, and the gRPC service over the supervisor.

mod egress;
mod execution;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod observations;
mod probe;
mod queue;
mod reload;
mod run;
mod server;
mod session;
mod settings;
mod supervisor;
mod trust;
mod workers;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anvil_jail::{Cgroups, JailUser, Step, StepError};
use anvil_policy::{Config, ConfigError, Isolation, ProfileError};
use anvil_protocol::RejectedRung;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::{
    probe::Parts,
    reload::{Python, Reloader},
    server::{Server, connection::Doorkeeper, sandbox_service::Service, socket::Socket},
};

pub use self::{reload::check, server::socket::Listen};

/// How long clients get to take their last replies, once every run has ended.
const FAREWELL: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Profile(#[from] ProfileError),
    #[error(transparent)]
    Socket(#[from] server::socket::SocketError),
    #[error(transparent)]
    Untrusted(#[from] trust::Untrusted),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot jail code on this host:{}", reasons(.0))]
    Isolation(Vec<RejectedRung>),
    #[error(transparent)]
    NoInterpreter(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Step(#[from] StepError),
}

fn reasons(rejected: &[RejectedRung]) -> String {
    rejected
        .iter()
        .map(|isolation| format!("\n  no '{}' isolation: {}", isolation.isolation, isolation.reason))
        .collect()
}

/// Serves until it is asked to stop, or has been idle for `idle_exit`.
///
/// `choose_python` may block for minutes, to build an environment. Pings are answered meanwhile.
pub async fn serve(
    listen: Listen,
    choose_python: impl FnOnce(&Config) -> Result<PathBuf, ServeError>,
    config: Config,
    forced: Option<Isolation>,
    idle_exit: Option<Duration>,
) -> Result<(), ServeError> {
    let stop = CancellationToken::new();
    watch_signals(stop.clone())?;
    let mut hangups = signal(SignalKind::hangup()).step("handle SIGHUP")?;
    // Bound first, so that a second daemon gives up at once, and early callers wait for the probe.
    let (socket, listener) = Socket::open(listen, config.is_shared())?;
    let doorkeeper = Doorkeeper::new(config.allow.clone());
    let server = Server::listen(listener, doorkeeper.clone(), stop.clone());
    let python = choose_python(&config)?;
    anvil_jail::become_supervisor()?;
    let (user, cgroups) = (JailUser::choose(config.jail_user.as_deref())?, Cgroups::find().map(Arc::new));
    let python = Python::locate(python, user, &config).await?;
    let (profiles, settings) = (reload::trusted_profiles(&config, Some(&python))?, settings::settings(&config));
    let (levels, parts) =
        (settings::isolation_levels(&config, forced), Parts { user, interpreter: python.interpreter.clone(), cgroups });
    let Some(climbed) = stop.run_until_cancelled(probe::climb(&levels, parts, &profiles, &settings)).await else {
        return Ok(());
    };
    let supervisor = Arc::new(climbed.map_err(ServeError::Isolation)?);
    let reloader = Arc::new(Reloader { config, python, supervisor: supervisor.clone(), doorkeeper });
    server.open(Service { supervisor: supervisor.clone(), reloader: reloader.clone(), stop: stop.clone() }).await?;
    let isolation = supervisor.announce();
    tracing::info!(socket = %socket.path.display(), %isolation, "listening");
    // With no service manager there is nobody to tell.
    let _ = sd_notify::notify(&[NotifyState::Ready, NotifyState::Status(&format!("isolation: {isolation}"))]);

    let reloads = async {
        while hangups.recv().await.is_some() {
            // It has logged what came of it.
            let _ = reloader.reload(None);
        }
    };
    // A task, since it wakes twice in each run, and here that would take another thread.
    let (watched, period) = (supervisor.clone(), idle_exit.unwrap_or(Duration::MAX));
    let idle = AbortOnDropHandle::new(tokio::spawn(async move { watched.idle_for(period).await }));
    tokio::select! {
        () = stop.cancelled() => {}
        _ = idle => {}
        () = reloads => {}
    }
    tracing::info!("stopping once the runs in progress have ended");
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    drop(socket);
    stop.cancel();
    supervisor.drain().await;
    // A client that keeps an idle connection may never answer the goodbye.
    let _ = tokio::time::timeout(FAREWELL, server.task).await;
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
