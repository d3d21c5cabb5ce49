//! Finds the daemon, checks who is running it, and makes the simple calls.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use anvil_protocol::{
    CancelRunRequest, ListRequest, LiveRun, ReloadRequest, StatusRequest, StatusResponse, StopRequest,
    check_socket_path, sandbox_client::SandboxClient,
};
use hyper_util::rt::TokioIo;
use nix::unistd::Uid;
use tokio::net::UnixStream;
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint},
};

use super::liveness::Liveness;
use crate::{ClientError, UserDirs, user_dirs::SYSTEM_SOCKET};

/// A connection to a daemon.
#[derive(Clone)]
pub struct Client {
    pub socket: PathBuf,
    /// The daemon's status at the time of connecting, without its profiles.
    pub status: StatusResponse,
    pub(super) channel: Channel,
    pub(super) sandbox: SandboxClient<Channel>,
    pub(super) liveness: Liveness,
}

impl Client {
    /// Connects to `socket` if one is given, and otherwise to the system's daemon or else the user's own.
    pub async fn find(socket: Option<&Path>) -> Result<Self, ClientError> {
        match Self::connect(socket.unwrap_or(Path::new(SYSTEM_SOCKET))).await {
            Err(ClientError::NotListening(_)) if socket.is_none() => Self::connect(&UserDirs::find()?.socket()).await,
            connected => connected,
        }
    }

    /// Connects to the daemon on `socket`. It must be run by this user or by root, since it will be sent files.
    pub async fn connect(socket: &Path) -> Result<Self, ClientError> {
        check_socket_path(socket)?;
        let unreachable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => ClientError::NotListening(socket.to_owned()),
            _ => ClientError::Unreachable { socket: socket.to_owned(), cause: error.to_string() },
        };
        let stream = UnixStream::connect(socket).await.map_err(unreachable)?;
        let server = stream.peer_cred().map_err(unreachable)?;
        if ![0, Uid::effective().as_raw()].contains(&server.uid()) {
            return Err(ClientError::UntrustedServer { socket: socket.to_owned(), uid: server.uid() });
        }
        // The connector hands out the checked stream once, so tonic cannot reconnect to a server that was not checked.
        let mut stream = Some(TokioIo::new(stream));
        let connector = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the daemon has gone")));
        let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await;
        let channel = channel.map_err(|_| ClientError::ConnectionLost)?;
        let mut sandbox = SandboxClient::new(channel.clone());
        // The pid is 0 if the daemon is in another pid namespace.
        let pid = server.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0);
        let mut liveness = Liveness { sandbox: sandbox.clone(), socket: socket.to_owned(), pid };
        let status = liveness.watch(async { Ok(sandbox.status(StatusRequest { brief: true }).await?) }).await?;
        let status = status.into_inner();
        // Under socket activation the peer's pid is the service manager's, so prefer the pid that the daemon reports.
        liveness.pid = pid.map(|_| status.pid);
        Ok(Self { socket: socket.to_owned(), status, channel, sandbox, liveness })
    }

    /// Awaits a gRPC call for as long as the daemon answers pings.
    pub(super) async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, ClientError> {
        self.liveness.watch(async { Ok(call.await?.into_inner()) }).await
    }

    /// Whether this caller may use `profile`, and code can start processes under it.
    pub async fn allows_processes(&self, profile: &str) -> Result<bool, ClientError> {
        Ok(self.status().await?.profiles.iter().any(|listed| listed.name == profile && listed.allows_processes))
    }

    pub async fn status(&self) -> Result<StatusResponse, ClientError> {
        self.call(self.sandbox.clone().status(StatusRequest::default())).await
    }

    /// The live runs and sessions that this user may see.
    pub async fn list(&self) -> Result<Vec<LiveRun>, ClientError> {
        Ok(self.call(self.sandbox.clone().list(ListRequest {})).await?.runs)
    }

    pub async fn cancel(&self, run_id: String) -> Result<(), ClientError> {
        self.call(self.sandbox.clone().cancel_run(CancelRunRequest { run_id })).await.map(drop)
    }

    /// Has the daemon reload its configuration. Returns the changed keys that take effect only after a restart.
    pub async fn reload(&self) -> Result<Vec<String>, ClientError> {
        Ok(self.call(self.sandbox.clone().reload(ReloadRequest {})).await?.needs_restart)
    }

    /// Returns once the daemon has finished its runs and exited.
    pub async fn stop(self) -> Result<(), ClientError> {
        self.call(self.sandbox.clone().stop(StopRequest {})).await?;
        let pid = self.liveness.pid;
        drop(self);
        while pid.is_some_and(anvil_jail::is_running) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}
