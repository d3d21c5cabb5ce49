//! Starts the daemon, and stops it when asked or when idle.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anvil_jail::{Cgroups, JailUser, Step, StepError};
use anvil_policy::{Config, Isolation};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    error::ServeError,
    probe::{self, HostParts},
    reload::{self, LocatedPython, Reloader},
    server::{CallerFilter, GrpcServer, Listen, SandboxService, Socket},
    settings::{Settings, isolation_levels},
    supervisor::Supervisor,
};

/// How long clients have to read their last replies, once every run has ended.
const LAST_REPLIES_DEADLINE: Duration = Duration::from_secs(3);

/// Serves until the daemon is asked to stop, or has been idle for `idle_exit`.
///
/// `choose_python` may block for minutes, to build an environment. Pings are answered meanwhile.
pub async fn serve(
    listen: Listen,
    choose_python: impl FnOnce(&Config) -> Result<PathBuf, ServeError>,
    config: Config,
    forced_isolation: Option<Isolation>,
    idle_exit: Option<Duration>,
) -> Result<(), ServeError> {
    let stop = CancellationToken::new();
    stop_on_signals(stop.clone())?;
    let hangups = signal(SignalKind::hangup()).step("handle SIGHUP")?;
    // The socket is bound first. A second daemon then gives up at once, and early callers wait for the probe.
    let (socket, listener) = Socket::open(listen, config.is_shared())?;
    let caller_filter = CallerFilter::new(config.allow.clone());
    let server = GrpcServer::listen(listener, caller_filter.clone(), stop.clone());

    let python = choose_python(&config)?;
    prepare_process()?;
    let user = JailUser::choose(config.jail_user.as_deref())?;
    let cgroups = Cgroups::find().map(Arc::new);
    let python = LocatedPython::locate(python, user, &config).await?;
    let profiles = reload::trusted_profiles(&config, Some(&python))?;
    let parts = HostParts { user, interpreter: python.interpreter.clone(), cgroups };
    let levels = isolation_levels(&config, forced_isolation);
    let probing = probe::first_working_isolation(&levels, parts, &profiles, Settings::new(&config));
    let Some(probed) = stop.run_until_cancelled(probing).await else { return Ok(()) };
    let supervisor = Arc::new(probed.map_err(ServeError::Isolation)?);

    let set_callers = Box::new(move |callers| caller_filter.replace(callers));
    let reloader = Arc::new(Reloader {
        config,
        python: python.name,
        user,
        supervisor: supervisor.clone(),
        set_callers,
        in_progress: Default::default(),
    });
    server
        .open(SandboxService { supervisor: supervisor.clone(), reloader: reloader.clone(), stop: stop.clone() })
        .await?;
    announce(&supervisor, &socket);
    wait_for_stop(&supervisor, &reloader, hangups, &stop, idle_exit).await;

    tracing::info!("stopping once the runs in progress have ended");
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    drop(socket);
    stop.cancel();
    supervisor.drain().await;
    // A client that holds an idle connection may never acknowledge the shutdown.
    let _ = tokio::time::timeout(LAST_REPLIES_DEADLINE, server.task).await;
    Ok(())
}

/// Prepares this process to own jails.
fn prepare_process() -> Result<(), StepError> {
    // The daemon must reap orphans: the workers of a template that has ended, and the keepers of its keeper server.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).step("become a subreaper")?;
    let (_, hard_limit) = getrlimit(RLIMIT_NOFILE).step("read the descriptor limit")?;
    // macOS refuses a soft limit above OPEN_MAX.
    let soft_limit = if cfg!(target_os = "macos") { hard_limit.min(10_240) } else { hard_limit };
    setrlimit(RLIMIT_NOFILE, soft_limit, hard_limit).step("raise the descriptor limit")
}

fn announce(supervisor: &Supervisor, socket: &Socket) {
    for rejected in &supervisor.rejected {
        tracing::warn!(isolation = rejected.isolation, reason = rejected.reason, "this isolation does not work here");
    }
    let isolation = supervisor.isolation();
    tracing::info!(socket = %socket.path.display(), %isolation, "listening");
    // This fails if there is no service manager.
    let _ = sd_notify::notify(&[NotifyState::Ready, NotifyState::Status(&format!("isolation: {isolation}"))]);
}

/// Meanwhile, reloads the configuration on each SIGHUP.
async fn wait_for_stop(
    supervisor: &Arc<Supervisor>,
    reloader: &Reloader,
    mut hangups: Signal,
    stop: &CancellationToken,
    idle_exit: Option<Duration>,
) {
    let reloads = async {
        while hangups.recv().await.is_some() {
            // `reload` logs its own result.
            let _ = reloader.reload(None).await;
        }
    };
    // The idle timer wakes twice in each run. As a task it runs on the runtime's thread, and does not wake this one.
    let (supervisor, period) = (supervisor.clone(), idle_exit.unwrap_or(Duration::MAX));
    let idle = AbortOnDropHandle::new(tokio::spawn(async move { supervisor.idle_for(period).await }));
    tokio::select! {
        () = stop.cancelled() => {}
        _ = idle => {}
        () = reloads => {}
    }
}

/// The first SIGTERM or SIGINT lets the runs in progress finish. A second exits at once, which also ends every jail.
fn stop_on_signals(stop: CancellationToken) -> Result<(), StepError> {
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
