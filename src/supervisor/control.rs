//! The daemon's end of a worker's control channel. Once code has been sent, whatever arrives is hostile.

use std::{io, os::fd::OwnedFd};

use futures_util::{SinkExt, StreamExt};
use serde::{Serialize, de::DeserializeOwned};
use tokio::net::{
    UnixStream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

const MAX_INCOMING_BYTES: usize = 64 * 1024;

pub struct Control {
    incoming: FramedRead<OwnedReadHalf, LengthDelimitedCodec>,
    outgoing: FramedWrite<OwnedWriteHalf, LengthDelimitedCodec>,
}

impl Control {
    /// The channel, and the worker's end of it.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = UnixStream::from_std(ours)?.into_split();
        let incoming = LengthDelimitedCodec::builder().max_frame_length(MAX_INCOMING_BYTES).new_read(reader);
        let outgoing = LengthDelimitedCodec::builder().max_frame_length(u32::MAX as usize).new_write(writer);
        Ok((Self { incoming, outgoing }, theirs.into()))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.outgoing.send(bytes::Bytes::from(serde_json::to_vec(message)?)).await
    }

    /// Makes the worker's reads and writes fail, so that it exits without waiting for the daemon.
    pub fn close(&self) {
        // It fails only when the worker has closed its end already.
        let _ = rustix::net::shutdown(self.incoming.get_ref().as_ref(), rustix::net::Shutdown::Both);
    }

    /// Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let ended = || io::Error::new(io::ErrorKind::UnexpectedEof, "the worker ended without an answer");
        Ok(serde_json::from_slice(&self.incoming.next().await.ok_or_else(ended)??)?)
    }
}
