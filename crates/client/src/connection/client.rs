//! Finds the daemon, and checks who it is.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use anvil_guest::Progress;
use anvil_protocol::{
    CancelRunRequest, ListRequest, LiveRun, ReloadRequest, StatusRequest, StatusResponse, StopRequest,
    check_socket_path, sandbox_client::SandboxClient,
};
use hyper_util::rt::TokioIo;
use nix::unistd::Uid;
use semver::Version;
use tokio::net::UnixStream;
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint},
};

use crate::{ClientError, Places, liveness::Liveness, places::SYSTEM_SOCKET, start};

pub struct Client {
    pub socket: PathBuf,
    /// As it was when the client connected.
    pub status: StatusResponse,
    pub(super) channel: Channel,
    pub(super) sandbox: SandboxClient<Channel>,
    /// It names the daemon's process, if that is in this pid namespace.
    pub(super) liveness: Liveness,
}

impl Client {
    /// Connects to `socket` if one is given, and otherwise to the system's daemon or else the user's own.
    pub async fn find(socket: Option<&Path>) -> Result<Self, ClientError> {
        match Self::connect(socket.unwrap_or(Path::new(SYSTEM_SOCKET))).await {
            Err(ClientError::NotListening(_)) if socket.is_none() => Self::connect(&Places::find()?.socket()).await,
            found => found,
        }
    }

    /// Like `find`, but starts the user's own daemon if it is not running.
    pub async fn find_or_start(socket: Option<&Path>, progress: Progress<'_>) -> Result<Self, ClientError> {
        let client = match Self::find(socket).await {
            Err(ClientError::NotListening(_) | ClientError::Lost) if socket.is_none() => start::start(progress).await?,
            found => found?,
        };
        // An older daemon would ignore what it does not know of a request, such as a limit.
        if Version::parse(&client.status.version).ok() < Version::parse(env!("CARGO_PKG_VERSION")).ok() {
            return Err(ClientError::Outdated(client.status.version));
        }
        Ok(client)
    }

    pub async fn connect(socket: &Path) -> Result<Self, ClientError> {
        check_socket_path(socket)?;
        let unreachable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => ClientError::NotListening(socket.to_owned()),
            _ => ClientError::Unreachable { socket: socket.to_owned(), cause: error.to_string() },
        };
        let stream = UnixStream::connect(socket).await.map_err(unreachable)?;
        let server = stream.peer_cred().map_err(unreachable)?;
        if ![0, Uid::effective().as_raw()].contains(&server.uid()) {
            return Err(ClientError::Stranger { socket: socket.to_owned(), uid: server.uid() });
        }
        // Only the stream that was checked is used: there is no reconnecting.
        let mut stream = Some(TokioIo::new(stream));
        let connector = tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the daemon has gone")));
        let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await;
        let channel = channel.map_err(|_| ClientError::Lost)?;
        let mut sandbox = SandboxClient::new(channel.clone()).max_decoding_message_size(usize::MAX);
        let pid = server.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0);
        let mut liveness = Liveness { sandbox: sandbox.clone(), socket: socket.to_owned(), pid };
        let status = liveness.watch(async { Ok(sandbox.status(StatusRequest {}).await?) }).await?;
        let status = StatusResponse::from(status.into_inner());
        // Under socket activation the kernel names the service manager.
        liveness.pid = pid.map(|_| status.pid);
        Ok(Self { socket: socket.to_owned(), status, channel, sandbox, liveness })
    }

    pub(super) async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, ClientError> {
        self.liveness.watch(async { Ok(call.await?.into_inner()) }).await
    }

    pub async fn status(&self) -> Result<StatusResponse, ClientError> {
        Ok(self.call(self.sandbox.clone().status(StatusRequest {})).await?.into())
    }

    pub async fn list(&self) -> Result<Vec<LiveRun>, ClientError> {
        Ok(self.call(self.sandbox.clone().list(ListRequest {})).await?.runs.into_iter().map(Into::into).collect())
    }

    pub async fn cancel(&self, run_id: String) -> Result<(), ClientError> {
        self.call(self.sandbox.clone().cancel_run(CancelRunRequest { run_id })).await.map(drop)
    }

    /// Gives the keys that must wait for a restart.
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
