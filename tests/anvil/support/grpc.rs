//! A plain tonic client, generated from the published proto.

pub use anvil_protocol::{sandbox_client::SandboxClient, *};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};

use super::Daemon;

impl Daemon {
    pub async fn channel(&self) -> Channel {
        let socket = self.socket.clone();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        Endpoint::from_static("http://localhost").connect_with_connector(connector).await.unwrap()
    }

    pub async fn client(&self) -> SandboxClient<Channel> {
        SandboxClient::new(self.channel().await)
    }
}

/// A request to run `code`, with input files given as (path, content).
pub fn request(code: &str, files: &[(&str, &[u8])]) -> RunRequest {
    let files = files.iter().map(|(path, content)| File::piece(*path, content.to_vec()));
    RunRequest { code: code.to_owned(), files: files.collect(), ..RunRequest::default() }
}
