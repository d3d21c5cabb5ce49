//! Finds the daemon, and checks who it is.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::Duration,
};

use hyper_util::rt::TokioIo;
use nix::unistd::Uid;
use semver::Version;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};

use super::{ClientError, Places, places::SYSTEM_SOCKET, start};
use crate::{
    api::{
        check_socket_path,
        v1::{StatusRequest, StopRequest, sandbox_client::SandboxClient},
    },
    policy::DaemonStatus,
    runtime::Progress,
};

pub struct Client {
    pub socket: PathBuf,
    /// As it was when the client connected.
    pub status: DaemonStatus,
    pub(super) sandbox: SandboxClient<Channel>,
    /// The daemon's process, if it is in this pid namespace.
    process: Option<PathBuf>,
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
        let mut sandbox =
            SandboxClient::new(channel.map_err(|_| ClientError::Lost)?).max_decoding_message_size(usize::MAX);
        let status = sandbox.status(StatusRequest {}).await?.into_inner().into();
        let process = server.pid().map(|pid| format!("/proc/{pid}/exe").into());
        Ok(Self { socket: socket.to_owned(), status, sandbox, process })
    }

    /// Returns once the daemon has finished its runs and exited.
    pub async fn stop(mut self) -> Result<(), ClientError> {
        self.sandbox.stop(StopRequest {}).await?;
        drop(self.sandbox);
        // The link goes when the process exits, whether or not its parent has reaped it.
        while self.process.as_ref().is_some_and(|process| process.read_link().is_ok()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}
